"""How validation, progress, tuning and the like attach to the loop."""

import dataclasses
from typing import Any


@dataclasses.dataclass
class Pass:
    """A pass that has just been trained. A callback's `review` may change the last two fields."""

    version: int  # how many passes there have now been
    is_last: bool
    is_saved: bool
    epochs: list[dict[str, Any]]  # the lines of metrics.jsonl so far; empty but on rank 0
    keep: bool = True  # whether it becomes the checkpoint
    stop: bool = False


class Callback:
    """Each method may raise, to end the run."""

    def after_round(self, edges: float, loss: float) -> None:
        """Several times a second, while no worker runs."""

    def wants_checkpoint(self, version: int) -> bool:
        return False

    def review(self, done: Pass) -> None:
        """On rank 0, when a version's files are written but not yet the checkpoint."""

    def after_pass(self, done: Pass) -> None:
        pass

    def close(self) -> None:
        pass

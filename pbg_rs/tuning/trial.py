"""A throwaway run that is looked at along the way."""

import time
from collections.abc import Callable

from pbg_rs.training.callbacks import Callback, Pass
from pbg_rs.training.loop import Loop
from pbg_rs.training.run import Run
from pbg_rs.training.team import Team
from pbg_rs.training.validation import LossCheck


class OutOfTime(Exception):
    pass


class _Looks(Callback):
    def __init__(self, run: Run, look: Callable[[int], None], deadline: float) -> None:
        self._quarters = {run.last_version * quarter // 4: quarter for quarter in (1, 2, 3)}
        self._look, self._deadline = look, deadline

    def after_round(self, edges: float, loss: float) -> None:
        if time.monotonic() > self._deadline:
            raise OutOfTime

    def wants_checkpoint(self, version: int) -> bool:
        return version in self._quarters

    def after_pass(self, done: Pass) -> None:
        if done.version in self._quarters:
            self._look(self._quarters[done.version])


def train_trial(run: Run, look: Callable[[int], None], deadline: float) -> None:
    """Train into an empty folder, and call `look(quarter)` after each of the first three quarters.

    `look` finds a checkpoint there, and may raise to end the run. `deadline` is monotonic time.
    """
    run.resources.require_room(run.folder)
    for _ in Loop(run, None, Team(run)).train([LossCheck(run), _Looks(run, look, deadline)]):
        pass

"""What every trial of one `pbg-rs tune` shares: the user's config, and the figure to maximise."""

import copy
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pbg_rs.config.parsing import ON_ONE_MACHINE, apply_overrides, parse, read_config
from pbg_rs.errors import UserError
from pbg_rs.inference.classification import Thresholds, read_labelled, score_splits
from pbg_rs.inference.ranking import FILTERED, metrics
from pbg_rs.inference.trained import Trained
from pbg_rs.training.run import Run
from pbg_rs.training.validation import require_valid_split, valid_ranker
from pbg_rs.tuning.tuned_config import require_replaceable, tuned_path

METRICS = ("mrr", "hits@1", "hits@3", "hits@10", "accuracy")


class Task:
    def __init__(
        self, config: Path, overrides: Sequence[str], metric: str, sample: int, name: str
    ) -> None:
        self.config, self.metric, self.sample, self.name = config, metric, sample, name
        self.tuned = tuned_path(config, name)
        require_replaceable(self.tuned)
        self.written, self._overrides = read_config(config), overrides
        self.held_keys = [text.partition("=")[0] for text in overrides]
        self.run = run = Run(parse(self.overridden(self.written)))
        if run.config.num_machines > 1:
            raise UserError(f"Tuning runs on one machine. Add -p {' '.join(ON_ONE_MACHINE)}")
        self.folder = run.folder.with_name(f"{run.folder.name}_{name}_study")
        self.measure = _objective(run, metric, sample)

    def overridden(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        return apply_overrides(copy.deepcopy(dict(settings)), self._overrides)

    def trial_run(self, settings: Mapping[str, Any]) -> Run:
        return Run(parse({**settings, "checkpoint_path": str(self.folder / "trial")}))


def _objective(run: Run, metric: str, sample: int) -> Callable[[Trained], float]:
    """Only the valid split is scored."""
    if metric not in METRICS:
        raise UserError(f"The metric must be one of {', '.join(METRICS)}, not {metric!r}.")
    require_valid_split(run, "Tuning")
    if metric == "accuracy":
        return _accuracy
    ranker = valid_ranker(run, sample)
    return lambda trained: metrics(ranker.ranks(trained)[FILTERED])[metric]


def _accuracy(trained: Trained) -> float:
    triples = {"valid": read_labelled(trained.graph, "valid")}
    valid = score_splits(trained, triples, seed=0)["valid"]
    return float(Thresholds(valid, len(trained.graph.relations)).is_right(valid).mean())

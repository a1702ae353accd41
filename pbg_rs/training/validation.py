"""Validation during training: whether to keep a version, to stop, or to call the run a failure."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from pbg_rs.errors import UserError
from pbg_rs.inference.evaluation import leave_out_trained, sample_edges
from pbg_rs.inference.ranking import FILTERED, Ranker, metrics
from pbg_rs.inference.trained import Trained
from pbg_rs.training.callbacks import Callback, Pass
from pbg_rs.training.run import Run

_EDGES_TO_JUDGE, _EPOCHS_TO_JUDGE = 10_000, 3


class NothingLearnt(UserError):
    pass


class Best(NamedTuple):
    version: int
    mrr: float


def require_valid_split(run: Run, purpose: str) -> None:
    graph = run.graph
    if "valid" not in graph.splits:
        raise UserError(
            f"{purpose} needs a valid split, and the graph at {graph.folder} has none. Import it "
            "with --valid or --valid-fraction."
        )
    if graph.splits["valid"].resolve() in map(Path.resolve, run.edge_folders):
        raise UserError(f"{purpose} needs unseen edges. Take the valid split out of edge_paths.")


def valid_ranker(run: Run, sample: int) -> Ranker:
    """On the sample of `pbg-rs eval --split valid --sample N`, so that it gives the same figure."""
    graph = run.graph
    edges = sample_edges(graph, graph.splits["valid"], sample, np.random.default_rng(0))
    edges = leave_out_trained(graph, edges, run.edge_folders, "valid")
    folders = {path.resolve() for path in (*graph.splits.values(), *run.edge_folders)}
    return Ranker(graph, edges, folders)


class Validator(Callback):
    """Once there is a best version, only a better one may replace it."""

    def __init__(self, run: Run, resumed_version: int) -> None:
        self._run = run
        require_valid_split(run, "validate_every")
        self._ranker = valid_ranker(run, run.config.validation_edges)
        self.best: Best | None = None
        self._since_best = 0
        if resumed_version:
            self._measure(resumed_version)

    def wants_checkpoint(self, version: int) -> bool:
        return self._run.ends_epochs(version, self._run.config.validate_every)

    def review(self, done: Pass) -> None:
        if done.is_last or self.wants_checkpoint(done.version):
            done.epochs[-1]["valid"] = self._measure(done.version)
            patience = self._run.config.patience
            done.stop = patience is not None and self._since_best >= patience
        done.keep = self.best is None or self.best.version == done.version

    def _measure(self, version: int) -> dict[str, float]:
        trained = Trained(self._run.folder, version)
        figures = metrics(self._ranker.ranks(trained)[FILTERED])
        self._since_best += 1
        if self.best is None or figures["mrr"] > self.best.mrr:
            self.best, self._since_best = Best(version, figures["mrr"]), 0
        return figures


class LossCheck(Callback):
    """A run from noise whose loss never fell below its start has failed."""

    def __init__(self, run: Run) -> None:
        config = run.config
        is_warm = config.init_path or config.init_vectors or any(run.folder.glob("*.v0.h5"))
        self._applies = config.lr > 0 and not is_warm

    def review(self, done: Pass) -> None:
        if not (self._applies and (done.is_last or done.stop) and done.epochs):
            return
        start = done.epochs[0].get("initial_loss")
        lowest, edges = min(e["loss"] for e in done.epochs), sum(e["edges"] for e in done.epochs)
        # A short run's loss is noisy, and may rise before it falls.
        is_long = len(done.epochs) >= _EPOCHS_TO_JUDGE and edges >= _EDGES_TO_JUDGE
        if start and lowest > start * (1 if is_long else 10):
            raise NothingLearnt(
                f"The loss began at {start:.4g} and never fell below {lowest:.4g}, so nothing was "
                "learnt. Start over with a lower lr and another checkpoint_path."
            )

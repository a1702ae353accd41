"""What a search maximises. Only the valid split is scored."""

from collections.abc import Callable

from pbg_rs.errors import UserError
from pbg_rs.inference.classification import Thresholds, read_labelled, score_splits
from pbg_rs.inference.ranking import FILTERED, metrics
from pbg_rs.inference.trained import Trained
from pbg_rs.training.run import Run
from pbg_rs.training.validation import require_valid_split, valid_ranker

METRICS = ("mrr", "hits@1", "hits@3", "hits@10", "accuracy")


def make_objective(run: Run, metric: str, sample: int) -> Callable[[Trained], float]:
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

"""Triple classification: true if the score reaches the relation's threshold."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pbg_rs.errors import UserError
from pbg_rs.inference.corruption import Corrupter
from pbg_rs.inference.evaluation import sample_edges
from pbg_rs.inference.trained import Trained, group_by
from pbg_rs.results import Classified
from pbg_rs.storage.edges import Edges
from pbg_rs.storage.graph import Graph


class Labelled(NamedTuple):
    true: Edges
    false: Edges

    @classmethod
    def of(cls, edges: Edges, truths: Sequence[bool] | None) -> Labelled:
        is_true = np.ones(edges.size, bool) if truths is None else np.array(truths, bool)
        return cls(edges.take(is_true), edges.take(~is_true))


class Scored(NamedTuple):
    relations: np.ndarray  # namesakes count as one
    scores: np.ndarray
    truths: np.ndarray


class Thresholds:
    """A relation that validation shows both true and false triples of has its own threshold.
    The others share the one that is best over all of validation."""

    def __init__(self, valid: Scored, relation_count: int) -> None:
        self.fallback = best_threshold(valid.scores, valid.truths)
        self.values = np.full(relation_count, self.fallback)
        self.is_own = np.zeros(relation_count, bool)
        for relation, rows in group_by(valid.relations):
            if 0 < valid.truths[rows].sum() < len(rows):
                self.values[relation] = best_threshold(valid.scores[rows], valid.truths[rows])
                self.is_own[relation] = True

    def is_right(self, triples: Scored) -> np.ndarray:
        return (triples.scores >= self.values[triples.relations]) == triples.truths


def best_threshold(scores: np.ndarray, truths: np.ndarray) -> float:
    """The cut, midway between two scores, that gets the most right; of equals, the middle one."""
    values, places = np.unique(scores.astype(float), return_inverse=True)
    # Moving the cut past a score wins its false triples and loses its true ones.
    gains = np.cumsum([0, *np.bincount(places, np.where(truths, -1, 1))])
    cuts = [values[0], *(values[:-1] + values[1:]) / 2, np.nextafter(values[-1], np.inf)]
    best = np.flatnonzero(gains == gains.max())
    return float(cuts[best[len(best) // 2]])


def separation(scores: np.ndarray, truths: np.ndarray) -> dict[str, float | None]:
    """The figures that need no threshold; None unless there are both true and false triples."""
    if truths.all() or not truths.any():
        return {"auroc": None, "average_precision": None}
    _, places = np.unique(-scores, return_inverse=True)
    true, false = np.bincount(places, truths), np.bincount(places, ~truths)
    true_so_far, false_so_far = true.cumsum(), false.cumsum()
    return {
        "auroc": float((false * (true_so_far - true / 2)).sum() / (true.sum() * false.sum())),
        "average_precision": float(
            (true * true_so_far / (true_so_far + false_so_far)).sum() / true.sum()
        ),
    }


def classify(trained: Trained, given: Mapping[str, Labelled], seed: int) -> Classified:
    """`given` takes the place of the graph's valid or test split."""
    graph = trained.graph
    splits = {name: given.get(name) or read_labelled(graph, name) for name in ("valid", "test")}
    valid, test = score_splits(trained, splits, seed).values()
    thresholds = Thresholds(valid, len(graph.relations))
    is_right, overall = thresholds.is_right(test), separation(test.scores, test.truths)
    return {
        "accuracy": float(is_right.mean()),
        "auroc": overall["auroc"],
        "average_precision": overall["average_precision"],
        "triples": len(is_right),
        "valid_accuracy": float(thresholds.is_right(valid).mean()),
        "by_relation": {
            graph.relations[relation].name: {
                "accuracy": float(is_right[rows].mean()),
                **separation(test.scores[rows], test.truths[rows]),
                "triples": len(rows),
                "threshold": float(thresholds.values[relation]),
                "threshold_from": "relation" if thresholds.is_own[relation] else "fallback",
            }
            for relation, rows in group_by(test.relations)
        },
        "protocol": {
            "fallback_threshold": thresholds.fallback,
            "false_triples": {
                name: "labelled" if split.false.size else f"made by Socher's rule, seed {seed}"
                for name, split in splits.items()
            },
        },
    }


def read_labelled(graph: Graph, split: str, sample: int | None = None, seed: int = 0) -> Labelled:
    """A split's triples, or a `sample` of the true ones and the same share of the false."""
    if split not in graph.splits:
        raise UserError(f"The graph at {graph.folder} has no {split} split. Give --{split} FILE.")
    total, rng = graph.edge_count(graph.splits[split]), np.random.default_rng(seed)

    def read(folder: Path | None) -> Edges:
        if folder is None or (count := graph.edge_count(folder)) == 0:
            return Edges.concatenate([])
        wanted = math.ceil(count * sample / total) if sample and total else None
        return sample_edges(graph, folder, wanted, rng)

    return Labelled(read(graph.splits[split]), read(graph.false_splits.get(split)))


def score_splits(trained: Trained, splits: Mapping[str, Labelled], seed: int) -> dict[str, Scored]:
    """A split that has no false triples gets one for each true one."""
    graph, corrupter, scored = trained.graph, None, {}
    for number, (name, (true, false)) in enumerate(splits.items()):
        if true.size == 0:
            raise UserError(f"The {name} triples include no true one.")
        if false.size == 0:
            folders = list(trained.checkpoint.edge_folders.values())
            corrupter = corrupter or Corrupter(graph, folders, [s.true for s in splits.values()])
            false = corrupter.corrupt(true, np.random.default_rng([seed, number]))
        edges = Edges.concatenate([true, false])
        truths = np.arange(edges.size) < true.size
        scored[name] = Scored(graph.first_namesake[edges.rel], trained.score_edges(edges), truths)
    return scored

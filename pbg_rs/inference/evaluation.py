"""Link prediction: which edges are ranked and how, and the figures that come of it."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from pbg_rs.errors import UserError
from pbg_rs.inference.baselines import Baselines, why_no_baselines
from pbg_rs.inference.estimates import Estimator
from pbg_rs.inference.known import are_edges
from pbg_rs.inference.ranking import FILTERED, RAW, Ranker, metrics, metrics_by
from pbg_rs.inference.trained import Trained
from pbg_rs.results import Evaluated
from pbg_rs.sides import LHS, RHS
from pbg_rs.storage.cardinality import fan_out
from pbg_rs.storage.edges import Edges
from pbg_rs.storage.graph import Graph

SIDES = {"head": LHS, "tail": RHS}
CATEGORIES = ("1-1", "1-N", "N-1", "N-N")
_MANY = 1.5


@dataclass(frozen=True, kw_only=True)
class Scope:
    """What is measured. `Embeddings.evaluate` describes the options."""

    split: str = "test"
    given: Edges | None = None  # a user's own edges, of which `split` is then only the name
    rows_skipped: int = 0  # of those, for their unknown names
    relations: Sequence[int] = ()
    also_known: Sequence[str] = ()
    sample: int | None = None
    candidates: int | None = None
    seed: int = 0
    k: int = 10
    baselines: bool = False

    def __post_init__(self) -> None:
        for name, least in {"sample": 1, "candidates": 1, "seed": 0, "k": 1}.items():
            if (value := getattr(self, name)) is not None and value < least:
                raise UserError(f"{name} must be at least {least}, not {value}.")
        if self.baselines and self.candidates:
            raise UserError("Baselines rank all entities. Use --sample in place of --candidates.")


class Evaluation:
    """Both ends of some edges, ranked by a model, and by any others that it is compared with."""

    def __init__(self, trained: Trained, scope: Scope) -> None:
        self._trained, self._scope, graph = trained, scope, trained.graph
        self._rng = np.random.default_rng(scope.seed)
        self._drawn, self._total = self._draw()
        self._is_held_out = scope.given is not None or _is_held_out(trained, scope.split)
        self.edges = self._drawn
        if self._is_held_out:
            training = trained.checkpoint.training_folders
            self.edges = leave_out_trained(graph, self._drawn, training, scope.split)
        splits = [scope.split] * (scope.given is None)
        self._known = _filtering_folders(trained, [*splits, *scope.also_known])
        self._ranker = Ranker(graph, self.edges, self._known.values(), scope.given)
        self._estimator = Estimator(self.edges, scope.k)
        if scope.baselines and (reason := why_no_baselines(trained)):
            raise UserError(reason)

    @cached_property
    def _all_ranks(self) -> np.ndarray:
        return self._rank(self._trained, self._ranker)

    @property
    def ranks(self) -> np.ndarray:
        """Filtered, as [side, edge]."""
        return self._all_ranks[FILTERED]

    def figures(self, rivals: Sequence[tuple[Trained, Ranker]] = ()) -> Evaluated:
        trained, scope, edges, ranks = self._trained, self._scope, self.edges, self.ranks
        graph, left_out = trained.graph, self._drawn.size - edges.size
        is_many = fan_out(graph, list(self._known.values())) >= _MANY
        categories = (2 * is_many[RHS] + is_many[LHS])[edges.rel]
        relations = [relation.name for relation in graph.relations]
        figures: Evaluated = {
            "filtered": self._estimator.figures(ranks) | metrics(ranks),
            "raw": metrics(self._all_ranks[RAW]),
            "by_side": self._by_side(ranks),
            "by_category": _breakdown(ranks, categories, CATEGORIES),
            "by_relation": _breakdown(ranks, graph.first_namesake[edges.rel], relations),
            "protocol": {
                "split": scope.split,
                "relation": relations[scope.relations[0]] if scope.relations else None,
                "edges": edges.size,
                "edges_in_split": self._total,
                "edges_trained_on": left_out if self._is_held_out else edges.size,
                "edges_left_out": left_out,
                "rows_skipped": scope.rows_skipped,
                "candidates": f"{scope.candidates} sampled" if scope.candidates else "all",
                "sides": list(SIDES),
                "ties": "mean rank",
                "filtered_by": [*self._known, *[scope.split] * (scope.given is not None)],
                "checkpoint_version": trained.checkpoint.version,
            },
        }
        if scope.baselines:
            baselines = Baselines(graph, trained.checkpoint.training_folders).ranks(self._ranker)
            figures["baselines"] = {name: self._beside(its) for name, its in baselines.items()}
        if rivals:
            ranked = [(trained, ranks), *((t, self._rank(t, its)[FILTERED]) for t, its in rivals)]
            figures["checkpoints"] = [
                {"checkpoint": str(t.checkpoint.folder), **self._beside(its)} for t, its in ranked
            ]
        return figures

    def rival(self, other: Trained, translate: Callable[[Edges], Edges]) -> tuple[Trained, Ranker]:
        """Another model, ready to rank the same edges. `translate` gives them its numbers."""
        edges, given, folder = translate(self.edges), self._scope.given, other.checkpoint.folder
        if bool(other.checkpoint.edge_folders) != bool(self._trained.checkpoint.edge_folders):
            raise UserError(
                f"{folder} cannot be filtered alike, because only one of the two models has its "
                "known edges. Export with --with-edges."
            )
        is_seen = are_edges(other.graph, other.checkpoint.training_folders, edges)
        if self._is_held_out and is_seen.any():
            raise UserError(
                f"{folder} was trained on {is_seen.sum():,} of these {edges.size:,} edges, so the "
                "comparison would flatter it. Give --split edges that no model was trained on."
            )
        known = _filtering_folders(other, self._scope.also_known).values()
        return other, Ranker(
            other.graph, edges, known, edges if given is None else translate(given)
        )

    def _draw(self) -> tuple[Edges, int]:
        """The edges to rank, and how many there were to draw from."""
        graph, scope = self._trained.graph, self._scope
        if scope.given is None and not scope.relations:
            folder = graph.split(scope.split)
            return sample_edges(graph, folder, scope.sample, self._rng), graph.edge_count(folder)
        pieces = (
            graph.stream_edges(graph.split(scope.split)) if scope.given is None else [scope.given]
        )
        wanted = scope.relations or range(len(graph.relations))
        edges = Edges.concatenate(piece.take(np.isin(piece.rel, wanted)) for piece in pieces)
        if edges.size == 0:
            which = f" of {graph.relations[wanted[0]].name!r}" if scope.relations else ""
            raise UserError(f"{scope.split} has no true edges{which} to rank.")
        return edges.take(_choose(edges.size, scope.sample or edges.size, self._rng)), edges.size

    def _rank(self, trained: Trained, ranker: Ranker) -> np.ndarray:
        graph, rng = trained.graph, copy.deepcopy(self._rng)  # each model meets the same sample
        if (count := self._scope.candidates) is None:
            return ranker.ranks(trained)
        only = {name: _choose(graph.entity_count(name), count, rng) for name in graph.counts}
        return ranker.ranks(trained, only)

    def _by_side(self, ranks: np.ndarray) -> dict[str, Any]:
        return {
            name: Estimator(self.edges, self._scope.k, [side]).figures(ranks) | metrics(ranks[side])
            for name, side in SIDES.items()
        }

    def _beside(self, ranks: np.ndarray) -> dict[str, Any]:
        return {
            **self._estimator.figures(ranks),
            **metrics(ranks),
            "by_side": self._by_side(ranks),
            "difference": self._estimator.differences(ranks, self.ranks),
        }


def _filtering_folders(trained: Trained, more: Sequence[str]) -> dict[str, Path]:
    """The checkpoint's folders of true edges, and these splits or folders, each once."""
    known = dict(trained.checkpoint.edge_folders)
    for name in more:
        if (folder := trained.graph.split(name)).resolve() not in map(Path.resolve, known.values()):
            known[name] = folder
    return known


def leave_out_trained(graph: Graph, edges: Edges, training: Sequence[Path], split: str) -> Edges:
    """The held-out edges that are not training edges too, which would flatter the model."""
    unseen = edges.take(~are_edges(graph, training, edges))
    if unseen.size == 0:
        raise UserError(
            f"All {edges.size:,} edges of {split} are training edges too, so they cannot measure "
            "the model. Keep held-out edges out of the training input and of edge_paths."
        )
    return unseen


def _is_held_out(trained: Trained, split: str) -> bool:
    """A user may ask for the training edges themselves, to see how well the model fits them."""
    folder = trained.graph.split(split)
    training = map(Path.resolve, trained.checkpoint.training_folders)
    return trained.graph.split_name(folder) in ("valid", "test") or folder.resolve() not in training


def sample_edges(graph: Graph, folder: Path, sample: int | None, rng: np.random.Generator) -> Edges:
    """All of a folder's edges, or a random few, read without holding the rest."""
    total = graph.edge_count(folder)
    if total == 0:
        raise UserError(f"There are no edges in {folder}.")
    chosen, pieces, start = _choose(total, sample or total, rng), [], 0
    for edges in graph.stream_edges(folder):
        inside = slice(*np.searchsorted(chosen, [start, start + edges.size]))
        pieces.append(edges.take(chosen[inside] - start))
        start += edges.size
    return Edges.concatenate(pieces)


def _choose(total: int, count: int, rng: np.random.Generator) -> np.ndarray:
    return np.arange(total) if count >= total else np.sort(rng.choice(total, count, replace=False))


def _breakdown(ranks: np.ndarray, groups: np.ndarray, names: Sequence[str]) -> dict[str, Any]:
    numbers, sizes = np.unique(groups, return_counts=True)
    parts = (metrics_by(groups, part) for part in (ranks, ranks[LHS], ranks[RHS]))
    return {
        names[number]: {"edges": size, **both, "head": head, "tail": tail}
        for number, size, both, head, tail in zip(numbers, sizes.tolist(), *parts, strict=True)
    }

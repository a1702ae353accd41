"""Link prediction on a split: the protocol, and the report."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pbg_rs.errors import UserError
from pbg_rs.inference.known import are_edges
from pbg_rs.inference.ranking import FILTERED, RAW, Ranker, metrics
from pbg_rs.inference.trained import Trained, group_by
from pbg_rs.sides import LHS, RHS
from pbg_rs.storage.cardinality import fan_out
from pbg_rs.storage.edges import Edges
from pbg_rs.storage.graph import Graph

SIDES = {"head": LHS, "tail": RHS}
CATEGORIES = ("1-1", "1-N", "N-1", "N-N")
_MANY = 1.5


def check_sampling(sample: int | None, candidates: int | None, seed: int) -> None:
    bounds = ("sample", sample, 1), ("candidates", candidates, 1), ("seed", seed, 0)
    for name, value, least in bounds:
        if value is not None and value < least:
            raise UserError(f"{name} must be at least {least}, not {value}.")


def evaluate(
    trained: Trained,
    split: str = "test",
    *,
    also_known: Sequence[str] = (),
    sample: int | None = None,
    candidates: int | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """Rank both ends of a split's edges, or of a `sample` of them.

    The rivals are all entities of the right type, or as many random ones as `candidates` says.
    """
    check_sampling(sample, candidates, seed)
    graph, rng = trained.graph, np.random.default_rng(seed)
    known = trained.checkpoint.edge_folders
    for name in (split, *also_known):
        if graph.split(name).resolve() not in map(Path.resolve, known.values()):
            known[name] = graph.split(name)
    sampled = sample_edges(graph, graph.split(split), sample, rng)
    edges, trained_on = sampled, sampled.size
    if _is_held_out(trained, graph.split(split)):
        edges = leave_out_trained(graph, sampled, trained.checkpoint.training_folders, split)
        trained_on = sampled.size - edges.size
    only = None
    if candidates is not None:
        only = {name: _choose(graph.entity_count(name), candidates, rng) for name in graph.counts}
    ranks = Ranker(graph, edges, known.values()).ranks(trained, only)

    filtered = ranks[FILTERED]
    is_many = fan_out(graph, list(known.values())) >= _MANY
    categories = (2 * is_many[RHS] + is_many[LHS])[edges.rel]
    return {
        "filtered": metrics(filtered),
        "raw": metrics(ranks[RAW]),
        "by_side": _by_side(filtered),
        "by_category": {
            CATEGORIES[category]: _breakdown(filtered[:, rows])
            for category, rows in group_by(categories)
        },
        "by_relation": {
            graph.relations[relation].name: _breakdown(filtered[:, rows])
            for relation, rows in group_by(graph.first_namesake[edges.rel])
        },
        "protocol": {
            "split": split,
            "edges": edges.size,
            "edges_in_split": graph.edge_count(graph.split(split)),
            "edges_trained_on": trained_on,
            "edges_left_out": sampled.size - edges.size,
            "candidates": "all" if candidates is None else f"{candidates} sampled",
            "sides": list(SIDES),
            "ties": "mean rank",
            "filtered_by": list(known),
            "checkpoint_version": trained.checkpoint.version,
        },
    }


def leave_out_trained(graph: Graph, edges: Edges, training: Sequence[Path], split: str) -> Edges:
    """The held-out edges that are not training edges too, which would flatter the model."""
    unseen = edges.take(~are_edges(graph, training, edges))
    if unseen.size == 0:
        raise UserError(
            f"All {edges.size:,} edges of {split} are training edges too, so they cannot measure "
            "the model. Keep held-out edges out of the training input and of edge_paths."
        )
    return unseen


def _is_held_out(trained: Trained, folder: Path) -> bool:
    """A user may ask for the training edges themselves, to see how well the model fits them."""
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


def _by_side(ranks: np.ndarray) -> dict[str, dict[str, float]]:
    return {name: metrics(ranks[side]) for name, side in SIDES.items()}


def _breakdown(ranks: np.ndarray) -> dict[str, Any]:
    return {"edges": ranks.shape[1], **metrics(ranks), **_by_side(ranks)}

"""Two rankings that need no training, to show what a model is worth."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pbg_rs.inference.known import Places
from pbg_rs.inference.ranking import Ranker
from pbg_rs.inference.trained import Trained, group_by, runs
from pbg_rs.kernels.memory import aligned_rows
from pbg_rs.kernels.simd.lanes import LANES
from pbg_rs.kernels.voting import add_to_members, collect_votes, count_halves
from pbg_rs.machine import format_bytes, usable_cores, usable_memory
from pbg_rs.sides import LHS, RHS
from pbg_rs.storage.edges import ENTITY_BITS, Edges
from pbg_rs.storage.graph import Graph
from pbg_rs.threads import map_ahead

_BYTES_PER_EDGE, _BYTES_PER_ENTITY = 140, 4 * LANES + 16  # the second for each thread


def why_no_baselines(trained: Trained) -> str | None:
    graph, training = trained.graph, trained.checkpoint.training_folders
    if not training:
        return "Baselines need the training edges. Export with --with-edges."
    needed = _BYTES_PER_EDGE * sum(map(graph.edge_count, training))
    needed += _BYTES_PER_ENTITY * graph.entity_total * usable_cores()
    if needed > (free := usable_memory()):
        return (
            f"Baselines hold the training edges in about {format_bytes(needed)} of memory, and "
            f"{format_bytes(free)} is free."
        )
    return None


class Baselines:
    """The training edges, in groups: those of one relation that have one entity on one side.

    A group's *members* are the entities at their other ends. Its size is its entity's frequency,
    it is a feature that its members share, and they are the voters for its entity.
    """

    def __init__(self, graph: Graph, training: Sequence[Path]) -> None:
        self._graph = graph
        self._firsts = graph.type_starts
        edges = Edges.concatenate(graph.stream_edges(*training))
        keys = np.concatenate([_key(edges.rel, s, edges.entities(s)) for s in (LHS, RHS)])
        order = np.argsort(keys)
        self._members = np.concatenate([self._numbers(edges, s) for s in (RHS, LHS)])[order]
        self._keys, sizes = np.unique(keys, return_counts=True)
        self._bounds, self._sizes = np.cumsum(np.r_[0, sizes]), sizes.astype(np.float32)
        del edges, keys, order

        self._groups = np.repeat(np.arange(len(sizes)), sizes)  # of each place among the members
        self._places = Places(self._members, self._firsts[-1])
        squared_norms = np.bincount(self._members, 1 / sizes[self._groups], self._firsts[-1])
        self._scales = (1 / np.where(squared_norms, squared_norms, 1)).astype(np.float32)

    def ranks(self, ranker: Ranker) -> dict[str, np.ndarray]:
        """Each baseline's filtered ranks, as [side, edge]."""
        edges, batches = ranker.edges, []
        for side in (LHS, RHS):
            order = np.argsort(edges.entities(1 - side))  # equal queries then share their work
            for _, places in group_by(edges.rel[order]):
                batches += [(side, batch) for batch in runs(order[places], LANES)]
        halves = np.empty((2, 2, edges.size))
        counts = map_ahead(lambda batch: self._count(ranker, *batch), batches)
        for (side, places), count in zip(batches, counts, strict=True):
            halves[:, side, places] = count
        return dict(zip(("frequency", "neighbours"), 1 + halves / 2, strict=True))

    def _count(self, ranker: Ranker, side: int, places: np.ndarray) -> np.ndarray:
        """[baseline, query]: as `count_halves`, for a few queries of one relation."""
        queries = ranker.edges.take(places)
        relation = queries.rel[0]
        first, stop = np.searchsorted(self._keys, _key(relation, np.array([side, side + 1]), 0))
        keys, frequencies = self._keys[first:stop], self._sizes[first:stop]
        votes = aligned_rows(len(keys), LANES, zeroed=False)
        dots = self._dot_products(self._numbers(queries, 1 - side))
        collect_votes(self._bounds[first:], self._members, dots, self._scales, votes)

        truths, halves = np.zeros((2, 2, LANES), np.float32)
        lanes, rows = _find(keys, _key(relation, side, queries.entities(side)))
        truths[:, lanes] = frequencies[rows], votes[rows, lanes]
        lanes, known = ranker.known[side].pairs(places)
        found, rows = _find(keys, _key(relation, side, known))
        votes[rows, lanes[found]] = -1
        count_halves(frequencies, votes, truths, halves)

        # A truth that the relation never had ties with all others that it never had.
        entities = self._graph.entity_count(self._graph.relations[relation].types[side])
        rivals = entities - np.bincount(lanes, minlength=LANES)
        return np.where(truths[0], halves, halves / 2 + rivals)[:, : len(places)]

    def _dot_products(self, entities: np.ndarray) -> np.ndarray:
        """[entity, lane]: the sum over shared features of 1 / how many entities have it."""
        lanes, places = self._places(entities)
        groups, rows = np.unique(self._groups[places], return_inverse=True)
        terms, dots = aligned_rows(len(groups), LANES), aligned_rows(len(self._scales), LANES)
        terms[rows, lanes] = 1 / self._sizes[groups[rows]]
        add_to_members(self._bounds, self._members, groups, terms, dots)
        return dots

    def _numbers(self, edges: Edges, side: int) -> np.ndarray:
        """Counting through all types."""
        return self._firsts[self._graph.type_ids[side]][edges.rel] + edges.entities(side)


def _key(relation: np.ndarray, side: int | np.ndarray, entity: int | np.ndarray) -> np.ndarray:
    return (2 * relation + side) << ENTITY_BITS | entity


def _find(ascending: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The places of those that are there: among the wanted, and among the ascending."""
    starts = np.searchsorted(ascending, wanted)
    found = np.flatnonzero(starts < np.searchsorted(ascending, wanted + 1))
    return found, starts[found]

"""False triples by the rule of Socher et al. 2013: plausible ones, so that types give no hint."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from pbg_rs.kernels.hashing import contains, triple_set
from pbg_rs.sides import LHS, RHS
from pbg_rs.storage.cardinality import distinct
from pbg_rs.storage.edges import ENTITY_BITS, ENTITY_MASK, Edges
from pbg_rs.storage.graph import Graph

_TRIES = 30
_MOST_SEEN = 2**22  # pairs of a relation and an entity, on each side
_SCATTER = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴/φ, whose multiples fall evenly


class Corrupter:
    """Edges are streamed, so memory follows the triples to corrupt and not the graph."""

    def __init__(self, graph: Graph, folders: Sequence[Path], more: Sequence[Edges]) -> None:
        """The edges in `folders` and in `more` are the true ones."""
        self._graph, self._folders, self._more = graph, folders, more
        self._sizes = np.diff(graph.type_starts)[graph.type_ids]
        self._shares = np.ones((2, len(graph.relations)))  # of the entities that are kept
        self._seen = [self._seen_at(side) for side in (LHS, RHS)]

    def entities(self, relation: int, side: int) -> tuple[np.ndarray, float]:
        """Those seen at that end of a relation, or a sample of them; and how many there are."""
        kept = self._seen[side][slice(*self._span(relation, side))] & ENTITY_MASK
        return kept, len(kept) / self._shares[side, relation]

    def corrupt(self, edges: Edges, rng: np.random.Generator) -> Edges:
        """The false triples of `pair`."""
        return self.pair(edges, rng)[1]

    def pair(self, edges: Edges, rng: np.random.Generator) -> tuple[Edges, Edges]:
        """The edges, and each with one end replaced by an entity seen at that end of its relation.

        If every such triple seems to be true, the other end is tried, and then any entity. An
        edge for which even that fails is left out of both.
        """
        known = self._known_around(edges)
        ends, sides = np.stack([edges.lhs, edges.rhs]), rng.integers(2, size=edges.size)
        pending = np.arange(edges.size)
        for is_plausible, flip, _ in itertools.product((True, False), (0, 1), range(_TRIES)):
            for side in (LHS, RHS):
                rows = pending[sides[pending] ^ flip == side]
                trial, rel = ends[:, rows], edges.rel[rows]
                trial[side] = self._draw(side, rel, is_plausible, rng)
                is_false = ~contains(known, trial[LHS], rel, trial[RHS])
                ends[:, rows[is_false]] = trial[:, is_false]
                pending = np.setdiff1d(pending, rows[is_false], assume_unique=True)
        done = np.delete(np.arange(edges.size), pending)
        return edges.take(done), Edges(ends[LHS], edges.rel, ends[RHS]).take(done)

    def _draw(
        self, side: int, rel: np.ndarray, is_plausible: bool, rng: np.random.Generator
    ) -> np.ndarray:
        if not is_plausible:
            return rng.integers(self._sizes[side][rel])
        return self._seen[side][rng.integers(*self._span(rel, side))] & ENTITY_MASK

    def _span(self, rel: int | np.ndarray, side: int) -> np.ndarray:
        """Where a relation's keys start and stop among those that were seen."""
        return np.searchsorted(self._seen[side], np.array([rel, rel + 1]) << ENTITY_BITS)

    def _true_edges(self) -> Iterator[Edges]:
        return itertools.chain(self._graph.stream_edges(*self._folders), self._more)

    def _seen_at(self, side: int) -> np.ndarray:
        """The sorted keys of one side. If they are too many, the largest relations keep a share,
        chosen by hash so that an entity's chance does not depend on how many edges it has."""
        shares = self._shares[side]

        def kept(keys: np.ndarray) -> np.ndarray:
            return keys[keys.view(np.uint64) * _SCATTER / 2.0**64 <= shares[keys >> ENTITY_BITS]]

        def merged(pieces: list[np.ndarray]) -> np.ndarray:
            seen = distinct(np.concatenate(pieces))
            while len(seen) > _MOST_SEEN:
                counts = np.bincount(seen >> ENTITY_BITS, minlength=len(shares))
                shares[counts > counts.max() / 2] /= 2
                seen = kept(seen)
            return seen

        pieces = []
        for edges in self._true_edges():
            pieces.append(kept(edges.keys(side)))
            if sum(map(len, pieces)) > 2 * _MOST_SEEN:
                pieces = [merged(pieces)]
        return merged(pieces)

    def _known_around(self, edges: Edges) -> np.ndarray:
        """The set of true triples that differ from one of `edges` at no more than one end."""
        stubs = triple_set(_stubs(edges), 2 * edges.size)

        def around() -> Iterator[Edges]:
            for true in self._true_edges():
                by_head, by_tail = (contains(stubs, *stub) for stub in _stubs(true))
                yield true.take(by_head | by_tail)

        return triple_set(around(), sum(piece.size for piece in around()))


def _stubs(edges: Edges) -> list[Edges]:
    """The edges without their tails, and without their heads."""
    nobody = np.full(edges.size, ENTITY_MASK)
    return [edges._replace(rhs=nobody), edges._replace(lhs=nobody)]

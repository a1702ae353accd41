"""One relation's candidates in cells, and the search that scores a few cells for each query."""

import itertools
import operator
from collections.abc import Iterator
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from pbg_rs.inference.blocks import BLOCK_FLOATS, Block, Group
from pbg_rs.inference.scorer import Projected
from pbg_rs.inference.top import Found, TopK
from pbg_rs.inference.trained import Trained, group_by, runs
from pbg_rs.search.clusters import Clusters
from pbg_rs.threads import map_ahead

_ROOM_FOR_KNOWN = 2  # candidates that a query gets at least, for each answer that it cannot use
_PROBES_AT_ONCE = 2**21
_MOST_SCORES = 2**22  # of a block, if all its queries met all its candidates


class _Piece(NamedTuple):
    """Some candidates, such as a cell's."""

    rows: np.ndarray  # of the queries that search them
    members: np.ndarray


class Cells:
    """Every query searches the *hubs*, which are taken out of their cells. An entity with many
    edges is a good answer far from where its cell's others are."""

    def __init__(
        self, trained: Trained, relation: int, side: int, clusters: Clusters, hubs: np.ndarray
    ) -> None:
        self.clusters, self.hubs = clusters, hubs
        self.scorer = trained.scorer(relation, side)
        self._checkpoint = trained.checkpoint
        self._type = trained.graph.relations[relation].types[side]
        self._block_size = BLOCK_FLOATS // trained.config["dimension"]
        self._centres = self.scorer.candidates(clusters.centres)

        apart = np.union1d(hubs, trained.checkpoint.untrained.entities[self._type])
        self._is_apart = np.zeros(len(clusters.cell_of), bool)
        self._is_apart[apart] = True
        self.sizes = np.array([*map(len, clusters.members)])
        np.subtract.at(self.sizes, clusters.cell_of[apart], 1)

    def choose(self, queries: Projected, probes: int, barred: np.ndarray, k: int) -> np.ndarray:
        """[query, cell]: whether to search it. A query takes the `probes` cells whose centres
        score best, and twice as many for as long as its `barred` answers would crowd those."""
        scores = self.scorer.all_pairs(queries, self._centres)
        wanted = k + _ROOM_FOR_KNOWN * barred
        chosen, rows = np.ones(scores.shape, bool), np.arange(len(scores))
        while len(rows) and probes < len(self.sizes):
            own = scores[rows]
            best = own >= np.partition(own, -probes)[:, [-probes]]
            is_enough = np.einsum("qc,c", best, self.sizes) >= wanted[rows]
            chosen[rows[is_enough]] = best[is_enough]
            rows, probes = rows[~is_enough], 2 * probes
        return chosen

    def search(self, group: Group, probes: int, top: TopK) -> Iterator[Found]:
        """Cell by cell, so that a candidate is read and projected once for all its queries."""
        barred = top.excluded.counts(group.places)

        def choose(rows: np.ndarray) -> np.ndarray:
            chosen = self.choose(group.projected.take(rows), probes, barred[rows], top.k)
            return np.flatnonzero(chosen) + rows[0] * len(self.sizes)

        for rows in runs(np.arange(len(barred)), _PROBES_AT_ONCE // probes):
            chosen = map_ahead(choose, runs(rows, BLOCK_FLOATS // len(self.sizes)))
            pieces = self._pieces(*np.divmod(np.concatenate([*chosen]), len(self.sizes)))
            askers = runs(rows, BLOCK_FLOATS // len(self.hubs)) if len(self.hubs) else []
            tasks = itertools.chain(
                (partial(self._score_hubs, group.take(some), top) for some in askers),
                (partial(self._score, group, some, top) for some in self._in_blocks(pieces)),
            )
            yield from map_ahead(operator.call, tasks)

    def _pieces(self, rows: np.ndarray, cells: np.ndarray) -> Iterator[_Piece]:
        """From the pairs of a query and a cell."""
        for cell, places in group_by(cells):
            members = self.clusters.members[cell]
            for some in runs(members[~self._is_apart[members]], self._block_size):
                for own in runs(places, BLOCK_FLOATS // len(some)):
                    yield _Piece(rows[own], some)

    def _in_blocks(self, pieces: Iterator[_Piece]) -> Iterator[list[_Piece]]:
        """Small pieces go together, since Python takes longer to start on one than to score it."""
        block, rows, members = list[_Piece](), 0, 0
        for piece in pieces:
            most_scores = (rows + len(piece.rows)) * (members + len(piece.members))
            if block and (members >= self._block_size or most_scores > _MOST_SCORES):
                yield block
                block, rows, members = [], 0, 0
            block.append(piece)
            rows, members = rows + len(piece.rows), members + len(piece.members)
        if block:
            yield block

    def _score(self, group: Group, pieces: list[_Piece], top: TopK) -> Found:
        rows, members = map(np.concatenate, zip(*pieces, strict=True))
        heights, widths = np.array([[*map(len, piece)] for piece in pieces]).T
        spans = np.stack([widths.cumsum() - widths, widths.cumsum()], axis=1).repeat(heights, 0)
        scores = self.scorer.in_spans(group.projected.take(rows), self._project(members), spans)
        return top.contenders(Block(group.places[rows], members, scores), spans)

    def _score_hubs(self, group: Group, top: TopK) -> Found:
        scores = self.scorer.all_pairs(group.projected, self._projected_hubs)
        return top.contenders(Block(group.places, self.hubs, scores))

    @cached_property
    def _projected_hubs(self) -> Projected:
        return self._project(self.hubs)

    def _project(self, entities: np.ndarray) -> Projected:
        return self.scorer.candidates(self._checkpoint.vectors(self._type, entities, release=False))

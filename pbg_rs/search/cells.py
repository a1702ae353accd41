"""One relation's candidates in cells, and the search that scores a few cells for each query."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pbg_rs.inference.blocks import BLOCK_FLOATS, Group, score_blocks
from pbg_rs.inference.scorer import Projected
from pbg_rs.inference.top import Found, TopK
from pbg_rs.inference.trained import Trained, group_by, runs
from pbg_rs.search.clusters import Clusters
from pbg_rs.threads import map_ahead

_ROOM_FOR_KNOWN = 2  # candidates that a query gets at least, for each answer that it cannot use
_PROBES_AT_ONCE = 2**21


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

        def score(task: list[_Piece]) -> Found:
            everyone = np.concatenate([piece.members for piece in task])
            vectors = self._checkpoint.vectors(self._type, everyone, release=False)
            candidates, first, found = self.scorer.candidates(vectors), 0, list[Found]()
            for rows, members in task:
                own = candidates.take(slice(first, first + len(members)))
                found += map(top.contenders, score_blocks(group.take(rows), members, own))
                first += len(members)
            return Found.concatenate(found)

        for rows in runs(np.arange(len(barred)), _PROBES_AT_ONCE // probes):
            chosen = map_ahead(choose, runs(rows, BLOCK_FLOATS // len(self.sizes)))
            askers, cells = np.divmod(np.concatenate([*chosen]), len(self.sizes))
            pieces = [_Piece(rows, self.hubs)]
            pieces += [_Piece(askers[at], self.clusters.members[c]) for c, at in group_by(cells)]
            yield from map_ahead(score, self._tasks(pieces))

    def _tasks(self, pieces: list[_Piece]) -> Iterator[list[_Piece]]:
        """Each has about a block of candidates. The first piece is the hubs."""
        hubs, *cells = pieces
        pieces = [hubs, *(_Piece(rows, own[~self._is_apart[own]]) for rows, own in cells)]
        if len(hubs.rows) == 1:  # a single query has no cell to share
            pieces = [_Piece(hubs.rows, np.concatenate([piece.members for piece in pieces]))]
        task, size, block_size = [], 0, BLOCK_FLOATS // self._checkpoint.config["dimension"]
        for rows, members in pieces:
            for some in runs(members, block_size):
                task.append(_Piece(rows, some))
                if (size := size + len(some)) >= block_size:
                    yield task
                    task, size = [], 0
        if task:
            yield task

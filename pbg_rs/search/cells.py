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


class _Piece(NamedTuple):
    """Some candidates, such as a cell's."""

    rows: np.ndarray  # of the queries that search them
    members: np.ndarray


class Cells:
    """The clusters, and after them a cell of *hubs* that every query searches. An entity with many
    edges is a good answer far from where its cluster's others are."""

    def __init__(
        self, trained: Trained, relation: int, side: int, clusters: Clusters, hubs: np.ndarray
    ) -> None:
        self._trained, self._type = trained, trained.graph.relations[relation].types[side]
        self.scorer, count = trained.scorer(relation, side), len(clusters.centres)
        self._centres = self.scorer.candidates(clusters.centres)
        self.cell_of = clusters.cell_of.astype(np.min_scalar_type(count + 1))
        self.cell_of[hubs] = count
        self.cell_of[trained.checkpoint.untrained.entities[self._type]] = count + 1
        self._members = dict(group_by(self.cell_of))
        self.sizes = np.bincount(self.cell_of, minlength=count + 1)[: count + 1]

    def choose(self, queries: Projected, probes: int, barred: np.ndarray, k: int) -> np.ndarray:
        """[query, cell]: whether to search it. A query takes the `probes` cells whose centres
        score best, and more if its `barred` answers would crowd those."""
        scores = self.scorer.all_pairs(queries, self._centres)
        chosen = np.ones((len(scores), len(self.sizes)), bool)
        rows, wanted = np.arange(len(scores)), k + _ROOM_FOR_KNOWN * barred
        while len(rows):
            own, probes = scores[rows], min(probes, scores.shape[1])
            chosen[rows, :-1] = best = own >= np.partition(own, -probes)[:, [-probes]]
            is_short = np.einsum("qc,c", best, self.sizes[:-1]) < wanted[rows]
            rows, probes = rows[is_short & (probes < scores.shape[1])], 2 * probes
        return chosen

    def search(self, group: Group, probes: int, top: TopK) -> Iterator[Found]:
        """Cell by cell, so that a candidate is read and projected once for all its queries."""
        barred = top.excluded.counts(group.places)

        def choose(rows: np.ndarray) -> np.ndarray:
            chosen = self.choose(group.projected.take(rows), probes, barred[rows], top.k)
            return np.flatnonzero(chosen) + rows[0] * len(self.sizes)

        def score(task: list[_Piece]) -> Found:
            members = np.concatenate([piece.members for piece in task])
            vectors = self._trained.checkpoint.vectors(self._type, members, release=False)
            candidates, first, found = self.scorer.candidates(vectors), 0, list[Found]()
            for rows, own in task:
                projected = candidates.take(slice(first, first := first + len(own)))
                found += map(top.contenders, score_blocks(group.take(rows), own, projected))
            return Found.concatenate(found)

        batches = runs(np.arange(len(barred)), BLOCK_FLOATS // len(self.sizes))
        pairs = np.concatenate([*map_ahead(choose, batches)])
        return map_ahead(score, self._tasks(self._pieces(*np.divmod(pairs, len(self.sizes)))))

    def _pieces(self, rows: np.ndarray, cells: np.ndarray) -> list[_Piece]:
        """From the pairs of a query and a cell, in the order of the queries."""
        pieces = [
            _Piece(rows[places], self._members[cell])
            for cell, places in group_by(cells)
            if cell in self._members
        ]
        if pieces and rows[0] == rows[-1]:  # a single query has no cell to share
            return [_Piece(rows[:1], np.concatenate([piece.members for piece in pieces]))]
        return pieces

    def _tasks(self, pieces: list[_Piece]) -> Iterator[list[_Piece]]:
        """Each has about a block of candidates."""
        task, size, block_size = [], 0, BLOCK_FLOATS // self._trained.config["dimension"]
        for rows, members in pieces:
            for some in runs(members, block_size):
                task.append(_Piece(rows, some))
                if (size := size + len(some)) >= block_size:
                    yield task
                    task, size = [], 0
        if task:
            yield task

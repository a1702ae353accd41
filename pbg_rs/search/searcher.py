"""The search that scores a few cells for each query."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pbg_rs.inference.blocks import BLOCK_FLOATS, Block, Group, cut
from pbg_rs.inference.scorer import Projected, Scorer
from pbg_rs.inference.top import Found, TopK
from pbg_rs.inference.trained import runs, stable_order
from pbg_rs.kernels.cutoffs import find_cutoffs
from pbg_rs.search.cells import Cells
from pbg_rs.threads import map_ahead

_ROOM_FOR_KNOWN = 2  # more candidates for a query, for each answer that it cannot use
_CELLS_AT_ONCE = 2**24  # that the queries of one sweep could choose
_BLOCK_SCORES = 4 * BLOCK_FLOATS  # of which most stay unused, as rows are as long as the longest


class Effort(NamedTuple):
    hubs: int
    optimism: float
    budget: int  # of candidates in cells, for a query that has known answers to leave out
    plain_budget: int  # for any other

    def budgets(self, barred: np.ndarray) -> np.ndarray:
        """For queries that cannot use so many answers. One is the query's own entity."""
        return np.where(barred > 1, self.budget, self.plain_budget) + _ROOM_FOR_KNOWN * barred


class Router:
    """A query searches cells in the order of their centres' scores, until its budget is spent.
    With optimism a wide cell comes earlier, since its best member may score far above its centre.
    """

    def __init__(self, scorer: Scorer, cells: Cells, optimism: float) -> None:
        self._scorer, self._sizes = scorer, cells.sizes
        self._centres = scorer.candidates(cells.centres)
        self._bonuses = np.float32(optimism / (cells.spreads.std() or 1)) * cells.spreads

    def choose(self, queries: Projected, budgets: np.ndarray) -> np.ndarray:
        """[query, cell]: whether to search it."""
        scores, cutoffs = self._scores(queries), np.empty(len(budgets), np.float32)
        find_cutoffs(scores, self._sizes[None].astype(np.float32), budgets, cutoffs)
        return scores >= cutoffs[:, None]

    def depths(self, query: Projected) -> np.ndarray:
        """For each cell, how many candidates one query scores before it."""
        order = np.argsort(-self._scores(query)[0])
        sizes, depths = self._sizes[order], np.empty_like(self._sizes)
        depths[order] = sizes.cumsum() - sizes
        return depths

    def _scores(self, queries: Projected) -> np.ndarray:
        scores = self._scorer.all_pairs(queries, self._centres)
        if self._bonuses.any():
            scale = np.nan_to_num(scores.std(axis=1, keepdims=True), posinf=0)  # it may overflow
            scores += scale * self._bonuses
        return scores


class Searcher:
    """For one side of a relation. Every query also scores the *hubs*: an entity with many edges
    is a good answer far from where its cell's others are."""

    def __init__(self, scorer: Scorer, cells: Cells, hubs: np.ndarray, effort: Effort) -> None:
        self._cells, self._effort = cells, effort
        self._router = Router(scorer, cells, effort.optimism)
        self._is_hub = np.zeros(cells.members.max() + 1, bool)
        self._is_hub[hubs] = True
        places = np.flatnonzero(self._is_hub[cells.members])
        self._hubs = cells.members[places]
        self._projected_hubs = scorer.candidates(cells.vectors[places])

    def search(self, group: Group, top: TopK) -> Iterator[Found]:
        def score_hubs(some: Group) -> Found:
            scores = some.scorer.all_pairs(some.projected, self._projected_hubs)
            return top.contenders(Block(some.places, self._hubs, scores))

        if len(self._hubs):
            yield from map_ahead(score_hubs, cut(group, BLOCK_FLOATS // len(self._hubs)))
        for some in cut(group, _CELLS_AT_ONCE // len(self._cells.sizes)):
            yield from self._sweep(some, top)

    def _sweep(self, group: Group, top: TopK) -> Iterator[Found]:
        """Cell by cell, so that a candidate is read and projected once for all its queries."""
        budgets = self._effort.budgets(top.excluded.counts(group.places))
        members, vectors, sizes = self._cells.members, self._cells.vectors, self._cells.sizes

        def choose(rows: np.ndarray) -> np.ndarray:
            chosen = self._router.choose(group.projected.take(rows), budgets[rows])
            return np.flatnonzero(chosen) + rows[0] * len(sizes)

        def score(pairs: np.ndarray) -> Found:
            some, spans = group.take(rows[pairs]), self._cells.spans[cells[pairs]]
            scores = some.scorer.of_spans(some.projected, vectors, spans)
            found = top.contenders(Block(some.places, members, scores), spans)
            return found.take(~self._is_hub[found.entities])

        pieces = runs(np.arange(len(budgets)), BLOCK_FLOATS // len(sizes))
        rows, cells = np.divmod(np.concatenate([*map_ahead(choose, pieces)]), len(sizes))
        return map_ahead(score, runs(stable_order(cells), _BLOCK_SCORES // sizes[cells].max()))

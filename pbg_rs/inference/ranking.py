"""Where each true head and tail ranks among the candidates."""

from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

import numpy as np

from pbg_rs.inference.blocks import BLOCK_FLOATS, Block, scan
from pbg_rs.inference.known import Places, known_answers
from pbg_rs.inference.trained import Trained
from pbg_rs.kernels.scoring import count_ahead
from pbg_rs.sides import LHS, RHS
from pbg_rs.storage.edges import ENTITY_BITS, ENTITY_MASK, Edges
from pbg_rs.storage.graph import Graph

RAW, FILTERED = 0, 1


class Ranker:
    """Some edges and their other known answers, ready to rank under any version of a model."""

    def __init__(
        self, graph: Graph, edges: Edges, known_folders: Iterable[Path], more: Edges | None = None
    ) -> None:
        self.edges = edges
        folders = list(known_folders)
        self.known = graph.scan_sides(
            folders, partial(known_answers, graph, folders, edges, more=more)
        )

    def ranks(
        self,
        trained: Trained,
        only: Mapping[str, np.ndarray] | None = None,
        block_floats: int = BLOCK_FLOATS,
    ) -> np.ndarray:
        """[RAW or FILTERED, side, edge]. A tie takes the mean of the ranks that it spans."""
        halves = [self._count(trained, side, only, block_floats) for side in (LHS, RHS)]
        return 1 + np.stack(halves).transpose(2, 0, 1) / 2

    def _count(
        self, trained: Trained, side: int, only: Mapping[str, np.ndarray] | None, block_floats: int
    ) -> np.ndarray:
        truths, true_scores = self.edges.entities(side), trained.score_edges(self.edges, side)
        spans, known = self.known[side]
        # Edges that share a query share its scores.
        edges_of = Places(np.unique(self.edges.keys(1 - side), return_inverse=True)[1])
        queries = self.edges.take(edges_of.firsts)

        def count(block: Block) -> tuple[np.ndarray, np.ndarray]:
            rows, edges = edges_of(block.queries)
            truth, ahead = (truths[edges], true_scores[edges]), np.empty((len(rows), 2), np.int64)
            count_ahead(block.scores, block.candidates, rows, *truth, spans[edges], known, ahead)
            return edges, ahead

        halves = np.zeros((self.edges.size, 2), np.int64)
        for edges, ahead in scan(trained, queries, side, count, only, block_floats):
            halves[edges] += ahead
        return halves


def metrics(ranks: np.ndarray) -> dict[str, float]:
    return metrics_by(np.zeros(1, int), ranks)[0]


def metrics_by(groups: np.ndarray, ranks: np.ndarray) -> list[dict[str, float]]:
    """For each group that occurs, in ascending order. The two arrays broadcast."""
    # Sorted, so that rounding cannot depend on the order of the edges. Ranks are whole halves.
    keys = np.sort(groups << ENTITY_BITS | (2 * ranks).astype(np.int64), axis=None)
    starts = np.flatnonzero(np.diff(keys >> ENTITY_BITS, prepend=-1))
    ranks, sizes = (keys & ENTITY_MASK) / 2, np.diff(starts, append=len(keys))
    terms = {"mrr": 1 / ranks, "mean_rank": ranks, **{f"hits@{k}": ranks <= k for k in (1, 3, 10)}}
    means = [
        (np.add.reduceat(term, starts, dtype=float) / sizes).tolist() for term in terms.values()
    ]
    return [dict(zip(terms, group, strict=True)) for group in zip(*means, strict=True)]

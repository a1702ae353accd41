"""Where each true head and tail ranks among the candidates."""

from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

import numpy as np

from pbg_rs.inference.blocks import BLOCK_FLOATS, Block, scan
from pbg_rs.inference.known import known_answers
from pbg_rs.inference.trained import Trained
from pbg_rs.kernels.scoring import count_ahead
from pbg_rs.sides import LHS, RHS
from pbg_rs.storage.edges import Edges
from pbg_rs.storage.graph import Graph

RAW, FILTERED = 0, 1


class Ranker:
    """Some edges and their other known answers, ready to rank under any version of a model."""

    def __init__(self, graph: Graph, edges: Edges, known_folders: Iterable[Path]) -> None:
        self.edges = edges
        folders = list(known_folders)
        self._known = graph.scan_sides(folders, partial(known_answers, graph, folders, edges))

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
        spans, known = self._known[side]

        def count(block: Block) -> tuple[np.ndarray, np.ndarray]:
            rows, ahead = block.queries, np.empty((len(block.queries), 2), np.int64)
            truth = truths[rows], true_scores[rows]
            count_ahead(block.scores, block.candidates, *truth, spans[rows], known, ahead)
            return rows, ahead

        halves = np.zeros((self.edges.size, 2), np.int64)
        for rows, ahead in scan(trained, self.edges, side, count, only, block_floats):
            halves[rows] += ahead
        return halves


def metrics(ranks: np.ndarray) -> dict[str, float]:
    # Sorted, so that rounding cannot depend on the order of the edges.
    ranks = np.sort(ranks, axis=None)
    hits = {f"hits@{k}": float((ranks <= k).mean()) for k in (1, 3, 10)}
    return {"mrr": float((1 / ranks).mean()), "mean_rank": float(ranks.mean()), **hits}

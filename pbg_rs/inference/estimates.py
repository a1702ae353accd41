"""MRR, recall@k and NDCG@k, and how far other held-out edges could move them.

Edges that share a query rise and fall together, as do the two ranks of one edge. So a variance
adds up whole queries, and then the covariance of each edge's two sides.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from pbg_rs.sides import LHS, RHS
from pbg_rs.storage.edges import Edges

_Z = 1.959964  # for 95%


class Estimator:
    """For ranks of these edges, as [side, edge]; or for those of only some `sides`."""

    def __init__(self, edges: Edges, k: int, sides: Sequence[int] = (LHS, RHS)) -> None:
        self._k, self._sides = k, list(sides)
        keys = np.stack([2 * edges.keys(1 - side) + side for side in sides])
        _, self._queries, self._answers = np.unique(keys, return_inverse=True, return_counts=True)

    def figures(self, ranks: np.ndarray) -> dict[str, Any]:
        figures: dict[str, Any] = {}
        for name, (values, weights) in self._terms(ranks).items():
            mean, variance = self._mean_and_variance(values, weights)
            # Wilson's interval, for as many independent trials as would give this variance.
            trials = mean * (1 - mean) / variance if variance > 1e-20 else len(self._answers)
            pull = _Z**2 / (trials + _Z**2)
            centre = mean + pull * (0.5 - mean)
            reach = math.sqrt(pull * ((1 - pull) * mean * (1 - mean) + pull / 4))
            figures |= {name: mean, f"{name}_interval": _around(centre, reach)}
        return figures

    def differences(self, ranks: np.ndarray, reference: np.ndarray) -> dict[str, Any]:
        """The figures less those of the reference, paired query by query."""
        figures: dict[str, Any] = {}
        theirs = self._terms(reference)
        for name, (values, weights) in self._terms(ranks).items():
            mean, variance = self._mean_and_variance(values - theirs[name][0], weights)
            reach = _Z * math.sqrt(variance) if len(self._answers) > 2 else 2
            figures |= {name: mean, f"{name}_interval": _around(mean, reach)}
        return figures

    def _terms(self, ranks: np.ndarray) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """What each rank adds to each figure, and with what weight."""
        ranks, answers, k = ranks[self._sides], self._answers, self._k
        order = np.lexsort((ranks.ravel(), self._queries.ravel()))
        queries = self._queries.ravel()[order]
        # A filtered rank skips the query's other answers, which have their places in its list.
        places = (
            ranks.ravel()[order] + np.arange(ranks.size) - (answers.cumsum() - answers)[queries]
        )
        ideal = np.cumsum(1 / np.log2(np.arange(answers.max()) + 2))[:k]
        ideal = ideal[np.minimum(answers, len(ideal)) - 1]
        recall = np.bincount(queries, places <= k) / answers
        ndcg = np.minimum(np.bincount(queries, (places <= k) / np.log2(places + 1)) / ideal, 1)
        shares = 1 / answers[self._queries]
        return {
            "mrr": (1 / ranks, np.ones(ranks.shape)),
            f"recall@{k}": (recall[self._queries], shares),
            f"ndcg@{k}": (ndcg[self._queries], shares),
        }

    def _mean_and_variance(self, values: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
        # Sorted, so that rounding cannot depend on the order of the edges.
        total = np.sort(weights, axis=None).sum()
        mean = np.sort(weights * values, axis=None).sum() / total
        errors, queries = weights * (values - mean) / total, len(self._answers)
        variance = (np.bincount(self._queries.ravel(), errors.ravel()) ** 2).sum()
        variance += max(2 * errors.prod(axis=0).sum(), 0) if len(errors) == 2 else 0
        return float(mean), float(variance * queries / max(queries - 1, 1))


def _around(centre: float, reach: float) -> list[float]:
    return [round(max(centre - reach, -1), 6) + 0.0, round(min(centre + reach, 1), 6)]

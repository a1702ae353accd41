"""From scores to probabilities: a logistic curve for each relation, fitted on the valid split."""

import functools
import logging
from typing import Any, NamedTuple

import numpy as np

from pbg_rs.errors import UserError
from pbg_rs.inference.classification import read_labelled
from pbg_rs.inference.evaluation import leave_out_trained
from pbg_rs.inference.trained import Trained
from pbg_rs.inference.unknown_pairs import score_unknown_pairs
from pbg_rs.sides import RHS

logger = logging.getLogger(__name__)

_MOST_TRIPLES = 100_000
_PRIOR = 0.25  # the weight that draws a relation's slope and intercept to those of all relations
_BINS = 10


class Examples(NamedTuple):
    relations: np.ndarray
    scores: np.ndarray
    truths: np.ndarray
    weights: np.ndarray  # how many triples each stands for

    @property
    def base_rate(self) -> float:
        return float(np.average(self.truths, weights=self.weights))


class Calibration:
    """`base_rate` is the share of true ones among the triples that will be asked about.

    Without it they are taken to be any of the unknown pairs, of which as many are true as the
    valid split has edges.
    """

    def __init__(self, trained: Trained, base_rate: float | None = None) -> None:
        graph = trained.graph
        if base_rate is not None and not 0 < base_rate < 1:
            raise UserError(
                f"The base rate must lie between 0 and 1, as 0.01 does, not {base_rate}."
            )
        if "valid" not in graph.splits or graph.edge_count(graph.splits["valid"]) == 0:
            raise UserError(
                f"Probabilities are fitted on valid edges, and the graph at {graph.folder} has "
                "none. Import it with --valid or --valid-fraction, and train again."
            )
        self._trained, self._stated = trained, base_rate
        self._curves = functools.cache(self._fit)

    @property
    def base_rate(self) -> float:
        return self._stated or self._curves(RHS)[0]

    def probabilities(
        self, relations: np.ndarray, scores: np.ndarray, side: int = RHS
    ) -> np.ndarray:
        """For triples with these relation numbers and scores, from a ranking of `side`."""
        _, curves = self._curves(side if self._trained.model.reciprocal else RHS)
        return _sigmoid(curves[0, relations] * scores + curves[1, relations])

    def reliability(self, split: str) -> dict[str, Any]:
        """How often a split's triples are true, by the probability that they are given."""
        examples = self._examples(split, RHS)
        probabilities = self.probabilities(examples.relations, examples.scores)
        return {"base_rate": self.base_rate, **reliability(probabilities, examples)}

    def _fit(self, side: int) -> tuple[float, np.ndarray]:
        examples = self._examples("valid", side)
        if self._stated is None:
            logger.info(
                f"Probabilities assume that 1 in {1 / examples.base_rate:,.0f} unknown pairs is "
                "true. For a shortlist, state its own share with --base-rate."
            )
        return examples.base_rate, fit_curves(examples, len(self._trained.graph.relations))

    def _examples(self, split: str, side: int) -> Examples:
        """A true triple weighs 1, and the false ones what the base rate makes them."""
        trained, graph = self._trained, self._trained.graph
        true, false = read_labelled(graph, split, _MOST_TRIPLES)
        true = leave_out_trained(graph, true, trained.checkpoint.training_folders, split)
        if self._stated and false.size:
            relations, scores = false.rel, trained.score_edges(false, side)
            weights = np.full(false.size, true.size / false.size)
        else:
            relations, scores, weights = score_unknown_pairs(trained, np.unique(true.rel), side)
            if self._stated:
                weights *= (
                    np.bincount(true.rel)[relations] / np.bincount(relations, weights)[relations]
                )
        if self._stated:
            weights *= (1 - self._stated) / self._stated
        else:
            weights *= true.size / graph.edge_count(graph.splits["valid"])
        return Examples(
            np.concatenate([true.rel, relations]),
            np.concatenate([trained.score_edges(true, side), scores], dtype=float),
            np.arange(true.size + len(scores)) < true.size,
            np.concatenate([np.ones(true.size), weights]),
        )


def fit_curves(examples: Examples, relation_count: int) -> np.ndarray:
    """[slope or intercept, relation] of the log odds. A relation with few examples stays near the
    curve of all relations together, and one with none takes it."""
    true_scores = examples.scores[examples.truths]
    centre, spread = true_scores.mean(), true_scores.std() or 1
    examples = examples._replace(scores=(examples.scores - centre) / spread)
    flat = [[0], [np.log(examples.base_rate / (1 - examples.base_rate))]]
    pooled = _regress(examples._replace(relations=0 * examples.relations), np.array(flat))
    slopes, intercepts = _regress(examples, pooled.repeat(relation_count, axis=1))
    return np.stack([slopes / spread, intercepts - slopes * centre / spread])


def _regress(examples: Examples, prior: np.ndarray) -> np.ndarray:
    """Logistic regression for all relations at once, by Newton's method. No slope is negative."""
    relations, scores, truths, weights = examples
    sums = functools.partial(np.bincount, relations, minlength=prior.shape[1])

    def log_odds(curves: np.ndarray) -> np.ndarray:
        return curves[0, relations] * scores + curves[1, relations]

    def loss(curves: np.ndarray) -> np.ndarray:
        losses = np.logaddexp(0, np.where(truths, -1, 1) * log_odds(curves))
        return sums(weights * losses) + _PRIOR / 2 * ((curves - prior) ** 2).sum(axis=0)

    curves, lowest, reach = prior, loss(prior), np.ones(prior.shape[1])
    for _ in range(100):
        probabilities = _sigmoid(log_odds(curves))
        errors = weights * (probabilities - truths)
        bends = weights * probabilities * (1 - probabilities)
        d_slope, d_intercept = [sums(errors * scores), sums(errors)] + _PRIOR * (curves - prior)
        a, b, c = sums(bends * scores**2) + _PRIOR, sums(bends * scores), sums(bends) + _PRIOR
        slope_step = np.minimum((c * d_slope - b * d_intercept) / (a * c - b * b), curves[0])
        step = reach * [slope_step, (d_intercept - b * slope_step) / c]
        if abs(step).max() < 1e-3:
            break
        # A step that overshoots is tried again at half its length.
        is_better = (tried := loss(curves - step)) < lowest
        curves, lowest = curves - is_better * step, np.minimum(tried, lowest)
        reach = np.where(is_better, np.minimum(2 * reach, 1), reach / 2)
    return curves


def reliability(probabilities: np.ndarray, examples: Examples) -> dict[str, Any]:
    """The expected calibration error over equally wide bins, and the bins that hold any triple."""
    bins = np.minimum(probabilities * _BINS, _BINS - 1).astype(int)
    triples, expected, true = (
        np.bincount(bins, examples.weights * values)
        for values in (1, probabilities, examples.truths)
    )
    return {
        "expected_calibration_error": float(abs(expected - true).sum() / triples.sum()),
        "bins": [
            {"triples": count, "probability": probable / count, "true": found / count}
            for count, probable, found in np.stack([triples, expected, true], axis=1).tolist()
            if count
        ],
    }


def _sigmoid(log_odds: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -log_odds))

"""The margin loss, with or without a limit on true triples' distances (Zhou et al. 2017).

Σ share × [γ1 + f(true) − f(negative)]₊ + λ [f(true) − γ2]₊        where f is minus the score
"""

from collections.abc import Iterator, Mapping
from typing import Any

import attrs
import numpy as np

from pbg_rs.kernels.compiling import inlined
from pbg_rs.kernels.fused import ZERO
from pbg_rs.kernels.simd.rows import total
from pbg_rs.kernels.step.negatives import (
    DROPPED,
    FusedLoss,
    Negatives,
    fused_limit_term,
    is_true,
    list_above,
)
from pbg_rs.models.arrays import Array
from pbg_rs.models.losses.base import MASKED, Loss, limit_term

# A negative whose self-adversarial weight is below exp(−REACH) of the hardest one's gets none.
REACH = np.float32(4)


class FusedRanking(FusedLoss):
    def weigh(self, positive: Any, negatives: Negatives) -> tuple[Any, Any, int]:
        margin, temperature, is_summed, is_exact, weight, limit, limit_weight = self.options
        scores, slopes, listed = negatives.scores, negatives.slopes, negatives.listed
        threshold, share = positive - margin, weight
        count = _drop_true(negatives, list_above(negatives, scores, threshold), REACH / temperature)
        if count and temperature > 0:
            count, summed = _favor_hardest(negatives, count, threshold, temperature, is_exact)
            share /= summed
        elif not is_summed:
            share /= np.float32(len(scores))

        loss, d_positive = fused_limit_term(positive, limit, weight * limit_weight)
        for j in listed[:count]:
            slopes[j] = share * slopes[j] if temperature > 0 else share
            loss += slopes[j] * (scores[j] - threshold)
            d_positive -= slopes[j]
        return loss, d_positive, count


@inlined
def _drop_true(negatives: Negatives, count: int, reach: Any) -> int:
    """Also leave out, unseen, those that lie `reach` below one that is false."""
    scores, top, kept = negatives.scores, DROPPED, 0
    for j in negatives.listed[:count]:
        if scores[j] < top - reach:
            continue
        if is_true(negatives, j):
            scores[j] = DROPPED
        else:
            top = max(top, scores[j])
            negatives.listed[kept] = j
            kept += 1
    return kept


@inlined
def _favor_hardest(
    negatives: Negatives, count: int, threshold: Any, temperature: Any, is_exact: Any
) -> tuple[int, Any]:
    """Put softmax's numerators in `slopes`, and return the count and the denominator."""
    scores, slopes, listed = negatives.scores, negatives.slopes, negatives.listed
    top, kept = DROPPED, 0
    for j in listed[:count]:
        top = max(top, scores[j])
    # Those that keep the margin count only in the denominator, and few of them are true.
    for j in range(len(scores) if is_exact else 0):
        if scores[j] <= threshold and is_true(negatives, j):
            scores[j] = DROPPED
    lag = temperature * (top - scores)
    slopes[:] = np.exp(-lag) * np.maximum(np.sign(REACH - lag), ZERO)
    for j in listed[:count]:
        listed[kept] = j
        kept += slopes[j] > 0
    return kept, total(slopes)


@attrs.frozen(kw_only=True)
class Ranking(Loss):
    name, fused_class = "ranking", FusedRanking

    margin: float
    adversarial_temperature: float

    def __call__(self, positive: Array, negatives: Array, corrections: Array) -> Array:
        hinges = (negatives - (positive[:, None] - self.margin)).relu()
        if self.adversarial_temperature == 0:
            return hinges.sum(1) if self._is_summed else hinges.mean(1)
        scores = negatives.detach()
        lag = self.adversarial_temperature * (scores.amax(1, keepdim=True) - scores)
        return ((-lag).masked_fill(lag >= float(REACH), MASKED).softmax(1) * hinges).sum(1)

    @property
    def _is_summed(self) -> bool:
        return self.follows_pbg

    def fused_options(self) -> tuple[float, ...]:
        return self._options(weight=1, limit=0, limit_weight=0)

    def _options(self, weight: float, limit: float, limit_weight: float) -> tuple[float, ...]:
        temperature, is_exact = self.adversarial_temperature, not self.floor
        return self.margin, temperature, self._is_summed, is_exact, weight, limit, limit_weight

    @classmethod
    def defaults(cls, suited: Mapping[str, float], follows_pbg: bool) -> dict[str, float]:
        defaults = super().defaults(suited, follows_pbg)
        return defaults | {"adversarial_temperature": 0.0} if follows_pbg else defaults

    @classmethod
    def problems(cls, config: Mapping[str, Any]) -> Iterator[str]:
        if config["adversarial_temperature"] and not config["num_negatives"]:
            yield (
                "adversarial_temperature has no effect with loss_fn 'ranking' and shared "
                "negatives. Remove it, or set it to 0."
            )


@attrs.frozen(kw_only=True)
class RankingLimit(Ranking):
    """All of an edge's negatives share a weight of 1, so that λ means the same for any number."""

    name = "ranking_limit"

    limit: float
    limit_weight: float

    def __call__(self, positive: Array, negatives: Array, corrections: Array) -> Array:
        ranking = super().__call__(positive, negatives, corrections)
        return (ranking + self.limit_weight * limit_term(positive, self.limit)) / self.directions

    @property
    def _is_summed(self) -> bool:
        return False

    def fused_options(self) -> tuple[float, ...]:
        return self._options(1 / self.directions, self.limit, self.limit_weight)

    @classmethod
    def defaults(cls, suited: Mapping[str, float], follows_pbg: bool) -> dict[str, float]:
        return {"limit_weight": 1.0} | super().defaults(suited, follows_pbg=False)

    @classmethod
    def problems(cls, config: Mapping[str, Any]) -> Iterator[str]:
        if config["limit"] is None or config["limit_weight"] is None:
            yield "ranking_limit needs limit (γ2, in minus the score's units) and limit_weight."

"""Cross-entropy between an edge and its negatives, with or without the limit term.

−log(exp s / (exp s + Σ n exp s′)) + λ [f − γ2]₊     where a negative stands for n entities
"""

from collections.abc import Iterator, Mapping
from typing import Any

import attrs
import numpy as np

from pbg_rs.kernels.fused import TWO
from pbg_rs.kernels.simd.rows import largest, total
from pbg_rs.kernels.step.negatives import FusedLoss, Negatives, fused_limit_term, sample_slopes
from pbg_rs.models.arrays import Array
from pbg_rs.models.losses.base import Loss, limit_term


class FusedSoftmax(FusedLoss):
    def weigh(self, positive: Any, negatives: Negatives) -> tuple[Any, Any, int]:
        scale, floor, limit, limit_weight = self.options
        scores, slopes, own = negatives.scores, negatives.slopes, scale * positive
        scores[:] = scale * scores + negatives.corrections
        while True:
            top = max(own, largest(scores))
            slopes[:] = np.exp(scores - top)
            mass = total(slopes) + np.exp(own - top)
            count, dropped = sample_slopes(negatives, floor * mass)
            # Otherwise true triples outweighed the rest, of which too few were sampled.
            if not TWO * dropped > mass:
                break
        mass -= dropped

        loss, d_positive = fused_limit_term(positive, limit, limit_weight)
        for j in negatives.listed[:count]:
            slopes[j] *= scale / mass
            d_positive -= slopes[j]
        return loss + np.log(mass) + (top - own), d_positive, count


@attrs.frozen(kw_only=True)
class Softmax(Loss):
    name, fused_class, wants_corrections = "softmax", FusedSoftmax, True

    softmax_scale: float
    limit: float | None
    limit_weight: float | None

    def __call__(self, positive: Array, negatives: Array, corrections: Array) -> Array:
        scale, excess = self.softmax_scale, limit_term(positive, self.limit or 0)
        own, rivals = scale * positive, (scale * negatives + corrections).logsumexp(1)
        return own.logaddexp(rivals) - own + self._weight_of_excess * excess

    @property
    def _weight_of_excess(self) -> float:
        return (self.limit_weight or 0) / self.directions

    def fused_options(self) -> tuple[float, ...]:
        return self.softmax_scale, self.floor, self.limit or 0, self._weight_of_excess

    @classmethod
    def defaults(cls, suited: Mapping[str, float], follows_pbg: bool) -> dict[str, float]:
        scale = suited.get("softmax_scale")
        return {} if follows_pbg or scale is None else {"softmax_scale": scale}

    @classmethod
    def problems(cls, config: Mapping[str, Any]) -> Iterator[str]:
        if (config["limit"] is None) != (config["limit_weight"] is None):
            yield "the limit term needs both limit and limit_weight."

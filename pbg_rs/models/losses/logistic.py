"""PBG's logistic loss: each score is the log-odds that its triple is true."""

from typing import Any

import attrs
import numpy as np

from pbg_rs.kernels.compiling import inlined
from pbg_rs.kernels.fused import ONE, ZERO
from pbg_rs.kernels.simd.rows import total
from pbg_rs.kernels.step.negatives import FusedLoss, Negatives, sample_slopes
from pbg_rs.models.arrays import Array
from pbg_rs.models.losses.base import Loss


@inlined
def _softplus(x: Any) -> Any:
    return np.maximum(x, ZERO) + np.log(ONE + np.exp(-abs(x)))


@inlined
def _sigmoid(x: Any) -> Any:
    return np.exp(-np.maximum(-x, ZERO)) / (ONE + np.exp(-abs(x)))


class FusedLogistic(FusedLoss):
    def weigh(self, positive: Any, negatives: Negatives) -> tuple[Any, Any, int]:
        (floor,), scores, slopes = self.options, negatives.scores, negatives.slopes
        share = ONE / np.float32(len(scores))
        slopes[:] = share * _sigmoid(scores)
        count, _ = sample_slopes(negatives, floor * total(slopes))
        loss = _softplus(-positive) + share * total(_softplus(scores))
        return loss, -_sigmoid(-positive), count


@attrs.frozen(kw_only=True)
class Logistic(Loss):
    name, fused_class = "logistic", FusedLogistic

    def __call__(self, positive: Array, negatives: Array, corrections: Array) -> Array:
        zero = positive.new_zeros(())
        return zero.logaddexp(-positive) + zero.logaddexp(negatives).mean(1)

    def fused_options(self) -> tuple[float, ...]:
        return (self.floor,)

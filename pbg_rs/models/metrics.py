"""The metrics, which compare two projections, by the name that a config gives as comparator."""

from typing import Any, ClassVar

import numpy as np

from pbg_rs.kernels.fused import SMALLEST_NORM, TWO, FusedMetric
from pbg_rs.kernels.simd.lanes import LANES
from pbg_rs.kernels.simd.rows import Row, hold, multiply_pairs, total
from pbg_rs.models.arrays import Array, halves, library


class Metric:
    name: ClassVar[str]
    formula: ClassVar[str]  # in NumPy, of the vectors a and b
    sign: ClassVar[int] = -1  # for a distance; 1 for a similarity
    is_general: ClassVar[bool] = True  # whether any model that takes one of its sign takes it
    fused_class: ClassVar[type[FusedMetric] | None] = None

    def pairs(self, a: Array, b: Array) -> Array:
        """Along the last axis of arrays or tensors, which broadcast."""
        raise NotImplementedError

    def all_pairs(self, a: Array, b: Array) -> Array:
        """[..., m, n], from tensors of m and of n vectors."""
        return self.pairs(a[..., :, None, :], b[..., None, :, :])

    def fused(self, width: int) -> FusedMetric | None:
        return self.fused_class(width, np.float32(self.sign)) if self.fused_class else None


METRICS: dict[str, Metric] = {}


def register[MetricClass: type[Metric]](metric: MetricClass) -> MetricClass:
    """Make a metric usable as a comparator."""
    METRICS[metric.name] = metric()
    return metric


class FusedL1(FusedMetric):
    def measure(self, left: Row, right: Row) -> Any:
        return total(abs(left - right))

    def add_gradient(self, left: Row, right: Row, d: Any, d_left: Row, d_right: Row) -> None:
        d_left += d * np.sign(left - right)
        d_right -= d * np.sign(left - right)


@register
class L1(Metric):
    name, formula, fused_class = "l1", "sum(abs(a - b))", FusedL1

    def pairs(self, a: Array, b: Array) -> Array:
        return abs(a - b).sum(-1)

    def all_pairs(self, a: Array, b: Array) -> Array:
        return library(a).cdist(a, b, p=1)


class FusedSquaredL2(FusedMetric):
    def measure(self, left: Row, right: Row) -> Any:
        return total((left - right) * (left - right))

    def add_gradient(self, left: Row, right: Row, d: Any, d_left: Row, d_right: Row) -> None:
        d_left += TWO * d * (left - right)
        d_right -= TWO * d * (left - right)


@register
class SquaredL2(Metric):
    name, formula, fused_class = "squared_l2", "sum((a - b)**2)", FusedSquaredL2

    def pairs(self, a: Array, b: Array) -> Array:
        return ((a - b) ** 2).sum(-1)

    def all_pairs(self, a: Array, b: Array) -> Array:
        squares = (a * a).sum(-1)[..., :, None] + (b * b).sum(-1)[..., None, :]
        return (squares - 2 * a @ b.mT).clip(min=0)


class FusedDot(FusedMetric):
    def measure(self, left: Row, right: Row) -> Any:
        return total(left * right)

    def add_gradient(self, left: Row, right: Row, d: Any, d_left: Row, d_right: Row) -> None:
        d_left += d * right
        d_right += d * left


class FusedBfloatDot(FusedMetric):
    """For rows that `pair_bfloats` made. It only scores; gradients use the full rows."""

    def measure(self, left: Row, right: Row) -> Any:
        return total(multiply_pairs(left, right))


@register
class Dot(Metric):
    name, formula, sign, fused_class = "dot", "sum(a * b)", 1, FusedDot

    def pairs(self, a: Array, b: Array) -> Array:
        return (a * b).sum(-1)

    def all_pairs(self, a: Array, b: Array) -> Array:
        return a @ b.mT


class FusedModulus(FusedMetric):
    def measure(self, left: Row, right: Row) -> Any:
        half = self.width // 2
        real, imag = left[:half] - right[:half], left[half:] - right[half:]
        return total(np.sqrt(real * real + imag * imag))

    def add_gradient(self, left: Row, right: Row, d: Any, d_left: Row, d_right: Row) -> None:
        half = self.width // 2
        for first in range(0, half, LANES):
            size = min(LANES, half - first)
            real = hold(left[first:][:size] - right[first:])
            imag = hold(left[half + first :][:size] - right[half + first :])
            slope = hold(d / np.maximum(np.sqrt(real * real + imag * imag), SMALLEST_NORM))
            for start, part in ((first, real), (half + first, imag)):
                d_a, d_b = d_left[start:][:size], d_right[start:][:size]
                d_a += slope * part
                d_b -= slope * part


@register
class Modulus(Metric):
    """L1 over complex coordinates: a vector's halves are their real and imaginary parts."""

    name, is_general, fused_class = "modulus", False, FusedModulus
    formula = "sum(sqrt(((a - b)**2).reshape(2, -1).sum(0)))"

    def pairs(self, a: Array, b: Array) -> Array:
        real, imag = halves(a - b)
        return ((real**2 + imag**2).clip(min=float(SMALLEST_NORM) ** 2) ** 0.5).sum(-1)

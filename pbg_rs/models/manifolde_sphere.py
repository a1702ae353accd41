"""ManifoldE's sphere: M = ‖h + translation − t‖², or that distance in a kernel's space.

With a kernel, M = [K(h,h) + 2K(h,r) + K(r,r)] + [K(t,t) − 2K(t,r)] − 2K(h,t). Each bracket depends
on one entity only, and is that side's offset.
"""

from collections.abc import Mapping
from typing import Any

import attrs

from pbg_rs.kernels.compiling import inlined
from pbg_rs.kernels.fused import ONE, TWO, ZERO, FusedModel
from pbg_rs.kernels.simd.rows import Row
from pbg_rs.models.arrays import Array, append
from pbg_rs.models.base import Parameters
from pbg_rs.models.manifolde import (
    LINEAR,
    ManifoldE,
    kernel_and_slope,
    residual_gradient,
    residual_score,
)
from pbg_rs.sides import LHS


@inlined
def _kernel(model: FusedModel, a: Row, b: Row) -> tuple[Any, Any]:
    return kernel_and_slope(model.options, model.metric.measure(a, b))


@inlined
def _add_kernel_gradient(model: FusedModel, a: Row, b: Row, d: Any, d_a: Row, d_b: Row) -> None:
    model.metric.add_gradient(a, b, d * _kernel(model, a, b)[1], d_a, d_b)


@inlined
def _manifold(model: FusedModel, left: Row, right: Row, measured: Any) -> tuple[Any, Any]:
    """M, and its derivative with respect to the metric's value."""
    if model.options.kernel == LINEAR:
        return measured, ONE
    value, slope = kernel_and_slope(model.options, measured)
    return left[model.dimension] + right[model.dimension] - TWO * value, -TWO * slope


class FusedSphere(FusedModel):
    def project(self, relation: Row, side: int, entity: Row, out: Row) -> Any:
        r = relation[: self.dimension]
        if self.options.kernel == LINEAR and side == LHS:
            out[:] = entity + r
        else:
            out[: self.dimension] = entity
        if self.options.kernel != LINEAR:
            own, cross = _kernel(self, entity, entity)[0], TWO * _kernel(self, entity, r)[0]
            out[self.dimension] = own + (cross + _kernel(self, r, r)[0] if side == LHS else -cross)
        return ZERO

    def project_gradient(
        self, relation: Row, side: int, entity: Row, memo: Any, gradient: Row, d_relation: Row
    ) -> None:
        r, d_r = relation[: self.dimension], d_relation[: self.dimension]
        d_entity = gradient[: self.dimension]
        if self.options.kernel != LINEAR:
            d_offset = gradient[self.dimension]
            d_cross = TWO * (d_offset if side == LHS else -d_offset)
            _add_kernel_gradient(self, entity, entity, d_offset, d_entity, d_entity)
            _add_kernel_gradient(self, entity, r, d_cross, d_entity, d_r)
            if side == LHS:
                _add_kernel_gradient(self, r, r, d_offset, d_r, d_r)
        elif side == LHS:
            d_r += d_entity

    def link(self, relation: Row, left: Row, right: Row, measured: Any) -> Any:
        manifold, _ = _manifold(self, left, right, measured)
        return residual_score(self.options, relation[self.dimension :], manifold)

    def score_gradient(
        self, relation: Row, left: Row, right: Row, measured: Any, d_score: Any, out: Row
    ) -> None:
        d_left, d_right, d_relation = out
        radius, d_radius = relation[self.dimension :], d_relation[self.dimension :]
        manifold, slope = _manifold(self, left, right, measured)
        d_manifold = residual_gradient(self.options, radius, manifold, d_score, d_radius)
        if self.options.kernel != LINEAR:
            d_left[self.dimension] += d_manifold
            d_right[self.dimension] += d_manifold
        d_a, d_b = self.measured_part(d_left), self.measured_part(d_right)
        self.metric.add_gradient(left, right, d_manifold * slope, d_a, d_b)


@attrs.frozen(kw_only=True, slots=False)
class Sphere(ManifoldE):
    name = "manifolde_sphere"
    fused_class = FusedSphere

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.has_offset and self.comparator != "squared_l2":
            raise ValueError(f"The {self.kernel} kernel needs the comparator 'squared_l2'.")

    @property
    def has_offset(self) -> bool:
        return self.kernel != "linear"

    @property
    def shares_candidates(self) -> bool:  # type: ignore[override]
        return not self.has_offset

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {"translation": (self.dimension,), "radius": ()}

    def left(self, r: Parameters, h: Array) -> Array:
        shift = r["translation"]
        if not self.has_offset:
            return h + shift
        return append(h, self._k(h, h) + 2 * self._k(h, shift) + self._k(shift, shift))

    def right(self, r: Parameters, t: Array) -> Array:
        if not self.has_offset:
            return t
        return append(t, self._k(t, t) - 2 * self._k(t, r["translation"]))

    def _k(self, a: Array, b: Array) -> Array:
        return self.apply_kernel(self.metric.pairs(a, b))[..., None]

    def manifold(self, measured: Array, offset: Array) -> Array:
        return offset - 2 * self.apply_kernel(measured) if self.has_offset else measured

    @classmethod
    def default_comparator(cls, options: Mapping[str, Any]) -> str:
        return "l1" if options.get("kernel", "linear") == "linear" else "squared_l2"

    def defaults(self) -> dict[str, float]:
        return self._defaults_for(0.25 * self.typical_distance) | {"limit_weight": 0.1}

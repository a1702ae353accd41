"""ManifoldE's hyperplane: M = K(h + head_shift, t + tail_shift)."""

from typing import Any

import attrs
import numpy as np

from pbg_rs.kernels.fused import ZERO, FusedModel
from pbg_rs.kernels.simd.rows import Row
from pbg_rs.models.arrays import Array
from pbg_rs.models.base import Parameters, option
from pbg_rs.models.manifolde import (
    ManifoldE,
    ManifoldOptions,
    kernel_and_slope,
    residual_gradient,
    residual_score,
)


class FusedHyperplane(FusedModel):
    def project(self, relation: Row, side: int, entity: Row, out: Row) -> Any:
        shifted = entity + relation[side * self.dimension :]
        if self.options.absolute:
            out[:] = abs(shifted)
        else:
            out[:] = shifted
        return ZERO

    def project_gradient(
        self, relation: Row, side: int, entity: Row, memo: Any, gradient: Row, d_relation: Row
    ) -> None:
        start, stop = side * self.dimension, (side + 1) * self.dimension
        d_entity, d_shift = gradient[: self.dimension], d_relation[start:stop]
        if self.options.absolute:
            d_entity *= np.sign(entity + relation[start:stop])
        d_shift += d_entity

    def link(self, relation: Row, left: Row, right: Row, measured: Any) -> Any:
        manifold, _ = kernel_and_slope(self.options, measured)
        return residual_score(self.options, relation[2 * self.dimension :], manifold)

    def score_gradient(
        self, relation: Row, left: Row, right: Row, measured: Any, d_score: Any, out: Row
    ) -> None:
        d_left, d_right, d_relation = out
        radius, d_radius = relation[2 * self.dimension :], d_relation[2 * self.dimension :]
        manifold, slope = kernel_and_slope(self.options, measured)
        d_manifold = residual_gradient(self.options, radius, manifold, d_score, d_radius)
        self.metric.add_gradient(left, right, d_manifold * slope, d_left, d_right)


@attrs.frozen(kw_only=True, slots=False)
class Hyperplane(ManifoldE):
    name = "manifolde_hyperplane"
    comparators = ("dot",)
    fused_class = FusedHyperplane

    absolute: bool = option(
        True, "Take each shifted entity's absolute value, element by element. It ranks far better."
    )

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {"head_shift": (self.dimension,), "tail_shift": (self.dimension,), "radius": ()}

    def left(self, r: Parameters, h: Array) -> Array:
        return self._fold(h + r["head_shift"])

    def right(self, r: Parameters, t: Array) -> Array:
        return self._fold(t + r["tail_shift"])

    def _fold(self, shifted: Array) -> Array:
        return abs(shifted) if self.absolute else shifted

    def manifold(self, measured: Array, offset: Array) -> Array:
        return self.apply_kernel(measured)

    def initial_relations(self, noise: Parameters) -> Parameters:
        # The polynomial kernel is not 0 where the dot product is.
        floor = abs(self.apply_kernel(0.0)) if self.kernel == "polynomial" else 0
        return {"radius": (floor + self.initial_radius**2) ** 0.5}

    def defaults(self) -> dict[str, float]:
        suited = self._defaults_for(margin=0.3)
        # A tight limit pulls every pair onto the manifold, the false ones too.
        limit = {"limit": 3 * suited["margin"], "limit_weight": 0.03}
        return suited | limit | {"relation_lr": suited["lr"] / 4}

    def fused_options(self) -> ManifoldOptions:
        return super().fused_options()._replace(absolute=self.absolute)

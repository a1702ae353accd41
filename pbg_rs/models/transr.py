"""TransR (Lin et al. 2015): a translation in a space that each relation maps entities into."""

from functools import cached_property
from typing import Any

import attrs
import numpy as np

from pbg_rs.kernels import algebra
from pbg_rs.kernels.fused import ZERO, FusedModel
from pbg_rs.kernels.simd.rows import Row
from pbg_rs.models.arrays import Array
from pbg_rs.models.base import Model, Parameters
from pbg_rs.sides import LHS


class FusedTransR(FusedModel):
    """A projection is followed by as much spare room."""

    def project(self, relation: Row, side: int, entity: Row, out: Row) -> Any:
        size = self.dimension
        algebra.times_matrix(entity, relation[size:], size, out)
        if side == LHS:
            out[:size] = out + relation
        return ZERO

    def project_gradient(
        self, relation: Row, side: int, entity: Row, memo: Any, gradient: Row, d_relation: Row
    ) -> None:
        size = self.dimension
        d_projected, d_translation = gradient[size : 2 * size], d_relation[:size]
        d_projected[:] = gradient
        if side == LHS:
            d_translation += d_projected
        algebra.add_outer(entity, d_projected, size, d_relation[size:])
        algebra.matrix_times(relation[size:], d_projected, size, gradient)


@attrs.frozen(kw_only=True, slots=False)
class TransR(Model):
    name = "transr"
    fused_class = FusedTransR

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {"translation": (self.dimension,), "projection": (self.dimension, self.dimension)}

    def left(self, r: Parameters, h: Array) -> Array:
        return self.right(r, h) + r["translation"]

    def right(self, r: Parameters, t: Array) -> Array:
        return t @ r["projection"]

    def initial_relations(self, noise: Parameters) -> Parameters:
        return {"projection": np.eye(self.dimension)}

    def defaults(self) -> dict[str, float]:
        # A step of the matrix moves a projection √dimension times as far as a step of a vector.
        suited = super().defaults()
        return suited | {"relation_lr": suited["lr"] / self.dimension**0.5}

    @cached_property
    def fused(self) -> FusedModel | None:
        fused = super().fused
        return fused and fused._replace(width=2 * self.dimension)

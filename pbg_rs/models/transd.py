"""TransD (Ji et al. 2015): the entity and the relation together make the projection."""

import math
from typing import Any

import attrs

from pbg_rs.kernels import fused
from pbg_rs.kernels.fused import FusedModel
from pbg_rs.kernels.simd.rows import Row
from pbg_rs.models.arrays import Array, dot, halves
from pbg_rs.models.base import Model, Parameters
from pbg_rs.sides import LHS


class FusedTransD(FusedModel):
    def project(self, relation: Row, side: int, entity: Row, out: Row) -> Any:
        half = self.dimension // 2
        overlap, projected = fused.dot(entity[:half], entity[half:]), out[:half]
        projected[:] = entity + overlap * relation[half:]
        if side == LHS:
            projected += relation
        return overlap

    def project_gradient(
        self, relation: Row, side: int, entity: Row, overlap: Any, gradient: Row, d_relation: Row
    ) -> None:
        half = self.dimension // 2
        d_projected, d_translation, d_projection = (
            gradient[:half],
            d_relation[:half],
            d_relation[half:],
        )
        if side == LHS:
            d_translation += d_projected
        d_projection += overlap * d_projected
        d_overlap = fused.dot(d_projected, relation[half:])
        gradient[half : 2 * half] = d_overlap * entity
        d_projected += d_overlap * entity[half:]


@attrs.frozen(kw_only=True, slots=False)
class TransD(Model):
    """An embedding's first half is the entity, and its second the entity's projection vector."""

    name = "transd"
    fused_class = FusedTransD

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.dimension % 2:
            raise ValueError("dimension must be even: transd keeps two vectors in each embedding.")

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {"translation": (self.dimension // 2,), "projection": (self.dimension // 2,)}

    def left(self, r: Parameters, h: Array) -> Array:
        return self.right(r, h) + r["translation"]

    def right(self, r: Parameters, t: Array) -> Array:
        meaning, projector = halves(t)
        return meaning + dot(meaning, projector) * r["projection"]

    @property
    def typical_distance(self) -> float:
        return math.sqrt(self.dimension // 2) if self.comparator == "l1" else 1.5

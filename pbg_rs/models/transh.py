"""TransH (Wang et al. 2014): a relation is a translation within its own hyperplane."""

from typing import Any

import attrs
import numpy as np

from pbg_rs.kernels import fused
from pbg_rs.kernels.fused import ONE, SMALLEST_NORM, TWO, ZERO, FusedModel
from pbg_rs.kernels.simd.rows import Row
from pbg_rs.models.arrays import Array, dot, unit_length
from pbg_rs.models.base import Model, Parameters
from pbg_rs.sides import LHS

# ε², how far from its hyperplane a translation may lean for free. The paper gives no value.
TOLERANCE = np.float32(1e-10)


class FusedTransH(FusedModel):
    def project(self, relation: Row, side: int, entity: Row, out: Row) -> Any:
        translation, normal = relation[: self.dimension], relation[self.dimension :]
        height = fused.dot(entity, normal)
        if side == LHS:
            out[:] = entity - height * normal + translation
        else:
            out[:] = entity - height * normal
        return height

    def project_gradient(
        self, relation: Row, side: int, entity: Row, height: Any, gradient: Row, d_relation: Row
    ) -> None:
        normal = relation[self.dimension :]
        d_translation, d_normal = d_relation[: self.dimension], d_relation[self.dimension :]
        along = fused.dot(normal, gradient)
        if side == LHS:
            d_translation += gradient
        d_normal -= height * gradient + along * entity
        gradient[: self.dimension] = gradient - along * normal

    def penalize(self, relation: Row, weight: Any, d_relation: Row) -> Any:
        translation, normal = relation[: self.dimension], relation[self.dimension :]
        d_translation, d_normal = d_relation[: self.dimension], d_relation[self.dimension :]
        lean = fused.dot(normal, translation)
        ratio = lean / (fused.dot(translation, translation) + SMALLEST_NORM)
        if lean * ratio <= TOLERANCE:
            return ZERO
        d_normal += TWO * weight * ratio * translation
        d_translation += TWO * weight * ratio * (normal - ratio * translation)
        return weight * (lean * ratio - TOLERANCE)

    def constrain_relation(self, relation: Row) -> None:
        normal = relation[self.dimension :]
        normal *= ONE / fused.norm(normal)


@attrs.frozen(kw_only=True, slots=False)
class TransH(Model):
    name = "transh"
    fused_class = FusedTransH

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {"translation": (self.dimension,), "normal": (self.dimension,)}

    def left(self, r: Parameters, h: Array) -> Array:
        return self.right(r, h) + r["translation"]

    def right(self, r: Parameters, t: Array) -> Array:
        return t - dot(t, r["normal"]) * r["normal"]

    def penalty(self, r: Parameters) -> Array:
        """Keeps the translation orthogonal to the normal."""
        translation = r["translation"]
        squared_length = dot(translation, translation) + float(SMALLEST_NORM)
        excess = dot(r["normal"], translation) ** 2 / squared_length - float(TOLERANCE)
        return excess.clip(min=0).sum()

    def defaults(self) -> dict[str, float]:
        return super().defaults() | {"constraint_weight": 0.0625}

    def constrain_relations(self, r: Parameters) -> Parameters:
        return {"normal": unit_length(r["normal"])}

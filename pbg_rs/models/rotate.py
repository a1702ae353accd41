"""RotatE (Sun et al. 2019): a relation turns each complex coordinate by its own angle."""

from typing import Any

import attrs
import numpy as np

from pbg_rs.kernels import algebra
from pbg_rs.kernels.fused import ONE, SMALLEST_NORM, ZERO, FusedModel
from pbg_rs.kernels.simd.lanes import LANES
from pbg_rs.kernels.simd.rows import Row, hold
from pbg_rs.models.arrays import Array, cubed_moduli, halves, multiply_complex
from pbg_rs.models.base import Model, Parameters
from pbg_rs.sides import LHS


class FusedRotatE(FusedModel):
    def project(self, relation: Row, side: int, entity: Row, out: Row) -> Any:
        out[:] = entity
        if side == LHS:
            algebra.multiply_complex(out, relation, self.dimension // 2, ONE)
        return ZERO

    def project_gradient(
        self, relation: Row, side: int, entity: Row, memo: Any, gradient: Row, d_relation: Row
    ) -> None:
        if side == LHS:
            algebra.add_factor_gradient(entity, ONE, gradient, self.dimension // 2, d_relation)
            algebra.multiply_complex(gradient, relation, self.dimension // 2, -ONE)

    def n3(self, vector: Row, weight: Any, d_vector: Row) -> Any:
        return algebra.complex_n3(vector, self.dimension // 2, weight, d_vector)

    def constrain_relation(self, relation: Row) -> None:
        half = self.dimension // 2
        for first in range(0, half, LANES):
            size = min(LANES, half - first)
            real, imag = relation[first:][:size], relation[half + first :][:size]
            scale = hold(ONE / np.maximum(np.sqrt(real * real + imag * imag), SMALLEST_NORM))
            real *= scale
            imag *= scale


@attrs.frozen(kw_only=True, slots=False)
class RotatE(Model):
    """An embedding's halves are its real and imaginary parts."""

    name = "rotate"
    comparators = ("modulus",)
    fused_class = FusedRotatE
    shares_candidates = True

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.dimension % 2:
            raise ValueError("dimension must be even: rotate keeps complex numbers.")

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {"real": (self.dimension // 2,), "imag": (self.dimension // 2,)}

    def left(self, r: Parameters, h: Array) -> Array:
        return multiply_complex(h, r["real"], r["imag"])

    def right(self, r: Parameters, t: Array) -> Array:
        return t

    def n3(self, entities: Array) -> Array:
        return cubed_moduli(*halves(entities))

    def constrain_relations(self, r: Parameters) -> Parameters:
        modulus = ((r["real"] ** 2 + r["imag"] ** 2) ** 0.5).clip(min=float(SMALLEST_NORM))
        return {name: value / modulus for name, value in r.items()}

    def defaults(self) -> dict[str, float]:
        # A relation's values are about 1, where an entity's are 1/√dimension.
        return super().defaults() | {"relation_lr": 0.3}

"""TransE (Bordes et al. 2013): a relation is a translation."""

from typing import Any

import attrs

from pbg_rs.kernels.fused import ONE, ZERO, FusedModel, norm
from pbg_rs.kernels.simd.rows import Row
from pbg_rs.models.arrays import Array, unit_length
from pbg_rs.models.base import Model, Parameters, option
from pbg_rs.sides import LHS


class FusedTransE(FusedModel):
    def project(self, relation: Row, side: int, entity: Row, out: Row) -> Any:
        if side == LHS:
            out[:] = entity + relation
        else:
            out[:] = entity
        return ZERO

    def project_gradient(
        self, relation: Row, side: int, entity: Row, memo: Any, gradient: Row, d_relation: Row
    ) -> None:
        if side == LHS:
            d_relation += gradient

    def constrain_entity(self, moved: Row, entity: Row) -> None:
        (unit_norms,) = self.options
        length = norm(moved)
        entity[:] = moved * (ONE / length if unit_norms else min(ONE, self.max_norm / length))

    def constrain_relation(self, relation: Row) -> None:
        (unit_norms,) = self.options
        if unit_norms:
            relation *= ONE / norm(relation)


@attrs.frozen(kw_only=True, slots=False)
class TransE(Model):
    name = "transe"
    fused_class = FusedTransE
    shares_candidates = True

    unit_norms: bool = option(
        True,
        "Hold entities and translations at length 1, as the paper does. If false, entities are "
        "only capped, at max_norm, and translations are free.",
    )

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.unit_norms and self.max_norm != 1:
            raise ValueError("max_norm has no effect while unit_norms holds entities at length 1.")

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {"translation": (self.dimension,)}

    def left(self, r: Parameters, h: Array) -> Array:
        return h + r["translation"]

    def right(self, r: Parameters, t: Array) -> Array:
        return t

    def constrain_entities(self, entities: Array) -> Array:
        return unit_length(entities) if self.unit_norms else super().constrain_entities(entities)

    def constrain_relations(self, r: Parameters) -> Parameters:
        return {"translation": unit_length(r["translation"])} if self.unit_norms else {}

    def fused_options(self) -> tuple[Any, ...]:
        return (self.unit_norms,)

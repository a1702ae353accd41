"""PBG's own operators and comparators, as a model like any other."""

from functools import cached_property
from typing import Any, NamedTuple

import attrs
import numpy as np

from pbg_rs.kernels import algebra
from pbg_rs.kernels.compiling import inlined
from pbg_rs.kernels.fused import ONE, TWO, ZERO, FusedModel, norm
from pbg_rs.kernels.simd.rows import Row
from pbg_rs.models.arrays import (
    Array,
    append,
    cubed_moduli,
    halves,
    multiply_complex,
    unit_length,
)
from pbg_rs.models.base import Model, Parameters
from pbg_rs.models.metrics import METRICS, Metric
from pbg_rs.sides import LHS, RHS

OPERATORS = {
    "none": "x",
    "diagonal": "x * diagonal",
    "translation": "x + translation",
    "linear": "linear_transformation @ x",
    "affine": "linear_transformation @ x + translation",
    "complex_diagonal": "x * (real + i imag), with x's halves as its real and imaginary parts",
}
NONE, DIAGONAL, TRANSLATION, LINEAR, AFFINE, COMPLEX = range(len(OPERATORS))
GLOBAL_EMBEDDINGS = ("lhs_global_embedding", "rhs_global_embedding")
_SMALLEST_SQUARE = np.float32(1e-30)  # as in PBG


class StockOptions(NamedTuple):
    operator: int
    operator_side: int
    is_cos: bool
    is_l2: bool
    global_emb: bool


@inlined
def _cap(model: FusedModel, entity: Row) -> Any:
    return min(ONE, model.max_norm / norm(entity)) if model.max_norm < np.inf else ONE


@inlined
def _global_embedding(model: FusedModel, relation: Row, side: int) -> Row:
    return relation[model.parameters - (2 - side) * model.dimension :][: model.dimension]


@inlined
def _add_operator_gradient(
    model: FusedModel, x: Row, scale: Any, gradient: Row, d_relation: Row
) -> None:
    """For the part of the operator that is linear in its input, `scale * x`."""
    operator, size = model.options.operator, model.dimension
    if operator == DIAGONAL:
        d_diagonal = d_relation[:size]
        d_diagonal += scale * gradient * x
    elif operator == COMPLEX:
        algebra.add_factor_gradient(x, scale, gradient, size // 2, d_relation)
    elif operator in (LINEAR, AFFINE):
        algebra.add_outer(gradient, scale * x, size, d_relation)


class FusedStock(FusedModel):
    """With a matrix, a projection is followed by as much spare room."""

    def project(self, relation: Row, side: int, entity: Row, out: Row) -> Any:
        options, size = self.options, self.dimension
        x, operator = out[:size], options.operator if side == options.operator_side else NONE
        x[:] = _cap(self, entity) * entity
        if options.global_emb:
            x += _global_embedding(self, relation, side)
        if operator == DIAGONAL:
            x *= relation
        elif operator == COMPLEX:
            algebra.multiply_complex(x, relation, size // 2, ONE)
        elif operator in (LINEAR, AFFINE):
            out[size:] = x
            algebra.matrix_times(relation, out[size:], size, x)
        if operator in (TRANSLATION, AFFINE):
            x += relation[size * size * (operator == AFFINE) :]
        if not options.is_cos:
            return ONE
        scale = ONE / norm(x)
        x *= scale
        return scale

    def project_gradient(
        self, relation: Row, side: int, entity: Row, scale: Any, gradient: Row, d_relation: Row
    ) -> None:
        options, size = self.options, self.dimension
        d_x, operator = gradient[:size], options.operator if side == options.operator_side else NONE
        if options.is_cos:
            d_x *= scale
        if operator in (TRANSLATION, AFFINE):
            d_translation = d_relation[size * size * (operator == AFFINE) :][:size]
            d_translation += d_x
        for part in range((1 + options.global_emb) * (operator != NONE)):
            if part == 0:
                _add_operator_gradient(self, entity, _cap(self, entity), d_x, d_relation)
            else:
                embedding = _global_embedding(self, relation, side)
                _add_operator_gradient(self, embedding, ONE, d_x, d_relation)
        if operator == DIAGONAL:
            d_x *= relation
        elif operator == COMPLEX:
            algebra.multiply_complex(d_x, relation, size // 2, -ONE)
        elif operator in (LINEAR, AFFINE):
            gradient[size : 2 * size] = d_x
            algebra.times_matrix(gradient[size:], relation, size, d_x)
        if options.global_emb:
            d_global = _global_embedding(self, d_relation, side)
            d_global += d_x

    def link(self, relation: Row, left: Row, right: Row, measured: Any) -> Any:
        if self.options.is_l2:
            return -np.sqrt(max(measured, _SMALLEST_SQUARE))
        return self.metric.sign * measured

    def score_gradient(
        self, relation: Row, left: Row, right: Row, measured: Any, d_score: Any, out: Row
    ) -> None:
        d_left, d_right = self.measured_part(out[0]), self.measured_part(out[1])
        if self.options.is_cos:
            # Only the part across a unit vector reaches the vector that it was made from.
            d_left += d_score * (right - measured * left)
            d_right += d_score * (left - measured * right)
            return
        if self.options.is_l2:
            d_score /= TWO * np.sqrt(max(measured, _SMALLEST_SQUARE))
        self.metric.add_gradient(left, right, self.metric.sign * d_score, d_left, d_right)

    def n3(self, vector: Row, weight: Any, d_vector: Row) -> Any:
        if self.options.operator == COMPLEX:
            return algebra.complex_n3(vector, self.dimension // 2, weight, d_vector)
        return algebra.real_n3(vector, weight, d_vector)

    def relation_n3(self, relation: Row, weight: Any, d_relation: Row) -> Any:
        if self.options.operator in (NONE, LINEAR, AFFINE):
            return ZERO
        return self.n3(relation[: self.dimension], weight, d_relation[: self.dimension])


@attrs.frozen(kw_only=True, slots=False)
class Stock(Model):
    """The operator transforms one side. With static relations that is the right. With dynamic ones
    PBG learns two operators, and applies one to whichever entity the query gives: it is reciprocal.
    """

    name = "stock"
    comparators = ("dot", "cos", "l2", "squared_l2", "l1")
    default_max_norm = None
    fused_class = FusedStock

    operator: str
    bias: bool = False
    global_emb: bool = False
    random_operators: bool = False

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.dimension % 2 and self.operator == "complex_diagonal":
            raise ValueError("dimension must be even for complex_diagonal.")
        if self.random_operators and self.operator not in ("diagonal", "complex_diagonal"):
            raise ValueError("random_operators is only for diagonal and complex_diagonal.")
        if self.global_emb and self.reciprocal:
            raise ValueError(
                "global_emb must be false: it cannot be combined with dynamic_relations or "
                "reciprocal."
            )

    @property
    def operator_side(self) -> int:
        return LHS if self.reciprocal else RHS

    @property
    def shares_candidates(self) -> bool:  # type: ignore[override]
        return self.reciprocal

    @property
    def metric(self) -> Metric:
        return METRICS[{"cos": "dot", "l2": "squared_l2"}.get(self.comparator, self.comparator)]

    @property
    def has_offset(self) -> bool:
        return self.bias

    def shapes(self) -> dict[str, tuple[int, ...]]:
        vector, half = (self.dimension,), (self.dimension // 2,)
        matrix: dict[str, tuple[int, ...]] = {"linear_transformation": vector * 2}
        by_operator: dict[str, dict[str, tuple[int, ...]]] = {
            "none": {},
            "diagonal": {"diagonal": vector},
            "translation": {"translation": vector},
            "linear": matrix,
            "affine": matrix | {"translation": vector},
            "complex_diagonal": {"real": half, "imag": half},
        }
        own = by_operator[self.operator]
        return {**own, **dict.fromkeys(GLOBAL_EMBEDDINGS if self.global_emb else (), vector)}

    @property
    def own_parameter_count(self) -> int:
        return self.parameter_count - 2 * self.dimension * self.global_emb

    def initial_relations(self, noise: Parameters) -> Parameters:
        """As in PBG, the operator that changes nothing. From there a symmetric relation can settle
        where every entity is its own best answer, which a random start avoids."""
        if self.random_operators:
            return {name: 0.3 * noise[name] / noise[name].std() for name in noise}
        ones = {"diagonal": 1, "real": 1}
        if "linear_transformation" in noise:
            return dict.fromkeys(noise, 0) | {"linear_transformation": np.eye(self.dimension)}
        return {name: ones.get(name, 0) for name in noise}

    def left(self, r: Parameters, h: Array) -> Array:
        return self._transform(r, LHS, h)

    def right(self, r: Parameters, t: Array) -> Array:
        return self._transform(r, RHS, t)

    def link(self, r: Parameters, measured: Array, offset: Array) -> Array:
        if self.comparator == "l2":
            measured = measured.clip(min=float(_SMALLEST_SQUARE)) ** 0.5
        return offset + self.metric.sign * measured

    @property
    def link_uses_relation(self) -> bool:
        return False

    def n3(self, entities: Array) -> Array:
        is_complex = self.operator == "complex_diagonal"
        return cubed_moduli(*halves(entities)) if is_complex else super().n3(entities)

    def relation_n3(self, r: Parameters) -> Array:
        if self.operator == "complex_diagonal":
            return cubed_moduli(r["real"], r["imag"])
        return self.n3(r[self.operator]) if self.operator in r else 0.0

    def defaults(self) -> dict[str, float]:
        """PBG's own hold."""
        return {}

    def fused_options(self) -> StockOptions:
        kinds = self.comparator == "cos", self.comparator == "l2", self.global_emb
        return StockOptions(list(OPERATORS).index(self.operator), self.operator_side, *kinds)

    @cached_property
    def fused(self) -> FusedModel | None:
        fused = None if self.bias else super().fused
        has_matrix = "linear_transformation" in self.shapes()
        return fused._replace(width=2 * self.dimension) if fused and has_matrix else fused

    def _transform(self, r: Parameters, side: int, x: Array) -> Array:
        # PBG caps an embedding when it looks it up, so a stored one may be longer.
        x = self.constrain_entities(x)
        if self.global_emb:
            x = x + r[GLOBAL_EMBEDDINGS[side]]
        if side == self.operator_side:
            x = _apply_operator(r, x)
        vector = x[..., 1:] if self.bias else x
        if self.comparator == "cos":
            vector = unit_length(vector)
        return append(vector, x[..., :1]) if self.bias else vector


def _apply_operator(r: Parameters, x: Array) -> Array:
    """Each operator is known by its parameters' names."""
    if "diagonal" in r:
        x = x * r["diagonal"]
    if (matrix := r.get("linear_transformation")) is not None:
        x = x @ matrix.T if matrix.ndim == 2 else (matrix @ x[..., None])[..., 0]
    if "translation" in r:
        x = x + r["translation"]
    return multiply_complex(x, r["real"], r["imag"]) if "real" in r else x

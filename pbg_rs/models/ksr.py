"""KSR (Xiao, Huang and Zhu 2016): an entity is a soft choice of category in each of its features.

A vector is a [category, feature] matrix, flattened. In that order the features of one category
are adjacent, so sums over categories are vector additions.
"""

from functools import cached_property
from typing import Any, NamedTuple

import attrs
import numpy as np

from pbg_rs.kernels.compiling import inlined
from pbg_rs.kernels.fused import ONE, ZERO, FusedModel
from pbg_rs.kernels.memory import padded
from pbg_rs.kernels.simd.lanes import LANES
from pbg_rs.kernels.simd.rows import Row, hold, total_held
from pbg_rs.models.arrays import Array, library
from pbg_rs.models.base import Model, Parameters, option

_SMALLEST_OVERLAP = np.float32(1e-32)  # below any real one; keeps the padding's gradient at 0


class KsrOptions(NamedTuple):
    features: int
    floor: np.float32
    overlap_weight: np.float32


@inlined
def _overlap(a: Row, b: Row, first: int, count: int, stop: int, stride: int) -> Row:
    """The dot products of `count` features from `first` on, whose categories are `stride` apart."""
    overlap = hold(ZERO)
    for at in range(first, stop, stride):
        overlap = hold(overlap + a[at : at + count] * b[at : at + count])
    return hold(np.maximum(overlap, _SMALLEST_OVERLAP))


@inlined
def _normalize_features(model: FusedModel, moved: Row, out: Row) -> None:
    features = model.options.features
    out[:] = np.maximum(moved, model.options.floor)
    for first in range(0, features, LANES):
        count = min(LANES, features - first)
        scale = hold(ONE / np.sqrt(_overlap(out, out, first, count, model.dimension, features)))
        for at in range(first, model.dimension, features):
            out[at : at + count] = out[at : at + count] * scale


class FusedKsr(FusedModel):
    """In a projection each category is padded to whole vectors, so that none straddles two."""

    def project(self, relation: Row, side: int, entity: Row, out: Row) -> Any:
        features, side_filter = self.options.features, relation[side * self.dimension :]
        for category in range(self.dimension // features):
            for first in range(0, features, LANES):
                at, to = category * features + first, category * padded(features) + first
                stop = at + min(LANES, features - first)
                # A filter that another worker has moved, and not yet floored, may be negative.
                out[to : to + LANES] = hold(entity[at:stop] * abs(side_filter[at:stop]))
        return ZERO

    def project_gradient(
        self, relation: Row, side: int, entity: Row, memo: Any, gradient: Row, d_relation: Row
    ) -> None:
        features = self.options.features
        for category in range(1, self.dimension // features):
            at = category * features
            gradient[at : at + features] = gradient[category * padded(features) :]
        start, stop = side * self.dimension, (side + 1) * self.dimension
        d_entity, d_filter = gradient[: self.dimension], d_relation[start:stop]
        d_filter += d_entity * entity
        d_entity *= relation[start:stop]

    def link(self, relation: Row, left: Row, right: Row, measured: Any) -> Any:
        features, log_overlap = self.options.features, ZERO
        for first in range(0, features, LANES):
            overlap = _overlap(left, right, first, LANES, self.width, padded(features))
            log_overlap += total_held(np.log(overlap), min(LANES, features - first))
        return (self.options.overlap_weight * log_overlap - measured) * np.float32(1 / features)

    def score_gradient(
        self, relation: Row, left: Row, right: Row, measured: Any, d_score: Any, out: Row
    ) -> None:
        d_left, d_right, _ = out
        features = self.options.features
        d_feature = d_score * np.float32(1 / features)
        for first in range(0, features, LANES):
            overlap = _overlap(left, right, first, LANES, self.width, padded(features))
            d_overlap = hold(d_feature * self.options.overlap_weight / overlap)
            for at in range(first, self.width, padded(features)):
                a, b = left[at : at + LANES], right[at : at + LANES]
                d_a, d_b = d_left[at : at + LANES], d_right[at : at + LANES]
                apart = hold(d_feature * np.sign(a - b))
                d_a += d_overlap * b - apart
                d_b += d_overlap * a + apart

    def constrain_entity(self, moved: Row, entity: Row) -> None:
        _normalize_features(self, moved, entity)

    def constrain_relation(self, relation: Row) -> None:
        for start in range(0, 2 * self.dimension, self.dimension):
            side_filter = relation[start : start + self.dimension]
            _normalize_features(self, side_filter, side_filter)


@attrs.frozen(kw_only=True, slots=False)
class Ksr(Model):
    name = "ksr"
    comparators = ("l1",)
    default_max_norm = None
    fused_class = FusedKsr

    categories: int = option(10, "Categories in each feature; dimension must be a multiple of it.")
    overlap_weight: float = option(0.04, "σ, the weight of log-overlap against the L1 distance.")

    def __attrs_post_init__(self) -> None:
        super().__attrs_post_init__()
        if self.categories < 2 or self.dimension % self.categories:
            raise ValueError(
                f"ksr needs at least 2 categories and a dimension that is a multiple of them, "
                f"but dimension is {self.dimension} and categories is {self.categories}."
            )
        if self.comparator != "l1":
            raise ValueError("ksr needs the comparator 'l1'.")
        if self.max_norm is not None:
            raise ValueError("max_norm must be None: ksr holds each feature at length 1.")

    @property
    def features(self) -> int:
        return self.dimension // self.categories

    @property
    def floor(self) -> float:
        # The overlap multiplies four such numbers, and must not underflow.
        return max(self.categories**-5.0, 1e-8)

    @property
    def metric(self) -> None:
        return None

    def by_feature(self, vectors: Array) -> Array:
        return vectors.reshape((*vectors.shape[:-1], self.categories, self.features))

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {"head_filter": (self.dimension,), "tail_filter": (self.dimension,)}

    def left(self, r: Parameters, h: Array) -> Array:
        return h * r["head_filter"]

    def right(self, r: Parameters, t: Array) -> Array:
        return t * r["tail_filter"]

    def compare(self, r: Parameters, left: Array, right: Array) -> Array:
        a, b = self.by_feature(left), self.by_feature(right)
        log_overlap = library(a).log((a * b).sum(-2))
        return (self.overlap_weight * log_overlap - abs(a - b).sum(-2)).mean(-1)

    def constrain_entities(self, entities: Array) -> Array:
        features = self.by_feature(entities.clip(min=self.floor))
        return (features / (features**2).sum(-2)[..., None, :] ** 0.5).reshape(entities.shape)

    def constrain_relations(self, r: Parameters) -> Parameters:
        return {name: self.constrain_entities(value) for name, value in r.items()}

    def initial_entities(self, noise: np.ndarray) -> np.ndarray:
        return abs(noise)

    def initial_relations(self, noise: Parameters) -> Parameters:
        return {name: abs(value) for name, value in noise.items()}

    def defaults(self) -> dict[str, float]:
        # The score is a mean over features, so these hold at any dimension.
        loss = {"margin": 0.25, "limit": 0.3, "limit_weight": 0.1, "adversarial_temperature": 20}
        return super().defaults() | loss | {"softmax_scale": 40, "lr": 0.08}

    @cached_property
    def fused(self) -> FusedModel | None:
        fused, width = super().fused, self.categories * padded(self.features)
        return fused and fused._replace(width=width, metric=fused.metric._replace(width=width))

    def fused_options(self) -> KsrOptions:
        return KsrOptions(self.features, np.float32(self.floor), np.float32(self.overlap_weight))

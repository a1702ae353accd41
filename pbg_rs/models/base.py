"""What a model is."""

import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar

import attrs
import numpy as np

from pbg_rs.kernels.fused import FusedModel
from pbg_rs.models.arrays import Array, clip_length
from pbg_rs.models.metrics import METRICS, Metric
from pbg_rs.sides import LHS

type Parameters = Mapping[str, Array]


def option(default: Any, help: str, choices: tuple[str, ...] = ()) -> Any:
    """A field of a model that is also a config key."""
    validator = attrs.validators.in_(choices) if choices else None
    return attrs.field(default=default, validator=validator, metadata={"help": help})


@attrs.frozen(kw_only=True, slots=False)
class Model:
    """score(h, r, t) = link(metric(left(h), right(t))), and higher is better.

    This one definition serves autograd, evaluation, prediction, export and search. Write it with
    the operators and functions that torch and NumPy share: training passes tensors, and readers
    pass arrays, which spares them importing torch. `r` holds one relation's parameters by name.
    Entities are vectors along the last axis, under any leading axes.

    A `reciprocal` model has a second set of parameters, which scores a triple with its ends
    swapped. The first ranks tails and the second heads, so candidates are always on the right.
    """

    name: ClassVar[str]
    formula: ClassVar[str]  # optional prose for an export, beside the formula that is traced
    comparators: ClassVar[tuple[str, ...]] = ("l1", "squared_l2")
    default_max_norm: ClassVar[float | None] = 1.0
    fused_class: ClassVar[type[FusedModel] | None] = None
    # Whether `right` ignores the relation. If the model is also reciprocal, a batch may then mix
    # relations, and each of `r`'s arrays has a leading axis of edges.
    shares_candidates: ClassVar[bool] = False

    dimension: int
    comparator: str
    max_norm: float | None = None
    reciprocal: bool = False

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """The name and shape of each of a relation's parameters."""
        raise NotImplementedError

    def left(self, r: Parameters, h: Array) -> Array:
        raise NotImplementedError

    def right(self, r: Parameters, t: Array) -> Array:
        raise NotImplementedError

    @property
    def metric(self) -> Metric | None:
        """None for a model that overrides `compare`."""
        return METRICS[self.comparator]

    @property
    def has_offset(self) -> bool:
        """Whether a projection ends in a scalar that skips the metric and goes to the link."""
        return False

    def link(self, r: Parameters, measured: Array, offset: Array) -> Array:
        """The score, from the metric's value and the sum of both sides' offsets."""
        return METRICS[self.comparator].sign * measured

    def penalty(self, r: Parameters) -> Array:
        """A relation's soft constraint, which `constraint_weight` scales."""
        return 0.0

    def n3(self, entities: Array) -> Array:
        """The sum of each entity's cubed magnitudes, which `regularization_coef` scales."""
        return (abs(entities) ** 3).sum(-1)

    def relation_n3(self, r: Parameters) -> Array:
        return 0.0

    def constrain_entities(self, entities: Array) -> Array:
        """The nearest allowed vectors; applied at the start and after each step."""
        return entities if self.max_norm is None else clip_length(entities, self.max_norm)

    def constrain_relations(self, r: Parameters) -> Parameters:
        """The parameters that must change to be allowed. Each has a leading axis of relations."""
        return {}

    def initial_entities(self, noise: np.ndarray) -> np.ndarray:
        """Starting vectors, from centred noise whose deviation is `init_scale`."""
        return noise

    def initial_relations(self, noise: Parameters) -> Parameters:
        """The parameters that should not start as that noise."""
        return {}

    @classmethod
    def default_comparator(cls, options: Mapping[str, Any]) -> str:
        return cls.comparators[0]

    def defaults(self) -> dict[str, float]:
        """Config keys that suit this model, at its dimension and comparator."""
        return {
            "margin": 0.3 * self.typical_distance,
            "limit": 0.5 * self.typical_distance,
            "limit_weight": 0.3,
            "adversarial_temperature": 10 / self.typical_distance,
            "softmax_scale": 18 / self.typical_distance,
            "loop_negatives": 0.01,
            # Adagrad's first step moves each value by lr, and values are about 1/√dimension.
            "lr": 0.7 / math.sqrt(self.dimension),
        }

    @property
    def typical_distance(self) -> float:
        """About how far apart two unrelated unit vectors lie."""
        return math.sqrt(self.dimension) if self.comparator in ("l1", "modulus") else 1.5

    def fused_options(self) -> tuple[Any, ...]:
        """The constants that `fused_class` finds in its `options`."""
        return ()

    def __attrs_post_init__(self) -> None:
        """Raise ValueError for options that do not go together."""
        sign = METRICS[self.comparators[0]].sign
        general = (name for name, m in METRICS.items() if m.is_general and m.sign == sign)
        known = dict.fromkeys([*self.comparators, *general])
        if self.comparator not in known:
            allowed = " or ".join(map(repr, known))
            raise ValueError(
                f"{self.name} needs the comparator {allowed}, not {self.comparator!r}."
            )

    # The rest follows from the above.

    def project(self, r: Parameters, side: int, entities: Array) -> Array:
        return self.left(r, entities) if side == LHS else self.right(r, entities)

    def compare(self, r: Parameters, left: Array, right: Array) -> Array:
        """The scores of projections, pair by pair; the two broadcast."""
        (a, a_offset), (b, b_offset) = self.split_offset(left), self.split_offset(right)
        assert self.metric is not None
        return self.link(r, self.metric.pairs(a, b), a_offset + b_offset)

    def compare_all(
        self, r: Parameters, side: int, runs: Array, pools: Array, size: int | None = None
    ) -> Array:
        """[edge, candidate], from tensors of projections: each run of edges, of `size` in all, has
        a pool of candidates on `side`."""
        if self.metric is None:
            pair = runs[:, :, None], pools[:, None]
            return self.compare(r, *(pair[::-1] if side == LHS else pair)).flatten(0, 1)[:size]

        def by_edge(values: Array) -> Array:
            """Edges go last, where parameters that differ from edge to edge broadcast."""
            return values.flatten(0, 1)[:size].T

        (a, a_offset), (b, b_offset) = self.split_offset(runs), self.split_offset(pools)
        offsets = by_edge(a_offset[:, :, None] + b_offset[:, None]) if self.has_offset else 0
        return self.link(r, by_edge(self.metric.all_pairs(a, b)), offsets).T

    def score(self, r: Parameters, h: Array, t: Array) -> Array:
        return self.compare(r, self.left(r, h), self.right(r, t))

    def split_offset(self, projected: Array) -> tuple[Array, Array]:
        return (projected[..., :-1], projected[..., -1]) if self.has_offset else (projected, 0)

    @property
    def link_uses_relation(self) -> bool:
        return type(self).link is not Model.link

    @property
    def has_soft_norm(self) -> bool:
        """Whether a cap on entities was lifted, so that a penalty may stand in for it."""
        return self.max_norm is None and self.default_max_norm is not None

    @cached_property
    def width(self) -> int:
        """The length of a projection."""
        r = self.unpack(np.ones(self.parameter_count))
        return len(self.left(r, np.ones(self.dimension)))

    @cached_property
    def parameter_count(self) -> int:
        return sum(map(math.prod, self.shapes().values()))

    @property
    def own_parameter_count(self) -> int:
        """Less the global embeddings, which PBG's operators list last and share between them."""
        return self.parameter_count

    def unpack(self, packed: Array, own_only: bool = False) -> dict[str, Array]:
        """Named views of parameters that lie end to end along the last axis."""
        views, start = {}, 0
        for name, shape in self.shapes().items():
            stop = start + math.prod(shape)
            if not own_only or stop <= self.own_parameter_count:
                views[name] = packed[..., start:stop].reshape((*packed.shape[:-1], *shape))
            start = stop
        return views

    def assign(self, packed: Array, values: Parameters) -> None:
        views = self.unpack(packed, own_only=True)
        for name, value in values.items():
            views[name][...] = value

    def constrain_packed(self, packed: Array) -> Array:
        """In place."""
        self.assign(packed, self.constrain_relations(self.unpack(packed, own_only=True)))
        return packed

    @cached_property
    def fused(self) -> FusedModel | None:
        metric = (self.metric or METRICS[self.comparator]).fused(self.width - self.has_offset)
        if self.fused_class is None or metric is None:
            return None
        sizes = self.dimension, max(self.width, self.dimension), self.parameter_count
        max_norm = np.float32(self.max_norm or np.inf)
        return self.fused_class(*sizes, metric, max_norm, self.fused_options())

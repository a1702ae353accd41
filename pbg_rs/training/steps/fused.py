"""Training steps in compiled code."""

import itertools
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial

import attrs
import numpy as np

from pbg_rs.kernels.known import Known
from pbg_rs.kernels.memory import padded
from pbg_rs.kernels.simd.lanes import LANES, has_feature
from pbg_rs.kernels.step.loop import train_batches
from pbg_rs.kernels.step.state import TABLE, Optimizer, Parameters, Penalties, Scratch, Variant
from pbg_rs.models.base import Model
from pbg_rs.models.metrics import FusedBfloatDot, FusedDot
from pbg_rs.storage.edges import Edges
from pbg_rs.training.steps.base import BucketPass, Rates, Step, Train

_BFLOAT_PAYS_FROM = 64  # edges in a batch, and negatives for each


@attrs.frozen(kw_only=True)
class FusedStep(Step):
    allows_bfloat16: bool = False
    _scratches: dict[tuple, Scratch] = attrs.field(init=False, factory=dict)

    def index_triples(self, pieces: Iterable[Edges], count: int) -> Known:
        return Known.of(pieces, count)

    @contextmanager
    def prepared(self, work: BucketPass) -> Iterator[Train]:
        addresses = np.zeros(len(work.tables), TABLE)
        for type_id, (values, sums, frozen) in enumerate(work.tables):
            mask = 0 if frozen is None else frozen.ctypes.data
            addresses[type_id] = values.ctypes.data, values.strides[0], sums.ctypes.data, mask
        relations, global_embeddings = self.shared
        arrays = *relations[:2], *global_embeddings[:2], self.relation_weights
        size = work.sampler.batches[:, 2].max(initial=1)
        shape = int(size), int(work.sampler.groups["negatives"].max())
        yield partial(self._train, work, Parameters(addresses, *arrays), shape)

    def _train(
        self,
        work: BucketPass,
        parameters: Parameters,
        shape: tuple[int, int],
        rates: Rates,
        order: np.ndarray,
    ) -> float:
        optimizer, loss = Optimizer(self.optimizer == "adagrad", *map(np.float32, rates)), 0.0
        for model, batches in self._runs_of_one_model(work, order):
            variant = self._variant(model, work, shape)
            penalties = Penalties(*map(np.float32, self.penalty_weights(model)))
            arguments: tuple = (
                self.loss.fused,
                penalties,
                optimizer,
                parameters,
                work.sampler,
                work.known,
            )
            arguments += batches, self._scratch(variant, shape)
            loss += train_batches(variant, *arguments)
        return loss

    @cached_property
    def _has_one_model(self) -> bool:
        return len(set(map(id, self.models))) == 1

    def _runs_of_one_model(
        self, work: BucketPass, order: np.ndarray
    ) -> Iterator[tuple[Model, np.ndarray]]:
        """PBG's operators may differ from relation to relation, and each has its own loop."""
        if self._has_one_model:
            yield self.models[0], order
            return
        relations = work.sampler.groups["relation"][work.sampler.batches[:, 0]]
        for model, batches in itertools.groupby(order, lambda i: self.models[relations[i]]):
            yield model, np.array(list(batches))

    def _variant(self, model: Model, work: BucketPass, shape: tuple[int, int]) -> Variant:
        fused, loss = model.fused, self.loss
        assert fused is not None and loss.fused_class is not None
        metric, width = fused.metric, padded(fused.width)
        if (
            self.allows_bfloat16
            and min(shape) >= _BFLOAT_PAYS_FROM
            and type(metric) is FusedDot
            and metric.width == fused.width > LANES
            and has_feature("avx512bf16")
        ):
            metric, width = FusedBfloatDot(*metric), padded(width // 2)
        return Variant(
            model=fused,
            loss=loss.fused_class(),
            pool_metric=metric,
            pool_width=width,
            mixes_relations=len(work.sampler.relations) > 0,
            corrects_sampling=loss.wants_corrections and not loss.follows_pbg,
            own_parameters=model.own_parameter_count,
        )

    def _scratch(self, variant: Variant, shape: tuple[int, int]) -> Scratch:
        """Each thread keeps its own, while that is large enough."""
        key = threading.get_ident(), variant
        scratch = self._scratches.get(key)
        if scratch is None or len(scratch.weights) < shape[0] or len(scratch.listed) <= shape[1]:
            rows = len(self.shared.relations.values)
            scratch = self._scratches[key] = Scratch.allocate(variant, *shape, rows)
        return scratch

"""Trains one pass over one bucket."""

import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torchbiggraph.stats import Stats

from pbg_rs.kernels.batches import Sampler
from pbg_rs.storage.edges import Bucket, Edges
from pbg_rs.training.run import Diverged, Run
from pbg_rs.training.sampling import Grouping, shuffled
from pbg_rs.training.steps.base import BucketPass, Rates, Step, Tables
from pbg_rs.training.steps.fused import FusedStep
from pbg_rs.training.steps.torch import TorchStep
from pbg_rs.training.tables import SharedParameters
from pbg_rs.training.workers import Workers

_EDGES_FOR_INITIAL_LOSS = 2000


class Chunk(NamedTuple):
    """The edges of one bucket that one pass trains."""

    path: int
    bucket: Bucket
    number: int


class BucketTrainer:
    def __init__(self, run: Run, shared: SharedParameters, workers: Workers) -> None:
        self._run, self._workers = run, workers
        self._grouping, self._step = Grouping(run), _make_step(run, shared)
        self._samplers: dict[Chunk, Sampler] = {}
        self._known: dict[Bucket, Any] = {}
        self.initial_loss: float | None = None  # for each edge, before any training

    def train(
        self,
        chunk: Chunk,
        version: int,
        tables: Tables,
        after_round: Callable[[float, float], None],
    ) -> Stats:
        run = self._run
        sampler, known = self._prepare(chunk)
        if run.resources.keeps_edges:
            self._samplers[chunk], self._known[chunk.bucket] = sampler, known
        rng = np.random.default_rng([run.config.seed, version, *chunk.bucket])
        sampler, order = shuffled(sampler, rng)
        if not len(order):
            return Stats(loss=0, count=0)

        total, sizes = 0.0, sampler.batches[:, 2] / len(run.sides)
        solo_seconds = run.config.hogwild_delay if version < run.passes_per_epoch else 0
        with self._step.prepared(BucketPass(sampler, known, tables)) as train:
            if version == 0 and self.initial_loss is None:
                first = order[: 1 + np.searchsorted(sizes[order].cumsum(), _EDGES_FOR_INITIAL_LOSS)]
                self.initial_loss = train(Rates(0, 0), first) / sizes[first].sum()
            train_some = partial(train, run.rates(version))
            for batches, loss in self._workers.rounds(train_some, order, solo_seconds):
                if not math.isfinite(loss):
                    epoch = version // run.passes_per_epoch + 1
                    raise Diverged(
                        f"The loss became {loss} in epoch {epoch}, bucket {chunk.bucket}."
                    )
                total += loss
                after_round(sizes[batches].sum(), loss)
        return Stats(loss=total, count=len(sampler.pairs)).average()

    def withheld(self, chunk: Chunk) -> Edges:
        """The edges that `eval_fraction` keeps out of training."""
        edges = self._read(chunk)
        return edges.take(self._split(chunk, edges.size)[1])

    def _prepare(self, chunk: Chunk) -> tuple[Sampler, Any]:
        run, bucket = self._run, chunk.bucket
        if chunk in self._samplers:
            return self._samplers[chunk], self._known[bucket]
        edges, weights = self._trained(chunk)
        sampler = self._grouping.sampler(bucket, edges, weights)
        if bucket in self._known:
            return sampler, self._known[bucket]
        if not run.config.filter_negatives:
            return sampler, self._step.index_triples([], 0)
        # Negatives come from the bucket's partitions, so only its edges can be among them.
        chunks = itertools.product(range(len(run.edge_folders)), [bucket], range(run.chunks))
        pieces = (edges if other == chunk else self._trained(Chunk(*other))[0] for other in chunks)
        return sampler, self._step.index_triples(pieces, sum(run.bucket_sizes[bucket]))

    def _trained(self, chunk: Chunk) -> tuple[Edges, np.ndarray | None]:
        """The edges that are not withheld, and their weights."""
        run, (path, bucket, number), edges = self._run, chunk, self._read(chunk)
        weights = run.graph.bucket_weights(run.edge_folders[path], bucket, number, run.chunks)
        trained = self._split(chunk, edges.size)[0]
        return edges.take(trained), None if weights is None else weights[trained]

    def _read(self, chunk: Chunk) -> Edges:
        run, (path, bucket, number) = self._run, chunk
        return run.graph.bucket_edges(run.edge_folders[path], bucket, number, run.chunks)

    def _split(self, chunk: Chunk, size: int) -> tuple[Any, Any]:
        """Which edges are trained and which withheld: the same as in PBG, and in every epoch."""
        trained = size - int(size * self._run.config.eval_fraction)
        if trained == size:
            return slice(None), slice(0)
        seed = torch.Generator().manual_seed(hash((chunk.path, chunk.number, *chunk.bucket)))
        order = torch.randperm(size, generator=seed).numpy()
        return order[:trained], order[trained:]


def _make_step(run: Run, shared: SharedParameters) -> Step:
    config = run.config
    fields: dict[str, Any] = {
        "models": run.models,
        "relation_weights": np.resize(
            np.array([r.weight for r in config.relations], np.float32), len(run.models)
        ),
        "shared": shared,
        "loss": run.loss,
        "constraint_weight": config.constraint_weight,
        "regularization_coef": config.regularization_coef,
        "optimizer": config.optimizer,
    }
    if run.autograd_reason:
        return TorchStep(**fields)
    return FusedStep(**fields, allows_bfloat16=config.approximate)

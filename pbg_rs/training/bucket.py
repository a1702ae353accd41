"""Trains one pass over one bucket."""

import itertools
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from torchbiggraph.stats import Stats

from pbg_rs.kernels.batches import Sampler
from pbg_rs.storage.edges import Bucket, Edges
from pbg_rs.training.edge_blocks import Chunk, EdgeBlocks
from pbg_rs.training.grouping import Grouping
from pbg_rs.training.partitions import PartitionStore
from pbg_rs.training.run import Diverged, Run
from pbg_rs.training.sampling import shuffled
from pbg_rs.training.slices import Hand
from pbg_rs.training.steps.base import BucketPass, Rates
from pbg_rs.training.tables import SharedParameters
from pbg_rs.training.workers import Workers

_EDGES_FOR_INITIAL_LOSS = 2000


class BucketTrainer:
    def __init__(
        self,
        run: Run,
        shared: SharedParameters,
        partitions: PartitionStore,
        blocks: EdgeBlocks,
        workers: Workers,
    ) -> None:
        self._run, self._partitions, self._blocks, self._workers = run, partitions, blocks, workers
        self._grouping = Grouping(run.objective, run.graph, run.edge_folders)
        self._step = run.objective.step(shared)
        self._prepared: dict[Bucket, Callable[[], tuple[Sampler, Any]]] = {}
        self._known: Any = None  # kept if there is only one bucket
        self.initial_loss: float | None = None  # for each edge, before any training

    def prepare(self, bucket: Bucket, chunk: Chunk) -> None:
        """Start to read and group a bucket's edges. Its slices must have their rows."""
        if bucket not in self._prepared:
            self._prepared[bucket] = self._workers.meanwhile(partial(self._prepare, chunk))

    def train(
        self, bucket: Bucket, version: int, after_round: Callable[[float, float], None]
    ) -> Stats:
        run = self._run
        sampler, known = self._prepared[bucket]()
        if run.passes_per_epoch > 1 or len(run.slices.buckets) > 1:
            del self._prepared[bucket]  # otherwise the next pass has the same edges
        rng = np.random.default_rng([run.config.seed, version, *bucket])
        sampler, order = shuffled(sampler, rng)
        if not len(order):
            return Stats(loss=0, count=0)

        total, sizes = 0.0, sampler.batches[:, 2] / len(run.objective.sides)
        solo_seconds = run.config.hogwild_delay if version < run.passes_per_epoch else 0
        with self._step.prepared(BucketPass(sampler, known, self._partitions.tables)) as train:
            if version == 0 and self.initial_loss is None:
                first = order[: 1 + np.searchsorted(sizes[order].cumsum(), _EDGES_FOR_INITIAL_LOSS)]
                self.initial_loss = train(Rates(0, 0), first) / sizes[first].sum()
            train_some = partial(train, run.rates(version))
            for batches, loss in self._workers.rounds(train_some, order, solo_seconds):
                if not math.isfinite(loss):
                    epoch = version // run.passes_per_epoch + 1
                    raise Diverged(f"The loss became {loss} in epoch {epoch}.")
                total += loss
                after_round(sizes[batches].sum(), loss)
        return Stats(loss=total, count=len(sampler.pairs)).average()

    def withheld(self, chunk: Chunk) -> Edges:
        """The edges that `eval_fraction` keeps out of training."""
        return self._blocks.read(chunk, self._partitions.shifts, is_withheld=True)[0]

    def _prepare(self, chunk: Chunk) -> tuple[Sampler, Any]:
        known = self._index_known(chunk.hand) if self._known is None else self._known
        if len(self._run.slices.buckets) == 1:
            self._known = known
        edges, weights = self._blocks.read(chunk, self._partitions.shifts)
        runs = self._partitions.runs_of_rows(chunk.hand)
        return self._grouping.sampler(edges, weights, runs), known

    def _index_known(self, hand: Hand) -> Any:
        """Any edge between a hand's slices may be drawn as a negative."""
        run, whole = self._run, hand._replace(shares=np.full_like(hand.shares, (0, 1)))
        if not run.config.filter_negatives:
            return self._step.index_triples([], 0)
        passes = itertools.product(range(len(run.edge_folders)), range(run.chunks))
        pieces = (self._blocks.read(Chunk(*p, whole), self._partitions.shifts)[0] for p in passes)
        return self._step.index_triples(pieces, self._blocks.count(hand))

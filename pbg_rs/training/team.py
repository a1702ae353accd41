"""What the loop needs of the machines that train. This is one alone; a `Cluster` is several."""

import random
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from torchbiggraph.bucket_scheduling import (
    AbstractBucketScheduler,
    BucketStats,
    SingleMachineBucketScheduler,
    create_ordered_buckets,
)

from pbg_rs.training.callbacks import Callback
from pbg_rs.training.checkpoints import Checkpoints
from pbg_rs.training.init import InitialValues
from pbg_rs.training.partitions import MappedPartitionStore, PartitionStore
from pbg_rs.training.run import Run
from pbg_rs.training.tables import SharedParameters


class Team(Callback):
    round_seconds = 0.1

    def __init__(self, run: Run) -> None:
        self.run = run
        self.grid = tuple(1 + last for last in run.graph.buckets[-1])
        self.scheduler = SingleMachineBucketScheduler(*self.grid, run.config.bucket_order)
        self.before_abrupt_exit: Callable[[], None] = lambda: None

    def joined(self) -> AbstractContextManager:
        """All else happens inside this."""
        return nullcontext()

    def partition_store(self, start: InitialValues, checkpoints: Checkpoints) -> PartitionStore:
        kind = MappedPartitionStore if self.run.resources.is_mapped else PartitionStore
        return kind(self.run, start)

    def share(self, shared: SharedParameters, partitions: PartitionStore) -> None:
        """Start to keep in step the parameters that every machine trains."""

    def start_pass(self, version: int) -> AbstractBucketScheduler:
        self.scheduler.new_pass(is_first=version == 0)
        # PBG's own order is not seeded.
        generator = random.Random(f"{self.run.config.seed} {version}")
        order = self.run.config.bucket_order
        self.scheduler.buckets = create_ordered_buckets(*self.grid, order, generator=generator)
        return self.scheduler

    def wait_for_lock(self) -> None:
        """Other machines hold the partitions of every bucket that is left."""

    def end_pass(self) -> list[BucketStats]:
        """Afterwards all machines hold the same parameters. Rank 0 gets all the statistics."""
        return self.scheduler.get_stats_for_pass()

    def barrier(self) -> None:
        pass

    def agree(self, decision: bool) -> bool:
        """Rank 0's."""
        return decision

"""What the loop needs of the machines that train. This is one alone; a `Cluster` is several."""

import random
import shutil
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, BinaryIO

from torchbiggraph.bucket_scheduling import (
    AbstractBucketScheduler,
    SingleMachineBucketScheduler,
    create_ordered_buckets,
)

from pbg_rs.resources import SCRATCH
from pbg_rs.training.callbacks import Callback
from pbg_rs.training.partitions import MappedPartitionStore, PartitionStore
from pbg_rs.training.run import Run
from pbg_rs.training.tables import SharedParameters


class Team(Callback):
    round_seconds = 0.1

    def __init__(self, run: Run) -> None:
        self.run = run
        self.before_abrupt_exit: Callable[[], None] = lambda: None

    def joined(self) -> AbstractContextManager:
        """All else happens inside this."""
        return nullcontext()

    def partition_store(self) -> PartitionStore:
        return (MappedPartitionStore if self.run.resources.is_mapped else PartitionStore)(self.run)

    def clear_scratch(self) -> None:
        """On rank 0, which holds the folder's lock: what ranks that were killed left there."""
        for folder in self.run.folder.glob(f"{SCRATCH}*") if self.run.rank == 0 else ():
            shutil.rmtree(folder, ignore_errors=True)

    def scratch_files(self, write: Callable[[BinaryIO], Any]) -> list[tuple[BinaryIO, Any]]:
        """Each rank writes a scratch file. Returns them all, open, each with its result."""
        file = tempfile.TemporaryFile(dir=self.run.folder)  # noqa: SIM115
        result = write(file)
        file.flush()
        return [(file, result)]

    def share(self, shared: SharedParameters, partitions: PartitionStore) -> None:
        """Start to keep in step the parameters that every machine trains."""

    def start_pass(self, version: int) -> AbstractBucketScheduler:
        grid, order = self.run.slices.grid, self.run.config.bucket_order
        scheduler = SingleMachineBucketScheduler(*grid, order)
        # PBG's own order is not seeded.
        generator = random.Random(f"{self.run.config.seed} {version}")
        ordered, own = (
            create_ordered_buckets(*grid, order, generator=generator),
            set(self.run.slices.buckets),
        )
        scheduler.buckets = [bucket for bucket in ordered if bucket in own]
        return scheduler

    def wait_for_lock(self) -> None:
        """Other machines hold the partitions of every bucket that is left."""

    def settle(self) -> None:
        """Afterwards all machines hold the same parameters."""

    def gather(self, value: Any = None) -> list[Any]:
        """Every rank's value, once all have come this far."""
        return [value]

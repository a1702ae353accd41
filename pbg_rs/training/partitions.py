"""Where entity partitions wait between the buckets that use them."""

import mmap
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np

from pbg_rs.kernels.memory import aligned_rows
from pbg_rs.sides import LHS, RHS
from pbg_rs.storage.edges import Bucket
from pbg_rs.training.init import InitialValues
from pbg_rs.training.run import Run
from pbg_rs.training.steps.base import Tables
from pbg_rs.training.tables import Key, Table

_PADDED_UP_TO = 2**24  # floats; beyond the caches, padding costs memory and buys nothing


class PartitionStore:
    """Keeps every partition in memory. Each gets its starting values on first use."""

    def __init__(self, run: Run, start: InitialValues) -> None:
        self.run, self._start = run, start
        self.tables: dict[Key, Table] = {}
        self._in_use: dict[Key, Table] = {}

    def take_bucket(self, bucket: Bucket, was_trained: Callable[[str, int], bool]) -> Tables:
        """`was_trained` says whether any machine has trained a partition in this pass."""
        sides = self._keys_of(bucket)
        for key in (key for side in sides for key in side.values()):
            if key not in self._in_use:
                self._in_use[key] = self.take(key, self.is_partitioned(key) and was_trained(*key))
        return [{type_id: self._in_use[key] for type_id, key in side.items()} for side in sides]

    def put_back_all_but(self, bucket: Bucket | None) -> None:
        staying = {key for side in self._keys_of(bucket) for key in side.values()} if bucket else ()
        for key in [key for key in self._in_use if key not in staying]:
            del self._in_use[key]
            if self.is_partitioned(key):
                self.put_back(key)

    def take(self, key: Key, is_changed: bool = False) -> Table:
        if key not in self.tables:
            self.tables[key] = self.allocate(key)
            self._start.fill(key, self.tables[key])
        return self.tables[key]

    def put_back(self, key: Key) -> None:
        pass

    def to_save(self) -> Iterator[tuple[Key, Table]]:
        """Each partition that this machine is to store in the next checkpoint."""
        for key in self.run.graph.partitions:
            yield key, self.take(key)
            self.put_back(key)

    def is_partitioned(self, key: Key) -> bool:
        return len(self.run.graph.counts[key[0]]) > 1

    def allocate(self, key: Key) -> Table:
        shape = self.run.graph.counts[key[0]][key[1]], self.run.config.dimension
        return Table(*self._empty_arrays(key, *shape), self._start.frozen(key))

    def _empty_arrays(self, key: Key, count: int, dimension: int) -> tuple[np.ndarray, np.ndarray]:
        if count * dimension <= _PADDED_UP_TO:
            return aligned_rows(count, dimension)[:, :dimension], np.zeros(count, np.float32)
        return np.empty((count, dimension), np.float32), np.zeros(count, np.float32)

    def _keys_of(self, bucket: Bucket) -> list[dict[int, Key]]:
        """[side][entity type's id]"""
        graph = self.run.graph
        return [
            {
                type_id: (name, graph.partition_in(bucket, side, name))
                for type_id, name in enumerate(graph.counts)
                if type_id in graph.types_on[side]
            }
            for side in (LHS, RHS)
        ]


class MappedPartitionStore(PartitionStore):
    """Keeps partitions in a scratch file, and trains them in place through a mapping.

    A swap copies nothing. The operating system writes changed pages back while training goes on,
    and holds as many partitions in its cache as the machine has room for.
    """

    def __init__(self, run: Run, start: InitialValues) -> None:
        super().__init__(run, start)
        self._mappings: dict[Key, mmap.mmap] = {}

    def put_back(self, key: Key) -> None:
        if key in self._mappings:
            self._mappings[key].madvise(mmap.MADV_DONTNEED)

    def _empty_arrays(self, key: Key, count: int, dimension: int) -> tuple[np.ndarray, np.ndarray]:
        if not self.is_partitioned(key) or count == 0:
            return super()._empty_arrays(key, count, dimension)
        size = 4 * count * (dimension + 1)
        # The file has no name, so not even a kill leaves it behind.
        with tempfile.TemporaryFile(dir=self.run.folder) as file:
            file.truncate(size)
            if hasattr(os, "posix_fallocate"):
                # A full disk is then an error here, and not a bus error in mid-pass.
                os.posix_fallocate(file.fileno(), 0, size)
            mapping = self._mappings[key] = mmap.mmap(file.fileno(), size)
        # Where the system has huge pages, they make mapping a partition ten times as fast.
        with suppress(AttributeError, OSError):
            mapping.madvise(mmap.MADV_HUGEPAGE)
        floats = np.frombuffer(mapping, np.float32)
        return floats[:-count].reshape(count, dimension), floats[-count:]

"""Where the entities' vectors wait between the buckets that use them."""

import mmap
import os
import tempfile
from collections.abc import Collection, Iterator
from contextlib import suppress

import numpy as np

from pbg_rs.kernels.memory import aligned_rows
from pbg_rs.training.init import InitialValues
from pbg_rs.training.run import Run
from pbg_rs.training.slices import Hand, Slice
from pbg_rs.training.tables import Key, Table

_PADDED_UP_TO = 2**24  # floats; beyond the caches, padding costs memory and buys nothing
_HUGE_PAGE = 2**21


class PartitionStore:
    """Keeps one table for each entity type in memory, with every entity in it."""

    def __init__(self, run: Run) -> None:
        self.run, self.slices = run, run.slices
        self.tables = [self._allocate(type_id) for type_id in range(len(run.graph.counts))]
        self.first_rows = run.slices.starts.copy()  # [type, slice]: in its table, while it is held
        self._held: set[Slice] = set()

    @property
    def shifts(self) -> np.ndarray:
        """[type, slice]: from an entity's index to its row."""
        return self.first_rows - self.slices.starts

    def load(self, start: InitialValues) -> None:
        for key, table, slices in self._stored_partitions():
            start.fill(key, table)
            self._put_back(slices)

    def to_save(self) -> Iterator[tuple[Key, Table]]:
        """Each partition that this machine is to store in the next checkpoint."""
        for key, table, slices in self._stored_partitions():
            yield key, table
            self._put_back(slices)

    def put_back_all_but(self, wanted: set[Slice]) -> None:
        self._put_back(self._held - wanted)
        self._held &= wanted

    def take(self, wanted: set[Slice]) -> None:
        self._held |= wanted

    def runs_of_rows(self, hand: Hand) -> np.ndarray:
        """[side, type, run]: the first row and the length. Together they are the candidates."""
        runs = np.zeros((2, len(self.tables), max(hand.shares.shape[:2]), 2), np.int64)
        for side, numbers in enumerate((hand.lhs, hand.rhs)):
            runs[side, :, : len(numbers), 0] = self.first_rows[:, numbers]
            runs[side, :, : len(numbers), 1] = self.slices.sizes[:, numbers]
        for type_id in np.flatnonzero(~self.slices.is_cut):
            runs[:, type_id, 0, 1] = len(self.tables[type_id].values)
        return runs

    def _stored_partitions(self) -> Iterator[tuple[Key, Table, list[Slice]]]:
        graph = self.run.graph
        for type_id, name in enumerate(graph.counts):
            for partition, count in enumerate(graph.counts[name]):
                table = self.tables[type_id].rows(graph.offsets[name][partition], count)
                yield (name, partition), table, self.slices.of_partition(type_id, partition)

    def _put_back(self, slices: Collection[Slice]) -> None:
        pass

    def _allocate(self, type_id: int) -> Table:
        count, dimension = self._row_count(type_id), self.run.config.dimension
        values, *others = self._empty_arrays(type_id, count, dimension)
        return Table(values, others[0], others[1] if self.run.config.freeze else None)

    def _row_count(self, type_id: int) -> int:
        return sum(list(self.run.graph.counts.values())[type_id])

    def _empty_arrays(self, type_id: int, count: int, dimension: int) -> list[np.ndarray]:
        """The vectors, and two floats for each row. Those cost nothing until they are written."""
        floats = list(np.zeros((2, count), np.float32))
        if count * dimension <= _PADDED_UP_TO:
            return [aligned_rows(count, dimension)[:, :dimension], *floats]
        return [np.empty((count, dimension), np.float32), *floats]


class MappedPartitionStore(PartitionStore):
    """Keeps the tables in scratch files, and trains them in place through mappings.

    A swap copies nothing. The operating system writes changed pages back while training goes on,
    and holds as many slices in its cache as the machine has room for.
    """

    def __init__(self, run: Run) -> None:
        self._mappings: dict[int, mmap.mmap] = {}
        super().__init__(run)

    def _put_back(self, slices: Collection[Slice]) -> None:
        for type_id, number in slices:
            mapping = self._mappings[type_id]
            origin = self.tables[type_id].values.ctypes.data
            place = self.slices.starts[type_id, number], self.slices.sizes[type_id, number]
            for array in self.tables[type_id].rows(*place).arrays:
                start = array.ctypes.data - origin
                spare = start % _HUGE_PAGE
                mapping.madvise(mmap.MADV_DONTNEED, start - spare, spare + array.nbytes)

    def _empty_arrays(self, type_id: int, count: int, dimension: int) -> list[np.ndarray]:
        if not self.slices.is_cut[type_id]:
            return super()._empty_arrays(type_id, count, dimension)
        size = 4 * count * (dimension + 2) + mmap.PAGESIZE
        # The file has no name, so not even a kill leaves it behind.
        with tempfile.TemporaryFile(dir=self.run.folder) as file:
            file.truncate(size)
            if hasattr(os, "posix_fallocate"):
                # A full disk is then an error here, and not a bus error in mid-pass.
                os.posix_fallocate(file.fileno(), 0, size)
            mapping = self._mappings[type_id] = mmap.mmap(file.fileno(), size)
        # Where the system has huge pages, they make mapping a slice ten times as fast.
        with suppress(AttributeError, OSError):
            mapping.madvise(mmap.MADV_HUGEPAGE)
        floats = np.frombuffer(mapping, np.float32, count * (dimension + 2))
        vectors, others = np.split(floats, [count * dimension])
        return [vectors.reshape(count, dimension), *others.reshape(2, count)]

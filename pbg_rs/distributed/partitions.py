"""Slices that move between machines, through partition servers or the checkpoint folder."""

import math
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np
import torch
from torchbiggraph.parameter_sharing import ParameterClient

from pbg_rs.training.partitions import PartitionStore
from pbg_rs.training.run import Run
from pbg_rs.training.slices import Slice
from pbg_rs.training.tables import Key, Table


class Servers:
    def __init__(self, ranks: list[int]) -> None:
        self._clients = [ParameterClient(rank) for rank in ranks]

    def put(self, number: int, name: str, array: np.ndarray) -> None:
        self._clients[number % len(self._clients)].store(name, torch.from_numpy(array))

    def get(self, number: int, name: str, array: np.ndarray) -> None:
        self._clients[number % len(self._clients)].get(name, torch.from_numpy(array))

    def wait(self) -> None:
        """A store has no reply. The reply to a later request shows that it has landed."""
        for client in self._clients:
            client.get("nothing")


class Files:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def put(self, number: int, name: str, array: np.ndarray) -> None:
        (self._folder / name).write_bytes(array.data)

    def get(self, number: int, name: str, array: np.ndarray) -> None:
        with (self._folder / name).open("rb") as file:
            if file.readinto(array.data) != array.nbytes:
                raise OSError(f"{file.name} was cut short")

    def wait(self) -> None:
        pass


class RemotePartitionStore(PartitionStore):
    """A table has room for the slices of two partitions, each in a slot of equal size."""

    def __init__(self, run: Run, depot: Servers | Files) -> None:
        slices = run.slices
        self._depot, self._slot_rows = depot, slices.sizes.max(axis=1)
        self._slots = max(2 * math.ceil(slices.count / max(slices.grid)), slices.per_partition)
        self._left: set[Slice] = set()  # put back, and still in their slots
        super().__init__(run)

    def to_save(self) -> Iterator[tuple[Key, Table]]:
        for key, table, slices in self._stored_partitions():
            self._fetch(slices)
            if slices or self.run.rank == 0:
                yield key, table

    def put_back_all_but(self, wanted: set[Slice]) -> None:
        self._left |= self._held - wanted
        super().put_back_all_but(wanted)

    def take(self, wanted: set[Slice]) -> None:
        self._held |= {each for each in wanted & self._left if self._was_last_put_here(each)}
        self._left.clear()
        for type_id, number in sorted(wanted - self._held):
            used = {self.first_rows[held] for held in self._held if held[0] == type_id}
            slots = self._slot_rows[type_id] * np.arange(self._slots)
            self.first_rows[type_id, number] = min(set(slots) - used, default=0)  # 0 for no rows
            self._held.add((type_id, number))
            self._fetch([(type_id, number)])

    def _was_last_put_here(self, each: Slice) -> bool:
        self._depot.get(each[1], _name(each, "rank"), rank := np.empty(1, np.int64))
        return rank[0] == self.run.rank

    def _stored_partitions(self) -> Iterator[tuple[Key, Table, list[Slice]]]:
        """This rank's share. Each in turn takes the first rows of its table."""
        run, starts = self.run, self.slices.starts
        self._left.clear()
        for type_id, (name, counts) in enumerate(run.graph.counts.items()):
            own = range(run.rank, len(counts), run.config.num_machines) if counts[1:] else [0]
            for partition in own:
                slices = self.slices.of_partition(type_id, partition)
                for each in slices:
                    self.first_rows[each] = starts[each] - starts[slices[0]]
                yield (name, partition), self.tables[type_id].rows(0, counts[partition]), slices

    def _fetch(self, slices: Collection[Slice]) -> None:
        for piece in self._pieces(slices):
            self._depot.get(*piece)

    def _put_back(self, slices: Collection[Slice]) -> None:
        for piece in self._pieces(slices):
            self._depot.put(*piece)
        for each in slices:
            self._depot.put(each[1], _name(each, "rank"), np.array([self.run.rank], np.int64))
        if slices:
            self._depot.wait()

    def _pieces(self, slices: Collection[Slice]) -> Iterator[tuple[int, str, np.ndarray]]:
        for type_id, number in slices:
            if size := self.slices.sizes[type_id, number]:
                rows = self.tables[type_id].rows(self.first_rows[type_id, number], size)
                for index, array in enumerate(rows.arrays):
                    yield number, _name((type_id, number), index), array

    def _row_count(self, type_id: int) -> int:
        return self._slots * self._slot_rows[type_id] or super()._row_count(type_id)

    def _empty_arrays(self, type_id: int, count: int, dimension: int) -> list[np.ndarray]:
        """Without padding, so that a slice is sent from where it lies."""
        return [np.zeros((count, dimension), np.float32), *np.zeros((2, count), np.float32)]


def _name(each: Slice, part: object) -> str:
    return f"{each[0]}.{each[1]}.{part}"

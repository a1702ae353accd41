"""Partitions that move between machines, through partition servers or the checkpoint folder."""

from collections.abc import Iterator

import numpy as np
import torch
from torchbiggraph.parameter_sharing import ParameterClient

from pbg_rs.training.checkpoints import Checkpoints
from pbg_rs.training.init import InitialValues, load_partition
from pbg_rs.training.partitions import PartitionStore
from pbg_rs.training.run import Run
from pbg_rs.training.tables import Key, Table


class RemotePartitionStore(PartitionStore):
    def __init__(
        self, run: Run, start: InitialValues, checkpoints: Checkpoints, ranks: list[int]
    ) -> None:
        super().__init__(run, start)
        self._checkpoints, self._first_version = checkpoints, checkpoints.version
        self._servers = [ParameterClient(rank) for rank in ranks]

    def take(self, key: Key, is_changed: bool = False) -> Table:
        version = self._checkpoints.version + is_changed
        if not self.is_partitioned(key) or version == self._first_version:
            return super().take(key)
        table = self.tables[key] = self.allocate(key)
        if is_changed and self._servers:
            for server, name, array in self._arrays(key, table):
                buffer = np.ascontiguousarray(array)
                array[...] = server.get(name, torch.from_numpy(buffer)).numpy()
        else:
            load_partition(self.run.writer.read_partition(version, key), table)
        return table

    def put_back(self, key: Key) -> None:
        table = self.tables.pop(key)
        if not self._servers:
            self._checkpoints.write_partition(self._checkpoints.version + 1, key, table)
            return
        for server, name, array in self._arrays(key, table):
            server.store(name, torch.from_numpy(np.ascontiguousarray(array)))
            # A store has no reply. This one's shows that it has landed, before the lock is freed.
            server.get("nothing")

    def to_save(self) -> Iterator[tuple[Key, Table]]:
        run = self.run
        for index, key in enumerate(run.graph.partitions):
            if not self.is_partitioned(key):
                if run.rank == 0:
                    yield key, self.take(key)
            elif self._servers and index % run.config.num_machines == run.rank:
                yield key, self.take(key, is_changed=True)
                del self.tables[key]

    def _arrays(self, key: Key, table: Table) -> list[tuple[ParameterClient, str, np.ndarray]]:
        """Each with its server and its name there."""
        # Numbers, because PBG's protocol carries only ASCII names.
        index = self.run.graph.partitions.index(key)
        server, arrays = self._servers[key[1] % len(self._servers)], table[:2]
        return [(server, f"{index}.{i}", array) for i, array in enumerate(arrays) if array.size]

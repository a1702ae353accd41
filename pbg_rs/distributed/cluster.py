"""One rank's part in a run on several machines."""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from torchbiggraph.bucket_scheduling import (
    AbstractBucketScheduler,
    DistributedBucketScheduler,
    LockServer,
)
from torchbiggraph.parameter_sharing import ParameterServer

from pbg_rs.distributed.agreement import gather, require_agreement
from pbg_rs.distributed.exchange import Exchange
from pbg_rs.distributed.partitions import Files, RemotePartitionStore, Servers
from pbg_rs.distributed.rendezvous import exists_now, meeting_point
from pbg_rs.distributed.servers import PartitionServer, SubprocessInit, start_server
from pbg_rs.distributed.watchdog import Watchdog
from pbg_rs.distributed.world import World
from pbg_rs.resources import SCRATCH
from pbg_rs.training.partitions import PartitionStore
from pbg_rs.training.run import Run
from pbg_rs.training.tables import SharedParameters
from pbg_rs.training.team import Team

_LOCK_RETRY_SECONDS = (0.01, 0.5)  # the least and the most


class Cluster(Team):
    round_seconds = 0.02

    def __init__(self, run: Run, subprocess_init: SubprocessInit = None) -> None:
        super().__init__(run)
        self._subprocess_init, self._last_trained = subprocess_init, time.monotonic()

    @contextmanager
    def joined(self) -> Iterator[None]:
        """Start this rank's servers and meet the others. At the end, wait until all are done."""
        run, config = self.run, self.run.config
        watchdog = Watchdog(config.timeout, self._before_exit)
        with (
            watchdog.watching(),
            meeting_point(config.distributed_init_method, is_host=run.rank == 0) as point,
        ):
            world = World.of(config, point)
            self._ranks = world.ranks
            for name, (server, rank) in self._servers().items():
                process = start_server(server, name, world, rank, self._subprocess_init)
                watchdog.children.append(process)
            self._trainers, heartbeat = world.join(run.rank)
            watchdog.start_heartbeat(heartbeat)
            require_agreement(run, self._trainers)
            self._scheduler = DistributedBucketScheduler(world.ranks.lock_server, run.rank)
            try:
                yield
                self.gather()
            finally:
                self._remove_scratch()
            watchdog.declare_done()
            watchdog.wait_for_all()

    @property
    def _scratch(self) -> Path:
        return self.run.folder / f"{SCRATCH}{self.run.writer.id}"

    def _remove_scratch(self) -> None:
        if self.run.rank == 0:
            shutil.rmtree(self._scratch, ignore_errors=True)

    def _before_exit(self) -> str:
        """Returns the advice that ends the message."""
        self.before_abrupt_exit()
        self._remove_scratch()
        return self.run.how_to_go_on()

    def _servers(self) -> dict[str, tuple[ParameterServer | LockServer, int]]:
        """Those that this rank runs, with their own ranks."""
        config, rank, ranks = self.run.config, self.run.rank, self._ranks
        clients = config.num_machines
        servers = {f"ParamS-{rank}": (ParameterServer(clients), ranks.parameter_servers[rank])}
        if config.num_partition_servers == -1:
            servers[f"PartS-{rank}"] = PartitionServer(clients), ranks.partition_servers[rank]
        if rank == 0:
            servers["LockServer"] = self._lock_server(), ranks.lock_server
        return servers

    def _lock_server(self) -> LockServer:
        config, grid = self.run.config, self.run.slices.grid
        is_locked = (count > 1 for count in grid)
        server = LockServer(
            config.num_machines, *grid, *is_locked, config.distributed_tree_init_order
        )
        own = set(self.run.slices.buckets)
        server.buckets = [bucket for bucket in server.buckets if bucket in own]
        return server

    def partition_store(self) -> PartitionStore:
        if self.run.rank == 0:
            self._scratch.mkdir()
        self.gather()
        exists_now(self._scratch)
        servers = self._ranks.partition_servers
        return RemotePartitionStore(self.run, Servers(servers) if servers else Files(self._scratch))

    def scratch_files(self, write: Callable[[BinaryIO], Any]) -> list[tuple[BinaryIO, Any]]:
        paths = [self._scratch / f"edges_{rank}" for rank in range(self.run.config.num_machines)]
        with paths[self.run.rank].open("wb") as file:
            result = write(file)
        results = self.gather(result)
        exists_now(paths[0])
        return [(path.open("rb"), result) for path, result in zip(paths, results, strict=True)]

    def share(self, shared: SharedParameters, partitions: PartitionStore) -> None:
        model = self.run.model
        matrices = [
            (shared.relations, model.constrain_packed),
            (shared.global_embeddings, lambda values: values),
            *(
                (table, model.constrain_entities)
                for table, is_cut in zip(partitions.tables, self.run.slices.is_cut, strict=True)
                if not is_cut
            ),
        ]
        self._exchange = Exchange(matrices, self._ranks.parameter_servers)

    def start_pass(self, version: int) -> AbstractBucketScheduler:
        self._scheduler.new_pass(is_first=version == 0)
        self.gather()
        return self._scheduler

    def wait_for_lock(self) -> None:
        waited = time.monotonic() - self._last_trained
        time.sleep(np.clip(waited / 8, *_LOCK_RETRY_SECONDS))

    def after_round(self, edges: float, loss: float) -> None:
        self._last_trained = time.monotonic()
        self._exchange.merge_if_due()

    def settle(self) -> None:
        self._exchange.settle(self._trainers)

    def gather(self, value: Any = None) -> list[Any]:
        return gather(value, self._trainers)

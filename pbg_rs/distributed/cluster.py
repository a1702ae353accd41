"""One rank's part in a run on several machines."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch.distributed as td
from torchbiggraph.bucket_scheduling import (
    AbstractBucketScheduler,
    BucketStats,
    DistributedBucketScheduler,
    LockServer,
)
from torchbiggraph.parameter_sharing import ParameterServer

from pbg_rs.distributed.agreement import gather, require_agreement
from pbg_rs.distributed.exchange import Exchange
from pbg_rs.distributed.partitions import RemotePartitionStore
from pbg_rs.distributed.rendezvous import meeting_point
from pbg_rs.distributed.servers import SubprocessInit, start_server
from pbg_rs.distributed.watchdog import Watchdog
from pbg_rs.distributed.world import World
from pbg_rs.training.checkpoints import Checkpoints
from pbg_rs.training.init import InitialValues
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
            self.scheduler = DistributedBucketScheduler(world.ranks.lock_server, run.rank)
            yield
            watchdog.declare_done()
            watchdog.wait_for_all()

    def _before_exit(self) -> str:
        """Returns the advice that ends the message."""
        self.before_abrupt_exit()
        return self.run.how_to_go_on()

    def _servers(self) -> dict[str, tuple[ParameterServer | LockServer, int]]:
        """Those that this rank runs, with their own ranks."""
        config, rank, ranks = self.run.config, self.run.rank, self._ranks
        clients = config.num_machines
        servers = {f"ParamS-{rank}": (ParameterServer(clients), ranks.parameter_servers[rank])}
        if config.num_partition_servers == -1:
            servers[f"PartS-{rank}"] = ParameterServer(clients), ranks.partition_servers[rank]
        if rank == 0:
            locks = (count > 1 for count in self.grid)
            lock_server = LockServer(
                clients, *self.grid, *locks, config.distributed_tree_init_order
            )
            servers["LockServer"] = lock_server, ranks.lock_server
        return servers

    def partition_store(self, start: InitialValues, checkpoints: Checkpoints) -> PartitionStore:
        return RemotePartitionStore(self.run, start, checkpoints, self._ranks.partition_servers)

    def share(self, shared: SharedParameters, partitions: PartitionStore) -> None:
        model = self.run.models[0]
        matrices = [
            (shared.relations, model.constrain_packed),
            (shared.global_embeddings, lambda values: values),
            *(
                (partitions.take(key), model.constrain_entities)
                for key in self.run.graph.partitions
                if not partitions.is_partitioned(key)
            ),
        ]
        self._exchange = Exchange(matrices, self._ranks.parameter_servers)

    def start_pass(self, version: int) -> AbstractBucketScheduler:
        self.scheduler.new_pass(is_first=version == 0)
        self.barrier()
        return self.scheduler

    def wait_for_lock(self) -> None:
        waited = time.monotonic() - self._last_trained
        time.sleep(np.clip(waited / 8, *_LOCK_RETRY_SECONDS))

    def after_round(self, edges: float, loss: float) -> None:
        self._last_trained = time.monotonic()
        self._exchange.merge_if_due()

    def wants_checkpoint(self, version: int) -> bool:
        """The next pass reads its partitions from this one's files."""
        return True

    def end_pass(self) -> list[BucketStats]:
        self.barrier()
        self._exchange.settle(self._trainers)
        return super().end_pass() if self.run.rank == 0 else []

    def barrier(self) -> None:
        td.barrier(self._trainers)

    def agree(self, decision: bool) -> bool:
        return gather(decision, self._trainers)[0]

"""The processes that serve locks, parameters and partitions."""

import logging
import multiprocessing
import os
import signal
import tempfile
import threading
import time
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from typing import Any

import torch
import torch.distributed as td
from torchbiggraph.distributed import Startable
from torchbiggraph.parameter_sharing import ParameterServer

from pbg_rs.config.schema import Config
from pbg_rs.distributed.rendezvous import meeting_point
from pbg_rs.distributed.watchdog import Watchdog
from pbg_rs.distributed.world import World
from pbg_rs.errors import UserError

logger = logging.getLogger("torchbiggraph")

SubprocessInit = Callable[[], None] | None

_LONGEST_TEMP_FOLDER = 70  # bytes that leave room for the fork server's socket's name


class PartitionServer(ParameterServer):
    def handle_store(self, rank: int, key: str, ndim: int, *options: int) -> None:
        """Receive a slice over its last values. Fresh memory costs more than the transfer."""
        if key not in self.parameters:
            super().handle_store(rank, key, ndim, *options)
            return
        td.recv(torch.empty(ndim, dtype=torch.long), src=rank)  # its shape, which stays the same
        td.recv(self.parameters[key], src=rank)


def start_server(
    server: Startable, name: str, world: World, rank: int, prepare: SubprocessInit
) -> BaseProcess:
    # With a fork server, a rank's servers import torch once between them, and share its memory.
    can_fork = len(tempfile.gettempdirb()) <= _LONGEST_TEMP_FOLDER
    context: Any = multiprocessing.get_context("forkserver" if can_fork else "spawn")
    context.set_forkserver_preload(["pbg_rs.distributed.preload", __name__])
    arguments = server, world, rank, prepare
    process = context.Process(target=_serve, name=name, args=arguments, daemon=True)
    process.start()
    return process


def exit_after(wait: Callable[[], object]) -> None:
    """End this process once `wait` returns, as it does when the parent dies."""

    def watch() -> None:
        wait()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _serve(server: Startable, world: World, rank: int, prepare: SubprocessInit) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the trainer ends its servers
    parent = multiprocessing.parent_process()
    assert parent is not None
    exit_after(parent.join)
    torch.set_num_threads(1)  # after each addition, idle threads would spin on the workers' cores
    if prepare is not None:
        prepare()
    logger.setLevel(logging.WARNING)  # the lock server would log each bucket twice
    try:
        world.join(rank)
        server.start()
    except RuntimeError:  # a lost connection, which the trainer reports
        os._exit(1)


def serve_partitions(config: Config, rank: int) -> None:
    """`torchbiggraph_partitionserver`, which here ends when training does."""
    if not 0 <= rank < config.num_partition_servers:
        raise UserError(
            f"Partition server {rank} does not exist: num_partition_servers is "
            f"{config.num_partition_servers}, and ranks count from 0."
        )
    watchdog = Watchdog(config.timeout, lambda: "Start this server again with the trainers.")
    with watchdog.watching(), meeting_point(config.distributed_init_method, False) as point:
        world = World.of(config, point)
        groups = world.join(world.ranks.partition_servers[rank])
        logger.info(f"Serving partitions, as server {rank}.")
        watchdog.declare_done()  # it has no work of its own to finish
        watchdog.start_heartbeat(groups.heartbeat, then=lambda: os._exit(0))
        try:
            PartitionServer(num_clients=config.num_machines).start()
        except RuntimeError:
            time.sleep(2)  # connections also break at a good end, which the heartbeat knows of
            raise

"""The processes of a run, and how each joins the others."""

import datetime
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple

import torch
import torch.distributed as td
from torchbiggraph.bucket_scheduling import BucketStats
from torchbiggraph.distributed import ProcessRanks
from torchbiggraph.stats import Stats
from torchbiggraph.types import Bucket

from pbg_rs.config.schema import Config
from pbg_rs.distributed.rendezvous import MeetingPoint

# Servers are rightly idle for as long as a bucket takes. Failure is the watchdog's to notice.
_UNLIMITED = datetime.timedelta(days=365)


class Groups(NamedTuple):
    trainers: td.ProcessGroup
    heartbeat: td.ProcessGroup  # every command that the user started


class World(NamedTuple):
    ranks: ProcessRanks
    commands: list[int]
    meeting_point: MeetingPoint
    timeout: float

    @classmethod
    def of(cls, config: Config, meeting_point: MeetingPoint) -> World:
        """PBG's layout without its parameter clients: our trainers exchange for themselves."""
        machines, dedicated = config.num_machines, config.num_partition_servers
        size = 2 * machines + 1 + (machines if dedicated < 0 else dedicated)
        ranks = ProcessRanks(
            world_size=size,
            trainers=list(range(machines)),
            parameter_servers=list(range(machines, 2 * machines)),
            parameter_clients=[None] * machines,
            lock_server=2 * machines,
            partition_servers=list(range(2 * machines + 1, size)),
        )
        commands = ranks.trainers + (ranks.partition_servers if dedicated > 0 else [])
        return cls(ranks, commands, meeting_point, config.timeout)

    def join(self, rank: int) -> Groups:
        # The lock server's messages go through torch.load, which takes only listed classes.
        torch.serialization.add_safe_globals([Bucket, BucketStats, Stats])
        size = self.ranks.world_size
        store = self.meeting_point.open_store(size, rank, _UNLIMITED)
        with self.meeting_point.using_interface(), _starting_patient_threads():
            hook = sys.excepthook
            td.init_process_group(
                "gloo", store=store, timeout=_UNLIMITED, world_size=size, rank=rank
            )
            sys.excepthook = hook  # torch's own would stay, and put "[rank0]:" before every error
            groups: list[Any] = [  # a process gets a placeholder for a group that it is not in
                td.new_group(self.ranks.trainers, _UNLIMITED),
                td.new_group(self.commands, datetime.timedelta(seconds=self.timeout)),
            ]
            return Groups(*groups)


@contextmanager
def _starting_patient_threads() -> Iterator[None]:
    """Threads that start meanwhile do not interrupt another when they wake. Gloo's would interrupt
    the sender that holds its lock, and spin on that lock for milliseconds."""
    with ExitStack() as restore:
        with suppress(AttributeError, OSError):  # only Linux has this policy
            before = os.sched_getscheduler(0), os.sched_getparam(0)
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
            restore.callback(os.sched_setscheduler, 0, *before)
        yield

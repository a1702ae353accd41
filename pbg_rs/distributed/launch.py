"""`pbg-rs launch`: all of a run's ranks on this machine, talking over loopback only."""

import logging
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from pbg_rs.config.parsing import ON_ONE_MACHINE, load_config
from pbg_rs.distributed import child
from pbg_rs.machine import usable_cores
from pbg_rs.training.resuming import is_finished, open_previous
from pbg_rs.training.run import Run
from pbg_rs.training.signals import handling_signals

logger = logging.getLogger("pbg_rs")

_GRACE_SECONDS = 3


def launch(config_file: Path, machines: int, overrides: Sequence[str] = ()) -> int:
    """Train, and return the exit code of the first rank that failed, or 0."""
    with ExitStack() as cleanup:
        scratch = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="pbg_rs_")))
        # A file, because it needs no free port.
        address = f"distributed_init_method=file://{scratch}/rendezvous"
        cluster = [f"num_machines={machines}", address] if machines > 1 else ON_ONE_MACHINE
        overrides = [*overrides, *cluster]
        config = load_config(config_file, overrides)
        run = Run(config)  # says once what is wrong with the data, and imports it if need be
        if is_finished(run, open_previous(run)):
            return 0
        if config.workers is None:
            overrides.append(f"workers={max(usable_cores() // machines, 1)}")

        servers = config.num_partition_servers if machines > 1 else 0
        roles = {f"Rank {rank}": ("train", rank) for rank in range(machines)}
        roles |= {f"Partition server {rank}": ("partitionserver", rank) for rank in range(servers)}
        logs = {name: scratch / name for name in list(roles)[1:]}  # rank 0 has the terminal
        processes = {}
        for name, (module, rank) in roles.items():
            output = cleanup.enter_context(logs[name].open("w")) if name in logs else None
            arguments = [str(config_file.absolute()), "--rank", str(rank), "-p", *overrides]
            processes[name] = cleanup.enter_context(
                subprocess.Popen(
                    [sys.executable, "-m", child.__name__, f"torchbiggraph.{module}", *arguments],
                    stdin=subprocess.PIPE,
                    stdout=output,
                    stderr=output,
                    env={**os.environ, "GLOO_SOCKET_IFNAME": socket.if_indextoname(1)},
                )
            )
            cleanup.callback(processes[name].kill)  # one that is stopped would never end

        failed = _supervise(processes)
        if failed is None:
            return 0
        if failed in logs:
            logger.error("%s failed first. Its output:\n%s", failed, logs[failed].read_text())
        if (code := processes[failed].returncode) > 0:
            return code
        cause = signal.Signals(-code).name
        logger.error("error: %s was killed by %s. %s", failed, cause, run.how_to_go_on())
        return 128 - code


def _supervise(processes: Mapping[str, subprocess.Popen]) -> str | None:
    """Wait until all have ended, or one has failed and the others had time to say so.

    Returns the name of the first that failed. Signals go to rank 0.
    """
    rank_0, failed, deadline = next(iter(processes.values())), None, float("inf")
    with handling_signals(lambda number, _: rank_0.send_signal(number)):
        while time.monotonic() < deadline:
            codes = {name: process.poll() for name, process in processes.items()}
            if failed is None and (failed := next(filter(codes.get, codes), None)):
                deadline = time.monotonic() + _GRACE_SECONDS
            if None not in codes.values():
                break
            time.sleep(0.05)
    return failed

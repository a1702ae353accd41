"""`pbg-rs launch`: all of a run's ranks on this machine, talking over loopback only."""

import importlib
import logging
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from pbg_rs.config.parsing import ON_ONE_MACHINE, load_config
from pbg_rs.distributed.servers import exit_after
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
        # A file, because torch's TCP store would listen on every interface.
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
        roles = [("train", rank) for rank in range(machines)]
        roles += [("partitionserver", rank) for rank in range(servers)]
        logs = {role: scratch / f"{role[0]} {role[1]}" for role in roles[1:]}
        processes = {}
        for module, rank in roles:
            log = logs.get((module, rank))
            output = cleanup.enter_context(log.open("w")) if log else None
            arguments = [str(config_file.absolute()), "--rank", str(rank), "-p", *overrides]
            processes[module, rank] = cleanup.enter_context(
                subprocess.Popen(
                    [sys.executable, "-m", __name__, f"torchbiggraph.{module}", *arguments],
                    stdin=subprocess.PIPE,
                    stdout=output,
                    stderr=output,
                    env={**os.environ, "GLOO_SOCKET_IFNAME": socket.if_indextoname(1)},
                )
            )
        failed = _supervise(list(processes.values()))
        for process in processes.values():
            process.kill()  # one that is stopped would never end
        for (module, rank), process in processes.items():
            if process is failed and process.returncode < 0:
                cause = signal.Signals(-process.returncode).name
                logger.error("error: Rank %d of %s was killed by %s.", rank, module, cause)
        for role, log in logs.items():
            if processes[role] is failed:
                logger.error("The output of %s, which failed first:\n%s", log.name, log.read_text())
        code = failed.returncode if failed else 0
        return code if code >= 0 else 128 - code


def _supervise(processes: list[subprocess.Popen]) -> subprocess.Popen | None:
    """Wait until all have ended, or the first has failed and the others had time to say so."""
    trainer, failed, deadline = processes[0], None, float("inf")
    with handling_signals(lambda number, _: trainer.send_signal(signal.Signals(number))):
        while None in [process.poll() for process in processes] and time.monotonic() < deadline:
            if failed is None and (failed := next((p for p in processes if p.returncode), None)):
                deadline = time.monotonic() + _GRACE_SECONDS
            time.sleep(0.05)
    return failed or next((process for process in processes if process.returncode), None)


if __name__ == "__main__":
    # The launcher holds the other end of stdin, so a rank cannot outlive it.
    exit_after(lambda: os.read(0, 1))
    importlib.import_module(sys.argv.pop(1)).main()

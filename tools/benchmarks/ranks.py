"""Two ranks against one, over loopback and over links of a limited rate. It needs root."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from measuring import as_overrides

from benchmarks.graphs import Size, generated
from benchmarks.options import Options
from benchmarks.tables import duration, figure, print_header, print_row, ratio
from benchmarks.training import train_named, write_config

SIZE = Size(entities=2_000_000, edges=20_000_000, relations=15_000)
WARM_UP = Size(entities=1000, edges=5000, relations=10, held_out=50)
PARTITIONS, EPOCHS = 16, 5
RATES = {"Loopback": None, "10 Gbit/s": "10gbit", "1 Gbit/s": "1gbit"}
ADDRESSES = "10.0.0.1", "10.0.0.2"  # in namespaces that reach nothing else


def measure(options: Options) -> None:
    for name, size in (("warm", WARM_UP), ("ours", SIZE.scaled(options.scale))):
        graph = generated(Path(f"{name}_graph"), size, options.seed, PARTITIONS)
        write_config(name, graph, "transh", num_epochs=EPOCHS, workers=1)
    train_named("warm")
    compare()


def compare() -> None:
    alone = train_named("ours").seconds
    print_header("Ranks of one worker", "Whole command", "Against one", "GB between them")
    print_row("One", duration(alone), "", "")
    for name, rate in RATES.items():
        with _machines(rate) as namespaces:
            seconds = _train_in(namespaces, f"ours_{rate}")
            sent = sum(_bytes_sent(each, "link0" if rate else "lo") for each in set(namespaces))
        print_row(f"Two, {name}", duration(seconds), ratio(alone, seconds), figure(sent / 1e9))


@contextmanager
def _machines(rate: str | None) -> Iterator[list[str]]:
    """Each rank's network namespace: one for both, or two that are joined at that rate."""
    names = [f"pbg_rs_{os.getpid()}_{rank if rate else 0}" for rank in range(2)]
    with ExitStack() as cleanup:
        for name in set(names):
            _ip("netns", "add", name)
            cleanup.callback(_ip, "netns", "delete", name)
            _ip("-n", name, "link", "set", "lo", "up")
        if rate is None:
            _ip("-n", names[0], "address", "add", ADDRESSES[0], "dev", "lo")
        else:
            pair = "type", "veth", "peer", "name", "link0", "netns", names[1]
            _ip("-n", names[0], "link", "add", "name", "link0", *pair)
            for name, address in zip(names, ADDRESSES, strict=True):
                _ip("-n", name, "address", "add", f"{address}/24", "dev", "link0")
                _ip("-n", name, "link", "set", "link0", "up")
                limit = "tbf", "rate", rate, "burst", "4mb", "latency", "50ms"
                _ip("netns", "exec", name, "tc", "qdisc", "add", "dev", "link0", "root", *limit)
        yield names


def _train_in(namespaces: list[str], checkpoint: str) -> float:
    keys = {"num_machines": 2, "distributed_init_method": f"tcp://{ADDRESSES[0]}:29500"}
    overrides = as_overrides(keys | {"checkpoint_path": checkpoint})
    command = [f"{Path(sys.executable).parent}/torchbiggraph_train", "ours.py", "-p", *overrides]
    started = time.perf_counter()
    ranks = [
        subprocess.Popen(
            ["ip", "netns", "exec", name, *command, "--rank", str(rank)], stderr=subprocess.PIPE
        )
        for rank, name in enumerate(namespaces)
    ]
    for rank in ranks:
        said = rank.communicate()[1]
        if rank.returncode:
            sys.exit(f"A rank failed:\n{said.decode()}")
    return time.perf_counter() - started


def _bytes_sent(namespace: str, interface: str) -> int:
    [link] = json.loads(_ip("-n", namespace, "-json", "-stats", "link", "show", interface))
    return link["stats64"]["tx"]["bytes"]


def _ip(*arguments: Any) -> bytes:
    return subprocess.check_output(["ip", *arguments])

"""Every feature, as a command and from Python, on a small graph and on one ten times as large."""

import contextlib
import shlex
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import duckdb
from generate_graph import generate
from measuring import Run, call, run

import pbg_rs
from benchmarks.graphs import Size, open_graph
from benchmarks.options import Options
from benchmarks.tables import cost, print_header, print_row, ratio
from benchmarks.training import HERE, train_here, write_config
from pbg_rs.ingest import import_graph
from pbg_rs.models import MODELS

SMALL = Size(entities=10_000, edges=100_000)
WARM_UP = Size(entities=5000, edges=20_000, relations=20, held_out=200)
QUERIES = 2000
EPOCHS, NEGATIVES = 4, 32
RELATION = "r0"  # the commonest


class Feature(NamedTuple):
    name: str
    command: str
    function: Callable[[], object]


def measure(options: Options) -> None:
    small, large = (SMALL.scaled(factor * options.scale) for factor in (1, 10))
    for name, size in (("warm_up", WARM_UP), ("small", small), ("large", large)):
        write_inputs(Path(name), size, options.seed)
    time_features(Path("warm_up"), as_call)
    ways = [
        [time_features(Path(size), way) for size in ("small", "large")]
        for way in (as_command, as_call)
    ]
    print(f"\nSmall: {small}. Large: {large}.")
    print_header("Feature", "Command, small", "Large", "Growth", "Python, small", "Large", "Growth")
    for name in ways[0][0]:
        pairs = [(smaller[name], larger[name]) for smaller, larger in ways]
        cells = [(cost(a), cost(b), ratio(b.seconds, a.seconds)) for a, b in pairs]
        print_row(name, *cells[0], *cells[1])

    print_header("Start-up", "Command")
    for command in ("python -c pass", "pbg-rs --help", "python -c 'import torch'"):
        runs = sorted(run(HERE, *shlex.split(command)) for _ in range(3))
        print_row(f"`{command}`", cost(runs[1]))


def as_command(feature: Feature) -> Run:
    return run(HERE, *shlex.split(feature.command))


def as_call(feature: Feature) -> Run:
    return call(feature.function)._replace(output=None)


def time_features(inputs: Path, way: Callable[[Feature], Run]) -> dict[str, Run]:
    (inputs / way.__name__).mkdir()
    with contextlib.chdir(inputs / way.__name__):
        return {feature.name: way(feature) for feature in features()}


def write_inputs(folder: Path, size: Size, seed: int) -> None:
    files = generate(folder, *size, seed=seed)
    tables = {split: duckdb.read_parquet(str(path)) for split, path in files.items()}
    asked = tables["train"].filter(f"relation = '{RELATION}'").limit(QUERIES)
    tables["queries"] = asked.project("head, relation, '?' AS tail")
    tables["entities"] = asked.project("head AS entity")
    for name, table in tables.items():
        table.write_csv(str(folder / f"{name}.tsv"), sep="\t")


def features() -> Iterator[Feature]:
    """In an order in which each finds what it needs. Inputs are in the parent folder."""
    train, valid, test = "../train.tsv", "../valid.tsv", "../test.tsv"
    yield Feature(
        "import",
        f"pbg-rs import --train {train} --valid {valid} --test {test} --out run",
        lambda: import_graph(train, "run", valid=valid, test=test),
    )
    graph = open_graph(Path("run/graph"))
    for name in MODELS:
        config = write_config(name, graph, name, num_epochs=EPOCHS, num_negatives=NEGATIVES)
        title = f"train `{name}`, {EPOCHS} epochs, {NEGATIVES} negatives"
        yield Feature(title, f"torchbiggraph_train {config}", partial(train_here, config))

    load, entity = partial(pbg_rs.load, "transh"), graph.names("all", 0)[0]
    queries, entities = "../queries.tsv", "../entities.tsv"
    yield Feature("info, load", "pbg-rs info transh", load)
    yield Feature("eval", "pbg-rs eval transh", lambda: load().evaluate())
    yield Feature(
        "eval, with baselines",
        "pbg-rs eval transh --baselines",
        lambda: load().evaluate(baselines=True),
    )
    yield Feature("classify", "pbg-rs classify transh", lambda: load().classify())
    yield Feature(
        "predict, one query",
        f"pbg-rs predict transh --head {entity} --relation {RELATION}",
        lambda: load().predict(entity, RELATION),
    )
    yield Feature(
        "predict, a file",
        f"pbg-rs predict transh --queries {queries} --json",
        lambda: load().predict_file(queries),
    )
    yield Feature(
        "index",
        f"pbg-rs index transh --relation {RELATION} --out index",
        lambda: load().build_index("index", RELATION),
    )
    yield Feature(
        "predict, a file, by index",
        f"pbg-rs predict transh --queries {queries} --index index --json",
        lambda: load().with_index("index").predict_file(queries),
    )
    yield Feature(
        "similar, a file",
        f"pbg-rs similar transh --queries {entities} --json",
        lambda: load().similar_file(entities),
    )
    yield Feature(
        "score, every edge", f"pbg-rs score transh {train} --json", lambda: load().score(train)
    )
    yield Feature("export", "pbg-rs export transh --out export", lambda: load().export("export"))
    yield Feature("explain", "pbg-rs explain ksr", lambda: pbg_rs.load("ksr").explain())
    yield Feature(
        "report", "pbg-rs report transh --out report.html", lambda: load().report("report.html")
    )

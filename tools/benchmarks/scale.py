"""Import, training and evaluation of graphs shaped like Freebase; it needs 50 GB of disk."""

import contextlib
import itertools
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from generate_graph import generate
from measuring import run

from benchmarks.graphs import Size, open_graph
from benchmarks.options import Options
from benchmarks.tables import cost, print_header, print_row, ratio
from benchmarks.training import HERE, STOCK_TRANSE, train_named, write_config, write_stock_config

WHOLE = Size(entities=20_000_000, edges=200_000_000, relations=15_000, held_out=10_000)
WARM_UP = Size(entities=1000, edges=5000, relations=10, held_out=50)
PARTITIONS, EPOCHS, IMPORT_MEMORY = 16, 5, "2.5GB"


def measure(options: Options) -> None:
    tenth, whole = (WHOLE.scaled(factor * options.scale) for factor in (0.1, 1))
    columns: list[dict[str, str]] = []
    for size in (WARM_UP, tenth, whole):
        with tempfile.TemporaryDirectory(dir=HERE.resolve()) as folder, contextlib.chdir(folder):
            columns.append(column := {})
            rows = itertools.chain(
                steps(size, options.seed), beside_stock() if size != whole else ()
            )
            for name, cell in rows:
                column[name] = cell
                print(f"{size}. {name}: {cell}", file=sys.stderr)  # the whole takes an hour
    print_header("", *(f"{s.entities:,} entities, {s.edges:,} edges" for s in (tenth, whole)))
    for name, cell in columns[1].items():
        print_row(name, cell, columns[2].get(name, "not run"))


def steps(size: Size, seed: int) -> Iterator[tuple[str, str]]:
    files = generate(Path("files"), *size, seed=seed)
    inputs = [part for split, path in files.items() for part in (f"--{split}", path)]
    flags = "--out", "run", "--partitions", PARTITIONS, "--memory", IMPORT_MEMORY
    imported = run(HERE, "pbg-rs", "import", *inputs, *flags)
    yield f"Import from Parquet, `--memory {IMPORT_MEMORY}`", cost(imported)
    shutil.rmtree("files")

    write_config("ours", open_graph(Path("run/graph")), "transh")
    yield "One epoch with 32 negatives", cost(train_named("ours", num_epochs=1))
    for sampling in ("--sample 2000 --candidates 1000", "--sample 50"):
        yield f"`eval {sampling}`", cost(run(HERE, "pbg-rs", "eval", "ours", *sampling.split()))


def beside_stock() -> Iterator[tuple[str, str]]:
    graph = open_graph(Path("run/graph"))
    write_stock_config("stock", graph, **STOCK_TRANSE)
    stock = train_named("stock", num_epochs=EPOCHS)
    yield f"{EPOCHS} epochs of stock PBG's TransE, one negative", cost(stock)
    for negatives in (1, 32):
        write_config(f"ours_{negatives}", graph, "transh", num_negatives=negatives)
        ours = train_named(f"ours_{negatives}", num_epochs=EPOCHS)
        gain = ratio(stock.seconds, ours.seconds)
        yield f"{EPOCHS} epochs with {negatives} negative(s)", f"{cost(ours)}: {gain}"

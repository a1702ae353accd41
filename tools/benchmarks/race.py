"""MRR against time on FB15k, beside PBG's own example. It draws the README's chart."""

import itertools
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from measuring import CONFIGS, TOOLS, train

import pbg_rs
from benchmarks.graphs import dataset
from benchmarks.options import Options
from benchmarks.tables import duration, print_header, print_row
from benchmarks.training import HERE, train_named, write_config, write_stock_config

CHART = TOOLS.parent / "docs" / "race.svg"
VALIDATION_EDGES = 10_000
# As in torchbiggraph/examples/configs/fb15k_config.py.
EXAMPLE: dict[str, Any] = {
    "operator": "complex_diagonal",
    "dimension": 400,
    "comparator": "dot",
    "num_uniform_negs": 1000,
    "loss_fn": "softmax",
    "lr": 0.1,
}
_COLOURS = "#66707f", "#2b8a6e", "#d9731a", "#2563a8"


class Point(NamedTuple):
    epochs: int
    seconds: float
    mrr: float


def measure(options: Options) -> None:
    graph = dataset("fb15k")
    write_stock_config("stock", graph, **EXAMPLE)
    train(HERE, write_config("ours", graph, **EXAMPLE), num_epochs=1)  # compiles

    stock = []
    for point in resumed("stock"):
        stock.append(point)
        if point.seconds >= options.race_seconds:
            break
    smaller = {"num_negatives": 1000, "batch_size": 1000}
    curves = {
        "Stock PBG, its own example": stock,
        "The same, with import pbg_rs": [*itertools.islice(resumed("ours"), len(stock))],
        "pbg_rs, TransH-RS": afresh(CONFIGS / "fb15k_transh_rs.py", (2, 6, 18), options.seed),
        "pbg_rs, ComplEx": afresh(CONFIGS / "fb15k_complex.py", (1, 3, 9), options.seed, **smaller),
    }
    print_header("Whole command", "Epochs", "Time", "Valid MRR")
    for name, points in curves.items():
        epochs, seconds, mrrs = zip(*points, strict=True)
        cells = map(str, epochs), map(duration, seconds), (f"{mrr:.3f}" for mrr in mrrs)
        print_row(name, *map(", ".join, cells))
    draw(curves)


def resumed(name: str) -> Iterator[Point]:
    """One run, resumed for each epoch. Its start-up is counted once."""
    seconds = train_named(name, num_epochs=1).seconds
    start_up = train_named(name, num_epochs=1).seconds  # with nothing left to train
    for epochs in itertools.count(1):
        yield Point(epochs, seconds, valid_mrr(name))
        seconds += train_named(name, num_epochs=epochs + 1).seconds - start_up


def afresh(config: Path, lengths: tuple[int, ...], seed: int, **settings: Any) -> list[Point]:
    """A run for each length, because the learning rate falls over a run's epochs."""
    train(HERE, config, num_epochs=1, **settings)  # compiles
    points = []
    for epochs in lengths:
        name = f"{config.stem}_{epochs}"
        run = train(HERE, config, checkpoint_path=name, num_epochs=epochs, seed=seed, **settings)
        points.append(Point(epochs, run.seconds, valid_mrr(name)))
    return points


def valid_mrr(checkpoint: str) -> float:
    return pbg_rs.load(checkpoint).evaluate("valid", sample=VALIDATION_EDGES)["filtered"]["mrr"]


def draw(curves: Mapping[str, list[Point]]) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 3.2), layout="constrained")
    axes = figure.add_subplot(xscale="log", xlabel="seconds of training", ylabel="MRR on FB15k")
    for (name, points), colour in zip(curves.items(), _COLOURS, strict=True):
        _, seconds, mrrs = zip(*points, strict=True)
        axes.plot(seconds, mrrs, marker="o", markersize=4, color=colour, label=name)
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#eef0f3")
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    figure.savefig(CHART, metadata={"Date": None})

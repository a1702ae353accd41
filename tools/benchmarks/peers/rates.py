"""Edges a second of TransH-RS with its paper's settings."""

from collections.abc import Mapping

from measuring import CONFIGS, train

from benchmarks.graphs import edge_count
from benchmarks.options import Options
from benchmarks.peers.rivals import Rates, fast_transx_rate, stock_rate
from benchmarks.tables import print_comparison, print_header
from benchmarks.training import HERE, median_epoch
from pbg_rs.storage.checkpoint import Checkpoint
from pbg_rs.storage.graph import Graph

PAPER = CONFIGS / "paper" / "fb15k_transh_rs.py"


def measure(graph: Graph, libraries: Mapping[str, Rates | None], options: Options) -> None:
    train(HERE, PAPER, num_epochs=1)  # compiles
    seconds = train(HERE, PAPER, checkpoint_path="paper", seed=options.seed).seconds
    ours = sum(epoch["edges"] for epoch in Checkpoint("paper").epochs) / seconds

    print_header("Training", "Edges/s", "Beside", "Edges/s", "Ratio")
    peers = {
        "Stock PBG's TransE": stock_rate(graph),
        "Fast-TransX": options.fast_transx and fast_transx_rate(graph, options.fast_transx),
        **{name: rates and rates.training for name, rates in libraries.items()},
    }
    for name, theirs in peers.items():
        print_comparison("One negative, whole command", ours, name, theirs or None)

    def by_epoch(workers: int, negatives: int) -> float:
        name, epochs = f"workers_{workers}_{negatives}", 100 if negatives == 1 else 25
        settings = {"workers": workers, "num_negatives": negatives, "num_epochs": epochs}
        train(HERE, PAPER, checkpoint_path=name, **settings)
        return edge_count(graph) / median_epoch(name)

    for what, negatives in (("One negative", 1), ("25 negatives", 25)):
        one, two = by_epoch(1, negatives), by_epoch(2, negatives)
        print_comparison(f"{what}, two workers, median epoch", two, "One worker", one)

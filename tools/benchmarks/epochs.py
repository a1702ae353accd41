"""The median epoch of each model on FB15k."""

from benchmarks.graphs import dataset
from benchmarks.options import Options
from benchmarks.tables import duration, print_header, print_row
from benchmarks.training import median_epoch, train_named, write_config
from pbg_rs.models import MODELS


def measure(options: Options) -> None:
    graph = dataset("fb15k")

    def epoch(model: str, negatives: int, epochs: int) -> str:
        name = f"{model}_{negatives}"
        write_config(name, graph, model, num_negatives=negatives, num_epochs=epochs)
        train_named(name, seed=options.seed)
        return duration(median_epoch(name))

    print_header("Model", "1 negative", "25 negatives")
    for name in MODELS:
        print_row(f"`{name}`", epoch(name, 1, epochs=100), epoch(name, 25, epochs=30))

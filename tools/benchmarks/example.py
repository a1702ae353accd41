"""PBG's own FB15k example, with and without `import pbg_rs`; and the time to its published MRR."""

from measuring import CONFIGS, train

import pbg_rs
from benchmarks.graphs import dataset
from benchmarks.options import Options
from benchmarks.peers.race import STOCK_COMPLEX, VALIDATION_EDGES
from benchmarks.tables import duration, print_header, print_row, ratio
from benchmarks.training import HERE, train_named, write_config, write_stock_config

PUBLISHED_MRR, PUBLISHED_EPOCHS = 0.79, 50
_SHORTER = {"num_negatives": 1000, "batch_size": 1000}


def measure(options: Options) -> None:
    graph = dataset("fb15k")
    write_stock_config("stock", graph, **STOCK_COMPLEX)
    write_config("ours", graph, **STOCK_COMPLEX)
    train(HERE, "ours.py", num_epochs=1)  # compiles

    def row(what: str, name: str, epochs: int, seconds: float, stocks: float) -> float:
        mrr = pbg_rs.load(name).evaluate("valid", sample=VALIDATION_EDGES)["filtered"]["mrr"]
        print_row(what, epochs, duration(seconds), f"{mrr:.3f}", ratio(stocks, seconds))
        return float(mrr)

    print_header("Whole command", "Epochs", "Time", "Valid MRR", "Against stock PBG")
    first = train_named("stock", num_epochs=1).seconds
    start_up = train_named("stock", num_epochs=1).seconds  # with nothing left to train
    whole = start_up + PUBLISHED_EPOCHS * (first - start_up)
    row("The example", "stock", 1, first, first)
    seconds = train_named("ours", num_epochs=1).seconds
    row("With `import pbg_rs`", "ours", 1, seconds, first)
    seconds += train_named("ours", num_epochs=PUBLISHED_EPOCHS).seconds
    row("With `import pbg_rs`", "ours", PUBLISHED_EPOCHS, seconds, whole)

    config = CONFIGS / "fb15k_complex.py"
    train(HERE, config, num_epochs=1, **_SHORTER)
    for epochs in (12, 18, 27):
        name = f"complex_{epochs}"
        seconds = train(HERE, config, checkpoint_path=name, num_epochs=epochs, **_SHORTER).seconds
        if row(f"`{config.name}`", name, epochs, seconds, whole) >= PUBLISHED_MRR:
            break

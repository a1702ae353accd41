"""What partitions and ranks cost in quality."""

from functools import partial
from pathlib import Path

from measuring import as_overrides, run

import pbg_rs
from reproduction.lab import Lab, Rows, fresh_checkpoint
from reproduction.recipes import imported

EPOCHS = {"fb15k237": 20, "human_genes_core5": 6}
MODELS = ("transh", "manifolde_hyperplane", "complex")
# Stored partitions, ranks, and how many partitions are dealt if that is not left to the run.
LAYOUTS = {
    "1 partition": (1, 1, None),
    "16": (16, 1, None),
    "16, on 2 ranks": (16, 2, None),
    "16, on 4 ranks": (16, 4, None),
    "16, `dealt_partitions=16`": (16, 1, 16),
}


def partitions(lab: Lab) -> Rows:
    yield "Graph", "Model", *LAYOUTS
    for graph, epochs in EPOCHS.items():
        for model in MODELS:
            figures = []
            for stored, ranks, dealt in LAYOUTS.values():
                keys = {"dimension": 100, "num_epochs": epochs, "dealt_partitions": dealt}
                config = imported(graph, model, stored)
                figures.append(lab.noted(config, (ranks, keys), partial(_mrr, config, ranks, keys)))
            yield graph, f"`{model}`", *figures


def _mrr(config: Path, ranks: int, keys: dict) -> float:
    keys = {**keys, "workers": 1, "validate_every": None, "checkpoint_path": fresh_checkpoint()}
    run(Path.cwd(), "pbg-rs", "launch", config, "--machines", ranks, "-p", *as_overrides(keys))
    return pbg_rs.load("checkpoint").evaluate("valid")["filtered"]["mrr"]

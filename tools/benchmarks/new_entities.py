"""500 entities taken out of FB15k-237 and added back by --new-edges, against retraining.

Both models rank the same edges with the same filter: the test edges of those entities, and apart
from them the other test edges, whose answers the new entities must not crowd out.
"""

from pathlib import Path

import numpy as np
from measuring import Run, run, train

import pbg_rs
from benchmarks.graphs import dataset
from benchmarks.growth import lines_of
from benchmarks.options import Options
from benchmarks.tables import duration, print_header, print_row, ratio
from benchmarks.training import HERE

TAKEN_OUT = 500
MODELS = ("transh", "complex")


def measure(options: Options) -> None:
    one = write_splits(options.seed)
    print_header("Model", "Way", "Whole command", "Their test MRR", "Other test edges")
    for model in MODELS:
        train_new(f"old_{model}", model, options.seed, "old_train")
        retraining = train_new(f"all_{model}", model, options.seed, "old_train", "new_train")
        query = "similar", f"old_{model}/model", one, "--new-edges", "new_train"
        fit = run(HERE, "pbg-rs", *query)

        retrained = pbg_rs.load(f"all_{model}/model")
        grown = pbg_rs.load(f"old_{model}/model").with_entities("new_train")
        theirs = []
        for way, command, loaded in (("Retrain", retraining, retrained), ("Fit", fit, grown)):
            new, old = (loaded.evaluate(split)["filtered"]["mrr"] for split in ("new_test", "test"))
            print_row(f"`{model}`", way, duration(command.seconds), f"{new:.3f}", f"{old:.3f}")
            theirs.append(new)
        share = f"{theirs[1] / theirs[0]:.0%}"
        print_row("", "Ratio", ratio(retraining.seconds, fit.seconds), share, "")


def train_new(folder: str, model: str, seed: int, *files: str) -> Run:
    """With the settings that an import chooses."""
    splits = "--valid", "old_valid", "--test", "old_test", "--train", *files
    run(HERE, "pbg-rs", "import", "--out", folder, "--model", model, "--seed", seed, *splits)
    return train(HERE, f"{folder}/config.py", checkpoint_path=f"{folder}/model")


def write_splits(seed: int) -> str:
    """Write old_SPLIT and new_SPLIT, of the entities with a training edge. Return a new one."""
    graph = dataset("fb15k237")
    splits = {split: lines_of(graph, split) for split in ("train", "valid", "test")}
    trained = {name for line in splits["train"] for name in ends_of(line)}
    chosen = set(np.random.default_rng(seed).choice(sorted(trained), TAKEN_OUT, replace=False))
    for split, lines in splits.items():
        lines = [line for line in lines if trained.issuperset(ends_of(line))]
        for age, is_old in (("old", True), ("new", False)):
            own = (line for line in lines if ends_of(line).isdisjoint(chosen) == is_old)
            Path(f"{age}_{split}").write_text("".join(own))
    return str(min(chosen))


def ends_of(line: str) -> set[str]:
    return set(line.split()[::2])

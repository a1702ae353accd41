"""What the limit term is worth: the paper's two sweeps, and on against off at equal tuning."""

from functools import partial
from pathlib import Path

from pbg_rs.config.parsing import load_config
from pbg_rs.tuning.automatic import tune
from reproduction.lab import Lab, Rows, write_config
from reproduction.papers import GRAPHS, PAPER

WEIGHTS = (0, 0.1, 0.5, 2, 4)
RATIOS = (0.5, 1, 2, 3, 4, 6)

TRIALS = 12
# Both arms start from the model's defaults, on a run that is small enough to repeat.
_ARM = {"dimension": 100, "num_negatives": 32, "batch_size": 8, "anneal": 1, "num_epochs": 10}
_SOFTMAX = {
    **{"dimension": 400, "reciprocal": True, "loss_fn": "softmax", "anneal": 1, "batch_size": 16},
    **{"num_negatives": 64, "frequent_negatives": 0.4, "observed_negatives": 0.2},
}
_LOSSES = {"on": "ranking_limit", "off": "ranking"}


def weight_sweep(lab: Lab) -> Rows:
    config = PAPER / "fb15k_transh_rs.py"
    runs = [lab.figures(config, "valid", limit_weight=weight, num_epochs=300) for weight in WEIGHTS]
    yield "λ", *map(str, WEIGHTS)
    yield "Hits@10", *(run["filtered"]["hits@10"] for run in runs)
    yield "Accuracy", *(run["accuracy"] for run in runs)


def ratio_sweep(lab: Lab) -> Rows:
    yield "γ2/γ1", *map(str, RATIOS)
    config = PAPER / "wn18_transh_rs.py"
    margin = load_config(config).margin
    runs = [lab.figures(config, "valid", limit=ratio * margin) for ratio in RATIOS]
    yield "Hits@10", *(run["filtered"]["hits@10"] for run in runs)


def on_and_off(lab: Lab) -> Rows:
    yield "Graph", "Limit term", "MRR", "Hits@1", "Hits@10", "Accuracy"
    for graph, name in {"fb15k": GRAPHS["fb15k"], "fb15k237": "FB15k-237"}.items():
        for arm, loss in _LOSSES.items():
            config = write_config(f"{graph}_{arm}", "transh", dataset=graph, loss_fn=loss, **_ARM)
            best = lab.noted(config, TRIALS, partial(_tune, config))
            ours = lab.figures(config, **best)
            ranked = (ours["filtered"][key] for key in ("mrr", "hits@1", "hits@10"))
            yield name, arm, *ranked, ours["accuracy"]


def under_softmax(lab: Lab) -> Rows:
    yield "Graph", "λ", "MRR", "Hits@1", "Hits@10", "Accuracy"
    for graph, name, epochs in (("codex_s", "CoDEx-S", 30), ("fb15k237", "FB15k-237", 10)):
        config = write_config(f"{graph}_softmax", "transh", dataset=graph, **_SOFTMAX)
        for weight in (0, 0.1, 0.4):
            ours = lab.figures(config, "valid", limit_weight=weight, num_epochs=epochs)
            ranked = (ours["filtered"][key] for key in ("mrr", "hits@1", "hits@10"))
            yield name, str(weight), *ranked, ours["accuracy"]


def _tune(config: Path) -> dict[str, object]:
    return tune(config, minutes=float("inf"), trials=TRIALS, sample=2000)["settings"]

"""Our own settings: the shipped configs, the defaults, and partitioned runs."""

import os
from functools import partial
from pathlib import Path

from generate_graph import generate
from measuring import CONFIGS, run

import pbg_rs
from pbg_rs.ingest import import_graph
from pbg_rs.models.recipes import model_names
from reproduction.lab import Lab, Rows, as_overrides, fresh_checkpoint, write_config

RANKED = ("mrr", "hits@1", "hits@10")
GRAPHS = ("codex_s", "wn18rr", "fb15k237", "fb15k", "human_genes_core5", "generated")
DIMENSIONS = (32, 100, 400)
LAYOUTS = ((1, 1), (4, 1), (4, 2), (8, 4))  # partitions, ranks
_SHORT_RUN = {"dimension": 100, "sampling": "bern", "anneal": 1, "num_epochs": 30}


def configs(lab: Lab) -> Rows:
    yield "Config", "Seconds", "MRR", "Hits@1", "Hits@10", "Accuracy"
    for config in sorted(CONFIGS.glob("*.py")):
        ours = lab.timed_figures(config)
        ranked = (ours.get("filtered", {}).get(key, "") for key in RANKED)
        yield f"`{config.name}`", round(ours["seconds"]), *ranked, ours["accuracy"]


def defaults(lab: Lab) -> Rows:
    yield "Model", *GRAPHS
    for name in model_names():
        graphs = GRAPHS[: {"transh": None, "complex": 3}.get(name, 1)]  # a large one takes minutes
        figures = [_mrr(lab, graph, name) for graph in graphs]
        yield f"`{name}`", *figures, *[""] * (len(GRAPHS) - len(graphs))


def dimensions(lab: Lab) -> Rows:
    yield "Model", *map(str, DIMENSIONS)
    for name in ("transh", "manifolde_hyperplane"):
        yield f"`{name}`", *(_mrr(lab, "codex_s", name, dimension=size) for size in DIMENSIONS)


def ranks(lab: Lab) -> Rows:
    yield "Partitions, ranks", *(f"{partitions}, {machines}" for partitions, machines in LAYOUTS)
    for model in ("transh", "manifolde_hyperplane"):
        config = write_config(f"ranks_{model}", model, dataset="fb15k237", **_SHORT_RUN)
        figures = (lab.noted(config, each, partial(_launch, config, *each)) for each in LAYOUTS)
        yield f"`{model}`", *figures


def _launch(config: Path, partitions: int, machines: int) -> float:
    keys = {"entities.all.num_partitions": partitions, "checkpoint_path": fresh_checkpoint()}
    run(Path.cwd(), "pbg-rs", "launch", config, "--machines", machines, "-p", *as_overrides(keys))
    return pbg_rs.load("checkpoint").evaluate("valid")["filtered"]["mrr"]


def _mrr(lab: Lab, graph: str, model: str, **overrides: object) -> float:
    folder = Path(f"{graph}_{model}")
    if not folder.exists():
        if graph == "generated":
            files = generate(Path(graph), 20_000, 300_000, 100, held_out=3000)
        else:
            data = Path(os.environ["PBG_RS_DATA"], graph)
            files = {s: next(data.glob(f"{s}.tsv*")) for s in ("train", "valid", "test")}
        import_graph(files["train"], folder, valid=files["valid"], test=files["test"], model=model)
    return lab.figures(folder / "config.py", "test", **overrides)["filtered"]["mrr"]

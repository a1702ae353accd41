"""Our own settings: the shipped configs, and the defaults."""

import os
from pathlib import Path
from typing import Any

from generate_graph import generate
from measuring import CONFIGS

from pbg_rs.ingest import import_graph
from pbg_rs.models.recipes import model_names
from reproduction.lab import Lab, Rows

RANKED = ("mrr", "hits@1", "hits@10")
GRAPHS = ("codex_s", "wn18rr", "fb15k237", "fb15k", "human_genes_core5", "generated")
_DEFAULTS_TRIED_ON = {
    "transh": GRAPHS,
    "complex": GRAPHS[:3],
    "manifolde_hyperplane": ("codex_s", "fb15k"),
}
_AT_SCALE = ("freebase_transh_rs", "human_genes_complex")
DIMENSIONS = (32, 100, 400)


def configs(lab: Lab) -> Rows:
    yield "Config", "Seconds", "MRR", "Hits@1", "Hits@10", "Accuracy"
    for config in sorted(c for c in CONFIGS.glob("*.py") if c.stem not in _AT_SCALE):
        ours = lab.timed_figures(config)
        ranked = (ours.get("filtered", {}).get(key, "") for key in RANKED)
        yield f"`{config.name}`", round(ours["seconds"]), *ranked, ours["accuracy"]


def defaults(lab: Lab) -> Rows:
    yield "Model", *GRAPHS
    for name in model_names():
        graphs = _DEFAULTS_TRIED_ON.get(name, GRAPHS[:1])  # a large one takes minutes
        yield f"`{name}`", *(_mrr(lab, graph, name) if graph in graphs else "" for graph in GRAPHS)


def dimensions(lab: Lab) -> Rows:
    yield "Model", *map(str, DIMENSIONS)
    for name in ("transh", "manifolde_hyperplane"):
        yield f"`{name}`", *(_mrr(lab, "codex_s", name, dimension=size) for size in DIMENSIONS)


def _mrr(lab: Lab, graph: str, model: str, **overrides: object) -> float:
    return lab.figures(imported(graph, model), "test", **overrides)["filtered"]["mrr"]


def imported(graph: str, model: str, partitions: int = 1) -> Path:
    """The config that `pbg-rs import` writes."""
    folder = Path(f"{graph}_{model}_{partitions}")
    if not folder.exists():
        if graph == "generated":
            files = generate(Path(graph), 20_000, 300_000, 100, held_out=3000)
        else:
            data = Path(os.environ["PBG_RS_DATA"], graph)
            files = {s: next(data.glob(f"{s}.tsv*")) for s in ("train", "valid", "test")}
        held_out: dict[str, Any] = {"valid": files["valid"], "test": files["test"]}
        import_graph(files["train"], folder, **held_out, model=model, partitions=partitions)
    return folder / "config.py"

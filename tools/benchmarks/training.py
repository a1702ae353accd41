"""Configs for an imported graph, with pbg_rs or for PBG alone, and how long their epochs take."""

import statistics
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any

from measuring import Run, train, write_config_file

import pbg_rs
from pbg_rs.storage.checkpoint import Checkpoint
from pbg_rs.storage.graph import Graph

HERE = Path()
DIMENSION = 100
# TransE as PBG alone trains it, with the fewest negatives that it can draw: one on each side.
STOCK_TRANSE: dict[str, Any] = {
    "operator": "translation",
    "comparator": "l2",
    "num_batch_negs": 0,
    "num_uniform_negs": 1,
    "hogwild_delay": 0,
}


def write_config(name: str, graph: Graph, operator: str, **settings: Any) -> Path:
    """NAME.py, which trains into the folder NAME. What `settings` omits is the model's default."""
    return write_config_file(name, _settings(graph, operator, settings))


def write_stock_config(name: str, graph: Graph, operator: str, **settings: Any) -> Path:
    """The same for PBG alone, which is told to train on every edge."""
    settings = {"global_emb": False, "eval_fraction": 0, **settings}
    return write_config_file(name, _settings(graph, operator, settings), is_stock=True)


def train_named(name: str, **overrides: object) -> Run:
    return train(HERE, f"{name}.py", checkpoint_path=name, **overrides)


def train_here(config: Path) -> None:
    """In this process, which leaves the kernels compiled for commands too."""
    from pbg_rs.plugin.train import train_config_file  # the first part to train pays for torch

    train_config_file(config)


def median_epoch(checkpoint: str) -> float:
    """In seconds. The first epoch also reads the edges, and is left out."""
    epochs = pairwise(Checkpoint(checkpoint).epochs)
    return statistics.median(later["seconds"] - earlier["seconds"] for earlier, later in epochs)


def extra_seconds(command: Callable[[int], Run], less: int, more: int) -> float:
    """What each unit of work costs between two amounts of it, and so without start-up."""
    short, long = command(less), command(more)
    return (long.seconds - short.seconds) / (more - less)


def _settings(graph: Graph, operator: str, settings: dict[str, Any]) -> dict[str, Any]:
    config = {
        "entity_path": str(graph.folder),
        "edge_paths": [str(graph.split("train"))],
        **pbg_rs.one_entity_type(operator, partitions=len(graph.partitions)),
        "dimension": DIMENSION,
        **settings,
    }
    if not config["dynamic_relations"]:
        [entry] = config["relations"]
        config["relations"] = [entry | {"name": relation.name} for relation in graph.relations]
    return config

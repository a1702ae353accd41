"""The facts that `pbg-rs info` prints."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pbg_rs.machine import free_disk
from pbg_rs.resources import DEALT, ResourceEstimate
from pbg_rs.storage.checkpoint import Checkpoint
from pbg_rs.storage.graph import Graph


def describe_run(
    config: Mapping[str, Any], graph: Graph, edge_folders: list[Path], folder: Path, dealt: int = 0
) -> dict[str, Any]:
    sizes = [sum(graph.bucket_size(edges, b) for edges in edge_folders) for b in graph.buckets]
    needs = ResourceEstimate(config, graph, sizes, dealt)
    facts = {
        "model": "/".join(dict.fromkeys(relation["operator"] for relation in config["relations"])),
        **{key: config[key] for key in ("dimension", "comparator", "loss_fn", "num_epochs")},
        "graph": str(graph.folder),
        "entities": {name: graph.entity_count(name) for name in graph.counts},
        "relations": len(graph.relations),
        "training_edges": sum(sizes),
        "partitions": needs.partitions,
        "dealt_partitions": needs.dealt,
        "machines": config["num_machines"],
        "checkpoint_bytes": needs.checkpoint,
        "memory_bytes": {"needed": needs.memory, "free": needs.free},
        "disk_bytes": {"needed": needs.disk, "free": free_disk(folder)},
        "shared_memory_bytes": {"needed": 0},
    }
    if needs.memory > needs.free:
        facts["partitions_that_fit"] = needs.partitions_that_fit()
    return facts


def describe_checkpoint(folder: Path) -> dict[str, Any]:
    checkpoint = Checkpoint(folder)
    edge_folders = checkpoint.training_folders
    dealt = int(checkpoint.model_file.attributes.get(DEALT, 0))
    facts = describe_run(checkpoint.config, checkpoint.graph, edge_folders, folder, dealt)
    epochs = checkpoint.version / (checkpoint.chunks * len(edge_folders))
    facts |= {"version": checkpoint.version, "epochs_trained": epochs}
    for record in checkpoint.epochs:
        if record["version"] == checkpoint.version:
            facts |= {key: record[key] for key in ("loss", "valid") if key in record}
    return facts

"""The graphs that parts run on: generated ones, and benchmark ones."""

from pathlib import Path
from typing import Any, NamedTuple

from generate_graph import generate

from pbg_rs.ingest import import_graph
from pbg_rs.ingest.datasets import ensure_dataset
from pbg_rs.storage.edges import Edges
from pbg_rs.storage.files import read_manifest
from pbg_rs.storage.graph import MANIFEST, Graph


class Size(NamedTuple):
    entities: int
    edges: int
    relations: int = 200
    held_out: int = 2000  # in valid, and in test

    def scaled(self, factor: float) -> Size:
        return self._replace(entities=int(factor * self.entities), edges=int(factor * self.edges))

    def __str__(self) -> str:
        return f"{self.entities:,} entities, {self.edges:,} edges and {self.relations:,} relations"


def generated(folder: Path, size: Size, seed: int, partitions: int = 1, hubs: int = 0) -> Graph:
    files = generate(folder / "files", *size, seed=seed, hubs=hubs)
    splits: dict[str, Any] = dict(files)
    import_graph(out=folder, partitions=partitions, seed=seed, **splits)
    return open_graph(folder / "graph")


def dataset(name: str) -> Graph:
    """Imported where a config that names it looks for it."""
    ensure_dataset(name, Path("data", name), partitions=1)
    return open_graph(Path("data", name))


def open_graph(folder: Path) -> Graph:
    return Graph(folder.resolve(), read_manifest(folder / MANIFEST)["layout"])


def edge_count(graph: Graph, split: str = "train") -> int:
    return graph.edge_count(graph.split(split))


def edges_of(graph: Graph, split: str = "train") -> Edges:
    return Edges.concatenate(graph.stream_edges(graph.split(split)))

"""Sample edges, and an import read back through the readers that training uses."""

import math
import random
import runpy

import h5py
import pyarrow as pa

from pbg_rs.ingest.tables import stream_table
from pbg_rs.sides import LHS, RHS
from pbg_rs.storage.graph import Graph

EDGES = [
    ("Ada Lovelace", "knows", "007"),
    ("007", "knows", "nan"),
    ("nan", "lives in", "Zürich"),
    ("Ada Lovelace", "lives in", "NULL"),
]


def text(rows, separator="\t", end="\n"):
    return "".join(separator.join(row) + end for row in rows)


def table(rows, names=("head", "relation", "tail")):
    return pa.table([*map(list, zip(*rows, strict=True))], names=list(names))


def random_edges(count, entities, seed=0):
    draw = random.Random(seed).randrange
    return sorted(
        {(f"e{draw(entities)}", f"r{draw(5)}", f"e{draw(entities)}") for _ in range(count)}
    )


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


class Imported:
    def __init__(self, folder, summary):
        self.folder, self.summary = folder, summary
        self.dropped = summary["rows"]["dropped"]
        self.config = runpy.run_path(str(folder / "config.py"))["get_torchbiggraph_config"]()
        self.graph = Graph(folder / "graph", self.config)

    def names(self, entity_type="all"):
        partitions = range(len(self.graph.counts[entity_type]))
        return [name for part in partitions for name in self.graph.names(entity_type, part)]

    def edges(self, split="train"):
        return sorted(self._stored(split))

    def weights(self):
        """By head and tail, read with nothing of ours."""
        weights = []
        for lhs, rhs in self.graph.buckets:
            with h5py.File(self.graph.folder / "train" / f"edges_{lhs}_{rhs}.h5") as file:
                weights += file["weight"][()].tolist()
        return dict(zip((edge[::2] for edge in self._stored("train")), weights, strict=True))

    def _stored(self, split):
        names = {entity_type: self.names(entity_type) for entity_type in self.graph.counts}
        for edges in self.graph.stream_edges(self.graph.folder / split):
            for lhs, rel, rhs in zip(*edges, strict=True):
                name, types = self.graph.relations[rel]
                yield names[types[LHS]][lhs], name, names[types[RHS]][rhs]


def read_table(item, roles, **options):
    [rows] = stream_table(item, roles, math.inf, **options)
    return rows

"""The few figures of a graph from which its settings are chosen."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from pbg_rs.sides import LHS, RHS
from pbg_rs.storage.graph import Graph

_SAMPLED_EDGES = 200_000


class Traits(NamedTuple):
    entities: int
    edges: int
    # The share of edges whose two ends another edge joins too, as with inverse and symmetric
    # relations. Where it is high, the best model is one that remembers; elsewhere, one that blurs.
    echo: float
    has_dynamic_relations: bool

    @classmethod
    def of(cls, graph: Graph, folder: Path, edges: int) -> Traits:
        return cls(graph.entity_total, edges, _echo(graph, folder), graph.dynamic)

    @property
    def density(self) -> float:
        return self.edges / max(self.entities, 1)


def _echo(graph: Graph, folder: Path) -> float:
    """From a sample of the pairs in the first bucket, which holds all the edges of its pairs."""
    bucket = graph.buckets[0]
    step = 1 + graph.bucket_size(folder, bucket) // _SAMPLED_EDGES
    pairs = [np.empty((2, 0), np.int64)]
    for edges in graph.bucket_pieces(folder, bucket):
        edges = edges.take((edges.lhs + edges.rhs) % step == 0)
        ends = [graph.type_ids[s][edges.rel] << 32 | edges.entities(s) for s in (LHS, RHS)]
        pairs.append(np.sort(ends, axis=0))
    low, high = np.concatenate(pairs, axis=1)
    _, counts = np.unique(low * 0x9E3779B97F4A7C1 + high, return_counts=True)
    return int(counts[counts > 1].sum()) / max(int(counts.sum()), 1)

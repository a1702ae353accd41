"""Slices of the entities, which each pass deals into partitions anew.

An edge meets only the negatives in its bucket's two partitions. If those never changed, it would
never meet most of its hard negatives.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pbg_rs.sides import LHS, RHS
from pbg_rs.storage.edges import Bucket
from pbg_rs.storage.graph import Graph

Slice = tuple[int, int]  # an entity type's id, and the slice's number

_SLICES_IN_A_PARTITION = 4  # at least; more give no better embeddings


class Hands(NamedTuple):
    """The numbers of the slices on each side of a bucket."""

    lhs: tuple[int, ...]
    rhs: tuple[int, ...]


class Slices:
    """Each stored partition is cut into `per_partition` runs of entities.

    A type that has no partitions is not cut: it is whole in every bucket.
    """

    def __init__(self, graph: Graph, dealt: int, seed: int) -> None:
        self._graph, self._dealt, self._seed = graph, dealt, seed
        stored = max(map(len, graph.counts.values()))
        self.per_partition = math.ceil(_SLICES_IN_A_PARTITION * dealt / stored) if dealt > 1 else 1
        self.count = stored * self.per_partition
        self.is_cut = np.array([len(counts) > 1 for counts in graph.counts.values()])
        self.grid = tuple(dealt if last else 1 for last in graph.buckets[-1])

        sizes = np.zeros((len(graph.counts), stored, 1), np.int64)
        for type_id, counts in enumerate(graph.counts.values()):
            sizes[type_id, :, 0] = counts if len(counts) > 1 else 0
        cuts = -(-sizes * np.arange(self.per_partition + 1) // self.per_partition)
        self.sizes = np.diff(cuts).reshape(len(sizes), -1)  # [type, slice]
        self.starts = self.sizes.cumsum(axis=1) - self.sizes  # the indexes of their first entities

    def of_partition(self, type_id: int, partition: int) -> list[Slice]:
        first, count = partition * self.per_partition, self.per_partition * self.is_cut[type_id]
        return [(type_id, number) for number in range(first, first + count)]

    def within_partition(self, ids: np.ndarray, partition_sizes: np.ndarray) -> np.ndarray:
        """Which of their stored partitions' slices hold some entities."""
        return ids * self.per_partition // partition_sizes

    def hands(self, version: int, bucket: Bucket) -> Hands:
        """The same in every run with this seed, and on every rank."""
        deck = np.random.default_rng([self._seed, version]).permutation(self.count)
        lhs, rhs = (np.sort(deck[bucket[side] :: self.grid[side]]) for side in (LHS, RHS))
        return Hands(tuple(lhs.tolist()), tuple(rhs.tolist()))

    def needed_by(self, buckets: Iterable[Hands]) -> set[Slice]:
        return {
            (type_id, number)
            for hands in buckets
            for side in (LHS, RHS)
            for type_id in self._graph.types_on[side]
            for number in (hands[side] if self.is_cut[type_id] else ())
        }

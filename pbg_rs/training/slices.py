"""Slices of the entities, which each pass deals into partitions anew.

An edge meets only the negatives in its bucket's two partitions. If those never changed, it would
never meet most of its hard negatives.

A dealt *bucket* (i, j), for i < j, is the edges that join those two partitions in either direction,
and a share of the edges within each. Its negatives come from both. If only one side of the graph
has partitions, a bucket is one partition's edges.
"""

import math
from typing import NamedTuple

import numpy as np

from pbg_rs.sides import LHS, RHS
from pbg_rs.storage.edges import Bucket
from pbg_rs.storage.graph import Graph

Slice = tuple[int, int]  # an entity type's id, and the slice's number

_SLICES_IN_A_PARTITION = 8  # at least


class Hand(NamedTuple):
    """What a deal gives to one bucket."""

    lhs: list[int]  # the numbers of the slices on that side
    rhs: list[int]
    # [lhs, rhs]: from which fraction and up to which it trains the edges between two slices
    shares: np.ndarray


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
        self.grid = tuple(dealt if side in graph.partitioned_sides else 1 for side in (LHS, RHS))
        self._has_pairs = min(self.grid) > 1
        self.buckets = [b for b in np.ndindex(self.grid) if b[LHS] < b[RHS] or not self._has_pairs]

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

    def deal(self, version: int, bucket: Bucket) -> Hand:
        """The same in every run with this seed, and on every rank."""
        deck = np.random.default_rng([self._seed, version]).permutation(self.count)
        if not self._has_pairs:
            lhs, rhs = (np.flatnonzero(deck % self.grid[s] == bucket[s]) for s in (LHS, RHS))
            return Hand(lhs.tolist(), rhs.tolist(), np.tile([0.0, 1.0], (len(lhs), len(rhs), 1)))
        partitions = deck % self._dealt
        held = np.flatnonzero(np.isin(partitions, bucket))
        own = partitions[held]
        # A partition is paired with each of the others, and takes them in their order.
        first, second = bucket
        turn = np.where(own == first, second - 1, first)
        share = np.stack([turn, turn + 1], axis=1) / (self._dealt - 1)
        is_within = (own[:, None] == own)[..., None]
        return Hand(held.tolist(), held.tolist(), np.where(is_within, share, (0, 1)))

    def needed_by(self, hand: Hand) -> set[Slice]:
        return {
            (type_id, number)
            for side, numbers in ((LHS, hand.lhs), (RHS, hand.rhs))
            for type_id in self._graph.types_on[side]
            for number in (numbers if self.is_cut[type_id] else ())
        }

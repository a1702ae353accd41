"""The answers to some queries that the graph already holds."""

import functools
import itertools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pbg_rs.sides import RHS
from pbg_rs.storage.cardinality import distinct
from pbg_rs.storage.edges import ENTITY_BITS, ENTITY_MASK, Edges
from pbg_rs.storage.graph import Graph

_SIEVE_SIZE = 2**22 - 3  # a prime
_MOST_RELATIONS_HELD, _MOST_EDGES_HELD = 8, 2**23  # 64 MB for each


class KnownAnswers(NamedTuple):
    spans: np.ndarray  # [query]: start and stop in `entities`
    entities: np.ndarray  # distinct and ascending within a span

    def pairs(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each answer to these queries, after the place of its query among them."""
        return in_spans(self.entities, *self.spans[queries].T)


class Places:
    """Where each number from 0 on occurs in an array."""

    def __init__(self, numbers: np.ndarray, count: int = 0) -> None:
        self._places = np.argsort(numbers)
        self._bounds = np.cumsum(np.r_[0, np.bincount(numbers, minlength=count)])

    @property
    def firsts(self) -> np.ndarray:
        """One place for each number, if all occur."""
        return self._places[self._bounds[:-1]]

    def __call__(self, numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each place of these numbers, after the place of its number among them."""
        return in_spans(self._places, self._bounds[numbers], self._bounds[numbers + 1])


def in_spans(
    values: np.ndarray, starts: np.ndarray, stops: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The values in each span, after the number of their span."""
    spans = np.repeat(np.arange(len(starts)), stops - starts)
    return spans, values[np.arange(len(spans)) + (stops - np.cumsum(stops - starts))[spans]]


def known_answers(
    graph: Graph, folders: Iterable[Path], queries: Edges, side: int, more: Edges | None = None
) -> KnownAnswers:
    """For each query, the entities on `side` that make it an edge of the folders or of `more`."""
    slots, pairs = _find_answers(graph, folders, queries, side, more)
    spans = np.searchsorted(pairs >> ENTITY_BITS, np.stack([slots, slots + 1], axis=1))
    return KnownAnswers(spans, pairs & ENTITY_MASK)


class KnownEdges:
    """`known_answers`, for a model that is asked about one relation again and again. From the
    second time, that relation's edges are held in order, and no longer read."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._asked = graph, set[tuple]()
        self._held = functools.lru_cache(_MOST_RELATIONS_HELD)(self._read)

    def answers(self, folders: Sequence[Path], queries: Edges, side: int) -> KnownAnswers:
        relations, pairs = np.unique(queries.rel).tolist(), None
        if len(relations) == 1:
            key = tuple(folders), relations[0], side
            pairs = self._held(*key) if key in self._asked else None
            self._asked.add(key)
        if pairs is None:
            return known_answers(self._graph, folders, queries, side)
        given, slots = np.unique(queries.entities(1 - side).astype(np.uint64), return_inverse=True)
        starts, stops = np.searchsorted(pairs, [given << 32, given + 1 << 32])
        ends = np.cumsum(stops - starts)
        entities = in_spans(pairs, starts, stops)[1].astype(np.uint32).astype(np.int64)
        return KnownAnswers(np.stack([ends - (stops - starts), ends], axis=1)[slots], entities)

    def _read(self, folders: Sequence[Path], relation: int, side: int) -> np.ndarray | None:
        """Each edge as a number, its answer in the low half. None if they are too many."""
        pieces, count = [np.empty(0, np.uint64)], 0
        for edges in self._graph.stream_pieces(folders, self._graph.buckets):
            own = edges.take(np.flatnonzero(edges.rel == relation))
            pieces.append((own.entities(1 - side) << 32 | own.entities(side)).view(np.uint64))
            if (count := count + own.size) > _MOST_EDGES_HELD:
                return None
        return distinct(np.concatenate(pieces))


def are_edges(graph: Graph, folders: Iterable[Path], triples: Edges) -> np.ndarray:
    """Whether each triple is an edge of the folders."""
    slots, pairs = _find_answers(graph, folders, triples, RHS)
    wanted = slots << ENTITY_BITS | triples.rhs
    return np.searchsorted(pairs, wanted) < np.searchsorted(pairs, wanted + 1)


def _find_answers(
    graph: Graph, folders: Iterable[Path], queries: Edges, side: int, more: Edges | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """A slot for each query, which equal ones share; and each (slot, answer) as a number, sorted.

    Buckets are streamed, so memory follows the answers and not the graph.
    """
    given = 1 - side
    keys, slot_of_query = np.unique(queries.keys(given), return_inverse=True)
    # Rules out most edges far faster than a binary search would.
    sieve = np.zeros(_SIEVE_SIZE, bool)
    sieve[keys % _SIEVE_SIZE] = True
    partitions = _partitions_of(graph, queries, given)
    buckets = [bucket for bucket in graph.buckets if bucket[given] in partitions]
    is_asked = np.bincount(queries.rel, minlength=len(graph.relations)) > 0

    def answers_in(edges: Edges) -> np.ndarray:
        edges = edges.take(np.flatnonzero(sieve[edges.keys(given) % _SIEVE_SIZE]))
        edge_keys = edges.keys(given)
        slots = np.minimum(np.searchsorted(keys, edge_keys), len(keys) - 1)
        return (slots << ENTITY_BITS | edges.entities(side))[keys[slots] == edge_keys]

    found = [
        answers_in(graph.by_index(bucket, edges.take(np.flatnonzero(is_asked[edges.rel]))))
        for folder, bucket in itertools.product(folders, buckets)
        for edges in graph.bucket_pieces(folder, bucket)
    ]
    found.append(keys[:0] if more is None else answers_in(more))
    return slot_of_query, distinct(np.concatenate(found))


def _partitions_of(graph: Graph, queries: Edges, side: int) -> set[int]:
    """The bucket rows or columns that can hold edges at the queries' entities."""
    partitions: set[int] = set()
    for type_id, (kind, counts) in enumerate(graph.counts.items()):
        indexes = queries.entities(side)[graph.type_ids[side][queries.rel] == type_id]
        if len(indexes) and len(counts) == 1:
            return {bucket[side] for bucket in graph.buckets}
        partitions.update(graph.partition_of(kind, indexes).tolist())
    return partitions

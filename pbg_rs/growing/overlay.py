"""A graph and a checkpoint with something added in memory. Their files stay as they are."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pbg_rs.errors import UserError
from pbg_rs.inference.trained import group_by
from pbg_rs.sides import LHS, RHS
from pbg_rs.storage.checkpoint import Checkpoint
from pbg_rs.storage.edges import Bucket, Edges
from pbg_rs.storage.graph import Graph
from pbg_rs.storage.untrained import Untrained

_ROWS_AT_ONCE = 2**15


class Rows(NamedTuple):
    """Some entities of one type."""

    indexes: np.ndarray  # ascending
    vectors: np.ndarray


class GrownGraph(Graph):
    """New names end the last partition of their type, so old entities keep their indexes.

    New edges are read like those of a folder, `new_folder`, which is on no disk.
    """

    def __init__(self, old: Graph, names: Mapping[str, Sequence[str]]) -> None:
        vars(self).update(vars(old))
        self.old, self._new_names = old, names
        self.counts = {
            kind: [*counts[:-1], counts[-1] + len(names[kind])]
            for kind, counts in old.counts.items()
        }
        self.offsets = {kind: np.cumsum([0, *counts]) for kind, counts in self.counts.items()}
        self.new_folder: Path = getattr(old, "new_folder", old.folder) / "new edges"
        self._new_buckets: dict[Bucket, Edges] = {}

    def set_new_edges(self, edges: Edges) -> None:
        parts, ids = np.zeros((2, 2, edges.size), np.int64)
        for side in (LHS, RHS):
            for type_id, (kind, offsets) in enumerate(self.offsets.items()):
                rows = self.type_ids[side][edges.rel] == type_id
                indexes = edges.entities(side)[rows]
                parts[side, rows] = self.partition_of(kind, indexes)
                ids[side, rows] = indexes - offsets[parts[side, rows]]
        inside, columns = Edges(ids[LHS], edges.rel, ids[RHS]), self.buckets[-1][RHS] + 1
        self._new_buckets = {
            divmod(bucket, columns): inside.take(rows)
            for bucket, rows in group_by(parts[LHS] * columns + parts[RHS])
        }

    def names(self, entity_type: str, partition: int) -> list[str]:
        is_last = partition == len(self.counts[entity_type]) - 1
        new = self._new_names[entity_type] if is_last else ()
        return [*self.old.names(entity_type, partition), *new]

    def require_relation_names(self) -> None:
        self.old.require_relation_names()

    def has_edges_in(self, folder: Path) -> bool:
        return folder == self.new_folder or self.old.has_edges_in(folder)

    def bucket_size(self, folder: Path, bucket: Bucket) -> int:
        if folder != self.new_folder:
            return self.old.bucket_size(folder, bucket)
        return self._new_buckets[bucket].size if bucket in self._new_buckets else 0

    def bucket_edges(self, folder: Path, bucket: Bucket, chunk: int = 0, chunks: int = 1) -> Edges:
        if folder != self.new_folder:
            return self.old.bucket_edges(folder, bucket, chunk, chunks)
        held = self._new_buckets.get(bucket, Edges.concatenate([]))
        return held.take(np.arange(chunk, held.size, chunks))  # a copy, for the caller to change


class GrownCheckpoint(Checkpoint):
    """`fitted` has vectors for new entities, and for old ones that were untrained."""

    def __init__(self, old: Checkpoint, graph: GrownGraph, fitted: Mapping[str, Rows]) -> None:
        vars(self).update(vars(old))
        self._old, self._fitted = old, fitted
        self._data = graph, [*old.training_folders, graph.new_folder]
        lacking = unlearned(old, graph).entities
        self.untrained = Untrained(
            {kind: np.setdiff1d(lacking[kind], rows.indexes) for kind, rows in fitted.items()},
            old.untrained.relations,
        )
        digest = hashlib.sha256(repr(old.identity).encode())
        for rows in fitted.values():
            digest.update(rows.vectors.tobytes())
        self.identity: dict[str, Any] = old.identity | {"run": digest.hexdigest()[:32]}

    def has_identity(self, recorded: Mapping[str, Any]) -> bool:
        if recorded != self.identity:
            raise UserError("An index lacks the new entities. Use either it or new edges.")
        return True

    @property
    def epochs(self) -> list[dict[str, Any]]:
        return self._old.epochs

    def stream(self, entity_type: str) -> Iterator[tuple[int, np.ndarray]]:
        indexes = self._fitted[entity_type].indexes
        for first, vectors in self._old.stream(entity_type):
            for start in range(0, len(vectors), _ROWS_AT_ONCE):
                block = vectors[start : start + _ROWS_AT_ONCE]
                span = first + start, first + start + len(block)
                if np.diff(np.searchsorted(indexes, span)):
                    block = self.vectors(entity_type, np.arange(*span), release=False)
                yield span[0], block
        span = self._old.graph.entity_count(entity_type), self.graph.entity_count(entity_type)
        if span[0] < span[1]:
            yield span[0], self.vectors(entity_type, np.arange(*span))

    def vectors(self, entity_type: str, indexes: np.ndarray, release: bool = True) -> np.ndarray:
        fitted, count = self._fitted[entity_type], self._old.graph.entity_count(entity_type)
        vectors = self._old.vectors(entity_type, indexes.clip(max=count - 1), release)
        vectors[indexes >= count] = 1  # for those that stay untrained: any model can score it
        is_fitted = np.isin(indexes, fitted.indexes)
        vectors[is_fitted] = fitted.vectors[np.searchsorted(fitted.indexes, indexes[is_fitted])]
        return vectors


def unlearned(old: Checkpoint, graph: Graph) -> Untrained:
    """The names of a grown graph that the checkpoint has learned nothing about."""
    entities = {
        kind: np.r_[untrained, old.graph.entity_count(kind) : graph.entity_count(kind)]
        for kind, untrained in old.untrained.entities.items()
    }
    return Untrained(entities, old.untrained.relations)

"""Between names and numbers in Arrow columns, with no Python object for each row."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pbg_rs.inference.names import Names
from pbg_rs.inference.spelling import Spelling
from pbg_rs.storage.edges import Edges


class ArrowSpelling(Spelling):
    def choices(self, options: Sequence[Any], codes: np.ndarray) -> pa.Array:
        return pa.array(options, pa.string()).take(codes)

    def _entity_names(self, type_ids: np.ndarray, indexes: np.ndarray) -> pa.Array:
        return self.names.arrow.take(self.graph.type_starts[type_ids] + indexes).cast(pa.string())


def plain_edges(names: Names, table: pa.Table) -> Edges:
    """The rows that give a triple by its exact names, and can mean no other.

    Any other row gets the relation -1, and is left to `Names.triples`.
    """
    graph, found = names.graph, np.full((3, len(table)), -1)
    coded = table["relation"].combine_chunks().dictionary_encode()
    meant = [names.relations_named.get(text, []) for text in coded.dictionary.to_pylist()]
    codes, meanings = coded.indices.to_numpy(), np.zeros(len(table), np.int32)
    # A name is one relation for each pair of types that it joins.
    for attempt in range(max(map(len, meant), default=0)):
        numbers = np.array([own[attempt] if attempt < len(own) else -1 for own in meant])
        type_ids = np.where(numbers >= 0, graph.type_ids[:, numbers], -1).astype(np.int32)
        relations, type_ids = numbers.take(codes), type_ids.take(codes, axis=1)
        lhs, rhs = _indexes(names, table, type_ids)
        fits = (lhs >= 0) & (rhs >= 0)
        for column, values in zip(found, (lhs, relations, rhs), strict=True):
            np.copyto(column, values, where=fits)
        meanings += fits
    found[1, meanings > 1] = -1
    return Edges(*found)


def _indexes(names: Names, table: pa.Table, type_ids: np.ndarray) -> np.ndarray:
    """[side, row]: the index of that name among the entities of that type, or -1."""
    firsts, types = names.graph.type_starts, list(names.graph.counts)
    for its_types, role in zip(type_ids, ("head_type", "tail_type"), strict=True):
        if role in table.column_names and not names.graph.dynamic:
            spelled = np.array([*map(types.index, names.types.values()), -1])
            its_types[spelled[_places(table[role], pa.array(names.types.keys()))] != its_types] = -1
    ends = pa.chunked_array([*table["head"].chunks, *table["tail"].chunks], pa.string())
    indexes, type_ids = np.full(len(ends), -1, np.int32), type_ids.ravel()
    for type_id in np.flatnonzero(np.bincount(type_ids + 1)[1:]):
        rows = type_ids == type_id
        asked = ends if rows.all() else ends.filter(rows)
        indexes[rows] = _places(asked, names.arrow[firsts[type_id] : firsts[type_id + 1]])
    return indexes.reshape(2, -1)


def _places(texts: pa.ChunkedArray, among: pa.Array) -> np.ndarray:
    return pc.index_in(texts, among).fill_null(-1).to_numpy()

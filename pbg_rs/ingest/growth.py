"""An earlier import, as the start of a larger one."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from operator import itemgetter
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from pbg_rs.errors import UserError
from pbg_rs.ingest.columns import END_TYPES, ENDS
from pbg_rs.ingest.naming import Pair
from pbg_rs.ingest.numbering import ORDINAL_BITS, EntityType
from pbg_rs.ingest.options import ReadOptions
from pbg_rs.ingest.workspace import insert
from pbg_rs.sides import LHS, RHS
from pbg_rs.storage.edges import Bucket
from pbg_rs.storage.files import read_manifest
from pbg_rs.storage.graph import MANIFEST, Graph

_CHUNK_EDGES = 2**20


def type_flags(options: ReadOptions) -> dict[str, Any]:
    """What a manifest keeps for `EarlierGraph.recall`."""
    columns = {role: column for role, column in options.columns.items() if role in END_TYPES}
    return {"type_prefix": options.type_prefix, "columns": columns}


class NoGraph:
    """What a first import starts from."""

    types: Sequence[EntityType] = ()
    relations: Sequence[tuple[str, Pair]] = ()  # with the names of their types
    headed_types: Mapping[Pair, Pair] = {}  # by the headings of the ends
    is_weighted = False

    def recall(self, options: ReadOptions) -> ReadOptions:
        """The options, with the earlier flags for types unless they have their own."""
        return options

    def load(self, db: duckdb.DuckDBPyConnection, typed: bool) -> None:
        """Fill `entities`, `relations` and `edges`, under the ids that they had."""


class EarlierGraph(NoGraph):
    def __init__(self, folder: Path) -> None:
        manifest = read_manifest(folder / MANIFEST)
        self._graph = Graph(folder, manifest["layout"])
        self.is_weighted = manifest.get("weighted", False)
        self.types = [EntityType(**fields) for fields in manifest["entity_types"]]
        self.relations = [
            (name, (self.types[lhs].name, self.types[rhs].name))
            for name, lhs, rhs in manifest["relation_types"]
        ]
        ends, types = itemgetter(*ENDS), itemgetter(*END_TYPES)
        self.headed_types = {
            ends(source["columns"]): types(source["first_edge"])
            for source in manifest["sources"]
            if "head_type" in source.get("first_edge", {}) and "head_type" not in source["columns"]
        }

    def recall(self, options: ReadOptions) -> ReadOptions:
        if options.head_type or any(type_flags(options).values()):
            return options
        flags = self._graph.manifest.get("type_flags") or self._infer_flags()
        columns = {**options.columns, **flags["columns"]}
        return dataclasses.replace(options, type_prefix=flags["type_prefix"], columns=columns)

    def _infer_flags(self) -> dict[str, Any]:
        """0.1.0 did not record them. Types that came from no column came from a prefix."""
        kind, prefix = self.types[0], None
        if kind.name and "head_type" not in self._graph.manifest["sources"][0]["columns"]:
            rest = self._graph.names(kind.key, 0)[0].removeprefix(kind.name)
            prefix = rest[: len(rest) - len(rest.lstrip(rest[0]))]
        return {"type_prefix": prefix, "columns": {}}

    def load(self, db: duckdb.DuckDBPyConnection, typed: bool) -> None:
        if typed == self._graph.dynamic:
            old, new = ("no", "have") if typed else ("its own", "have no")
            flags = (
                "--type-columns none" if typed else "--head-type and --tail-type, or --type-columns"
            )
            raise UserError(
                f"{self._graph.folder} has {old} entity types and the new edges {new} types. "
                f"Import with {flags}."
            )
        for place, kind in enumerate(self.types):
            for partition in range(kind.partitions):
                names = self._graph.names(kind.key, partition)
                ids = (place << ORDINAL_BITS) + np.arange(partition, kind.size, kind.partitions)
                entities = {"type": pa.repeat(kind.name, len(ids)), "name": names, "id": ids}
                insert(db, "entities", entities)
        rows = [(name, *types, number) for number, (name, types) in enumerate(self.relations)]
        columns = zip(db.table("relations").columns, zip(*rows, strict=True), strict=True)
        insert(db, "relations", dict(columns))
        folders = [*self._graph.splits.values(), *self._graph.false_splits.values()]
        for folder, bucket in itertools.product(folders, self._graph.buckets):
            chunks = -(-self._graph.bucket_size(folder, bucket) // _CHUNK_EDGES)
            for chunk in range(chunks):
                lhs, rel, rhs = self._graph.bucket_edges(folder, bucket, chunk, chunks)
                weights = self._graph.bucket_weights(folder, bucket, chunk, chunks)
                edges = {
                    "folder": pa.repeat(folder.name, len(rel)),
                    "lhs": self._ids(lhs, rel, bucket, LHS),
                    "rel": rel,
                    "rhs": self._ids(rhs, rel, bucket, RHS),
                    "weight": np.ones(len(rel)) if weights is None else weights,
                }
                insert(db, "edges", edges)

    def _ids(self, offsets: np.ndarray, rel: np.ndarray, bucket: Bucket, side: int) -> np.ndarray:
        places = self._graph.type_ids[side][rel]
        partitions = np.array([kind.partitions for kind in self.types])[places]
        return (places << ORDINAL_BITS) + offsets * partitions + bucket[side] % partitions

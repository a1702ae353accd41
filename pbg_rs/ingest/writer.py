"""The numbered graph to PBG's files, a batch at a time."""

import hashlib
import itertools
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import duckdb
import numpy as np

from pbg_rs.ingest.numbering import ORDINAL_BITS, ORDINAL_MASK, EntityType, RelationType
from pbg_rs.storage.edges import WEIGHT, Edges, bucket_file
from pbg_rs.storage.files import writing
from pbg_rs.storage.graph import RELATION_COUNT, RELATION_NAMES, count_file, names_file
from pbg_rs.storage.hdf5 import create_hdf5

_BATCH_ROWS = 2**18


class GraphWriter:
    """Writes a graph folder, and fingerprints all that it writes."""

    def __init__(
        self,
        db: duckdb.DuckDBPyConnection,
        folder: Path,
        types: Sequence[EntityType],
        relations: Sequence[RelationType],
        weighted: bool,
    ) -> None:
        self._db, self._folder, self._types, self._relations = db, folder, types, relations
        self._weight = [WEIGHT] if weighted else []
        self._digest = hashlib.sha256(json.dumps([types, relations]).encode())
        self._partitions = [kind.partitions for kind in types]

    @property
    def fingerprint(self) -> str:
        return self._digest.hexdigest()

    def write_names(self) -> None:
        (self._folder / RELATION_COUNT).write_text(f"{len(self._relations)}\n")
        (self._folder / RELATION_NAMES).write_text(json.dumps([r.name for r in self._relations]))
        names = _Stream(
            self._db,
            f"""SELECT name FROM entities
            ORDER BY id >> {ORDINAL_BITS}, {self._ordinal("id")} % {self._parts("id")}, id""",
        )
        for kind in self._types:
            for partition in range(kind.partitions):
                count = len(range(partition, kind.size, kind.partitions))
                count_file(self._folder, kind.key, partition).write_text(f"{count}\n")
                path = names_file(self._folder, kind.key, partition)
                with writing(path), path.open("wb") as file:
                    opening = "["
                    for (batch,) in names.take(count):
                        text = (opening + json.dumps(batch.tolist())[1:-1]).encode()
                        file.write(text)
                        self._digest.update(text)
                        opening = ", "
                    file.write(b"]\n")

    def write_edges(self, name: str) -> None:
        """Write every bucket of one folder of `edges`, shuffled."""
        rows = max(self._partitions[relation.lhs] for relation in self._relations)
        columns = max(self._partitions[relation.rhs] for relation in self._relations)
        placed = f"""
            SELECT scramble(lhs, rhs, rel)::INTEGER AS draw,
                ({self._bucket_side("lhs", rows, "draw")} * {columns}
                    + {self._bucket_side("rhs", columns, f"draw // {rows}")})::INTEGER AS bucket,
                ({self._ordinal("lhs")} // {self._parts("lhs")})::UINTEGER AS lhs_offset,
                rel,
                ({self._ordinal("rhs")} // {self._parts("rhs")})::UINTEGER AS rhs_offset,
                weight
            FROM edges WHERE folder = '{name}'"""
        sizes = dict(self._db.sql(f"SELECT bucket, count(*) FROM ({placed}) GROUP BY 1").fetchall())
        fields = ", ".join(["lhs_offset", "rel", "rhs_offset", *self._weight])
        edges = _Stream(
            self._db, f"SELECT {fields} FROM ({placed}) ORDER BY bucket, draw, {fields}"
        )
        (self._folder / name).mkdir()
        for number, bucket in enumerate(itertools.product(range(rows), range(columns))):
            size = sizes.get(number, 0)
            self._digest.update(f"{name} {bucket} {size}".encode())
            self._write_bucket(bucket_file(self._folder / name, bucket), size, edges.take(size))

    def _write_bucket(self, path: Path, size: int, batches: Iterator[list[np.ndarray]]) -> None:
        with create_hdf5(path) as file:
            columns = [file.create_dataset(name, (size,), np.int64) for name in Edges._fields]
            columns += [file.create_dataset(name, (size,), np.float32) for name in self._weight]
            start = 0
            for batch in batches:
                for column, values in zip(columns, batch, strict=True):
                    column[start : start + len(values)] = values.astype(column.dtype)
                # Row by row, so that the fingerprint does not depend on where batches end.
                self._digest.update(np.stack([values.view("<u4") for values in batch], axis=1).data)
                start += len(batch[0])

    def _ordinal(self, entity: str) -> str:
        return f"({entity} & {ORDINAL_MASK})"

    def _parts(self, entity: str) -> str:
        if len(set(self._partitions)) == 1:
            return str(self._partitions[0])
        return f"{self._partitions}[1 + ({entity} >> {ORDINAL_BITS})]"

    def _bucket_side(self, entity: str, buckets: int, draw: str) -> str:
        """An unpartitioned entity is in every bucket, so its edges are spread over them."""
        return f"(if({self._parts(entity)} > 1, {self._ordinal(entity)}, {draw}) % {buckets})"


class _Stream:
    """A query's rows as NumPy columns, handed out in runs of any length."""

    def __init__(self, db: duckdb.DuckDBPyConnection, query: str) -> None:
        self._reader = db.sql(query).to_arrow_reader(_BATCH_ROWS)
        self._batch = self._reader.schema.empty_table()

    def take(self, count: int) -> Iterator[list[np.ndarray]]:
        while count:
            if not len(self._batch):
                self._batch = self._reader.read_next_batch()
            run, self._batch = self._batch[:count], self._batch[count:]
            count -= len(run)
            yield [column.to_numpy(zero_copy_only=False) for column in run.columns]

"""Parquet files and folders, Arrow tables, data frames, arrays and lists of rows."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from pbg_rs.errors import UserError
from pbg_rs.ingest.batches import Batch, in_threads
from pbg_rs.ingest.source import Source

_BATCH_ROWS = 2**16
_SAMPLE_ROWS = 200
_TABLE_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi", "metadata/*.avro": "Iceberg"}
_PANDAS_INDEX = re.compile("__index_level_")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def is_parquet(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return os.pread(file.fileno(), 5, 0) == b"PAR1\x15"


def read_parquet(source: Source, path: Path) -> Iterator[Batch]:
    with parquet_batches(path) as batches:
        yield from _select(source, batches, is_named=True)


@contextmanager
def parquet_batches(path: Path) -> Iterator[Iterator[Batch]]:
    """The rows of a file or a folder. Within the block, Arrow's errors name the path."""

    def batches() -> Iterator[Batch]:
        parts = _parts(path) if path.is_dir() else {path: {}}
        headings = dict.fromkeys(
            name for part, keys in parts.items() for name in (*pq.read_schema(part).names, *keys)
        )
        for part, keys in parts.items():
            # What Arrow buffers ahead it keeps until the file is closed.
            with pq.ParquetFile(part, pre_buffer=False, page_checksum_verification=True) as file:
                absent = headings.keys() - file.schema_arrow.names
                for batch in file.iter_batches(_BATCH_ROWS):
                    for name in absent:
                        batch = batch.append_column(name, pa.repeat(keys.get(name), len(batch)))
                    yield batch.select([*headings])

    try:
        yield batches()
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"{path} cannot be read as Parquet: {error}") from None


def read_frame(source: Source, frame: Any) -> Iterator[Batch]:
    try:
        is_named = not isinstance(frame, np.ndarray | Sequence)
        if not is_named and len(frame) and isinstance(frame[0], Mapping):
            frame, is_named = pa.Table.from_struct_array(pa.array(frame)), True
        table = pa.table(frame) if is_named else _from_rows(frame)
        yield from _select(source, table.to_batches(_BATCH_ROWS), is_named)
    except (pa.ArrowException, KeyError, TypeError, ValueError) as error:
        raise UserError(
            f"{source.name} should be a path, a data frame, an Arrow table, or an array or a list "
            f"with a row for each edge, and one type in each column: {error}"
        ) from None


def _parts(folder: Path) -> dict[Path, dict[str, str | None]]:
    """A folder's Parquet files, without the markers and drafts that writers leave; and the columns
    that each has in the names of its folders."""
    for log, kind in _TABLE_LOGS.items():
        if any(folder.glob(log)):
            raise UserError(
                f"{folder} is a {kind} table, whose files include deleted rows. Export it to "
                "Parquet, or read it into an Arrow table and import that from Python."
            )
    parts = {}
    for path in sorted(folder.rglob("*")):
        steps = path.relative_to(folder).parts
        is_hidden = any(step.startswith((".", "_")) for step in steps)
        if not is_hidden and (is_parquet(path) or (path.suffix == ".parquet" and path.is_file())):
            pairs = (map(unquote, step.split("=", 1)) for step in steps[:-1] if "=" in step)
            parts[path] = {key: None if value == _HIVE_NULL else value for key, value in pairs}
    if not parts:
        raise UserError(
            f"{folder} is a folder with neither Parquet files nor OpenKE's entity2id.txt. Name the "
            "files to import."
        )
    return parts


def _from_rows(rows: Any) -> pa.Table:
    if not len(rows):
        return pa.table({})
    if isinstance(rows[0], str):
        raise ValueError(f"{rows[0]!r} is not a row")
    if len(rows[0]) > max(10, len(rows)):
        raise ValueError(f"it has {len(rows)} rows of {len(rows[0]):,} values; transpose it")
    is_matrix = isinstance(rows, np.ndarray) and rows.ndim == 2 and rows.dtype != object
    columns = (
        [*map(_from_array, rows.T)] if is_matrix else [*map(_from_list, zip(*rows, strict=True))]
    )
    return pa.table(columns, names=[*map(str, range(len(columns)))])


def _from_array(values: np.ndarray) -> pa.Array:
    """In an array that has weights, the ids are floats too."""
    are_ids = values.dtype.kind == "f" and (np.abs(values) < 2**53).all() and not (values % 1).any()
    return pa.array(values.astype(np.int64) if are_ids else values)


def _from_list(values: Sequence[Any]) -> pa.Array:
    """Some names may be integers, and others text."""
    is_mixed = {*map(type, values)} >= {str, int}
    return pa.array([str(v) if isinstance(v, int) else v for v in values] if is_mixed else values)


def _select(source: Source, batches: Iterable[Batch], is_named: bool) -> Iterator[Batch]:
    def numbered() -> Iterator[tuple[int, Batch]]:
        number = 1
        for batch in filter(len, batches):
            batch = batch.drop_columns([*filter(_PANDAS_INDEX.match, batch.column_names)])
            if number == 1:
                _locate(source, batch.column_names if is_named else [], batch)
            yield number, batch
            number += len(batch)

    def select(item: tuple[int, Batch]) -> Batch:
        number, batch = item
        columns = {role: _as_text(source, role, batch[at]) for role, at in source.positions.items()}
        return pa.record_batch({"line": np.arange(number, number + len(batch)), **columns})

    return in_threads(select, numbered())


def _locate(source: Source, headings: list[str], first: Batch) -> None:
    columns = [column[:_SAMPLE_ROWS].to_pylist() for column in first.columns]
    source.locate(headings, [[*map(str, row)] for row in zip(*columns, strict=True)], source.name)
    if max(source.positions.values()) >= len(columns):
        raise UserError(f"{source.name} has too few columns for {', '.join(source.positions)}.")
    if "weight" in source.positions and pa.types.is_null(first[source.positions["weight"]].type):
        del source.positions["weight"]


def _as_text(source: Source, role: str, column: pa.Array) -> pa.Array:
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    # As text, these would not be the names that their owner has in mind: 7 might be "7.0".
    if pa.types.is_nested(kind) or (pa.types.is_floating(kind) and role not in ("label", "weight")):
        raise UserError(
            f"{source.name}: the {role} column {source.columns[role]!r} holds {kind} values. "
            "Convert it to text or integers, or choose others with --columns."
        )
    if isinstance(kind, pa.BaseExtensionType) or pa.types.is_timestamp(kind):
        return pa.array([value and str(value) for value in column.to_pylist()], pa.string())
    if pa.types.is_dictionary(column.type):  # Arrow cannot cast those of polars in one step
        return column.dictionary.cast(pa.string()).take(column.indices)
    return column.cast(pa.string())

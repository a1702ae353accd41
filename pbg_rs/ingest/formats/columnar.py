"""Parquet files and folders, Arrow tables, data frames, arrays and lists of rows."""

import os
from collections.abc import Iterable, Iterator, Sequence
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
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def is_parquet(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return os.pread(file.fileno(), 5, 0) == b"PAR1\x15"


def read_parquet(source: Source, path: Path) -> Iterator[Batch]:
    try:
        parts = _parts(path) if path.is_dir() else {path: {}}
        names = [
            name for part, keys in parts.items() for name in (*pq.read_schema(part).names, *keys)
        ]
        headings = _without_index(dict.fromkeys(names))

        def batches() -> Iterator[Batch]:
            for part, keys in parts.items():
                with pq.ParquetFile(part, page_checksum_verification=True) as file:
                    for batch in file.iter_batches(_BATCH_ROWS):
                        held = dict(zip(batch.column_names, batch.columns, strict=True))
                        yield pa.record_batch(
                            {
                                h: held[h] if h in held else pa.repeat(keys.get(h), len(batch))
                                for h in headings
                            }
                        )

        yield from _select(source, headings, batches())
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"{path} cannot be read as Parquet: {error}") from None


def read_frame(source: Source, frame: Any) -> Iterator[Batch]:
    try:
        if isinstance(frame, np.ndarray | Sequence):
            table, headings = _from_rows(frame), []
        else:
            table = pa.table(frame)
            table = table.select(headings := _without_index(table.column_names))
        yield from _select(source, headings, table.to_batches(_BATCH_ROWS))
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


def _without_index(names: Iterable[str]) -> list[str]:
    """pandas hands over its index as a column."""
    return [name for name in names if not name.startswith("__index_level_")]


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


def _select(source: Source, headings: list[str], batches: Iterable[Batch]) -> Iterator[Batch]:
    def numbered() -> Iterator[tuple[int, Batch]]:
        number = 1
        for batch in filter(len, batches):
            if number == 1:
                _locate(source, headings, batch)
            yield number, batch
            number += len(batch)

    def as_text(item: tuple[int, Batch]) -> Batch:
        number, batch = item
        columns = {role: _as_text(source, role, batch[at]) for role, at in source.positions.items()}
        return pa.record_batch({"line": np.arange(number, number + len(batch)), **columns})

    return in_threads(as_text, numbered())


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
    return column.cast(pa.string())

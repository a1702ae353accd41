"""Reading a file of named vectors: Parquet, or text with a name and its numbers on each line."""

from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pbg_rs.errors import UserError
from pbg_rs.ingest.columns import Schema
from pbg_rs.ingest.formats import columnar, text
from pbg_rs.ingest.formats.dialect import Dialect, Row
from pbg_rs.ingest.options import ReadOptions
from pbg_rs.ingest.source import Source


class Vectors(NamedTuple):
    names: list[str]
    types: list[str] | None
    values: np.ndarray


def read_vectors(path: Path, dimension: int) -> Vectors:
    if not path.exists():
        raise UserError(f"{path} does not exist.")
    try:
        is_parquet = path.is_dir() or columnar.is_parquet(path)
        vectors = _read_parquet(path, dimension) if is_parquet else _read_text(path, dimension)
    except pa.ArrowException as error:
        raise UserError(f"{path} cannot be read as names and vectors: {error}") from None
    for row in np.flatnonzero(~np.isfinite(vectors.values).all(axis=1))[:1]:
        raise UserError(
            f"{path}: the vector of {vectors.names[row]!r} has a missing or infinite value."
        )
    return vectors


def _read_parquet(path: Path, dimension: int) -> Vectors:
    table = pq.read_table(path)
    if not {"name", "vector"} <= set(table.column_names):
        raise UserError(
            f"{path} needs the columns name and vector, and may have type. It has: "
            f"{', '.join(table.column_names)}."
        )
    names, types = (
        table[column].cast(pa.string()).fill_null("").to_pylist()
        if column in table.column_names
        else None
        for column in ("name", "type")
    )
    lengths = pc.list_value_length(table["vector"]).fill_null(0).to_numpy()
    for row in np.flatnonzero(lengths != dimension)[:1]:
        raise _wrong_length(f"{path}, row {row + 1}", lengths[row], dimension)
    return Vectors(names or [], types, _as_floats(pc.list_flatten(table["vector"]), dimension))


def _read_text(path: Path, dimension: int) -> Vectors:
    source = Source(str(path), Schema(("entity",)), ReadOptions())
    sample, lines = text.sample_lines(source, text.read_lines(source, path))
    dialects = [Dialect(separator, quotes=separator != " ", trim=True) for separator in "\t,; "]
    dialect = max(dialects, key=lambda d: sum(len(row.fields) - 1 for row in d.rows(sample)))
    headings = [row.line for row in dialect.rows(sample)[:1] if _is_heading(row, dimension)]
    names, pieces = [], [np.empty((0, dimension), np.float32)]
    for rows in dialect.split(lines, str(path)):
        rows = rows.filter(~np.isin(rows["line"], headings))
        lengths = rows["count"].to_numpy() - 1
        for row in np.flatnonzero(lengths != dimension)[:1]:
            raise _wrong_length(f"{path}:{rows['line'][row]}", lengths[row], dimension)
        names += pc.list_element(rows["fields"], 0).to_pylist()
        numbers = pc.list_flatten(pc.list_slice(rows["fields"], 1, 1 + dimension))
        pieces.append(_as_floats(numbers, dimension))
    # word2vec's format has no quotes, so our export percent-encodes the spaces in names.
    names = list(map(unquote, names)) if dialect.separator == " " else names
    return Vectors(names, None, np.concatenate(pieces))


def _is_heading(row: Row, dimension: int) -> bool:
    """Columns' names, their numbers as pandas writes them, or word2vec's count and dimension."""
    rest = row.fields[1:]
    if rest == list(map(str, range(dimension))) or (rest == [str(dimension)] and dimension > 1):
        return True
    return all(field[:1].isalpha() and field.lower() not in ("nan", "inf") for field in rest)


def _as_floats(numbers: pa.Array, dimension: int) -> np.ndarray:
    return np.asarray(numbers.cast(pa.float32(), safe=False)).reshape(-1, dimension)


def _wrong_length(place: str, length: int, dimension: int) -> UserError:
    return UserError(f"{place}: the vector has {length} values, and dimension is {dimension}.")

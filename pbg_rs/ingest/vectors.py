"""Reading a file of named vectors: Parquet, or text with a name and its numbers on each line."""

import itertools
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pbg_rs.errors import UserError
from pbg_rs.ingest.columns import Schema
from pbg_rs.ingest.formats import columnar, text
from pbg_rs.ingest.formats.dialect import Dialect, Row
from pbg_rs.ingest.options import ReadOptions
from pbg_rs.ingest.source import Source

_DIALECTS = (Dialect("\t", True), Dialect(",", True, True), Dialect(";", True, True), Dialect(" "))
_MAX_HEADINGS = 3
_ESCAPES = re.compile("(%[0-9A-F]{2})+")


class Vectors(NamedTuple):
    names: list[str]
    types: list[str] | None
    values: np.ndarray


def read_vectors(path: Path, dimension: int) -> Vectors:
    is_parquet = path.is_dir() or columnar.is_parquet(path)
    vectors = _read_parquet(path, dimension) if is_parquet else _read_text(path, dimension)
    for row in np.flatnonzero(~np.isfinite(vectors.values).all(axis=1))[:1]:
        raise UserError(
            f"{path}: the vector of {vectors.names[row]!r} has a missing or infinite value."
        )
    return vectors


def _read_parquet(path: Path, dimension: int) -> Vectors:
    names, types, pieces = list[str](), list[str](), [np.empty((0, dimension), np.float32)]
    with columnar.parquet_batches(path) as batches:
        for batch in batches:
            if not {"name", "vector"} <= {*batch.column_names}:
                raise UserError(
                    f"{path} needs the columns name and vector, and may have type. It has: "
                    f"{', '.join(batch.column_names)}."
                )
            lengths = pc.list_value_length(batch["vector"]).fill_null(0).to_numpy()
            for row in np.flatnonzero(lengths != dimension)[:1]:
                raise _wrong_length(f"{path}, row {len(names) + row + 1}", lengths[row], dimension)
            names += batch["name"].cast(pa.string()).fill_null("").to_pylist()
            if "type" in batch.column_names:
                types += batch["type"].cast(pa.string()).fill_null("").to_pylist()
            pieces.append(_as_floats(path, pc.list_flatten(batch["vector"]), dimension))
    return Vectors(names, types or None, np.concatenate(pieces))


def _read_text(path: Path, dimension: int) -> Vectors:
    source = Source(str(path), Schema(("entity",)), ReadOptions())
    sample, lines = text.sample_lines(source, text.read_lines(source, path))

    def fit(dialect: Dialect) -> tuple[int, int]:
        widths = [len(row.fields) for row in dialect.rows(sample)]
        return widths.count(1 + dimension), sum(widths)

    dialect = max(_DIALECTS, key=fit)
    top = dialect.rows(sample)[:_MAX_HEADINGS]
    headings = [*itertools.takewhile(lambda row: _is_heading(row, dimension), top)]
    names, pieces = [], [np.empty((0, dimension), np.float32)]
    for rows in dialect.split(lines, str(path)):
        rows = rows.filter(~np.isin(rows["line"], [row.line for row in headings]))
        lengths = rows["count"].to_numpy() - 1
        for row in np.flatnonzero(lengths != dimension)[:1]:
            raise _wrong_length(f"{path}:{rows['line'][row]}", lengths[row], dimension)
        names += pc.list_element(rows["fields"], 0).to_pylist()
        numbers = pc.list_flatten(pc.list_slice(rows["fields"], 1, 1 + dimension))
        pieces.append(_as_floats(path, pc.utf8_trim_whitespace(numbers), dimension))
    if headings and re.fullmatch(rf"\d+ {dimension} *", headings[0].text):  # word2vec's format
        source.check_count(int(headings[0].fields[0]), len(names))
    if dialect.separator == " ":
        names = [_ESCAPES.sub(_unescape, name) for name in names]
    return Vectors(names, None, np.concatenate(pieces))


def _unescape(escapes: re.Match[str]) -> str:
    """Our word2vec export encodes only whitespace and %. Other escapes are part of a name."""
    plain = unquote(escapes[0])
    return plain if re.fullmatch(r"[\s%]+", plain) else escapes[0]


def _is_heading(row: Row, dimension: int) -> bool:
    """A title, columns' names or pandas' numbers for them, or word2vec's count and dimension."""
    rest = row.fields[1:]
    if rest == list(map(str, range(dimension))) or (rest == [str(dimension)] and dimension > 1):
        return True
    return all(field[:1].isalpha() and field.lower() not in ("nan", "inf") for field in rest)


def _as_floats(path: Path, numbers: pa.Array, dimension: int) -> np.ndarray:
    try:
        return np.asarray(numbers.cast(pa.float32(), safe=False)).reshape(-1, dimension)
    except pa.ArrowInvalid as error:
        raise UserError(f"{path} cannot be read as names and vectors: {error}") from None


def _wrong_length(place: str, length: int, dimension: int) -> UserError:
    return UserError(f"{place}: the vector has {length} values, and dimension is {dimension}.")

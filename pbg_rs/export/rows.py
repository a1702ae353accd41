"""A stream of Arrow tables as one Parquet, CSV or TSV file, which appears whole or not at all."""

import itertools
import os
import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from pbg_rs.errors import UserError
from pbg_rs.storage.files import write_failure

_LINES_AT_ONCE = 2**16
_FORMULA = r"^(\s*[-=+@]|[\t\r])"  # how a cell starts if a spreadsheet would run it


def write_rows(tables: Iterable[pa.Table], out: str | os.PathLike[str], overwrite: bool) -> int:
    """Returns the number of rows. There must be at least one table, for its columns' names."""
    out = Path(out)
    if (open_writer := _WRITERS.get(out.suffix.lower())) is None:
        raise UserError(f"{out}: the file's name must end in {' or '.join(_WRITERS)}.")
    _require_room(out, overwrite)
    out.parent.mkdir(parents=True, exist_ok=True)
    tables, rows = iter(tables), 0
    with tempfile.TemporaryDirectory(".tmp", f".{out.name}.", out.parent) as folder:
        draft, first = Path(folder, out.name), next(tables)
        try:
            with open_writer(draft, first.schema) as write, ThreadPoolExecutor(1) as thread:
                written = thread.submit(int)
                for table in itertools.chain([first], tables):  # made while the last is written
                    written.result()
                    written = thread.submit(write, table)
                    rows += len(table)
                written.result()
        except OSError as error:
            raise write_failure(out, error) from error
        _require_room(out, overwrite)  # again: answering can take hours
        draft.replace(out)
    return rows


def _require_room(out: Path, overwrite: bool) -> None:
    if out.exists() and not out.is_file():
        raise UserError(f"{out} is not a file. Choose another name.")
    if out.exists() and not overwrite:
        raise UserError(f"{out} exists. Choose another name, or add --overwrite.")


@contextmanager
def _parquet(path: Path, schema: pa.Schema) -> Iterator[Any]:
    texts = [field.name for field in schema if field.type == pa.string()]
    with pq.ParquetWriter(path, schema, use_dictionary=texts, write_statistics=False) as writer:
        yield writer.write_table


@contextmanager
def _delimited(separator: str, path: Path, schema: pa.Schema) -> Iterator[Any]:
    """Arrow's own writer quotes every text or none."""

    def write(table: pa.Table) -> None:
        for batch in table.to_batches(_LINES_AT_ONCE):
            fields = [_fields(column, separator) for column in batch.columns]
            lines = pc.binary_join_element_wise(*fields, separator, null_handling="replace")
            file.write("\n".join([*lines.to_pylist(), ""]).encode())

    with path.open("wb") as file:
        file.write(f"{separator.join(schema.names)}\n".encode())
        yield write


def _fields(column: pa.Array, separator: str) -> pa.Array:
    if column.type != pa.string():
        return column.cast(pa.string())
    coded = column.dictionary_encode()
    texts = coded.dictionary
    if separator == ",":
        texts = pc.replace_substring_regex(texts, _FORMULA, r"'\1", max_replacements=1)
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(texts, '"', '""'), '"', "")
    needs_quotes = pc.match_substring_regex(texts, f'["\t\r\n{separator}]')
    return pc.if_else(needs_quotes, quoted, texts).take(coded.indices)


_WRITERS: dict[str, Any] = {
    ".parquet": _parquet,
    ".csv": partial(_delimited, ","),
    ".tsv": partial(_delimited, "\t"),
}

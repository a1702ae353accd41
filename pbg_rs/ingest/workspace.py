"""The DuckDB database that an import works in, which spills to disk beyond a memory cap."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from pbg_rs.errors import UserError
from pbg_rs.machine import format_bytes, usable_cores, usable_memory

MIN_MEMORY = 10**9

_PYTHON_MEMORY = 300 * 10**6
_THREAD_MEMORY = 200 * 10**6
# DuckDB's limit covers its buffers, but not all that it allocates.
_BUFFER_SHARE = 0.7


@contextmanager
def open_workspace(near: Path, memory: int | str | None) -> Iterator[duckdb.DuckDBPyConnection]:
    """Spills go under `near`, because /tmp is often small, or is itself memory."""
    cap = max(MIN_MEMORY, usable_memory() // 2) if memory is None else _parse_cap(memory)
    buffers = int((cap - _PYTHON_MEMORY) * _BUFFER_SHARE)
    with tempfile.TemporaryDirectory(dir=near) as spills:
        settings: dict[str, str | bool | int | float | list[str]] = {
            "memory_limit": f"{buffers}B",
            "threads": min(usable_cores(), buffers // _THREAD_MEMORY),
            "temp_directory": spills,
            "preserve_insertion_order": False,
            "autoinstall_known_extensions": False,
            "python_enable_replacements": False,
        }
        with duckdb.connect(config=settings) as db:
            db.execute("SET enable_progress_bar = false")
            try:
                yield db
            except duckdb.OutOfMemoryException as error:
                raise UserError(
                    f"The import does not fit in {format_bytes(cap)} of memory and the free disk "
                    f"space beside --out. Raise --memory, or free some space. ({error})"
                ) from None
            except duckdb.IOException as error:
                raise UserError(f"The import cannot write its working files: {error}") from None
            except RuntimeError as error:
                if str(error) == "Query interrupted":  # DuckDB's word for Ctrl-C
                    raise KeyboardInterrupt from None
                raise


def insert(db: duckdb.DuckDBPyConnection, table: str, columns: Any) -> None:
    """Add columns, or an Arrow table, to a table that need not exist yet."""
    db.register("batch", pa.table(columns))
    db.execute(f"CREATE TABLE IF NOT EXISTS {table} AS FROM batch LIMIT 0")
    db.execute(f"INSERT INTO {table} BY NAME FROM batch")
    db.unregister("batch")


def _parse_cap(memory: int | str) -> int:
    size = re.fullmatch(r"(\d+\.?\d*) *(?:([KMGT])(I?))?B?", str(memory).upper())
    cap = 0
    if size:
        number, prefix, binary = size.groups()
        cap = int(float(number) * (1024 if binary else 1000) ** " KMGT".index(prefix or " "))
    if cap < MIN_MEMORY:
        raise UserError(f"--memory takes a size of 1GB or more, such as 8GB, not {memory!r}.")
    return cap

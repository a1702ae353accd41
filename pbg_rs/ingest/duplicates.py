"""Dropping the training edges that are repeated."""

from collections.abc import Iterator
from pathlib import Path

import duckdb
import numpy as np

from pbg_rs.ingest.workspace import insert

_HASHES_AT_ONCE = 2**23  # two such arrays fit in the memory that DuckDB leaves


def drop_duplicates(db: duckdb.DuckDBPyConnection, scratch: Path) -> int:
    """Only from training: held-out sets keep their rows, so results compare with published ones."""
    before = len(db.table("edges"))
    for keys in _repeated_hashes(db, scratch, parts=1 + before // _HASHES_AT_ONCE):
        insert(db, "repeated", {"key": keys})
    if len(db.table("repeated")):
        is_suspect = "folder = 'train' AND hash(lhs, rel, rhs) IN (FROM repeated)"
        # A copy, because DELETE runs out of memory on a large table: it cannot spill to disk.
        db.execute(f"""
            CREATE TABLE merged AS FROM edges WHERE NOT ({is_suspect});
            INSERT INTO merged
            SELECT folder, lhs, rel, rhs, max(weight) FROM edges WHERE {is_suspect} GROUP BY ALL;
            DROP TABLE edges;
            ALTER TABLE merged RENAME TO edges;
        """)
    db.execute("DROP TABLE repeated")
    return before - len(db.table("edges"))


def _repeated_hashes(
    db: duckdb.DuckDBPyConnection, scratch: Path, parts: int
) -> Iterator[np.ndarray]:
    """Range by range, since a large sort in DuckDB takes memory beyond its limit."""
    bounds = np.array([2**64 * part // parts for part in range(1, parts)], np.uint64)
    hashes = db.sql("SELECT hash(lhs, rel, rhs) FROM edges WHERE folder = 'train'")
    paths = [scratch / f"hashes_{part}" for part in range(parts)]
    for batch in hashes.to_arrow_reader(_HASHES_AT_ONCE // 8):
        keys = np.sort(batch[0].to_numpy())
        for path, own in zip(paths, np.split(keys, keys.searchsorted(bounds)), strict=True):
            with path.open("ab") as file:  # they may be more than a process can hold open
                file.write(own.data)
    for path in filter(Path.exists, paths):
        (keys := np.fromfile(path, np.uint64)).sort()
        path.unlink()
        yield keys[1:][keys[1:] == keys[:-1]]

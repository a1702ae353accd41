"""The one way into a user's file or table: whatever its format, batches with a column a role."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from pbg_rs.errors import UserError
from pbg_rs.ingest.batches import Batch, in_threads
from pbg_rs.ingest.formats import columnar, delimited, json_lines, matrix_market, openke, rdf, text
from pbg_rs.ingest.source import Source
from pbg_rs.ingest.values import check_values

_TEXT_FORMATS = (rdf, matrix_market, json_lines)


def read(source: Source, item: Any) -> Iterator[Batch]:
    """The sound rows of a path or a table, in order. Reading fills in the rest of `source`."""
    is_empty = True
    for batch in filter(len, in_threads(partial(check_values, source), _parse(source, item))):
        is_empty = False
        yield batch
    if is_empty:
        dropped = ", ".join(f"{count:,} as {why}" for why, count in (+source.dropped).items())
        raise UserError(f"{source.name} has no rows{dropped and ', after dropping ' + dropped}.")


def _parse(source: Source, item: Any) -> Iterator[Batch]:
    if not isinstance(item, Path):
        return columnar.read_frame(source, item)
    if item.is_dir() or columnar.is_parquet(item):
        return columnar.read_parquet(source, item)
    if openke.recognises(item):
        return openke.read(source, item)
    return _parse_text(source, item)


def _parse_text(source: Source, path: Path) -> Iterator[Batch]:
    sample, lines = text.sample_lines(source, text.read_lines(source, path))
    start = sample["text"].to_pylist()
    kind = next((kind for kind in _TEXT_FORMATS if kind.recognises(source, start)), delimited)
    return kind.read(source, sample, lines) if start else iter(())

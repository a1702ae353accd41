"""The one way into a user's file or table: whatever its format, batches of columns by role."""

import itertools
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from pbg_rs.errors import UserError
from pbg_rs.ingest.batches import Batch, in_threads
from pbg_rs.ingest.formats import columnar, delimited, json_lines, matrix_market, openke, rdf, text
from pbg_rs.ingest.source import Source
from pbg_rs.ingest.values import check_values

_TEXT_FORMATS = {"RDF": rdf, "Matrix Market": matrix_market, "JSON Lines": json_lines}
_COLUMN_FLAGS = ("--columns", "--type-columns", "--label-column", "--weight-column")
_TEXT_FLAGS = ("--skip", "--encoding")
# Delimited text can use every flag.
_USABLE_FLAGS = {
    "in memory": (*_COLUMN_FLAGS, "--header", "--no-header"),
    "Parquet": _COLUMN_FLAGS,
    "JSON Lines": (*_TEXT_FLAGS, *_COLUMN_FLAGS, "--header", "--no-header"),
    "Matrix Market": (*_TEXT_FLAGS, "--label-column", "--weight-column"),
    "RDF": _TEXT_FLAGS,
    "OpenKE": _TEXT_FLAGS,
}


def read(source: Source, item: Any) -> Iterator[Batch]:
    """The valid rows of a path or a table, in order. This sets `source.format` at once, and
    reading the rows fills in the rest of `source`."""
    source.format, batches = _open(source, item)
    return _valid_rows(source, batches)


def refuse_unused_flags(flags: Sequence[str], sources: Sequence[Source]) -> None:
    """A flag is for all of a command's inputs, so it is enough that one can use it."""
    for flag in flags:
        if not any(flag in _USABLE_FLAGS.get(source.format, flags) for source in sources):
            raise UserError(
                f"{flag} does not apply to {sources[0].name}, which is {sources[0].format}. Leave "
                "it out."
            )


def _valid_rows(source: Source, batches: Iterator[Batch]) -> Iterator[Batch]:
    is_empty, batches = True, filter(len, batches)
    if first := next(batches, None):
        batches = itertools.chain([first[1:] if source.starts_with_header else first], batches)
    for batch in filter(len, in_threads(partial(check_values, source), batches)):
        is_empty = False
        yield batch
    if is_empty:
        dropped = ", ".join(f"{count:,} as {why}" for why, count in (+source.dropped).items())
        raise UserError(f"{source.name} has no rows{dropped and ', after dropping ' + dropped}.")


def _open(source: Source, item: Any) -> tuple[str, Iterator[Batch]]:
    if not isinstance(item, Path):
        return "in memory", columnar.read_frame(source, item)
    if item.is_dir() or columnar.is_parquet(item):
        return "Parquet", columnar.read_parquet(source, item)
    if openke.recognises(item):
        return "OpenKE", openke.read(source, item)
    sample, lines = text.sample_lines(source, text.read_lines(source, item))
    first_lines = sample["text"].to_pylist()
    for name, reader in _TEXT_FORMATS.items():
        if reader.recognises(source, first_lines):
            return name, reader.read(source, sample, lines)
    return "delimited", delimited.read(source, sample, lines) if first_lines else iter(())

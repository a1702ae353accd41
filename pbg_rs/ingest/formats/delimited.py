"""TSV, CSV and edge lists."""

import functools
import logging
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pbg_rs.ingest.batches import Batch, in_threads
from pbg_rs.ingest.columns import has_columns, header_names, quote_row
from pbg_rs.ingest.formats.dialect import MAX_FIELDS, field_at
from pbg_rs.ingest.formats.layout import Layout, detect_layout
from pbg_rs.ingest.source import FirstRow, Source

logger = logging.getLogger(__name__)

_KGTK_HEADINGS = ("node1", "label", "node2")


def read(source: Source, sample: Batch, lines: Iterator[Batch]) -> Iterator[Batch]:
    layout, options = detect_layout(source, sample), source.options
    if not layout.rows:
        return
    usual = [row for row in layout.rows if len(row.fields) == layout.width] or layout.rows
    first = layout.header or usual[0]
    # Without a header, a table whose last fields are all empty would look too narrow.
    roles, may_be_empty = source.schema.roles, source.schema.may_be_empty
    width = max([layout.width, *(at + 1 for at, role in enumerate(roles) if role in may_be_empty)])
    rows = [row.fields + [""] * (width - len(row.fields)) for row in usual]
    source.locate(first.fields if layout.header else (), rows, source.place(first.line))
    source.may_have_stray_spaces = options.trim is None and not layout.dialect.trim
    if not has_columns(source.headings, _KGTK_HEADINGS):
        _record_guesses(source, layout)
    yield from select(source, layout, lines)


def select(source: Source, layout: Layout, lines: Iterator[Batch]) -> Iterator[Batch]:
    """The columns at `source.positions`, of the rows that are data."""
    end = layout.title_end

    def drop_title(batch: Batch) -> Batch:
        if title := batch[: np.searchsorted(batch["line"], end, "right")]:
            rows = sum(map(len, layout.dialect.split([title])))
            has_header = bool(layout.header) and title["line"][-1].as_py() == end
            source.dropped["title"] += rows - has_header
        return batch[len(title) :]

    rows = layout.dialect.split(map(drop_title, lines), source.name)
    return in_threads(functools.partial(_select, source, layout), rows)


def _select(source: Source, layout: Layout, rows: Batch) -> Batch:
    positions, schema = source.positions, source.schema
    width = max(layout.width, max(positions.values()) + 1)
    if layout.header:
        rows = source.drop(rows, _rows_equal_to(rows, layout.header.fields), "repeated header")
    rows = _drop_comments(source, layout, rows, width)

    def miscount(row: dict) -> str:
        is_top = not layout.header and row["line"] in (first.line for first in layout.rows[:1])
        found = f"expected {width} fields, found {row['count']}: {quote_row(row['fields'])}"
        return found + f" (if it is a title, give --skip {row['line']})" * is_top

    fewest = max((at + 1 for r, at in positions.items() if r not in schema.may_be_empty), default=0)
    too_few = rows["fields"].value_lengths().to_numpy() < fewest
    too_many = rows["count"].to_numpy() > (MAX_FIELDS if schema.ragged else width)
    rows = source.reject(rows, too_few | too_many, miscount)
    columns = {role: field_at(rows, at) for role, at in positions.items()}
    kept = rows.select(["line", "commented", *["fields"] * schema.ragged])
    return pa.record_batch(dict(zip(kept.column_names, kept.columns, strict=True)) | columns)


def _rows_equal_to(rows: Batch, fields: list[str]) -> np.ndarray:
    same = rows["count"].to_numpy() == len(fields)
    for place, field in enumerate(fields):
        if same.any():
            same &= pc.equal(field_at(rows, place), field).fill_null(False).to_numpy(False)
    return same


def _drop_comments(source: Source, layout: Layout, rows: Batch, width: int) -> Batch:
    """Outside KGTK, a name may be a hashtag. One may even be "# of cells", so a row that starts
    with such a name and has every field is only marked `commented`, for the graph to judge."""

    def starts(mark: str) -> np.ndarray:
        return pc.starts_with(rows["text"], mark).to_numpy(zero_copy_only=False)

    counts, is_kgtk = rows["count"].to_numpy(), has_columns(source.headings, _KGTK_HEADINGS)
    is_spaced = layout.dialect.separator == " "
    is_comment = starts("#" if is_kgtk else "# ") | (is_spaced and starts("% "))
    if width > 1 and (counts == 1).any():
        is_comment |= (counts == 1) & (starts("#") | starts("%"))
    is_whole, are_comments = is_comment & (counts == width), source.options.comments
    may_be_name = are_comments is None and source.leading_role and not (is_kgtk or is_spaced)
    in_doubt = is_whole & bool(may_be_name)
    if in_doubt.any():
        source.may_have_comments = True
    is_kept = is_whole if are_comments is False else in_doubt
    rows = rows.append_column("commented", pa.array(in_doubt))
    return source.drop(rows, is_comment & ~is_kept, "comment")


def _record_guesses(source: Source, layout: Layout) -> None:
    """Keep the first row for `checks.check_guesses`, and warn of quotes that stay in names."""
    options = source.options
    if options.header is None and not header_names(options.columns):
        line, fields, _ = layout.header or layout.rows[0]
        values = {role: fields[at] for role, at in source.positions.items() if at < len(fields)}
        if fields[0] or not layout.header:
            source.first_row = FirstRow(source.place(line), values, bool(layout.header))
    quoted = (row for row in layout.rows if any(field.startswith('"') for field in row.fields))
    if not layout.dialect.quotes and options.quotes is None and (row := next(quoted, None)):
        logger.warning(
            "%s: quotes are kept as part of the names. If they enclose fields, use --quotes.",
            source.place(row.line),
        )

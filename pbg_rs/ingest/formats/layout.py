"""How a delimited file is laid out, judged by its first lines."""

import itertools
import re
from collections import Counter
from typing import NamedTuple

from pbg_rs.errors import UserError
from pbg_rs.ingest.batches import Batch
from pbg_rs.ingest.columns import has_columns, header_names, quote_row
from pbg_rs.ingest.formats.dialect import MAX_FIELDS, Dialect, Row
from pbg_rs.ingest.formats.text import may_be_data
from pbg_rs.ingest.source import Source

_MAX_TITLE_ROWS = 30
_NAME_LIKE = re.compile(r"(?i)(node|entity).?[12]")
_QUOTED_FIELD = re.compile(r'"([^"]|"")*"|[-+.\d]*')


class Layout(NamedTuple):
    dialect: Dialect
    header: Row | None
    rows: list[Row]  # the first rows of data
    width: int
    title_end: int  # the last line of the header, or of a title without one


def detect_layout(source: Source, sample: Batch) -> Layout:
    dialect = _detect_dialect(source, sample)
    rows = dialect.rows(sample)
    width = _usual_width(rows)
    if width > MAX_FIELDS:
        raise UserError(f"{source.name}: its rows are over the limit of {MAX_FIELDS:,} fields.")
    header = _find_header(source, rows, width)
    width = len(header.fields) if header else width
    end = header.line if header else _end_of_title(rows, width)
    below = [row for row in rows if row.line > end]
    data = [row for row in below if not _is_comment(row, width)]
    return Layout(dialect, header, data or below, width, end)


def _detect_dialect(source: Source, sample: Batch) -> Dialect:
    options = source.options
    is_data = [*map(may_be_data, sample["text"].to_pylist())]
    data = sample.filter(is_data) if any(is_data) else sample
    separator = options.separator or _detect_separator(source, data)
    quotes = _has_quotes(data, separator) if options.quotes is None else options.quotes
    if quotes and len(separator) > 1:
        raise UserError(f"{source.name}: --quotes needs a separator of one character.")
    if options.quotes is not False and len(source.schema.required) > 1:
        _check_rows_not_quoted(source, data)
    trim = options.trim
    if trim is None:
        # Spaces that nearly every row has are layout, as in "a, b, c". Stray ones are data.
        rows = Dialect(separator).rows(data)
        intact = sum(map(_is_unpadded, Dialect(separator, quotes).rows(data)))
        trim = sum(not _is_unpadded(row) for row in rows) > len(rows) / 2 > intact
    return Dialect(separator, quotes, trim)


def _is_unpadded(row: Row) -> bool:
    return all(field == field.strip(" ") for field in row.fields)


def _has_quotes(lines: Batch, separator: str) -> bool:
    """CSV quotes its fields. In TSV a quote is data, unless all the text is quoted."""
    if separator == " ":
        return any(line.startswith('"') for line in lines["text"].to_pylist())
    if separator != "\t":
        return len(separator) == 1
    rows = [row.fields for row in Dialect(separator, trim=True).rows(lines)]
    if all(len(fields) == 1 for fields in rows):  # a CSV of one column
        return all(_QUOTED_FIELD.fullmatch(name) for (name,) in rows if name.startswith('"'))
    fields = [field for fields in rows if len(fields) > 1 for field in fields]
    return any('"' in field for field in fields) and all(map(_QUOTED_FIELD.fullmatch, fields))


def _check_rows_not_quoted(source: Source, lines: Batch) -> None:
    if all(re.fullmatch(r'"([^"]|"")+"', line) for line in lines["text"].to_pylist()):
        raise UserError(
            f"{source.name}: whole rows are quoted, as when a spreadsheet holds each in one cell. "
            "Split the cells into columns and save it again, or remove the quotes."
        )


def _detect_separator(source: Source, lines: Batch) -> str:
    """The one that gives a header, or else the most rows of one width."""
    # For each: the share of rows of the usual width, and whether that is wide enough.
    schema, fits = source.schema, {}
    is_list = len(schema.roles) == 1 and not source.options.columns
    within_names = () if len(schema.required) == 1 else (" ", "::")  # one name may be a whole row
    for separator in ("\t", ",", ";", "|", *within_names):
        rows = Dialect(separator, _has_quotes(lines, separator)).rows(lines)
        if any(_is_header(source, row, rows) for row in rows[:_MAX_TITLE_ROWS]):
            return separator
        widths = [len(row.fields) for row in rows if len(row.fields) > 1]
        if widths and len(widths) >= len(rows) / 2 and not is_list:
            usual = _usual_width(rows)
            fits[separator] = (widths.count(usual) / len(rows), usual >= min(3, len(schema.roles)))
    if "\t" in fits or not fits:
        return "\t"
    if fits.keys() - {" ", "::"} or fits.get(" ", (0,))[0] >= 0.9:
        fits.pop("::", None)  # it is within names, as in Gene::7
    if len(fits) > 1:
        # Names hold spaces far more often than spaces separate them.
        fits.pop(" ", None)
    best = [separator for separator, fit in fits.items() if fit == max(fits.values())]
    if len(best) > 1:
        raise UserError(
            f"{source.name}: the fields could be separated by {' or by '.join(map(repr, best))}. "
            "Add a header, or give --separator."
        )
    return best[0]


def _usual_width(rows: list[Row]) -> int:
    widths = Counter(len(row.fields) for row in [r for r in rows if may_be_data(r.text)] or rows)
    return max(widths, key=lambda width: (width > 1, widths[width], width == 3, width), default=1)


def _is_header(source: Source, row: Row, rows: list[Row]) -> bool:
    if len(row.fields) > MAX_FIELDS:
        return False
    if names := header_names(source.options.columns):
        return has_columns(row.fields, names)
    if (found := source.schema.match_header(row.fields)) is None:
        return _is_numbered_frame(row, rows) and "head" not in source.schema.may_be_empty
    elsewhere = {field for other in rows if other.fields != row.fields for field in other.fields}
    if source.schema.may_hide_relation(row.fields, found):
        # With an unknown word in it, a header must come first and share no name with the data.
        width = _usual_width(rows)
        full = [other for other in rows if len(other.fields) == width and may_be_data(other.text)]
        return [row] == full[:1] and not elsewhere.intersection(filter(None, row.fields))
    # node1 heads a column, but is an entity if other rows have it and this row's other names.
    names = [*filter(_NAME_LIKE.fullmatch, row.fields)]
    is_edge = elsewhere.intersection(names) and set(row.fields).difference(names) <= elsewhere
    return bool(source.options.header) or not is_edge


def _is_numbered_frame(row: Row, rows: list[Row]) -> bool:
    """pandas and R write their row numbers first, under an empty heading."""
    is_first = row is rows[0] and len(rows) > 1 and len(row.fields) > 2 and not row.fields[0]
    return is_first and all(other.fields[0].isdecimal() for other in rows[1:])


def _find_header(source: Source, rows: list[Row], width: int) -> Row | None:
    if source.options.header is False:
        return None
    full = [row for row in rows if len(row.fields) >= width and not _is_comment(row, width)]
    header = next((row for row in rows[:_MAX_TITLE_ROWS] if _is_header(source, row, rows)), None)
    if header and header.fields[0] in ("#", "%") and len(header.fields) == width + 1:
        # As in "# source target", where the mark is not a heading.
        header = header._replace(fields=header.fields[1:])
    if header is None or (full and len(header.fields) < width and header.line > full[0].line):
        return full[0] if source.options.header and full else None
    above = [row for row in full if row.line < header.line and all(row.fields)]
    if above and (len(above) > 1 or above[0].line == header.line - 1):
        raise UserError(
            f"{source.place(header.line)}: {quote_row(header.fields)} looks like a header, but "
            f"what is above it looks like data. Give --skip {header.line - 1} if the table starts "
            "here, or --no-header if this is a row of it."
        )
    return header


def _end_of_title(rows: list[Row], width: int) -> int:
    """With no header below it, only a blank line tells a title from a row that is too short."""
    end = 0
    for row, following in itertools.pairwise(rows):
        if len(row.fields) > 1 or width == 1:
            break
        if following.line > row.line + 1 or row.fields[0].startswith("sep="):
            end = row.line
    return end


def _is_comment(row: Row, width: int) -> bool:
    return not may_be_data(row.text) or (len(row.fields) == 1 < width and row.text[0] in "#%")

"""Lines to fields: the one parser of delimited text, for a file's sample and for all of it."""

import csv
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pbg_rs.errors import UserError
from pbg_rs.ingest.batches import Batch, in_threads, replace_column
from pbg_rs.ingest.formats.text import MAX_LINE

MAX_FIELDS = 10_000

csv.field_size_limit(max(csv.field_size_limit(), 10 * MAX_LINE))


class Row(NamedTuple):
    line: int
    fields: list[str]  # without the empty ones at the end
    text: str


@dataclass(frozen=True)
class Dialect:
    separator: str
    quotes: bool = False
    trim: bool = False

    def split(self, batches: Iterable[Batch], name: str | None = None) -> Iterator[Batch]:
        """The rows that are not blank, with their `fields`, and their `count` up to the last that
        is filled. Broken quoting is an error if the file's `name` is given."""
        unfinished: list[Batch] = []
        for batch in in_threads(self._split_at_separators, batches):
            if unfinished or batch["needs_parser"].true_count:
                batch, unfinished = self._parse_quoted(
                    pa.concat_batches([*unfinished, batch]), name
                )
            yield _count_fields(batch)
        if unfinished:
            raise _unclosed_quote(name, unfinished[0], "the file ends")

    def rows(self, sample: Batch) -> list[Row]:
        return [
            Row(row["line"], row["fields"][: row["count"]], row["text"])
            for batch in self.split([sample])
            for row in batch.to_pylist()
        ]

    def _split_at_separators(self, lines: Batch) -> Batch:
        """Right for every line, unless a quoted field holds a separator, a quote or a line end."""
        if self.separator == " ":
            text = pc.ascii_trim_whitespace(lines["text"])
            fields = pc.ascii_split_whitespace(text, max_splits=MAX_FIELDS)
        else:
            fields = pc.split_pattern(lines["text"], self.separator, max_splits=MAX_FIELDS)
        values, needs_parser = self._trimmed(fields.values), np.zeros(len(lines), bool)
        if self.quotes and (is_quoted := pc.starts_with(values, '"')).true_count:
            is_simple = pc.match_substring_regex(values, '^"[^"]*"$')
            needs_parser = _reduce_by_row(np.logical_or, pc.and_not(is_quoted, is_simple), fields)
            values = self._trimmed(pc.if_else(is_simple, pc.ascii_trim(values, '"'), values))
        lines = lines.append_column("fields", pa.ListArray.from_arrays(fields.offsets, values))
        return lines.append_column("needs_parser", pa.array(needs_parser))

    def _parse_quoted(self, batch: Batch, name: str | None) -> tuple[Batch, list[Batch]]:
        """Split again the rows that need a CSV parser. Also returns the lines of a row that goes
        on in the next batch."""
        lines, parsed = batch["text"].to_pylist(), list[list[str]]()
        # For each line, its place among the old fields and then `parsed`; -1 if it starts no row.
        origins, unfinished, end = np.arange(len(lines)), [], 0
        for start in np.flatnonzero(batch["needs_parser"]).tolist():
            if start < end:
                continue
            reader = csv.reader(
                (lines[at] + "\n" for at in range(start, len(lines))),
                delimiter=self.separator,
                skipinitialspace=self.trim or self.separator == " ",
                strict=name is not None,
            )
            origins[start] = len(lines) + len(parsed)
            try:
                parsed.append(next(reader))
            except csv.Error as error:
                if "end of data" not in str(error) or sum(map(len, lines[start:])) > MAX_LINE:
                    raise _unclosed_quote(name, batch[start:], error) from None
                origins[start:], unfinished = -1, [batch[start:]]
                break
            end = start + reader.line_num
            if reader.line_num > 1:
                origins[start + 1 : end] = -1
        lists = pa.array(parsed, batch["fields"].type)
        lists = pa.ListArray.from_arrays(lists.offsets, self._trimmed(lists.values))
        fields = pa.concat_arrays([batch["fields"], lists]).take(origins[origins >= 0])
        return replace_column(batch.filter(origins >= 0), "fields", fields), unfinished

    def _trimmed(self, values: pa.Array) -> pa.Array:
        return pc.utf8_trim_whitespace(values) if self.trim else values


def field_at(rows: Batch, place: int) -> pa.Array:
    """Null where a row is too short."""
    fields, is_short = rows["fields"], rows["count"].to_numpy() <= place
    return fields.values.take(pa.array(fields.offsets.to_numpy()[:-1] + place, mask=is_short))


def _unclosed_quote(name: str | None, lines: Batch, cause: object) -> UserError:
    return UserError(
        f"{name}:{lines['line'][0]}: a quoted field is not closed properly ({cause}). If quotes "
        "are part of the names, give --no-quotes."
    )


def _count_fields(rows: Batch) -> Batch:
    fields = rows["fields"]
    is_filled = pc.binary_length(fields.values).to_numpy() > 0
    is_visible = is_filled & ~pc.utf8_is_space(fields.values).to_numpy(False)
    if is_visible.all():
        return rows.append_column("count", fields.value_lengths())
    ends = _reduce_by_row(np.maximum, np.arange(1, len(is_filled) + 1) * is_filled, fields)
    rows = rows.append_column("count", pa.array(ends - fields.offsets.to_numpy()[:-1]))
    return rows.filter(_reduce_by_row(np.logical_or, is_visible, fields))


def _reduce_by_row(operation: np.ufunc, by_field: np.ndarray, fields: pa.ListArray) -> np.ndarray:
    """One value for each row. Even an empty line has a field."""
    return operation.reduceat(np.asarray(by_field), fields.offsets.to_numpy()[:-1])

"""Reading the tables that users hand to commands: triples, queries, labels, texts and types."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pbg_rs.errors import UserError
from pbg_rs.ingest import formats
from pbg_rs.ingest.batches import gathered
from pbg_rs.ingest.columns import END_TYPES, ENDS, Schema, holds_more_of, key_of, names_role
from pbg_rs.ingest.options import ReadOptions
from pbg_rs.ingest.source import Source


@dataclass(frozen=True)
class FileRows:
    """Text columns by role, in the order of the file or frame, with duplicates kept."""

    source: Source
    table: pa.Table  # a column for each role, and `line`

    @cached_property
    def columns(self) -> dict[str, list[Any]]:
        return self.table.drop_columns("line").to_pydict()

    def __getitem__(self, role: str) -> list[Any]:
        return self.columns[role]

    def __contains__(self, role: str) -> bool:
        return role in self.table.column_names

    def __len__(self) -> int:
        return len(self.table)

    def take(self, rows: np.ndarray) -> FileRows:
        return FileRows(self.source, self.table.take(rows))

    def with_constant(self, role: str, text: str) -> FileRows:
        return FileRows(self.source, self.table.append_column(role, pa.repeat(text, len(self))))

    def heading_key(self, role: str) -> str:
        """`film` if the role's column is headed film_id or filmId; otherwise empty."""
        return (key_of(self.source.columns[role]) or "").lower()

    @property
    def end(self) -> str:
        """What a list of entities lists: heads, unless its heading is a word for tails."""
        return "tail" if names_role(self.source.columns["entity"], "tail") else "head"

    def place(self, row: int) -> str:
        """`file:line`, to start a message about a row."""
        return self.source.place(self.table["line"][row].as_py())


def stream_table(
    item: Any,
    roles: Sequence[str],
    rows_at_once: float,
    *,
    optional: Sequence[str] = (),
    ragged: bool = False,
    columns: Sequence[str | int] = (),
    find_names: Callable[[list[str]], Collection[str]] = lambda _: (),
    shares_flags: bool = False,
    **reading: Any,
) -> Iterator[FileRows]:
    """Read a file or a frame as an import would, in pieces of about `rows_at_once` rows.

    `roles` names the columns in the order that a file without a header has them. A header may
    put them in any order among others, under their usual synonyms. The roles are head, relation,
    tail, label (1 or -1), entity, text and types. A table of triples also gets any head_type and
    tail_type that its header has.

    An `optional` role may be missing from the file, and so from the result, or (but for label)
    empty in some rows. With `ragged`, a row has any number of fields for the last role, and gives
    a row for each. A row that looks like a comment is kept if `find_names` finds its first field.
    `columns` and `reading` are the flags that say how to read a file. One that its format cannot
    use is refused, unless the file `shares_flags` with others.

    A header in unknown words is returned as a row: report names that the graph lacks with
    `FileRows.place`.
    """
    is_file, last = isinstance(item, str | os.PathLike), roles[-1]
    may_be_empty = (*(role for role in optional if role != "label"), *[last] * ragged)
    types = END_TYPES if "head" in roles else ()
    may_be_empty += types if "head" in optional else ()
    schema = Schema(tuple(roles), tuple(optional), types, may_be_empty, ragged)
    options = ReadOptions(_by_role(columns, schema), **reading)
    source = Source(os.fspath(item) if is_file else "the table", schema, options)
    batches = formats.read(source, Path(item) if is_file else item)
    if is_file and not shares_flags:
        formats.refuse_unused_flags(options.flags, [source])
    for number, table in enumerate(gathered(batches, rows_at_once)):
        if number == 0 and last == "entity" and source.is_text and options.header is None:
            first = table[last][0].as_py()  # such as userId or tail, alone on its line
            is_heading = key_of(first) or first.lower() in ENDS
            if is_heading and not (source.headings or find_names([first])):
                table, source.headings = table[1:], [first]
        if source.may_have_comments:
            leading = table[source.leading_role]
            names = [*find_names(leading.filter(table["commented"]).to_pylist())]
            is_named = pc.is_in(leading, pa.array(names, pa.string()))
            table = table.filter(pc.or_(pc.invert(table["commented"]), is_named))
        if ragged:
            table = _unnest(table, source, last)
        found = {r: table[r] if r == "label" else table[r].fill_null("") for r in source.positions}
        for role in () if ragged else found.keys() & may_be_empty:
            if not pc.sum(pc.binary_length(found[role])).as_py():
                del found[role]
        yield FileRows(source, pa.table({**found, "line": table["line"]}))


def _by_role(columns: Sequence[str | int], schema: Schema) -> dict[str, str]:
    is_edge_list = len(columns) == 2 and schema.required == [*ENDS]
    if len(columns) > len(schema.roles):
        raise UserError(f"--columns takes {','.join(schema.roles).upper()} here, and no more.")
    return dict(zip(ENDS if is_edge_list else schema.roles, map(str, columns), strict=False))


def _unnest(table: pa.Table, source: Source, role: str) -> pa.Table:
    """A row for each filled field of the role: in its own column, or in a later one."""
    if "fields" in table.column_names and role not in source.options.columns:
        first = source.positions[role]
        others = {at for at, name in enumerate(source.headings) if not holds_more_of(name, role)}
        others = {*others, *source.positions.values()} - {first}
        rows = table["fields"].to_pylist()
        items = [
            [f for at, f in enumerate(row) if at >= first and at not in others] for row in rows
        ]
        lists = pa.array(items, pa.list_(pa.string()))
        table = table.drop_columns([role, "fields"]).take(pc.list_parent_indices(lists))
        table = table.append_column(role, lists.values)
    return table.filter(pc.not_equal(table[role], ""))

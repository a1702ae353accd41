"""Reading the tables that users hand to commands: triples, queries, labels, texts and types."""

import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pbg_rs.errors import UserError
from pbg_rs.ingest import formats
from pbg_rs.ingest.columns import END_TYPES, ENDS, Schema, holds_more_of
from pbg_rs.ingest.options import ReadOptions
from pbg_rs.ingest.source import Source


@dataclass(frozen=True)
class FileRows:
    """Text columns by role, in the file's order, with duplicates kept."""

    path: Path
    columns: dict[str, list[Any]]
    lines: list[int]

    def __getitem__(self, role: str) -> list[Any]:
        return self.columns[role]

    def __contains__(self, role: str) -> bool:
        return role in self.columns

    def __len__(self) -> int:
        return len(self.lines)

    def place(self, row: int) -> str:
        """`file:line`, to start a message about a row."""
        return f"{self.path}:{self.lines[row]}"


def read_table(
    path: str | os.PathLike[str],
    roles: Sequence[str],
    *,
    optional: Sequence[str] = (),
    ragged: bool = False,
    columns: Sequence[str | int] = (),
    find_names: Callable[[list[str]], Collection[str]] = lambda _: (),
    shares_flags: bool = False,
    **reading: Any,
) -> FileRows:
    """Read a file in any format that an import reads.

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
    path, last = Path(path), roles[-1]
    may_be_empty = (*(role for role in optional if role != "label"), *[last] * ragged)
    types = END_TYPES if "head" in roles else ()
    may_be_empty += types if "head" in optional else ()
    schema = Schema(tuple(roles), tuple(optional), types, may_be_empty, ragged)
    source = Source(str(path), schema, ReadOptions(_by_role(columns, schema), **reading))
    batches = formats.read(source, path)
    if not shares_flags:
        formats.refuse_unused_flags(source.options.flags, [source])
    table = pa.Table.from_batches(batches)
    if source.may_have_comments:
        leading = table[source.leading_role]
        names = [*find_names(leading.filter(table["commented"]).to_pylist())]
        is_named = pc.is_in(leading, pa.array(names, pa.string()))
        table = table.filter(pc.or_(pc.invert(table["commented"]), is_named))
    if ragged:
        table = _unnest(table, source, last)
    found = {
        role: (table[role] if role == "label" else table[role].fill_null("")).to_pylist()
        for role in source.positions
    }
    filled = {r: values for r, values in found.items() if r not in may_be_empty or any(values)}
    return FileRows(path, found if ragged else filled, table["line"].to_pylist())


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

"""Reading the tables that users hand to commands: triples, queries, labels, texts and types."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pbg_rs.ingest import formats
from pbg_rs.ingest.columns import END_TYPES, Schema, continues
from pbg_rs.ingest.options import ReadOptions
from pbg_rs.ingest.source import Source


@dataclass(frozen=True)
class Table:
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

    def truths(self) -> list[bool]:
        """The `label` column: whether each triple is true."""
        return self["label"]


def read_table(
    path: Path | str,
    roles: Sequence[str],
    *,
    optional: Sequence[str] = (),
    ragged: bool = False,
    options: ReadOptions | None = None,
    is_name: Callable[[str], bool] = lambda _: False,
) -> Table:
    """Read a file in any format that an import reads.

    `roles` names the columns in the order that a file without a header has them. A header may
    put them in any order among others, under their usual synonyms. The roles are head, relation,
    tail, label (1 or -1), entity, text and types. A table of triples also gets any head_type and
    tail_type that its header has.

    An `optional` role may be missing from the file, and so from the result, or (but for label)
    empty in some rows. With `ragged`, a row has any number of fields for the last role, and gives
    a row for each. A row that looks like a comment is kept if its first field `is_name`.

    A header in unknown words is returned as a row: report names that the graph lacks with
    `Table.place`.
    """
    path, last = Path(path), roles[-1]
    may_be_empty = (*(role for role in optional if role != "label"), *[last] * ragged)
    types = END_TYPES if "head" in roles else ()
    schema = Schema(tuple(roles), tuple(optional), types, may_be_empty, ragged)
    source = Source(str(path), schema, options or ReadOptions())
    table = pa.Table.from_batches(formats.read(source, path))
    if source.may_have_comments:
        rows = zip(table["commented"].to_pylist(), table[roles[0]].to_pylist(), strict=True)
        table = table.filter([not commented or is_name(name) for commented, name in rows])
    if ragged:
        table = _one_a_row(table, source, last)
    columns = {
        role: (table[role] if role == "label" else table[role].fill_null("")).to_pylist()
        for role in source.positions
    }
    filled = {r: values for r, values in columns.items() if r not in may_be_empty or any(values)}
    return Table(path, columns if ragged else filled, table["line"].to_pylist())


def _one_a_row(table: pa.Table, source: Source, role: str) -> pa.Table:
    """A row for each filled field of the role: in its own column, or in a later one."""
    if "fields" in table.column_names and role not in source.options.columns:
        first = source.positions[role]
        others = {at for at, name in enumerate(source.headings) if not continues(name, role)}
        others = {*others, *source.positions.values()} - {first}
        rows = table["fields"].to_pylist()
        items = [
            [f for at, f in enumerate(row) if at >= first and at not in others] for row in rows
        ]
        lists = pa.array(items, pa.list_(pa.string()))
        table = table.drop_columns([role, "fields"]).take(pc.list_parent_indices(lists))
        table = table.append_column(role, lists.values)
    return table.filter(pc.not_equal(table[role], ""))

"""One input as it is being read: where its roles are, and which rows it has lost."""

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pbg_rs.errors import UserError
from pbg_rs.ingest import roles
from pbg_rs.ingest.batches import Batch
from pbg_rs.ingest.columns import EDGES, TRIPLE, Positions, Schema, is_attribute, quote_row
from pbg_rs.ingest.options import ReadOptions

_MEND_OR_SKIP = "Mend the row, or drop all such rows with --skip-bad-rows"


class FirstRow(NamedTuple):
    """A text file's first row, whose standing as header or data was our guess."""

    place: str
    values: dict[str, str]  # by role
    taken_as_header: bool


@dataclass
class Source:
    name: str
    schema: Schema
    options: ReadOptions
    is_text: bool = False
    format: str = ""  # as messages name it
    headings: Sequence[str] = ()
    first_rows: Sequence[Sequence[str]] = ()
    positions: Positions = field(default_factory=dict)
    by_position: bool = False  # neither a heading nor a flag says where the ends are
    types: tuple[str, str] | None = None  # of all heads, and of all tails
    starts_with_header: bool = False  # the first row of the batches is no data
    first_row: FirstRow | None = None
    may_have_stray_spaces: bool = False
    may_have_comments: bool = False  # rows marked `commented`, which only the graph can judge
    dropped: Counter[str] = field(default_factory=Counter)
    blank_node_suffix: str = ""
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def leading_role(self) -> str | None:
        """The role of the first column, if it holds names."""
        return next((r for r in (*TRIPLE, "entity") if self.positions.get(r) == 0), None)

    @property
    def columns(self) -> dict[str, str]:
        """For each role, the heading or the number of its column."""
        return {
            role: self.headings[at] if at < len(self.headings) else str(at + 1)
            for role, at in self.positions.items()
        }

    def locate(self, headings: Sequence[str], rows: Sequence[Sequence[str]], place: str) -> None:
        """Find the roles' columns, given the headings (if any) and the first rows."""
        schema, chosen = self.schema, self.options.columns
        if not headings and self.format != "delimited":  # which has looked for its header already
            if self.options.header is None and schema.match_header(rows[0]):
                raise UserError(
                    f"{place}: the first row, {quote_row(rows[0])}, looks like a header. Give "
                    "--header if it is one, or --no-header if it is data."
                )
            if self.options.header:
                headings, rows, self.starts_with_header = rows[0], rows[1:] or rows, True
        fields = headings or rows[0]
        positions, self.by_position = schema.locate(fields, bool(headings), chosen, place)
        if positions and schema == EDGES and "label" not in chosen:
            positions = self._find_labels(positions, headings, [*zip(*rows, strict=False)])
        if positions is None:
            doubt = f"{place}: cannot tell which of {quote_row(fields)} are the"
            if schema == EDGES:
                raise roles.refusal(f"{doubt} head, relation and tail", rows, headings)
            raise UserError(
                f"{doubt} {', '.join(schema.roles[:3])}. Head the columns with those words, or "
                "give --columns, by name or by position from 1."
            )
        self.headings, self.first_rows, self.positions = headings, rows, positions

    def _find_labels(
        self, positions: Positions, headings: Sequence[str], columns: list[tuple[str, ...]]
    ) -> Positions | None:
        """None if a fourth column holds no labels. Overlooked ones would make false rows edges."""
        if "label" in positions:
            are_labels = [value.lower() in roles.LABELS for value in columns[positions["label"]]]
            return None if self.by_position and np.mean(are_labels[1:] or 1) < 0.9 else positions
        for at, column in enumerate(columns):
            heading = "".join(headings[at : at + 1])
            is_guessed = at == positions.get("relation") and "relation" not in self.options.columns
            is_spare = at not in positions.values() and not (heading and is_attribute(heading))
            if is_guessed and heading.lower() == "label" and {*column} <= {*roles.LABELS}:
                otherwise = f"--columns {positions['head'] + 1},{at + 1},{positions['tail'] + 1}"
            elif is_spare and {*column} == {"1", "-1"}:
                otherwise = "--label-column none"
            else:
                continue
            raise UserError(
                f"{self.name}: column {at + 1} holds {' and '.join(sorted({*column}))}. If they "
                f"mark true and false rows, import with --label-column {at + 1}; if not, with "
                f"{otherwise}."
            )
        return positions

    def drop(self, batch: Batch, unwanted: pa.Array | np.ndarray, reason: str) -> Batch:
        unwanted = pa.array(unwanted)
        if not unwanted.true_count:
            return batch
        with self._lock:
            self.dropped[reason] += unwanted.true_count
        return batch.filter(pc.invert(unwanted))

    def reject(
        self, batch: Batch, bad: pa.Array | np.ndarray, why: Callable[[dict], str], advice: str = ""
    ) -> Batch:
        """Stop at the first bad row, or drop them all if the user has asked for that."""
        bad = pa.array(bad)
        if bad.true_count and "commented" in batch.column_names:
            is_comment = pc.and_(bad, batch["commented"])
            batch, bad = self.drop(batch, is_comment, "comment"), bad.filter(pc.invert(is_comment))
        if bad.true_count and not self.options.skip_bad_rows:
            [row] = batch.filter(bad)[:1].to_pylist()
            advice = advice or (_MEND_OR_SKIP if self.schema == EDGES else "Mend or remove the row")
            raise UserError(f"{self.place(row['line'])}: {why(row)}. {advice}.")
        return self.drop(batch, bad, "bad row")

    def check_count(self, stated: int, found: int) -> None:
        """For formats that say how many rows they have."""
        if stated != found and not self.dropped["bad row"]:
            raise UserError(
                f"{self.name}: its first line promises {stated:,} rows, and {found:,} follow. If "
                "the file is whole, correct that line."
            )

    def place(self, line: int) -> str:
        return f"{self.name}:{line}" if self.is_text else f"{self.name}, row {line}"

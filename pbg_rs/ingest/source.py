"""One input as it is being read: where its roles are, what its fields may hold, what it lost."""

import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pbg_rs.errors import UserError
from pbg_rs.ingest import roles
from pbg_rs.ingest.columns import EDGES, ENDS, Positions, Schema, is_attribute, quote_row
from pbg_rs.ingest.options import ReadOptions
from pbg_rs.machine import usable_cores

Batch: TypeAlias = pa.RecordBatch  # every one has the column `line`
Item = TypeVar("Item")

MAX_NAME = 10_000

_TRUE_LABELS = ("1", "+1", "1.0", "true")
_LABELS = (*_TRUE_LABELS, "-1", "0", "-1.0", "0.0", "false")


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
    is_delimited: bool = False
    headings: Sequence[str] = ()
    first_rows: Sequence[Sequence[str]] = ()
    positions: Positions = field(default_factory=dict)
    by_position: bool = False  # neither a heading nor a flag says where the ends are
    types: tuple[str, str] | None = None  # of all heads, and of all tails
    first_row: FirstRow | None = None
    may_have_stray_spaces: bool = False
    may_have_comments: bool = False  # rows marked `commented`, which only the graph can judge
    dropped: Counter[str] = field(default_factory=Counter)
    blank_node_suffix: str = ""
    _lock: threading.Lock = field(default_factory=threading.Lock)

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
        fields = headings or rows[0]
        positions, self.by_position = schema.locate(fields, bool(headings), chosen, place)
        if positions and schema == EDGES and "label" not in chosen:
            positions = self._check_labels(positions, headings, [*zip(*rows, strict=False)])
        if positions is None:
            doubt = f"{place}: cannot tell which of {quote_row(fields)} are the"
            if schema == EDGES:
                raise roles.refusal(f"{doubt} head, relation and tail", rows, headings)
            raise UserError(
                f"{doubt} {', '.join(schema.roles[:3])}. Head the columns with those words, or "
                "give --columns, by name or by position from 1."
            )
        self.headings, self.first_rows, self.positions = headings, rows, positions

    def _check_labels(
        self, positions: Positions, headings: Sequence[str], columns: list[tuple[str, ...]]
    ) -> Positions | None:
        """None if a fourth column holds no labels. Overlooked ones would make false rows edges."""
        if "label" in positions:
            are_labels = [value.lower() in _LABELS for value in columns[positions["label"]]]
            return None if self.by_position and np.mean(are_labels[1:] or 1) < 0.9 else positions
        for at, column in enumerate(columns):
            heading = "".join(headings[at : at + 1])
            is_guessed = at == positions.get("relation") and "relation" not in self.options.columns
            is_spare = at not in positions.values() and not (heading and is_attribute(heading))
            if is_guessed and heading.lower() == "label" and {*column} <= {*_LABELS}:
                otherwise = f"--columns {positions['head'] + 1},{at + 1},{positions['tail'] + 1}"
            elif is_spare and self.is_text and {*column} == {"1", "-1"}:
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
            skipping = ", or drop all such rows with --skip-bad-rows" * (self.schema == EDGES)
            raise UserError(
                f"{self.place(row['line'])}: {why(row)}. {advice or 'Mend it' + skipping}."
            )
        return self.drop(batch, bad, "bad row")

    def place(self, line: int) -> str:
        return f"{self.name}:{line}" if self.is_text else f"{self.name}, row {line}"

    def check(self, batch: Batch) -> Batch:
        """The rows whose fields suit their roles, with labels as booleans and weights as floats."""
        for role in self.positions:
            check = {"label": self._check_label, "weight": self._check_weight}.get(role)
            batch = check(batch) if check else self._check_name(batch, role)
        return batch

    def _check_name(self, batch: Batch, role: str) -> Batch:
        sizes = pc.binary_length(batch[role]).fill_null(0).to_numpy()
        # Counting bytes is free, and spares nearly all the counting of characters.
        if role != "text" and sizes.max(initial=0) > MAX_NAME:
            sizes = pc.utf8_length(batch[role]).fill_null(0).to_numpy()
        fewest = role not in self.schema.may_be_empty
        bad = (sizes < fewest) | (sizes > MAX_NAME) & (role != "text")
        too_long = f"over the limit of {MAX_NAME:,} characters"
        batch = self.reject(
            batch, bad, lambda r: f"the {role} is {too_long if r[role] else 'empty'}"
        )
        if (prefix := self.options.type_prefix) and role in ENDS:
            bad = pc.less(pc.find_substring(batch[role], prefix), 1)
            fault = f"does not start with a type and {prefix!r}"
            batch = self.reject(batch, bad, lambda row: f"the {role} {row[role][:60]!r} {fault}")
        return batch

    def _check_label(self, batch: Batch) -> Batch:
        labels = pc.ascii_lower(batch["label"])
        batch = batch.append_column("truth", pc.is_in(labels, pa.array(_TRUE_LABELS)))
        fault = "is not a label, 1 or -1 (--label-column none ignores the column)"
        bad = pc.invert(pc.is_in(labels, pa.array(_LABELS)))
        batch = self.reject(batch, bad, lambda row: f"{(row['label'] or '')[:60]!r} {fault}")
        return replace_column(batch, "label", batch["truth"]).drop_columns("truth")

    def _check_weight(self, batch: Batch) -> Batch:
        text = pc.ascii_trim_whitespace(batch["weight"])
        is_number = pc.match_substring_regex(text, f"^{roles.NUMBER}$")
        weights = pc.if_else(is_number, text, None).cast(pa.float32()).fill_null(np.nan).to_numpy()
        bad = ~(np.isfinite(weights) & (weights >= 0))
        fault = "is not a finite number, 0 or more (--weight-column none ignores the column)"
        batch = self.reject(
            batch, bad, lambda row: f"the weight {row['weight'] or ''!r:.60} {fault}"
        )
        return replace_column(batch, "weight", np.abs(weights[~bad]))


def replace_column(batch: Batch, name: str, values: pa.Array | np.ndarray) -> Batch:
    return batch.drop_columns(name).append_column(name, pa.array(values))


def in_threads(
    work: Callable[[Item], Batch], items: Iterable[Item], most: int = 4
) -> Iterator[Batch]:
    """`map`, a few items ahead of the caller. Arrow's kernels release the GIL."""
    threads = min(usable_cores(), most)
    pending = deque[Future[Batch]]()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        yield from map(Future.result, pending)

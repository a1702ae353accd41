"""All of a graph's inputs in DuckDB, as one view of text, `triples`."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pbg_rs.errors import UserError
from pbg_rs.ingest import formats, roles
from pbg_rs.ingest.batches import Batch, gathered, in_threads, replace_column
from pbg_rs.ingest.columns import EDGES, END_TYPES, ENDS, NO_COLUMN, TRIPLE
from pbg_rs.ingest.formats import openke
from pbg_rs.ingest.options import ReadOptions
from pbg_rs.ingest.source import Source
from pbg_rs.ingest.workspace import insert

logger = logging.getLogger(__name__)

SPLITS = ("train", "valid", "test")
FALSE = "_false"

_INSERT_BYTES = 32 * 10**6  # DuckDB spends milliseconds on any statement
_SAMPLE_ROWS = 20_000


@dataclass
class LoadedSource:
    """An input's table, and what is true of all its rows but is not in their columns."""

    split: str
    table: str
    source: Source
    sample: dict[str, list[Any]]  # by role: evenly spaced rows, from the first
    relation: str | None = None
    types: tuple[str, str] | None = None

    def describe(self) -> dict[str, Any]:
        """For the summary: where the roles were, and the first edge as it was understood."""
        source, prefix = self.source, self.source.options.type_prefix
        edge = {role: values[0] for role, values in self.sample.items() if values}
        edge |= {"relation": self.relation} if self.relation else {}
        types = [edge.get(end, "").split(prefix)[0] for end in ENDS] if prefix else self.types
        edge |= zip(END_TYPES, types or (), strict=False)
        used = source.positions.values()
        return {
            "name": source.name,
            "columns": source.columns,
            "unused": [name for at, name in enumerate(source.headings) if name and at not in used],
            "first_edge": {r: edge[r] for r in EDGES.roles + EDGES.named_only if r in edge},
        }


def load_inputs(
    db: duckdb.DuckDBPyConnection,
    inputs: Mapping[str, Any],
    options: ReadOptions,
    given_flags: Sequence[str],
    earlier_entities: int,
) -> list[LoadedSource]:
    """Each split's files or frames. When they extend a graph, `options` may hold more than the
    `given_flags`."""
    db.execute("CREATE TABLE relation_names (relation UINTEGER, name VARCHAR)")
    listed, loaded = _list_inputs(inputs), list[LoadedSource]()
    # A blank node belongs to its file, but one file for each split is one document cut up.
    is_one_document = all(len(items) < 2 for items in listed.values())
    items = [(split, item) for split in listed for item in listed[split]]
    for number, (split, item) in enumerate(items):
        name = str(item) if isinstance(item, Path) else f"the {split} table"
        document = earlier_entities + (0 if is_one_document else number)
        source = Source(name, EDGES, options, blank_node_suffix=f"#{document}" if document else "")
        batches, table = formats.read(source, item), f"input_{number}"
        if number == len(items) - 1:
            formats.refuse_unused_flags(given_flags, [*(one.source for one in loaded), source])
        loaded.append(LoadedSource(split, table, source, _load(db, table, source, batches)))
        if split == "train":
            _check_roles(loaded[-1])
    _check_chosen_columns(loaded, options)
    return loaded


def create_triples(db: duckdb.DuckDBPyConnection, loaded: list[LoadedSource]) -> None:
    """Its columns are folder, head, relation (as in `relation_names`), tail, weight, and head_type
    and tail_type ('' if untyped)."""
    folders = (*SPLITS, *(split + FALSE for split in SPLITS))
    db.execute(f"CREATE TYPE folder AS ENUM {folders}")
    db.execute(f"CREATE VIEW triples AS {_union([_select(db, one) for one in loaded])}")
    marked = [one for one in loaded if one.source.may_have_comments]
    for table in (one.table for one in marked):  # so that none is evidence for another
        db.execute(f"CREATE TABLE {table}_marked AS FROM {table} WHERE commented")
        db.execute(f"DELETE FROM {table} WHERE commented")
    for one in marked:
        _judge_marked_rows(db, one)
    for split in dict.fromkeys(one.split for one in loaded):
        if not db.sql(f"FROM triples WHERE folder = '{split}' LIMIT 1").fetchall():
            raise UserError(f"--{split} has no rows but comments, or rows that are labelled false.")


def _judge_marked_rows(db: duckdb.DuckDBPyConnection, loaded: LoadedSource) -> None:
    """A whole row that starts with `# ` is an edge if other rows have its first name. It is a
    comment if they have that name without the mark, or have none of its names."""
    source, marked = loaded.source, f"{loaded.table}_marked"
    rows = f"(SELECT *, name AS relation_name FROM {marked} JOIN relation_names USING (relation))"
    if "relation" not in source.positions:
        rows = f"(SELECT *, '' AS relation_name FROM {marked})"
    first = "relation_name" if source.leading_role == "relation" else source.leading_role
    db.execute(f"""
        CREATE OR REPLACE TABLE judged AS
        WITH marked AS (SELECT *, {first} AS first, ltrim({first}, '# ') AS unmarked FROM {rows}),
        wanted AS (SELECT unnest([head, tail, unmarked]) AS name FROM marked),
        known AS (
            FROM wanted SEMI JOIN triples ON name = head
            UNION FROM wanted SEMI JOIN triples ON name = tail
            UNION SELECT name FROM relation_names SEMI JOIN triples USING (relation)
        )
        SELECT *, first IN (FROM known) AS is_edge, unmarked NOT IN (FROM known) AND (
            head IN (FROM known) OR tail IN (FROM known) OR relation_name IN (FROM known)
        ) AS may_be_edge FROM marked
    """)
    [(count, example, doubtful)] = db.sql(
        "SELECT count(*), min(first), min(first) FILTER (may_be_edge) FROM judged WHERE NOT is_edge"
    ).fetchall()
    if doubtful:
        raise UserError(
            f"{source.name}: the row that starts with {doubtful[:60]!r} could be an edge or a "
            "comment. Import with --no-comments to keep such rows, or with --comments to drop them."
        )
    if count:
        source.dropped["comment"] += count
        logger.warning("%s: %d whole row(s) taken for comments: %r", source.name, count, example)
    columns = ", ".join(db.table(marked).columns)
    db.execute(f"INSERT INTO {loaded.table} SELECT {columns} FROM judged WHERE is_edge")


def _list_inputs(inputs: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Each split's paths and frames. An OpenKE folder supplies the splits that are not given."""
    listed = {}
    for split in SPLITS:
        given = inputs.get(split)
        is_many = isinstance(given, list | tuple) and not any(map(_is_row, given[:1]))
        items = [] if given is None else given if is_many else [given]
        listed[split] = [Path(x) if isinstance(x, str | os.PathLike) else x for x in items]

    def file_of(item: Any, split: str) -> Path | None:
        return openke.split_file(item, split) if isinstance(item, Path) else None

    implied = {
        split: [*filter(None, (file_of(x, split) for x in listed["train"]))] for split in SPLITS
    }
    return {s: [file_of(x, s) or x for x in items] or implied[s] for s, items in listed.items()}


def _is_row(item: Any) -> bool:
    values = [*item.values()] if isinstance(item, Mapping) else item
    return isinstance(values, list | tuple | np.ndarray) and all(map(np.isscalar, values[:1]))


def _load(
    db: duckdb.DuckDBPyConnection, table: str, source: Source, batches: Iterator[Batch]
) -> dict[str, list]:
    """Fill a new table, and return a sample of it."""

    def store(rows: pa.Table) -> pa.Table:
        columns = dict(zip(rows.column_names, rows.columns, strict=True))
        if "relation" in columns:
            columns["relation"] = _encode_relations(db, rows["relation"])
        insert(db, table, columns)
        return rows.filter(pc.invert(rows["commented"])) if source.may_have_comments else rows

    def shrink(batch: Batch) -> Batch:
        """While it is still in the processor's cache."""
        if "relation" in source.positions:
            batch = replace_column(batch, "relation", batch["relation"].dictionary_encode())
        return batch.drop_columns("line")

    samples, step = list[pa.Table](), 1
    tables = gathered(in_threads(shrink, batches), _INSERT_BYTES, lambda batch: batch.nbytes)
    for rows in in_threads(store, tables, most=1):
        sample = pa.concat_tables([*samples, _thin(rows.select(source.positions), step)])
        thinning = 1 + len(sample) // _SAMPLE_ROWS
        samples, step = [_thin(sample, thinning)], step * thinning
    pa.default_memory_pool().release_unused()
    return samples[0].to_pydict()


def _thin(rows: pa.Table, step: int) -> pa.Table:
    """Every step-th row, in plain columns that keep no batch or dictionary alive."""
    batches = [batch.take(np.arange(0, len(batch), step)) for batch in rows.to_batches()]
    plain = pa.schema((f.name, getattr(f.type, "value_type", f.type)) for f in rows.schema)
    return pa.Table.from_batches(batches, rows.schema).cast(plain).combine_chunks()


def _encode_relations(db: duckdb.DuckDBPyConnection, names: pa.ChunkedArray) -> np.ndarray:
    """Relations are few and their names long, so rows hold numbers. A name may get several."""
    chunks, first = names.unify_dictionaries().chunks, len(db.table("relation_names"))
    distinct = chunks[-1].dictionary
    insert(db, "relation_names", {"relation": first + np.arange(len(distinct)), "name": distinct})
    return np.concatenate([chunk.indices for chunk in chunks]).astype(np.uint32) + first


def _check_roles(loaded: LoadedSource) -> None:
    source, sample = loaded.source, loaded.sample
    if not (source.by_position and sample.get("relation")):
        return
    if reason := roles.contradiction(*(sample[role] for role in TRIPLE)):
        problem = f"{source.name} does not look like head, relation, tail: {reason}"
        samples = {source.positions[role]: sample[role] for role in TRIPLE}
        raise roles.refusal(problem, source.first_rows, source.headings, samples)


def _check_chosen_columns(loaded: list[LoadedSource], options: ReadOptions) -> None:
    """Every training file needs the chosen weights, and some file the chosen labels."""
    for role in ("label", "weight"):
        lacking = [one for one in loaded if role not in one.source.positions]
        needy = [one for one in lacking if one.split == "train" and role == "weight"]
        column = options.columns.get(role, NO_COLUMN)
        if column != NO_COLUMN and (needy or len(lacking) == len(loaded)):
            subject = f"{needy[0].source.name} lacks" if needy else "No file has"
            raise UserError(f"{subject} the column {column!r} that --{role}-column names.")


def _union(selects: list[str]) -> str:
    """Nested in halves, because a chain of a thousand files is too deep for DuckDB."""
    if len(selects) == 1:
        return selects[0]
    half = len(selects) // 2
    return f"({_union(selects[:half])}) UNION ALL ({_union(selects[half:])})"


def _select(db: duckdb.DuckDBPyConnection, loaded: LoadedSource) -> str:
    positions, prefix = loaded.source.positions, loaded.source.options.type_prefix

    def variable(name: str, value: str) -> str:
        db.execute(f"SET VARIABLE {loaded.table}_{name} = ?", [value])
        return f"getvariable('{loaded.table}_{name}')"

    folder = f"'{loaded.split}'::folder"
    if "label" in positions:
        folder = f"if(label, {folder}, '{loaded.split}{FALSE}'::folder)"
    relation = "relation"
    if loaded.relation:
        [relation] = _encode_relations(
            db, pa.chunked_array([[loaded.relation]]).dictionary_encode()
        )
    types = [role if role in positions else "''" for role in END_TYPES]
    if loaded.types:
        types = [*map(variable, END_TYPES, loaded.types, strict=True)]
    elif prefix:
        types = [f"split_part({end}, {variable('prefix', prefix)}, 1)" for end in ENDS]
    return f"""SELECT {folder} AS folder, head, {relation}::UINTEGER AS relation, tail,
        {"weight" if "weight" in positions else "1::FLOAT"} AS weight,
        {types[0]} AS head_type, {types[1]} AS tail_type FROM {loaded.table}"""

"""Doubts about the input that only the whole graph can settle."""

import logging

import duckdb

from pbg_rs.errors import UserError
from pbg_rs.ingest.columns import ENDS, is_heading, quote_row
from pbg_rs.ingest.source import FirstRow, Source

logger = logging.getLogger(__name__)


def check_guesses(db: duckdb.DuckDBPyConnection, sources: list[Source]) -> None:
    """Stop if the graph speaks against the way that a file was read."""
    for source in sources:
        if (row := source.first_row) and _is_in_doubt(db, row):
            raise UserError(
                f"{row.place}: {quote_row([*row.values.values()])} could be a header or an edge. "
                "Import with --header (and --columns, unless the order is head, relation, tail) or "
                "with --no-header."
            )
    if any(source.may_have_stray_spaces for source in sources):
        for table in ("entities", "relations"):
            _check_spaces(db, table)


def warn_of_lookalikes(db: duckdb.DuckDBPyConnection) -> None:
    """Names are never merged, but those that a reader would take for one are worth a word."""
    folded = "trim(replace(lower(nfc_normalize(name)), chr(160), ' '), ' .\"')"
    for table, scope in (("entities", "type"), ("relations", "head_type, tail_type")):
        # Most graphs have none, and hashes prove that at a fraction of the cost.
        twins = db.sql(f"""
            WITH keyed AS NOT MATERIALIZED (FROM {table} SELECT name, hash({scope}, {folded}) key)
            SELECT count(*) OVER (), min(name), max(name) FROM keyed
            SEMI JOIN (SELECT key FROM keyed GROUP BY key HAVING count(*) > 1) USING (key)
            GROUP BY key HAVING count(DISTINCT {folded}) = 1 ORDER BY 2 LIMIT 1
        """).fetchall()
        for count, one, other in twins:
            logger.warning(
                "%s set(s) of %s look alike, such as %a and %a. They are kept apart.",
                *(f"{count:,}", table, one, other),
            )


def count_held_out_flaws(db: duckdb.DuckDBPyConnection, split: str) -> dict[str, int]:
    """How many of a split's true rows would flatter or hurt an evaluation."""
    [counts] = db.sql(f"""
        WITH held AS (FROM edges WHERE folder = '{split}'),
        train AS NOT MATERIALIZED (FROM edges WHERE folder = 'train'),
        named AS (SELECT unnest([lhs, rhs]) FROM held),
        seen AS (
            SELECT lhs FROM train WHERE lhs IN (FROM named)
            UNION SELECT rhs FROM train WHERE rhs IN (FROM named)
        )
        SELECT
            (SELECT count(*) - count(DISTINCT (lhs, rel, rhs)) FROM held),
            (SELECT count(*) FROM held SEMI JOIN train USING (lhs, rel, rhs)),
            (SELECT count(*) FROM held WHERE lhs NOT IN (FROM seen) OR rhs NOT IN (FROM seen)),
            (SELECT count(*) FROM held ANTI JOIN (SELECT DISTINCT rel FROM train) USING (rel))
    """).fetchall()
    flaws = ("repeated", "in_train", "unseen_entity", "unseen_relation")
    return dict(zip(flaws, counts, strict=True))


def _is_in_doubt(db: duckdb.DuckDBPyConnection, row: FirstRow) -> bool:
    """A header's words are used by no edge, and an edge's usually are."""
    words = {role: row.values[role] for role in (*ENDS, "relation") if role in row.values}
    if row.taken_as_header:
        # Words such as "head" and "source" are entities in many graphs, but seldom relations.
        table, roles = ("relations", ["relation"]) if "relation" in words else ("entities", ENDS)
        names = [words[role] for role in roles]
        return bool(db.execute(f"FROM {table} WHERE name IN ? LIMIT 1", [names]).fetchall())
    if "label" in row.values or _shares_a_name(db, words):
        return False
    # pandas heads unnamed columns with their numbers.
    if sum(map(is_heading, words.values())) > 1 or sorted(words.values()) == ["0", "1", "2"]:
        return True
    if any(map(str.isdecimal, words.values())):
        return False
    return _has_only_two_words(db) or _are_isolated_edges_rare(db, "relation" in words)


def _shares_a_name(db: duckdb.DuckDBPyConnection, words: dict[str, str]) -> bool:
    """Whether some other edge has one of this edge's names."""
    named = {role: f"IN (SELECT id FROM entities WHERE name = ${role})" for role in ENDS}
    same = [f"lhs {named['head']}", f"rhs {named['tail']}"]
    crossed = [f"lhs {named['tail']}", f"rhs {named['head']}"]
    if "relation" in words:
        same.append("rel IN (SELECT id FROM relations WHERE name = $relation)")
    query = f"FROM edges WHERE ({' OR '.join(same + crossed)}) AND NOT ({' AND '.join(same)})"
    return bool(db.execute(f"{query} LIMIT 1", words).fetchall())


def _has_only_two_words(db: duckdb.DuckDBPyConnection) -> bool:
    """Whether all entities but one row's two are numbers."""
    [(words, entities)] = db.sql(
        "SELECT count(*) FILTER (name NOT SIMILAR TO '[0-9]+'), count(*) FROM entities"
    ).fetchall()
    return words == 2 < entities


def _are_isolated_edges_rare(db: duckdb.DuckDBPyConnection, has_relations: bool) -> bool:
    """Whether edges that share no name with any other are so rare that one stands out."""
    lone_relation = "AND rel IN (SELECT rel FROM linked GROUP BY 1 HAVING count(*) = 1)"
    [(isolated, edges)] = db.sql(f"""
        WITH linked AS (SELECT DISTINCT lhs, rel, rhs FROM edges),
        leaves AS (
            SELECT id FROM (SELECT unnest([lhs, rhs]) AS id FROM linked)
            GROUP BY id HAVING count(*) = 1
        )
        SELECT count(*) FILTER (
            lhs IN (FROM leaves) AND rhs IN (FROM leaves) {lone_relation if has_relations else ""}
        ), count(*) FROM linked
    """).fetchall()
    return edges > 2 and 0 < isolated <= 1 + edges // 100


def _check_spaces(db: duckdb.DuckDBPyConnection, table: str) -> None:
    twin = db.sql(f"""
        SELECT min(padded.name) FROM {table} padded
        SEMI JOIN {table} plain ON plain.name = trim(padded.name, ' ')
        WHERE padded.name ^@ ' ' OR suffix(padded.name, ' ')
    """).fetchall()[0][0]
    if twin:
        raise UserError(
            f"The names {twin!r} and {twin.strip()!r} differ only by spaces around them. Import "
            "with --trim to merge such names, or with --no-trim to keep them apart."
        )

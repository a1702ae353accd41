"""Splitting validation and test edges off the training edges."""

from typing import NamedTuple

import duckdb

from pbg_rs.errors import UserError, suggest

_STAYS = 2**31  # above every lot that is drawn


class Holdout(NamedTuple):
    valid: float = 0
    test: float = 0
    relation: str | None = None  # whose edges alone the fractions apply to


def hold_out(db: duckdb.DuckDBPyConnection, holdout: Holdout) -> None:
    """Move about those fractions of `edges` to the valid and test folders.

    All the edges between two entities, in either direction, draw one lot and move together, so no
    held-out edge has its mirror in training. Each entity and each relation keeps its highest lot in
    training. The lots depend on the seed through the ids.

    With one relation, others' edges move only as mirrors, and pairs that have none go first.
    """
    if db.sql("FROM edges WHERE folder <> 'train' LIMIT 1").fetchall():
        raise UserError(
            "This graph has validation or test edges already. Leave out --valid-fraction and "
            "--test-fraction."
        )
    is_wanted = may_move = "true"
    if holdout.relation is not None:
        is_wanted = f"rel IN {_relation_ids(db, holdout.relation)}"
        may_move = f"{is_wanted} OR (rhs, lhs) IN (SELECT (lhs, rhs) FROM edges WHERE {is_wanted})"
    total = len(db.table("edges").filter(is_wanted))
    wanted = {"valid": holdout.valid, "test": holdout.test}
    valid_size, test_size = (max(round(total * share), share > 0) for share in wanted.values())
    db.execute(f"""
        CREATE VIEW drawn AS FROM edges SELECT *,
            if({may_move}, scramble(least(lhs, rhs), greatest(lhs, rhs), 1), {_STAYS}) AS lot;

        CREATE TABLE held AS
        WITH anchors AS (
            SELECT max(lot) AS lot
            FROM (SELECT lhs AS id, lot FROM drawn UNION ALL SELECT rhs, lot FROM drawn) GROUP BY id
            UNION ALL SELECT max(lot) FROM drawn GROUP BY rel
        ), queue AS (
            SELECT lot, count_if({is_wanted}) AS size,
                sum(size) OVER (ORDER BY size < count(*), lot) - size AS edges_ahead
            FROM drawn ANTI JOIN anchors USING (lot) GROUP BY lot
        )
        SELECT lot, if(edges_ahead < {valid_size}, 'valid', 'test')::folder AS folder
        FROM queue WHERE edges_ahead < {valid_size + test_size};

        CREATE OR REPLACE TABLE edges AS
        SELECT coalesce(held.folder, drawn.folder) AS folder, lhs, rel, rhs, weight
        FROM drawn LEFT JOIN held USING (lot);
    """)
    filled = {folder for (folder,) in db.sql("SELECT DISTINCT folder FROM held").fetchall()}
    for split, share in wanted.items():
        if share and split not in filled:
            raise UserError(
                f"Too few edges can be held out for a {split} set: each entity and relation must "
                f"keep one in training. Lower the fractions, or leave out --{split}-fraction."
            )


def _relation_ids(db: duckdb.DuckDBPyConnection, name: str) -> list[int]:
    relations = db.sql("SELECT id, name FROM relations").fetchall()
    if ids := [number for number, other in relations if other == name]:
        return ids
    hint = suggest(name, {other for _, other in relations})
    raise UserError(f"--holdout-relation: the graph has no relation {name!r}.{hint}")

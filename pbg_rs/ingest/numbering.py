"""Names to numbers: the tables `entities`, `relations` and `edges`.

An entity's *ordinal* is its place in a seeded shuffle of its type. Ordinals are dealt to partitions
like cards, so the partitions are even, and stay so as a graph grows. Its *id* adds the type.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import duckdb
import pyarrow as pa

from pbg_rs.errors import UserError

UNTYPED = "all"
ORDINAL_BITS = 40
ORDINAL_MASK = 2**ORDINAL_BITS - 1
MAX_TYPES = 1000

# torch refuses a module's attribute as the key of a child module. Keys have no underscores, which
# rules out all but these.
_TORCH_ATTRIBUTES = (
    "apply bfloat16 buffers children clear compile cpu cuda double eval float forward get half ipu "
    "items keys modules mtia parameters pop to train training type update values xpu"
)


class EntityType(NamedTuple):
    name: str  # as the user has it
    key: str  # in file names and configs
    size: int = 0
    partitions: int = 1


class RelationType(NamedTuple):
    name: str
    lhs: int  # places among the entity types
    rhs: int


def create_tables(db: duckdb.DuckDBPyConnection) -> None:
    db.execute("""
        CREATE TABLE entities (type VARCHAR, name VARCHAR, id BIGINT);
        CREATE TABLE relations (name VARCHAR, head_type VARCHAR, tail_type VARCHAR, id INTEGER);
        CREATE TABLE edges (folder folder, lhs BIGINT, rel INTEGER, rhs BIGINT, weight FLOAT);
        -- Unlike hash(), this is the same in every release of DuckDB. Ids are shuffled already.
        CREATE MACRO scramble(a, b, c) AS (
            (a % 2147483647) * 1327217885 + (b % 2147483647) * 889516853 + c::BIGINT * 650219291
        ) % 2147483647;
    """)


def number_entities(
    db: duckdb.DuckDBPyConnection, known: Sequence[EntityType], seed: int, typed: bool
) -> list[EntityType]:
    """Give ids to the names in `triples` that have none, and return all the types."""
    # Even an empty type would be hashed and compared for every row.
    db.execute(f"""
        CREATE TABLE newcomers AS
        SELECT * FROM (
            SELECT {"type" if typed else "'' AS type"}, name FROM (
                SELECT head_type AS type, head AS name FROM kept_triples
                UNION ALL SELECT tail_type, tail FROM kept_triples
            ) GROUP BY {"type, name" if typed else "name"}
        ) ANTI JOIN entities USING (type, name)
    """)
    counts = db.sql(f"SELECT type, count(*) FROM newcomers GROUP BY 1 LIMIT {MAX_TYPES + 1}")
    added = dict(counts.fetchall())
    types = list(known)
    for name in sorted(added.keys() - {kind.name for kind in known}):
        types.append(EntityType(name, _safe_key(name, {kind.key.lower() for kind in types})))
    if len(types) > MAX_TYPES:
        raise UserError(
            f"There are over {MAX_TYPES:,} entity types, such as {types[-1].name!r}. Check "
            "--type-prefix or --type-columns."
        )
    first_ids = [(place << ORDINAL_BITS) + kind.size for place, kind in enumerate(types)]
    db.register("first_ids", pa.table({"type": [kind.name for kind in types], "id": first_ids}))
    db.execute(
        """INSERT INTO entities
        SELECT type, name, id + place - 1 FROM (
            SELECT *, row_number() OVER (PARTITION BY type ORDER BY md5_number($salt || name)) place
            FROM newcomers
        ) JOIN first_ids USING (type)""",
        {"salt": f"{seed}:"},
    )
    db.execute("DROP TABLE newcomers")
    return [kind._replace(size=kind.size + added.get(kind.name, 0)) for kind in types]


def number_relations(
    db: duckdb.DuckDBPyConnection, types: Sequence[EntityType]
) -> list[RelationType]:
    """Give an id to each new relation, once for each pair of types that it joins."""
    db.execute("""
        CREATE TABLE used_relations AS
        FROM (SELECT DISTINCT relation, head_type, tail_type FROM kept_triples)
        JOIN relation_names USING (relation);

        INSERT INTO relations
        SELECT *, (SELECT count(*) FROM relations) - 1
            + row_number() OVER (ORDER BY name, head_type, tail_type)
        FROM (SELECT DISTINCT name, head_type, tail_type FROM used_relations)
        ANTI JOIN relations USING (name, head_type, tail_type)
    """)
    place = {kind.name: place for place, kind in enumerate(types)}
    rows = db.sql("SELECT name, head_type, tail_type FROM relations ORDER BY id").fetchall()
    return [RelationType(name, place[lhs], place[rhs]) for name, lhs, rhs in rows]


def number_edges(db: duckdb.DuckDBPyConnection, typed: bool) -> None:
    def and_type(table: str, column: str, end: str) -> str:
        return f"AND {table}.{column} = t.{end}_type" if typed else ""

    db.execute(f"""
        INSERT INTO edges SELECT folder, heads.id, r.id, tails.id, weight FROM kept_triples t
        JOIN entities heads ON heads.name = head {and_type("heads", "type", "head")}
        JOIN entities tails ON tails.name = tail {and_type("tails", "type", "tail")}
        JOIN (FROM used_relations JOIN relations USING (name, head_type, tail_type)) r
            ON r.relation = t.relation
            {and_type("r", "head_type", "head")} {and_type("r", "tail_type", "tail")}
    """)


def _safe_key(name: str, taken: set[str]) -> str:
    """A key for a type that is safe in file names, on systems that ignore case too."""
    stem = re.sub(r"[^A-Za-z0-9]+", "-", name).strip("-")[:60] if name else UNTYPED
    if not stem or stem in _TORCH_ATTRIBUTES.split():
        stem = f"{stem or 'entity'}-type"
    keys = (stem, *(f"{stem}-{number}" for number in range(2, len(taken) + 2)))
    return next(key for key in keys if key.lower() not in taken)

"""From inputs to a graph folder: load, number, check, split, partition, write."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import duckdb

from pbg_rs.errors import UserError
from pbg_rs.ingest import checks, naming, numbering
from pbg_rs.ingest.duplicates import drop_duplicates
from pbg_rs.ingest.growth import EarlierGraph, NoGraph, type_flags
from pbg_rs.ingest.holdout import Holdout, hold_out
from pbg_rs.ingest.loading import FALSE, SPLITS, LoadedSource, create_triples, load_inputs
from pbg_rs.ingest.numbering import EntityType, RelationType
from pbg_rs.ingest.options import ReadOptions
from pbg_rs.ingest.partitioning import partition_types
from pbg_rs.ingest.workspace import open_workspace
from pbg_rs.ingest.writer import GraphWriter


@dataclass(frozen=True)
class Request:
    inputs: Mapping[str, Any]  # by split: paths or frames
    options: ReadOptions
    # Given the entity types and the number of training edges.
    choose_partitions: Callable[[Sequence[EntityType], int], int]
    seed: int = 0
    holdout: Holdout = field(default_factory=Holdout)
    earlier: EarlierGraph | None = None
    memory: int | str | None = None


def build_graph(request: Request, folder: Path) -> dict[str, Any]:
    """Fill an empty folder with all of a graph but its manifest, whose fields are returned."""
    earlier = request.earlier or NoGraph()
    options = earlier.recall(request.options)
    with open_workspace(folder, request.memory) as db:
        entities = sum(kind.size for kind in earlier.types)
        loaded = load_inputs(db, request.inputs, options, request.options.flags, entities)
        if not (loaded and (earlier.types or loaded[0].split == "train")):
            raise UserError("There is nothing to import: give --train at least one file.")
        naming.name_relations(loaded, [name for name, _ in earlier.relations])
        typed = naming.name_types(loaded, earlier.relations, earlier.headed_types)
        weighted = earlier.is_weighted or any("weight" in one.sample for one in loaded)
        create_triples(db, loaded)
        types, relations = _assign_ids(db, earlier, request.seed, typed)
        checks.check_guesses(db, [one.source for one in loaded])
        checks.warn_of_lookalikes(db)

        rows = _drop_rows(db, loaded, folder)
        if request.holdout.valid or request.holdout.test:
            hold_out(db, request.holdout)
        sizes = dict(db.sql("SELECT folder, count(*) FROM edges GROUP BY 1 ORDER BY 1").fetchall())
        types = _partition(types, earlier.types, sizes["train"], request)
        writer = GraphWriter(db, folder, types, relations, weighted)
        writer.write_names()
        for name in sizes:
            writer.write_edges(name)
        return {
            "entities": sum(kind.size for kind in types),
            "relations": len({relation.name for relation in relations}),
            "edges": {split: sizes[split] for split in SPLITS if split in sizes},
            "false": {split: sizes[split + FALSE] for split in SPLITS if split + FALSE in sizes},
            "weighted": weighted,
            "partitions": max(kind.partitions for kind in types),
            "rows": rows,
            "held_out": {s: checks.count_held_out_flaws(db, s) for s in SPLITS[1:] if s in sizes},
            "fingerprint": writer.fingerprint,
            "seed": request.seed,
            "sources": [one.describe() for one in loaded],
            "notes": [] if typed or earlier.types else naming.notes_on_types(loaded[0]),
            "type_flags": type_flags(options),
            "entity_types": [kind._asdict() for kind in types],
            "relation_types": relations,
            "layout": _layout(types, relations, typed),
        }


def _assign_ids(
    db: duckdb.DuckDBPyConnection, earlier: NoGraph, seed: int, typed: bool
) -> tuple[list[EntityType], list[RelationType]]:
    db.execute(f"CREATE VIEW kept_triples AS FROM triples WHERE folder <> 'train{FALSE}'")
    numbering.create_tables(db)
    earlier.load(db, typed)
    types = numbering.number_entities(db, earlier.types, seed, typed)
    relations = numbering.number_relations(db, types)
    numbering.number_edges(db, typed)
    return types, relations


def _drop_rows(
    db: duckdb.DuckDBPyConnection, loaded: list[LoadedSource], scratch: Path
) -> dict[str, Any]:
    """Free the text, drop the duplicates, and account for every row."""
    dropped = sum((one.source.dropped for one in loaded), Counter[str]())
    valid = len(db.view("triples"))
    read = valid + dropped.total()
    dropped["false in train"] = valid - len(db.view("kept_triples"))
    for one in loaded:
        db.execute(f"DROP TABLE {one.table}")
    dropped["duplicate"] = drop_duplicates(db, scratch)
    return {"read": read, "kept": read - dropped.total(), "dropped": dict(+dropped)}


def _partition(
    types: list[EntityType], known: Sequence[EntityType], edges: int, request: Request
) -> list[EntityType]:
    count = max(k.partitions for k in known) if known else request.choose_partitions(types, edges)
    return [*types[: len(known)], *partition_types(types, count)[len(known) :]]


def _layout(types: list[EntityType], relations: list[RelationType], typed: bool) -> dict[str, Any]:
    """The part of a PBG config that describes the files."""
    declared = relations if typed else [RelationType("all_edges", 0, 0)]
    return {
        "entities": {kind.key: {"num_partitions": kind.partitions} for kind in types},
        "relations": [
            {"name": name, "lhs": types[lhs].key, "rhs": types[rhs].key}
            for name, lhs, rhs in declared
        ],
        "dynamic_relations": not typed,
    }

"""An export: a folder of tables, and a manifest that says what they are and how to score."""

import json
import logging
import re
from pathlib import Path
from typing import Any

import numpy as np

from pbg_rs.errors import UserError
from pbg_rs.export.folder import MANIFEST, output_folder
from pbg_rs.export.formats import FORMATS, write_npy_header, write_table
from pbg_rs.export.scoring import describe_model
from pbg_rs.export.searches import SearchWriter
from pbg_rs.export.tables import entity_table, parameter_tables
from pbg_rs.inference.answers import known_folders
from pbg_rs.inference.evaluation import SIDES
from pbg_rs.inference.names import Names
from pbg_rs.inference.queries import trained_relations
from pbg_rs.inference.trained import Trained
from pbg_rs.storage.files import read_manifest

RELATIONS = "relations.json"
UNTRAINED = "untrained.json"

_PLACE_KEY = re.compile("_paths?$|_init_method$|^init_vectors$")

logger = logging.getLogger(__name__)


def export(
    trained: Trained,
    names: Names,
    out: Path,
    format: str,
    relation: str | None,
    side: str,
    with_edges: bool,
    overwrite: bool,
) -> dict[str, Any]:
    """Write the whole model, or one relation's projections, and return the manifest."""
    if format not in FORMATS:
        raise UserError(f"The format is one of {', '.join(FORMATS)}, not {format!r}.")
    if side not in SIDES or (side == "head" and relation is None):
        raise UserError("--side is head or tail, and goes with --relation.")
    with output_folder(out, "export", overwrite) as (folder, manifest):
        manifest |= {
            "format": format,
            "layout": FORMATS[format].layout,
            "checkpoint": trained.checkpoint.identity,
            "model": describe_model(trained),
        }
        if relation is None:
            manifest |= _write_model(trained, folder, format)
            manifest |= _write_edges(trained, folder) if with_edges else {}
        else:
            relations = trained_relations(trained, names, relation)
            # One search for each pair of entity types that the relation's name joins.
            suffixes = [f"_{n}" for n in range(len(relations))] if relations[1:] else [""]
            writer = SearchWriter(trained, names, folder, format, side, with_edges)
            manifest["searches"] = [*map(writer.write, relations, suffixes, strict=True)]
        manifest["untrained"] = _write_untrained(trained, names, folder)
    return read_manifest(out / MANIFEST)


def _write_untrained(trained: Trained, names: Names, folder: Path) -> str | None:
    untrained, relations = trained.checkpoint.untrained, trained.graph.relations
    if untrained.total == 0:
        return None
    listing = {
        "entities": {kind: list(names.of(kind, rows)) for kind, rows in untrained.entities.items()},
        "relations": [{"name": relations[n].name, "row": n} for n in untrained.relations.tolist()],
    }
    (folder / UNTRAINED).write_text(json.dumps(listing))
    logger.warning(
        "%s name(s) are in no training edge, so their vectors are noise. %s lists them.",
        f"{untrained.total:,}",
        UNTRAINED,
    )
    return UNTRAINED


def _write_model(trained: Trained, folder: Path, format: str) -> dict[str, Any]:
    graph, declared = trained.graph, trained.config["relations"]
    entities = {}
    for entity_type in graph.counts:
        stem = "entities" if len(graph.counts) == 1 else f"entities_{entity_type}"
        entities[entity_type] = write_table(
            folder, format, stem, entity_table(trained, entity_type)
        )
    parameters = {
        name: write_table(folder, FORMATS[format].for_parameters, f"relations_{name}", table)
        | {"shape": shape}
        for name, shape, table in parameter_tables(trained)
    }
    relations = [
        {
            "name": name,
            "head_type": head_type,
            "tail_type": tail_type,
            "operator": declared[0 if graph.dynamic else number]["operator"],
        }
        for number, (name, (head_type, tail_type)) in enumerate(graph.relations)
    ]
    (folder / RELATIONS).write_text(json.dumps(relations))
    # Paths and addresses mean nothing where an export goes, and are not the reader's business.
    config = {key: value for key, value in trained.config.items() if not _PLACE_KEY.search(key)}
    config["entities"] = {kind: {"num_partitions": 1} for kind in graph.counts}
    spellings = graph.manifest.get("entity_types", ())
    return {
        "entities": entities,
        "entity_types": [{"name": kind["name"], "key": kind["key"]} for kind in spellings],
        "relations": RELATIONS,
        "parameters": parameters,
        "config": config,
    }


def _write_edges(trained: Trained, folder: Path) -> dict[str, Any]:
    graph, training = trained.graph, trained.checkpoint.training_folders
    paths = dict.fromkeys([*training, *known_folders(trained, "all", "leave out --with-edges")])
    names = {
        path: graph.split_name(path) or (f"train_{n}" if n or graph.splits else "train")
        for n, path in enumerate(paths)
    }

    def write(stem: str, path: Path) -> dict[str, Any]:
        rows = graph.edge_count(path)
        with (folder / f"{stem}.npy").open("wb") as file:
            write_npy_header(file, "<u4", (rows, 3))
            for edges in graph.stream_pieces([path], graph.buckets):
                file.write(np.stack(edges, axis=1).astype("<u4").data)
        return {"file": f"{stem}.npy", "rows": rows}

    return {
        "edges": {name: write(f"edges_{name}", path) for path, name in names.items()},
        "false": {n: write(f"edges_{n}_false", p) for n, p in graph.false_splits.items()},
        "trained_on": [names[path] for path in training],
    }

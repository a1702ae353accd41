"""Writing an index."""

import functools
import itertools
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pbg_rs.errors import UserError
from pbg_rs.export.folder import output_folder
from pbg_rs.inference.evaluation import SIDES
from pbg_rs.inference.predict import Predictor
from pbg_rs.inference.queries import trained_relations
from pbg_rs.search.cells import Cells, write_cells
from pbg_rs.search.clusters import find_clusters
from pbg_rs.search.effort import plan_search
from pbg_rs.search.index import FORMAT_VERSION, read_index_manifest

logger = logging.getLogger(__name__)

_FEWEST_CANDIDATES = 4096


def build_index(
    predictor: Predictor,
    out: Path,
    relations: Sequence[str],
    sides: Sequence[str],
    recall: float,
    overwrite: bool,
) -> dict[str, Any]:
    """Index each side of each relation for the predictor's k, and return the manifest."""
    if not 0 < recall < 1:
        raise UserError(f"The recall is a fraction between 0 and 1, such as 0.95, not {recall}.")
    if not relations or not sides or not {*sides} <= SIDES.keys():
        raise UserError("Give at least one --relation, and for --side, head or tail.")
    trained, names = predictor.trained, predictor.names
    numbers = sorted({n for name in relations for n in trained_relations(trained, names, name)})
    with output_folder(out, "index", overwrite) as (folder, manifest):

        @functools.cache  # relations share them
        def cells_of(kind: str) -> tuple[Cells, dict[str, str]]:
            number = list(trained.graph.counts).index(kind)
            files = {"cells": f"cells_{number}.npz", "vectors": f"vectors_{number}.f32"}
            paths = folder / files["cells"], folder / files["vectors"]
            return write_cells(*paths, trained, kind, find_clusters(trained, kind)), files

        searches = [
            _build_search(predictor, cells_of, folder, relation, side, recall)
            for relation, side in itertools.product(numbers, dict.fromkeys(sides))
        ]
        cells_of.cache_clear()  # NFS cannot delete a file that is mapped
        used = {search.get(key) for search in searches for key in ("cells", "vectors", "hubs")}
        for path in [path for path in folder.iterdir() if path.name not in used]:
            path.unlink()
        manifest |= {
            "format_version": FORMAT_VERSION,
            "checkpoint": trained.checkpoint.identity,
            "k": predictor.k,
            "recall": recall,
            "searches": searches,
        }
    return read_index_manifest(out)


def _build_search(
    predictor: Predictor,
    cells_of: Callable[[str], tuple[Cells, dict[str, str]]],
    folder: Path,
    relation: int,
    side_name: str,
    target: float,
) -> dict[str, Any]:
    trained, side = predictor.trained, SIDES[side_name]
    name, types = trained.graph.relations[relation]
    search = {"relation": name, "number": relation, "side": side_name, "type": types[side]}
    count = trained.graph.entity_count(types[side])
    count -= len(trained.checkpoint.untrained.entities[types[side]])
    if count < _FEWEST_CANDIDATES:
        return search | {"exact": "there are too few candidates for an index to be faster"}

    logger.info("Indexing the %ss of %r.", side_name, name)
    cells, files = cells_of(types[side])
    plan = plan_search(predictor, relation, side, cells, target)
    if plan.scored > count / 2:
        share = f"{min(plan.scored / count, 1):.0%}"
        return search | {"exact": f"for that recall an index would score {share} of the candidates"}
    np.save(hubs := folder / f"hubs_{side_name}s_{relation}.npy", plan.hubs)
    measured = {"recall": plan.recall.mean, "scored": plan.scored, "effort": plan.effort._asdict()}
    return search | files | {"hubs": hubs.name} | measured

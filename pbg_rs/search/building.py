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
from pbg_rs.search.clusters import Clusters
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
    clusters_of = functools.cache(functools.partial(Clusters.find, trained))
    with output_folder(out, "index", overwrite) as (folder, manifest):
        manifest |= {
            "format_version": FORMAT_VERSION,
            "checkpoint": trained.checkpoint.identity,
            "k": predictor.k,
            "recall": recall,
            "searches": [
                _build_search(predictor, clusters_of, folder, relation, side, recall)
                for relation, side in itertools.product(numbers, dict.fromkeys(sides))
            ],
        }
    return read_index_manifest(out)


def _build_search(
    predictor: Predictor,
    clusters_of: Callable[[str], Clusters],
    folder: Path,
    relation: int,
    side_name: str,
    target: float,
) -> dict[str, Any]:
    trained, side = predictor.trained, SIDES[side_name]
    name, types = trained.graph.relations[relation]
    search = {"relation": name, "number": relation, "side": side_name, "type": types[side]}
    count = trained.graph.entity_count(types[side])
    if count < _FEWEST_CANDIDATES:
        return search | {"exact": "there are too few candidates for an index to be faster"}

    logger.info("Indexing the %ss of %r.", side_name, name)
    clusters = clusters_of(types[side])
    plan, effort = plan_search(predictor, relation, side, clusters, target)
    if effort.scored > count / 2:
        share = f"{effort.scored / count:.0%}"
        return search | {"exact": f"for that recall an index would score {share} of the candidates"}
    cells = folder / f"cells_{trained.graph.type_ids[side][relation]}.npz"
    if not cells.exists():  # relations share them
        clusters.write(cells)
    np.save(hubs := folder / f"hubs_{side_name}s_{relation}.npy", plan.cells.hubs)
    return search | {
        "file": cells.name,
        "hubs": hubs.name,
        "recall": effort.recall.mean,
        "effort": {
            "hubs": len(plan.cells.hubs),
            "probes": plan.probes,
            "plain_probes": plan.plain_probes,
            "scored": effort.scored,
        },
    }

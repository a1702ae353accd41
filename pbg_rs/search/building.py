"""Building an index, and measuring how much of it a query must search to reach a recall."""

import bisect
import functools
import itertools
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pbg_rs.errors import UserError
from pbg_rs.export.folder import output_folder
from pbg_rs.inference.evaluation import SIDES
from pbg_rs.inference.predict import Predictor
from pbg_rs.inference.queries import trained_relations
from pbg_rs.inference.trial import Recall, Trial
from pbg_rs.search.cells import Cells
from pbg_rs.search.clusters import Clusters
from pbg_rs.search.index import FORMAT_VERSION, read_index_manifest

logger = logging.getLogger(__name__)

_FEWEST_CANDIDATES = 4096
_HUB_COUNTS = (0, *(2**power for power in range(8, 18)))


class _Effort(NamedTuple):
    scored: float  # candidates, for the mean query
    hubs: int
    probes: int
    recall: Recall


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
    trial, clusters = Trial(predictor, relation, side), clusters_of(types[side])
    busiest, best = (
        np.argsort(-trial.degrees[side], kind="stable"),
        _Effort(count, 0, 0, Recall(1, 1)),
    )
    for hubs in _HUB_COUNTS:
        if hubs < best.scored:
            cells = Cells(trained, relation, side, clusters, busiest[:hubs])
            best = min(best, _least_effort(predictor, trial, cells, target)._replace(hubs=hubs))
    if best.scored > count / 2:
        share = f"{best.scored / count:.0%}"
        return search | {"exact": f"for that recall an index would score {share} of the candidates"}
    file = f"{side_name}s_{relation}.npz"
    np.savez(folder / file, hubs=busiest[: best.hubs], **clusters._asdict())
    effort = {"hubs": best.hubs, "probes": best.probes, "scored": round(best.scored)}
    return search | {"file": file, "recall": best.recall.mean, "effort": effort}


def _least_effort(predictor: Predictor, trial: Trial, cells: Cells, target: float) -> _Effort:
    """No search is run: an exact answer is found if its cell is chosen."""
    trained, queries, exact = predictor.trained, trial.queries, trial.exact
    projected = cells.scorer.queries(trained.side_vectors(queries, 1 - trial.side))
    barred = trial.excluded.counts(np.arange(queries.size))

    def effort(probes: int) -> _Effort:
        chosen = cells.choose(projected, probes, barred, predictor.k)
        found = exact.take(chosen[exact.queries, cells.cell_of[exact.entities]])
        return _Effort(float(chosen.mean(axis=0) @ cells.sizes), 0, probes, trial.recall(found))

    counts = range(1, len(cells.sizes))
    return effort(1 + bisect.bisect_left(counts, target, key=lambda n: effort(n).recall.assured))

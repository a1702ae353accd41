"""Building an index, and measuring how hard it must search to reach a recall."""

import itertools
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pbg_rs.errors import UserError
from pbg_rs.export.folder import MANIFEST, output_folder
from pbg_rs.inference.blocks import group_queries
from pbg_rs.inference.evaluation import SIDES
from pbg_rs.inference.names import ASKED
from pbg_rs.inference.predict import Predictor
from pbg_rs.inference.queries import trained_relations
from pbg_rs.inference.top import Found
from pbg_rs.models.metrics import METRICS
from pbg_rs.search.rescoring import Rescorer
from pbg_rs.search.shortlists import Effort, Shortlister, cell_count
from pbg_rs.sides import RHS
from pbg_rs.storage.edges import Edges
from pbg_rs.storage.files import read_manifest

logger = logging.getLogger(__name__)

_TRIAL_QUERIES = 500
# What a code in a probed cell and a shortlisted candidate cost, in exact scores.
_CODE_COST, _RESCORING_COST = 0.3, 60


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
        manifest |= {
            "checkpoint": trained.checkpoint.identity,
            "k": predictor.k,
            "recall": recall,
            "searches": [
                _build_search(predictor, folder, relation, side, recall)
                for relation, side in itertools.product(numbers, dict.fromkeys(sides))
            ],
        }
    return read_manifest(out / MANIFEST)


def _build_search(
    predictor: Predictor, folder: Path, relation: int, side_name: str, target: float
) -> dict[str, Any]:
    trained, side = predictor.trained, SIDES[side_name]
    name, types = trained.graph.relations[relation]
    search = {"relation": name, "number": relation, "side": side_name, "type": types[side]}
    efforts = _efforts(trained.graph.entity_count(types[side]), predictor.k)
    if not efforts:
        return search | {"exact": "there are too few candidates for an index to be faster"}

    logger.info("Indexing the %ss of %r.", side_name, name)
    trial = _Trial(predictor, relation, side)
    scorer = trial.rescorer.group.scorer
    shortlister = Shortlister.build(trained, scorer, types[side])
    widest = max(efforts, key=lambda effort: effort.probes * effort.shortlist)
    signs = (1, -1) if scorer.model.metric is METRICS["dot"] else (1,)
    reach, sign = max(
        (trial.recalls(shortlister, widest._replace(sign=s)).mean(), s) for s in signs
    )
    for effort in (effort._replace(sign=sign) for effort in efforts if reach >= target):
        recalls = trial.recalls(shortlister, effort)
        # Two standard errors to spare, so that other queries reach the target too.
        if recalls.mean() - 2 * recalls.std() / np.sqrt(len(recalls)) >= target:
            file = f"{side_name}s_{relation}.faiss"
            shortlister.write(folder / file)
            return search | {"file": file, "recall": recalls.mean(), "effort": effort._asdict()}
    return search | {"exact": f"an index reaches a recall of only {reach:.3f}"}


def _efforts(candidates: int, k: int) -> list[Effort]:
    """Those that cost under half as much as exact scoring, cheapest first."""
    cells = cell_count(candidates)
    probes = {round(cells * 2 ** (-step / 3)) for step in range(1, 28)} - {0}
    costs = {
        Effort(count, shortlist): (
            _CODE_COST * candidates * count / cells + _RESCORING_COST * shortlist
        )
        for count in sorted(probes)
        for shortlist in (max(k, 10) << doublings for doublings in range(1, 9))
    }
    return sorted((e for e in costs if costs[e] < candidates / 2), key=costs.__getitem__)


class _Trial:
    """Queries like the graph's own, and their exact answers."""

    def __init__(self, predictor: Predictor, relation: int, side: int) -> None:
        trained, queries = predictor.trained, _trial_queries(predictor, relation, side)
        top = predictor.top_k(np.arange(queries.size), queries, side)
        self._exact = top.best()
        [(entity_type, [group])] = group_queries(trained, queries, side).items()
        self.rescorer = Rescorer(trained, entity_type, group, top.excluded, predictor.k)

    def recalls(self, shortlister: Shortlister, effort: Effort) -> np.ndarray:
        """For each query that the index answers, the share of its best k that it finds."""
        found, size = self.rescorer.search(shortlister, effort), len(self.rescorer.group.places)
        is_answered = np.bincount(found.queries, minlength=size) > 0
        if is_answered.mean() < 0.5:  # an index that leaves most to exact scoring gains nothing
            return np.zeros(size)
        hits = np.isin(_keys(self._exact), _keys(found))
        return np.bincount(self._exact.queries, hits, size)[is_answered] / self.rescorer.k


def _keys(found: Found) -> np.ndarray:
    return found.queries << 40 | found.entities


def _trial_queries(predictor: Predictor, relation: int, side: int) -> Edges:
    """From the relation's edges; random entities make up the number if those are few."""
    graph, rng = predictor.trained.graph, np.random.default_rng(0)
    folders = filter(graph.has_edges_in, predictor.trained.checkpoint.edge_folders.values())
    count = graph.entity_count(graph.relations[relation].types[1 - side])
    has_edge = np.zeros(count, bool)
    for edges in graph.stream_edges(*folders):
        has_edge[edges.entities(1 - side)[edges.rel == relation]] = True
    shuffled = rng.permutation(count)
    given = np.r_[shuffled[has_edge[shuffled]], shuffled[~has_edge[shuffled]]][:_TRIAL_QUERIES]
    asked, relations = np.full_like(given, ASKED), np.full_like(given, relation)
    return Edges(given, relations, asked) if side == RHS else Edges(asked, relations, given)

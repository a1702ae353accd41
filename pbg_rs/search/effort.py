"""How much of an index a query must search, to reach a recall."""

import bisect
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pbg_rs.inference.predict import Predictor
from pbg_rs.inference.trial import Recall, Trial
from pbg_rs.search.cells import Cells
from pbg_rs.search.clusters import Clusters

_HUB_COUNTS = [2**power for power in range(8, 18)]


class Effort(NamedTuple):
    cells: Cells
    probes: int
    scored: int  # candidates, for the mean query
    recall: Recall


def least_effort(
    predictor: Predictor, relation: int, side: int, clusters: Clusters, target: float
) -> Effort:
    """The number of hubs and of probes with which the fewest candidates are scored."""
    # Known answers widen a search, so one that includes them must reach the recall too.
    trials = [
        Trial(each, relation, side) for each in (predictor, replace(predictor, exclude="none"))
    ]
    degrees = trials[0].degrees[side]
    (linked,) = np.nonzero(degrees)
    busiest = linked[np.argsort(-degrees[linked], kind="stable")]

    def with_hubs(count: int) -> Effort:
        cells = Cells(predictor.trained, relation, side, clusters, busiest[:count].copy())
        probes = max(_fewest_probes(predictor, trial, cells, target) for trial in trials)
        return _measured(predictor, trials[0], cells, probes)

    best = with_hubs(0)
    for count in _HUB_COUNTS:
        if count < best.scored:
            best = min(best, with_hubs(count), key=lambda effort: effort.scored)
    return best


def _fewest_probes(predictor: Predictor, trial: Trial, cells: Cells, target: float) -> int:
    def assured(probes: int) -> float:
        return _measured(predictor, trial, cells, probes).recall.assured

    return 1 + bisect.bisect_left(range(1, len(cells.sizes)), target, key=assured)


def _measured(predictor: Predictor, trial: Trial, cells: Cells, probes: int) -> Effort:
    """No search is run: an exact answer is found if it is a hub, or its cell is chosen."""
    anchors = predictor.trained.side_vectors(trial.queries, 1 - trial.side, release=False)
    barred = trial.excluded.counts(np.arange(trial.queries.size))
    chosen = cells.choose(cells.scorer.queries(anchors), probes, barred, predictor.k)
    queries, answers, _ = trial.exact
    is_found = chosen[queries, cells.clusters.cell_of[answers]] | np.isin(answers, cells.hubs)
    scored = len(cells.hubs) + int(chosen.mean(axis=0) @ cells.sizes)
    return Effort(cells, probes, scored, trial.recall(trial.exact.take(is_found)))

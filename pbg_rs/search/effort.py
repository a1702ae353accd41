"""How much of an index a query must search, to reach a recall."""

import bisect
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pbg_rs.inference.blocks import Group
from pbg_rs.inference.predict import Predictor
from pbg_rs.inference.top import Found, TopK
from pbg_rs.inference.trained import group_by
from pbg_rs.inference.trial import Recall, Trial
from pbg_rs.search.cells import Cells
from pbg_rs.search.clusters import Clusters

_HUB_COUNTS = [2**power for power in range(8, 18)]


class Effort(NamedTuple):
    cells: Cells
    probes: int
    scored: int  # candidates, for the mean query
    recall: Recall


class Plan(NamedTuple):
    cells: Cells
    probes: int  # for a query that has known answers to leave out, which widen its search
    plain_probes: int  # for any other

    def search(self, group: Group, top: TopK) -> Iterator[Found]:
        for has_known, rows in group_by(top.excluded.counts(group.places).clip(max=2) - 1):
            probes = self.probes if has_known else self.plain_probes
            yield from self.cells.search(group.take(rows), probes, top)


def plan_search(
    predictor: Predictor, relation: int, side: int, clusters: Clusters, target: float
) -> tuple[Plan, Effort]:
    """With the number of hubs for which the fewest candidates are scored."""
    trial = Trial(predictor, relation, side)
    (linked,) = np.nonzero(trial.degrees[side])
    busiest = linked[np.argsort(-trial.degrees[side][linked], kind="stable")]

    def with_hubs(count: int) -> Effort:
        cells = Cells(predictor.trained, relation, side, clusters, busiest[:count].copy())
        return _least_effort(predictor, trial, cells, target)

    best = with_hubs(0)
    for count in _HUB_COUNTS:
        if count < best.scored:
            best = min(best, with_hubs(count), key=lambda effort: effort.scored)
    plain_trial = Trial(replace(predictor, exclude="none"), relation, side)
    plain = _least_effort(predictor, plain_trial, best.cells, target)
    return Plan(best.cells, best.probes, max(best.probes, plain.probes)), best


def _least_effort(predictor: Predictor, trial: Trial, cells: Cells, target: float) -> Effort:
    """No search is run: an exact answer is found if it is a hub, or its cell is chosen."""
    projected = cells.scorer.queries(predictor.trained.side_vectors(trial.queries, 1 - trial.side))
    barred = trial.excluded.counts(np.arange(trial.queries.size))
    queries, answers, _ = trial.exact

    def effort(probes: int) -> Effort:
        chosen = cells.choose(projected, probes, barred, predictor.k)
        is_found = chosen[queries, cells.clusters.cell_of[answers]] | np.isin(answers, cells.hubs)
        scored = len(cells.hubs) + int(chosen.mean(axis=0) @ cells.sizes)
        return Effort(cells, probes, scored, trial.recall(trial.exact.take(is_found)))

    counts = range(1, len(cells.sizes))
    return effort(1 + bisect.bisect_left(counts, target, key=lambda n: effort(n).recall.assured))

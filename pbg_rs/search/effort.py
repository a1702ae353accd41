"""How much of an index a query must search, to reach a recall."""

import bisect
import itertools
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pbg_rs.inference.predict import Predictor
from pbg_rs.inference.trained import group_by
from pbg_rs.inference.trial import Recall, Trial, count_degrees
from pbg_rs.search.cells import Cells
from pbg_rs.search.searcher import Effort, Router

_HUB_COUNTS = [0, *(2**power for power in range(8, 18))]
_OPTIMISMS = [0, 0.25, 0.5, 1]


class Plan(NamedTuple):
    hubs: np.ndarray
    effort: Effort
    scored: int  # candidates, for the mean query
    recall: Recall


def plan_search(
    predictor: Predictor, relation: int, side: int, cells: Cells, target: float
) -> Plan:
    """With the hubs and the optimism for which the fewest candidates are scored."""
    degrees = count_degrees(predictor.trained, relation)
    (linked,) = np.nonzero(degrees[side])
    busiest = linked[np.argsort(-degrees[side][linked], kind="stable")]
    trial = Trial(predictor, relation, side, degrees)
    depths = {optimism: _depths(predictor, trial, cells, optimism) for optimism in _OPTIMISMS}

    def plan(trial: Trial, depths: np.ndarray, hubs: np.ndarray, optimism: float) -> Plan:
        """No search is run: an exact answer is found if it is a hub, or lies within the budget."""
        barred = trial.excluded.counts(np.arange(trial.queries.size))
        is_hub = np.isin(trial.exact.entities, hubs)

        def with_budget(budget: int) -> Plan:
            effort = Effort(len(hubs), optimism, budget, budget)
            budgets = effort.budgets(barred)
            found = trial.exact.take(is_hub | (depths < budgets[trial.exact.queries]))
            return Plan(hubs, effort, len(hubs) + int(budgets.mean()), trial.recall(found))

        budgets = range(predictor.k, len(cells.members))
        least = bisect.bisect_left(budgets, target, key=lambda n: with_budget(n).recall.assured)
        return with_budget(predictor.k + least)

    counts = sorted({min(count, len(busiest)) for count in _HUB_COUNTS})
    choices = itertools.product(counts, _OPTIMISMS)
    plans = (
        plan(trial, depths[optimism], busiest[:count], optimism) for count, optimism in choices
    )
    best = min(plans, key=lambda plan: plan.scored)

    effort, trial = best.effort, Trial(replace(predictor, exclude="none"), relation, side, degrees)
    plain = plan(
        trial, _depths(predictor, trial, cells, effort.optimism), best.hubs, effort.optimism
    )
    plain_budget = max(effort.budget, plain.effort.budget)
    return best._replace(effort=effort._replace(plain_budget=plain_budget))


def _depths(predictor: Predictor, trial: Trial, cells: Cells, optimism: float) -> np.ndarray:
    """For each exact answer, how many candidates its query scores before that answer's cell."""
    trained, (queries, answers, _) = predictor.trained, trial.exact
    scorer = trained.scorer(int(trial.queries.rel[0]), trial.side)
    projected = scorer.queries(trained.side_vectors(trial.queries, 1 - trial.side))
    router, depths = Router(scorer, cells, optimism), np.empty(len(answers), np.int64)
    cell_of = np.zeros(cells.members.max() + 1, np.int32)
    cell_of[cells.members] = np.arange(len(cells.sizes), dtype=np.int32).repeat(cells.sizes)
    for query, own in group_by(queries):
        depths[own] = router.depths(projected.take(slice(query, query + 1)), cell_of[answers[own]])
    return depths

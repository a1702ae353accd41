"""How much of an index a query must search, to reach a recall."""

import bisect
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
    scored: int  # the hubs, and the mean query's budget
    recall: Recall


def plan_search(
    predictor: Predictor, relation: int, side: int, cells: Cells, target: float
) -> Plan:
    """With the hubs and the optimism for which the fewest candidates are scored."""
    degrees = count_degrees(predictor.trained, relation)
    (linked,) = np.nonzero(degrees[side])
    busiest = linked[np.argsort(-degrees[side][linked], kind="stable")]
    planner = _Planner(predictor, Trial(predictor, relation, side, degrees), cells, target)
    counts = sorted({min(count, len(busiest)) for count in _HUB_COUNTS})
    hub_choices = [busiest[:count] for count in counts]
    plans = [plan for optimism in _OPTIMISMS for plan in planner.plans(optimism, hub_choices)]
    best = min(plans, key=lambda plan: plan.scored)

    plain_trial = Trial(replace(predictor, exclude="none"), relation, side, degrees)
    plain_planner = _Planner(predictor, plain_trial, cells, target)
    [plain] = plain_planner.plans(best.effort.optimism, [best.hubs])
    plain_budget = max(best.effort.budget, plain.effort.budget)
    return best._replace(effort=best.effort._replace(plain_budget=plain_budget))


class _Planner:
    """No search is run: an exact answer is found if it is a hub, or lies within the budget."""

    def __init__(self, predictor: Predictor, trial: Trial, cells: Cells, target: float) -> None:
        self._trial, self._cells, self._target = trial, cells, target
        trained, queries, side = predictor.trained, trial.queries, trial.side
        self._scorer = trained.scorer(int(queries.rel[0]), side)
        self._projected = self._scorer.queries(trained.side_vectors(queries, 1 - side))
        self._barred = trial.excluded.counts(np.arange(queries.size))
        self._answers_cells = cells.holding(trial.exact.entities)
        self._budgets = range(predictor.k, len(cells.members))

    def plans(self, optimism: float, hub_choices: list[np.ndarray]) -> list[Plan]:
        """For each choice of hubs, that with the least budget which reaches the target."""
        router = Router(self._scorer, self._cells, optimism)
        depths = np.empty(len(self._answers_cells), np.int64)
        for query, own in group_by(self._trial.exact.queries):
            projected = self._projected.take(slice(query, query + 1))
            depths[own] = router.depths(projected)[self._answers_cells[own]]
        return [self._least(optimism, hubs, depths) for hubs in hub_choices]

    def _least(self, optimism: float, hubs: np.ndarray, depths: np.ndarray) -> Plan:
        queries, answers, _ = self._trial.exact
        is_hub = np.isin(answers, hubs)

        def plan(budget: int) -> Plan:
            effort = Effort(len(hubs), optimism, budget, budget)
            budgets = effort.budgets(self._barred)
            recall = self._trial.recall(is_hub | (depths < budgets[queries]))
            return Plan(hubs, effort, len(hubs) + int(budgets.mean()), recall)

        def is_enough(budget: int) -> bool:
            return plan(budget).recall.assured >= self._target

        return plan(self._budgets.start + bisect.bisect(self._budgets, False, key=is_enough))

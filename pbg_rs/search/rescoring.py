"""From shortlists to answers, by the model's own score."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pbg_rs.inference.blocks import BLOCK_FLOATS, Group
from pbg_rs.inference.top import Excluded, Found
from pbg_rs.inference.trained import Trained, group_by, runs
from pbg_rs.search.shortlists import Effort, Shortlister
from pbg_rs.threads import map_ahead

_PROPOSALS_AT_ONCE = 2**21
_MOST_DOUBLINGS = 4


class Rescorer(NamedTuple):
    trained: Trained
    entity_type: str
    group: Group
    excluded: Excluded
    k: int

    def search(self, shortlister: Shortlister, effort: Effort) -> Found:
        """The best of each shortlist. A query that is left with fewer than k gets none."""
        tasks = self._shortlists(shortlister, effort)
        return Found.concatenate(map_ahead(self._rescore, tasks))

    def _shortlists(
        self, shortlister: Shortlister, effort: Effort
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Known answers crowd a shortlist, so a query with many gets a longer one."""
        scorer, places, projected = self.group
        crowding = 1 + 4 * self.excluded.counts(places) / effort.shortlist
        for doublings, rows in group_by(np.log2(crowding).astype(np.int64)):
            if doublings > _MOST_DOUBLINGS:
                return
            longer = effort._replace(shortlist=effort.shortlist << doublings)
            floats = longer.shortlist * self.trained.config["dimension"]
            for batch in runs(rows, _PROPOSALS_AT_ONCE // longer.shortlist):
                proposed = shortlister.propose(scorer, projected.take(batch), longer)
                step = 2 * BLOCK_FLOATS // floats
                yield from zip(runs(batch, step), runs(proposed, step), strict=True)

    def _rescore(self, task: tuple[np.ndarray, np.ndarray]) -> Found:
        (scorer, places, projected), (rows, proposed) = self.group, task
        each, queries = proposed.shape[1], places[rows]
        untrained = self.trained.checkpoint.untrained.entities[self.entity_type]
        proposed = np.where(np.isin(proposed, untrained), -1, proposed)
        indexes = np.maximum(proposed, 0).ravel()
        vectors = self.trained.checkpoint.vectors(self.entity_type, indexes, release=False)
        scores = scorer.own_candidates(projected.take(rows), scorer.candidates(vectors), each)
        scores[proposed < 0] = -np.inf

        needed = np.minimum(self.k + self.excluded.counts(queries), each)
        floors = np.sort(scores)[np.arange(len(rows)), -needed]
        at = np.nonzero((scores >= floors[:, None]) & (proposed >= 0))
        found = Found(queries[at[0]], proposed[at], scores[at])
        is_allowed = ~self.excluded.covers(found)
        has_enough = np.bincount(at[0][is_allowed], minlength=len(rows)) >= self.k
        return found.take(is_allowed & has_enough[at[0]])

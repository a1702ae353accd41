"""From shortlists to answers, by the model's own score."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from pbg_rs.inference.blocks import BLOCK_FLOATS, Group
from pbg_rs.inference.top import Excluded, Found
from pbg_rs.inference.trained import Trained, group_by, runs
from pbg_rs.search.shortlists import Effort, Shortlister
from pbg_rs.threads import map_ahead

_PROPOSALS_AT_ONCE = 2**16
_FEWEST_SPARE = 16


class Rescorer(NamedTuple):
    trained: Trained
    entity_type: str
    group: Group
    excluded: Excluded
    k: int

    def search(self, shortlister: Shortlister, effort: Effort) -> Found:
        """The best of each shortlist. A query that is left with fewer than k gets none."""
        return Found.concatenate(
            map_ahead(partial(self._answer, shortlister, effort), self._tasks(effort))
        )

    def _tasks(self, effort: Effort) -> Iterator[tuple[np.ndarray, int]]:
        """Queries with about as many known answers, and the room to make for those."""
        known = np.maximum(self.excluded.counts(self.group.places), _FEWEST_SPARE)
        for size, rows in group_by(np.ceil(2 * np.log2(known)).astype(np.int64)):
            spare = int(2 ** (size / 2))
            for batch in runs(rows, _PROPOSALS_AT_ONCE // (effort.shortlist + spare)):
                yield batch, spare

    def _answer(
        self, shortlister: Shortlister, effort: Effort, task: tuple[np.ndarray, int]
    ) -> Found:
        (scorer, places, projected), (rows, spare) = self.group, task
        # Behind many known answers the candidates lie closer together, and more must be scored.
        length = effort.shortlist + spare
        proposed = shortlister.propose(scorer, projected.take(rows), effort, 2 * spare)
        shortlists = self.excluded.first_allowed(places[rows], proposed, length)
        step = BLOCK_FLOATS // (length * self.trained.config["dimension"])
        return Found.concatenate(
            map(self._rescore, runs(rows, step), runs(shortlists, step), strict=True)
        )

    def _rescore(self, rows: np.ndarray, shortlists: np.ndarray) -> Found:
        (scorer, places, projected), each = self.group, shortlists.shape[1]
        indexes = np.maximum(shortlists, 0).ravel()
        vectors = self.trained.checkpoint.vectors(self.entity_type, indexes, release=False)
        scores = scorer.own_candidates(projected.take(rows), scorer.candidates(vectors), each)
        scores[shortlists < 0] = -np.inf
        floors = np.partition(scores, -self.k)[:, -self.k, None]
        at = np.nonzero((scores >= floors) & (floors > -np.inf))
        return Found(places[rows][at[0]], shortlists[at], scores[at])

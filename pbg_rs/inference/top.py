"""A running top k over score blocks. Ties go by name, so no order of blocks can change it."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from pbg_rs.inference.blocks import Block
from pbg_rs.inference.known import KnownAnswers
from pbg_rs.inference.names import Names
from pbg_rs.inference.trained import group_by
from pbg_rs.kernels.contenders import Barred, pick_contenders
from pbg_rs.storage.untrained import Untrained

_WORST = np.finfo(np.float32).min


class Found(NamedTuple):
    """Scored candidates, in arrays of equal length."""

    queries: np.ndarray
    entities: np.ndarray
    scores: np.ndarray

    @classmethod
    def concatenate(cls, pieces: Iterable[Found]) -> Found:
        empty = cls(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, np.float32))
        return cls(*map(np.concatenate, zip(empty, *pieces, strict=True)))

    def take(self, selection: np.ndarray) -> Found:
        return Found(*(column[selection] for column in self))


class Excluded:
    """What each query may not have for an answer: one entity (none if negative), known ones, and
    the untrained entities of its answers' type."""

    def __init__(
        self,
        untrained: Untrained,
        type_ids: np.ndarray,
        own: np.ndarray,
        known: KnownAnswers | None = None,
    ) -> None:
        self.type_ids, self.own = type_ids, own
        self._untrained = list(untrained.entities.values())
        self.known = known or KnownAnswers(np.zeros((len(own), 2), np.int64), own[:0])

    def counts(self, queries: np.ndarray) -> np.ndarray:
        """The most trained candidates that each query can lose."""
        return 1 + np.diff(self.known.spans[queries])[:, 0]

    def of_type(self, type_id: int) -> Barred:
        return Barred(self.own, *self.known, self._untrained[type_id])


class TopK:
    """The best k answers to each question. A question has a query for each type of answer."""

    def __init__(
        self,
        names: Names,
        k: int,
        questions: np.ndarray,
        excluded: Excluded,
        among: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        """`questions` gives each query's question. A search looks only `among` these, if given."""
        self.k, self.questions, self.excluded, self.among = k, questions, excluded, among
        self._names, self.type_ids = names, excluded.type_ids
        self._floors = np.full(questions.max(initial=-1) + 1, _WORST)
        self._pool: list[Found] = []
        self._kept = self._added = 0

    def contenders(self, block: Block, spans: np.ndarray | None = None) -> Found:
        """The candidates that may still be among the best. Safe on any thread.

        With `spans`, each query has scores only for its span of the block's candidates.
        """
        queries, candidates, scores = block
        if spans is None:
            spans = np.full((len(queries), 2), (0, len(candidates)))
        barred = self.excluded.of_type(self.type_ids[queries[0]])  # all have one type
        # One more place than there are candidates keeps the floor still, as any larger k would.
        heap = np.empty(min(self.k, len(candidates) + 1), np.float32)
        picked = np.empty(scores.size, np.int64)
        count = pick_contenders(*block, spans, barred, self.questions, self._floors, heap, picked)
        rows, columns = np.divmod(picked[:count], scores.shape[1])
        return Found(queries[rows], candidates[spans[rows, 0] + columns], scores[rows, columns])

    def add(self, pieces: Iterable[Found]) -> None:
        room = self.k * len(self._floors)
        for found in pieces:
            self._pool.append(found)
            self._added += len(found.scores)
            if self._added >= max(room, self._kept):
                self._drop_beaten()
                # Names cost a read, so ties are left standing unless they crowd memory.
                if self._kept > 2 * room + 2**16:
                    self.best()

    def best(self) -> Found:
        """The answers: question after question, best first."""
        found, types = self._drop_beaten(), list(self._names.graph.counts)
        questions, order = self.questions[found.queries], np.arange(len(found.scores))
        is_tie = (questions[1:] == questions[:-1]) & (found.scores[1:] == found.scores[:-1])
        if not is_tie.any():
            return found
        (tied,) = np.nonzero(np.r_[is_tie, False] | np.r_[False, is_tie])
        names = np.empty(len(order), object)
        for type_id, rows in group_by(self.type_ids[found.queries[tied]]):
            names[tied[rows]] = self._names.of(types[type_id], found.entities[tied[rows]])
        for start, last in np.flatnonzero(np.diff(is_tie, prepend=0, append=0)).reshape(-1, 2):
            run = slice(start, last + 1)
            keys = zip(names[run], found.queries[run], order[run], strict=True)
            order[run] = [place for *_, place in sorted(keys)]
        return self._keep(found.take(order[places_in_runs(questions) < self.k]))

    def _drop_beaten(self) -> Found:
        """Sort the pool, and keep each question's best k with all that tie with the last."""
        found = Found.concatenate(self._pool)
        found = found.take(_by_question_best_first(self.questions[found.queries], found.scores))
        questions = self.questions[found.queries]
        is_last = places_in_runs(questions) == self.k - 1
        self._floors[questions[is_last]] = found.scores[is_last]
        return self._keep(found.take(found.scores >= self._floors[questions]))

    def _keep(self, found: Found) -> Found:
        self._pool, self._kept, self._added = [found], len(found.scores), 0
        return found


def _by_question_best_first(questions: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """np.lexsort((-scores, questions)) but for the order of ties, and several times faster."""
    order = np.argsort(-scores)
    return order[np.sort(questions[order] << 32 | np.arange(len(order))) & (2**32 - 1)]


def places_in_runs(ascending: np.ndarray) -> np.ndarray:
    """For each value, how many equal ones come before it."""
    counts = np.bincount(ascending)
    return np.arange(len(ascending)) - (np.cumsum(counts) - counts)[ascending]

"""A running top k over score blocks. Ties go by name, so no order of blocks can change it."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from pbg_rs.inference.blocks import Block
from pbg_rs.inference.known import KnownAnswers, in_spans
from pbg_rs.inference.names import Names
from pbg_rs.inference.trained import group_by
from pbg_rs.storage.edges import ENTITY_BITS
from pbg_rs.storage.untrained import Untrained

_WORST = np.finfo(np.float32).min  # above the -inf that hides a candidate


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
        # Numbering the spans makes one sorted array of them, which one search serves.
        is_start = np.zeros(len(self.known.entities) + 1, bool)
        is_start[self.known.spans[:, 0]] = True
        slots = np.cumsum(is_start) << ENTITY_BITS
        self._keys = slots[:-1] | self.known.entities
        starts, stops = self.known.spans.T
        self._slots = np.where(starts < stops, slots[starts], 0)

    def counts(self, queries: np.ndarray) -> np.ndarray:
        """The most trained candidates that each query can lose."""
        return 1 + np.diff(self.known.spans[queries])[:, 0]

    def covers(self, found: Found) -> np.ndarray:
        keys = self._slots[found.queries] | found.entities
        is_known = np.searchsorted(self._keys, keys) < np.searchsorted(self._keys, keys + 1)
        return is_known | (found.entities == self.own[found.queries])

    def hide(self, block: Block) -> None:
        """Set their scores to -inf."""
        if len(block.queries) == 0:
            return
        first, last = block.candidates[[0, -1]]

        def hide(rows: np.ndarray | None, entities: np.ndarray) -> None:
            columns = np.searchsorted(block.candidates, entities)
            is_there = block.candidates[columns] == entities  # a shortlist has gaps
            queries = slice(None) if rows is None else rows[is_there]
            block.scores[queries, columns[is_there]] = -np.inf

        untrained = self._untrained[self.type_ids[block.queries[0]]]  # all have one type
        hide(None, untrained[slice(*np.searchsorted(untrained, [first, last + 1]))])
        own, slots = self.own[block.queries], self._slots[block.queries]
        (rows,) = np.nonzero((own >= first) & (own <= last))
        hide(rows, own[rows])
        starts, stops = np.searchsorted(self._keys, [slots + first, slots + last + 1])
        hide(*in_spans(self.known.entities, starts, stops))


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

    def contenders(self, block: Block) -> Found:
        """The candidates that may still be among the best. Safe on any thread: floors only rise."""
        floors = self._floors[self.questions[block.queries]]
        (live,) = np.nonzero(block.scores.max(axis=1) >= floors)
        block = Block(block.queries[live], block.candidates, block.scores[live])
        self.excluded.hide(block)
        floors, scores = floors[live], block.scores
        (crowded,) = np.nonzero((scores >= floors[:, None]).sum(axis=1, dtype=np.int32) > self.k)
        if len(crowded):
            floors[crowded] = np.partition(scores[crowded], -self.k)[:, -self.k]
        rows, columns = np.divmod(np.flatnonzero(scores >= floors[:, None]), scores.shape[1])
        return Found(block.queries[rows], block.candidates[columns], scores[rows, columns])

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
        is_tie = (np.diff(questions) == 0) & (found.scores[1:] == found.scores[:-1])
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

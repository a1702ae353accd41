"""Picking out of a block of scores the candidates that may be among a query's best k."""

from typing import Any, NamedTuple

import numpy as np

from pbg_rs.kernels.compiling import inlined, kernel
from pbg_rs.kernels.hashing import find
from pbg_rs.kernels.simd.rows import largest, row


class Barred(NamedTuple):
    """What is no answer."""

    own: np.ndarray  # [query]: one entity; none if negative
    spans: np.ndarray  # [query]: start and stop in `known`
    known: np.ndarray  # ascending within a span
    untrained: np.ndarray  # ascending; for every query


@kernel
def pick_contenders(
    queries: np.ndarray,
    candidates: np.ndarray,
    scores: np.ndarray,
    spans: np.ndarray,
    barred: Barred,
    questions: np.ndarray,
    floors: np.ndarray,
    heap: np.ndarray,
    picked: np.ndarray,
) -> int:
    """Raise each question's floor to the k-th best allowed score, where k is the heap's length.
    List the flat places of the allowed scores that reach it, and return how many there are.

    Each row of scores is for its span of the candidates.

    Threads may share the floors: whatever value wins a race, k answers have reached it.
    """
    count = 0
    for q, query in enumerate(queries):
        own = candidates[spans[q, 0] : spans[q, 1]]
        values, floor = row("scores", scores, q, len(own)), floors[questions[query]]
        if largest(values) < floor:
            continue
        heap[:], first = floor, count
        for c in range(len(own)):
            if values[c] >= floor and not _is_barred(barred, query, own[c]):
                floor = _replace_least(heap, values[c])
                picked[count] = c
                count += 1
        floors[questions[query]] = max(floors[questions[query]], floor)
        passed, count = picked[first:count], first
        for c in passed:
            picked[count] = q * scores.shape[1] + c
            count += values[c] >= floor
    return count


@inlined
def _is_barred(barred: Barred, query: int, entity: int) -> bool:
    known = barred.known[barred.spans[query, 0] : barred.spans[query, 1]]
    return entity == barred.own[query] or _holds(known, entity) or _holds(barred.untrained, entity)


@inlined
def _holds(ascending: np.ndarray, value: int) -> bool:
    place = find(ascending, value)
    return place < len(ascending) and ascending[place] == value


@inlined
def _replace_least(heap: np.ndarray, value: Any) -> Any:
    """Returns the new least."""
    place = 0
    while 2 * place + 1 < len(heap):
        left, right = 2 * place + 1, min(2 * place + 2, len(heap) - 1)
        child = right if heap[right] < heap[left] else left
        if heap[child] >= value:
            break
        heap[place], place = heap[child], child
    heap[place] = value
    return heap[0]

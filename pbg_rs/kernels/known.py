"""A set of triples that is quick to ask about the many negatives of one edge.

Each look-up in a large table misses the cache. So every query, which is a relation and one end,
also hashes to a word with two bits set for each of its answers. That one word clears nearly all of
an edge's negatives.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from pbg_rs.kernels.compiling import inlined, kernel
from pbg_rs.kernels.hashing import AHEAD, add_triples, below, has_triple, scatter
from pbg_rs.kernels.simd.rows import prefetch_item
from pbg_rs.sides import LHS, RHS


class Known(NamedTuple):
    triples: np.ndarray  # as `triple_set` makes it
    answers: np.ndarray  # of uint64

    @classmethod
    def of(cls, pieces: Iterable[tuple[np.ndarray, ...]], capacity: int) -> Known:
        """Each piece is (lhs, rel, rhs), and together they hold at most `capacity` triples."""
        known = cls(np.zeros(2 * capacity + 1, np.uint32), np.zeros(capacity + 1, np.uint64))
        for piece in pieces:
            add_triples(known.triples, *piece)
            _add_answers(known, *piece)
        return known


@inlined
def is_known(known: Known, head: int, relation: int, tail: int, replaced: int) -> bool:
    kept, answer = (head, tail) if replaced == RHS else (tail, head)
    bits = _bits_of(answer)
    if known.answers[_word_of(known, kept, relation, replaced)] & bits != bits:
        return False
    return has_triple(known.triples, head, relation, tail)


@inlined
def prefetch_answers(known: Known, kept: int, relation: int, replaced: int) -> None:
    prefetch_item(known.answers, _word_of(known, kept, relation, replaced))


@inlined
def _word_of(known: Known, kept: int, relation: int, replaced: int) -> int:
    return below(scatter(kept + (2 * relation + replaced) * 2**32), len(known.answers))


@inlined
def _bits_of(answer: int) -> Any:
    bits, one = scatter(answer), np.uint64(1)
    return one << (bits >> np.uint64(58)) | one << (bits >> np.uint64(40) & np.uint64(63))


@kernel
def _add_answers(known: Known, lhs: np.ndarray, rel: np.ndarray, rhs: np.ndarray) -> None:
    for i in range(len(rel)):
        later = min(i + AHEAD, len(rel) - 1)
        prefetch_answers(known, lhs[later], rel[later], RHS)
        prefetch_answers(known, rhs[later], rel[later], LHS)
        known.answers[_word_of(known, lhs[i], rel[i], RHS)] |= _bits_of(rhs[i])
        known.answers[_word_of(known, rhs[i], rel[i], LHS)] |= _bits_of(lhs[i])

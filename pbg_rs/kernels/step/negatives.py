"""What a loss supplies to run in compiled code, and what it sees of one edge's negatives."""

from typing import Any, NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from pbg_rs.kernels.compiling import inlined, with_inlined_methods
from pbg_rs.kernels.fused import ZERO
from pbg_rs.kernels.known import Known, is_known
from pbg_rs.kernels.simd.lanes import LANES
from pbg_rs.kernels.simd.rows import Row, positive_lanes
from pbg_rs.sides import LHS, RHS

DROPPED = np.float32(-1e30)  # the score of a negative that turned out to be true


class Negatives(NamedTuple):
    """Those that replace the edge's LHS come first, and any loop last. A loss may write to them."""

    scores: Row
    corrections: Row  # the logarithm of how many entities each stands for
    slopes: Row  # the loss's gradient for each listed score
    spare: Row
    noise: Row  # uniform in [0, 1)
    listed: np.ndarray
    # The rest is for `places_of` and `is_true`.
    edge: int
    counts: tuple[int, int]  # by side, in the pools
    starts: tuple[int, int]
    loop: tuple[int, int]
    ids: np.ndarray
    relation: int
    is_reversed: int
    known: Known


@with_inlined_methods
class FusedLoss(NamedTuple):
    """A subclass overrides `weigh` and adds no fields; its own values go in `options`."""

    options: Any = ()

    def weigh(self, positive: Any, negatives: Negatives) -> tuple[Any, Any, int]:
        """Return one edge's loss, its gradient for the edge's own score, and how many negatives
        have a gradient. Put those first in `listed`, and their gradients in `slopes`."""
        raise NotImplementedError


@inlined
def places_of(negatives: Negatives, j: int) -> tuple[int, int]:
    """Where the two entities of a negative are among the batch's ids."""
    on_the_left, on_the_right = negatives.counts
    if j < on_the_left:
        return negatives.starts[LHS] + j, negatives.edge
    if j < on_the_left + on_the_right:
        return negatives.edge, negatives.starts[RHS] + j - on_the_left
    return negatives.loop


@inlined
def is_true(negatives: Negatives, j: int) -> bool:
    """Whether a negative is a known triple, or the very edge that it was to corrupt."""
    ids, (left, right) = negatives.ids, places_of(negatives, j)
    head, tail = ids[LHS, left], ids[RHS, right]
    if head == ids[LHS, negatives.edge] and tail == ids[RHS, negatives.edge]:
        return True
    if negatives.is_reversed:
        head, tail = tail, head
    replaced = (RHS if left == negatives.edge else LHS) ^ negatives.is_reversed
    return is_known(negatives.known, head, negatives.relation, tail, replaced)


@inlined
def list_above(negatives: Negatives, values: Row, floor: Any) -> int:
    """List the negatives whose value is above `floor`, and return how many there are."""
    count = 0
    if len(values) == 1:
        negatives.listed[0] = 0
        return int(values[0] > floor)
    for first in range(0, len(values), LANES):
        bits = positive_lanes(values[first : min(first + LANES, len(values))] - floor)
        while bits:
            negatives.listed[count] = first + trailing_zeros(bits)  # type: ignore[call-arg]
            bits &= bits - 1
            count += 1
    return count


@inlined
def sample_slopes(negatives: Negatives, floor: Any) -> tuple[int, Any]:
    """List a sample of the false negatives whose slopes have the same expected values as all.

    A slope below `floor` is raised to it with the chance slope / floor, and else left out. True
    triples that are met get the slope 0; the sum of their slopes is returned after the count.
    """
    slopes, count, dropped = negatives.slopes, 0, ZERO
    negatives.spare[:] = slopes - floor * negatives.noise
    for j in negatives.listed[: list_above(negatives, negatives.spare, ZERO)]:
        if is_true(negatives, j):
            dropped += slopes[j]
            slopes[j], negatives.scores[j] = ZERO, DROPPED
        else:
            slopes[j] = max(slopes[j], floor)
            negatives.listed[count] = j
            count += 1
    return count, dropped


@inlined
def fused_limit_term(positive: Any, limit: Any, weight: Any) -> tuple[Any, Any]:
    """[f − γ2]₊ times its weight, and its gradient. A score that is not finite reaches the loss."""
    excess = -positive - limit
    return weight * (ZERO if excess <= 0 else excess), -weight * np.float32(excess > 0)

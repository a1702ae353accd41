"""The neighbour vote, for as many queries at once as a vector has lanes.

A group is the entities that share a neighbour: `members[bounds[group] : bounds[group + 1]]`.
"""

import numpy as np

from pbg_rs.kernels.compiling import kernel
from pbg_rs.kernels.fused import ONE, TWO, ZERO
from pbg_rs.kernels.simd.lanes import LANES
from pbg_rs.kernels.simd.rows import hold, row

_ROUNDING = np.float32(1e-5)  # votes this close are equal but for the order of their sums


@kernel
def add_to_members(
    bounds: np.ndarray, members: np.ndarray, groups: np.ndarray, terms: np.ndarray, sums: np.ndarray
) -> None:
    for i, group in enumerate(groups):
        term = hold(row("terms", terms, i, LANES))
        for at in range(bounds[group], bounds[group + 1]):
            target = row("sums", sums, members[at], LANES)
            target += term


@kernel
def collect_votes(
    bounds: np.ndarray, members: np.ndarray, dots: np.ndarray, scales: np.ndarray, votes: np.ndarray
) -> None:
    for group in range(len(votes)):
        vote = hold(ZERO)
        for at in range(bounds[group], bounds[group + 1]):
            dot = row("dots", dots, members[at], LANES)
            vote = hold(vote + dot * dot * scales[members[at]])
        row("votes", votes, group, LANES)[:] = vote


@kernel
def count_halves(
    frequencies: np.ndarray, votes: np.ndarray, truths: np.ndarray, halves: np.ndarray
) -> None:
    """2 for each candidate ahead of the truth, and 1 for each tie: by frequency, and by votes and
    then frequency. `truths` has those two rows too. A vote of −1 leaves a candidate out."""
    true_frequency, true_vote = row("truths", truths, 0, LANES), row("truths", truths, 1, LANES)
    low, high = hold(true_vote * (ONE - _ROUNDING)), hold(true_vote * (ONE + _ROUNDING))
    by_frequency, by_votes = hold(ZERO), hold(ZERO)
    for candidate, frequency in enumerate(frequencies):
        vote = row("votes", votes, candidate, LANES)
        lead = hold(np.sign(frequency - true_frequency))
        by_frequency = hold(by_frequency + ONE + np.sign(lead - TWO * np.maximum(-vote, ZERO)))
        by_votes = hold(by_votes + ONE + np.sign(lead + np.sign(vote - low) + np.sign(vote - high)))
    row("halves", halves, 0, LANES)[:] = by_frequency
    row("halves", halves, 1, LANES)[:] = by_votes

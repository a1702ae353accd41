"""Drawing a batch: some edges of one group, and the entities that corrupt them.

A *group* is the edges that may share a batch, with the way in which they are corrupted: those of
one relation, or of several if the model allows. Each side of a batch is a list of entity ids: the
edges' own, then a pool of negatives. Where an edge gets n negatives on a side, each run of n edges
shares the same n, so that there are about as many rows to fetch and update as there are edges.

A batch may also have *loops*: each edge then gets one more negative, whose two ends are the same
entity. Those entities end the list of one side.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from pbg_rs.kernels.compiling import inlined, kernel
from pbg_rs.kernels.hashing import below, find, fraction, mix
from pbg_rs.kernels.simd.rows import prefetch_item
from pbg_rs.sides import LHS, RHS

NO_LOOPS = -1
PLACE = 2  # beside LHS and RHS among a batch's ids: where each edge is in the sampler

GROUP = np.dtype(
    [
        ("start", np.int64),  # of its edges
        ("count", np.int64),
        ("relation", np.int64),  # unless it mixes them
        ("is_reversed", np.int64),  # if so, a batch's LHS holds the tails, and its RHS the heads
        ("negatives", np.int64),  # for each edge
        ("is_exhaustive", np.int64),  # whether they are all the candidates, and no sample
        ("lhs_share", np.float64),  # of the negatives, those that replace the batch's LHS
        ("loop_share", np.float64),  # of the batches, those that have loops
        ("frequent_share", np.float64),  # of the negatives, those that are a random edge's end
        ("observed_share", np.float64),  # those drawn evenly from the edges' distinct ends
        ("step", np.int64),  # with the offset, the order in which this pass visits the edges
        ("offset", np.int64),
    ]
)
END = np.dtype(
    [
        ("type", np.int64),
        ("candidates", np.int64),  # entities in the bucket's partitions
        ("first", np.int64),  # of the group's distinct entities here, among the sampler's
        ("distinct", np.int64),
    ]
)


class Sampler(NamedTuple):
    """A bucket's edges, by group, and one pass's random choices."""

    pairs: np.ndarray  # [edge, side]: entity ids
    relations: np.ndarray  # [edge]; empty unless groups mix relations
    weights: np.ndarray  # [edge]; empty if all are 1
    groups: np.ndarray  # of GROUP
    ends: np.ndarray  # [group, side of its batches]: END
    batches: np.ndarray  # [batch]: group, first position in that group, size
    observed: np.ndarray  # the distinct entities at each end of each group, ascending
    degrees: np.ndarray  # how many of the group's edges end at each of those
    # [side, type, gap]: a candidate's number, and how many rows are skipped before it
    gaps: np.ndarray
    seed: np.uint64


class Batch(NamedTuple):
    group: int
    size: int
    negatives: tuple[int, int]  # by side, for each edge
    slots: tuple[int, int]  # by side: how many ids were drawn
    loop_side: int  # the side that loops replace, or NO_LOOPS
    seed: np.uint64


@inlined
def window_start(size: int, edge: Any, negatives: int) -> Any:
    """The place of an edge's first negative on a side."""
    if negatives >= size:
        return size
    return size + (edge - edge % negatives if negatives > 1 else edge)


def max_slots(batch_size: int, negatives: int) -> int:
    return 3 * batch_size + negatives


@inlined
def first_loop(batch: Batch, side: int) -> int:
    """The place of the first edge's loop; if that side has none, the end of its ids."""
    return batch.slots[side] - batch.size * (side == batch.loop_side)


@inlined
def relation_at(sampler: Sampler, batch: Batch, place: int) -> int:
    if len(sampler.relations):
        return np.int64(sampler.relations[place])  # type: ignore[return-value]
    return sampler.groups[batch.group].relation


@kernel
def sort_by_key(keys: np.ndarray, cursors: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    """A stable sort, given where each key's run starts."""
    for i in range(len(keys)):
        out[cursors[keys[i]]] = values[i]
        cursors[keys[i]] += 1


@kernel
def draw_strides(groups: np.ndarray, seed: np.uint64) -> None:
    """A step that is coprime to n visits each of n edges once: a shuffle that moves no data."""
    for index in range(len(groups)):
        count = max(groups[index].count, 1)
        step = below(mix(seed, -2 * index - 2), count)
        while math.gcd(step, count) != 1:
            step += 1
        groups[index].step = step
        groups[index].offset = below(mix(seed, -2 * index - 3), count)


@inlined
def draw(sampler: Sampler, index: int, ids: np.ndarray) -> Batch:
    """Fill `ids` for one batch. The result depends on the seed and `index` alone."""
    batches, pairs = sampler.batches, sampler.pairs
    number, first, size = batches[index, 0], batches[index, 1], batches[index, 2]
    group = sampler.groups[number]
    start, count, flip = group.start, group.count, group.is_reversed
    place = _first_place(group, first)
    for edge in range(size):
        at = ids[PLACE, edge] = start + place
        ids[LHS, edge], ids[RHS, edge] = pairs[at, flip], pairs[at, 1 - flip]
        place = _next_place(group, place)

    seed = mix(sampler.seed, index)
    on_the_left = int(group.negatives * group.lhs_share + fraction(mix(seed, -2)))
    negatives = (on_the_left, group.negatives - on_the_left)
    loop_side, chance = NO_LOOPS, fraction(mix(seed, -3))
    if chance < group.loop_share:
        loop_side = LHS if chance < group.loop_share * group.lhs_share else RHS
    is_exhaustive, frequent = group.is_exhaustive, group.frequent_share
    from_edges = frequent + group.observed_share
    for side in range(2):
        end = sampler.ends[number, side]
        candidates = end.candidates
        for slot in range(size, _pool_end(size, negatives[side])):
            bits = mix(seed, 2 * slot + side)
            source = fraction(bits << np.uint64(32))
            if is_exhaustive:
                ids[side, slot] = _row_of(sampler, side ^ flip, end, (slot - size) % candidates)
            elif source >= from_edges:
                ids[side, slot] = _row_of(sampler, side ^ flip, end, below(bits, candidates))
            elif source < frequent:
                ids[side, slot] = pairs[start + below(bits, count), side ^ flip]
            else:
                ids[side, slot] = sampler.observed[end.first + below(bits, end.distinct)]
    for edge in range(0 if loop_side == NO_LOOPS else size):
        ids[loop_side, _pool_end(size, negatives[loop_side]) + edge] = ids[1 - loop_side, edge]
    slots = (
        _pool_end(size, negatives[LHS]) + size * (loop_side == LHS),
        _pool_end(size, negatives[RHS]) + size * (loop_side == RHS),
    )
    return Batch(number, size, negatives, slots, loop_side, seed)


@inlined
def prefetch_draws(sampler: Sampler, order: np.ndarray) -> None:
    """A draw reads its batch, then the group, then the edges. Each is fetched a turn earlier."""
    if len(order) < 3:
        return
    batches = sampler.batches
    prefetch_item(batches, order[2])
    for number in range(batches[order[1], 0], batches[order[1], 0] + 2):  # they span two lines
        prefetch_item(sampler.groups, number)
        prefetch_item(sampler.ends, number)
    group = sampler.groups[batches[order[0], 0]]
    place = _first_place(group, batches[order[0], 1])
    for _ in range(batches[order[0], 2]):
        prefetch_item(sampler.pairs, group.start + place)
        place = _next_place(group, place)


@inlined
def _first_place(group: Any, position: int) -> int:
    return (position * group.step + group.offset) % group.count


@inlined
def _next_place(group: Any, place: int) -> int:
    return place + group.step - group.count * (place + group.step >= group.count)


@inlined
def _row_of(sampler: Sampler, side: int, end: Any, candidate: int) -> int:
    gaps, row = sampler.gaps, candidate
    for gap in range(gaps.shape[2]):
        row += gaps[side, end.type, gap, 1] * (candidate >= gaps[side, end.type, gap, 0])
    return row


@inlined
def _pool_end(size: int, negatives: int) -> int:
    return window_start(size, size - 1, negatives) + negatives if negatives else size


@inlined
def correct(sampler: Sampler, batch: Batch, ids: np.ndarray, out: np.ndarray) -> None:
    """out[side, place] is the logarithm of how many candidates that negative stands for.

    Entities outside the bucket do not count: a hub would then be rare but heavy, and learn less.
    """
    group = sampler.groups[batch.group]
    uniform_share = 1 - group.frequent_share - group.observed_share
    for side in range(2):
        end = sampler.ends[batch.group, side]
        observed = sampler.observed[end.first : end.first + end.distinct]
        for slot in range(batch.size, first_loop(batch, side)):
            chance, at = uniform_share / end.candidates, find(observed, ids[side, slot])
            if at < len(observed) and observed[at] == ids[side, slot]:
                chance += group.frequent_share * sampler.degrees[end.first + at] / group.count
                chance += group.observed_share / end.distinct
            out[side, slot] = -math.log(batch.negatives[side] * chance)


@kernel
def _draw_and_correct(sampler: Sampler, index: int, ids: np.ndarray, out: np.ndarray) -> tuple:
    batch = draw(sampler, index, ids)
    if out.size:
        correct(sampler, batch, ids, out)
    return batch.group, batch.size, batch.negatives, batch.slots, batch.loop_side, batch.seed


def draw_batch(
    sampler: Sampler, index: int, ids: np.ndarray, corrections: np.ndarray | None = None
) -> Batch:
    """`draw`, and if there is room for them the corrections, from Python."""
    out = np.empty((0, 0), np.float32) if corrections is None else corrections
    return Batch(*_draw_and_correct(sampler, index, ids, out))

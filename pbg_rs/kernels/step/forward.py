"""A batch's projections, and the metric's value for each of its pairs."""

from pbg_rs.kernels.batches import NO_LOOPS, Batch, Sampler, first_loop
from pbg_rs.kernels.compiling import inlined
from pbg_rs.kernels.memory import padded
from pbg_rs.kernels.scoring import measure_block, measure_pairs
from pbg_rs.kernels.simd.rows import Row, pair_bfloats, prefetch, row
from pbg_rs.kernels.step.state import (
    Parameters,
    Scratch,
    Variant,
    entity_row,
    projected_row,
    relation_of,
    table_of,
)
from pbg_rs.sides import LHS, RHS

_CACHED_FLOATS = 2**15  # of a side's entities, up to which those of the next batch are fetched
_ROWS_AHEAD = 4  # otherwise


@inlined
def project_side(
    variant: Variant,
    parameters: Parameters,
    sampler: Sampler,
    relation: Row,
    side: int,
    batch: Batch,
    upcoming: Batch,
    scratch: Scratch,
) -> None:
    """Meanwhile, fetch the entities that come next."""
    model, first, count = variant.model, side * scratch.ids.shape[1], batch.slots[side]
    addresses, memos = scratch.addresses[first:], row("memos", scratch.memos, side, count)
    table = table_of(parameters, sampler, side, upcoming)
    drawn, ahead = scratch.upcoming_ids[side], upcoming.slots[side]
    if count * model.dimension > _CACHED_FLOATS:
        table = table_of(parameters, sampler, side, batch)
        drawn, ahead = scratch.ids[side, _ROWS_AHEAD:], count - _ROWS_AHEAD
    start, stride = table.values, table.stride
    for place in range(count):
        if place < ahead:
            prefetch(entity_row(model, start + stride * drawn[place]))
        own = relation_of(variant, parameters, relation, scratch, place * (side == LHS))
        out = projected_row(model, scratch, first + place)
        entity = entity_row(model, addresses[place])
        memos[place] = model.project(own, side, entity, out[: model.width])
        if variant.pool_width < padded(model.width):
            half = padded(model.width) // 2
            packed = row("projected", scratch.pool_rows, first + place, half)
            packed[:] = pair_bfloats(out[:half], out[half:])
    for place in range(count, min(ahead, _CACHED_FLOATS // model.dimension)):
        prefetch(entity_row(model, start + stride * drawn[place]))


@inlined
def measure(variant: Variant, batch: Batch, scratch: Scratch) -> None:
    """Fill the columns of `measured`: each side's negatives, any loop, and the edge itself."""
    size, capacity, column = batch.size, scratch.ids.shape[1], 0
    for part in range(4):
        side = part if part < 2 else batch.loop_side if part == 2 else RHS
        if side == NO_LOOPS:
            continue
        count = batch.negatives[side] if part < 2 else 1
        first = size if part < 2 else first_loop(batch, side) if part == 2 else 0
        kept, candidates = (1 - side) * capacity, side * capacity + first
        if count == 1:
            _measure_in_step(variant, kept, candidates, size, column, scratch)
        elif count:
            _measure_pools(variant, kept, candidates, (size, count), column, scratch)
        column += count


@inlined
def _measure_in_step(
    variant: Variant, a: int, b: int, size: int, column: int, scratch: Scratch
) -> None:
    """The slots from `a` on, each with its own of the slots from `b` on."""
    model, step = variant.model, padded(variant.model.width)
    left = model.measured_part(projected_row(model, scratch, a))
    right = model.measured_part(projected_row(model, scratch, b))
    out = row("measured", scratch.in_step, 0, size)
    measure_pairs(model.metric, left, step, right, step, size, out)
    for edge in range(size):
        scratch.measured[edge, column] = out[edge]


@inlined
def _measure_pools(
    variant: Variant, kept: int, pools: int, shape: tuple[int, int], column: int, scratch: Scratch
) -> None:
    model, width, (size, count) = variant.model, variant.pool_width, shape
    for first in range(0, size, count):
        measure_block(
            variant.pool_metric,
            model.measured_part(row("projected", scratch.pool_rows, kept + first, width)),
            model.measured_part(row("projected", scratch.pool_rows, pools + first, width)),
            width,
            (min(count, size - first), count),
            row("measured", scratch.measured, first, count)[column:],
            scratch.measured.shape[1],
        )

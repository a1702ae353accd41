"""A batch's projections, and the metric's value for each of its pairs."""

from pbg_rs.kernels.batches import Batch, Sampler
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
from pbg_rs.sides import LHS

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
def measure_edges(variant: Variant, batch: Batch, scratch: Scratch) -> None:
    out = row("measured", scratch.positives, 0, batch.size)
    _measure_in_step(variant, 0, scratch.ids.shape[1], out, scratch)


@inlined
def measure_negatives(variant: Variant, side: int, batch: Batch, scratch: Scratch) -> None:
    model, size, count = variant.model, batch.size, batch.negatives[side]
    capacity, column = scratch.ids.shape[1], side * batch.negatives[LHS]
    kept, pool = (1 - side) * capacity, side * capacity + size
    if count == 1:
        _measure_in_step(variant, kept, pool, row("measured", scratch.singles, 0, size), scratch)
        for edge in range(size):
            scratch.measured[edge, column] = scratch.singles[0, edge]
    elif count:
        width = variant.pool_width
        for first in range(0, size, count):
            measure_block(
                variant.pool_metric,
                model.measured_part(row("projected", scratch.pool_rows, kept + first, width)),
                model.measured_part(row("projected", scratch.pool_rows, pool + first, width)),
                width,
                (min(count, size - first), count),
                row("measured", scratch.measured, first, count)[column:],
                scratch.measured.shape[1],
            )


@inlined
def _measure_in_step(variant: Variant, a: int, b: int, out: Row, scratch: Scratch) -> None:
    """The slots from `a` on, each with its own of the slots from `b` on."""
    model = variant.model
    left = model.measured_part(projected_row(model, scratch, a))
    right = model.measured_part(projected_row(model, scratch, b))
    step = padded(model.width)
    measure_pairs(model.metric, left, step, right, step, len(out), out)

"""From the scores to the loss, and back to the gradient of each entity and relation."""

from typing import Any

import numpy as np

from pbg_rs.kernels.batches import NO_LOOPS, Batch, Sampler, first_loop, window_start
from pbg_rs.kernels.compiling import inlined
from pbg_rs.kernels.fused import ONE, TWO, ZERO, dot
from pbg_rs.kernels.hashing import below, mix
from pbg_rs.kernels.known import Known
from pbg_rs.kernels.scoring import link_pairs
from pbg_rs.kernels.simd.rows import Row, row
from pbg_rs.kernels.step.negatives import FusedLoss, Negatives, places_of
from pbg_rs.kernels.step.state import (
    NOISE_OFFSETS,
    Parameters,
    Penalties,
    Scratch,
    Variant,
    d_relation_of,
    entity_row,
    gradient_row,
    projected_row,
    relation_of,
)
from pbg_rs.sides import LHS, RHS


@inlined
def apply_loss(
    variant: Variant,
    loss: FusedLoss,
    parameters: Parameters,
    sampler: Sampler,
    known: Known,
    relation: Row,
    batch: Batch,
    scratch: Scratch,
) -> tuple[Any, int]:
    """Return the batch's loss and the number of active slots, whose gradients are filled in."""
    model, capacity, summed, active = variant.model, scratch.ids.shape[1], ZERO, 0
    is_reversed = sampler.groups[batch.group].is_reversed
    first_row = is_reversed * len(parameters.relation_weights)
    for edge in range(batch.size):
        own = relation_of(variant, parameters, relation, scratch, edge)
        index = scratch.rows[edge * variant.mixes_relations] - first_row
        negatives = _negatives_of(batch, edge, index, is_reversed, known, scratch)
        _score_negatives(variant, own, negatives, batch, scratch)
        left, right = (
            projected_row(model, scratch, edge),
            projected_row(model, scratch, capacity + edge),
        )
        positive = model.link(own, left, right, scratch.measured[edge, len(negatives.scores)])

        value, d_positive, count = loss.weigh(positive, negatives)
        weight = scratch.weights[edge]
        summed += weight * value
        for i in range(count + (d_positive != 0)):
            j, lhs, rhs, slope = len(negatives.scores), edge, edge, d_positive
            if i < count:
                j = negatives.listed[i]
                lhs, rhs = places_of(negatives, j)
                slope = negatives.slopes[j]
            rhs += capacity
            out = (
                gradient_row(model, scratch, lhs),
                gradient_row(model, scratch, rhs),
                d_relation_of(variant, scratch, edge),
            )
            left, right = projected_row(model, scratch, lhs), projected_row(model, scratch, rhs)
            model.score_gradient(own, left, right, scratch.measured[edge, j], weight * slope, out)
            active = _activate(rhs, _activate(lhs, active, scratch), scratch)
    return summed, active


@inlined
def _negatives_of(
    batch: Batch, edge: int, relation: int, is_reversed: int, known: Known, scratch: Scratch
) -> Negatives:
    on_the_left, on_the_right = batch.negatives
    count, rows = on_the_left + on_the_right + (batch.loop_side != NO_LOOPS), scratch.edge_rows
    loop = first_loop(batch, LHS if batch.loop_side == LHS else RHS) + edge
    return Negatives(
        row("scores", rows, 0, count),
        row("corrections", rows, 1, count),
        row("slopes", rows, 2, count),
        row("spare", rows, 3, count),
        row("noise", scratch.noise, 0, count)[below(mix(batch.seed, -4 - edge), NOISE_OFFSETS) :],
        scratch.listed,
        edge,
        batch.negatives,
        (window_start(batch.size, edge, on_the_left), window_start(batch.size, edge, on_the_right)),
        (loop, edge) if batch.loop_side == LHS else (edge, loop),
        scratch.ids,
        relation,
        is_reversed,
        known,
    )


@inlined
def _score_negatives(
    variant: Variant, relation: Row, negatives: Negatives, batch: Batch, scratch: Scratch
) -> None:
    model, edge, capacity = variant.model, negatives.edge, scratch.ids.shape[1]
    for side in range(2):
        column, count, start = (
            side * batch.negatives[LHS],
            batch.negatives[side],
            negatives.starts[side],
        )
        link_pairs(
            model,
            relation,
            projected_row(model, scratch, (1 - side) * capacity + edge),
            projected_row(model, scratch, side * capacity + start),
            row("measured", scratch.measured, edge, count)[column:],
            negatives.scores[column : column + count],
        )
        if variant.corrects_sampling:
            drawn = row("drawn", scratch.corrections, side, count)[start:]
            negatives.corrections[column : column + count] = drawn
    if batch.loop_side != NO_LOOPS:
        last, (lhs, rhs) = len(negatives.scores) - 1, negatives.loop
        left, right = (
            projected_row(model, scratch, lhs),
            projected_row(model, scratch, capacity + rhs),
        )
        negatives.scores[last] = model.link(relation, left, right, scratch.measured[edge, last])
        negatives.corrections[last] = 0


@inlined
def _activate(slot: int, active: int, scratch: Scratch) -> int:
    scratch.active[active] = slot
    active += 1 - np.int64(scratch.is_active[slot])  # type: ignore[assignment]
    scratch.is_active[slot] = 1
    return active


@inlined
def activate_penalized(
    variant: Variant, penalties: Penalties, batch: Batch, active: int, scratch: Scratch
) -> int:
    for side in range(2):
        for edge in range(batch.size):
            slot = side * scratch.ids.shape[1] + edge
            entity = entity_row(variant.model, scratch.addresses[slot])
            if penalties.cubes > 0 or dot(entity, entity) > 1:
                active = _activate(slot, active, scratch)
    return active


@inlined
def back_propagate(
    variant: Variant,
    penalties: Penalties,
    parameters: Parameters,
    relation: Row,
    batch: Batch,
    active: int,
    scratch: Scratch,
) -> tuple[Any, int]:
    """Carry gradients back to the entities, summing repeats.

    Return the penalties of the edges' entities, and the number of distinct entities.
    """
    model, capacity, owners = variant.model, scratch.ids.shape[1], scratch.owners
    penalty, distinct = ZERO, 0
    for i in range(active):
        slot = scratch.active[i]
        scratch.is_active[slot] = 0
        side, address = int(slot >= capacity), scratch.addresses[slot]
        place = slot - side * capacity
        edge = 0 if side == RHS else place
        entity, gradient = entity_row(model, address), gradient_row(model, scratch, slot)
        model.project_gradient(
            relation_of(variant, parameters, relation, scratch, edge),
            side,
            entity,
            scratch.memos[side, place],
            gradient,
            d_relation_of(variant, scratch, edge),
        )
        d_entity = gradient[: model.dimension]
        if penalties.cubes > 0 and place < batch.size:
            penalty += model.n3(entity, scratch.weights[place] * penalties.cubes, d_entity)
        if penalties.norm > 0 and place < batch.size and dot(entity, entity) > 1:
            weight = scratch.weights[place] * penalties.norm
            penalty += weight * (dot(entity, entity) - ONE)
            d_entity += TWO * weight * entity

        at = below(mix(np.uint64(address), 0), len(owners))
        while owners[at] and scratch.addresses[owners[at] - 1] != address:
            at = at + 1 if at + 1 < len(owners) else 0
        if owners[at]:
            d_owner = gradient_row(model, scratch, owners[at] - 1)[: model.dimension]
            d_owner += d_entity
            gradient[:] = 0
        else:
            owners[at] = slot + 1
            scratch.claimed[distinct] = at
            distinct += 1
    return penalty, distinct

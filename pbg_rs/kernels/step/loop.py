"""Sample, score, take the loss's gradient and update, in place.

Workers run this at the same time on the same tables, without locks (Hogwild).
"""

import numpy as np

from pbg_rs.kernels.batches import (
    NO_LOOPS,
    PLACE,
    Batch,
    Sampler,
    correct,
    draw,
    prefetch_draws,
    relation_at,
)
from pbg_rs.kernels.compiling import inlined, specialized_kernel
from pbg_rs.kernels.known import Known, prefetch_answers
from pbg_rs.kernels.simd.rows import Row, prefetch, row, row_at
from pbg_rs.kernels.step.backward import activate_penalized, apply_loss, back_propagate
from pbg_rs.kernels.step.forward import measure, project_side
from pbg_rs.kernels.step.negatives import FusedLoss
from pbg_rs.kernels.step.state import (
    Optimizer,
    Parameters,
    Penalties,
    Scratch,
    Variant,
    adagrad_sum,
    table_of,
)
from pbg_rs.kernels.step.update import update_entities, update_relations
from pbg_rs.sides import LHS, RHS


@specialized_kernel
def train_batches(
    variant: Variant,
    loss: FusedLoss,
    penalties: Penalties,
    optimizer: Optimizer,
    parameters: Parameters,
    sampler: Sampler,
    known: Known,
    order: np.ndarray,
    scratch: Scratch,
) -> float:
    """Take one step for each batch in `order`, and return the sum of their losses."""
    summed, batch = 0.0, Batch(0, 0, (0, 0), (0, 0), NO_LOOPS, np.uint64(0))
    for turn in range(len(order) + (len(order) > 0)):
        # Each batch is drawn a turn early, so that its rows arrive while this one is trained.
        upcoming = draw(sampler, order[min(turn, len(order) - 1)], scratch.upcoming_ids)
        prefetch_draws(sampler, order[turn + 1 :])
        _prefetch_known(known, sampler, upcoming, scratch.upcoming_ids)
        _prefetch_state(variant, parameters, sampler, upcoming, scratch)
        if turn > 0:
            relation = _first_relation(variant, parameters, sampler, batch, scratch)
            project_side(variant, parameters, sampler, relation, LHS, batch, upcoming, scratch)
            project_side(variant, parameters, sampler, relation, RHS, batch, upcoming, scratch)
            measure(variant, batch, scratch)
            if variant.corrects_sampling:
                correct(sampler, batch, scratch.ids, scratch.corrections)

            value, active = apply_loss(
                variant, loss, parameters, sampler, known, relation, batch, scratch
            )
            if penalties.norm > 0 or penalties.cubes > 0:
                active = activate_penalized(variant, penalties, batch, active, scratch)
            if active or penalties.relation > 0:
                penalty, distinct = back_propagate(
                    variant, penalties, parameters, relation, batch, active, scratch
                )
                update_entities(
                    variant.model, optimizer, parameters, sampler, batch, distinct, scratch
                )
                value += penalty + update_relations(
                    variant, penalties, optimizer, parameters, sampler, relation, batch, scratch
                )
            summed += value
        batch = upcoming
        _locate_entities(parameters, sampler, batch, scratch)
        _locate_relations(variant, parameters, sampler, batch, scratch)
    return summed


@inlined
def _prefetch_state(
    variant: Variant, parameters: Parameters, sampler: Sampler, upcoming: Batch, scratch: Scratch
) -> None:
    index = _row_of(parameters, sampler, upcoming, sampler.groups[upcoming.group].relation)
    prefetch(row("relations", parameters.relations, index, variant.own_parameters))
    prefetch(row("sums", parameters.relation_sums, index, variant.own_parameters))
    for side in range(2):
        table = table_of(parameters, sampler, side, upcoming)
        for entity in scratch.upcoming_ids[side, : upcoming.slots[side]]:
            prefetch(adagrad_sum(table, entity))
            # A prefetch waits for its page to be looked up. Close together, those waits overlap.
            prefetch(row_at("entities", table.values + table.stride * entity, 1))


@inlined
def _prefetch_known(known: Known, sampler: Sampler, upcoming: Batch, ids: np.ndarray) -> None:
    flip = sampler.groups[upcoming.group].is_reversed
    for side in range(2):
        for edge in range(upcoming.size if upcoming.negatives[side] else 0):
            relation = relation_at(sampler, upcoming, ids[PLACE, edge])
            prefetch_answers(known, ids[1 - side, edge], relation, side ^ flip)


@inlined
def _row_of(parameters: Parameters, sampler: Sampler, batch: Batch, relation: int) -> int:
    return relation + sampler.groups[batch.group].is_reversed * len(parameters.relation_weights)


@inlined
def _locate_entities(
    parameters: Parameters, sampler: Sampler, batch: Batch, scratch: Scratch
) -> None:
    """Make the upcoming batch the current one."""
    for side in range(2):
        table = table_of(parameters, sampler, side, batch)
        start, stride = table.values, table.stride
        drawn, ids = scratch.upcoming_ids[side], scratch.ids[side]
        addresses = scratch.addresses[side * len(ids) :]
        for place in range(batch.slots[side]):
            ids[place], addresses[place] = drawn[place], start + stride * drawn[place]


@inlined
def _locate_relations(
    variant: Variant, parameters: Parameters, sampler: Sampler, batch: Batch, scratch: Scratch
) -> None:
    places, count = scratch.upcoming_ids[PLACE], batch.size if variant.mixes_relations else 1
    for edge in range(count):
        relation = relation_at(sampler, batch, places[edge])
        index = scratch.rows[edge] = _row_of(parameters, sampler, batch, relation)
        scratch.weights[edge] = parameters.relation_weights[relation]
        if variant.mixes_relations:
            scratch.leader_of_row[index] = scratch.leader_of_row[index] or edge + 1
            scratch.leaders[edge] = scratch.leader_of_row[index] - 1
    for edge in range(count if variant.mixes_relations else 0):
        scratch.leader_of_row[scratch.rows[edge]] = 0
    scratch.weights[count : batch.size] = scratch.weights[0]
    for edge in range(batch.size if len(sampler.weights) else 0):
        scratch.weights[edge] *= sampler.weights[places[edge]]


@inlined
def _first_relation(
    variant: Variant, parameters: Parameters, sampler: Sampler, batch: Batch, scratch: Scratch
) -> Row:
    """The parameters of the batch's first edge, as the model sees them."""
    model, own = variant.model, variant.own_parameters
    stored = row("relations", parameters.relations, scratch.rows[0], own)
    if own == model.parameters:
        return stored
    assembled, size = row("relations", scratch.assembled, 0, model.parameters), model.dimension
    assembled[:own] = stored
    for side in range(2):
        entity_type = sampler.ends[batch.group, side].type
        embedding = row("relations", parameters.global_embeddings, entity_type, size)
        assembled[own + side * size :][:size] = embedding
    return assembled

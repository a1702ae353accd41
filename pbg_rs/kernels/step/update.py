"""From gradients to new parameters."""

from typing import Any

import numpy as np

from pbg_rs.kernels.batches import Batch, Sampler
from pbg_rs.kernels.compiling import inlined
from pbg_rs.kernels.fused import ZERO, FusedModel, dot
from pbg_rs.kernels.simd.rows import Row, row, row_at
from pbg_rs.kernels.step.state import (
    Optimizer,
    Parameters,
    Penalties,
    Scratch,
    Variant,
    adagrad_sum,
    d_relation_of,
    entity_row,
    gradient_row,
    relation_of,
    table_of,
)
from pbg_rs.sides import LHS, RHS

ADAGRAD_EPSILON = np.float32(1e-10)


@inlined
def update_entities(
    model: FusedModel,
    optimizer: Optimizer,
    parameters: Parameters,
    sampler: Sampler,
    batch: Batch,
    distinct: int,
    scratch: Scratch,
) -> None:
    capacity = scratch.ids.shape[1]
    tables = table_of(parameters, sampler, LHS, batch), table_of(parameters, sampler, RHS, batch)
    for i in range(distinct):
        slot = scratch.owners[scratch.claimed[i]] - 1
        scratch.owners[scratch.claimed[i]] = 0
        side, gradient = int(slot >= capacity), gradient_row(model, scratch, slot)
        table, index = tables[side], scratch.ids[side, slot - side * capacity]
        d_entity, rate = gradient[: model.dimension], optimizer.entity_rate
        if rate > 0 and not (table.frozen and row_at("frozen", table.frozen + 4 * index, 1)[0]):
            if optimizer.adagrad:
                stored = adagrad_sum(table, index)
                # A local, since another worker may overwrite the sum with an older one.
                summed = stored[0] + dot(d_entity, d_entity) / np.float32(model.dimension)
                stored[0] = summed
                rate /= np.sqrt(summed) + ADAGRAD_EPSILON
            entity = entity_row(model, scratch.addresses[slot])
            model.constrain_entity(entity - rate * d_entity, entity)
        gradient[:] = 0


@inlined
def update_relations(
    variant: Variant,
    penalties: Penalties,
    optimizer: Optimizer,
    parameters: Parameters,
    sampler: Sampler,
    relation: Row,
    batch: Batch,
    scratch: Scratch,
) -> Any:
    """Add each relation's penalties to its gradient, and move it. Return the penalties."""
    model, penalty, own = variant.model, ZERO, variant.own_parameters
    # Each leader gathers the weights of its relation's edges.
    for edge in range(1, batch.size):
        leader = scratch.leaders[edge] if variant.mixes_relations else 0
        scratch.weights[leader] += scratch.weights[edge] * np.float32(leader != edge)
    for edge in range(batch.size if variant.mixes_relations else 1):
        if scratch.leaders[edge] != edge:
            continue
        index, weight = scratch.rows[edge], scratch.weights[edge]
        values = relation_of(variant, parameters, relation, scratch, edge)
        gradient = d_relation_of(variant, scratch, edge)
        if penalties.relation > 0:
            penalty += model.penalize(values, weight * penalties.relation, gradient)
        if penalties.cubes > 0:
            penalty += model.relation_n3(values, weight * penalties.cubes, gradient)
        if optimizer.relation_rate > 0:
            stored = row("relations", parameters.relations, index, own)
            _move(optimizer, stored, row("sums", parameters.relation_sums, index, own), gradient)
            model.constrain_relation(stored)
            if own < model.parameters:
                _move_globals(model, optimizer, parameters, sampler, batch, gradient[own:])
        gradient[:] = 0
    return penalty


@inlined
def _move_globals(
    model: FusedModel,
    optimizer: Optimizer,
    parameters: Parameters,
    sampler: Sampler,
    batch: Batch,
    gradients: Row,
) -> None:
    size, ends = model.dimension, sampler.ends[batch.group]
    is_shared = ends[LHS].type == ends[RHS].type
    if is_shared:
        gradients[:size] = gradients + gradients[size:]
    for side in range(1 if is_shared else 2):
        values = row("relations", parameters.global_embeddings, ends[side].type, size)
        sums = row("sums", parameters.global_sums, ends[side].type, size)
        _move(optimizer, values, sums, gradients[side * size :])


@inlined
def _move(optimizer: Optimizer, values: Row, sums: Row, gradient: Row) -> None:
    if optimizer.adagrad:
        square = gradient * gradient
        values -= optimizer.relation_rate * gradient / (np.sqrt(sums + square) + ADAGRAD_EPSILON)
        sums += square
    else:
        values -= optimizer.relation_rate * gradient

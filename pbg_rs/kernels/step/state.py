"""What a step reads and writes, and the rows that it sees of that."""

from typing import Any, NamedTuple

import numpy as np

from pbg_rs.kernels.batches import Batch, Sampler, max_slots
from pbg_rs.kernels.compiling import inlined
from pbg_rs.kernels.fused import FusedMetric, FusedModel
from pbg_rs.kernels.memory import aligned_rows, padded
from pbg_rs.kernels.simd.rows import Row, row, row_at

# Where an entity table is in memory. Addresses let one compiled loop serve any number of tables.
TABLE = np.dtype([(name, np.intp) for name in ("values", "stride", "adagrad_sums", "frozen")])
NOISE_OFFSETS = 4096


class Variant(NamedTuple):
    """What a loop is compiled for."""

    model: FusedModel
    loss: Any  # an instance of the loss's class; its values come with each call
    pool_metric: FusedMetric  # the model's own, unless pools are scored in bfloat16
    pool_width: int  # of the rows that it reads
    mixes_relations: bool
    corrects_sampling: bool
    own_parameters: int  # of a relation's; any that follow are its types' global embeddings


class Penalties(NamedTuple):
    """Weights, for each edge."""

    relation: np.float32
    norm: np.float32
    cubes: np.float32  # N3


class Optimizer(NamedTuple):
    adagrad: bool
    entity_rate: np.float32
    relation_rate: np.float32


class Parameters(NamedTuple):
    tables: np.ndarray  # [entity type]: TABLE
    relations: np.ndarray  # [relation, parameter], and then again for reversed edges
    relation_sums: np.ndarray  # Adagrad's, in the same shape
    global_embeddings: np.ndarray  # [entity type, dimension]
    global_sums: np.ndarray
    relation_weights: np.ndarray


class Scratch(NamedTuple):
    """One worker's memory. A slot is `side * capacity` plus a place in that side's ids."""

    ids: np.ndarray  # [side or PLACE, place]
    upcoming_ids: np.ndarray  # of the next batch
    addresses: np.ndarray  # [slot]: of the entity
    weights: np.ndarray  # [edge]
    rows: np.ndarray  # [edge]: of its relation's parameters
    leaders: np.ndarray  # [edge]: the first edge of its relation, which holds their gradient
    leader_of_row: np.ndarray  # that edge + 1, zero between batches
    assembled: np.ndarray  # [1, parameter]: a relation with its global embeddings
    projected: np.ndarray  # [slot, width]
    pool_rows: np.ndarray  # `projected` itself, or the same in bfloat16
    memos: np.ndarray  # [side, place]
    corrections: np.ndarray  # [side, place]
    measured: np.ndarray  # [edge, column]: the metric's value for each negative, and lastly itself
    in_step: np.ndarray  # [1, edge]: one column of that
    edge_rows: np.ndarray  # [4, negative]: one edge's scores, corrections, slopes and spare room
    listed: np.ndarray  # the negatives of one edge that have a gradient
    noise: np.ndarray  # [1, negative + NOISE_OFFSETS]: uniform in [0, 1)
    gradients: np.ndarray  # [slot, width], zero between batches
    d_relations: np.ndarray  # [edge, parameter], zero between batches
    is_active: np.ndarray  # [slot]: has a gradient
    active: np.ndarray  # the active slots
    owners: np.ndarray  # a hash table from address to slot + 1, zero between batches
    claimed: np.ndarray  # the places in `owners` that are in use

    @classmethod
    def allocate(cls, variant: Variant, size: int, negatives: int, rows: int) -> Scratch:
        model, capacity = variant.model, max_slots(size, negatives)
        slots, negatives = 2 * capacity, negatives + 1  # with the loop
        projected = aligned_rows(slots, model.width)
        is_packed = variant.pool_width < padded(model.width)
        return cls(
            ids=np.zeros((3, capacity), np.int64),
            upcoming_ids=np.zeros((3, capacity), np.int64),
            addresses=np.zeros(slots, np.intp),
            weights=np.zeros(size, np.float32),
            rows=np.zeros(size, np.int64),
            leaders=np.zeros(size, np.int64),
            leader_of_row=np.zeros(rows, np.int64),
            assembled=aligned_rows(1, model.parameters),
            projected=projected,
            pool_rows=aligned_rows(slots, variant.pool_width) if is_packed else projected,
            memos=np.zeros((2, capacity), np.float32),
            corrections=np.zeros((2, capacity), np.float32),
            in_step=aligned_rows(1, size),
            # An odd number of cache lines, so that a tile's rows fall into different cache sets.
            measured=aligned_rows(size, padded(negatives + 1) | 16),
            edge_rows=aligned_rows(4, negatives),
            listed=np.zeros(negatives, np.int64),
            noise=np.random.default_rng(0).random((1, negatives + NOISE_OFFSETS), np.float32),
            gradients=aligned_rows(slots, model.width),
            d_relations=aligned_rows(size if variant.mixes_relations else 1, model.parameters),
            is_active=np.zeros(slots, np.uint8),
            active=np.zeros(slots + 1, np.int64),
            owners=np.zeros(8 * slots, np.int32),
            claimed=np.zeros(slots, np.int64),
        )


@inlined
def projected_row(model: FusedModel, scratch: Scratch, slot: int) -> Row:
    return row("projected", scratch.projected, slot, padded(model.width))


@inlined
def gradient_row(model: FusedModel, scratch: Scratch, slot: int) -> Row:
    return row("gradients", scratch.gradients, slot, padded(model.width))


@inlined
def entity_row(model: FusedModel, address: int) -> Row:
    return row_at("entities", address, model.dimension)


@inlined
def relation_of(
    variant: Variant, parameters: Parameters, first: Row, scratch: Scratch, edge: int
) -> Row:
    """An edge's parameters, given the first edge's."""
    if variant.mixes_relations:
        return row("relations", parameters.relations, scratch.rows[edge], variant.model.parameters)
    return first


@inlined
def d_relation_of(variant: Variant, scratch: Scratch, edge: int) -> Row:
    leader = scratch.leaders[edge] if variant.mixes_relations else 0
    return row("d_relations", scratch.d_relations, leader, variant.model.parameters)


@inlined
def table_of(parameters: Parameters, sampler: Sampler, side: int, batch: Batch) -> Any:
    return parameters.tables[sampler.ends[batch.group, side].type]


@inlined
def adagrad_sum(table: Any, entity: int) -> Row:
    return row_at("sums", table.adagrad_sums + 4 * entity, 1)

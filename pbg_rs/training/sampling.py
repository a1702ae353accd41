"""From a bucket's edges to the batches of one pass."""

import numpy as np

from pbg_rs.kernels.batches import Sampler, draw_strides, sort_by_key
from pbg_rs.sides import LHS, RHS
from pbg_rs.storage.edges import ENTITY_BITS, ENTITY_MASK, Edges


def make_sampler(
    edges: Edges,
    groups: np.ndarray,
    ends: np.ndarray,
    batch_size: int,
    counts_degrees: bool = False,
    weights: np.ndarray | None = None,
    mixed_sets: np.ndarray | None = None,
) -> Sampler:
    """`groups` is [direction, set] and `ends` is [set, side]; the fields that depend on the edges
    are filled in here. `mixed_sets` has each edge's set, unless that is its relation."""
    sets = edges.rel if mixed_sets is None else mixed_sets
    counts = np.bincount(sets, minlength=len(ends))
    groups["count"], groups["start"] = counts, (starts := np.cumsum(counts) - counts)

    pairs = np.empty((edges.size, 2), np.uint32)
    relations = np.empty(0 if mixed_sets is None else edges.size, np.uint32)
    sorted_weights = np.empty(0 if weights is None else edges.size, np.float32)
    outputs = pairs[:, LHS], relations, pairs[:, RHS], sorted_weights
    for column, out in zip((*edges, weights), outputs, strict=True):
        if column is not None and len(out):
            sort_by_key(sets, starts.copy(), column, out)

    observed, degrees = _count_degrees(edges, sets if counts_degrees else sets[:0], ends)
    groups = groups.ravel()
    ends = np.tile(ends, (len(groups) // len(ends), 1))
    ends = np.where(groups["is_reversed"][:, None], ends[:, ::-1], ends)
    batches = _cut_into_batches(groups["count"], batch_size)
    arrays = pairs, relations, sorted_weights, groups, ends, batches, observed, degrees
    return Sampler(*arrays, gaps=np.zeros((2, 1, 0, 2), np.int64), seed=np.uint64(0))


def _cut_into_batches(counts: np.ndarray, batch_size: int) -> np.ndarray:
    """Each group's are of nearly equal size."""
    batch_counts = -(-counts // batch_size)
    group = np.repeat(np.arange(len(counts)), batch_counts)
    place = np.arange(len(group)) - (np.cumsum(batch_counts) - batch_counts)[group]
    first, stop = ((place + end) * counts[group] // batch_counts[group] for end in (0, 1))
    return np.stack([group, first, stop - first], axis=1)


def _count_degrees(edges: Edges, sets: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, ...]:
    """The distinct entities at each end of each set, and how many edges each has there."""
    by_side = []
    for side in (LHS, RHS):
        keys = (side * len(ends) + sets.astype(np.int64)) << ENTITY_BITS | edges.entities(side)[
            : len(sets)
        ]
        by_side.append(np.unique(keys, return_counts=True))
    distinct, degrees = map(np.concatenate, zip(*by_side, strict=True))
    bounds = np.searchsorted(distinct, np.arange(ends.size + 1) << ENTITY_BITS)
    ends["first"], ends["distinct"] = bounds[:-1].reshape(2, -1).T, np.diff(bounds).reshape(2, -1).T
    return (distinct & ENTITY_MASK).astype(np.uint32), degrees.astype(np.uint32)


def shuffled(sampler: Sampler, rng: np.random.Generator) -> tuple[Sampler, np.ndarray]:
    """A sampler for one pass, and the order of its batches."""
    sampler = sampler._replace(seed=rng.integers(2**64, dtype=np.uint64))
    draw_strides(sampler.groups, sampler.seed)
    return sampler, rng.permutation(len(sampler.batches))

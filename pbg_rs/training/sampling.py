"""From a bucket's edges to the batches of one pass."""

from functools import cached_property

import numpy as np

from pbg_rs.kernels.batches import END, GROUP, Sampler, draw_strides, sort_by_key
from pbg_rs.sides import LHS, RHS
from pbg_rs.storage.cardinality import fan_out
from pbg_rs.storage.edges import ENTITY_BITS, ENTITY_MASK, Bucket, Edges
from pbg_rs.training.run import Run


class Grouping:
    """Which edges may share a batch, and how each is corrupted.

    Edges fall into *sets*: one for each relation or, if batches may mix relations, one for each
    pair of entity types. Each set makes one group for each direction in which it is trained.
    """

    def __init__(self, run: Run) -> None:
        self._run, graph = run, run.graph
        all_negs = [relation.all_negs for relation in run.config.relations]
        self._all_negs = np.resize(all_negs, len(graph.relations))
        self._relations = np.arange(len(graph.relations))  # the first of each set
        self._set_of: np.ndarray | None = None
        if run.mixes_relations:
            _, operators = np.unique(
                [r.operator for r in run.config.relations], return_inverse=True
            )
            operators = np.resize(operators, len(graph.relations))
            traits = np.stack([*graph.type_ids, self._all_negs, operators], axis=1)
            _, self._relations, self._set_of = np.unique(traits, True, True, axis=0)

    def sampler(self, bucket: Bucket, edges: Edges, weights: np.ndarray | None) -> Sampler:
        run, config, relations = self._run, self._run.config, self._relations
        sets = edges.rel if self._set_of is None else self._set_of[edges.rel]
        counts = np.bincount(sets, minlength=len(relations))
        ends = np.zeros((len(relations), 2), END)
        ends["type"] = run.graph.type_ids[:, relations].T
        ends["candidates"] = run.graph.partition_sizes(bucket)[:, relations].T
        ends["population"] = np.array(list(map(sum, run.graph.counts.values())))[ends["type"]]

        groups = np.zeros((len(run.sides), len(relations)), GROUP)
        groups["relation"] = relations
        for group, side in zip(groups, run.sides, strict=True):
            if side is None:
                group["lhs_share"] = self._head_share
            else:
                group["is_reversed" if run.layout.is_reciprocal else "lhs_share"] = side == LHS
            if config.num_negatives:
                self._fill_own_keys(group)
            else:
                self._fill_pbgs_keys(group, counts, ends["candidates"][:, side])
        counts_degrees = bool(config.observed_negatives or config.frequent_negatives)
        mixed = None if self._set_of is None else sets
        return make_sampler(edges, groups, ends, config.batch_size, counts_degrees, weights, mixed)

    def _fill_own_keys(self, group: np.ndarray) -> None:
        config = self._run.config
        group["negatives"] = config.num_negatives
        group["observed_share"] = config.observed_negatives
        group["frequent_share"] = config.frequent_negatives
        lhs_types, rhs_types = self._run.graph.type_ids[:, self._relations]
        group["loop_share"] = (lhs_types == rhs_types) * config.loop_negatives

    def _fill_pbgs_keys(self, group: np.ndarray, counts: np.ndarray, everyone: np.ndarray) -> None:
        """PBG's batch negatives are the ends of other edges, so they are drawn by frequency."""
        config, is_exhaustive = self._run.config, self._all_negs[self._relations]
        others = (np.minimum(config.num_batch_negs, counts) - 1).clip(min=0)
        sampled = (others + config.num_uniform_negs).clip(min=1)
        group["negatives"] = np.where(is_exhaustive, everyone, sampled)
        group["is_exhaustive"] = is_exhaustive
        group["frequent_share"] = 1 - config.num_uniform_negs / sampled

    @cached_property
    def _head_share(self) -> np.ndarray | float:
        run, config = self._run, self._run.config
        if config.sampling == "bern":
            tails_per_head, heads_per_tail = fan_out(run.graph, run.edge_folders)
            return tails_per_head / (tails_per_head + heads_per_tail)
        return 0.0 if config.disable_lhs_negs else 1.0 if config.disable_rhs_negs else 0.5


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
    return Sampler(*arrays, seed=np.uint64(0))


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
        keys = (side * len(ends) + sets) << ENTITY_BITS | edges.entities(side)[: len(sets)]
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

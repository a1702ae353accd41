"""Which edges may share a batch, and how each is corrupted."""

from functools import cached_property

import numpy as np

from pbg_rs.kernels.batches import END, GROUP, Sampler
from pbg_rs.sides import LHS, RHS
from pbg_rs.storage.cardinality import fan_out
from pbg_rs.storage.edges import Edges
from pbg_rs.training.run import Run
from pbg_rs.training.sampling import make_sampler


class Grouping:
    """Edges fall into *sets*: one for each relation or, if batches may mix relations, one for each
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
            _, self._relations, sets = np.unique(traits, True, True, axis=0)
            self._set_of = sets.astype(np.uint32)

    def sampler(self, edges: Edges, weights: np.ndarray | None, runs: np.ndarray) -> Sampler:
        """`runs[side, type]` are the candidates' rows: the first of each run, and its length."""
        run, config, relations = self._run, self._run.config, self._relations
        sets = edges.rel if self._set_of is None else self._set_of[edges.rel]
        ends = np.zeros((len(relations), 2), END)
        ends["type"] = run.graph.type_ids[:, relations].T
        ends["candidates"] = runs[..., 1].sum(axis=2)[(LHS, RHS), ends["type"]]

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
                counts = np.bincount(sets, minlength=len(relations))
                self._fill_pbgs_keys(group, counts, ends["candidates"][:, side])
        counts_degrees = bool(config.observed_negatives or config.frequent_negatives)
        mixed = None if self._set_of is None else sets
        arguments = edges, groups, ends, config.batch_size, counts_degrees, weights, mixed
        return make_sampler(*arguments)._replace(gaps=_gaps_between(runs))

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


def _gaps_between(runs: np.ndarray) -> np.ndarray:
    firsts, lengths = np.moveaxis(runs, -1, 0)
    places = lengths.cumsum(axis=2) - lengths
    gaps = np.diff(firsts - places, prepend=0)
    return np.ascontiguousarray(np.stack([places, gaps], -1)[:, :, gaps.any(axis=(0, 1))])

"""Which edges may share a batch, and how each is corrupted."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from pbg_rs.kernels.batches import END, GROUP, Sampler
from pbg_rs.sides import LHS, RHS
from pbg_rs.storage.cardinality import fan_out
from pbg_rs.storage.edges import Edges
from pbg_rs.storage.graph import Graph
from pbg_rs.training.objective import Objective
from pbg_rs.training.sampling import make_sampler

_EDGES_FOR_A_POOL = 200


class Grouping:
    """Edges fall into *sets*: one for each relation or, if batches may mix relations, one for each
    pair of entity types. Each set makes one group for each direction in which it is trained.
    """

    def __init__(self, objective: Objective, graph: Graph, folders: Sequence[Path] = ()) -> None:
        self._objective, self._graph, self._folders = objective, graph, folders
        config, model, count = objective.config, objective.layout.models[0], len(graph.relations)
        self._all_negs = np.resize([r.get("all_negs", False) for r in config["relations"]], count)
        self._relations = np.arange(count)  # the first of each set
        self._set_of: np.ndarray | None = None
        if config["mix_relations"] and model.reciprocal and model.shares_candidates:
            _, operators = np.unique(
                [r["operator"] for r in config["relations"]], return_inverse=True
            )
            traits = np.stack([*graph.type_ids, self._all_negs, np.resize(operators, count)], 1)
            _, self._relations, sets = np.unique(
                traits, return_index=True, return_inverse=True, axis=0
            )
            self._set_of = sets.astype(np.uint32)
        self._types = graph.type_ids[:, self._relations].T  # [set, side]

    def sampler(self, edges: Edges, weights: np.ndarray | None, runs: np.ndarray) -> Sampler:
        """`runs[side, type]` are the candidates' rows: the first of each run, and its length."""
        objective, config = self._objective, self._objective.config
        sets = edges.rel if self._set_of is None else self._set_of[edges.rel]
        counts = np.bincount(sets, minlength=len(self._types))
        ends = np.zeros(self._types.shape, END)
        ends["type"] = self._types
        ends["candidates"] = runs[..., 1].sum(axis=2)[(LHS, RHS), self._types]

        groups = np.zeros((len(objective.sides), len(ends)), GROUP)
        groups["relation"] = self._relations
        for group, side in zip(groups, objective.sides, strict=True):
            if side is None:
                group["lhs_share"] = self._head_share
            else:
                field = "is_reversed" if objective.layout.is_reciprocal else "lhs_share"
                group[field] = side == LHS
            if config["num_negatives"]:
                self._fill_own_keys(group, counts)
            else:
                self._fill_pbgs_keys(group, counts, ends["candidates"][:, side])
        counts_degrees = bool(config["observed_negatives"] or config["frequent_negatives"])
        mixed = None if self._set_of is None else sets
        arguments = edges, groups, ends, self._batch_size, counts_degrees, weights, mixed
        return make_sampler(*arguments)._replace(gaps=_gaps_between(runs))

    def _fill_own_keys(self, group: np.ndarray, counts: np.ndarray) -> None:
        config = self._objective.config
        group["negatives"] = config["num_negatives"]
        # More draws than there are edges would only repeat them, so those draws are uniform.
        enough = np.minimum(counts / config["num_negatives"], 1)
        group["observed_share"] = enough * config["observed_negatives"]
        group["frequent_share"] = enough * config["frequent_negatives"]
        group["loop_share"] = np.equal(*self._types.T) * config["loop_negatives"]

    def _fill_pbgs_keys(self, group: np.ndarray, counts: np.ndarray, everyone: np.ndarray) -> None:
        """PBG's batch negatives are the ends of other edges, so they are drawn by frequency."""
        config, is_exhaustive = self._objective.config, self._all_negs[self._relations]
        others = (np.minimum(config["num_batch_negs"], counts) - 1).clip(min=0)
        sampled = (others + config["num_uniform_negs"]).clip(min=1)
        group["negatives"] = np.where(is_exhaustive, everyone, sampled)
        group["is_exhaustive"] = is_exhaustive
        group["frequent_share"] = 1 - config["num_uniform_negs"] / sampled

    @property
    def _batch_size(self) -> int:
        """PBG draws a pool for each `num_batch_negs` edges; far more learn less from one."""
        config = self._objective.config
        if config["num_batch_negs"] and config["num_uniform_negs"] > _EDGES_FOR_A_POOL:
            return min(config["batch_size"], max(config["num_batch_negs"], _EDGES_FOR_A_POOL))
        return config["batch_size"]

    @cached_property
    def _head_share(self) -> np.ndarray | float:
        if self._objective.config["sampling"] == "bern":
            tails_per_head, heads_per_tail = fan_out(self._graph, self._folders)
            return tails_per_head / (tails_per_head + heads_per_tail)
        return self._objective.ranked_sides.count(LHS) / len(self._objective.ranked_sides)


def _gaps_between(runs: np.ndarray) -> np.ndarray:
    """For each run that does not follow on: its first candidate, and how many rows are skipped."""
    firsts, lengths = np.moveaxis(runs, -1, 0)
    places = lengths.cumsum(axis=2) - lengths
    gaps = np.diff(firsts - places, prepend=0)
    return np.ascontiguousarray(np.stack([places, gaps], -1)[:, :, gaps.any(axis=(0, 1))])

"""Vectors for new entities, by the model's own loss, with every other parameter frozen."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from pbg_rs.errors import UserError
from pbg_rs.growing.overlay import Rows
from pbg_rs.inference.trained import Trained
from pbg_rs.kernels.batches import Sampler
from pbg_rs.models.losses import LOSSES
from pbg_rs.sides import LHS, RHS
from pbg_rs.storage.edges import Edges
from pbg_rs.training.grouping import Grouping
from pbg_rs.training.objective import Objective
from pbg_rs.training.sampling import shuffled
from pbg_rs.training.steps.base import BucketPass, Rates
from pbg_rs.training.tables import SharedParameters, Table

_EPOCHS = 6
_RATE = 0.7  # times the deviation of the trained values
# In training, every old edge pushes an entity away from being its answer. Here none does, so at
# full weight a new entity would become the best answer to everything like its own edges.
_ANSWER_WEIGHT = 0.06
_FEWEST_EDGES = 2048  # fewer are repeated, so that an epoch has several steps
_FEWEST_NEGATIVES, _LARGEST_BATCH = 64, 256
_RIVALS = 2**14  # old entities of each type that are drawn to be negatives
_ROWS_AT_ONCE = 2**10

# The schema's defaults, for the keys that PBG or an earlier release did not record. Importing the
# schema would import torch.
UNSET: dict[str, Any] = {
    **dict.fromkeys(["num_negatives", "adversarial_temperature", "constraint_weight"], 0),
    **dict.fromkeys(["frequent_negatives", "observed_negatives", "loop_negatives"], 0),
    **{"limit": None, "limit_weight": None, "disable_lhs_negs": False, "disable_rhs_negs": False},
    **dict.fromkeys(["approximate", "fused", "mix_relations"], True),
    **{"loss_fn": "ranking", "margin": 0.1, "softmax_scale": 1, "regularization_coef": 0},
    **{"num_batch_negs": 50, "num_uniform_negs": 50, "batch_size": 1000},
}


def fit(
    trained: Trained, edges: Edges, new: Mapping[str, np.ndarray], seed: int
) -> dict[str, Rows]:
    """`new` has the ascending indexes to fit, by type. The other ends of `edges` are trained."""
    if not edges.size:
        return dict.fromkeys(new, Rows(edges.lhs, np.empty((0, trained.config["dimension"]))))
    config = _settings(trained)
    rng, types = np.random.default_rng(seed), list(trained.graph.counts)
    ends, type_ids = np.stack([edges.lhs, edges.rhs]), trained.graph.type_ids[:, edges.rel]

    # The step sees small tables: the new entities first, then their neighbours and some rivals.
    tables, is_new = [], np.zeros(ends.shape, bool)
    for type_id, kind in enumerate(types):
        named = ends[type_ids == type_id]
        old = _old_entities(trained, kind, np.setdiff1d(named, new[kind]), len(named) > 0, rng)
        tables.append(_table(trained, kind, len(new[kind]), old))
        is_new[type_ids == type_id] = is_first = np.isin(named, new[kind])
        places = np.searchsorted(new[kind], named), len(new[kind]) + np.searchsorted(old, named)
        ends[type_ids == type_id] = np.where(is_first, *places)

    if config["loss_fn"] not in LOSSES:
        raise UserError(
            f"{trained.checkpoint.folder} was trained with the loss {config['loss_fn']!r}, which "
            "pbg_rs does not know. Import its module first and use pbg_rs.load."
        )
    objective = Objective(config | {"optimizer": "adagrad"}, trained.layout)
    shared = SharedParameters.zeros(trained.layout)
    for name, view in shared.named(trained.layout).items():
        view[...] = trained.checkpoint.parameters[name]
    local, step = Edges(ends[LHS], edges.rel, ends[RHS]), objective.step(shared)
    known = step.index_triples([local], local.size)
    weights = np.where(is_new, 1, _ANSWER_WEIGHT)  # [the side that a query gives, edge]
    samplers = [
        _sampler(objective, trained, tables, local, weights[1 - side], side)
        for side in objective.ranked_sides
    ]
    old_values = [table.values[len(new[kind]) :] for kind, table in zip(types, tables, strict=True)]
    rate = _RATE * np.mean([values[:_RIVALS].std() for values in old_values if len(values)])
    for epoch, sampler in itertools.product(range(_EPOCHS), samplers):
        sampler, order = shuffled(sampler, rng)
        with step.prepared(BucketPass(sampler, known, tables)) as train:
            train(Rates(rate * (1 - epoch / _EPOCHS), 0), order)
    return {
        kind: Rows(new[kind], table.values[: len(new[kind])].copy())
        for kind, table in zip(types, tables, strict=True)
    }


def _settings(trained: Trained) -> dict[str, Any]:
    """Those of training. Where an export lacks them all, our models' defaults stand in."""
    given = {key: value for key, value in trained.config.items() if value is not None}
    if "loss_fn" not in given and (suited := trained.model.defaults()):
        given = {"loss_fn": "ranking_limit", "num_negatives": 32, "batch_size": 8} | suited | given
    return UNSET | given


def _old_entities(
    trained: Trained, kind: str, neighbours: np.ndarray, is_used: bool, rng: np.random.Generator
) -> np.ndarray:
    count = trained.graph.entity_count(kind)
    rivals = rng.choice(count, min(count, _RIVALS) * is_used, replace=False)
    return np.union1d(neighbours, np.setdiff1d(rivals, trained.checkpoint.untrained.entities[kind]))


def _table(trained: Trained, kind: str, new: int, old: np.ndarray) -> Table:
    """New entities start as the average old one."""
    size = new + len(old)
    values = np.empty((size, trained.config["dimension"]), np.float32)
    for start in range(0, len(old), _ROWS_AT_ONCE):  # few of the file's pages are mapped at once
        indexes = old[start : start + _ROWS_AT_ONCE]
        values[new + start :][: len(indexes)] = trained.vectors(kind, indexes)
    if new:
        values[:new] = trained.model.constrain_entities(values[new:].mean(axis=0))
    return Table(values, np.zeros(size, np.float32), (np.arange(size) >= new).astype(np.float32))


def _sampler(
    objective: Objective,
    trained: Trained,
    tables: list[Table],
    edges: Edges,
    weights: np.ndarray,
    side: int,
) -> Sampler:
    """Corrupts one side. Batches are of the kind that training had, whose kernel is compiled."""
    config = {**objective.config, "sampling": "unif"}
    config |= {"disable_lhs_negs": side != LHS, "disable_rhs_negs": side != RHS}
    if not (negatives := config["num_negatives"]):
        negatives = config["num_batch_negs"] + config["num_uniform_negs"]
        config["frequent_negatives"] = config["num_batch_negs"] / max(negatives, 1)
    config["num_negatives"] = max(negatives, _FEWEST_NEGATIVES)
    # A few new edges have hardly any ends to draw from.
    config["frequent_negatives"] = min(config["frequent_negatives"], 0.5)
    config["observed_negatives"] = min(config["observed_negatives"], 0.25)
    # Autograd pays for each batch as much as for a hundred edges.
    if config["batch_size"] > _LARGEST_BATCH or objective.autograd_reason:
        config["batch_size"] = _LARGEST_BATCH
    repeated = np.tile(np.arange(edges.size), -(-_FEWEST_EDGES // edges.size))
    runs = np.array([[[(0, len(table.values))] for table in tables]] * 2)
    grouping = Grouping(Objective(config, trained.layout), trained.graph)
    return grouping.sampler(edges.take(repeated), weights[repeated].astype(np.float32), runs)

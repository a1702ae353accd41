"""Vectors for new entities, by the model's own loss, with every other parameter frozen."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from pbg_rs.errors import UserError
from pbg_rs.growing.overlay import Rows
from pbg_rs.inference.trained import Trained
from pbg_rs.kernels.batches import END, GROUP, Sampler
from pbg_rs.models.losses import LOSSES
from pbg_rs.sides import LHS, RHS
from pbg_rs.storage.edges import Edges
from pbg_rs.training.sampling import make_sampler, shuffled
from pbg_rs.training.steps.base import BucketPass, Rates, Step
from pbg_rs.training.steps.fused import FusedStep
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

# For the keys that PBG, or an earlier release, did not record.
_UNSET: dict[str, Any] = {
    **dict.fromkeys(["num_negatives", "adversarial_temperature", "constraint_weight"], 0),
    **dict.fromkeys(["frequent_negatives", "observed_negatives", "loop_negatives"], 0),
    **dict.fromkeys(["limit", "limit_weight", "disable_lhs_negs", "disable_rhs_negs"]),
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

    local, step = Edges(ends[LHS], edges.rel, ends[RHS]), _step(trained, config)
    # Autograd pays for each batch as much as for a hundred edges.
    if config["batch_size"] > _LARGEST_BATCH or not isinstance(step, FusedStep):
        config["batch_size"] = _LARGEST_BATCH
    known = step.index_triples([local], local.size)
    weights = np.where(is_new, 1, _ANSWER_WEIGHT)  # [the side that a query gives, edge]
    samplers = [_sampler(trained, config, tables, local, weights[1 - s], s) for s in _sides(config)]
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
    return _UNSET | given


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


def _sides(config: Mapping[str, Any]) -> list[int]:
    """Those that the model has learned to rank."""
    is_disabled = {RHS: config["disable_rhs_negs"], LHS: config["disable_lhs_negs"]}
    return [side for side in is_disabled if not is_disabled[side]]


def _step(trained: Trained, config: Mapping[str, Any]) -> Step:
    layout, follows_pbg = trained.layout, not config["num_negatives"]
    if not (kind := LOSSES.get(config["loss_fn"])):
        raise UserError(
            f"{trained.checkpoint.folder} was trained with the loss {config['loss_fn']!r}, which "
            "pbg_rs does not know. Import its module first and use pbg_rs.load."
        )
    loss = kind(
        directions=len(_sides(config)) if follows_pbg or layout.is_reciprocal else 1,
        follows_pbg=follows_pbg,
        floor=1 / 8 if config["approximate"] else 0,
        **{key: config[key] for key in kind.config_keys()},
    )
    shared = SharedParameters.zeros(layout)
    for name, view in shared.named(layout).items():
        view[...] = trained.checkpoint.parameters[name]
    weights = [relation.get("weight", 1) for relation in config["relations"]]
    fields: dict[str, Any] = {
        "models": [layout.model(relation) for relation in range(layout.count)],
        "relation_weights": np.resize(np.array(weights, np.float32), layout.count),
        "shared": shared,
        "loss": loss,
        **{key: config[key] for key in ("constraint_weight", "regularization_coef")},
    }
    if config["fused"] and loss.fused and all(model.fused for model in layout.models):
        return FusedStep(**fields, allows_bfloat16=config["approximate"])
    from pbg_rs.training.steps.torch import TorchStep  # importing torch takes longer than a fit

    return TorchStep(**fields)


def _sampler(
    trained: Trained,
    config: Mapping[str, Any],
    tables: list[Table],
    edges: Edges,
    weights: np.ndarray,
    side: int,
) -> Sampler:
    """Corrupts one side. Batches are of the kind that training had, whose kernel is compiled."""
    graph, model = trained.graph, trained.model
    repeated = np.tile(np.arange(edges.size), -(-_FEWEST_EDGES // edges.size))
    edges, weights = edges.take(repeated), weights[repeated].astype(np.float32)
    relations, mixed_sets = np.arange(len(graph.relations)), None
    if config["mix_relations"] and model.reciprocal and model.shares_candidates:
        operators = [id(trained.layout.model(relation)) for relation in range(len(relations))]
        _, relations, sets = np.unique(np.c_[graph.type_ids.T, operators], True, True, axis=0)
        mixed_sets = sets[edges.rel]

    ends = np.zeros((len(relations), 2), END)
    ends["type"] = types = graph.type_ids[:, relations].T
    ends["candidates"] = np.array([len(table.values) for table in tables])[types]
    groups = np.zeros((1, len(relations)), GROUP)
    groups["relation"] = relations
    groups["is_reversed" if model.reciprocal else "lhs_share"] = side == LHS
    negatives, frequent = config["num_negatives"], config["frequent_negatives"]
    if not negatives:
        negatives = config["num_batch_negs"] + config["num_uniform_negs"]
        frequent = config["num_batch_negs"] / max(negatives, 1)
    groups["negatives"] = max(negatives, _FEWEST_NEGATIVES)
    # A few new edges have hardly any ends to draw from.
    groups["frequent_share"] = min(frequent, 0.5)
    groups["observed_share"] = min(config["observed_negatives"], 0.25)
    groups["loop_share"] = (types[:, LHS] == types[:, RHS]) * config["loop_negatives"]
    return make_sampler(edges, groups, ends, config["batch_size"], True, weights, mixed_sets)

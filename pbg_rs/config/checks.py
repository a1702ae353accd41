"""Settings that cannot take effect together. No key is ignored in silence."""

import math
from collections.abc import Iterator
from urllib.parse import urlsplit

from torchbiggraph.losses import LOSS_FUNCTIONS
from torchbiggraph.model import COMPARATORS, DYNAMIC_OPERATORS, OPERATORS

from pbg_rs.config.schema import DEFAULTS, INIT_VECTORS, Config
from pbg_rs.errors import UserError, suggest
from pbg_rs.models import MODELS, build_model, options_of, stock
from pbg_rs.models.base import Model
from pbg_rs.models.losses import LOSSES
from pbg_rs.models.metrics import METRICS

CLUSTER_KEYS = (
    "distributed_init_method",
    "num_partition_servers",
    "distributed_tree_init_order",
    "timeout",
)
# Only our loop reads these. A user's trainer may well read our other keys.
_LOOP_KEYS = (
    "init_vectors freeze validate_every checkpoint_seconds tensorboard anneal seed dealt_partitions"
)


def refuse_conflicts(config: Config) -> None:
    is_ours = why_only_pbg_can_train(config) is None
    checks = (_model, _loss, _negatives, _start, _run, _cluster) if is_ours else (_left_to_pbg,)
    for check in (_names, _layout, *checks):
        _refuse(check(config))


def refuse_keys_that_pbg_ignores(config: Config, has_own_trainer: bool) -> None:
    """For a caller who brings a model or a trainer, and so gets PBG's loop."""
    keys = _LOOP_KEYS if has_own_trainer else " ".join(config.split()[1])
    own = "trainer" if has_own_trainer else "model"
    _refuse(_unused(config, keys, f"with a {own} of your own"))


def _refuse(problems: Iterator[str]) -> None:
    for problem in problems:
        raise UserError(f"In the config, {problem}")


def why_only_pbg_can_train(config: Config) -> str | None:
    if any(entity.featurized for entity in config.entities.values()):
        return "featurized entities"
    for key, values, ours in (
        ("operator", [r.operator for r in config.relations], [*MODELS, *stock.OPERATORS]),
        ("comparator", [config.comparator], [*METRICS, *stock.Stock.comparators]),
        ("loss_fn", [config.loss_fn], LOSSES),
    ):
        for value in (value for value in values if value not in ours):
            return f"the {key} {value!r}"
    return None


def _unused(config: Config, keys: str, reason: str) -> Iterator[str]:
    for key in keys.split():
        if getattr(config, key) != DEFAULTS[key]:
            yield f"{key} has no effect {reason}. Remove it, or set it to {DEFAULTS[key]}."


def _names(config: Config) -> Iterator[str]:
    operators = DYNAMIC_OPERATORS if config.dynamic_relations else OPERATORS
    for key, values, known in (
        ("operator", [r.operator for r in config.relations], [*MODELS, *operators.registry]),
        ("comparator", [config.comparator], {**COMPARATORS.registry, **METRICS}),
        ("loss_fn", [config.loss_fn], {**LOSS_FUNCTIONS.registry, **LOSSES}),
    ):
        for value in (value for value in values if value not in known):
            yield f"{key} {value!r} is unknown.{suggest(value, known)} Known: {', '.join(known)}."


def _layout(config: Config) -> Iterator[str]:
    if len({entity.num_partitions for entity in config.entities.values()} - {1}) > 1:
        yield "all partitioned entity types must have the same num_partitions."
    if config.partitions == 1:
        yield from _unused(config, "dealt_partitions", "on a graph without partitions")
    used = {name for relation in config.relations for name in (relation.lhs, relation.rhs)}
    for name, entity in config.entities.items():
        if "." in name or "/" in name:
            yield f"the entity type {name!r} has a dot or a slash, which PBG cannot store."
        if entity.num_partitions > 1 and name not in used:
            yield f"the entity type {name!r} is partitioned, but no relation uses it."
    if not config.edge_paths:
        yield "edge_paths is empty."
    if not all(math.isfinite(relation.weight) for relation in config.relations):
        yield "each relation's weight must be a finite number."


def _left_to_pbg(config: Config) -> Iterator[str]:
    reason = f"with {why_only_pbg_can_train(config)}, which only PBG's own trainer knows"
    if config.operator or config.loss_fn not in LOSS_FUNCTIONS.registry:
        yield f"{config.operator or config.loss_fn} cannot be used {reason}."
    if config.num_machines > 1:
        yield f"num_machines must be 1 {reason}: it loses updates between machines."
    yield from _unused(config, " ".join(config.split()[1]), reason)


def _model(config: Config) -> Iterator[str]:
    name = config.operator
    own = options_of(MODELS[name]) if name else ()
    options = (key for model in MODELS.values() for key in options_of(model) if key in DEFAULTS)
    foreign = " ".join(key for key in options if key not in own)
    yield from _unused(config, foreign, f"with {name or 'the operators of PBG'}")
    if name is None:
        yield from _unused(config, "constraint_weight", "with the operators of PBG")
        for operator in {relation.operator for relation in config.relations}:
            build_model(operator, config.to_dict())
        return
    yield from _unused(config, "random_operators", f"with {name}")
    if any(relation.operator != name for relation in config.relations):
        yield f"every relation must use {name} if one does: it also constrains the entities."
    for key in ("global_emb", "bias"):
        if getattr(config, key):
            yield f"{key} must be false: it is no part of {name}'s score."
    model = build_model(name, config.to_dict())
    if type(model).penalty is Model.penalty and not model.has_soft_norm:
        yield from _unused(config, "constraint_weight", f"with {name}, whose constraints are hard")


def _loss(config: Config) -> Iterator[str]:
    loss = LOSSES[config.loss_fn]
    keys = (key for other in LOSSES.values() for key in other.config_keys())
    foreign = " ".join(key for key in keys if key not in loss.config_keys())
    yield from _unused(config, foreign, f"with loss_fn {config.loss_fn!r}")
    yield from loss.problems(config.to_dict())


def _negatives(config: Config) -> Iterator[str]:
    shared = config.num_batch_negs or config.num_uniform_negs
    has_all = [relation.all_negs for relation in config.relations]
    is_reciprocal = config.reciprocal or (config.dynamic_relations and not config.operator)
    is_one_sided = config.disable_lhs_negs or config.disable_rhs_negs
    if config.reciprocal and is_one_sided:
        yield "reciprocal needs negatives on both sides, or half its parameters stay untrained."
    if is_reciprocal:
        yield from _unused(config, "sampling", "when each side has parameters of its own")
    else:
        yield from _unused(config, "mix_relations", "unless the model is reciprocal")
    if config.num_negatives:
        if shared or any(has_all):
            yield (
                "num_negatives (for each edge) cannot be combined with PBG's shared negatives "
                "(num_batch_negs, num_uniform_negs, all_negs). Set one kind to 0."
            )
        if is_one_sided:
            yield from _unused(config, "sampling", "when one side's negatives are disabled")
        if config.observed_negatives + config.frequent_negatives > 1:
            yield "observed_negatives and frequent_negatives are shares, and add up to more than 1."
        return
    keys = "sampling observed_negatives frequent_negatives loop_negatives"
    yield from _unused(config, keys, "unless num_negatives is above 0")
    if not shared and not all(has_all):
        yield "there are no negatives: set num_negatives, num_batch_negs or num_uniform_negs."
    if config.num_batch_negs and config.batch_size % config.num_batch_negs:
        yield f"batch_size ({config.batch_size}) must be a multiple of num_batch_negs."


def _start(config: Config) -> Iterator[str]:
    known = [*config.entities, *[INIT_VECTORS] * (config.init_vectors is not None)]
    for name in (name for name in config.freeze if name not in known):
        yield (
            f"freeze names {name!r}, which is neither an entity type, nor the word {INIT_VECTORS} "
            f"with that key set.{suggest(name, known)} Known: {', '.join(known)}."
        )


def _run(config: Config) -> Iterator[str]:
    if config.background_io:
        yield "background_io must be false: pbg_rs overlaps its swaps with training already."
    if config.verbose > 1:
        yield "verbose must be 0 or 1."
    if config.eval_fraction >= 1:
        yield "eval_fraction must be below 1."
    if config.eval_fraction == 0:
        keys = "eval_num_batch_negs eval_num_uniform_negs"
        yield from _unused(config, keys, "while eval_fraction is 0")
    elif config.eval_num_batch_negs + config.eval_num_uniform_negs == 0:
        yield "eval_fraction needs eval_num_batch_negs or eval_num_uniform_negs above 0."
    if config.validate_every is None:
        yield from _unused(config, "patience validation_edges", "without validate_every")
    elif config.checkpoint_preservation_interval is not None:
        yield (
            "checkpoint_preservation_interval cannot be combined with validate_every: a resumed "
            "run goes on from the best epoch, and would overwrite later snapshots."
        )
    if (interval := config.checkpoint_preservation_interval) is not None and interval < 1:
        yield "checkpoint_preservation_interval must be at least 1."


def _cluster(config: Config) -> Iterator[str]:
    if config.num_machines == 1:
        yield from _unused(config, " ".join(CLUSTER_KEYS), "while num_machines is 1")
        return
    yield from _unused(config, "bucket_order", "on several machines")
    if config.num_partition_servers < -1:
        yield "num_partition_servers must be -1 (embedded), 0 (none) or their number."
    if config.partitions == 1:
        yield (
            "num_machines is above 1, but one partition gives only one machine work. Import the "
            f"graph with --partitions {2 * config.num_machines} or more."
        )
    address = config.distributed_init_method
    if address is not None and not _is_rendezvous(address):
        yield f"distributed_init_method {address!r} must be tcp://HOST:PORT or file:///PATH."


def _is_rendezvous(address: str) -> bool:
    try:
        url = urlsplit(address)
        if url.scheme == "tcp":
            return bool(url.hostname and url.port)
    except ValueError:
        return False
    return url.scheme == "file" and not url.netloc and bool(url.path)

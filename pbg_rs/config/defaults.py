"""Values for the keys that a config leaves out."""

from collections.abc import Mapping
from typing import Any

from pbg_rs.config.schema import Config
from pbg_rs.models import MODELS, build_model, options_of
from pbg_rs.models.base import Model
from pbg_rs.models.losses import LOSSES

_SGD_RATE = 0.002


def defaults_for(config: Config, given: Mapping[str, Any]) -> dict[str, Any]:
    """`given` holds the keys as the user wrote them, and `config` is its plain parse."""
    defaults: dict[str, Any] = {"eval_fraction": 0.0, "hogwild_delay": 0.0}
    if config.dataset is not None:
        suffix = f"_{config.partitions}_partitions" if config.partitions > 1 else ""
        folder = f"data/{config.dataset}{suffix}"
        defaults["entity_path"] = folder
        defaults["edge_paths"] = [f"{given.get('entity_path', folder)}/train"]
    if config.num_machines > 1:
        # It would leave ranks idle for much of the first pass, and dealing makes it needless.
        defaults["distributed_tree_init_order"] = False
    if config.dynamic_relations or config.reciprocal or config.operator:
        defaults["global_emb"] = False

    suited: dict[str, float] = {}
    if config.operator is not None:
        parsed = config.to_dict()
        model = build_model(config.operator, {key: parsed[key] for key in given})
        suited = {key: float(f"{value:.3g}") for key, value in model.defaults().items()}
        defaults |= _model_defaults(model, suited, config, given)

    has_own_negatives = given.get("num_negatives", defaults.get("num_negatives"))
    if has_own_negatives:
        defaults |= {"num_batch_negs": 0, "num_uniform_negs": 0, "filter_negatives": True}
        defaults |= {key: value for key, value in suited.items() if key.endswith("_negatives")}
    if loss := LOSSES.get(given.get("loss_fn", defaults.get("loss_fn", config.loss_fn))):
        defaults |= loss.defaults(suited, follows_pbg=not has_own_negatives)
        if given.get("limit_weight") is not None and "limit" in suited.keys() & loss.config_keys():
            defaults["limit"] = suited["limit"]
        if has_own_negatives and loss.wants_corrections:
            defaults["loop_negatives"] = 1.0  # a loop stands for one entity, so is never too many
        if has_own_negatives and config.operator is not None:
            # Small batches learn best, but each costs autograd as much as a hundred edges do.
            is_fused = MODELS[config.operator].fused_class and loss.fused_class
            defaults["batch_size"] = 8 if is_fused else 64
    return defaults


def _model_defaults(
    model: Model, suited: Mapping[str, float], config: Config, given: Mapping[str, Any]
) -> dict[str, Any]:
    """For our own models. PBG's operators keep PBG's defaults."""
    defaults = {
        "comparator": model.comparator,
        "max_norm": model.max_norm,
        "init_scale": model.dimension**-0.5,
        "loss_fn": "ranking_limit",
        "num_batch_negs": 0,
        "num_uniform_negs": 0,
        **{key: getattr(model, key) for key in options_of(type(model)) if hasattr(config, key)},
        **{key: suited[key] for key in ("lr", "relation_lr", "constraint_weight") if key in suited},
    }
    asks_for_shared = given.get("num_batch_negs") or given.get("num_uniform_negs")
    if not (asks_for_shared or any(relation.all_negs for relation in config.relations)):
        defaults["num_negatives"] = 32
    if config.optimizer == "sgd":
        defaults["lr"] = _SGD_RATE
    if config.optimizer == "sgd" or "lr" in given:
        defaults.pop("relation_lr", None)  # then it follows lr, as in PBG
    return defaults

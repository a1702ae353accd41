"""The models, by the name that a config gives as its operator."""

from collections.abc import Mapping
from typing import Any

import attrs

from pbg_rs.errors import UserError
from pbg_rs.models.base import Model
from pbg_rs.models.ksr import Ksr
from pbg_rs.models.manifolde_hyperplane import Hyperplane
from pbg_rs.models.manifolde_sphere import Sphere
from pbg_rs.models.rotate import RotatE
from pbg_rs.models.stock import OPERATORS, Stock
from pbg_rs.models.transd import TransD
from pbg_rs.models.transe import TransE
from pbg_rs.models.transh import TransH
from pbg_rs.models.transr import TransR

MODELS: dict[str, type[Model]] = {
    model.name: model for model in (TransE, TransH, Sphere, Hyperplane, Ksr, TransR, TransD, RotatE)
}


def register[ModelClass: type[Model]](model: ModelClass) -> ModelClass:
    """Make a model that is defined outside this package usable as an operator."""
    MODELS[model.name] = model
    return model


def options_of(model: type[Model]) -> dict[str, attrs.Attribute]:
    """The config keys that belong to a model."""
    return {field.name: field for field in attrs.fields(model) if "help" in field.metadata}


def build_model(name: str, config: Mapping[str, Any]) -> Model:
    """The model of an operator, ours or PBG's. What the config leaves out takes its default."""
    model = Stock if name in OPERATORS else MODELS[name]
    options = {key: config[key] for key in options_of(model) if config.get(key) is not None}
    fields = {"reciprocal": bool(config.get("reciprocal")), **options}
    if model is Stock:
        fields |= {
            key: config.get(key, False) for key in ("bias", "global_emb", "random_operators")
        }
        fields["operator"] = name
        fields["reciprocal"] |= config.get("dynamic_relations", False)
    try:
        return model(
            dimension=config["dimension"],
            comparator=config.get("comparator", model.default_comparator(options)),
            max_norm=config.get("max_norm", model.default_max_norm),
            **fields,
        )
    except ValueError as error:
        raise UserError(error.args[0]) from None

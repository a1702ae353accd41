"""From a config's dictionary and `-p` overrides to a checked config."""

import math
from collections.abc import Iterable
from pathlib import Path
from types import NoneType
from typing import Any, get_args, get_origin

import attr
from torchbiggraph.config import ConfigFileLoader
from torchbiggraph.config import override_config_dict as stock_override
from torchbiggraph.schema import DeepTypeError, Loader, mixed_case_to_lowercase

from pbg_rs.config.checks import CLUSTER_KEYS, refuse_conflicts
from pbg_rs.config.defaults import defaults_for
from pbg_rs.config.schema import Config
from pbg_rs.errors import UserError, suggest

_FIELDS = attr.fields_dict(Config)
ON_ONE_MACHINE = [f"{key}={_FIELDS[key].default}" for key in ("num_machines", *CLUSTER_KEYS)]


def parse(raw: Any) -> Config:
    if not isinstance(raw, dict):
        raise UserError("get_torchbiggraph_config() must return a dictionary.")
    given = {mixed_case_to_lowercase(key): value for key, value in raw.items()}
    for key, value in given.items():
        _require_known(key)
        if isinstance(value, float) and not math.isfinite(value):
            raise UserError(f"In the config, {key} must be a finite number, not {value}.")
        if isinstance(value, int) and value >= 2**63 and key != "seed":
            raise UserError(f"In the config, {key} is too large: {value}.")
    # The defaults depend on the config, so it is parsed once before they are known.
    stand_ins: dict[str, Any] = {"comparator": "dot"}
    if given.get("dataset"):
        stand_ins |= {"entity_path": "", "edge_paths": []}
    config = _load(defaults_for(_load(stand_ins | given), given) | given)
    refuse_conflicts(config)
    return config


def load_config(path: Path, overrides: Iterable[str] = ()) -> Config:
    return parse(apply_overrides(read_config(path), overrides))


def read_config(path: Path) -> dict[str, Any]:
    """Run a config file as PBG's commands do."""
    if not path.is_file():
        raise UserError(f"There is no config file {path}.")
    return ConfigFileLoader().load_raw_config(str(path))


def apply_overrides(
    raw: dict[str, Any], overrides: Iterable[str], flag: str = "-p"
) -> dict[str, Any]:
    """PBG's `-p key=value`, which here also takes None and values that hold an equals sign."""
    for override in overrides:
        path, equals, value = override.partition("=")
        key = path.partition(".")[0]
        if not equals:
            raise UserError(f"{flag} {override}: write it as key=value.")
        _require_known(key)
        kinds = get_args(_FIELDS[key].type) or (_FIELDS[key].type,)
        if NoneType in kinds and value.lower() in ("none", "null"):
            raw[key] = None
        elif str in kinds and path == key:
            is_list = get_origin(_FIELDS[key].type) is list
            raw[key] = [item for item in value.split(",") if item] if is_list else value
        else:
            try:
                stock_override(raw, [override])
            except RuntimeError as error:
                cause = repr(error.__cause__)
                raise UserError(f"{flag} {override} cannot be applied: {cause}") from None
    return raw


def _require_known(key: str) -> None:
    if key not in _FIELDS:
        raise UserError(f"The config has no key {key!r}.{suggest(key, _FIELDS)}")


def _load(values: dict[str, Any]) -> Config:
    missing = [key for key, f in _FIELDS.items() if f.default is attr.NOTHING and key not in values]
    if missing:
        raise UserError(f"The config must set {', '.join(missing)}.")
    try:
        return Loader().map_with_type(values, Config)
    except DeepTypeError as error:
        raise UserError(f"In the config, {str(error).rstrip('.')}.") from None

"""The config that a search writes: the user's own, with the best settings appended."""

import hashlib
import re
import tokenize
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pbg_rs.config.parsing import read_config
from pbg_rs.errors import UserError
from pbg_rs.storage.files import replace_text

_ADDITION = '''

def get_torchbiggraph_config(untuned=get_torchbiggraph_config):
    """Chosen by `pbg-rs tune`: {verdict}."""
    settings = untuned()
{switch}    return settings | {{
{entries}    }}
'''
# What a config says of its data and its machine holds for any model.
_KEYS_FOR_ANY_MODEL = (
    *("entity_path", "edge_paths", "checkpoint_path", "dataset", "entities", "dynamic_relations"),
    *("num_edge_chunks", "max_edges_per_chunk", "bucket_order", "workers", "seed"),
    *("validation_edges", "validate_every", "tensorboard", "verbose"),
)
_SWITCH = """\
    relations = [relation | {{'operator': {operator!r}}} for relation in settings['relations']]
    kept = {kept!r}
    settings = {{key: settings[key] for key in kept}} | {{'relations': relations}}
"""
_STAMP = "# Unedited if the text above has the digest {}.\n"


def tuned_path(config: Path, name: str) -> Path:
    """Beside the config, since that may find its graph relative to its own folder."""
    if not re.fullmatch(r"\w[\w-]*", name):
        raise UserError(f"The name {name!r} must be letters, digits, - and _.")
    return config.with_name(f"{config.stem}_{name}.py")


def require_replaceable(path: Path) -> None:
    if path.exists():
        *body, last = path.read_bytes().splitlines(keepends=True) or [b""]
        if last != _stamp(b"".join(body)).encode():
            raise UserError(
                f"{path} exists, and is not as `pbg-rs tune` wrote it. Move it, or choose "
                "another --name."
            )


def with_operator(settings: Mapping[str, Any], operator: str) -> dict[str, Any]:
    """A config for another model, which has none of the first one's settings."""
    if start := [key for key in ("init_path", "init_vectors", "freeze") if settings.get(key)]:
        raise UserError(f"The config sets {start[0]}, which suits one model. Leave out --models.")
    relations = [relation | {"operator": operator} for relation in settings["relations"]]
    kept = {key: settings[key] for key in _KEYS_FOR_ANY_MODEL if key in settings}
    return kept | {"relations": relations}


def write_tuned(
    config: Path,
    path: Path,
    changes: Mapping[str, Any],
    suffix: str,
    verdict: str,
    operator: str | None,
) -> None:
    """`suffix` is added to the checkpoint's path, so that no other run is resumed by mistake."""
    require_replaceable(path)
    code = {key: repr(value) for key, value in changes.items()}
    folder = code.get("checkpoint_path", "settings['checkpoint_path']")
    code["checkpoint_path"] = f"{folder}.rstrip('/') + {suffix!r}"
    entries = "".join(f"        {key!r}: {value},\n" for key, value in code.items())
    switch = ""
    if operator:
        settings = read_config(config)
        kept = [key for key in _KEYS_FOR_ANY_MODEL if key in settings]
        switch = _SWITCH.format(operator=operator, kept=kept)
    addition = _ADDITION.format(verdict=verdict, switch=switch, entries=entries)
    with tokenize.open(config) as source:
        text = source.read().rstrip() + "\n" + addition
    replace_text(path, text + _stamp(text.encode()))


def _stamp(body: bytes) -> str:
    return _STAMP.format(hashlib.sha256(body).hexdigest()[:12])

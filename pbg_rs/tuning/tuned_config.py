"""The config that a search writes: the user's own, with the best settings appended."""

import hashlib
import re
import tokenize
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pbg_rs.errors import UserError
from pbg_rs.storage.files import replace_text

_ADDITION = '''

def get_torchbiggraph_config(untuned=get_torchbiggraph_config):
    """Chosen by `pbg-rs tune`: {verdict}."""
    settings = untuned()
{dropping}    return settings | {{
{entries}    }}
'''
_DROPPING = "    settings = {{key: settings[key] for key in settings if key not in {!r}}}\n"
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


def write_tuned(
    config: Path,
    path: Path,
    changes: Mapping[str, Any],
    dropped: Sequence[str],
    suffix: str,
    verdict: str,
) -> None:
    """`suffix` is added to the checkpoint's path, so that no other run is resumed by mistake."""
    require_replaceable(path)
    code = {key: repr(value) for key, value in changes.items()}
    folder = code.get("checkpoint_path", "settings['checkpoint_path']")
    code["checkpoint_path"] = f"{folder}.rstrip('/') + {suffix!r}"
    entries = "".join(f"        {key!r}: {value},\n" for key, value in code.items())
    dropping = _DROPPING.format(dropped) if dropped else ""
    addition = _ADDITION.format(verdict=verdict, dropping=dropping, entries=entries)
    with tokenize.open(config) as source:
        text = source.read().rstrip() + "\n" + addition
    replace_text(path, text + _stamp(text.encode()))


def _stamp(body: bytes) -> str:
    return _STAMP.format(hashlib.sha256(body).hexdigest()[:12])

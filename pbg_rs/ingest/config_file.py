"""The config.py that an import writes."""

from collections.abc import Mapping
from typing import Any

from pbg_rs.models.recipes import operator_of

_TEMPLATE = '''\
"""Written by `pbg-rs import`. Edit it freely, and train with: torchbiggraph_train config.py"""

import pbg_rs

HERE = pbg_rs.folder_of(__file__)


def get_torchbiggraph_config():
    return {config}
'''


def config_text(manifest: Mapping[str, Any], init_path: str | None) -> str:
    """Users' names enter only through repr(), so none of them can become code."""
    layout = manifest["layout"]
    entities = [f"{key!r}: {fields!r}" for key, fields in layout["entities"].items()]
    relations = [
        repr({**entry, "operator": operator_of(manifest["model"])}) for entry in layout["relations"]
    ]
    code = {
        "entity_path": "str(HERE / 'graph')",
        "edge_paths": "[str(HERE / 'graph' / 'train')]",
        "checkpoint_path": "str(HERE / 'model')",
        **({"init_path": f"str((HERE / {init_path!r}).resolve())"} if init_path else {}),
        **{key: repr(value) for key, value in manifest["settings"].items()},
        "seed": repr(manifest["seed"]),
        "dynamic_relations": repr(layout["dynamic_relations"]),
        "entities": _literal("{}", entities, depth=2),
        "relations": _literal("[]", relations, depth=2),
    }
    entries = [f"{key!r}: {value}" for key, value in code.items()]
    return _TEMPLATE.format(config=_literal("{}", entries, depth=1))


def _literal(brackets: str, items: list[str], depth: int) -> str:
    indent = "    " * depth
    lines = "".join(f"{indent}    {item},\n" for item in items)
    return f"{brackets[0]}\n{lines}{indent}{brackets[1]}"

"""Where the plugin enters PBG. All patching happens here, once, and no run changes any of it.

Each entry point passes a config of PBG's own class straight through.
"""

import functools
import importlib
import sys
from collections.abc import Callable
from pathlib import Path
from types import TracebackType
from typing import Any

from pbg_rs.collector import relax_collector
from pbg_rs.errors import UserError

# The functions of PBG that get a config of ours, and the module that has our version of each.
_ENTRY_POINTS = {
    ("train", "train"): "train",
    ("train", "train_and_report_stats"): "train",
    ("eval", "do_eval_and_report_stats"): "commands",
    ("converters.export_to_tsv", "make_tsv"): "commands",
    ("partitionserver", "run_partition_server"): "commands",
    ("model", "make_model"): "embedder",
    ("train", "make_model"): "embedder",
    ("eval", "make_model"): "embedder",
}


def install() -> None:
    sys.excepthook = functools.partial(_print_user_errors, sys.excepthook)
    if sys.argv and Path(sys.argv[0]).name.startswith("torchbiggraph_"):
        relax_collector()
    import torchbiggraph

    if (version := torchbiggraph.__version__) != "1.0.0":
        raise UserError(
            f"pbg_rs needs PyTorch-BigGraph 1.0.0, and version {version} is installed, as from its "
            "GitHub main. Run: pip install torchbiggraph==1.0.0. Checkpoints of either can be read."
        )
    from pbg_rs.config import parsing
    from pbg_rs.config.schema import Config
    from pbg_rs.plugin import repairs

    repairs.apply()
    Config.from_dict = staticmethod(parsing.parse)
    _replace("config", "ConfigSchema", Config)
    _replace("config", "override_config_dict", parsing.apply_overrides)
    _replace("config", "parse_config", parsing.parse)
    stock = {(owner, name): getattr(_module(owner), name) for owner, name in _ENTRY_POINTS}
    for (owner, name), ours in _ENTRY_POINTS.items():
        _replace(owner, name, _for_our_configs(stock[owner, name], ours, Config))


def _module(name: str) -> Any:
    return importlib.import_module(f"torchbiggraph.{name}")


def _replace(module_name: str, name: str, value: Any) -> None:
    module, main = _module(module_name), sys.modules["__main__"]
    setattr(module, name, value)
    # Under `python -m`, the running copy of a module is `__main__`.
    if getattr(main.__spec__, "name", None) == module.__name__:
        setattr(main, name, value)


def _for_our_configs(stock: Callable, our_module: str, our_class: type) -> Callable:
    @functools.wraps(stock)
    def entry(config: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(config, our_class):
            return stock(config, *args, **kwargs)
        # Imported late, since importing any of training installs the plugin first.
        ours = getattr(importlib.import_module(f"pbg_rs.plugin.{our_module}"), stock.__name__)
        return ours(stock, config, *args, **kwargs)

    return entry


def _print_user_errors(
    fallback: Callable, kind: type, error: BaseException, traceback: TracebackType | None
) -> None:
    """PBG's commands catch nothing, so this is where a user's mistake becomes one message."""
    if isinstance(error, UserError):
        print(f"error: {error}", file=sys.stderr)
    else:
        fallback(kind, error, traceback)

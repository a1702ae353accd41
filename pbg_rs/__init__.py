"""TransE-RS, TransH-RS, ManifoldE and KSR for PyTorch-BigGraph.

Importing this package plugs it into PBG: now if PBG is loaded, and otherwise as soon as it is.
Programs that only read checkpoints never pay for importing torch.
"""

import importlib
import inspect
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wrapt import register_post_import_hook

from pbg_rs.errors import UserError

if TYPE_CHECKING:
    from pbg_rs.api import Embeddings
    from pbg_rs.ingest.importer import import_graph

__all__ = [
    "Embeddings",
    "UserError",
    "folder_of",
    "import_graph",
    "load",
    "one_entity_type",
    "train",
]

# Imported when they are first used, so that a config or a command waits only for what it needs.
_HOMES = {"Embeddings": "pbg_rs.api", "import_graph": "pbg_rs.ingest.importer"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'pbg_rs' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__


def load(checkpoint: str | os.PathLike[str]) -> "Embeddings":
    """Open a trained model.

    Args:
        checkpoint: A checkpoint's folder, trained with pbg_rs or by PBG alone; the run folder
            that holds it as `model`; or an export's folder.
    """
    from pbg_rs.api import Embeddings

    return Embeddings(checkpoint)


def train(config_or_run_folder: str | os.PathLike[str], **overrides: Any) -> "Embeddings":
    """Train as `torchbiggraph_train` does, and return the loaded model.

    An interrupted run goes on from its last checkpoint, and a finished one is only loaded.

    Args:
        config_or_run_folder: A config file, or the folder that `import_graph` wrote.
        overrides: Config keys that replace the file's, such as `num_epochs=50`.
    """
    from pbg_rs.plugin.train import train_config_file

    path = Path(config_or_run_folder)
    return load(train_config_file(path / "config.py" if path.is_dir() else path, **overrides))


def one_entity_type(operator: str, partitions: int = 1) -> dict[str, Any]:
    """The config keys for a graph whose entities all have one type, as most benchmarks' do.

    Args:
        operator: The model, such as `transh`.
        partitions: How many partitions the graph was imported with.
    """
    return {
        "entities": {"all": {"num_partitions": partitions}},
        "relations": [{"name": "all_edges", "lhs": "all", "rhs": "all", "operator": operator}],
        "dynamic_relations": True,
    }


def folder_of(config_file: str) -> Path:
    """The folder that a config lies in.

    Args:
        config_file: Its `__file__`, which under PBG names a temporary copy.
    """
    frame = inspect.currentframe()
    while frame is not None:
        is_loader = frame.f_code.co_qualname == "ConfigFileLoader.load_raw_config"
        if is_loader and frame.f_locals["module_name"] == Path(config_file).stem:
            return Path(frame.f_locals["path"]).resolve().parent
        frame = frame.f_back
    return Path(config_file).resolve().parent


register_post_import_hook(lambda _: importlib.import_module("pbg_rs.plugin"), "torchbiggraph")

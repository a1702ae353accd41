"""Runs, and a notebook of their figures, so that none is made twice."""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import torchbiggraph.train
from measuring import as_overrides, train, write_config_file

import pbg_rs
from pbg_rs.config.parsing import load_config
from pbg_rs.storage.files import replace_text

type Figures = dict[str, Any]
type Rows = Iterator[Sequence[object]]  # a table, its header first

VALID_EDGES = 10_000
_CLASSIFIED_ONLY = ("wn11", "fb13")


class Lab:
    """Works in the current folder."""

    def __init__(self) -> None:
        self._path = Path("notebook.json")
        self._notes = json.loads(self._path.read_text()) if self._path.exists() else {}

    def noted(self, config: Path, details: object, measure: Callable[[], Any]) -> Any:
        """What `measure` returns, or returned before for this config text and these details."""
        key = hashlib.sha256(
            repr((config.parent.name, config.read_text(), details)).encode()
        ).hexdigest()
        if key not in self._notes:
            self._notes[key] = measure()
            replace_text(self._path, json.dumps(self._notes))
        return self._notes[key]

    def figures(self, config: Path, split: str = "test", **overrides: object) -> Figures:
        """Train a config, and give its evaluation with its classification accuracy."""

        def measure() -> Figures:
            changes = {**overrides, "checkpoint_path": fresh_checkpoint()}
            torchbiggraph.train.train(load_config(config, as_overrides(changes)))
            return _evaluate(config, split)

        return self.noted(config, (split, overrides), measure)

    def timed_figures(self, config: Path) -> Figures:
        """The same on test, with the seconds of the whole command once its kernel is compiled."""

        def measure() -> Figures:
            train(Path.cwd(), config, checkpoint_path=fresh_checkpoint(), num_epochs=1)
            seconds = train(Path.cwd(), config, checkpoint_path=fresh_checkpoint()).seconds
            return _evaluate(config, "test") | {"seconds": seconds}

        return self.noted(config, "timed", measure)


def write_config(name: str, model: str, **settings: object) -> Path:
    return write_config_file(name, pbg_rs.one_entity_type(model) | settings)


def fresh_checkpoint() -> str:
    shutil.rmtree("checkpoint", ignore_errors=True)
    return "checkpoint"


def _evaluate(config: Path, split: str) -> Figures:
    model, sample = pbg_rs.load("checkpoint"), VALID_EDGES if split == "valid" else None
    is_ranked = not config.name.startswith(_CLASSIFIED_ONLY)
    figures = dict(model.evaluate(split, sample=sample)) if is_ranked else {}
    figures.pop("by_relation", None)
    accuracy = model.classify()["accuracy" if split == "test" else "valid_accuracy"]
    return figures | {"accuracy": accuracy}

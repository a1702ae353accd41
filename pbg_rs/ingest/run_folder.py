"""The folder that an import writes and training then adds to: config.py, graph/ and model/."""

import contextlib
import hashlib
import logging
import os
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pbg_rs.errors import UserError
from pbg_rs.ingest.config_file import config_text
from pbg_rs.models import MODELS, options_of
from pbg_rs.storage.checkpoint import VERSION, read_config
from pbg_rs.storage.files import (
    read_manifest,
    replace_text,
    staged_folder,
)
from pbg_rs.storage.graph import MANIFEST, seal_graph

logger = logging.getLogger(__name__)

# Vectors that were trained under one setting of these are a poor start under another.
_SCALE_KEYS = (
    *("comparator", "max_norm", "constraint_weight"),
    *("loss_fn", "margin", "limit", "limit_weight", "adversarial_temperature"),
)


class _UnchangedError(Exception):
    """Abandons a draft that equals what it would replace."""


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.py"
        self.graph = path / "graph"
        self.model = path / "model"

    @property
    def trained(self) -> bool:
        return (self.model / VERSION).exists()

    def manifest(self) -> dict[str, Any]:
        """That of the import that is here; empty if there is none."""
        return read_manifest(self.graph / MANIFEST) if (self.graph / MANIFEST).exists() else {}

    def model_settings(self) -> tuple[str, dict[str, Any]]:
        """The model and settings that this graph was trained with, or else imported with."""
        manifest = self.manifest()
        if "model" not in manifest:
            raise UserError(f"--extend takes a folder that `pbg-rs import` wrote, not {self.path}.")
        if not self.trained:
            return manifest["model"], manifest["settings"]
        saved = read_config(self.model)
        model = saved["relations"][0]["operator"]
        options = options_of(MODELS[model]) if model in MODELS else {}
        chosen = [key for key in options if saved.get(key) is not None]
        keys = [*manifest["settings"], *_SCALE_KEYS, *chosen]
        return model, {key: saved[key] for key in keys if key in saved}

    def check_ours(self) -> None:
        """Refuse to import where that would replace something that no import wrote."""
        if self.path.exists() and not self.path.is_dir():
            raise UserError(f"{self.path} is a file. --out takes a folder.")
        in_the_way = [path for path in (self.config, self.graph, self.model) if path.exists()]
        if in_the_way and "model" not in self.manifest():
            raise UserError(
                f"{in_the_way[0]} exists, and `pbg-rs import` did not write it. Change --out."
            )

    def foresee_refusal(self, model: str, seed: int, partitions: int | None) -> None:
        """Speak before the build, which alone can tell whether the edges are still the same."""
        if not (work := self._work()):
            return
        old = self.manifest()
        # A tiny graph has one partition whatever was asked for.
        is_recut = partitions is not None and old["partitions"] not in (partitions, 1)
        if (model, seed) != (old["model"], old["seed"]) or is_recut:
            raise self._refusal(work)
        logger.info(
            "%s holds %s. Without --overwrite, this import only checks that the graph is the same.",
            *(self.path, work),
        )

    def write(
        self, build: Callable[[Path], dict[str, Any]], warm_start: Path | None, overwrite: bool
    ) -> tuple[dict[str, Any], str]:
        """Install the graph that `build` drafts, and its config. Returns its manifest, and whether
        the import here is created, replaced or unchanged."""
        existed, previous = self.path.exists(), self.manifest()
        status = "replaced" if previous else "created"
        init_path = (
            os.path.relpath(warm_start.resolve(), self.path.resolve()) if warm_start else None
        )
        try:
            with staged_folder(self.graph) as draft:
                manifest = build(draft)
                config = config_text(manifest, init_path)
                manifest["config_checksum"] = _checksum(config.encode())
                manifest = seal_graph(draft, manifest)
                if previous and not overwrite:
                    self._check_replaceable(previous, manifest)
                self._discard_model()
        except _UnchangedError:
            status = "unchanged"
        finally:
            if not existed:
                with contextlib.suppress(OSError):
                    self.path.rmdir()  # empty only after a failure
        if status != "unchanged" or not self.config.exists():
            replace_text(self.config, config)
        return manifest, status

    def _check_replaceable(self, old: Mapping[str, Any], new: Mapping[str, Any]) -> None:
        """Refuse to replace an import that the user has put work into."""
        if all(old[key] == new[key] for key in ("fingerprint", "config_checksum")):
            raise _UnchangedError
        if work := self._work():
            raise self._refusal(work)

    def _work(self) -> str | None:
        """What the user has added to the import that is here."""
        if self.model.is_dir() and any(self.model.iterdir()):
            return f"a training run, {self.model}"
        # These would be left without their names, as `pbg-rs tune`'s checkpoints would.
        if self.graph.exists() and (other := min(self.path.glob(f"*/{VERSION}"), default=None)):
            return f"a training run, {other.parent}"
        written = self.manifest().get("config_checksum")
        is_edited = self.config.exists() and _checksum(self.config.read_bytes()) != written
        return f"your edits to {self.config}" if is_edited else None

    def _refusal(self, work: str) -> UserError:
        return UserError(
            f"The input or the options have changed since {self.path} was imported, and it holds "
            f"{work}. Choose another --out (with --extend {self.path} to build on it), or discard "
            "that work with --overwrite."
        )

    def _discard_model(self) -> None:
        if self.model.is_symlink():
            self.model.unlink()
        elif self.model.exists():
            shutil.rmtree(self.model)


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()

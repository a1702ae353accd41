"""The folder that an import writes and training then adds to: config.py, graph/ and model/."""

import contextlib
import hashlib
import logging
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pbg_rs.errors import UserError
from pbg_rs.ingest.config_file import config_text
from pbg_rs.models import MODELS, options_of
from pbg_rs.models.recipes import model_of
from pbg_rs.storage.checkpoint import VERSION, read_config, trained_fingerprint
from pbg_rs.storage.checksums import StoredFile
from pbg_rs.storage.files import Damaged, read_manifest, replace_text, staged_text, write_manifest
from pbg_rs.storage.graph import MANIFEST, seal_graph
from pbg_rs.storage.locking import LOCK_FILES, sole_writer
from pbg_rs.storage.staging import staged_folder

logger = logging.getLogger(__name__)

# Vectors that were trained under one setting of these are a poor start under another.
_SCALE_KEYS = (
    *("comparator", "max_norm", "constraint_weight", "reciprocal", "regularization_coef"),
    *("loss_fn", "margin", "limit", "limit_weight", "adversarial_temperature", "softmax_scale"),
)


_CONFIG_MARK = b"Written by `pbg-rs import`"


class _Kept(Exception):
    """Abandons a draft of the graph that is already here."""

    def __init__(self, status: str) -> None:
        self.status = status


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
        """That of the import that is here; empty if there is none, or it is lost."""
        with contextlib.suppress(Damaged):
            if (self.graph / MANIFEST).exists():
                return read_manifest(self.graph / MANIFEST)
        return {}

    def model_settings(self) -> tuple[str, dict[str, Any]]:
        """The model and settings that this graph was trained with, or else imported with."""
        manifest = self.manifest()
        if "model" not in manifest:
            raise UserError(f"--extend takes a folder that `pbg-rs import` wrote, not {self.path}.")
        if not self.trained:
            return manifest["model"], manifest["settings"]
        saved = read_config(self.model)
        model = model_of(saved["relations"][0]["operator"])
        options = options_of(MODELS[model]) if model in MODELS else {}
        chosen = [key for key in options if saved.get(key) is not None]
        keys = [*manifest["settings"], *_SCALE_KEYS, *chosen]
        return model, {key: saved[key] for key in keys if key in saved}

    def check_ours(self) -> None:
        """Refuse to import where that would replace something that no import wrote."""
        if self.path.exists() and not self.path.is_dir():
            raise UserError(f"{self.path} is a file. --out takes a folder.")
        in_the_way = [path for path in (self.config, self.graph, self.model) if path.exists()]
        has_our_config = self.config.is_file() and _CONFIG_MARK in self.config.read_bytes()
        if in_the_way and "model" not in self.manifest() and not has_our_config:
            raise UserError(
                f"{in_the_way[0]} exists, and `pbg-rs import` did not write it. Change --out."
            )

    def foresee_refusal(self, model: str, seed: int, partitions: int | None) -> None:
        """Speak before the build, which alone can tell whether the edges are still the same."""
        work, old = self._work(), self.manifest()
        if not work or not old or trained_fingerprint(self.model) not in (None, old["fingerprint"]):
            return  # nothing can be lost, or the manifest is not to be trusted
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
        the import here is created, replaced, repaired or unchanged."""
        existed, previous = self.path.exists(), self.manifest()
        status = "replaced" if previous else "created"
        init_path = (
            os.path.relpath(warm_start.resolve(), self.path.resolve()) if warm_start else None
        )
        try:
            with contextlib.ExitStack() as last, staged_folder(self.graph, MANIFEST) as draft:
                manifest = build(draft)
                config = config_text(manifest, init_path)
                manifest |= {"config_checksum": _checksum(config.encode()), "init_path": init_path}
                manifest = seal_graph(draft, manifest)
                if not overwrite and self._may_keep(previous, manifest):
                    if not self.config.exists():
                        replace_text(self.config, config)
                    raise _Kept(self._repair(previous, manifest, draft))
                if not overwrite and (work := self._work(manifest["config_checksum"])):
                    raise self._refusal(work)
                last.enter_context(staged_text(self.config, config))
                last.enter_context(self._discarding_model())
        except _Kept as kept:
            status = kept.status
        finally:
            if not existed:
                with contextlib.suppress(OSError):
                    self.path.rmdir()  # empty only after a failure
        return manifest, status

    def _may_keep(self, old: Mapping[str, Any], new: Mapping[str, Any]) -> bool:
        """Whether this is the import that is here, or was before its files were damaged."""
        if old.get("fingerprint") != new["fingerprint"]:
            is_trained_on = trained_fingerprint(self.model) == new["fingerprint"]
            return is_trained_on or not (old or self._damaged(new["checksums"]))
        # A later pbg_rs may write another config for the same options.
        has_same_options = all(old.get(key, new[key]) == new[key] for key in ("model", "init_path"))
        return old["config_checksum"] == new["config_checksum"] or (
            has_same_options and self._work() is not None
        )

    def _repair(self, old: Mapping[str, Any], new: dict[str, Any], draft: Path) -> str:
        """Take from the draft what is damaged here, and return the import's status."""
        has_manifest = old.get("fingerprint") == new["fingerprint"]
        if has_manifest and "checksums" in old and not self._damaged(old["checksums"]):
            return "unchanged"
        damaged = self._damaged(new["checksums"])
        for name in damaged:
            (self.graph / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).replace(self.graph / name)
        manifest = {**old, "checksums": new["checksums"]} if has_manifest else new
        write_manifest(self.graph / MANIFEST, manifest)
        return "unchanged" if has_manifest and not damaged else "repaired"

    def _damaged(self, checksums: Mapping[str, str]) -> list[str]:
        files = {name: StoredFile(self.graph / name, checksum=c) for name, c in checksums.items()}
        return [name for name, file in files.items() if not file.is_intact()]

    def _work(self, new_config: str | None = None) -> str | None:
        """What the user has added to the import that is here. `new_config` is a checksum."""
        if self.model.is_dir() and any(self.model.iterdir()):
            return f"a training run, {self.model}"
        # These would be left without their names, as `pbg-rs tune`'s checkpoints would.
        if self.graph.exists() and (other := min(self.path.glob(f"*/{VERSION}"), default=None)):
            return f"a training run, {other.parent}"
        written = self.manifest().get("config_checksum"), new_config
        is_edited = self.config.exists() and _checksum(self.config.read_bytes()) not in written
        return f"your edits to {self.config}" if is_edited else None

    def _refusal(self, work: str) -> UserError:
        return UserError(
            f"The input or the options have changed since {self.path} was imported, and it holds "
            f"{work}. Choose another --out (with --extend {self.path} to build on it), or discard "
            "that work with --overwrite."
        )

    @contextlib.contextmanager
    def _discarding_model(self) -> Iterator[None]:
        """Holds off every writer in this folder while the block replaces their graph."""
        folders = {
            lock.parent.resolve() for n in LOCK_FILES for lock in self.path.glob(f"[!.]*/{n}")
        }
        with contextlib.ExitStack() as locks:
            for folder in sorted(folders):
                locks.enter_context(sole_writer(folder, "Stop it before you replace its graph."))
            yield
            if self.model.is_symlink():
                self.model.unlink()
            elif self.model.exists():
                (self.model / VERSION).unlink(missing_ok=True)
                # NFS keeps the lock's file, and so the folder, until the lock is released.
                shutil.rmtree(self.model, ignore_errors=True)
        if self.model.exists():
            shutil.rmtree(self.model)


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()

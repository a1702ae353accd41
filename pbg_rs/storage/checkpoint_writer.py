"""Writing checkpoints so that, whenever the process dies, the last committed one opens."""

import json
import os
import re
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from pbg_rs.storage import checkpoint
from pbg_rs.storage.checkpoint import (
    committed_version,
    embeddings_file,
    find_untrained,
    model_file,
)
from pbg_rs.storage.files import read_manifest, replace_text, sync, write_manifest
from pbg_rs.storage.graph import Graph, local_path
from pbg_rs.storage.identity import identify
from pbg_rs.storage.locking import Lock, sole_writer
from pbg_rs.storage.stamps import ModelFile, create_stamped
from pbg_rs.storage.untrained import Untrained

_VERSIONED = re.compile(r"(?:model|embeddings_.+)\.v([1-9]\d*)\.h5")


class CheckpointWriter:
    """A version's files are written first; it exists for readers once `commit` names it.

    Rank 0 works inside `locked`. The other ranks take its `id` for their own, and only write
    partitions. `pbg_config` and `own_config` have the values of PBG's keys and of ours, as
    plain JSON. They are saved apart, because PBG refuses a key that it does not know.
    """

    def __init__(
        self, graph: Graph, pbg_config: Mapping[str, Any], own_config: Mapping[str, Any]
    ) -> None:
        self.id = uuid.uuid4().hex
        self.folder = local_path(pbg_config["checkpoint_path"])
        self._edge_folders = [local_path(path) for path in pbg_config["edge_paths"]]
        self.graph_identity = identify(graph, self._edge_folders)
        self._graph = graph
        self._pbg_config, self._own_config = _with_absolute_paths(pbg_config), own_config
        self._config = {**self._pbg_config, **own_config}
        self._lock: Lock | None = None
        self._is_described = False
        # By type, the indexes of entities that were given vectors, and so need no training edge.
        self.given: Mapping[str, np.ndarray] = {}

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Create the folder and lock it. A failed write leaves no part of its version behind."""
        with sole_writer(self.folder) as self._lock:
            found = self._versions().values()
            try:
                yield
            except OSError:
                self.prune(*found)
                raise

    def write_partition(
        self,
        version: int,
        key: tuple[str, int],
        vectors: np.ndarray,
        optimizer_state: bytes | None,
        attributes: Mapping[str, Any],
    ) -> None:
        """`key` is an entity type and a partition. `attributes` are PBG's metadata."""
        self._require_lock()
        path = embeddings_file(self.folder, *key, version)
        with create_stamped(path, self.id, optimizer_state, attributes) as file:
            file["embeddings"] = vectors

    def write_model(
        self,
        version: int,
        parameters: Mapping[str, np.ndarray],
        optimizer_state: bytes | None,
        attributes: Mapping[str, Any],
    ) -> None:
        """`parameters` have their public names, such as relations/0/operator/rhs/translation."""
        self._require_lock()
        record = {"run": self._run, "config": self._config, "graph": self.graph_identity}
        untrained = self._untrained.arrays()
        attributes = {**attributes, checkpoint.RECORD: json.dumps(record)}
        path = model_file(self.folder, version)
        with create_stamped(path, self.id, optimizer_state, attributes) as file:
            group = file.create_group("model", track_order=True)
            for name, values in parameters.items():
                dataset = group.create_dataset(name, data=values)
                dataset.attrs["state_dict_key"] = _state_dict_key(name)
            file.create_group(checkpoint.UNTRAINED).update(untrained)

    def commit(self, version: int) -> None:
        self._require_lock()
        if not self._is_described:
            replace_text(self.folder / checkpoint.CONFIG, json.dumps(self._pbg_config, indent=4))
            self.note()
            self._is_described = True
        sync(self.folder)
        replace_text(self.folder / checkpoint.VERSION, f"{version}\n")

    def note(self, **fields: Any) -> None:
        """Replace the extra fields in the run's manifest. A run's first commit clears them."""
        self._require_lock()
        manifest = {"run": self._run, "graph": self.graph_identity, "config": self._own_config}
        write_manifest(self.folder / checkpoint.MANIFEST, manifest | fields)

    def preserve(self, version: int, epoch: int) -> None:
        """Link a version into epoch_N, a checkpoint of its own that outlives later ones."""
        self._require_lock()
        snapshot = self.folder / f"epoch_{epoch}"
        snapshot.mkdir(exist_ok=True)
        files = [embeddings_file(self.folder, *key, version) for key in self._graph.partitions]
        for path in (*files, model_file(self.folder, version)):
            (snapshot / path.name).unlink(missing_ok=True)
            (snapshot / path.name).symlink_to(Path(os.pardir, path.name))
        replace_text(snapshot / checkpoint.VERSION, f"{version}\n")

    def prune(self, *also_keep: int) -> None:
        """Delete the versions that are neither committed nor preserved."""
        self._require_lock()
        keep = {*also_keep, *map(committed_version, (self.folder, *self.folder.glob("epoch_*")))}
        for path, version in self._versions().items():
            if version not in keep:
                path.unlink(missing_ok=True)

    def _versions(self) -> dict[Path, int]:
        matches = {path: _VERSIONED.fullmatch(path.name) for path in self.folder.iterdir()}
        return {path: int(match[1]) for path, match in matches.items() if match}

    def _require_lock(self) -> None:
        if self._lock is not None:
            self._lock.require_held()

    @cached_property
    def _run(self) -> str:
        """Unlike `id`, it stays the same when the run is resumed."""
        path = self.folder / checkpoint.MANIFEST
        is_resumed = path.exists() and committed_version(self.folder)
        return read_manifest(path)["run"] if is_resumed else self.id

    @cached_property
    def _untrained(self) -> Untrained:
        if version := committed_version(self.folder):
            stored = ModelFile(model_file(self.folder, version)).arrays(checkpoint.UNTRAINED)
            if stored:
                return Untrained.from_arrays(stored, self._graph)
        entities, relations = find_untrained(self._graph, self._edge_folders, self._config)
        others = {kind: np.setdiff1d(entities[kind], given) for kind, given in self.given.items()}
        return Untrained(entities | others, relations)


def _state_dict_key(public_name: str) -> str:
    """A parameter's name in PBG's torch model."""
    if public_name.startswith("entities/"):
        return f"global_embs.emb_{public_name.split('/')[1]}"
    _, index, _, side, name = public_name.split("/")
    return f"{side}_operators.{index}.{name}"


def _with_absolute_paths(config: Mapping[str, Any]) -> dict[str, Any]:
    """So that a reader can work out where the graph lies."""

    def absolute(path: str) -> str:
        return str(local_path(path).resolve())

    paths = {key: absolute(config[key]) for key in ("checkpoint_path", "entity_path")}
    return {**config, **paths, "edge_paths": list(map(absolute, config["edge_paths"]))}

"""Reading a checkpoint: one committed version, its config and its graph."""

import hashlib
import itertools
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from pbg_rs.errors import UserError
from pbg_rs.storage import identity
from pbg_rs.storage.checksums import checksum_of_json
from pbg_rs.storage.files import read_json, read_json_lines, read_manifest
from pbg_rs.storage.graph import MANIFEST as GRAPH_MANIFEST
from pbg_rs.storage.graph import Graph, local_path
from pbg_rs.storage.graph_files import REPAIR
from pbg_rs.storage.stamps import RESTORE, ModelFile, Partition
from pbg_rs.storage.untrained import Untrained

CONFIG = "config.json"
VERSION = "checkpoint_version.txt"
MANIFEST = "run.json"
METRICS = "metrics.jsonl"
STATS = "training_stats.json"

# In a model file: an attribute with the run, the config and the graph's identity, and a group.
RECORD = "pbg_rs/record"
UNTRAINED = "pbg_rs/untrained"

_CHUNKS = "iteration/num_edge_chunks"
_PATH_KEYS = ("checkpoint_path", "entity_path", "edge_paths")


def embeddings_file(folder: Path, entity_type: str, partition: int, version: int) -> Path:
    return folder / f"embeddings_{entity_type}_{partition}.v{version}.h5"


def model_file(folder: Path, version: int) -> Path:
    return folder / f"model.v{version}.h5"


def committed_version(folder: Path) -> int:
    """The number of passes in the last whole checkpoint; 0 if there is none."""
    path = folder / VERSION
    if not path.exists():
        return 0
    text = path.read_bytes().strip()
    if not text.isdigit():
        raise UserError(
            f"{path} is damaged. Write into it the highest N for which model.vN.h5 exists."
        )
    return int(text)


def read_config(folder: Path) -> dict[str, Any]:
    """The latest run's values for PBG's keys and ours."""
    manifest = read_manifest(folder / MANIFEST, RESTORE) if (folder / MANIFEST).exists() else {}
    config = {**manifest.get("config", {}), **read_json(folder / CONFIG, RESTORE)}
    for name, entity in config["entities"].items():  # PBG's unreleased main adds this key
        if entity.pop("dimension", None) not in (None, config["dimension"]):
            raise UserError(
                f"{folder} gives the entity type {name!r} a dimension of its own. Only PBG's "
                "unreleased main can do that, and pbg_rs cannot read it."
            )
    return config


def trained_fingerprint(folder: Path) -> str | None:
    """That of the graph that a run was trained on, if pbg_rs imported the graph."""
    with suppress(UserError):
        fingerprint: str | None = read_manifest(folder / MANIFEST)["graph"]["fingerprint"]
        return fingerprint
    return None


class Checkpoint:
    """The files are held open, so training may replace them while they are read.

    Given a `version`, it opens that one, committed or not.
    """

    has_edges = True  # an export may have none

    def __init__(self, folder: str | os.PathLike[str], version: int | None = None) -> None:
        self.folder = local_path(os.fspath(folder))
        while True:
            self.version = version or committed_version(self.folder)
            if self.version == 0:
                raise UserError(self._explain_absence())
            try:
                self._open(is_committed=not version)
                return
            except UserError:
                if version or committed_version(self.folder) == self.version:
                    raise

    def _open(self, is_committed: bool) -> None:
        # Snapshots, in epoch_N, have no config but their parent's.
        is_snapshot = self.folder.resolve().name.startswith("epoch_")
        is_snapshot &= not (self.folder / CONFIG).exists()
        self._home = self.folder / ".." if is_snapshot and is_committed else self.folder
        path = self._home / MANIFEST
        # What pbg_rs noted about the run; empty for a checkpoint that PBG alone trained.
        self.manifest: dict[str, Any] = read_manifest(path, RESTORE) if path.exists() else {}
        self.model_file = ModelFile(model_file(self.folder, self.version))
        self.model_file.require_writer(self.model_file.writer)
        self.parameters = self.model_file.parameters
        if RECORD in self.model_file.attributes:
            self._record = json.loads(self.model_file.attributes[RECORD])
            self.config: dict[str, Any] = self._record["config"]
            if is_committed:
                self.config |= self._read_paths()
        else:
            self._record, self.config = self.manifest, read_config(self._home)
        self._partitions = {
            (name, part): Partition(embeddings_file(self.folder, name, part, self.version))
            for name, entity in self.config["entities"].items()
            for part in range(entity["num_partitions"])
        }
        for partition in self._partitions.values():
            partition.require_writer(self.model_file.writer)

    def _read_paths(self) -> dict[str, Any]:
        """From config.json, where users may correct them. The rest cannot change."""
        saved = read_json(self._home / CONFIG, RESTORE)
        if len(saved.get("edge_paths", ())) != len(self.config["edge_paths"]):
            raise UserError(f"{self._home / CONFIG} is another run's. {RESTORE}")
        return {key: saved[key] for key in _PATH_KEYS}

    def _explain_absence(self) -> str:
        if (self.folder / "model" / VERSION).exists():
            return f"{self.folder} is not a checkpoint. Did you mean {self.folder / 'model'}?"
        if (self.folder / "manifest.json").exists():
            return f"{self.folder} is an export or an index, not a checkpoint: see manifest.json."
        return f"There is no checkpoint in {self.folder}: it has no {VERSION}. Train first."

    @cached_property
    def identity(self) -> dict[str, Any]:
        """Tells this trained state from any other, wherever its folder is moved."""
        run = self._record.get("run")
        if run is None:  # PBG names no runs, but any training changes some of these values.
            samples = [p.vectors[:: len(p.vectors) // 64 + 1] for p in self._partitions.values()]
            values = [*samples, *self.parameters.values()]
            run = hashlib.sha256(b"".join(part.tobytes() for part in values)).hexdigest()[:32]
        checksums = [file.checksum for file in (self.model_file, *self._partitions.values())]
        return {"run": run, "version": self.version, "checksum": checksum_of_json(checksums)}

    def has_identity(self, recorded: Mapping[str, Any]) -> bool:
        """pbg_rs 0.1.0 recorded no checksum, and could only have seen files without stamps."""
        if "checksum" not in recorded and self.model_file.writer is None:
            return recorded.items() <= self.identity.items()
        return recorded == self.identity

    @property
    def chunks(self) -> int:
        """How many chunks each bucket was cut into. A version counts passes over one chunk."""
        return int(self.model_file.attributes[_CHUNKS])

    @property
    def epochs(self) -> list[dict[str, Any]]:
        """Each epoch's loss and validation figures; none if the log is another run's."""
        records, ours = read_json_lines(self._home / METRICS), self.model_file.writer
        writers = {r.get("writer", ours) for r in records if r["version"] == self.version}
        return records if writers <= {ours} else []

    def is_trained_on(self, graph: Graph, edge_folders: Sequence[Path]) -> bool:
        """Whether training may go on with these. It verifies every file of the version."""
        trained_on = self._record.get("graph")
        return self._has_shapes_for(graph) and (
            trained_on is None or identity.matches(graph, edge_folders, trained_on)
        )

    @property
    def graph(self) -> Graph:
        """The one that it was trained on, which stays the same whatever happens to its folder."""
        return self._data[0]

    @property
    def training_folders(self) -> list[Path]:
        """Where the config's edge_paths are now."""
        return self._data[1]

    @property
    def edge_folders(self) -> dict[str, Path]:
        """Every folder of true edges that is known: the graph's splits, and those trained on."""
        others = [path for path in self.training_folders if not self.graph.split_name(path)]
        return self.graph.splits | {str(path): path for path in others}

    @cached_property
    def untrained(self) -> Untrained:
        if stored := self.model_file.arrays(UNTRAINED):
            return Untrained.from_arrays(stored, self.graph)
        if _CHUNKS not in self.model_file.attributes:  # no trainer wrote it: its edges say nothing
            return Untrained.nothing(self.graph)
        return find_untrained(self.graph, self.training_folders, self.config)

    @cached_property
    def _data(self) -> tuple[Graph, list[Path]]:
        graph, folders = self._find_data()
        if trained_on := self._record.get("graph"):
            folders = identity.bind_edges(graph, folders, trained_on)
        graph.keep(dict.fromkeys([*folders, *graph.splits.values(), *graph.false_splits.values()]))
        return graph, folders

    def _find_data(self) -> tuple[Graph, list[Path]]:
        """Beside the checkpoint as it was, else where the config says."""
        errors = []
        for choice, folder in enumerate(self._places(self.config["entity_path"])):
            try:
                graph = self._open_graph(folder)
            except UserError as error:
                errors.append((folder.is_dir(), error))
                continue
            places = map(self._places, self.config["edge_paths"])
            return graph, [next(filter(Path.exists, (p[choice], *p)), p[choice]) for p in places]
        if not any(is_there for is_there, _ in errors):
            raise UserError(
                f"{self.folder} needs the graph that it was trained on, and there is none at "
                f"{self._places(self.config['entity_path'])[0]}. Put it there. To use a model "
                "elsewhere, send the folder that holds both, or an export, which stands alone: "
                "pbg-rs export CHECKPOINT --with-edges --out DIR"
            )
        raise max(errors, key=lambda failure: failure[0])[1]

    def _places(self, saved_path: str) -> tuple[Path, Path]:
        path = local_path(saved_path)
        relative = os.path.relpath(path, local_path(self.config["checkpoint_path"]))
        return Path(os.path.normpath(self._home.resolve() / relative)), path.absolute()

    def _open_graph(self, folder: Path) -> Graph:
        graph, trained_on = Graph(folder, self.config), self._record.get("graph")
        if trained_on and trained_on["fingerprint"] and not graph.manifest:
            raise UserError(f"{folder / GRAPH_MANIFEST} is missing. {REPAIR}")
        if (trained_on and not identity.has_names_of(graph, trained_on)) or (
            self.model_file.writer is None and not self._has_shapes_for(graph)
        ):
            raise UserError(
                f"The graph at {folder} is not the one that {self.folder} was trained on: its "
                "names differ, or are missing. Put that graph back, or train again."
            )
        return graph

    def _has_shapes_for(self, graph: Graph) -> bool:
        shapes = {key: partition.shape for key, partition in self._partitions.items()}
        dimension = self.config["dimension"]
        return shapes == {(n, p): (graph.counts[n][p], dimension) for n, p in graph.partitions}

    def partition(self, entity_type: str, partition: int) -> Partition:
        return self._partitions[entity_type, partition]

    def stream(self, entity_type: str) -> Iterator[tuple[int, np.ndarray]]:
        """Each partition's first index and vectors; memory stays near one partition."""
        for part, first in enumerate(self.graph.offsets[entity_type][:-1]):
            partition = self.partition(entity_type, part)
            yield int(first), partition.vectors
            partition.release()

    def vectors(self, entity_type: str, indexes: np.ndarray, release: bool = True) -> np.ndarray:
        """The embeddings of the entities with these indexes.

        Without `release` the pages stay mapped, for the next call or for the system to reclaim.
        """
        gathered = np.empty((len(indexes), self.config["dimension"]), np.float32)
        for part, (first, stop) in enumerate(itertools.pairwise(self.graph.offsets[entity_type])):
            inside = (indexes >= first) & (indexes < stop)
            if not inside.any():
                continue
            partition = self.partition(entity_type, part)
            if inside.all():  # one copy, not two: "raise" would go through a buffer
                partition.vectors.take(indexes - first, axis=0, out=gathered, mode="clip")
            else:
                gathered[inside] = partition.vectors[indexes[inside] - first]
            if release:
                partition.release()
        return gathered


def find_untrained(graph: Graph, folders: Sequence[Path], config: Mapping[str, Any]) -> Untrained:
    """The names that lack a training edge, both here and in the runs that init_path leads to."""
    untrained = _without_edges(graph, folders, config)
    seen = {local_path(config["checkpoint_path"])}
    with suppress(UserError):  # init_path may hold bare vectors, or be gone by now
        while (
            untrained.total and (path := config.get("init_path")) and local_path(path) not in seen
        ):
            seen.add(local_path(path))
            donor = Checkpoint(path)
            if donor.model_file.writer:  # it has recorded what its own donors taught it
                return untrained.less_inherited(graph, donor.graph, donor.untrained)
            config = donor.config
            theirs = _without_edges(donor.graph, donor.training_folders, config)
            untrained = untrained.less_inherited(graph, donor.graph, theirs)
    return untrained


def _without_edges(graph: Graph, folders: Sequence[Path], config: Mapping[str, Any]) -> Untrained:
    is_featurized = any(entity.get("featurized") for entity in config["entities"].values())
    if is_featurized or not folders or not all(map(graph.has_edges_in, folders)):
        return Untrained.nothing(graph)  # there is no telling
    return Untrained.find(graph, folders)

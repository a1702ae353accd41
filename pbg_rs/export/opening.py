"""An export, opened as a checkpoint of one partition whose graph is the export too."""

import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from pbg_rs.errors import UserError
from pbg_rs.export.folder import MANIFEST, kept_files
from pbg_rs.export.formats import FORMATS, map_end
from pbg_rs.export.tables import parameter_prefixes
from pbg_rs.inference.trained import relation_models
from pbg_rs.models.stock import GLOBAL_EMBEDDINGS
from pbg_rs.storage.checkpoint import VERSION, Checkpoint
from pbg_rs.storage.checksums import StoredFile
from pbg_rs.storage.edges import Edges
from pbg_rs.storage.files import read_manifest
from pbg_rs.storage.graph import Graph, Relation, local_path
from pbg_rs.storage.graph_files import GraphFiles
from pbg_rs.storage.untrained import Untrained

_Files = Mapping[str, StoredFile]  # by name

_AGAIN = "Copy or export the model again."


def open_model(path: str | os.PathLike[str]) -> Checkpoint:
    folder = local_path(os.fspath(path))
    if (folder / VERSION).exists():
        return Checkpoint(folder)
    if not (folder / MANIFEST).exists():  # it may be a run folder, which keeps its model there
        return Checkpoint(folder / "model" if (folder / "model" / VERSION).exists() else folder)
    manifest = read_manifest(folder / MANIFEST, _AGAIN)
    if manifest.get("kind") != "export" or "entities" not in manifest:
        raise UserError(
            f"{folder} holds an index or one relation's projections, not a whole model. Give a "
            "checkpoint, or an export that was made without --relation."
        )
    return Export(folder, manifest)


class _Table:
    """A table of named vectors, read when it is first used. It stands in for a `Partition`."""

    def __init__(self, files: _Files, entry: Mapping[str, Any], format: str) -> None:
        self._files, self._entry, self._format = files, entry, FORMATS[format]

    @cached_property
    def _content(self) -> tuple[list[str] | None, np.ndarray]:
        file = self._files[self._entry["vectors"]]
        shape = self._entry["rows"], self._entry["width"]
        with file.open() as raw:
            try:
                names, floats = self._format.read(raw, shape)
                return names, floats.reshape(shape)
            except ValueError as error:
                raise UserError(f"{file.path} is damaged: {error}. {_AGAIN}") from None

    @property
    def names(self) -> list[str]:
        if "names" in self._entry:
            return self._files[self._entry["names"]].read_json()
        return list(self._content[0] or ())

    @property
    def vectors(self) -> np.ndarray:
        return self._content[1]

    def release(self) -> None:
        """There is no other partition to make room for."""


class _Split:
    """A file of edges. It stands in for a `BucketReader`."""

    def __init__(self, file: StoredFile, count: int) -> None:
        self._file, self._count = file, count

    def size(self) -> int:
        return self._count

    def edges(self, chunk: int = 0, chunks: int = 1) -> Edges:
        rows = self._rows[chunk * self._count // chunks : (chunk + 1) * self._count // chunks]
        return Edges(*np.array(rows.T, np.int64, order="C"))

    def weights(self, chunk: int = 0, chunks: int = 1) -> None:
        return None

    @cached_property
    def _rows(self) -> np.ndarray:
        with self._file.open() as raw:
            return map_end(raw, "<u4", (self._count, 3))


class ExportedGraph(Graph):
    """Its splits' folders are on no disk: each has one bucket, whose reader is made here."""

    def __init__(self, folder: Path, manifest: Mapping[str, Any], files: _Files) -> None:
        self.folder, self.files = folder, GraphFiles(folder, {}, ())
        self.manifest = {key: manifest.get(key, {}) for key in ("entity_types", "edges", "false")}
        listed = files[manifest["relations"]].read_json()
        self.relations = [Relation(r["name"], (r["head_type"], r["tail_type"])) for r in listed]
        self.tables = {
            kind: _Table(files, entry, manifest["format"])
            for kind, entry in manifest["entities"].items()
        }
        self.counts = {kind: [entry["rows"]] for kind, entry in manifest["entities"].items()}
        self.offsets = {kind: np.array([0, *counts]) for kind, counts in self.counts.items()}
        self.buckets = [(0, 0)]
        self.config = manifest.get("config") or _config_of_0_1_0(manifest, listed)
        self.dynamic = self.config.get("dynamic_relations", False)
        self._readers: Any = {
            (path, (0, 0)): _Split(files[entry["file"]], entry["rows"])
            for key, paths in (("edges", self.splits), ("false", self.false_splits))
            for path, entry in zip(paths.values(), self.manifest[key].values(), strict=True)
        }

    def names(self, entity_type: str, partition: int) -> list[str]:
        return self.tables[entity_type].names

    def require_relation_names(self) -> None:
        """They were read with the manifest."""

    def split(self, name: str) -> Path:
        if name not in self.splits:
            raise UserError(
                f"The export in {self.folder} has no split {name!r} (it has: "
                f"{', '.join(self.splits) or 'none'}). --with-edges exports those of the graph."
            )
        return self.splits[name]

    def has_edges_in(self, folder: Path) -> bool:
        return (folder, (0, 0)) in self._readers


class Export(Checkpoint):
    def __init__(self, folder: Path, manifest: dict[str, Any]) -> None:
        self.folder, self._exported = folder, manifest
        self._files = kept_files(folder, manifest, _AGAIN)
        graph = ExportedGraph(folder, manifest, self._files)
        self.config, self.manifest, self.identity = graph.config, {}, manifest["checkpoint"]
        self.version, self.has_edges = self.identity["version"], bool(graph.splits)
        self._data = graph, [graph.splits[name] for name in manifest.get("trained_on", ())]
        self._partitions: Any = {(kind, 0): table for kind, table in graph.tables.items()}
        self.parameters = self._read_parameters()

    def has_identity(self, recorded: Mapping[str, Any]) -> bool:
        return recorded.items() <= self.identity.items()

    @property
    def epochs(self) -> list[dict[str, Any]]:
        return []

    @cached_property
    def untrained(self) -> Untrained:
        if not (name := self._exported.get("untrained")):
            return Untrained.nothing(self.graph)
        listing, entities = self._files[name].read_json(), {}
        for kind in self.graph.counts:
            is_listed = set(listing["entities"][kind]).__contains__
            entities[kind] = np.flatnonzero([*map(is_listed, self.graph.stream_names(kind))])
        return Untrained(entities, np.array([r["row"] for r in listing["relations"]], np.int64))

    def _read_parameters(self) -> dict[str, np.ndarray]:
        """Under the names that a checkpoint gives them."""
        layout = relation_models(self.config, len(self.graph.relations), self.folder)
        format = FORMATS[self._exported["format"]].for_parameters
        tables = {
            n: _Table(self._files, e, format) for n, e in self._exported["parameters"].items()
        }
        shapes = layout.table_shape, layout.globals_shape
        stored = layout.views(*(np.zeros(shape, np.float32) for shape in shapes))
        for side, prefix in parameter_prefixes(layout.model(0)).items():
            for relation in range(layout.count):
                for name, view in layout.parameters(stored, relation, side).items():
                    view[...] = tables[prefix + name].vectors[relation].reshape(view.shape)
        return stored


def _config_of_0_1_0(manifest: Mapping[str, Any], relations: list[Any]) -> dict[str, Any]:
    """That release exported the model's options, and nothing of how it was trained."""
    model, types = manifest["model"], manifest["entities"]
    is_dynamic = "score_for_heads" in model or (model["name"] != "pbg" and len(types) == 1)
    return {
        **model["options"],
        "global_emb": not manifest["parameters"].keys().isdisjoint(GLOBAL_EMBEDDINGS),
        "dynamic_relations": is_dynamic,
        "entities": {kind: {"num_partitions": 1} for kind in types},
        "relations": [
            {"name": r["name"], "lhs": r["head_type"], "rhs": r["tail_type"], **r}
            for r in (relations[:1] if is_dynamic else relations)
        ],
    }

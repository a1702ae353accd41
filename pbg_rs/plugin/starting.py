"""Where parameters start: in the checkpoint that is resumed, in init_path, or as seeded noise."""

import logging
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from torchbiggraph.checkpoint_manager import model_state_dict_private_to_public
from torchbiggraph.model import MultiRelationEmbedder

from pbg_rs.errors import UserError
from pbg_rs.plugin.embedder import Embedder
from pbg_rs.plugin.optimizer_state import read_squares
from pbg_rs.plugin.run import Run
from pbg_rs.storage.checkpoint import (
    Checkpoint,
    committed_version,
    embeddings_file,
    model_file,
)
from pbg_rs.storage.graph import Graph, local_path
from pbg_rs.storage.stamps import ModelFile, Partition
from pbg_rs.training.shelves import Key
from pbg_rs.training.tables import Table, fill_with_noise, row_blocks

logger = logging.getLogger("pbg_rs")


def load_partition(path: Path, table: Table) -> None:
    source = Partition(path)
    if source.vectors.shape != table.values.shape:
        raise UserError(
            f"{path} holds {source.vectors.shape} embeddings, but the config and its graph call "
            f"for {table.values.shape}."
        )
    for rows in row_blocks(table.values):
        table.values[rows] = source.vectors[rows]
        source.release()
    table.squares[:] = next(iter(read_squares(source)), 0)


class Start:
    def __init__(self, run: Run, previous: Checkpoint | None) -> None:
        self._run = run
        self._version = previous.version if previous else 0
        self._donor: Checkpoint | None = None
        # PBG also takes bare embedding files of version 0 as starting values.
        self._bare_folder = local_path(run.config.init_path or run.config.checkpoint_path)
        if previous is None and run.config.init_path is not None:
            self._open_donor(self._bare_folder)

    def _open_donor(self, folder: Path) -> None:
        run = self._run
        if committed_version(folder) > 0:
            self._donor = Checkpoint(folder)
            if (dimension := self._donor.config["dimension"]) != run.config.dimension:
                raise UserError(
                    f"init_path {folder} has dimension {dimension}, and the config "
                    f"{run.config.dimension}. Make them equal, or set init_path=None."
                )
            shared = _count_shared_entities(self._donor.graph, run.graph)
            if shared == 0:
                raise UserError(
                    f"init_path {folder} shares no entity's name and type with this graph."
                )
            logger.info(
                "Starting from %s, which has %s of the %s entities and %s of the %s relations.",
                folder,
                f"{shared:,}",
                f"{run.graph.entity_total:,}",
                f"{len(set(run.graph.relations) & set(self._donor.graph.relations)):,}",
                f"{len(run.graph.relations):,}",
            )
        elif not any(embeddings_file(folder, *key, 0).exists() for key in run.graph.partitions):
            raise UserError(f"init_path {folder} holds no checkpoint.")

    def fill(self, key: Key, table: Table) -> None:
        run, model = self._run, self._run.model
        if self._version:
            load_partition(embeddings_file(run.folder, *key, self._version), table)
            return

        def finish(noise: np.ndarray) -> np.ndarray:
            return model.constrain_entities(model.initial_entities(noise)) if model else noise

        seed = [run.config.seed, 1 + run.graph.partitions.index(key)]
        fill_with_noise(table.values, run.config.init_scale, seed, finish, run.workers)
        table.squares[:] = 0
        if self._donor is not None:
            _copy_entities(self._donor, run.graph, key, table)
        elif (bare := embeddings_file(self._bare_folder, *key, 0)).exists():
            load_partition(bare, table)
        else:
            return
        for rows in row_blocks(table.values) if model else ():
            table.values[rows] = model.constrain_entities(table.values[rows])  # type: ignore[union-attr]

    def relation_tables(self, embedder: MultiRelationEmbedder) -> list[Table]:
        """Every parameter but the entities', sharing memory with the embedder."""
        if isinstance(embedder, Embedder):
            tables = [embedder.table]
        else:
            arrays = [parameter.detach().numpy() for parameter in embedder.parameters()]
            tables = [Table(values, np.zeros_like(values)) for values in arrays]
        named = model_state_dict_private_to_public(embedder.state_dict())
        views = {name: parameter.tensor.numpy() for name, parameter in named.items()}

        if self._version:
            previous = Checkpoint(self._run.folder, self._version)
            for name, view in views.items():
                view[...] = previous.parameters[name]
            saved = read_squares(previous.model_file)
            for table, squares in zip(tables, saved, strict=False):
                table.squares[...] = squares
            return tables

        if self._donor is not None:
            given = _by_relation_name(self._donor.parameters, self._donor.graph)
        elif (bare := model_file(self._bare_folder, 0)).exists():
            given = _by_relation_name(ModelFile(bare).parameters, self._run.graph)
        else:
            return tables
        for key, view in _by_relation_name(views, self._run.graph).items():
            if key in given and given[key].size == view.size:
                view[...] = given[key].reshape(view.shape)
        if isinstance(embedder, Embedder):
            embedder.model.constrain_packed(embedder.table.values)
        return tables


def _count_shared_entities(old: Graph, new: Graph) -> int:
    def hashes(graph: Graph) -> np.ndarray:
        pairs = ((key[0], name) for key in graph.partitions for name in graph.names(*key))
        return np.fromiter(map(hash, pairs), np.int64)

    return len(np.intersect1d(hashes(old), hashes(new), assume_unique=True))


def _copy_entities(donor: Checkpoint, graph: Graph, key: Key, table: Table) -> None:
    entity_type = key[0]
    places = {name: place for place, name in enumerate(graph.names(*key))}
    for part in range(len(donor.graph.counts.get(entity_type, ()))):
        names = donor.graph.names(entity_type, part)
        targets = np.fromiter((places.get(name, -1) for name in names), np.int64, len(names))
        shared = np.flatnonzero(targets >= 0)
        if len(shared):
            source = donor.partition(entity_type, part)
            table.values[targets[shared]] = source.vectors[shared]
            for squares in read_squares(source):
                table.squares[targets[shared]] = squares[shared]
            source.release()


def _by_relation_name(
    parameters: Mapping[str, np.ndarray], graph: Graph
) -> dict[object, np.ndarray]:
    """Views of the parameters, under keys that do not depend on the relations' order."""
    views: dict[object, np.ndarray] = {}
    for path, values in parameters.items():
        kind, index, rest = path.split("/", 2)
        if kind != "relations":
            views[path] = values
        elif graph.dynamic:
            views |= {(r, rest): values[i : i + 1] for i, r in enumerate(graph.relations)}
        else:
            views[graph.relations[int(index)], rest] = values
    return views

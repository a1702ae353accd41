"""Where parameters start: in the checkpoint that is resumed, in init_path, in init_vectors, or as
seeded noise. And which entities are frozen there."""

import logging
import math
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from pbg_rs.config.schema import INIT_VECTORS
from pbg_rs.errors import UserError
from pbg_rs.models.base import Model
from pbg_rs.models.relations import RelationModels
from pbg_rs.sides import LHS, RHS
from pbg_rs.storage.checkpoint import Checkpoint, committed_version, embeddings_file, model_file
from pbg_rs.storage.graph import Graph, local_path
from pbg_rs.storage.stamps import ModelFile, Partition
from pbg_rs.training.init_vectors import InitVectors
from pbg_rs.training.optimizer_state import read_sums, shared_sums
from pbg_rs.training.run import Run
from pbg_rs.training.tables import Key, SharedParameters, Table, row_blocks

logger = logging.getLogger("pbg_rs")


class InitialValues:
    def __init__(self, run: Run, previous: Checkpoint | None) -> None:
        self._run, config = run, run.config
        self._version = previous.version if previous else 0
        self._donor: Checkpoint | None = None
        self._vectors: InitVectors | None = None
        # PBG also takes bare embedding files of version 0 as starting values.
        self._bare_folder = local_path(config.init_path or config.checkpoint_path)
        if previous is None and config.init_path is not None:
            self._open_donor()
        if config.init_vectors is not None and (previous is None or INIT_VECTORS in config.freeze):
            path = local_path(config.init_vectors)
            self._vectors = InitVectors(path, run.graph, config.dimension)
            run.writer.given = self._vectors.indexes

    def _open_donor(self) -> None:
        run, folder = self._run, self._bare_folder
        if committed_version(folder) == 0:
            if not any(embeddings_file(folder, *key, 0).exists() for key in run.graph.partitions):
                raise UserError(f"init_path {folder} holds no checkpoint.")
            return
        self._donor = Checkpoint(folder)
        if (dimension := self._donor.config["dimension"]) != run.config.dimension:
            raise UserError(
                f"init_path {folder} has dimension {dimension}, and the config "
                f"{run.config.dimension}. Make them equal, or set init_path=None."
            )
        shared = _count_shared_entities(self._donor.graph, run.graph)
        if shared == 0:
            raise UserError(f"init_path {folder} shares no entity's name and type with this graph.")
        logger.info(
            "Starting from %s, which has %s of the %s entities and %s of the %s relations.",
            folder,
            f"{shared:,}",
            f"{run.graph.entity_total:,}",
            f"{len(set(run.graph.relations) & set(self._donor.graph.relations)):,}",
            f"{len(run.graph.relations):,}",
        )

    def fill(self, key: Key, table: Table) -> None:
        run, model = self._run, self._run.model
        if table.frozen is not None:
            table.frozen[:] = key[0] in run.config.freeze
            if self._vectors is not None and INIT_VECTORS in run.config.freeze:
                table.frozen[self._vectors.places(key)] = 1
        if self._version:
            _load_partition(Partition(embeddings_file(run.folder, *key, self._version)), table)
            return

        def finish(noise: np.ndarray) -> np.ndarray:
            return model.constrain_entities(model.initial_entities(noise))

        seed = [run.config.seed, 1 + run.graph.partitions.index(key)]
        _fill_with_noise(table.values, run.config.init_scale, seed, finish, run.workers)
        table.adagrad_sums[:] = 0
        bare = embeddings_file(self._bare_folder, *key, 0)
        if self._donor is not None:
            _copy_entities(self._donor, run.graph, key, table)
        elif bare.exists():
            _load_partition(Partition(bare), table)
        if self._vectors is not None:
            table.values[self._vectors.places(key)] = self._vectors.values(key)
            table.adagrad_sums[self._vectors.places(key)] = 0
        if self._donor or self._vectors or bare.exists():
            for rows in row_blocks(table.values):
                values = table.values[rows]
                values[:] = table.constrained(rows, values, model.constrain_entities)
                if table.frozen is not None:
                    _require_valid_signs(model, values, key[0])

    def shared_parameters(self) -> SharedParameters:
        run, layout = self._run, self._run.layout
        shared = initial_shared_parameters(layout, run.config.init_scale, run.config.seed)
        views = shared.named(layout)
        if self._version:
            stored = ModelFile(model_file(run.folder, self._version))
            for name, view in views.items():
                view[...] = stored.parameters[name]
            for view, sums in zip(shared_sums(shared, layout), read_sums(stored), strict=False):
                view[...] = sums
            return shared

        if self._donor is not None:
            given = _by_relation(self._donor.parameters, self._donor.graph, self._donor.config)
        elif (bare := model_file(self._bare_folder, 0)).exists():
            given = _by_relation(ModelFile(bare).parameters, run.graph, run.values)
        else:
            return shared
        for key, view in _by_relation(views, run.graph, run.values).items():
            if key in given and given[key].size == view.size:
                view[...] = given[key].reshape(view.shape)
        run.model.constrain_packed(shared.relations.values)
        return shared


def initial_shared_parameters(layout: RelationModels, scale: float, seed: int) -> SharedParameters:
    shared = SharedParameters.zeros(layout)
    values = shared.relations.values
    _fill_with_noise(values, scale, [seed])
    owners = np.resize([id(layout.model(index)) for index in range(layout.count)], len(values))
    for model in set(layout.models):
        rows = values[owners == id(model)]
        model.assign(rows, model.initial_relations(model.unpack(rows, own_only=True)))
        model.constrain_packed(rows)
        values[owners == id(model)] = rows
    return shared


def _load_partition(source: Partition, table: Table) -> None:
    if source.shape != table.values.shape:
        raise UserError(
            f"{source.path} holds {source.shape} embeddings, but the config and its graph call "
            f"for {table.values.shape}."
        )
    vectors = source.vectors
    for rows in row_blocks(table.values):
        table.values[rows] = vectors[rows]
        source.release()
    table.adagrad_sums[:] = next(iter(read_sums(source)), 0)


def _require_valid_signs(model: Model, values: np.ndarray, entity_type: str) -> None:
    """A frozen vector may have any length, but a model of positive vectors takes logarithms."""
    if ((values <= 0) & (model.constrain_entities(values) > 0)).any():
        raise UserError(
            f"{model.name} needs positive values, and a frozen vector of the type {entity_type!r} "
            "has others. Take it out of freeze, or choose another model."
        )


def _fill_with_noise(
    values: np.ndarray,
    deviation: float,
    seed: list[int],
    finish: Callable[[np.ndarray], np.ndarray] = lambda noise: noise,
    workers: int = 1,
) -> None:
    """Centred uniform noise, passed through `finish`; the same for any number of workers."""

    def fill(rows: slice) -> None:
        noise = np.random.default_rng([*seed, rows.start]).random(values[rows].shape, np.float32)
        noise -= 0.5
        noise *= deviation * math.sqrt(12)
        values[rows] = finish(noise)

    with ThreadPoolExecutor(workers) as pool:
        list(pool.map(fill, row_blocks(values)))


def _count_shared_entities(old: Graph, new: Graph) -> int:
    def hashes(graph: Graph) -> np.ndarray:
        pairs = ((key[0], name) for key in graph.partitions for name in graph.names(*key))
        return np.fromiter(map(hash, pairs), np.int64)

    if _is_same(old, new):
        return new.entity_total
    return len(np.intersect1d(hashes(old), hashes(new), assume_unique=True))


def _is_same(old: Graph, new: Graph) -> bool:
    """Then ids mean the same, and the graph need have no names."""
    return old.folder.resolve() == new.folder.resolve() and old.counts == new.counts


def _copy_entities(donor: Checkpoint, graph: Graph, key: Key, table: Table) -> None:
    if _is_same(donor.graph, graph):
        _load_partition(donor.partition(*key), table)
        return
    entity_type = key[0]
    places = {name: place for place, name in enumerate(graph.names(*key))}
    for part in range(len(donor.graph.counts.get(entity_type, ()))):
        names = donor.graph.names(entity_type, part)
        targets = np.fromiter((places.get(name, -1) for name in names), np.int64, len(names))
        shared = np.flatnonzero(targets >= 0)
        if len(shared):
            source = donor.partition(entity_type, part)
            table.values[targets[shared]] = source.vectors[shared]
            for sums in read_sums(source):
                table.adagrad_sums[targets[shared]] = sums[shared]
            source.release()


def _by_relation(
    stored: Mapping[str, np.ndarray], graph: Graph, config: Mapping
) -> dict[object, np.ndarray]:
    """Views of the parameters, under keys that do not depend on the relations' order."""
    layout = RelationModels(config, len(graph.relations))
    views: dict[object, np.ndarray] = {}
    for index, relation in enumerate(graph.relations):
        for side in (LHS, RHS) if layout.is_reciprocal else (layout.side_of_one_set,):
            named = layout.parameters(stored, index, side)
            views |= {(relation, side, name): view for name, view in named.items()}
    return views

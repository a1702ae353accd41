"""An entity type's vectors in cells of similar ones, each in one piece of a file."""

import io
import math
import mmap
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from pbg_rs.inference.trained import Trained, group_by
from pbg_rs.models.arrays import unit_length
from pbg_rs.search.clusters import split_cluster
from pbg_rs.storage.checksums import StoredFile, refuse_if_overwritten
from pbg_rs.storage.files import writing

_RIM_SHARE = 0.3


class Cells:
    """They hold the stored vectors, and so serve every relation. Untrained entities are in none."""

    def __init__(self, layout: StoredFile, vectors: StoredFile) -> None:
        arrays = np.load(io.BytesIO(layout.read_bytes()))
        self.members: np.ndarray = arrays["members"]  # entity indexes, cell after cell
        self.sizes: np.ndarray = arrays["sizes"]
        self.centres: np.ndarray = arrays["centres"]
        self.spreads: np.ndarray = arrays["spreads"]
        stops = self.sizes.cumsum()
        self.spans = np.stack([stops - self.sizes, stops], axis=1)  # [cell]: in `members`
        with vectors.open() as file:
            self._mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            self._path, self._status = vectors.path, os.fstat(file.fileno())

    @property
    def vectors(self) -> np.ndarray:
        """Those of `members`."""
        refuse_if_overwritten(self._path, self._status)
        return np.frombuffer(self._mapping, np.float32).reshape(len(self.members), -1)

    def holding(self, entities: np.ndarray) -> np.ndarray:
        """The cell of each entity."""
        cell_of = np.zeros(self.members.max() + 1, np.int32)
        cell_of[self.members] = np.arange(len(self.sizes), dtype=np.int32).repeat(self.sizes)
        return cell_of[entities]


def write_cells(
    layout: Path, vectors: Path, trained: Trained, entity_type: str, cluster_of: np.ndarray
) -> Cells:
    """The vectors are first sorted by cluster, and then within each, so none is read at random."""
    untrained = trained.checkpoint.untrained.entities[entity_type]
    entities = np.delete(np.arange(len(cluster_of)), untrained)
    clusters, dimension = cluster_of[entities], trained.config["dimension"]
    members, centres, spreads = [], [], []
    with writing(vectors), vectors.open("w+b") as file:
        _write_by_cluster(file, trained, entity_type, entities, clusters)
        file.seek(0)
        mean_size = len(entities) / np.count_nonzero(np.bincount(clusters))
        for _, places in group_by(clusters):
            file.readinto(cluster := np.empty((len(places), dimension), np.float32))
            file.seek(-cluster.nbytes, os.SEEK_CUR)
            trained.require_finite(cluster)
            for cell in _cells_of(cluster, mean_size):
                file.write(own := cluster[cell])
                mean, length = own.mean(axis=0), np.linalg.norm(own) / math.sqrt(len(own))
                members.append(entities[places[cell]])
                # The mean of a scattered cell is short, and would score far worse than its members.
                centres.append(length * unit_length(mean))
                spreads.append(np.linalg.norm(own - mean) / math.sqrt(len(own)))
    sizes = [*map(len, members)]
    np.savez(layout, members=np.concatenate(members), sizes=sizes, centres=centres, spreads=spreads)
    return Cells(StoredFile(layout), StoredFile(vectors))


def _write_by_cluster(
    file: BinaryIO, trained: Trained, entity_type: str, entities: np.ndarray, clusters: np.ndarray
) -> None:
    sizes = np.bincount(clusters)
    next_rows = sizes.cumsum() - sizes
    for first, vectors in trained.checkpoint.stream(entity_type):
        inside = slice(*np.searchsorted(entities, [first, first + len(vectors)]))
        for cluster, places in group_by(clusters[inside]):
            file.seek(next_rows[cluster] * vectors[0].nbytes)
            file.write(vectors[entities[inside][places] - first].data)
            next_rows[cluster] += len(places)


def _cells_of(cluster: np.ndarray, mean_size: float) -> Iterator[np.ndarray]:
    """The rows of each. A part's core and its rim are a cell each: the core's centre tells well
    how its members score, and the rim holds most of the surprises."""
    for _, part in group_by(split_cluster(cluster, mean_size)):
        distances = np.linalg.norm(cluster[part] - cluster[part].mean(axis=0), axis=1)
        farthest_first = part[np.argsort(-distances, kind="stable")]
        yield from filter(len, np.split(farthest_first, [int(_RIM_SHARE * len(part))]))

"""An entity type's vectors in cells of similar ones, each in one piece of a file."""

import io
import math
import mmap
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pbg_rs.inference.trained import Trained, group_by
from pbg_rs.models.arrays import unit_length
from pbg_rs.search.clusters import split_cluster
from pbg_rs.storage.checksums import StoredFile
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
        self._file = vectors

    @property
    def vectors(self) -> np.ndarray:
        """Those of `members`."""
        if self._file.path.exists():  # a deleted file can no longer change
            self._file.verify()
        return np.frombuffer(self._mapping, np.float32).reshape(len(self.members), -1)


def write_cells(
    layout: Path, vectors: Path, trained: Trained, entity_type: str, cluster_of: np.ndarray
) -> Cells:
    members, centres, spreads = [], [], []
    with writing(vectors), vectors.open("wb") as file:
        for entities, own in _cells(trained, entity_type, cluster_of):
            file.write(own.data)
            mean, length = own.mean(axis=0), np.linalg.norm(own) / math.sqrt(len(own))
            members.append(entities)
            # The mean of a scattered cell is short, and would score far worse than its members.
            centres.append(length * unit_length(mean))
            spreads.append(np.linalg.norm(own - mean) / math.sqrt(len(own)))
    sizes = [*map(len, members)]
    np.savez(layout, members=np.concatenate(members), sizes=sizes, centres=centres, spreads=spreads)
    return Cells(StoredFile(layout), StoredFile(vectors))


def _cells(
    trained: Trained, entity_type: str, cluster_of: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The entities and vectors of each. A cluster's core and its rim are a cell each: the core's
    centre tells well how its members score, and the rim holds most of the surprises."""
    untrained = trained.checkpoint.untrained.entities[entity_type]
    entities = np.delete(np.arange(len(cluster_of)), untrained)
    mean_size = len(cluster_of) / (cluster_of.max() + 1)
    for _, places in group_by(cluster_of[entities]):
        vectors = trained.vectors(entity_type, entities[places], release=False)
        for _, part in group_by(split_cluster(vectors, mean_size)):
            distances = np.linalg.norm(vectors[part] - vectors[part].mean(axis=0), axis=1)
            farthest_first = part[np.argsort(-distances, kind="stable")]
            for cell in filter(len, np.split(farthest_first, [int(_RIM_SHARE * len(part))])):
                yield entities[places[cell]], vectors[cell]

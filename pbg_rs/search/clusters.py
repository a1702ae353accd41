"""Entities that lie close together, as k-means groups them."""

import io
import math
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from pbg_rs.errors import UserError, import_extra
from pbg_rs.inference.trained import Trained, group_by
from pbg_rs.models.arrays import unit_length
from pbg_rs.storage.checksums import StoredFile

_POINTS_PER_CELL = 40  # to train on; FAISS asks for at least 39
_POINTS_FOR_A_CENTRE = 1000
_SMALLEST_MEAN_CELL = 128  # below that, starting on a cell costs more than scoring it


class Clusters:
    """They are of the stored vectors, and so serve every relation."""

    def __init__(self, centres: np.ndarray, cell_of: np.ndarray) -> None:
        self.centres = centres  # [cell, dimension]
        self.cell_of = cell_of.astype(np.min_scalar_type(len(centres)), copy=False)  # [entity]

    @cached_property
    def members(self) -> list[np.ndarray]:
        found = dict(group_by(self.cell_of))
        return [found.get(cell, np.empty(0, np.int64)) for cell in range(len(self.centres))]

    @classmethod
    def find(cls, trained: Trained, entity_type: str) -> Clusters:
        """Partitions are streamed."""
        count = trained.graph.entity_count(entity_type)
        cells = min(2 * math.isqrt(count), count // _SMALLEST_MEAN_CELL)
        sample = np.random.default_rng(0).choice(count, cells * _POINTS_PER_CELL, replace=False)
        means = _faiss().Kmeans(trained.config["dimension"], cells, niter=10)
        means.train(trained.vectors(entity_type, sample))
        stream = trained.checkpoint.stream(entity_type)
        cell_of = np.concatenate([means.assign(vectors)[1] for _, vectors in stream])
        return cls._around(trained, entity_type, cell_of, cells)

    @classmethod
    def read(cls, file: StoredFile) -> Clusters:
        return cls(**np.load(io.BytesIO(file.read_bytes())))

    def write(self, path: Path) -> None:
        np.savez(path, centres=self.centres, cell_of=self.cell_of)

    @classmethod
    def read_version_1(cls, file: StoredFile, trained: Trained, entity_type: str) -> Clusters:
        """That was a FAISS inverted file, whose lists are cells too. It has no checksum."""
        faiss, cell_of = _faiss(), np.full(trained.graph.entity_count(entity_type), -1)
        damaged = UserError(f"{file.path} is damaged. {file.advice}")
        try:
            index = faiss.deserialize_index(np.frombuffer(file.read_bytes(), np.uint8))
            lists = index.invlists
            for cell in filter(lists.list_size, range(index.nlist)):
                cell_of[faiss.rev_swig_ptr(lists.get_ids(cell), lists.list_size(cell))] = cell
        except RuntimeError, IndexError:
            raise damaged from None
        if cell_of.min() < 0:
            raise damaged
        return cls._around(trained, entity_type, cell_of, index.nlist)

    @classmethod
    def _around(
        cls, trained: Trained, entity_type: str, cell_of: np.ndarray, cells: int
    ) -> Clusters:
        """A centre is its members' mean, made as long as they are. The mean of a scattered cell
        is short, and would score far worse than its best members do."""
        clusters = cls(np.zeros((cells, trained.config["dimension"]), np.float32), cell_of)
        for centre, members in zip(clusters.centres, clusters.members, strict=True):
            if len(members):
                some = trained.vectors(entity_type, members[:_POINTS_FOR_A_CENTRE], release=False)
                length = np.linalg.norm(some) / math.sqrt(len(some))
                centre[:] = length * unit_length(some.mean(axis=0))
        return clusters


def _faiss() -> Any:
    return import_extra("faiss", "search")

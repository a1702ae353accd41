"""Entities that lie close together, as k-means groups them."""

import math
from typing import Any, NamedTuple

import numpy as np

from pbg_rs.errors import import_extra
from pbg_rs.inference.trained import Trained, group_by
from pbg_rs.models.arrays import unit_length

_POINTS_PER_CELL = 40  # to train on; FAISS asks for at least 39
_POINTS_FOR_A_CENTRE = 1000
_SMALLEST_MEAN_CELL = 128  # below that, starting on a cell costs more than scoring it


class Clusters(NamedTuple):
    """They are of the stored vectors, and so serve every relation."""

    centres: np.ndarray  # [cell, dimension]
    cell_of: np.ndarray  # [entity]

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
    def from_version_1(cls, content: bytearray, trained: Trained, entity_type: str) -> Clusters:
        """That was a FAISS inverted file of projections, whose lists are cells as good as any."""
        faiss = _faiss()
        index = faiss.deserialize_index(np.frombuffer(content, np.uint8))
        lists, cell_of = index.invlists, np.empty(index.ntotal, np.uint32)
        for cell in filter(lists.list_size, range(index.nlist)):
            cell_of[faiss.rev_swig_ptr(lists.get_ids(cell), lists.list_size(cell))] = cell
        return cls._around(trained, entity_type, cell_of, index.nlist)

    @classmethod
    def _around(
        cls, trained: Trained, entity_type: str, cell_of: np.ndarray, cells: int
    ) -> Clusters:
        """A centre is its members' mean, made as long as they are. The mean of a scattered cell
        is short, and would score far worse than its best members do."""
        centres = np.zeros((cells, trained.config["dimension"]), np.float32)
        for cell, members in group_by(cell_of):
            vectors = trained.vectors(entity_type, members[:_POINTS_FOR_A_CENTRE], release=False)
            length = np.linalg.norm(vectors) / math.sqrt(len(vectors))
            centres[cell] = length * unit_length(vectors.mean(axis=0))
        return cls(centres, cell_of.astype(np.min_scalar_type(cells)))


def _faiss() -> Any:
    return import_extra("faiss", "search")

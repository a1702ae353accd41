"""A FAISS index of one relation's projected candidates, which proposes a shortlist for a query."""

import math
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pbg_rs.errors import UserError, import_extra
from pbg_rs.export.tables import entity_table
from pbg_rs.inference.scorer import Projected, Scorer
from pbg_rs.inference.trained import Trained
from pbg_rs.models.metrics import METRICS
from pbg_rs.storage.checksums import StoredFile

faiss = import_extra("faiss", "search")

_POINTS_PER_CELL = 40  # to train on; FAISS asks for at least 39
_POINTS_FOR_CODES = 10_000
_CODE_BITS = 4


class Effort(NamedTuple):
    probes: int  # cells searched
    shortlist: int  # candidates scored exactly
    sign: int = 1  # -1 where the best answers have the smallest dot products


class Shortlister:
    def __init__(self, index: Any) -> None:
        self._index = index

    @classmethod
    def build(cls, trained: Trained, scorer: Scorer, entity_type: str) -> Shortlister:
        """Inverted lists of 4-bit codes, one for each float. Partitions are streamed."""
        count = trained.graph.entity_count(entity_type)
        is_dot = scorer.model.metric is METRICS["dot"]

        def project(vectors: np.ndarray) -> np.ndarray:
            return _space(scorer, scorer.candidates(vectors))

        table = entity_table(trained, entity_type, project)
        cells = cell_count(count)
        sample = np.random.default_rng(0).choice(count, cells * _POINTS_PER_CELL, replace=False)
        points = project(trained.vectors(entity_type, sample))

        # L2 stands in for L1 and for KSR's score: it orders candidates nearly alike.
        metric = faiss.METRIC_INNER_PRODUCT if is_dot else faiss.METRIC_L2
        means = faiss.Kmeans(table.width, cells, niter=10, spherical=is_dot)
        means.train(points)
        index = faiss.IndexIVFPQFastScan(
            means.index, table.width, cells, table.width, _CODE_BITS, metric
        )
        index.by_residual = False  # residuals triple the time of a search, for no more recall
        index.pq.cp.min_points_per_centroid = 1
        index.train(points[:_POINTS_FOR_CODES])
        for vectors in table.vectors:
            index.add(vectors)
        return cls(index)

    @classmethod
    def read(cls, file: StoredFile) -> Shortlister:
        try:
            return cls(faiss.deserialize_index(np.frombuffer(file.read_bytes(), np.uint8)))
        except RuntimeError:
            raise UserError(f"{file.path} is damaged. {file.advice}") from None

    def write(self, path: Path) -> None:
        # FAISS's own writer only prints a failure to flush.
        path.write_bytes(faiss.serialize_index(self._index))

    def fits(self, scorer: Scorer, queries: Projected) -> bool:
        """pbg_rs 0.1.0 indexed only a part of KSR's projections."""
        return bool(self._index.d == _space(scorer, queries.take(slice(1))).shape[1])

    def propose(self, scorer: Scorer, queries: Projected, effort: Effort) -> np.ndarray:
        """[query, shortlist] of entity indexes; -1 where the cells hold too few."""
        if queries.offsets is not None:
            queries = Projected(queries.rows, np.ones_like(queries.offsets))
        points = effort.sign * _space(scorer, queries)
        parameters = faiss.SearchParametersIVF(nprobe=effort.probes)
        return self._index.search(points, effort.shortlist, params=parameters)[1]


def cell_count(candidates: int) -> int:
    return min(2 * math.isqrt(candidates), candidates // _POINTS_PER_CELL)


def _space(scorer: Scorer, projected: Projected) -> np.ndarray:
    """The vectors that FAISS compares. Only a dot product can take in a candidate's offset."""
    model, rows, offsets = scorer.model, projected.rows, projected.offsets
    if model.fused:  # its projections may have padding inside them
        return rows[:, : model.fused.metric.width + model.has_offset]
    width = len(model.project(scorer.parameters, scorer.side, np.ones(model.dimension)))
    vectors = rows[:, :width] if offsets is None else np.c_[rows[:, : width - 1], offsets]
    return vectors if model.metric is METRICS["dot"] else model.split_offset(vectors)[0]

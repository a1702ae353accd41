"""One relation's score, on NumPy arrays, in compiled code where the model has it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pbg_rs.kernels.fused import FusedModel
from pbg_rs.kernels.memory import aligned_rows
from pbg_rs.kernels.scoring import project_rows, score_rows, score_spans
from pbg_rs.kernels.simd.lanes import LANES
from pbg_rs.models.base import Model, Parameters
from pbg_rs.models.metrics import Metric
from pbg_rs.sides import RHS


class Projected(NamedTuple):
    """Projections, in the padded rows that kernels read."""

    rows: np.ndarray
    offsets: np.ndarray | None = None
    scorers: np.ndarray | None = None  # for a `JointScorer`: the place of each row's own

    def take(self, selection: slice | np.ndarray) -> Projected:
        return Projected._make(None if part is None else part[selection] for part in self)


class Scorer:
    """Scores candidates for one `side` of a relation against queries, which give the other."""

    def __init__(self, model: Model, parameters: Parameters, side: int) -> None:
        self.model, self.parameters = model, parameters
        self.side = RHS if model.reciprocal else side  # of the candidates, in the model's formula
        values = map(np.ravel, parameters.values() if model.fused else ())
        self._packed = np.concatenate([*values, [0]], dtype=np.float32, casting="unsafe")[None]

    def queries(self, entities: np.ndarray) -> Projected:
        return self._project(1 - self.side, entities)

    def candidates(self, entities: np.ndarray) -> Projected:
        return self._project(self.side, entities)

    def all_pairs(self, queries: Projected, candidates: Projected) -> np.ndarray:
        """[query, candidate]"""
        return self._score(queries, candidates, len(candidates.rows), step=0)

    def own_candidates(self, queries: Projected, candidates: Projected, each: int) -> np.ndarray:
        """[query, each], where every query has the next `each` candidates to itself."""
        return self._score(queries, candidates, each, step=each)

    def of_spans(self, queries: Projected, entities: np.ndarray, spans: np.ndarray) -> np.ndarray:
        """[query, place in its span], where `spans[query]` starts and stops some stored vectors.
        Spans are equal or disjoint, and none is empty."""
        scores = np.empty((len(spans), np.diff(spans).max()), np.float32)
        if fused := self.model.fused:
            arrays = queries.rows, _read_only(entities), spans, aligned_rows(2 * LANES, fused.width)
            score_spans(fused, self._packed, self._relations(queries), self.side, *arrays, scores)
            return scores
        for start, stop in np.unique(spans, axis=0):
            rows, own = spans[:, 0] == start, self.candidates(entities[start:stop])
            scores[rows, : stop - start] = self.all_pairs(queries.take(rows), own)
        return scores

    def as_defined(self, side: int, entities: np.ndarray) -> np.ndarray:
        """The model's own projections, with any offset last. The kernels' have another layout."""
        # BLAS rounds differently for each shape of block. In float64 that stays out of the result.
        precise = self.model.project(self.parameters, side, entities.astype(np.float64))
        return np.ascontiguousarray(precise, np.float32)

    def _relations(self, queries: Projected) -> np.ndarray:
        """Each query's row of the packed parameters."""
        return np.zeros(len(queries.rows), np.int64)

    @property
    def _has_fused_metric(self) -> bool:
        return self.model.metric is not None and self.model.metric.fused_class is not None

    def _project(self, side: int, entities: np.ndarray) -> Projected:
        if fused := self.model.fused:
            rows = aligned_rows(len(entities), fused.width, zeroed=False)
            project_rows(fused, self._packed, side, _read_only(entities), rows)
            return Projected(rows)
        projected = self.as_defined(side, entities)
        if not self._has_fused_metric:
            return Projected(projected)
        vectors, offsets = self.model.split_offset(projected)
        return Projected(_padded(vectors), offsets if self.model.has_offset else None)

    def _score(
        self, queries: Projected, candidates: Projected, count: int, step: int
    ) -> np.ndarray:
        model, scores = self.model, np.empty((len(queries.rows), count), np.float32)
        if model.fused:
            arrays = queries.rows, candidates.rows, step, scores
            score_rows(model.fused, self._packed, *arrays)
            return scores
        if not self._has_fused_metric:
            for q, query in enumerate(queries.rows):
                own = candidates.rows[q * step : q * step + count]
                sides = (query, own) if self.side else (own, query)
                scores[q] = model.compare(self.parameters, *sides)
            return scores

        assert model.metric is not None
        bare = _bare_model(model.metric, model.width - model.has_offset, 1)
        score_rows(bare, self._packed, queries.rows, candidates.rows, step, scores)
        offsets = 0
        if queries.offsets is not None and candidates.offsets is not None:
            offsets = queries.offsets[:, None] + candidates.offsets.reshape(-1, count)
        return np.ascontiguousarray(model.link(self.parameters, scores, offsets), np.float32)


class JointScorer(Scorer):
    """For the queries of several scorers of one fused model. It projects candidates a few at a
    time, as it scores them: with few queries to a relation, writing them out costs the most."""

    def __init__(self, scorers: Sequence[Scorer]) -> None:
        self.model, self.side = scorers[0].model, scorers[0].side
        self._packed = np.concatenate([scorer._packed for scorer in scorers])

    def candidates(self, entities: np.ndarray) -> Projected:
        return Projected(entities)

    def all_pairs(self, queries: Projected, candidates: Projected) -> np.ndarray:
        spans = np.full((len(queries.rows), 2), (0, len(candidates.rows)))
        return self.of_spans(queries, candidates.rows, spans)

    def _relations(self, queries: Projected) -> np.ndarray:
        assert queries.scorers is not None
        return queries.scorers


class MetricScorer(Scorer):
    """A bare metric between another scorer's exported vectors, as a vector store compares them."""

    def __init__(self, scorer: Scorer, metric: Metric, sign: int) -> None:
        super().__init__(scorer.model, scorer.parameters, scorer.side)
        self._bare = _bare_model(metric, self.model.width, sign)

    def _project(self, side: int, entities: np.ndarray) -> Projected:
        return Projected(_padded(self.as_defined(side, entities)))

    def all_pairs(self, queries: Projected, candidates: Projected) -> np.ndarray:
        scores = np.empty((len(queries.rows), len(candidates.rows)), np.float32)
        score_rows(self._bare, self._packed, queries.rows, candidates.rows, 0, scores)
        return scores


def _bare_model(metric: Metric, width: int, sign: int) -> FusedModel:
    """A model with no methods of its own scores the metric times its sign."""
    fused = metric.fused(width)
    assert fused is not None
    return FusedModel(width, width, 1, fused._replace(sign=np.float32(sign)), np.float32(0))


def _padded(vectors: np.ndarray) -> np.ndarray:
    rows = aligned_rows(*vectors.shape)
    rows[:, : vectors.shape[1]] = vectors
    return rows


def _read_only(entities: np.ndarray) -> np.ndarray:
    """One array type, so one compiled variant."""
    entities = np.ascontiguousarray(entities, np.float32).view()
    entities.flags.writeable = False
    return entities

"""Scoring pairs and blocks of projections, and counting the candidates that beat the truth.

Every score goes through the same additions in the same order, so equal vectors tie exactly,
whether they are scored as a pair or anywhere in a block.
"""

import inspect

import numpy as np

from pbg_rs.kernels.compiling import inlined, kernel, specialized_kernel
from pbg_rs.kernels.fused import FusedMetric, FusedModel
from pbg_rs.kernels.hashing import find
from pbg_rs.kernels.memory import padded
from pbg_rs.kernels.simd.lanes import LANES
from pbg_rs.kernels.simd.rows import TILE, Row, row, stack, store_tile, total

_CACHED_FLOATS = 7168  # of candidates, which stay in the first cache while the queries pass by


@inlined
def measure_pairs(
    metric: FusedMetric, left: Row, left_step: int, right: Row, step: int, count: int, out: Row
) -> None:
    """out[i] compares the i-th rows from `left` and `right` on. A step of 0 repeats a row."""
    for first in range(0, count, LANES):
        size = min(LANES, count - first)
        lefts = stack("each", following(left, first * left_step), left_step, size)
        rights = stack("each", following(right, first * step), step, size)
        out[first:][:size] = metric.measure(lefts, rights)


@inlined
def measure_block(
    metric: FusedMetric,
    queries: Row,
    candidates: Row,
    step: int,
    shape: tuple[int, int],
    out: Row,
    out_step: int,
) -> None:
    """out[q * out_step + c] compares query q with candidate c. Rows lie `step` floats apart."""
    height, width = shape
    cached = TILE * max(_CACHED_FLOATS // (TILE * step), 1)
    for start in range(0, width, cached):
        for q in range(0, height, TILE):
            rows = min(TILE, height - q)
            down = stack("down", following(queries, q * step), step, rows)
            for c in range(start, min(start + cached, width), TILE):
                columns = min(TILE, width - c)
                across = stack("across", following(candidates, c * step), step, columns)
                sums = metric.measure(down, across)
                store_tile(sums, out[q * out_step + c :], out_step, rows, columns)


@inlined
def link_pairs(
    model: FusedModel, relation: Row, query: Row, first: Row, measured: Row, scores: Row
) -> None:
    """Turn the metric's values for a query and the rows from `first` on into `scores`."""
    for i in range(len(scores)):
        candidate = following(first, i * padded(model.width))
        scores[i] = model.link(relation, query, candidate, measured[i])


@inlined
def following(first: Row, floats: int) -> Row:
    """The row as long as `first` that starts so many floats later."""
    return first[floats:][: len(first)]


@specialized_kernel
def project_rows(
    model: FusedModel, relation: np.ndarray, side: int, entities: np.ndarray, out: np.ndarray
) -> None:
    parameters = row("relations", relation, 0, model.parameters)
    for i in range(len(entities)):
        row("projected", out, i, padded(model.width))[model.width :] = 0
        entity = row("entities", entities, i, model.dimension)
        model.project(parameters, side, entity, row("projected", out, i, model.width))


@specialized_kernel
def score_rows(
    model: FusedModel,
    relation: np.ndarray,
    queries: np.ndarray,
    candidates: np.ndarray,
    step: int,
    out: np.ndarray,
) -> None:
    """out[q, c] scores query q with candidate q * step + c."""
    parameters, width = row("relations", relation, 0, model.parameters), padded(model.width)
    metric, count = model.metric, out.shape[1]
    tiled = 0 if step else len(queries) // TILE * TILE
    measure_block(
        metric,
        model.measured_part(row("projected", queries, 0, width)),
        model.measured_part(row("projected", candidates, 0, width)),
        width,
        (tiled, count),
        row("scores", out, 0, count),
        out.strides[0] // out.itemsize,
    )
    for q in range(len(queries)):
        query, first = (
            row("projected", queries, q, width),
            row("projected", candidates, q * step, width),
        )
        scores = row("scores", out, q, count)
        if q >= tiled:
            left, right = model.measured_part(query), model.measured_part(first)
            measure_pairs(metric, left, 0, right, width, count, scores)
        link_pairs(model, parameters, query, first, scores, scores)


# As kernels call them.
_project_rows, _score_rows = inspect.unwrap(project_rows), inspect.unwrap(score_rows)


@specialized_kernel
def score_spans(
    model: FusedModel,
    relations: np.ndarray,
    numbers: np.ndarray,
    side: int,
    queries: np.ndarray,
    entities: np.ndarray,
    spans: np.ndarray,
    projected: np.ndarray,
    out: np.ndarray,
) -> None:
    """out[q, c] scores query q with entity c of its span, under relation `numbers[q]`.

    As many entities as `projected` has rows are projected at a time, once for each run of queries
    that share their span and relation. They stay in the cache while the run passes by.
    """
    for column in range(0, out.shape[1], len(projected)):
        first = 0
        for stop in range(1, len(numbers) + 1):
            is_last = stop == len(numbers)
            if is_last or numbers[stop] != numbers[first] or spans[stop, 0] != spans[first, 0]:
                few = entities[spans[first, 0] : spans[first, 1]][column : column + len(projected)]
                if len(few):
                    relation = relations[numbers[first] :]
                    _project_rows(model, relation, side, few, projected)
                    scores = out[first:stop, column : column + len(few)]
                    _score_rows(model, relation, queries[first:stop], projected, 0, scores)
                first = stop


@kernel
def count_ahead(
    scores: np.ndarray,
    candidates: np.ndarray,
    rows: np.ndarray,
    truths: np.ndarray,
    true_scores: np.ndarray,
    known_spans: np.ndarray,
    known: np.ndarray,
    ahead: np.ndarray,
) -> None:
    """ahead[e] = (raw, filtered) halves: 2 for each better candidate, and 1 for each tie.

    Edge e's query has the scores in `rows[e]`. `candidates` ascend, and so do the query's answers,
    `known[start:stop]` by the edge's span.
    """
    for e, q in enumerate(rows):
        true_score, count = true_scores[e], len(candidates)
        # A block is small enough for this sum to be exact.
        halves = count + int(total(np.sign(row("scores", scores, q, count) - true_score)))
        own = _halves_of(truths[e], scores[q], candidates, true_score)
        answers = known[known_spans[e, 0] : known_spans[e, 1]]
        others = 0
        for i in range(find(answers, candidates[0]), find(answers, candidates[-1] + 1)):
            if answers[i] != truths[e]:
                others += _halves_of(answers[i], scores[q], candidates, true_score)
        ahead[e, 0], ahead[e, 1] = halves - own, halves - own - others


@inlined
def _halves_of(entity: int, scores: np.ndarray, candidates: np.ndarray, true_score: float) -> int:
    is_run = candidates[-1] - candidates[0] == len(candidates) - 1
    place = entity - candidates[0] if is_run else find(candidates, entity)
    if not 0 <= place < len(candidates) or candidates[place] != entity:
        return 0
    return int(scores[place] > true_score) + int(scores[place] >= true_score)

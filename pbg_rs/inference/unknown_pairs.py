"""A relation's unknown pairs: any of its heads with any of its tails, less its known edges."""

import math

import numpy as np

from pbg_rs.errors import UserError
from pbg_rs.inference.corruption import Corrupter
from pbg_rs.inference.known import known_answers
from pbg_rs.inference.trained import Trained, group_by
from pbg_rs.storage.edges import Edges

_MOST_PAIRS, _MOST_OF_A_RELATION = 2**25, 2**22
_STRATA = 200


def score_unknown_pairs(
    trained: Trained, relations: np.ndarray, side: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Some pairs' relations, their scores, and how many of all pairs each stands for.

    They come from a random block of each relation's pairs.
    """
    graph, rng = trained.graph, np.random.default_rng(0)
    folders = list(trained.checkpoint.edge_folders.values())
    seen = Corrupter(graph, folders, [])
    budget = min(_MOST_PAIRS // len(relations), _MOST_OF_A_RELATION)
    pieces, columns, pair_counts = [], {}, {}
    for relation in relations:
        (anchors, height), (others, width) = (seen.entities(relation, s) for s in (1 - side, side))
        anchors = rng.permutation(anchors)[: max(math.isqrt(budget), budget // len(others))]
        pieces.append(Edges(anchors, np.full(len(anchors), relation), anchors))
        columns[relation] = np.sort(rng.permutation(others)[: budget // len(anchors)])
        pair_counts[relation] = height * width
    queries = Edges.concatenate(pieces)
    known = known_answers(graph, folders, queries, side)

    found = []
    for relation, places in group_by(queries.rel):
        scorer, others = trained.scorer(relation, side), columns[relation]
        block = scorer.all_pairs(
            scorer.queries(trained.side_vectors(queries.take(places), 1 - side)),
            scorer.candidates(trained.vectors(graph.relations[relation].types[side], others)),
        )
        rows, answers = known.pairs(places)
        is_inside, is_unknown = np.isin(answers, others), np.ones(block.shape, bool)
        is_unknown[rows[is_inside], np.searchsorted(others, answers[is_inside])] = False
        kept, counts = _thinned(block[is_unknown])
        weights = counts * pair_counts[relation] / block.size
        found.append((np.full(len(kept), relation), kept, weights))
    numbers, scores, weights = map(np.concatenate, zip(*found, strict=True))
    if len(scores) == 0:
        raise UserError("Every head is joined to every tail, so no triple can serve as false.")
    return numbers, scores, weights


def _thinned(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each of the highest scores, which decide what is called true, and ever fewer of the lower
    ones; and how many each stands for."""
    cuts = np.unique(np.geomspace(1, len(scores) + 1, _STRATA).round().astype(int)) - 1
    return np.sort(scores)[::-1][(cuts[:-1] + cuts[1:]) // 2], np.diff(cuts)

"""Why a triple: the training edges that are most like it."""

import heapq
from pathlib import Path

import numpy as np

from pbg_rs.inference.answers import known_folders, require_k, scored_triples
from pbg_rs.inference.names import Names
from pbg_rs.inference.queries import trained_queries
from pbg_rs.inference.ranking import FILTERED, Ranker
from pbg_rs.inference.trained import Trained
from pbg_rs.models.arrays import unit_length
from pbg_rs.results import ScoredTriple
from pbg_rs.sides import LHS, RHS
from pbg_rs.storage.cardinality import distinct
from pbg_rs.storage.edges import Edges
from pbg_rs.storage.graph import Graph

_ROWS_AT_ONCE = 2**14


class SimilarEdge(ScoredTriple):
    similarity: float  # the cosine between the entity that differs and the triple's own


class Evidence(ScoredTriple):
    is_training_edge: bool
    head_rank: float  # among the heads that no training edge gives this relation and tail
    tail_rank: float
    similar_heads: list[SimilarEdge]
    similar_heads_total: int
    similar_tails: list[SimilarEdge]
    similar_tails_total: int
    between: list[ScoredTriple]


def evidence(trained: Trained, names: Names, parts: list[str], k: int) -> Evidence:
    """The scored triple, with the edges that differ from it in just one part."""
    require_k(k)
    _, triple = trained_queries(trained, names, (parts[:1], parts[1:2], parts[2:]), None)
    triple = triple.take(slice(1))  # a config may list the same relation twice
    graph, folders = trained.graph, known_folders(trained, "train", "do without an explanation")
    edges = _edges_around(graph, folders, triple)
    is_alike = [edges.entities(side) == triple.entities(side) for side in (LHS, RHS)]
    has_relation = edges.rel == triple.rel
    is_itself = has_relation & is_alike[LHS] & is_alike[RHS]
    (found,) = scored_triples(trained, names, triple)
    found["is_training_edge"] = bool(is_itself.any())
    ranks = Ranker(graph, triple, folders).ranks(trained)[FILTERED]
    found["head_rank"], found["tail_rank"] = ranks[:, 0].tolist()

    for side, key in ((LHS, "similar_heads"), (RHS, "similar_tails")):
        others = distinct(edges.entities(side)[has_relation & is_alike[1 - side] & ~is_itself])
        found[key] = _most_similar(trained, names, triple, side, others, k)
        found[f"{key}_total"] = len(others)

    types, own_types = graph.type_ids[:, edges.rel], graph.type_ids[:, triple.rel]
    forwards = is_alike[LHS] & is_alike[RHS] & (types == own_types).all(axis=0)
    backwards = (edges.lhs == triple.rhs) & (edges.rhs == triple.lhs)
    backwards &= (types == own_types[::-1]).all(axis=0)
    between = np.unique(np.stack(edges.take((forwards | backwards) & ~is_itself)), axis=1)
    joining = scored_triples(trained, names, Edges(*between))
    found["between"] = sorted(joining, key=lambda edge: (edge["relation"], edge["head"]))
    return found


def _edges_around(graph: Graph, folders: list[Path], triple: Edges) -> Edges:
    """The training edges at the triple's ends, and some others. Few buckets can hold them."""
    head, tail = triple.lhs[0], triple.rhs[0]
    homes = []  # [end, side]: the bucket rows or columns in which that end can stand
    for kind, index in zip(graph.relations[triple.rel[0]].types, (head, tail), strict=True):
        part = graph.partition_of(kind, index)
        homes.append(
            [{b for b in graph.buckets if graph.partition_in(b, s, kind) == part} for s in (0, 1)]
        )
    buckets = homes[LHS][LHS] | homes[RHS][RHS] | (homes[LHS][RHS] & homes[RHS][LHS])
    pieces = []
    for edges in graph.stream_pieces(folders, sorted(buckets)):
        lhs, _, rhs = edges
        is_near = (lhs == head) | (rhs == tail) | ((lhs == tail) & (rhs == head))
        pieces.append(edges.take(np.flatnonzero(is_near)))
    return Edges.concatenate(pieces)


def _most_similar(
    trained: Trained, names: Names, triple: Edges, side: int, others: np.ndarray, k: int
) -> list[SimilarEdge]:
    """The triple with each of the k `others` on `side` that are most like its own entity."""
    kind = trained.graph.relations[triple.rel[0]].types[side]
    own = unit_length(trained.vectors(kind, triple.entities(side)))[0]
    blocks = np.split(others, range(_ROWS_AT_ONCE, len(others), _ROWS_AT_ONCE))
    cosines = np.concatenate(
        [np.vecdot(unit_length(trained.vectors(kind, b)), own) for b in blocks]
    )
    (best,) = np.nonzero(cosines >= np.sort(cosines)[-k:].min(initial=np.inf))
    edges = triple.take(np.zeros(len(best), np.int64))
    edges.entities(side)[:] = others[best]
    rows = scored_triples(trained, names, edges)
    for row, cosine in zip(rows, cosines[best].tolist(), strict=True):
        row["similarity"] = cosine
    return heapq.nsmallest(k, rows, lambda row: (-row["similarity"], row["head"], row["tail"]))

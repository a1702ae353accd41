"""Queries like those that a relation really gets, to measure an approximate search on."""

from typing import NamedTuple

import numpy as np

from pbg_rs.inference.names import ASKED
from pbg_rs.inference.predict import Predictor
from pbg_rs.inference.top import Found, TopK, places_in_runs
from pbg_rs.inference.trained import Trained
from pbg_rs.sides import RHS
from pbg_rs.storage.edges import ENTITY_BITS, Edges

_QUERIES_OF_A_KIND = 500
_STANDARD_ERRORS = 3  # not two, since the luckiest of many searches is kept


class Recall(NamedTuple):
    mean: float
    assured: float  # some standard errors lower, so that other queries reach it too


class Trial:
    """Half the queries are the ends of random edges, so that busy entities come often. The others
    are drawn evenly from the entities that have an edge. A search must serve both kinds."""

    def __init__(
        self, predictor: Predictor, relation: int, side: int, degrees: list[np.ndarray]
    ) -> None:
        self.side = side
        given = np.concatenate(_kinds_of_queries(degrees[1 - side]))
        given, self._drawn = np.unique(given, return_inverse=True)
        asked, relations = np.full_like(given, ASKED), np.full_like(given, relation)
        ends = (given, asked) if side == RHS else (asked, given)
        self.queries = Edges(ends[0], relations, ends[1])
        top = self.answered_by(predictor)
        self.excluded, self.exact = top.excluded, top.best()

    def answered_by(self, predictor: Predictor) -> TopK:
        return predictor.top_k(np.arange(self.queries.size), self.queries, self.side)

    def places_in(self, found: Found) -> np.ndarray:
        """For each exact answer, its place among those found for its query; else infinity."""
        keys = _keys(self.exact), _keys(found)
        _, exact, theirs = np.intersect1d(*keys, assume_unique=True, return_indices=True)
        places = np.full(len(self.exact.queries), np.inf)
        places[exact] = places_in_runs(found.queries)[theirs]
        return places

    def recall(self, is_found: np.ndarray) -> Recall:
        """The share of the exact answers that were found, for the kind that fares worse."""
        queries, size, is_missed = self.exact.queries, self.queries.size, ~is_found
        wanted = np.maximum(np.bincount(queries, minlength=size), 1)
        shares = (1 - np.bincount(queries, is_missed, size) / wanted)[self._drawn].reshape(2, -1)
        means, errors = shares.mean(axis=1), shares.std(axis=1) / np.sqrt(_QUERIES_OF_A_KIND)
        return Recall(float(means.min()), float((means - _STANDARD_ERRORS * errors).min()))


def _keys(found: Found) -> np.ndarray:
    return found.queries << ENTITY_BITS | found.entities


def count_degrees(trained: Trained, relation: int) -> list[np.ndarray]:
    """By side, how many of the relation's training edges each entity has."""
    graph = trained.graph
    folders = filter(graph.has_edges_in, trained.checkpoint.training_folders)
    degrees = [np.zeros(graph.entity_count(t), np.int32) for t in graph.relations[relation].types]
    for edges in graph.stream_pieces(folders, graph.buckets):
        for side, own in enumerate(degrees):
            np.add.at(own, edges.entities(side)[edges.rel == relation], np.int32(1))
    return degrees


def _kinds_of_queries(degrees: np.ndarray) -> list[np.ndarray]:
    rng, (linked,) = np.random.default_rng(0), np.nonzero(degrees)
    by_entity = rng.choice(linked, min(len(linked), _QUERIES_OF_A_KIND), replace=False)
    # Any entities make up the number, if those with an edge are few.
    others = rng.integers(len(degrees), size=_QUERIES_OF_A_KIND - len(by_entity))
    by_entity = np.concatenate([by_entity, others])
    if not len(linked):
        return [by_entity, by_entity]
    return [rng.choice(linked, _QUERIES_OF_A_KIND, p=degrees[linked] / degrees.sum()), by_entity]

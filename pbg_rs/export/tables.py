"""The tables that an export holds."""

import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from pbg_rs.export.formats import NamedVectors
from pbg_rs.inference.trained import Trained, runs
from pbg_rs.models.base import Model
from pbg_rs.sides import LHS, RHS

_ROWS_AT_ONCE = 2**15


def entity_table(
    trained: Trained, entity_type: str, transform: Callable[[np.ndarray], np.ndarray] = np.asarray
) -> NamedVectors:
    graph = trained.graph

    def vectors() -> Iterator[np.ndarray]:
        for _, partition in trained.checkpoint.stream(entity_type):
            for batch in runs(partition, _ROWS_AT_ONCE):
                trained.require_finite(batch)
                yield transform(batch)

    def names() -> Iterator[list[str]]:
        remaining = graph.stream_names(entity_type)
        for _, partition in trained.checkpoint.stream(entity_type):
            yield from runs(list(itertools.islice(remaining, len(partition))), _ROWS_AT_ONCE)

    width = transform(np.ones((1, trained.config["dimension"]), np.float32)).shape[1]
    return NamedVectors(graph.entity_count(entity_type), width, names(), vectors(), entity_type)


def projected_tables(
    trained: Trained, relation: int, side: int, metric: str
) -> dict[str, NamedVectors]:
    """Every entity as a candidate for `side` of a relation, and as a query for it."""
    scorer, types = trained.scorer(relation, side), trained.graph.relations[relation].types
    candidates = entity_table(trained, types[side], partial(scorer.as_defined, scorer.side))
    queries = entity_table(trained, types[1 - side], partial(scorer.as_defined, 1 - scorer.side))
    return {"candidates": candidates._replace(metric=metric), "queries": queries}


def parameter_prefixes(model: Model) -> dict[int, str]:
    """By the side that is ranked. A reciprocal model's two sets are named as in PBG."""
    return {RHS: "lhs_", LHS: "rhs_"} if model.reciprocal else {RHS: ""}


def parameter_tables(trained: Trained) -> Iterator[tuple[str, tuple[int, ...], NamedVectors]]:
    """Each parameter's name and shape, and its flattened value for every relation.

    It is zero for a relation whose operator has no such parameter.
    """
    names = [relation.name for relation in trained.graph.relations]
    for side, prefix in parameter_prefixes(trained.model).items():
        by_relation = [trained.scorer(relation, side).parameters for relation in range(len(names))]
        shapes = {key: np.shape(value) for held in by_relation for key, value in held.items()}
        for key, shape in shapes.items():
            absent, width = np.zeros(shape, np.float32), math.prod(shape)
            rows = np.array([held.get(key, absent) for held in by_relation]).reshape(-1, width)
            yield prefix + key, shape, NamedVectors(len(names), width, iter([names]), iter([rows]))

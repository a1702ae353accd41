"""A checkpoint as a model: its relations' scorers, and the scores of given triples."""

import itertools
import os
from collections.abc import Container, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from pbg_rs.errors import UserError
from pbg_rs.inference.known import KnownEdges
from pbg_rs.inference.scorer import Scorer
from pbg_rs.machine import usable_cores
from pbg_rs.models import MODELS, stock
from pbg_rs.models.base import Model
from pbg_rs.models.metrics import METRICS
from pbg_rs.models.relations import RelationModels
from pbg_rs.sides import RHS
from pbg_rs.storage.checkpoint import Checkpoint, model_file
from pbg_rs.storage.edges import Edges

_EDGES_AT_ONCE = 2**16
_EDGES_IN_CACHE = 2**12
_MOST_THREADS = 4  # each holds the vectors of _EDGES_AT_ONCE edges


class Trained:
    def __init__(
        self, source: Checkpoint | str | os.PathLike[str], version: int | None = None
    ) -> None:
        self.checkpoint = source if isinstance(source, Checkpoint) else Checkpoint(source, version)
        self.config, self.graph = self.checkpoint.config, self.checkpoint.graph
        self.known = KnownEdges(self.graph)
        file = model_file(self.checkpoint.folder, self.checkpoint.version)
        for values in self.checkpoint.parameters.values():
            self.require_finite(values, file.name)

    def require_finite(self, values: np.ndarray, what: str = "an embedding") -> None:
        # The sum of squares takes one pass and no temporary array, but it may overflow.
        if not (np.isfinite(np.vdot(values, values)) or np.isfinite(values).all()):
            raise UserError(
                f"{self.checkpoint.folder}: {what} has values that are not finite (NaN or "
                "infinity), so the model's scores mean nothing. Train again with a lower lr."
            )

    @cached_property
    def layout(self) -> RelationModels:
        return relation_models(self.config, len(self.graph.relations), self.checkpoint.folder)

    @property
    def model(self) -> Model:
        """The first relation's. Only PBG's own operators may differ from relation to relation."""
        return self.layout.model(0)

    def scorer(self, relation: int, side: int) -> Scorer:
        """For ranking the entities on `side` of a relation."""
        parameters = self.layout.parameters(self.checkpoint.parameters, relation, side)
        return Scorer(self.layout.model(relation), parameters, side)

    def vectors(self, entity_type: str, indexes: np.ndarray, release: bool = True) -> np.ndarray:
        vectors = self.checkpoint.vectors(entity_type, indexes, release)
        self.require_finite(vectors)
        return vectors

    def named_vectors(self, wanted: Container[str]) -> tuple[list[str], np.ndarray]:
        """The wanted names that the graph has, sorted, and their embeddings."""
        names, pieces = [], []
        for entity_type, part in self.graph.partitions:
            held = self.graph.names(entity_type, part)
            places = np.flatnonzero([name in wanted for name in held])
            names += [held[place] for place in places]
            pieces.append(self.vectors(entity_type, self.graph.offsets[entity_type][part] + places))
        order = sorted(range(len(names)), key=names.__getitem__)
        return [names[place] for place in order], np.concatenate(pieces)[order]

    def side_vectors(self, edges: Edges, side: int, release: bool = True) -> np.ndarray:
        """The embedding of each edge's entity on one side."""
        types, indexes = list(self.graph.counts), edges.entities(side)
        type_ids = self.graph.type_ids[side][edges.rel]
        if edges.size and (type_ids == type_ids[0]).all():  # which spares a copy
            return self.vectors(types[type_ids[0]], indexes, release)
        vectors = np.empty((edges.size, self.config["dimension"]), np.float32)
        for type_id, rows in group_by(type_ids):
            vectors[rows] = self.vectors(types[type_id], indexes[rows], release)
        return vectors

    def score_edges(self, edges: Edges, side: int = RHS) -> np.ndarray:
        """Each triple's score. `side` matters only if the model is reciprocal."""
        scores = np.empty(edges.size, np.float32)
        # Partitions are unmapped after each piece, which then should be large.
        release = len(self.graph.partitions) > len(self.graph.counts)

        def score(places: np.ndarray) -> None:
            part = edges.take(places)
            anchors, targets = (self.side_vectors(part, s, release) for s in (1 - side, side))
            for relation, rows in group_by(part.rel):
                scorer, run = self.scorer(relation, side), slice(rows[0], rows[-1] + 1)
                pairs = scorer.queries(anchors[run]), scorer.candidates(targets[run])
                scores[places[run]] = scorer.own_candidates(*pairs, each=1)[:, 0]

        order = stable_order(edges.rel)
        with ThreadPoolExecutor(min(usable_cores(), _MOST_THREADS)) as pool:
            list(pool.map(score, runs(order, _EDGES_AT_ONCE if release else _EDGES_IN_CACHE)))
        self.require_finite(scores, "a score")
        return scores


def relation_models(config: Mapping[str, Any], count: int, folder: Path) -> RelationModels:
    operators = {relation["operator"] for relation in config["relations"]}
    unknown = operators - {*MODELS, *stock.OPERATORS}
    unknown |= {config.get("comparator", "dot")} - {*METRICS, *stock.Stock.comparators}
    if unknown:
        raise UserError(
            f"{folder} uses the operator or comparator {min(unknown)!r}, which pbg_rs does not "
            "know. If it is a model of your own, import its module first and use pbg_rs.load."
        )
    if any(entity.get("featurized") for entity in config["entities"].values()):
        raise UserError(f"{folder} has featurized entities, which have no names.")
    return RelationModels(config, count)


def runs[Items: (np.ndarray, list)](items: Items, size: int) -> list[Items]:
    """Consecutive slices of that size, or of one item if it is smaller."""
    size = max(size, 1)
    return [items[start : start + size] for start in range(0, len(items), size)]


def stable_order(keys: np.ndarray) -> np.ndarray:
    """NumPy sorts keys of up to 16 bits by radix, ten times as fast."""
    narrowest = np.result_type(*map(np.min_scalar_type, (keys.min(initial=0), keys.max(initial=0))))
    return np.argsort(keys.astype(narrowest), kind="stable")


def group_by(keys: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each distinct key, in ascending order, with the places where it occurs."""
    if len(keys) < 2:  # a single query comes here several times
        yield from ((key, np.zeros(1, np.intp)) for key in keys.tolist())
        return
    order = stable_order(keys)
    ordered = keys[order]
    starts = (np.flatnonzero(ordered[1:] != ordered[:-1]) + 1).tolist()
    for start, stop in itertools.pairwise([0, *starts, len(keys)]):
        yield int(ordered[start]), order[start:stop]

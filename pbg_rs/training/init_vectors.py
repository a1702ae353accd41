"""The vectors that `init_vectors` gives, matched to the graph's entities by name."""

import logging
from collections import Counter
from pathlib import Path

import numpy as np

from pbg_rs.errors import UserError
from pbg_rs.inference.names import Names, TypedName
from pbg_rs.storage.graph import Graph
from pbg_rs.training.tables import Key

logger = logging.getLogger("pbg_rs")


class InitVectors:
    def __init__(self, path: Path, graph: Graph, dimension: int) -> None:
        from pbg_rs.ingest.vectors import read_vectors  # few runs need to pay for importing Arrow

        texts, types, self._values = read_vectors(path, dimension)
        if types is not None:
            texts = [TypedName(f"{kind}:{name}") for kind, name in zip(types, texts, strict=True)]
        found = Names(graph).find(texts)
        self._rows = np.flatnonzero([bool(found.get(text)) for text in texts])
        if not len(self._rows):
            raise UserError(f"None of the names in {path} is in the graph. It begins: {texts[:3]}")
        for text in (text for text in texts if len(set(found.get(text, ()))) > 1):
            raise UserError(f"{path}: several entity types have a {text!r}. Write TYPE:NAME.")
        entities = [found[texts[row]][0] for row in self._rows]
        for entity, count in Counter(entities).most_common(1):
            if count > 1:
                raise UserError(f"{path} has {count} vectors for {entity.name!r}. Keep one.")
        self._graph, self._types = graph, np.array([entity.type for entity in entities])
        self._indexes = np.array([entity.number for entity in entities])
        counts = f"{len(entities):,}", f"{graph.entity_total:,}", f"{len(texts) - len(entities):,}"
        logger.info(
            "%s has vectors for %s of the %s entities, and for %s other names.", path, *counts
        )

    @property
    def indexes(self) -> dict[str, np.ndarray]:
        return {kind: self._indexes[self._types == kind] for kind in self._graph.counts}

    def places(self, key: Key) -> np.ndarray:
        """In a partition, of the entities that have a vector."""
        return self._indexes[self._are_in(key)] - self._graph.offsets[key[0]][key[1]]

    def values(self, key: Key) -> np.ndarray:
        return self._values[self._rows[self._are_in(key)]]

    def _are_in(self, key: Key) -> np.ndarray:
        first, stop = self._graph.offsets[key[0]][key[1] : key[1] + 2]
        return (self._types == key[0]) & (self._indexes >= first) & (self._indexes < stop)

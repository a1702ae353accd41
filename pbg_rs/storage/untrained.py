"""The entities and relations that no training edge names. Their parameters are noise."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pbg_rs.sides import LHS, RHS
from pbg_rs.storage.edges import Edges
from pbg_rs.storage.graph import Graph


class Untrained(NamedTuple):
    """Ascending indexes."""

    entities: dict[str, np.ndarray]  # by type, in the graph's order
    relations: np.ndarray

    @classmethod
    def nothing(cls, graph: Graph) -> Untrained:
        none = np.empty(0, np.int64)
        return cls(dict.fromkeys(graph.counts, none), none)

    @classmethod
    def find(cls, graph: Graph, folders: Sequence[Path]) -> Untrained:
        """Those that the folders' edges lack."""
        firsts = graph.type_starts
        entities, relations = np.ones(firsts[-1], bool), np.ones(len(graph.relations), bool)
        for edges in graph.stream_pieces(folders, graph.buckets):
            relations[edges.rel] = False
            for side in (LHS, RHS):
                first = firsts[graph.type_ids[side]][edges.rel] if len(firsts) > 2 else 0
                entities[first + edges.entities(side)] = False
        by_type = map(np.flatnonzero, np.split(entities, firsts[1:-1]))
        return cls(dict(zip(graph.counts, by_type, strict=True)), np.flatnonzero(relations))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], graph: Graph) -> Untrained:
        return cls({name: arrays[f"entities/{name}"] for name in graph.counts}, arrays["relations"])

    def arrays(self) -> dict[str, np.ndarray]:
        entities = {f"entities/{name}": indexes for name, indexes in self.entities.items()}
        return {**entities, "relations": self.relations}

    @property
    def total(self) -> int:
        return sum(map(len, self.arrays().values()))

    def among(self, graph: Graph, edges: Edges) -> np.ndarray:
        """[head, relation or tail; edge]: whether it is untrained."""
        found = np.zeros((3, edges.size), bool)
        found[1] = np.isin(edges.rel, self.relations)
        for side, marks in ((LHS, found[0]), (RHS, found[2])):
            type_ids = graph.type_ids[side][edges.rel]
            for type_id, indexes in enumerate(self.entities.values()):
                if len(indexes):
                    marks |= (type_ids == type_id) & np.isin(edges.entities(side), indexes)
        return found

    def less_inherited(self, graph: Graph, donor: Graph, theirs: Untrained) -> Untrained:
        """Without the names that start from what a model of the `donor` graph has learned."""
        entities = dict(self.entities)
        for name in graph.counts.keys() & donor.counts.keys():
            indexes = set(self.entities[name].tolist())
            ours = {n: i for i, n in enumerate(graph.stream_names(name)) if i in indexes}
            noise = set(theirs.entities[name].tolist())
            inherited = [
                ours[n]
                for i, n in enumerate(donor.stream_names(name))
                if n in ours and i not in noise
            ]
            entities[name] = np.setdiff1d(self.entities[name], np.array(inherited, np.int64))
        learned = set(donor.relations) - {donor.relations[r] for r in theirs.relations}
        is_new = np.array([graph.relations[r] not in learned for r in self.relations], bool)
        return Untrained(entities, self.relations[is_new])

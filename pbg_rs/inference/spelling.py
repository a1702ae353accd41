"""Numbered entities and relations as columns of names, types and labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pbg_rs.inference.names import Names
from pbg_rs.inference.trained import group_by
from pbg_rs.sides import LHS, RHS
from pbg_rs.storage.edges import ENTITY_BITS, ENTITY_MASK, Edges


class Spelling:
    """Its columns are lists. Those of `ArrowSpelling` are Arrow arrays."""

    def __init__(self, names: Names) -> None:
        self.names, self.graph = names, names.graph
        self._is_labelled = bool(names.labels or names.relation_labels)

    def entities(self, type_ids: np.ndarray, indexes: np.ndarray) -> dict[str, Any]:
        """`entity`; `type` if the graph has several; `label` if there are labels."""
        columns = {"entity": self._entity_names(type_ids, indexes)}
        if len(self.graph.counts) > 1:
            columns["type"] = self.choices(list(self.graph.counts), type_ids)
        if self._is_labelled:
            columns["label"] = self._labels(type_ids, indexes)
        return columns

    def relations(self, numbers: np.ndarray) -> dict[str, Any]:
        names = [relation.name for relation in self.graph.relations]
        columns = {"relation": self.choices(names, numbers)}
        if self._is_labelled:
            columns["label"] = self.choices([*map(self.names.relation_labels.of, names)], numbers)
        return columns

    def part(self, edges: Edges, part: int) -> dict[str, Any]:
        """The columns of the heads (0), relations (1) or tails (2)."""
        if part == 1:
            return self.relations(edges.rel)
        side = RHS if part else LHS
        return self.entities(self.graph.type_ids[side][edges.rel], edges.entities(side))

    def triples(self, edges: Edges) -> dict[str, Any]:
        """`head`, `relation` and `tail`, and then any types and labels, as in `head_label`."""
        names: dict[str, Any] = {}
        others: dict[str, Any] = {}
        for part, role in enumerate(("head", "relation", "tail")):
            (_, names[role]), *rest = self.part(edges, part).items()
            others |= {f"{role}_{key}": column for key, column in rest}
        return names | others

    def choices(self, options: Sequence[Any], codes: np.ndarray) -> Any:
        return [options[code] for code in codes.tolist()]

    def _entity_names(self, type_ids: np.ndarray, indexes: np.ndarray) -> Any:
        names, types = np.empty(len(indexes), object), list(self.graph.counts)
        for type_id, rows in group_by(type_ids):
            names[rows] = self.names.of(types[type_id], indexes[rows])
        return names.tolist()

    def _labels(self, type_ids: np.ndarray, indexes: np.ndarray) -> Any:
        keys, codes = np.unique(type_ids << ENTITY_BITS | indexes, return_inverse=True)
        type_ids, types = keys >> ENTITY_BITS, list(self.graph.counts)
        names = Spelling._entity_names(self, type_ids, keys & ENTITY_MASK)
        kinds = Spelling.choices(self, types, type_ids)
        return self.choices([*map(self.names.labels.of, names, kinds, strict=True)], codes)

"""New entities without retraining."""

import copy
from typing import Self

from pbg_rs.api.base import File, Opened
from pbg_rs.errors import UserError
from pbg_rs.inference.answers import ROLES
from pbg_rs.inference.predict import search_exactly


class Growing(Opened):
    def with_entities(self, edges: File, *, seed: int = 0) -> Self:
        """The same model, with vectors for the entities that some new edges introduce.

        Nothing that was trained moves, and nothing is written. The edges count as known triples.

        Args:
            edges: A table of heads, relations and tails. The model must have the relations.
            seed: Seeds the negatives of the fit.
        """
        from pbg_rs.growing.newcomers import grow

        if self._search is not search_exactly:
            raise UserError("An index lacks the new entities. Use either it or new edges.")
        only, *others = {relation.name for relation in self._trained.graph.relations}
        optional = ["label"] if others else ["relation", "label"]
        table = self._read(edges, [*ROLES, "label"], optional=optional)
        if "label" in table and not all(table["label"]):
            place = table.place(table["label"].index(False))
            raise UserError(f"{place}: New edges must all be true. Take out those labelled false.")
        relations = table.columns.get("relation", [only] * len(table))
        columns = self._with_types(table, table["head"], relations, table["tail"])
        grown = copy.copy(self)
        grown._trained, grown._names = grow(self._trained, self._names, columns, table.place, seed)
        return grown

"""New entities without retraining."""

import copy
import math
from typing import Any, Self

from pbg_rs.api.arguments import as_triples, is_source
from pbg_rs.api.base import Opened
from pbg_rs.api.scoring import Triples
from pbg_rs.errors import UserError
from pbg_rs.inference.names import Column, Place
from pbg_rs.inference.predict import search_exactly


class Growing(Opened):
    def with_entities(self, edges: Triples, *, seed: int = 0) -> Self:
        """The same model, with vectors for the entities that some new edges introduce.

        Nothing that was trained moves, and nothing is written. The edges count as known triples.

        Args:
            edges: A file, a frame, or a list of (head, relation, tail), of the model's relations.
            seed: Seeds the negatives of the fit.
        """
        from pbg_rs.growing.newcomers import grow

        if self._search is not search_exactly:
            raise UserError("An index lacks the new entities. Use either it or new edges.")
        columns, place = self._read_new_edges(edges)
        grown = copy.copy(self)
        grown._trained, grown._names = grow(self._trained, self._names, columns, place, seed)
        return grown

    def _read_new_edges(self, source: Any) -> tuple[tuple[Column, ...], Place]:
        if not is_source(source):
            return as_triples(source), "edges[{}]".format
        [rows] = self._stream_triple_rows(source, math.inf)
        if "label" in rows and not all(rows["label"]):
            place = rows.place(rows["label"].index(False))
            raise UserError(f"{place}: New edges must all be true. Take out those labelled false.")
        return self._with_types(rows, rows["head"], rows["relation"], rows["tail"]), rows.place

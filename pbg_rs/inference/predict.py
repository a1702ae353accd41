"""Completing triples: the best heads, tails or relations."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pbg_rs.errors import UserError
from pbg_rs.inference.answers import Answer, add_labels, entity_answers, require_k
from pbg_rs.inference.blocks import BLOCK_FLOATS, scan
from pbg_rs.inference.known import are_edges, known_answers
from pbg_rs.inference.names import ASKED, Column, Names, Place
from pbg_rs.inference.queries import trained_queries
from pbg_rs.inference.top import Excluded, Found, TopK
from pbg_rs.inference.trained import Trained, group_by
from pbg_rs.sides import LHS, RHS
from pbg_rs.storage.edges import Edges

# Finds the candidates for `side` of the queries that may be among the best.
Search = Callable[[Trained, Edges, int, TopK], Iterable[Found]]


def search_exactly(
    trained: Trained, queries: Edges, side: int, top: TopK, block_floats: int = BLOCK_FLOATS
) -> Iterable[Found]:
    return scan(trained, queries, side, top.contenders, block_floats=block_floats)


@dataclass(frozen=True)
class Predictor:
    trained: Trained
    names: Names
    k: int = 10
    include_known: bool = False
    include_self: bool = False

    def __post_init__(self) -> None:
        require_k(self.k)

    def predict(
        self,
        heads: Column,
        relations: Column,
        tails: Column,
        place: Place | None = None,
        search: Search = search_exactly,
    ) -> list[list[Answer]]:
        """For each row, the best values of the one part that is None."""
        for row, parts in enumerate(zip(heads, relations, tails, strict=True)):
            if parts.count(None) != 1:
                raise UserError(
                    f"{f'{place(row)}: ' if place else ''}A query gives two of head, relation and "
                    f"tail, and leaves out the one to predict. This gives {3 - parts.count(None)}."
                )
        rows, queries = trained_queries(self.trained, self.names, (heads, relations, tails), place)
        answers: dict[int, list[Answer]] = {}
        for side in (LHS, RHS):
            if (chosen := queries.entities(side) == ASKED).any():
                top = self.top_k(rows[chosen], queries.take(chosen), side, search)
                answers |= entity_answers(self.names, top)
        if (chosen := (queries.lhs != ASKED) & (queries.rhs != ASKED)).any():
            answers |= self._relations(rows[chosen], queries.take(chosen))
        return [answers.get(row, []) for row in range(len(heads))]

    def top_k(self, rows: np.ndarray, queries: Edges, side: int, search: Search) -> TopK:
        """The best entities for `side` of the queries, of which each row may have several."""
        top = TopK(self.names, self.k, rows, self.excluded(queries, side))
        top.add(search(self.trained, queries, side, top))
        return top

    def excluded(self, queries: Edges, side: int) -> Excluded:
        type_ids = self.trained.graph.type_ids[:, queries.rel]
        may_meet_itself = (type_ids[LHS] == type_ids[RHS]) & (not self.include_self)
        own = np.where(may_meet_itself, queries.entities(1 - side), -1)
        known = known_answers(self.trained.graph, self._known_folders(), queries, side)
        return Excluded(self.trained.checkpoint.untrained, type_ids[side], own, known)

    def _relations(self, rows: np.ndarray, triples: Edges) -> dict[int, list[Answer]]:
        relations, scores = self.trained.graph.relations, self.trained.score_edges(triples)
        scores[are_edges(self.trained.graph, self._known_folders(), triples)] = -np.inf
        alphabetical = np.argsort(np.argsort(np.array([r.name for r in relations], object)))
        answers = {}
        for row, places in group_by(rows):
            best = places[np.lexsort((alphabetical[triples.rel[places]], -scores[places]))]
            answers[row] = [
                {"relation": relations[triples.rel[i]].name, "score": scores[i].item()}
                for i in best[: self.k]
                if scores[i] > -np.inf
            ]
            add_labels(self.names, answers[row], relation="label")
        return answers

    def _known_folders(self) -> list[Path]:
        folders = [] if self.include_known else list(self.trained.checkpoint.edge_folders.values())
        for folder in folders:
            if not self.trained.graph.has_edges_in(folder):
                raise UserError(
                    f"Known triples cannot be left out, because their folder {folder} is missing. "
                    "Put it back, or predict with --include-known."
                )
        return folders

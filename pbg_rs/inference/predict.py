"""Completing triples: the best heads, tails or relations."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pbg_rs.errors import UserError
from pbg_rs.inference.answers import ROLES, Facts, answer_records, known_folders, require_k
from pbg_rs.inference.blocks import BLOCK_FLOATS, scan
from pbg_rs.inference.known import are_edges
from pbg_rs.inference.names import ASKED, Column, Names, Place, Skipped
from pbg_rs.inference.queries import batches, trained_queries
from pbg_rs.inference.spelling import Spelling
from pbg_rs.inference.top import Excluded, Found, TopK, places_in_runs
from pbg_rs.inference.trained import Trained, group_by
from pbg_rs.sides import LHS, RHS
from pbg_rs.storage.edges import Edges

# Finds the candidates for `side` of the queries that may be among the best.
Search = Callable[[Trained, Edges, int, TopK], Iterable[Found]]


def search_exactly(
    trained: Trained, queries: Edges, side: int, top: TopK, block_floats: int = BLOCK_FLOATS
) -> Iterable[Found]:
    return scan(trained, queries, side, top.contenders, top.among, block_floats)


class Predictions(NamedTuple):
    """The completed triples of a batch: row after row, best first."""

    size: int  # of the batch
    rows: np.ndarray
    parts: np.ndarray  # the one that was predicted, as its place in ROLES
    triples: Edges
    facts: dict[str, np.ndarray]

    def lists(self, spelling: Spelling) -> list[list[Any]]:
        """Each row's answers."""
        lists: list[list[Any]] = [[] for _ in range(self.size)]
        for part, places in group_by(self.parts):
            facts = {key: values[places] for key, values in self.facts.items()}
            answers = answer_records(spelling.part(self.triples.take(places), part), facts)
            for row, answer in zip(self.rows[places].tolist(), answers, strict=True):
                lists[row].append(answer)
        return lists

    def columns(self, spelling: Spelling) -> dict[str, Any]:
        ranks = {"predicted": spelling.choices(ROLES, self.parts)}
        ranks["rank"] = places_in_runs(self.rows) + 1
        return spelling.triples(self.triples) | ranks | self.facts


@dataclass(frozen=True)
class Predictor:
    trained: Trained
    names: Names
    k: int = 10
    exclude: str | None = None
    include_self: bool = False
    among: Mapping[str, np.ndarray] | None = None  # by type, the candidates' ascending indexes
    search: Search = search_exactly
    facts: Facts | None = None
    skipped: Skipped | None = None

    def __post_init__(self) -> None:
        require_k(self.k)

    def predict(
        self, heads: Column, relations: Column, tails: Column, place: Place | None = None
    ) -> Iterator[Predictions]:
        """Batch after batch, the best values of the one part of each row that is None."""
        for row, parts in enumerate(zip(heads, relations, tails, strict=True)):
            if parts.count(None) != 1:
                raise UserError(
                    f"{f'{place(row)}: ' if place else ''}A query gives two of head, relation and "
                    f"tail, and leaves out the one to predict. This gives {3 - parts.count(None)}."
                )
        graph = self.trained.graph
        if None in relations and self.among is not None:
            raise UserError("--among lists entities, so it cannot be used to predict a relation.")
        widest = max(min(self.k, graph.entity_total), len(graph.relations) * (None in relations))
        for rows, placed in batches(len(heads), widest, place):
            yield self._predict((heads[rows], relations[rows], tails[rows]), placed)

    def _predict(self, columns: tuple[Column, Column, Column], place: Place | None) -> Predictions:
        rows, queries = trained_queries(self.trained, self.names, columns, place, self.skipped)
        parts = np.select([queries.lhs == ASKED, queries.rhs == ASKED], [0, 2], 1)
        pieces = []
        # With no query at all, the scores of no triples still give the facts their types.
        for part, chosen in [*group_by(parts)] or [(1, rows)]:
            side = RHS if part else LHS
            best = self._relations if part == 1 else functools.partial(self._entities, side=side)
            its_rows, triples, scores = best(rows[chosen], queries.take(chosen))
            facts = (self.facts or Facts(self.trained)).of(triples, scores, side)
            pieces.append([its_rows, np.full_like(its_rows, part), *triples, *facts.values()])
        joined = [*map(np.concatenate, zip(*pieces, strict=True))]
        order = np.argsort(joined[0], kind="stable")
        rows, parts, lhs, rel, rhs, *values = (column[order] for column in joined)
        facts = dict(zip(facts, values, strict=True))
        return Predictions(len(columns[0]), rows, parts, Edges(lhs, rel, rhs), facts)

    def _entities(
        self, rows: np.ndarray, queries: Edges, side: int
    ) -> tuple[np.ndarray, Edges, np.ndarray]:
        found = self.top_k(rows, queries, side).best()
        triples = queries.take(found.queries)
        triples.entities(side)[:] = found.entities
        return rows[found.queries], triples, found.scores

    def top_k(self, rows: np.ndarray, queries: Edges, side: int) -> TopK:
        """The best entities for `side` of the queries, of which each row may have several."""
        graph = self.trained.graph
        type_ids = graph.type_ids[:, queries.rel]
        if self.among is not None:
            sizes = np.array([*map(len, self.among.values())])[type_ids[side]]
            for query in np.flatnonzero(np.bincount(rows, sizes)[rows] == 0)[:1]:
                name, types = graph.relations[queries.rel[query]]
                raise UserError(
                    f"The {ROLES[2 * side]}s of {name!r} have the type {types[side]}, and no name "
                    "in --among does."
                )
        may_meet_itself = (type_ids[LHS] == type_ids[RHS]) & (not self.include_self)
        own = np.where(may_meet_itself, queries.entities(1 - side), -1)
        known = self.trained.known.answers(self._known_folders(), queries, side)
        excluded = Excluded(self.trained.checkpoint.untrained, type_ids[side], own, known)
        top = TopK(self.names, self.k, rows, excluded, self.among)
        top.add(self.search(self.trained, queries, side, top))
        return top

    def _relations(self, rows: np.ndarray, triples: Edges) -> tuple[np.ndarray, Edges, np.ndarray]:
        is_new = ~are_edges(self.trained.graph, self._known_folders(), triples)
        rows, triples = rows[is_new], triples.take(is_new)
        names = np.array([relation.name for relation in self.trained.graph.relations], object)
        scores, alphabetical = self.trained.score_edges(triples), np.argsort(np.argsort(names))
        order = np.lexsort((alphabetical[triples.rel], -scores, rows))
        best = order[places_in_runs(rows[order]) < self.k]
        return rows[best], triples.take(best), scores[best]

    def _known_folders(self) -> list[Path]:
        return known_folders(self.trained, self.exclude, "predict with --include-known")

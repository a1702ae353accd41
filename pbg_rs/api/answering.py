"""Completing triples, exactly or through an index."""

import copy
import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack, overload

import numpy as np

from pbg_rs.api.arguments import as_names, is_one, is_source
from pbg_rs.api.base import Opened, list_skipped
from pbg_rs.errors import UserError
from pbg_rs.inference.answers import ROLES, records
from pbg_rs.inference.names import Column, Skipped
from pbg_rs.inference.predict import Predictions, Predictor
from pbg_rs.inference.queries import QUERIES_AT_ONCE, shortlist, trained_relations
from pbg_rs.inference.spelling import Spelling
from pbg_rs.results import Answer, File, Name, PredictOptions, QueryAnswers, Source, Written
from pbg_rs.sides import LHS, RHS

if TYPE_CHECKING:
    import pyarrow as pa

type One = Name | None
type OneOrMany = One | Iterable[One]

logger = logging.getLogger(__name__)


class Answering(Opened):
    @overload
    def predict(
        self, head: One = ..., relation: One = ..., tail: One = ..., **_: Unpack[PredictOptions]
    ) -> list[Answer]: ...

    @overload
    def predict(
        self,
        head: OneOrMany = ...,
        relation: OneOrMany = ...,
        tail: OneOrMany = ...,
        **_: Unpack[PredictOptions],
    ) -> list[list[Answer]]: ...

    def predict(
        self,
        head: OneOrMany = None,
        relation: OneOrMany = None,
        tail: OneOrMany = None,
        **options: Unpack[PredictOptions],
    ) -> list[Any]:
        """The best values of the one part of a triple that is left out, best first.

        Given lists or columns of names, it returns a list of answers for each query. A single
        name then serves all queries, and None in a list leaves that part out.

        Args:
            head: The head, or many.
            relation: The relation, or many.
            tail: The tail, or many.
            k: How many answers to give. The default is 10.
            among: The only candidates: names, or a file or frame of them.
            exclude: The known triples to leave out: `all` (the default), `train` or `none`.
            include_known: The same as `exclude="none"`.
            include_self: Let the query's entity be its own answer.
            mark_known: Add `known`: whether any split of the graph holds the triple.
            probabilities: Add `probability`, calibrated on the valid split.
            base_rate: The share of the candidates that you expect to be true. It implies
                `probabilities`.
            skip_unknown: Pass over names that the model does not know, and list them in a
                warning. Their queries get no answers.
        """
        predictor, spelling = self._predictor(**options), Spelling(self._names)
        batches = predictor.predict(*_broadcast(head, relation, tail))
        answers = [own for batch in batches for own in batch.lists(spelling)]
        list_skipped(predictor.skipped)
        return answers[0] if all(map(is_one, (head, relation, tail))) else answers

    def predict_file(
        self, file: Source, *, relation: One = None, **options: Unpack[PredictOptions]
    ) -> list[QueryAnswers]:
        """Each query of a file or a frame, with its answers.

        Args:
            file: Heads, relations and tails. The part to predict is `?`, empty or absent.
            relation: That of all queries. The file then lists only their heads, or their tails if
                it is headed `tail`.
            options: As for `predict`.
        """
        predictor, spelling, rows = self._predictor(**options), Spelling(self._names), []
        for queries, batches in self._predict_file(predictor, file, relation):
            answers = [own for batch in batches for own in batch.lists(spelling)]
            rows += records(queries | {"answers": answers})
        list_skipped(predictor.skipped)
        return rows

    def predict_table(
        self,
        head: OneOrMany = None,
        relation: OneOrMany = None,
        tail: OneOrMany = None,
        *,
        queries: Source | None = None,
        out: File | None = None,
        overwrite: bool = False,
        **options: Unpack[PredictOptions],
    ) -> "pa.Table | Written":
        """`predict` in bulk: an Arrow table with a row for each answer.

        Its columns are the completed triple, any types and labels, the part that was `predicted`,
        the answer's `rank` from 1, its `score`, and any `probability` and `known`.

        Args:
            head: The head, or many.
            relation: The relation, or many.
            tail: The tail, or many.
            queries: In place of heads and tails, a file or a frame as for `predict_file`.
            out: A .parquet, .csv or .tsv file to stream the table to. A summary is returned.
            overwrite: Replace `out` if it exists.
            options: As for `predict`.
        """
        if queries is not None and not (head is tail is None and is_one(relation)):
            raise UserError("Beside queries, give no head or tail, and at most one relation.")
        if hasattr(head, "columns") and relation is tail is None:
            raise UserError("Give a table of queries by keyword: predict_table(queries=table).")
        predictor = self._predictor(**options)
        if queries is None:
            batches = predictor.predict(*_broadcast(head, relation, tail))
        else:
            pieces = self._predict_file(predictor, queries, relation)
            batches = (b for _, some in pieces for b in some)
        return self._table(
            lambda spelling: (batch.columns(spelling) for batch in batches),
            out,
            overwrite,
            predictor.skipped,
        )

    def all_heads(self, relation: Name) -> "pa.Table":
        """Queries for `predict_table` or `predict_file`: one for each head, to get its tails.

        Args:
            relation: Every trained entity of a type that can be its head is asked about.
        """
        return self._queries_from(LHS, relation)

    def all_tails(self, relation: Name) -> "pa.Table":
        """Queries for `predict_table` or `predict_file`: one for each tail, to get its heads.

        Args:
            relation: Every trained entity of a type that can be its tail is asked about.
        """
        return self._queries_from(RHS, relation)

    def with_index(self, folder: File) -> Self:
        """The same model, whose predictions go through an index.

        Args:
            folder: What `build_index` wrote for this model.
        """
        from pbg_rs.search.index import Index

        indexed = copy.copy(self)
        indexed._search = Index(Path(folder), self._trained).search
        return indexed

    def build_index(
        self,
        out: File,
        relations: str | Sequence[str],
        *,
        sides: Sequence[str] = ("tail",),
        k: int = 10,
        recall: float = 0.95,
        overwrite: bool = False,
    ) -> dict[str, Any]:
        """Write an index for `with_index`, and return its manifest.

        Args:
            out: A new folder for it.
            relations: The relations to index.
            sides: What will be predicted: `head`, `tail` or both.
            k: The most answers that a query will ask for.
            recall: The share of the exact best k that the index must find.
            overwrite: Replace an earlier index in `out`.
        """
        from pbg_rs.search.building import build_index

        predictor = Predictor(self._trained, self._names, k)
        return build_index(predictor, Path(out), as_names(relations), sides, recall, overwrite)

    def _predictor(
        self,
        k: int = 10,
        among: Any = None,
        exclude: str | None = None,
        include_known: bool = False,
        include_self: bool = False,
        skip_unknown: bool = False,
        **facts: Any,
    ) -> Predictor:
        if include_known and exclude not in (None, "none"):
            raise UserError(f"--include-known contradicts --exclude {exclude}. Leave one out.")
        if not (exclude or include_known or self._trained.checkpoint.has_edges):
            logger.warning("The export has no edges, so known triples are not left out.")
        skipped = Skipped() if skip_unknown else None
        if is_source(among):
            columns = self._columns if len(self._columns) == 1 else ()
            rows = self._read(among, ["entity"], columns, shares_flags=True)
            among = shortlist(self._names, rows["entity"], rows.place, skipped)
        elif among is not None:
            among = shortlist(self._names, as_names(among), None, skipped)
        return Predictor(
            self._trained,
            self._names,
            k,
            "none" if include_known else exclude,
            include_self,
            among,
            self._search,
            self._facts(**facts),
            skipped,
        )

    def _predict_file(
        self, predictor: Predictor, file: Source, relation: Any
    ) -> Iterator[tuple[dict[str, Any], Iterator[Predictions]]]:
        """Piece by piece, the queries as they were given, and their batches of answers."""
        reading: dict[str, Any] = {"roles": ROLES, "optional": ["relation", "head", "tail"]}
        if relation is not None:
            reading = {"roles": ["entity"]}
        if predictor.among is not None:  # then a single column is the shortlist's
            reading |= {"shares_flags": True, "columns": None if self._columns[1:] else ()}
        for rows in self._stream(file, rows_at_once=QUERIES_AT_ONCE, **reading):
            columns = rows.columns
            if relation is not None:
                columns = {rows.end: rows["entity"], "relation": as_names(relation) * len(rows)}
            given = [columns.get(role, [""] * len(rows)) for role in ROLES]
            # Where a part is empty, that is the open one, and "?" is a name like any other.
            marks = ["" if "" in row else "?" for row in zip(*given, strict=True)]
            queries = [
                [None if text == mark else text for text, mark in zip(own, marks, strict=True)]
                for own in given
            ]
            batches = predictor.predict(*self._with_types(rows, *queries), rows.place)
            yield dict(zip(ROLES, queries, strict=True)), batches

    def _queries_from(self, side: int, relation: Name) -> "pa.Table":
        import pyarrow as pa

        from pbg_rs.inference.arrow import ArrowSpelling

        graph, untrained = self._trained.graph, self._trained.checkpoint.untrained.entities
        numbers = trained_relations(self._trained, self._names, str(relation))
        spelling, role, tables = ArrowSpelling(self._names), ROLES[2 * side], []
        for type_id in np.unique(graph.type_ids[side][numbers]):
            kind = list(graph.counts)[type_id]
            indexes = np.delete(np.arange(graph.entity_count(kind)), untrained[kind])
            names = spelling.entities(np.full_like(indexes, type_id), indexes)["entity"]
            same = {"relation": graph.relations[numbers[0]].name, f"{role}_type": kind}
            columns = {key: pa.repeat(text, len(names)) for key, text in same.items()}
            tables.append(pa.table({role: names, **columns}).sort_by(role))
        return pa.concat_tables(tables)


def _broadcast(
    head: OneOrMany, relation: OneOrMany, tail: OneOrMany
) -> tuple[Column, Column, Column]:
    """Columns of equal length, in which a single name is repeated."""
    given = [(is_one(part), as_names(part, may_be_none=True)) for part in (head, relation, tail)]
    lengths = {len(names) for is_single, names in given if not is_single} or {1}
    if len(lengths) > 1:
        raise UserError(f"The lists of names must be equally long, not {sorted(lengths)}.")
    heads, relations, tails = (names * max(lengths) if one else names for one, names in given)
    return heads, relations, tails

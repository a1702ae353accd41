"""Predictions, scores, neighbours, indexes and exports."""

import copy
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self, TypeAlias

from pbg_rs.api.base import File, Opened
from pbg_rs.errors import UserError
from pbg_rs.inference.answers import ROLES, Answer, scored_triples
from pbg_rs.inference.names import Column
from pbg_rs.inference.predict import Predictor
from pbg_rs.inference.similar import similar

OneOrMany: TypeAlias = str | Iterable[str | None] | None


class Answering(Opened):
    def with_index(self, folder: File) -> Self:
        """The same model, whose `predict` goes through an index that `build_index` wrote."""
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
        """Write a FAISS index that finds that share of the best k, and return its manifest."""
        from pbg_rs.search.building import build_index

        predictor = Predictor(self._trained, self._names, k)
        listed = [relations] if isinstance(relations, str) else relations
        return build_index(predictor, Path(out), listed, sides, recall, overwrite)

    def predict(
        self,
        head: OneOrMany = None,
        relation: OneOrMany = None,
        tail: OneOrMany = None,
        *,
        k: int = 10,
        include_known: bool = False,
        include_self: bool = False,
    ) -> list[Any]:
        """The best k values of the part that is left out, as `{"entity", "score"}`, best first.

        Given lists of names, in which None leaves a part out, it returns a list for each query.
        """
        predictor = Predictor(self._trained, self._names, k, include_known, include_self)
        heads, relations, tails = _broadcast(head, relation, tail)
        answers = predictor.predict(heads, relations, tails, search=self._search)
        return answers[0] if all(map(_is_one, (head, relation, tail))) else answers

    def predict_file(
        self, file: File, *, k: int = 10, include_known: bool = False, include_self: bool = False
    ) -> list[Answer]:
        """`{"head", "relation", "tail", "answers"}` for each row. A ? or an empty end is asked."""
        table = self._read(file, ROLES, optional=["relation", "head", "tail"])
        rows = zip(*(table.columns.get(role, [""] * len(table)) for role in ROLES), strict=True)
        queries = [[None if field in ("", "?") else field for field in row] for row in rows]
        predictor = Predictor(self._trained, self._names, k, include_known, include_self)
        typed = self._with_types(table, *_columns(queries))
        answers = predictor.predict(*typed, place=table.place, search=self._search)
        return [
            {**dict(zip(ROLES, query, strict=True)), "answers": its_answers}
            for query, its_answers in zip(queries, answers, strict=True)
        ]

    def score(self, triples: File | Iterable[Sequence[str]]) -> list[Answer]:
        """`{"head", "relation", "tail", "score"}` for each triple of a file or a list, in order.

        If a part is in no training edge, the score is noise, and `"untrained"` lists the part.
        """
        if isinstance(triples, str | os.PathLike):
            _, edges = self._read_triples(triples)
        else:
            listed = [tuple(triple) for triple in triples]
            if any([isinstance(name, str) for name in triple] != [True] * 3 for triple in listed):
                raise UserError("score takes a file, or a list of (head, relation, tail) names.")
            edges = self._names.edges(*_columns(listed))
        return scored_triples(self._trained, self._names, edges)

    def similar(
        self, entity: str | Iterable[str], *, k: int = 10, metric: str = "cos"
    ) -> list[Any]:
        """The k closest entities of the same type; given a list of names, a list for each."""
        (texts,) = _broadcast(entity)
        answers = similar(self._trained, self._names, list(map(str, texts)), k, metric)
        return answers[0] if _is_one(entity) else answers

    def similar_file(self, file: File, *, k: int = 10, metric: str = "cos") -> list[Answer]:
        """`{"entity", "answers"}` for each name in a file."""
        table = self._read(file, ["entity"])
        answers = similar(self._trained, self._names, table["entity"], k, metric, table.place)
        return [{"entity": e, "answers": a} for e, a in zip(table["entity"], answers, strict=True)]

    def export(
        self,
        out: File,
        format: str = "parquet",
        *,
        relation: str | None = None,
        side: str = "tail",
        overwrite: bool = False,
    ) -> dict[str, Any]:
        """Write a folder of parquet, npy, tsv, word2vec or faiss files, and return its manifest.

        With `relation`, they hold the candidates for its `side`, and the queries, as projected.
        """
        from pbg_rs.export.exporter import export

        return export(self._trained, self._names, Path(out), format, relation, side, overwrite)


def _is_one(value: object) -> bool:
    return isinstance(value, str) or not isinstance(value, Iterable)


def _broadcast(*arguments: Any) -> list[Column]:
    """Columns of equal length, in which a single name is repeated."""
    lists = {at: list(value) for at, value in enumerate(arguments) if not _is_one(value)}
    lengths = {len(values) for values in lists.values()} or {1}
    if len(lengths) > 1:
        raise UserError(f"The lists of names must be equally long, not {sorted(lengths)}.")
    columns = [lists.get(at, [value] * max(lengths)) for at, value in enumerate(arguments)]
    for name in (name for column in columns for name in column):
        if not isinstance(name, str | None):
            raise UserError(f"Names are text, and {name!r} is not. Convert it with str().")
    return list(columns)


def _columns(rows: Sequence[Sequence[str | None]]) -> tuple[Column, Column, Column]:
    return [row[0] for row in rows], [row[1] for row in rows], [row[2] for row in rows]

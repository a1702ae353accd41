"""What `pbg_rs.load` returns: the commands' verbs on one object."""

import copy
import os
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from pbg_rs.errors import UserError
from pbg_rs.inference.answers import ROLES, Answer, scored_triples
from pbg_rs.inference.evaluation import evaluate
from pbg_rs.inference.names import Column, Names, TypedName
from pbg_rs.inference.predict import Predictor, Search, search_exactly
from pbg_rs.inference.similar import similar
from pbg_rs.inference.trained import Trained
from pbg_rs.storage.edges import Edges

if TYPE_CHECKING:
    from pbg_rs.inference.interpretation import Interpreter
    from pbg_rs.ingest.tables import FileRows

File: TypeAlias = str | os.PathLike[str]
OneOrMany: TypeAlias = str | Iterable[str | None] | None


class Embeddings:
    """A trained checkpoint. It keeps the version and the graph that it opened."""

    def __init__(self, checkpoint: str | os.PathLike[str]) -> None:
        self._trained = Trained(checkpoint)
        self._columns: Sequence[str | int] = ()
        self._reading: dict[str, Any] = {}
        self._search: Search = search_exactly

    @cached_property
    def _names(self) -> Names:
        return Names(self._trained.graph)

    def with_reading(
        self, columns: Sequence[str | int] | None = None, **options: Any
    ) -> "Embeddings":
        """The same model, told how to read files: `encoding`, `separator`, `header`, `quotes`,
        `comments`, `trim` and `skip` as for import, and the `columns` of any file but labels."""
        told = copy.copy(self)
        told._columns, told._reading = columns or (), options
        return told

    def with_labels(
        self, *sources: File | Mapping[str, str], columns: Sequence[str | int] = ()
    ) -> "Embeddings":
        """The same model, with readable labels for its entities and relations.

        Each source is a mapping, or a file with a name and any number of labels on each row, or in
        the two `columns`. Queries may then use the labels, and answers carry the first.
        """

        def pairs_of(source: File | Mapping[str, str]) -> list[tuple[str, str]]:
            if isinstance(source, Mapping):
                return list(source.items())
            table = self._read(source, ["entity", "text"], columns, ragged=True, shares_flags=True)
            if not self._names.among(table["entity"]):
                advice = " If the names come second, give --columns 2,1."
                raise UserError(
                    f"{source}: no row names an entity or a relation of the graph, and then its "
                    f"label.{advice if self._names.among(table['text']) else ''}"
                )
            return list(zip(table["entity"], table["text"], strict=True))

        labelled = copy.copy(self)
        labelled._names = self._names.with_labels(map(pairs_of, sources))
        return labelled

    def with_index(self, folder: File) -> "Embeddings":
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

    def evaluate(
        self,
        split: str = "test",
        *,
        also_known: Sequence[str] = (),
        sample: int | None = None,
        candidates: int | None = None,
        seed: int = 0,
    ) -> dict[str, Any]:
        """Link-prediction metrics, as `pbg-rs eval --json` prints them."""
        return evaluate(
            self._trained,
            split,
            also_known=also_known,
            sample=sample,
            candidates=candidates,
            seed=seed,
        )

    def classify(
        self, valid: File | None = None, test: File | None = None, *, seed: int = 0
    ) -> dict[str, Any]:
        """Triple classification on the graph's splits, or on files of triples labelled 1 or -1.

        Where there are no false triples, they are made by Socher's rule from `seed`.
        """
        from pbg_rs.inference.classification import Labelled, classify

        def read(file: File) -> Labelled:
            table, edges = self._read_triples(file)
            return Labelled.of(edges, table.columns.get("label"))

        given = {"valid": valid, "test": test}
        return classify(self._trained, {s: read(f) for s, f in given.items() if f}, seed)

    def report(
        self,
        out: File,
        split: str | None = None,
        *,
        also_known: Sequence[str] = (),
        sample: int | None = None,
        candidates: int | None = None,
        seed: int = 0,
        overwrite: bool = False,
    ) -> dict[str, Any]:
        """Write one self-contained HTML page about the checkpoint, and return its figures.

        It ranks `split`, by default test or else valid. `overwrite` lets it replace a file that is
        not a report.
        """
        from pbg_rs.report.findings import Scope
        from pbg_rs.report.reporter import write_report

        scope = Scope(split, also_known, sample, candidates, seed)
        return write_report(self._trained, Path(out), scope, overwrite)

    def explain(
        self, entity: str | None = None, *, texts: File | None = None, k: int = 5
    ) -> list[dict[str, Any]]:
        """KSR: an entity's category in each feature, or else every category, with its k typical
        entities, and its k typical words if there is a file of entity `texts`."""
        return self._interpreter(texts).explain(entity, k)

    def find(self, query: str, *, texts: File, k: int = 10) -> list[Answer]:
        """KSR: the entities whose categories best fit a query's words."""
        return self._interpreter(texts).find(query, k)

    def classify_entities(self, types: File, *, seed: int = 0) -> dict[str, Any]:
        """How well the embeddings predict entities' types, from a file of entities and types."""
        from pbg_rs.inference.entity_types import classify_entities

        table = self._read(types, ["entity", "types"], ragged=True)
        return classify_entities(self._trained, table["entity"], table["types"], seed)

    def _interpreter(self, texts: File | None) -> "Interpreter":
        from pbg_rs.inference.interpretation import Interpreter

        table = self._read(texts, ["entity", "text"]) if texts else None
        pairs = zip(table["entity"], table["text"], strict=True) if table else ()
        return Interpreter(self._trained, self._names, pairs)

    def _read_triples(self, file: File) -> tuple["FileRows", Edges]:
        """For a graph of one relation, an edge list will do."""
        only, *others = {relation.name for relation in self._trained.graph.relations}
        optional = ["label"] if others else ["relation", "label"]
        table = self._read(file, [*ROLES, "label"], optional=optional)
        relations = table.columns.get("relation", [only] * len(table))
        columns = self._with_types(table, table["head"], relations, table["tail"])
        return table, self._names.edges(*columns, table.place)

    def _with_types(
        self, table: "FileRows", heads: Column, relations: Column, tails: Column
    ) -> tuple[Column, Column, Column]:
        def typed(names: Column, role: str) -> Column:
            if role not in table or self._trained.graph.dynamic:
                return names
            pairs = zip(table[role], names, strict=True)
            return [TypedName(f"{kind}:{name}") if kind and name else name for kind, name in pairs]

        return typed(heads, "head_type"), relations, typed(tails, "tail_type")

    def _read(
        self,
        file: File,
        roles: Sequence[str],
        columns: Sequence[str | int] | None = None,
        **schema: Any,
    ) -> "FileRows":
        # This brings in Arrow, which one query can do without.
        from pbg_rs.ingest.tables import read_table

        columns = self._columns if columns is None else columns
        schema.setdefault("shares_flags", bool(self._names.labels or self._names.relation_labels))
        return read_table(
            file, roles, columns=columns, find_names=self._names.among, **schema, **self._reading
        )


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

"""What every verb starts from: the opened model, its names, and the reading of users' files."""

import copy
import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, TypeAlias

from pbg_rs.errors import UserError
from pbg_rs.inference.answers import ROLES
from pbg_rs.inference.names import Column, Names, TypedName
from pbg_rs.inference.predict import Search, search_exactly
from pbg_rs.inference.trained import Trained
from pbg_rs.storage.edges import Edges

if TYPE_CHECKING:
    from pbg_rs.ingest.tables import FileRows

File: TypeAlias = str | os.PathLike[str]


class Opened:
    def __init__(self, checkpoint: str | os.PathLike[str]) -> None:
        self._trained = Trained(checkpoint)
        self._columns: Sequence[str | int] = ()
        self._reading: dict[str, Any] = {}
        self._search: Search = search_exactly

    @cached_property
    def _names(self) -> Names:
        return Names(self._trained.graph)

    def with_reading(self, columns: Sequence[str | int] | None = None, **options: Any) -> Self:
        """The same model, told how to read files: `encoding`, `separator`, `header`, `quotes`,
        `comments`, `trim` and `skip` as for import, and the `columns` of any file but labels."""
        told = copy.copy(self)
        told._columns, told._reading = columns or (), options
        return told

    def with_labels(
        self, *sources: File | Mapping[str, str], columns: Sequence[str | int] = ()
    ) -> Self:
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

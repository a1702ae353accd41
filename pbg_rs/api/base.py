"""What every verb starts from: the opened model, its names, and the reading of users' inputs."""

import copy
import logging
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from pbg_rs.api.arguments import as_names, is_source
from pbg_rs.errors import UserError, suggest
from pbg_rs.export.opening import open_model
from pbg_rs.inference.answers import ROLES, Facts, known_folders
from pbg_rs.inference.names import Column, Names, Skipped, TypedName
from pbg_rs.inference.predict import Search, search_exactly
from pbg_rs.inference.spelling import Spelling
from pbg_rs.inference.trained import Trained
from pbg_rs.results import File, Source, Written
from pbg_rs.storage.edges import Edges

if TYPE_CHECKING:
    import pyarrow as pa

    from pbg_rs.inference.calibration import Calibration
    from pbg_rs.ingest.tables import FileRows

logger = logging.getLogger(__name__)


class Opened:
    def __init__(self, checkpoint: File) -> None:
        self._trained = Trained(open_model(checkpoint))
        self._columns: Sequence[str | int] = ()
        self._reading: dict[str, Any] = {}
        self._search: Search = search_exactly
        self._calibrations: dict[tuple[Trained, float | None], Calibration] = {}

    def __repr__(self) -> str:
        config, graph = self._trained.config, self._trained.graph
        operators = "/".join(dict.fromkeys(entry["operator"] for entry in config["relations"]))
        return (
            f"<{operators} of dimension {config['dimension']}: {graph.entity_total:,} entities and "
            f"{len(graph.relations):,} relation(s), from {self._trained.checkpoint.folder}>"
        )

    @cached_property
    def _names(self) -> Names:
        return Names(self._trained.graph)

    def with_reading(self, columns: Sequence[str | int] | None = None, **options: Any) -> Self:
        """The same model, told how to read the files and frames that its verbs are given.

        Args:
            columns: The columns to use, by name or by position from 1. Labels have their own.
            options: `encoding`, `separator`, `header`, `quotes`, `comments`, `trim` and `skip`,
                as for `import_graph`.
        """
        told = copy.copy(self)
        told._columns, told._reading = columns or (), options
        return told

    def with_labels(
        self,
        *sources: Source | Mapping[Any, str],
        columns: Sequence[str | int] = (),
        entity_type: str | None = None,
    ) -> Self:
        """The same model, with readable labels for its entities and relations.

        Queries may then use the labels, and answers carry the first of each name.

        Args:
            sources: Mappings from names to labels, or files or frames with a name and any number
                of labels on each row.
            columns: The column of the names and that of the labels.
            entity_type: The type of the names, where several have the same numbers. By default it
                is the one in a heading such as `film_id`, or else the one that matches best.
        """

        stated = None if entity_type is None else self._type(entity_type)

        def read(source: Any) -> tuple[list[tuple[str, str]], str | None]:
            if not is_source(source) and hasattr(source, "items"):  # a pandas Series is no Mapping
                return [(*as_names(name), label) for name, label in source.items()], stated
            table = self._read(source, ["entity", "text"], columns, ragged=True, shares_flags=True)
            if not self._names.among(table["entity"]):
                advice = " If the names come second, give --columns 2,1."
                raise UserError(
                    f"{table.source.name}: no row names an entity or a relation of the graph, and "
                    f"then its label.{advice if self._names.among(table['text']) else ''}"
                )
            headed = self._names.types.get(table.heading_key("entity"))
            return list(zip(table["entity"], table["text"], strict=True)), stated or headed

        labelled = copy.copy(self)
        labelled._names = self._names.with_labels(map(read, sources))
        return labelled

    def _type(self, text: str) -> str:
        types = self._names.types
        if text not in types:
            raise UserError(
                f"The graph has no entity type {text!r} (it has: "
                f"{', '.join(self._trained.graph.counts)}).{suggest(text, types)}"
            )
        return types[text]

    def _facts(
        self,
        mark_known: bool = False,
        probabilities: bool = False,
        base_rate: float | None = None,
        **unknown: Any,
    ) -> Facts:
        for name in unknown:
            raise TypeError(f"This verb has no argument {name!r}. help() lists those that it has.")
        key = self._trained, base_rate
        if not probabilities and base_rate is None:
            return Facts(self._trained, mark_known)
        if key not in self._calibrations:
            from pbg_rs.inference.calibration import Calibration

            known_folders(self._trained, "all", "do without probabilities")  # it needs them all
            self._calibrations[key] = Calibration(*key)
        return Facts(self._trained, mark_known, self._calibrations[key])

    def _table(
        self,
        batches: Callable[[Spelling], Iterable[dict[str, Any]]],
        out: File | None = None,
        overwrite: bool = False,
        skipped: Skipped | None = None,
    ) -> "pa.Table | Written":
        """Batches of columns as one table, or streamed to a file."""
        # Arrow is imported late throughout, because one query can do without it.
        import pyarrow as pa

        from pbg_rs.export.rows import write_rows
        from pbg_rs.inference.arrow import ArrowSpelling

        if overwrite and out is None:
            raise UserError("--overwrite goes with --out.")
        tables = map(pa.table, batches(ArrowSpelling(self._names)))
        result = pa.concat_tables(tables) if out is None else write_rows(tables, out, overwrite)
        list_skipped(skipped)
        if out is None:
            return result
        skipped = skipped or Skipped()
        names = sorted(skipped.names)
        return Written(out=str(out), rows=result, skipped_rows=skipped.rows, unknown_names=names)

    def _read_triples(
        self, source: Source, skipped: Skipped | None = None
    ) -> tuple["FileRows", Edges]:
        [everything] = self._stream_triples(source, math.inf, skipped)
        return everything

    def _stream_triples(
        self, source: Source, rows_at_once: float, skipped: Skipped | None = None
    ) -> Iterator[tuple["FileRows", Edges]]:
        """The rows that are not skipped, and their triples."""
        from pbg_rs.inference.arrow import plain_edges

        for rows in self._stream_triple_rows(source, rows_at_once):
            edges = plain_edges(self._names, rows.table)
            if len(places := np.flatnonzero(edges.rel < 0)):
                rest = rows.take(places)
                columns = self._with_types(rest, rest["head"], rest["relation"], rest["tail"])
                kept, theirs = self._names.triples(*columns, rest.place, skipped)
                for column, values in zip(edges, theirs, strict=True):
                    column[places[kept]] = values
                kept = np.flatnonzero(edges.rel >= 0)
                rows, edges = rows.take(kept), edges.take(kept)
            yield rows, edges

    def _stream_triple_rows(self, source: Source, rows_at_once: float) -> Iterator["FileRows"]:
        """For a graph of one relation, an edge list will do."""
        only, *others = self._names.relations_named
        optional = ["label"] if others else ["relation", "label"]
        for rows in self._stream(source, [*ROLES, "label"], rows_at_once, optional=optional):
            yield rows if "relation" in rows else rows.with_constant("relation", only)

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
        source: Source,
        roles: Sequence[str],
        columns: Sequence[str | int] | None = None,
        **schema: Any,
    ) -> "FileRows":
        [rows] = self._stream(source, roles, math.inf, columns, **schema)
        return rows

    def _stream(
        self,
        source: Source,
        roles: Sequence[str],
        rows_at_once: float,
        columns: Sequence[str | int] | None = None,
        **schema: Any,
    ) -> Iterator["FileRows"]:
        from pbg_rs.ingest.tables import stream_table

        schema["columns"] = self._columns if columns is None else columns
        schema.setdefault("shares_flags", bool(self._names.labels or self._names.relation_labels))
        return stream_table(
            source, roles, rows_at_once, find_names=self._names.among, **schema, **self._reading
        )


def list_skipped(skipped: Skipped | None) -> None:
    if skipped and skipped.rows:
        logger.warning(
            "Skipped %s row(s), for %s name(s) that the model does not know: %s",
            f"{skipped.rows:,}",
            f"{len(skipped.names):,}",
            ", ".join(map(repr, sorted(skipped.names))),
        )

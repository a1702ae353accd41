"""The scores of given triples, and the entities that are most like a given one."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Unpack, overload

from pbg_rs.api.arguments import as_names, as_triples, is_one, is_source
from pbg_rs.api.base import Opened, list_skipped
from pbg_rs.errors import UserError
from pbg_rs.inference.answers import records, scored_columns, scored_triples
from pbg_rs.inference.names import Place, Skipped
from pbg_rs.inference.queries import QUERIES_AT_ONCE
from pbg_rs.inference.similar import Neighbours, similar
from pbg_rs.inference.spelling import Spelling
from pbg_rs.results import (
    Answer,
    EntityAnswers,
    File,
    Name,
    ScoredTriple,
    ScoreOptions,
    Source,
    Written,
)
from pbg_rs.storage.edges import Edges

if TYPE_CHECKING:
    import pyarrow as pa

type Triples = Source | Iterable[Sequence[Name]]

_TRIPLES_AT_ONCE = 2**19


class Scoring(Opened):
    def score(self, triples: Triples, **options: Unpack[ScoreOptions]) -> list[ScoredTriple]:
        """Each triple with its score, in order. Higher is more plausible.

        If a part is in no training edge, the score is noise, and `untrained` lists the part.

        Args:
            triples: A file, a frame, or a list of (head, relation, tail).
            mark_known: Add `known`: whether any split of the graph holds the triple.
            probabilities: Add `probability`, calibrated on the valid split.
            base_rate: The share of the triples that you expect to be true. It implies
                `probabilities`.
            skip_unknown: Leave out the rows with names that the graph lacks, and list those names
                in a warning.
        """
        skipped, facts = self._score_options(**options)
        pieces = self._triples(triples, skipped)
        rows = [r for e in pieces for r in scored_triples(self._trained, self._names, e, facts)]
        list_skipped(skipped)
        return rows

    def score_table(
        self,
        triples: Triples,
        *,
        out: File | None = None,
        overwrite: bool = False,
        **options: Unpack[ScoreOptions],
    ) -> "pa.Table | Written":
        """`score` in bulk: an Arrow table with a row for each triple.

        Args:
            triples: A file, a frame, or a list of (head, relation, tail).
            out: A .parquet, .csv or .tsv file to stream the table to. A summary is returned.
            overwrite: Replace `out` if it exists.
            options: As for `score`.
        """
        skipped, facts = self._score_options(**options)
        pieces = self._triples(triples, skipped)
        return self._table(
            lambda spelling: (scored_columns(spelling, edges, facts) for edges in pieces),
            out,
            overwrite,
            skipped,
        )

    @overload
    def similar(  # type: ignore[overload-overlap]  # a text is also an iterable of texts
        self, entity: Name, *, k: int = ..., metric: str = ..., skip_unknown: bool = ...
    ) -> list[Answer]: ...

    @overload
    def similar(
        self, entity: Iterable[Name], *, k: int = ..., metric: str = ..., skip_unknown: bool = ...
    ) -> list[list[Answer]]: ...

    def similar(
        self,
        entity: Name | Iterable[Name],
        *,
        k: int = 10,
        metric: str = "cos",
        skip_unknown: bool = False,
    ) -> list[Any]:
        """The entities of the same type whose embeddings are closest, best first.

        Args:
            entity: A name; or a list or a column of names, for a list of answers each.
            k: How many answers to give.
            metric: `cos`, `dot`, `l2`, `squared_l2` or `l1`. Distances are negated.
            skip_unknown: Give no answers for names that the model does not know, and list them in
                a warning.
        """
        answers = self._similar_lists(as_names(entity), None, k, metric, skip_unknown)
        return answers[0] if is_one(entity) else answers

    def similar_file(
        self, file: Source, *, k: int = 10, metric: str = "cos", skip_unknown: bool = False
    ) -> list[EntityAnswers]:
        """Each name of a file or a frame, with its answers.

        Args:
            file: One name on each row.
            k: As for `similar`.
            metric: As for `similar`.
            skip_unknown: As for `similar`.
        """
        rows = self._read(file, ["entity"])
        answers = self._similar_lists(rows["entity"], rows.place, k, metric, skip_unknown)
        return records({"entity": rows["entity"], "answers": answers})

    def similar_table(
        self,
        entity: Name | Iterable[Name] | None = None,
        *,
        queries: Source | None = None,
        out: File | None = None,
        overwrite: bool = False,
        k: int = 10,
        metric: str = "cos",
        skip_unknown: bool = False,
    ) -> "pa.Table | Written":
        """`similar` in bulk: an Arrow table with a row for each answer.

        Its columns are the `query`, the `entity`, any type and labels, `rank` from 1, and `score`.

        Args:
            entity: A name, or a list or a column of names.
            queries: In place of that, a file or a frame of names.
            out: A .parquet, .csv or .tsv file to stream the table to. A summary is returned.
            overwrite: Replace `out` if it exists.
            k: As for `similar`.
            metric: As for `similar`.
            skip_unknown: As for `similar`.
        """
        skipped = Skipped() if skip_unknown else None
        if (entity is None) == (queries is None):
            raise UserError("Give either an entity's name, or --queries.")

        def batches() -> Iterator[Neighbours]:
            model = self._trained, self._names
            if queries is None:
                yield from similar(*model, as_names(entity), k, metric, None, skipped)
                return
            for rows in self._stream(queries, ["entity"], QUERIES_AT_ONCE):
                yield from similar(*model, rows["entity"], k, metric, rows.place, skipped)

        return self._table(
            lambda spelling: (batch.columns(spelling) for batch in batches()),
            out,
            overwrite,
            skipped,
        )

    def _similar_lists(
        self, texts: list[str], place: Place | None, k: int, metric: str, skip_unknown: bool
    ) -> list[list[Answer]]:
        skipped, spelling = Skipped() if skip_unknown else None, Spelling(self._names)
        batches = similar(self._trained, self._names, texts, k, metric, place, skipped)
        answers = [own for batch in batches for own in batch.lists(spelling)]
        list_skipped(skipped)
        return answers

    def _score_options(self, skip_unknown: bool = False, **facts: Any) -> tuple[Any, Any]:
        return Skipped() if skip_unknown else None, self._facts(**facts)

    def _triples(self, triples: Any, skipped: Skipped | None) -> Iterator[Edges]:
        if is_source(triples):
            # Each piece hashes the graph's names anew, so it should not be the smaller of the two.
            size = min(max(_TRIPLES_AT_ONCE, self._trained.graph.entity_total), 2**22)
            yield from (edges for _, edges in self._stream_triples(triples, size, skipped))
        else:
            yield self._names.triples(*as_triples(triples), None, skipped)[1]

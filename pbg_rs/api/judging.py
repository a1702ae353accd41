"""How good a model is: ranking, classification and the report."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pbg_rs.api.base import Opened
from pbg_rs.errors import UserError
from pbg_rs.inference.evaluation import Evaluation, Scope
from pbg_rs.inference.names import Skipped, TypedName
from pbg_rs.inference.spelling import Spelling
from pbg_rs.results import Classified, Evaluated, File, Source
from pbg_rs.storage.edges import Edges

logger = logging.getLogger(__name__)


class Judging(Opened):
    def evaluate(
        self,
        split: Source = "test",
        *,
        relation: str | None = None,
        baselines: bool = False,
        against: "File | Judging | Iterable[File | Judging]" = (),
        k: int = 10,
        ranks: bool | File = False,
        overwrite: bool = False,
        also_known: Sequence[File] = (),
        sample: int | None = None,
        candidates: int | None = None,
        seed: int = 0,
    ) -> Evaluated:
        """Link-prediction metrics with their intervals, as `pbg-rs eval --json` prints them.

        Args:
            split: A split's name, a file or frame of later edges, or a folder of PBG edge files.
                Rows with names that the model lacks are skipped, and counted.
            relation: Rank only this relation's edges.
            baselines: Add `baselines`: frequency and the neighbour vote, on the same edges.
            against: Other checkpoints or loaded models. Adds `checkpoints`, with this one first.
            k: The length of the list, for recall@k and NDCG@k.
            ranks: Add `ranks`, with each edge's filtered `head_rank` and `tail_rank`: True for an
                Arrow table, or the name of a Parquet, CSV or TSV file to write.
            overwrite: Let `ranks` replace a file.
            also_known: More folders of true edges to filter by.
            sample: Rank only this many random edges.
            candidates: Rank against this many random entities, not all.
            seed: Seeds `sample` and `candidates`.
        """
        if overwrite and isinstance(ranks, bool):
            raise UserError("--overwrite goes with --ranks FILE.")
        listed = [against] if isinstance(against, str | os.PathLike | Judging) else against
        others = [other if isinstance(other, Judging) else Judging(other) for other in listed]
        name, given, skipped = self._read_split(split)
        scope = Scope(
            split=name,
            given=given,
            rows_skipped=skipped,
            relations=() if relation is None else self._names.relations(relation),
            also_known=[*map(str, also_known)],
            sample=sample,
            candidates=candidates,
            seed=seed,
            k=k,
            baselines=baselines,
        )
        evaluation = Evaluation(self._trained, scope)
        rivals = [evaluation.rival(o._trained, partial(self._translate, o)) for o in others]

        def rows(spelling: Spelling) -> Iterator[dict[str, Any]]:
            head, tail = evaluation.ranks
            yield spelling.triples(evaluation.edges) | {"head_rank": head, "tail_rank": tail}

        if not ranks:
            return evaluation.figures(rivals)
        # First, so that a file that is in the way is refused before anything is ranked.
        table = self._table(rows, None if ranks is True else ranks, overwrite)
        return {**evaluation.figures(rivals), "ranks": table}

    def classify(
        self, valid: Source | None = None, test: Source | None = None, *, seed: int = 0
    ) -> Classified:
        """Triple classification, with a threshold for each relation.

        Args:
            valid: Triples labelled 1 or -1 to choose the thresholds on; by default the valid split.
            test: Triples to classify; by default the test split.
            seed: Seeds the false triples that Socher's rule makes where there are none.
        """
        from pbg_rs.inference.classification import Labelled, classify

        given = {}
        for name, source in (("valid", valid), ("test", test)):
            if source is not None:
                table, edges = self._read_triples(source)
                given[name] = Labelled.of(edges, table.columns.get("label"))
        return classify(self._trained, given, seed)

    def report(
        self,
        out: File,
        split: File | None = None,
        *,
        baselines: bool = True,
        base_rate: float | None = None,
        also_known: Sequence[File] = (),
        sample: int | None = None,
        candidates: int | None = None,
        seed: int = 0,
        overwrite: bool = False,
    ) -> dict[str, Any]:
        """Write one self-contained HTML page about the checkpoint, and return its figures.

        Args:
            out: The page.
            split: A split or a folder of PBG edge files to rank; by default test, or else valid.
            baselines: Whether to rank by frequency and the neighbour vote too.
            base_rate: For the reliability diagram. By default the share of true ones among
                labelled test triples, or else as for `predict`.
            also_known: More folders of true edges to filter by.
            sample: Use only this many random edges of each split.
            candidates: Rank against this many random entities, not all. There are then no
                baselines.
            seed: Seeds the samples and the false triples.
            overwrite: Replace `out` even if it is not a report.
        """
        from pbg_rs.report.reporter import write_report

        scope = Scope(
            split=os.fspath(split or ""),
            also_known=[*map(str, also_known)],
            sample=sample,
            candidates=candidates,
            seed=seed,
            baselines=baselines and candidates is None,
        )
        return write_report(self._trained, Path(out), scope, base_rate, overwrite)

    def classify_entities(self, types: Source, *, seed: int = 0) -> dict[str, Any]:
        """How well the embeddings predict entities' types.

        Args:
            types: A file or frame with an entity and its types on each row.
            seed: Seeds the choice of the entities to test on.
        """
        from pbg_rs.inference.entity_types import classify_entities

        table = self._read(types, ["entity", "types"], ragged=True)
        return classify_entities(self._trained, table["entity"], table["types"], seed)

    def _read_split(self, split: Source) -> tuple[str, Edges | None, int]:
        """Its name; its distinct true edges, unless the graph reads it; and the rows skipped."""
        if isinstance(split, str | os.PathLike):
            name, path = os.fspath(split), Path(split)
            is_file = not path.is_dir() and (path.suffix or path.exists())
            if name in self._trained.graph.splits or not is_file:
                return name, None, 0
        table, edges = self._read_triples(split, skipped := Skipped())
        if skipped.rows:
            logger.warning(
                f"Skipped {skipped.rows:,} row(s) of {table.source.name} with names that the model "
                f"does not know, such as {', '.join(map(repr, sorted(skipped.names)[:3]))}."
            )
        if "label" in table:
            edges = edges.take(np.array(table["label"], bool))
        _, firsts = np.unique(np.stack(edges), axis=1, return_index=True)
        return table.source.name, edges.take(np.sort(firsts)), skipped.rows

    def _translate(self, other: "Judging", edges: Edges) -> Edges:
        """The same edges in another model's numbers."""
        graph, spelling = self._trained.graph, Spelling(self._names)
        columns = spelling.triples(edges)
        if len(graph.counts) > 1:
            for role in ("head", "tail"):
                pairs = zip(columns[f"{role}_type"], columns[role], strict=True)
                columns[role] = [TypedName(f"{kind}:{name}") for kind, name in pairs]
        try:
            return other._names.edges(columns["head"], columns["relation"], columns["tail"])
        except UserError as error:
            raise UserError(
                f"{other._trained.checkpoint.folder} cannot rank the same edges. {error}"
            ) from None

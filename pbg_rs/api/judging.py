"""How good a model is: ranking, classification and the report."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pbg_rs.api.base import File, Opened
from pbg_rs.inference.evaluation import evaluate


class Judging(Opened):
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

    def classify_entities(self, types: File, *, seed: int = 0) -> dict[str, Any]:
        """How well the embeddings predict entities' types, from a file of entities and types."""
        from pbg_rs.inference.entity_types import classify_entities

        table = self._read(types, ["entity", "types"], ragged=True)
        return classify_entities(self._trained, table["entity"], table["types"], seed)

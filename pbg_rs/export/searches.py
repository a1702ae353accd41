"""One relation's export: its candidates and queries, how to search them, and what to leave out."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pbg_rs.export.formats import write_npy_header, write_table
from pbg_rs.export.scoring import describe_search
from pbg_rs.export.stores import STORE_SEARCHES, best_store_search
from pbg_rs.export.tables import projected_tables
from pbg_rs.inference.answers import known_folders
from pbg_rs.inference.evaluation import SIDES
from pbg_rs.inference.names import Names
from pbg_rs.inference.trained import Trained
from pbg_rs.storage.edges import Edges

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class SearchWriter:
    trained: Trained
    names: Names
    folder: Path
    format: str
    side: str
    with_edges: bool

    def write(self, relation: int, suffix: str) -> dict[str, Any]:
        """Returns the search's entry in the manifest. `suffix` ends its files' stems."""
        trained, side = self.trained, SIDES[self.side]
        name, (head_type, tail_type) = trained.graph.relations[relation]
        search: dict[str, Any] = {"relation": name, "side": self.side}
        search |= {"head_type": head_type, "tail_type": tail_type}
        search |= describe_search(trained.scorer(relation, side))
        if self.with_edges:
            search["known"] = self._write_known(relation, f"known{suffix}")
        if (search["metric"], search["best"]) not in STORE_SEARCHES:
            search["store"] = best_store_search(trained, self.names, relation, side)
            logger.warning(
                "This model's best answers are not the nearest vectors. Fetch the %(fetch)d with "
                "the %(best)s %(metric)s, and order those by the manifest's score: that finds "
                "%(recall).2f of the best %(k)d.",
                search["store"],
            )
        metric = search.get("store", search)["metric"]
        for role, table in projected_tables(trained, relation, side, metric).items():
            format = "npy" if (self.format, role) == ("faiss", "queries") else self.format
            search[role] = write_table(self.folder, format, role + suffix, table)
        return search

    def _write_known(self, relation: int, stem: str) -> dict[str, Any]:
        """A row for each edge: its query and its candidate."""
        side = SIDES[self.side]
        if self.format == "parquet":
            return {"file": f"{stem}.parquet", "rows": self._write_named(relation, stem)}
        rows = sum(edges.size for edges in self._edges(relation))
        with (self.folder / f"{stem}.npy").open("wb") as file:
            write_npy_header(file, "<u4", (rows, 2))
            for edges in self._edges(relation):
                pairs = np.stack([edges.entities(1 - side), edges.entities(side)], axis=1)
                file.write(pairs.astype("<u4").tobytes())
        return {"file": f"{stem}.npy", "rows": rows}

    def _write_named(self, relation: int, stem: str) -> int:
        import pyarrow as pa

        from pbg_rs.export.rows import write_rows
        from pbg_rs.inference.arrow import ArrowSpelling

        spelling, side = ArrowSpelling(self.names), SIDES[self.side]
        parts = {"query": 2 * (1 - side), "candidate": 2 * side}
        tables = (
            pa.table({key: spelling.part(edges, part)["entity"] for key, part in parts.items()})
            for edges in self._edges(relation)
        )
        return write_rows(tables, self.folder / f"{stem}.parquet", overwrite=False)

    def _edges(self, relation: int) -> Iterator[Edges]:
        """In pieces, of which there is at least one."""
        graph = self.trained.graph
        folders = known_folders(self.trained, "all", "leave out --with-edges")
        yield Edges.concatenate([])
        for edges in graph.stream_pieces(folders, graph.buckets):
            if (is_own := edges.rel == relation).any():
                yield edges.take(is_own)

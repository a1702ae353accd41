"""Predicting through an index, and by exact scoring wherever it cannot serve."""

import functools
import io
import logging
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pbg_rs.errors import UserError
from pbg_rs.export.folder import MANIFEST, kept_files
from pbg_rs.inference.blocks import Group, group_queries, scan_groups
from pbg_rs.inference.evaluation import SIDES
from pbg_rs.inference.names import Names
from pbg_rs.inference.predict import Predictor
from pbg_rs.inference.top import Found, TopK
from pbg_rs.inference.trained import Trained
from pbg_rs.search.cells import Cells, write_cells
from pbg_rs.search.clusters import read_version_1
from pbg_rs.search.effort import plan_search
from pbg_rs.search.searcher import Effort, Searcher
from pbg_rs.storage.edges import Edges
from pbg_rs.storage.files import read_manifest

logger = logging.getLogger(__name__)

FORMAT_VERSION = 2
_ADVICE = "Run `pbg-rs index` again."


def read_index_manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    manifest = read_manifest(path, _ADVICE, FORMAT_VERSION) if path.exists() else {}
    if manifest.get("kind") != "index":
        raise UserError(f"There is no index in {folder}. Build one with `pbg-rs index`.")
    return manifest


class Index:
    def __init__(self, folder: Path, trained: Trained) -> None:
        manifest = read_index_manifest(folder)
        checkpoint, built = trained.checkpoint, manifest["checkpoint"]
        if not checkpoint.has_identity(built):
            is_ours = built["run"] == checkpoint.identity["run"]
            is_outdated = is_ours and built["version"] != checkpoint.version
            source = f"version {built['version']}" if is_outdated else "another run"
            raise UserError(
                f"The index in {folder} was built from {source}, but {checkpoint.folder} is at "
                f"version {checkpoint.version}. {_ADVICE}"
            )
        self._trained, self._files = trained, kept_files(folder, manifest, _ADVICE)
        self._k, self._recall = manifest["k"], manifest["recall"]
        self._searches = {(s["number"], SIDES[s["side"]]): s for s in manifest["searches"]}
        self._cells = functools.cache(Cells)
        self._migrated_cells = functools.cache(self._migrate_cells)
        self._open = functools.cache(
            self._migrate if manifest["format_version"] == 1 else self._read
        )

    def search(self, trained: Trained, queries: Edges, side: int, top: TopK) -> Iterator[Found]:
        remaining: dict[str, list[Group]] = {}
        reasons = Counter[str]()
        for entity_type, groups in group_queries(trained, queries, side, release=False).items():
            for group in groups:
                key = int(queries.rel[group.places[0]]), side
                if reason := self._why_not(key, top):
                    remaining.setdefault(entity_type, []).append(group)
                    reasons[reason] += len(group.places)
                else:
                    yield from self._open(*key).search(group, top)
        for reason, count in reasons.items():
            logger.warning(
                "Exact scoring answers %d of %d queries: %s.", count, queries.size, reason
            )
        yield from scan_groups(trained, remaining, top.contenders, top.among)

    def _why_not(self, key: tuple[int, int], top: TopK) -> str | None:
        if top.among is not None:
            return "the index holds every candidate, and --among only some"
        if top.k > self._k:
            return f"the index's recall was measured for k up to {self._k}"
        if key not in self._searches:
            return "the index lacks that relation and side"
        return self._searches[key].get("exact")

    def _read(self, relation: int, side: int) -> Searcher:
        search = self._searches[relation, side]
        cells = self._cells(self._files[search["cells"]], self._files[search["vectors"]])
        hubs = np.load(io.BytesIO(self._files[search["hubs"]].read_bytes()))
        effort = Effort(**search["effort"])
        return Searcher(self._trained.scorer(relation, side), cells, hubs, effort)

    def _migrate(self, relation: int, side: int) -> Searcher:
        """Version 1 has only the clusters. Its effort was measured for another search."""
        cost = f"a while to open, and room for its vectors in {tempfile.gettempdir()}"
        logger.warning("pbg_rs 0.1.0 built the index, so it takes %s. %s", cost, _ADVICE)
        trained = self._trained
        cells = self._migrated_cells(self._searches[relation, side]["type"])
        predictor = Predictor(trained, Names(trained.graph), self._k)
        plan = plan_search(predictor, relation, side, cells, self._recall)
        return Searcher(trained.scorer(relation, side), cells, plan.hubs, plan.effort)

    def _migrate_cells(self, kind: str) -> Cells:
        files = (s["file"] for s in self._searches.values() if s["type"] == kind and "file" in s)
        clusters = read_version_1(self._files[next(files)], self._trained.graph.entity_count(kind))
        # A mapping outlives its file, though on NFS it then keeps the folder too.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            paths = Path(folder, "cells.npz"), Path(folder, "vectors.f32")
            return write_cells(*paths, self._trained, kind, clusters)

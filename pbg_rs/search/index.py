"""Predicting through an index, and by exact scoring wherever it cannot serve."""

import functools
import io
import logging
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
from pbg_rs.search.cells import Cells
from pbg_rs.search.clusters import Clusters
from pbg_rs.search.effort import Plan, plan_search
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
        self._clusters = functools.cache(Clusters.read)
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

    def _read(self, relation: int, side: int) -> Plan:
        search = self._searches[relation, side]
        clusters = self._clusters(self._files[search["file"]])
        hubs = np.load(io.BytesIO(self._files[search["hubs"]].read_bytes()))
        cells = Cells(self._trained, relation, side, clusters, hubs)
        return Plan(cells, search["effort"]["probes"], search["effort"]["plain_probes"])

    def _migrate(self, relation: int, side: int) -> Plan:
        """Version 1's effort was measured for another search, and so is measured again."""
        logger.warning("pbg_rs 0.1.0 built the index, so it takes a while to open. %s", _ADVICE)
        trained, search = self._trained, self._searches[relation, side]
        clusters = Clusters.read_version_1(self._files[search["file"]], trained, search["type"])
        predictor = Predictor(trained, Names(trained.graph), self._k)
        return plan_search(predictor, relation, side, clusters, self._recall)[0]

"""Predicting through an index, and by exact scoring wherever it cannot serve."""

import functools
import itertools
import logging
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from pbg_rs.errors import UserError
from pbg_rs.export.folder import MANIFEST, kept_files
from pbg_rs.inference.blocks import Group, group_queries, scan_groups
from pbg_rs.inference.evaluation import SIDES
from pbg_rs.inference.top import Found, TopK
from pbg_rs.inference.trained import Trained
from pbg_rs.search.rescoring import Rescorer
from pbg_rs.search.shortlists import Effort, Shortlister
from pbg_rs.storage.edges import Edges
from pbg_rs.storage.files import read_manifest

logger = logging.getLogger(__name__)

_MOST_FILES_HELD = 8


class Index:
    def __init__(self, folder: Path, trained: Trained) -> None:
        path, advice = folder / MANIFEST, "Run `pbg-rs index` again."
        manifest = read_manifest(path, advice) if path.exists() else {}
        if manifest.get("kind") != "index":
            raise UserError(f"There is no index in {folder}. Build one with `pbg-rs index`.")
        checkpoint, built = trained.checkpoint, manifest["checkpoint"]
        if not checkpoint.has_identity(built):
            is_ours = built["run"] == checkpoint.identity["run"]
            is_outdated = is_ours and built["version"] != checkpoint.version
            source = f"version {built['version']}" if is_outdated else "another run"
            raise UserError(
                f"The index in {folder} was built from {source}, but {checkpoint.folder} is at "
                f"version {checkpoint.version}. {advice}"
            )
        self._files, self._k = kept_files(folder, manifest, advice), manifest["k"]
        self._searches = {(s["number"], SIDES[s["side"]]): s for s in manifest["searches"]}
        self._read = functools.lru_cache(_MOST_FILES_HELD)(Shortlister.read)

    def search(self, trained: Trained, queries: Edges, side: int, top: TopK) -> Iterable[Found]:
        pieces, reasons = [], Counter[str]()
        remaining: dict[str, list[Group]] = {}
        for entity_type, groups in group_queries(trained, queries, side).items():
            for group in groups:
                search = self._plan(group, int(queries.rel[group.places[0]]), side, top)
                if "file" in search:
                    rescorer = Rescorer(trained, entity_type, group, top.excluded, top.k)
                    shortlister = self._read(self._files[search["file"]])
                    pieces.append(rescorer.search(shortlister, Effort(**search["effort"])))
                    left = ~np.isin(group.places, pieces[-1].queries)
                    group = Group(group.scorer, group.places[left], group.projected.take(left))
                if len(group.places):
                    remaining.setdefault(entity_type, []).append(group)
                    reason = search.get("exact", "the index proposed too few new answers")
                    reasons[reason] += len(group.places)
        for reason, count in reasons.items():
            logger.warning(
                "Exact scoring answers %d of %d queries: %s.", count, queries.size, reason
            )
        return itertools.chain(pieces, scan_groups(trained, remaining, top.contenders, top.among))

    def _plan(self, group: Group, relation: int, side: int, top: TopK) -> dict[str, Any]:
        if top.among is not None:
            return {"exact": "the index holds every candidate, and --among only some"}
        if top.k > self._k:
            return {"exact": f"the index's recall was measured for k up to {self._k}"}
        absent = {"exact": "the index lacks that relation and side"}
        search: dict[str, Any] = self._searches.get((relation, side), absent)
        file = self._files.get(search.get("file", ""))
        if file and not self._read(file).fits(group.scorer, group.projected):
            return {"exact": "pbg_rs 0.1.0 built the index wrongly, so build it again"}
        return search

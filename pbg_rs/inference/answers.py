"""Answers as users get them: by name, with a score and whatever else was asked for."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pbg_rs.errors import UserError
from pbg_rs.inference.known import are_edges
from pbg_rs.inference.names import Names
from pbg_rs.inference.spelling import Spelling
from pbg_rs.inference.trained import Trained
from pbg_rs.sides import RHS
from pbg_rs.storage.edges import Edges

if TYPE_CHECKING:
    from pbg_rs.inference.calibration import Calibration

ROLES = ("head", "relation", "tail")

# For each number of three bits, the roles whose bits are set.
_ROLES_BY_BITS = [[r for bit, r in enumerate(ROLES) if bits >> bit & 1] for bits in range(8)]


@dataclass(frozen=True)
class Facts:
    """What is said of a triple besides its score."""

    trained: Trained
    mark_known: bool = False
    calibration: Calibration | None = None

    def of(self, triples: Edges, scores: np.ndarray, side: int = RHS) -> dict[str, np.ndarray]:
        """`side` is the one that the scores rank."""
        facts = {"score": scores}
        if self.calibration:
            facts["probability"] = self.calibration.probabilities(triples.rel, scores, side)
        if self.mark_known:
            folders = known_folders(self.trained, "all", "leave out --mark-known")
            facts["known"] = are_edges(self.trained.graph, folders, triples)
        return facts


def known_folders(trained: Trained, which: str | None, otherwise: str) -> list[Path]:
    """The folders of all true edges, of those trained on, or none. None is `all`, or as many as an
    export without edges has."""
    checkpoint = trained.checkpoint
    every = [*checkpoint.edge_folders.values()]
    choices = {"train": checkpoint.training_folders, "all": every, "none": [], None: every}
    if which not in choices:
        raise UserError(f"--exclude takes train, all or none, not {which!r}.")
    if which in ("train", "all") and not checkpoint.has_edges:
        raise UserError(
            f"The export in {checkpoint.folder} has no edges, so it cannot tell known triples from "
            f"new ones. Export the model again with --with-edges, or {otherwise}."
        )
    for folder in choices[which]:
        if not trained.graph.has_edges_in(folder):
            raise UserError(
                f"Known triples cannot be told from new ones, because their folder {folder} is "
                f"missing. Put it back, or {otherwise}."
            )
    return choices[which]


def require_k(k: int) -> None:
    if k < 1:
        raise UserError(f"k is the number of answers, and must be at least 1, not {k}.")


def records(columns: Mapping[str, list[Any]]) -> list[Any]:
    """A dictionary for each row."""
    rows: list[dict[str, Any]] = [{} for _ in next(iter(columns.values()))]
    for key, column in columns.items():
        for row, value in zip(rows, column, strict=True):
            row[key] = value
    return rows


def answer_records(names: Mapping[str, Any], facts: Mapping[str, np.ndarray]) -> list[Any]:
    """The name comes first, then the score and the other facts, then the type and the label."""
    name, *rest = names.items()
    return records(dict([name, *((key, values.tolist()) for key, values in facts.items()), *rest]))


def scored_triples(
    trained: Trained, names: Names, edges: Edges, facts: Facts | None = None
) -> list[Any]:
    """A triple that has untrained parts lists them, under `untrained`."""
    spelled = Spelling(names).triples(edges)
    numbers = (facts or Facts(trained)).of(edges, trained.score_edges(edges))
    columns = {role: spelled[role] for role in ROLES}
    columns |= {key: values.tolist() for key, values in numbers.items()}
    triples = records(columns | {k: v for k, v in spelled.items() if k.endswith("_label")})
    bits = _untrained_bits(trained, edges)
    for row in np.flatnonzero(bits).tolist():
        triples[row]["untrained"] = [*_ROLES_BY_BITS[bits[row]]]
    return triples


def scored_columns(spelling: Spelling, edges: Edges, facts: Facts) -> dict[str, Any]:
    """`scored_triples` as columns. A model with untrained names has a column for those."""
    trained = facts.trained
    columns = spelling.triples(edges) | facts.of(edges, trained.score_edges(edges))
    if trained.checkpoint.untrained.total:
        listed = [" ".join(roles) or None for roles in _ROLES_BY_BITS]
        columns["untrained"] = spelling.choices(listed, _untrained_bits(trained, edges))
    return columns


def _untrained_bits(trained: Trained, edges: Edges) -> np.ndarray:
    head, relation, tail = trained.checkpoint.untrained.among(trained.graph, edges).view(np.uint8)
    return head | relation << 1 | tail << 2

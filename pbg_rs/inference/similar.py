"""The entities whose embeddings are most like a given one's."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pbg_rs.errors import UserError
from pbg_rs.inference.answers import answer_records, require_k
from pbg_rs.inference.blocks import Group, scan_groups
from pbg_rs.inference.names import Names, Place, Skipped
from pbg_rs.inference.queries import batches, trained_entities
from pbg_rs.inference.scorer import Scorer
from pbg_rs.inference.spelling import Spelling
from pbg_rs.inference.top import Excluded, TopK, places_in_runs
from pbg_rs.inference.trained import Trained, group_by
from pbg_rs.models.stock import Stock
from pbg_rs.sides import RHS


class Neighbours(NamedTuple):
    """The answers to a batch: row after row, best first."""

    size: int  # of the batch
    rows: np.ndarray
    type_ids: np.ndarray
    queries: np.ndarray  # entity indexes, like `entities`
    entities: np.ndarray
    scores: np.ndarray

    def lists(self, spelling: Spelling) -> list[list[Any]]:
        """Each row's answers."""
        names = spelling.entities(self.type_ids, self.entities)
        answers = answer_records(names, {"score": self.scores})
        starts = np.searchsorted(self.rows, np.arange(self.size + 1)).tolist()
        return [answers[starts[row] : starts[row + 1]] for row in range(self.size)]

    def columns(self, spelling: Spelling) -> dict[str, Any]:
        asked = spelling.entities(self.type_ids, self.queries)
        return {
            "query": asked["entity"],
            **({"query_label": asked["label"]} if "label" in asked else {}),
            **spelling.entities(self.type_ids, self.entities),
            "rank": places_in_runs(self.rows) + 1,
            "score": self.scores,
        }


def similar(
    trained: Trained,
    names: Names,
    texts: Sequence[str],
    k: int,
    metric: str,
    place: Place | None = None,
    skipped: Skipped | None = None,
) -> Iterator[Neighbours]:
    """Batch after batch, the closest others of each entity's type, by one of PBG's comparators."""
    require_k(k)
    if metric not in Stock.comparators:
        raise UserError(f"The metric is one of {', '.join(Stock.comparators)}, not {metric!r}.")
    dimension, types = trained.config["dimension"], list(trained.graph.counts)
    scorer = Scorer(Stock(dimension=dimension, comparator=metric, operator="none"), {}, RHS)
    for batch, placed in batches(len(texts), min(k, trained.graph.entity_total), place):
        entities = trained_entities(trained, names, texts[batch], placed, skipped)
        rows = np.flatnonzero([not (skipped and text in skipped.names) for text in texts[batch]])
        indexes = np.array([entity.number for entity in entities], np.int64)
        type_ids = np.array([types.index(entity.type) for entity in entities], np.int64)
        groups = {}
        for type_id, places in group_by(type_ids):
            projected = scorer.queries(trained.vectors(types[type_id], indexes[places]))
            groups[types[type_id]] = [Group(scorer, places, projected)]
        top = TopK(names, k, rows, Excluded(trained.checkpoint.untrained, type_ids, indexes))
        top.add(scan_groups(trained, groups, top.contenders))
        asked, *answers = top.best()
        yield Neighbours(len(texts[batch]), rows[asked], type_ids[asked], indexes[asked], *answers)

"""The entities whose embeddings are most like a given one's."""

from collections.abc import Sequence

import numpy as np

from pbg_rs.errors import UserError
from pbg_rs.inference.answers import Answer, entity_answers, require_k
from pbg_rs.inference.blocks import Group, scan_groups
from pbg_rs.inference.names import Names, Place
from pbg_rs.inference.queries import trained_entities
from pbg_rs.inference.scorer import Scorer
from pbg_rs.inference.top import Excluded, TopK
from pbg_rs.inference.trained import Trained, group_by
from pbg_rs.models.stock import Stock
from pbg_rs.sides import RHS


def similar(
    trained: Trained,
    names: Names,
    texts: Sequence[str],
    k: int,
    metric: str,
    place: Place | None = None,
) -> list[list[Answer]]:
    """For each entity, the closest others of its type, by one of PBG's comparators."""
    require_k(k)
    if metric not in Stock.comparators:
        raise UserError(f"The metric is one of {', '.join(Stock.comparators)}, not {metric!r}.")
    dimension, types = trained.config["dimension"], list(trained.graph.counts)
    bare = Stock(dimension=dimension, comparator=metric, operator="none")
    scorer, entities = Scorer(bare, {}, RHS), trained_entities(trained, names, texts, place)
    indexes = np.array([entity.number for entity in entities], np.int64)
    type_ids = np.array([types.index(entity.type) for entity in entities], np.int64)
    groups = {}
    for type_id, places in group_by(type_ids):
        projected = scorer.queries(trained.vectors(types[type_id], indexes[places]))
        groups[types[type_id]] = [Group(scorer, places, projected)]

    excluded = Excluded(trained.checkpoint.untrained, type_ids, indexes)
    top = TopK(names, k, np.arange(len(texts)), excluded)
    top.add(scan_groups(trained, groups, top.contenders))
    answers = entity_answers(names, top)
    return [answers.get(row, []) for row in range(len(texts))]

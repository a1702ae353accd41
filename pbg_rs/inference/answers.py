"""Answers as users get them: plain dictionaries, by name."""

import itertools
from typing import Any, TypeAlias

import numpy as np

from pbg_rs.errors import UserError
from pbg_rs.inference.names import Names
from pbg_rs.inference.top import TopK
from pbg_rs.inference.trained import Trained, group_by
from pbg_rs.sides import LHS, RHS
from pbg_rs.storage.edges import Edges

Answer: TypeAlias = dict[str, Any]

ROLES = ("head", "relation", "tail")


def require_k(k: int) -> None:
    if k < 1:
        raise UserError(f"k is the number of answers, and must be at least 1, not {k}.")


def entity_answers(names: Names, top: TopK) -> dict[int, list[Answer]]:
    """Each question's answers, best first."""
    found, entities = top.best()
    pairs = zip(entities.tolist(), found.scores.tolist(), strict=True)
    answers = [{"entity": entity, "score": score} for entity, score in pairs]
    types = list(names.graph.counts)
    if len(types) > 1:
        for answer, type_id in zip(answers, top.type_ids[found.queries].tolist(), strict=True):
            answer["type"] = types[type_id]
    add_labels(names, answers, entity="label")
    questions = top.questions[found.queries]
    starts = np.flatnonzero(np.diff(questions, prepend=-1)).tolist()
    spans = itertools.pairwise([*starts, len(answers)])
    return {int(questions[start]): answers[start:stop] for start, stop in spans}


def scored_triples(trained: Trained, names: Names, edges: Edges) -> list[Answer]:
    """A triple that has untrained parts lists them, under `untrained`."""
    scores = trained.score_edges(edges)
    graph, ends = names.graph, np.empty((2, edges.size), object)
    for side in (LHS, RHS):
        for type_id, rows in group_by(graph.type_ids[side][edges.rel]):
            ends[side, rows] = names.of(list(graph.counts)[type_id], edges.entities(side)[rows])
    rows_out = zip(ends[LHS], edges.rel.tolist(), ends[RHS], scores.tolist(), strict=True)
    triples = [
        {"head": head, "relation": graph.relations[relation].name, "tail": tail, "score": score}
        for head, relation, tail, score in rows_out
    ]
    add_labels(names, triples, **{role: f"{role}_label" for role in ROLES})
    for row, part in np.argwhere(trained.checkpoint.untrained.among(graph, edges).T).tolist():
        triples[row].setdefault("untrained", []).append(ROLES[part])
    return triples


def add_labels(names: Names, answers: list[Answer], **label_keys: str) -> None:
    """For each key that holds a name, add another that holds its label."""
    for answer in answers if names.labels or names.relation_labels else ():
        for key, label_key in label_keys.items():
            labels = names.relation_labels if key == "relation" else names.labels
            answer[label_key] = labels.of(answer[key])

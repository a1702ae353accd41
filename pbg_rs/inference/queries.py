"""Queries about a name that has no training edge are refused: its parameters are noise."""

from collections.abc import Sequence

import numpy as np

from pbg_rs.errors import UserError
from pbg_rs.inference.names import Column, Entity, Names, Place
from pbg_rs.inference.trained import Trained
from pbg_rs.storage.edges import Edges


def trained_queries(
    trained: Trained, names: Names, columns: tuple[Column, Column, Column], place: Place | None
) -> tuple[np.ndarray, Edges]:
    """`Names.complete`, less the relations that have no training edge."""
    rows, queries = names.complete(*columns, place)
    head, relation, tail = trained.checkpoint.untrained.among(trained.graph, queries)
    # A relation's name may join several pairs of types, and one that was trained is enough.
    is_named = np.array([text is not None for text in columns[1]], bool)[rows]
    is_lost = is_named & ~np.isin(rows, rows[~relation])
    faults = np.stack([head, is_lost, tail], axis=1)
    for query, part in np.argwhere(faults)[:1].tolist():
        row = int(rows[query])
        raise _refusal("relation" if part == 1 else "entity", columns[part][row], place, row)
    return rows[~relation], queries.take(~relation)


def trained_entities(
    trained: Trained, names: Names, texts: Sequence[str], place: Place | None = None
) -> list[Entity]:
    entities = names.entities(texts, place)
    untrained = {name: set(i.tolist()) for name, i in trained.checkpoint.untrained.entities.items()}
    for row, entity in enumerate(entities):
        if entity.number in untrained[entity.type]:
            raise _refusal("entity", texts[row], place, row)
    return entities


def trained_relations(trained: Trained, names: Names, text: str) -> list[int]:
    numbers = np.setdiff1d(names.relations(text), trained.checkpoint.untrained.relations)
    if len(numbers) == 0:
        raise _refusal("relation", text, None, 0)
    return list(map(int, numbers))


def _refusal(kind: str, text: str | None, place: Place | None, row: int) -> UserError:
    return UserError(
        f"{f'{place(row)}: ' if place else ''}The {kind} {text!r} is in no training edge, so the "
        "model has learned nothing about it. Train with some edges that name it."
    )

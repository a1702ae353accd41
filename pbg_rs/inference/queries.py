"""From users' names to queries. A name that has no training edge is refused: it is noise."""

from collections.abc import Iterator, Sequence

import numpy as np

from pbg_rs.errors import UserError
from pbg_rs.inference.names import Column, Entity, Names, Place, Skipped, placed
from pbg_rs.inference.trained import Trained
from pbg_rs.storage.edges import Edges

QUERIES_AT_ONCE = 2**16
_ANSWERS_AT_ONCE = 2**20


def batches(count: int, answers: int, place: Place | None) -> Iterator[tuple[slice, Place | None]]:
    """At least one batch of rows that have so many answers each, with the places of its rows."""
    size = int(np.clip(_ANSWERS_AT_ONCE // answers, 1, QUERIES_AT_ONCE))

    def from_row(start: int) -> Place | None:
        return place and (lambda row: place(start + row))

    return ((slice(at, at + size), from_row(at)) for at in range(0, max(count, 1), size))


def trained_queries(
    trained: Trained,
    names: Names,
    columns: tuple[Column, Column, Column],
    place: Place | None,
    skipped: Skipped | None = None,
) -> tuple[np.ndarray, Edges]:
    """`Names.complete`, less the relations that have no training edge."""
    rows, queries = names.complete(*columns, place, skipped)
    head, relation, tail = trained.checkpoint.untrained.among(trained.graph, queries)
    # A relation's name may join several pairs of types, and one that was trained is enough.
    is_named = np.array([text is not None for text in columns[1]], bool)[rows]
    is_lost = is_named & ~np.isin(rows, rows[~relation])
    faults = np.stack([head, is_lost, tail], axis=1)
    for query, part in np.argwhere(faults).tolist():
        row = int(rows[query])
        if not skipped:
            raise _refusal("relation" if part == 1 else "entity", columns[part][row], place, row)
        skipped.add([str(columns[part][row])], rows=0)
    if skipped:
        skipped.rows += len(np.unique(rows[faults.any(axis=1)]))
    is_kept = ~(head | relation | tail)
    return rows[is_kept], queries.take(is_kept)


def trained_entities(
    trained: Trained,
    names: Names,
    texts: Sequence[str],
    place: Place | None = None,
    skipped: Skipped | None = None,
) -> list[Entity]:
    untrained = {name: set(i.tolist()) for name, i in trained.checkpoint.untrained.entities.items()}
    entities = []
    for row, entity in names.entities(texts, place, skipped).items():
        if entity.number not in untrained[entity.type]:
            entities.append(entity)
        elif skipped:
            skipped.add([texts[row]])
        else:
            raise _refusal("entity", texts[row], place, row)
    return entities


def shortlist(
    names: Names, texts: Sequence[str], place: Place | None, skipped: Skipped | None
) -> dict[str, np.ndarray]:
    """By type, the ascending indexes of every entity that a text can mean."""
    known, by_type = names.find(texts), {kind: set[int]() for kind in names.graph.counts}
    for row, text in enumerate(texts):
        for entity in known[text]:
            by_type[entity.type].add(entity.number)
        if not known[text] and skipped:
            skipped.add([text])
        elif not known[text]:
            advice = " If it is a heading, add --header." if place and row == 0 else ""
            raise placed(UserError(f"{names.no_entity(text)}{advice}"), place, row)
    return {kind: np.array(sorted(indexes), np.int64) for kind, indexes in by_type.items()}


def trained_relations(trained: Trained, names: Names, text: str) -> list[int]:
    numbers = np.setdiff1d(names.relations(text), trained.checkpoint.untrained.relations)
    if len(numbers) == 0:
        raise _refusal("relation", text, None, 0)
    return list(map(int, numbers))


def _refusal(kind: str, text: str | None, place: Place | None, row: int) -> UserError:
    fault = (
        f"The {kind} {text!r} is in no training edge, so the model has learned nothing about it. "
        "Train with some edges that name it."
    )
    return placed(UserError(fault), place, row)

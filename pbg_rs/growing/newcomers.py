"""Which entities some new edges introduce, and the model that has them too."""

import functools
import logging

import numpy as np

from pbg_rs.errors import UserError
from pbg_rs.growing.fitting import fit
from pbg_rs.growing.overlay import GrownCheckpoint, GrownGraph, unlearned
from pbg_rs.inference.names import Column, Names, Place, TypedName
from pbg_rs.inference.trained import Trained
from pbg_rs.storage.edges import Edges
from pbg_rs.storage.graph import Graph
from pbg_rs.storage.untrained import Untrained

logger = logging.getLogger("pbg_rs")

_MOST_HOPS = 10  # from a trained entity; further ones would be fitted to noise


def grow(
    trained: Trained, names: Names, columns: tuple[Column, ...], place: Place, seed: int
) -> tuple[Trained, Names]:
    """The result does not depend on the order of the rows, or on their repeats."""
    heads, relations, tails = columns
    graph = GrownGraph(trained.graph, _new_names(names, columns, place))
    grown_names = Names(graph)
    grown_names.labels, grown_names.relation_labels = names.labels, names.relation_labels
    given = grown_names.edges(heads, relations, tails, place)
    edges = Edges(*np.unique(np.stack(given), axis=1).copy())
    graph.set_new_edges(edges)

    usable, new = _anchored(graph, edges, unlearned(trained.checkpoint, graph))
    fitted = fit(trained, usable, new, seed)
    for rows in fitted.values():
        trained.require_finite(rows.vectors, "a new entity's vector")
    grown = Trained(GrownCheckpoint(trained.checkpoint, graph, fitted))
    named = _entities_of(graph, edges)
    lost = {k: np.intersect1d(named[k], grown.checkpoint.untrained.entities[k]) for k in named}
    _announce(_listing(grown_names, new), _listing(grown_names, lost))
    return grown, grown_names


def _new_names(names: Names, columns: tuple[Column, ...], place: Place) -> dict[str, list[str]]:
    """By type. A name is new if no entity of the type that its relation calls for has it."""
    graph, (heads, relations, tails) = names.graph, columns
    known = {text: {e.type for e in found} for text, found in names.find({*heads, *tails}).items()}
    new: dict[str, set[str]] = {kind: set() for kind in graph.counts}

    @functools.cache
    def type_pairs(relation: str) -> set[tuple[str, str]]:
        return {graph.relations[number].types for number in names.relations(relation)}

    @functools.cache
    def first_name(kind: str) -> str:
        return next(graph.stream_names(kind), "")

    @functools.cache
    def new_name(text: str, kind: str) -> str | None:
        """None if the text states another type, as in TYPE:NAME."""
        stated = {key: name for key, name in names._aliases(text) if key}
        if not isinstance(text, TypedName) and (len(graph.counts) == 1 or not stated):
            return text
        if kind not in stated:
            return None
        # Names that were imported with --type-prefix keep it.
        stays_whole = first_name(kind).startswith(text.removesuffix(stated[kind]))
        return text if stays_whole and not isinstance(text, TypedName) else stated[kind]

    def introduced(texts: tuple, types: tuple[str, str]) -> list[tuple] | None:
        """The (type, name) that are new if the row's ends have those types; None if they cannot."""
        ends = zip(texts, types, strict=True)
        new = [(kind, new_name(text, kind)) for text, kind in ends if kind not in known[text]]
        return None if any(name is None for _, name in new) else new

    undecided = []
    for row, (head, relation, tail) in enumerate(zip(heads, relations, tails, strict=True)):
        try:
            options = [introduced((head, tail), types) for types in type_pairs(relation)]
        except UserError as error:
            raise UserError(f"{place(row)}: {error} Only training can add a relation.") from None
        possible = [option for option in options if option is not None]
        if not possible:
            pairs = ", ".join(sorted(map(" to ".join, type_pairs(relation))))
            raise UserError(f"{place(row)}: The relation {relation!r} joins only {pairs}.")
        fewest = min(map(len, possible))
        first, *others = possible = [option for option in possible if len(option) == fewest]
        if others and fewest:
            undecided.append((row, possible))
        else:
            for kind, name in first:
                new[kind].add(name)
    for row, possible in undecided:
        if not any(all(name in new[kind] for kind, name in option) for option in possible):
            choices = sorted(" and ".join(map(":".join, option)) for option in possible)
            raise UserError(
                f"{place(row)}: This row may introduce {', or '.join(choices)}. Write the "
                "name as TYPE:NAME."
            )
    return {kind: sorted(map(str, its_names)) for kind, its_names in new.items()}


def _anchored(
    graph: Graph, edges: Edges, lacking: Untrained
) -> tuple[Edges, dict[str, np.ndarray]]:
    """The entities that a path of trained relations joins to a trained entity, and their edges."""
    head, relation, tail = lacking.among(graph, edges)
    edges = edges.take((head | tail) & ~relation)
    left = lacking
    for _ in range(_MOST_HOPS):
        head, _, tail = left.among(graph, edges)
        if not (head != tail).any():
            break
        reached = _entities_of(graph, edges.take(head != tail))
        left = left._replace(
            entities={k: np.setdiff1d(left.entities[k], reached[k]) for k in reached}
        )
    new = {kind: np.setdiff1d(lacking.entities[kind], left.entities[kind]) for kind in graph.counts}
    return edges.take(np.flatnonzero(~left.among(graph, edges).any(axis=0))), new


def _entities_of(graph: Graph, edges: Edges) -> dict[str, np.ndarray]:
    ends, type_ids = np.stack([edges.lhs, edges.rhs]), graph.type_ids[:, edges.rel]
    return {kind: ends[type_ids == type_id] for type_id, kind in enumerate(graph.counts)}


def _announce(fitted: str, lost: str) -> None:
    """A misspelt name is a new entity too, so users get to see them."""
    if lost and not fitted:
        raise UserError(
            f"No path of trained relations joins the model's entities to {lost}. Check the names, "
            "and the order of the columns."
        )
    if lost:
        logger.warning("No path of trained relations leads to %s. They stay untrained.", lost)
    logger.info("Fitted %s.", fitted or "nothing, since the edges introduce no entity")


def _listing(names: Names, entities: dict[str, np.ndarray]) -> str:
    """The count of each type, and its first few names."""
    parts = []
    for kind, indexes in entities.items():
        if len(indexes):
            some = ", ".join(map(repr, names.of(kind, indexes[:3]))) + ", ..." * (len(indexes) > 3)
            of_type = f" of the type {kind}" * (len(entities) > 1)
            parts.append(f"{len(indexes):,} new name(s){of_type} ({some})")
    return " and ".join(parts)

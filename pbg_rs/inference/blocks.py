"""The stream of score blocks that ranking and prediction consume."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from pbg_rs.inference.scorer import JointScorer, Projected, Scorer
from pbg_rs.inference.trained import Trained, group_by, runs
from pbg_rs.kernels.memory import aligned_rows
from pbg_rs.machine import usable_cores
from pbg_rs.storage.edges import Edges
from pbg_rs.threads import map_ahead

BLOCK_FLOATS = 2**19  # of candidates' vectors, and of scores
_MERGED_QUERIES = 1024  # few enough that every core gets some
_FEW_QUERIES = 32
_MANY_GROUPS = 32  # enough to repay compiling another kernel


class Block(NamedTuple):
    queries: np.ndarray  # places among the queries
    candidates: np.ndarray  # entity indexes; ascending, in a scan
    scores: np.ndarray  # [query, candidate]


class Group(NamedTuple):
    """Queries that share a relation, and so the candidates' projections."""

    scorer: Scorer
    places: np.ndarray
    projected: Projected

    def take(self, selection: slice | np.ndarray) -> Group:
        return Group(self.scorer, self.places[selection], self.projected.take(selection))


def scan[Summary](
    trained: Trained,
    queries: Edges,
    side: int,
    summarize: Callable[[Block], Summary],
    only: Mapping[str, np.ndarray] | None = None,
    block_floats: int = BLOCK_FLOATS,
) -> Iterator[Summary]:
    """Score every entity of the right type as the `side` of each query, whose own is ignored.

    `summarize` runs on worker threads, once for each block; what it returns is yielded in a fixed
    order. Each partition is read once. `only` narrows each type's candidates to some indexes.
    """
    groups = {kind: _merged(own) for kind, own in group_queries(trained, queries, side).items()}
    return scan_groups(trained, groups, summarize, only, block_floats)


def group_queries(
    trained: Trained, queries: Edges, side: int, release: bool = True
) -> dict[str, list[Group]]:
    """The queries, projected, by the type of their candidates."""
    anchors = trained.side_vectors(queries, 1 - side, release)
    groups: dict[str, list[Group]] = {}
    for relation, places in group_by(queries.rel):
        scorer = trained.scorer(relation, side)
        group = Group(scorer, places, scorer.queries(anchors[places]))
        groups.setdefault(trained.graph.relations[relation].types[side], []).append(group)
    return groups


def _merged(groups: list[Group]) -> list[Group]:
    """Fewer groups, where the model allows."""
    scorer, model = groups[0].scorer, groups[0].scorer.model
    if any(group.scorer.model != model for group in groups):
        return groups
    is_shared = model.reciprocal and model.shares_candidates and not model.link_uses_relation
    if is_shared and not model.has_offset:  # the relations differ only in their queries
        return _joined(scorer, groups)
    small = [group for group in groups if len(group.places) < _FEW_QUERIES]
    if not model.fused or len(small) < _MANY_GROUPS:
        return groups
    large = [group for group in groups if len(group.places) >= _FEW_QUERIES]
    return large + _joined(JointScorer([group.scorer for group in small]), small)


def _joined(scorer: Scorer, groups: list[Group]) -> list[Group]:
    places = np.concatenate([group.places for group in groups])
    rows = np.concatenate([group.projected.rows for group in groups])
    aligned = aligned_rows(*rows.shape)[:, : rows.shape[1]]
    aligned[:] = rows
    scorers = np.repeat(np.arange(len(groups)), [len(group.places) for group in groups])
    return cut(Group(scorer, places, Projected(aligned, scorers=scorers)), _MERGED_QUERIES)


def cut(group: Group, size: int) -> list[Group]:
    """Into groups of that many queries, or of one if it is smaller."""
    size = max(size, 1)
    return [group.take(slice(at, at + size)) for at in range(0, len(group.places), size)]


def _score_blocks(
    group: Group, indexes: np.ndarray, vectors: np.ndarray, block_floats: int
) -> Iterator[Block]:
    candidates = group.scorer.candidates(vectors)
    for scorer, places, projected in cut(group, block_floats // len(indexes)):
        yield Block(places, indexes, scorer.all_pairs(projected, candidates))


def scan_groups[Summary](
    trained: Trained,
    groups: Mapping[str, list[Group]],
    summarize: Callable[[Block], Summary],
    only: Mapping[str, np.ndarray] | None = None,
    block_floats: int = BLOCK_FLOATS,
) -> Iterator[Summary]:
    """`scan`, for queries that are already grouped."""
    block_size = max(block_floats // trained.config["dimension"], 1)

    def score(task: tuple[list[Group], np.ndarray, np.ndarray]) -> list[Summary]:
        some_groups, indexes, vectors = task
        return [
            summarize(block)
            for group in some_groups
            for block in _score_blocks(group, indexes, vectors, block_floats)
        ]

    def tasks() -> Iterator[tuple[list[Group], np.ndarray, np.ndarray]]:
        for entity_type, its_groups in groups.items():
            shares = min(len(its_groups), 2 * usable_cores())
            for block in _candidates(trained, entity_type, only, block_size):
                yield from ((its_groups[share::shares], *block) for share in range(shares))

    for summaries in map_ahead(score, tasks()):
        yield from summaries


def _candidates(
    trained: Trained, entity_type: str, only: Mapping[str, np.ndarray] | None, block_size: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Blocks of ascending indexes, and their vectors."""
    if only is None:
        stream = trained.checkpoint.stream(entity_type)
        pieces = ((np.arange(first, first + len(vectors)), vectors) for first, vectors in stream)
    else:
        chosen = runs(only[entity_type], 16 * block_size)
        pieces = ((some, trained.checkpoint.vectors(entity_type, some)) for some in chosen)
    for indexes, vectors in pieces:
        for some, block in zip(runs(indexes, block_size), runs(vectors, block_size), strict=True):
            trained.require_finite(block)
            yield some, block

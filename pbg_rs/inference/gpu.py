"""Counting the candidates that beat the truth, with torch on a GPU."""

from collections.abc import Iterator, Mapping

import numpy as np
import torch
from torch import Tensor

from pbg_rs.errors import UserError
from pbg_rs.inference.blocks import candidates_of
from pbg_rs.inference.scorer import Scorer
from pbg_rs.inference.trained import Trained, group_by
from pbg_rs.models.metrics import Metric
from pbg_rs.sides import RHS
from pbg_rs.storage.edges import Edges

_BLOCK_VALUES = 2**26  # of candidates' vectors, and of the largest temporary


def require_device(name: str) -> torch.device:
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError) as error:  # the second from a CPU build
        raise UserError(
            f"The device {name!r} cannot be used with torch {torch.__version__}: "
            f"{str(error).splitlines()[0]}. Install a CUDA build of torch, or use the device cpu."
        ) from None


def count_ahead_on(
    device: torch.device,
    trained: Trained,
    edges: Edges,
    side: int,
    known: tuple[np.ndarray, np.ndarray],
    only: Mapping[str, np.ndarray] | None,
) -> np.ndarray:
    """[edge, raw or filtered] halves, as the kernel `count_ahead` gives them.

    A matrix product rounds differently from place to place. So scores are made in float64 and
    compared in float32, where equal vectors tie.
    """

    def tensor(array: np.ndarray) -> Tensor:
        return torch.tensor(array, device=device)

    halves = torch.zeros((edges.size, 2), dtype=torch.int64, device=device)
    given, truths = (tensor(trained.side_vectors(edges, end)).double() for end in (1 - side, side))
    true_ids, spans, answers = tensor(edges.entities(side)), *map(tensor, known)
    by_type: dict[str, list[tuple[Tensor, _Queries]]] = {}
    for relation, places in group_by(edges.rel):
        rows = tensor(places)
        queries = _Queries(trained.scorer(relation, side), given[rows], truths[rows])
        by_type.setdefault(trained.graph.relations[relation].types[side], []).append(
            (rows, queries)
        )

    block_size = max(_BLOCK_VALUES // trained.config["dimension"], 1)
    for entity_type, groups in by_type.items():
        for indexes, vectors in candidates_of(trained, entity_type, only, block_size):
            ids, block = tensor(indexes), tensor(vectors).double()
            for rows, queries in groups:
                for part, ahead in queries.halves(block):
                    own = rows[part]
                    ahead.masked_fill_(ids == true_ids[own, None], 0)
                    halves[own, 0] += ahead.sum(1)
                    ahead[_known_places(spans[own], answers, ids)] = 0
                    halves[own, 1] += ahead.sum(1)
    return halves.cpu().numpy()


class _Queries:
    """Those of one relation."""

    def __init__(self, scorer: Scorer, given: Tensor, truths: Tensor) -> None:
        self._model, self._side = model, side = scorer.model, scorer.side
        self._r = r = {key: given.new_tensor(value) for key, value in scorer.parameters.items()}
        self._projected = model.project(r, 1 - side, given)
        pair = self._projected, model.project(r, side, truths)
        self._true_scores = model.compare(r, *(pair if side == RHS else pair[::-1])).float()

    def halves(self, block: Tensor) -> Iterator[tuple[slice, Tensor]]:
        """For some queries at a time: 2 where a candidate beats the truth, and 1 for a tie."""
        model, r, side = self._model, self._r, self._side
        candidates = model.project(r, side, block)
        broadcasts = model.metric is None or type(model.metric).all_pairs is Metric.all_pairs
        step = max(_BLOCK_VALUES // (block.numel() if broadcasts else len(block)), 1)
        for start in range(0, len(self._projected), step):
            part = slice(start, start + step)
            scores = model.compare_all(r, side, self._projected[None, part], candidates[None])
            scores, truth = scores.float(), self._true_scores[part, None]
            yield part, (scores > truth).byte() + (scores >= truth).byte()


def _known_places(spans: Tensor, answers: Tensor, ids: Tensor) -> tuple[Tensor, Tensor]:
    """The rows and columns of the queries' known answers, among ascending candidates."""
    counts = spans[:, 1] - spans[:, 0]
    rows = torch.repeat_interleave(counts)
    within = torch.arange(len(rows), device=ids.device) - (counts.cumsum(0) - counts)[rows]
    wanted = answers[spans[rows, 0] + within]
    columns = torch.searchsorted(ids, wanted).clamp(max=len(ids) - 1)
    is_found = ids[columns] == wanted
    return rows[is_found], columns[is_found]

"""Training steps by autograd: for any model and loss, and the fused step's reference."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import attrs
import numpy as np
import torch
from torch import Tensor

from pbg_rs.kernels.batches import (
    NO_LOOPS,
    PLACE,
    Batch,
    draw_batch,
    first_loop,
    max_slots,
    window_start,
)
from pbg_rs.kernels.step.update import ADAGRAD_EPSILON
from pbg_rs.models.base import Model, Parameters
from pbg_rs.models.losses.base import MASKED
from pbg_rs.sides import LHS, RHS
from pbg_rs.storage.edges import Edges
from pbg_rs.training.steps.base import BucketPass, Rates, Step, Train
from pbg_rs.training.tables import Table

# Odd and random: with them as factors, two triples get one key about once in 2⁶⁴.
_KEY_FACTORS = (0x5851F42D4C957F2D, 0x2545F4914F6CDD1D, 0x14057B7EF767814F)


class _Drawn(NamedTuple):
    batch: Batch
    group: Any
    types: np.ndarray  # [side]
    ids: list[Tensor]  # [side]: the edges' entities, and then the pool
    corrections: Tensor  # [side, place]
    relations: Tensor  # of each edge, or just one if the batch does not mix them
    weights: Tensor


@attrs.frozen(kw_only=True)
class TorchStep(Step):
    def index_triples(self, pieces: Iterable[Edges], count: int) -> Tensor:
        keys = [_keys(*torch.from_numpy(np.array(piece, np.int64))) for piece in pieces]
        return torch.cat([torch.from_numpy(np.empty(0, np.int64)), *keys]).sort().values

    @contextmanager
    def prepared(self, work: BucketPass) -> Iterator[Train]:
        threads = torch.get_num_threads()
        torch.set_num_threads(1)  # the workers are our threads
        try:
            yield partial(self._train, work)
        finally:
            torch.set_num_threads(threads)

    def _train(self, work: BucketPass, rates: Rates, order: np.ndarray) -> float:
        return sum(self._step(work, rates, self._draw(work, index)) for index in order)

    def _draw(self, work: BucketPass, index: int) -> _Drawn:
        sampler = work.sampler
        number, _, size = sampler.batches[index]
        group = sampler.groups[number]
        ids = np.zeros((3, max_slots(size, group["negatives"])), np.int64)
        corrections = np.zeros(ids.shape, np.float32)
        corrects = self.loss.wants_corrections and not self.loss.follows_pbg
        batch = draw_batch(sampler, index, ids, corrections if corrects else None)

        places = ids[PLACE, :size]
        relations = sampler.relations[places] if len(sampler.relations) else [group["relation"]]
        weights = np.resize(self.relation_weights[relations], size)
        if len(sampler.weights):
            weights *= sampler.weights[places]
        return _Drawn(
            batch,
            group,
            sampler.ends[number]["type"],
            [torch.from_numpy(ids[side, : first_loop(batch, side)]) for side in (LHS, RHS)],
            torch.from_numpy(corrections),
            torch.from_numpy(np.asarray(relations, np.int64)),
            torch.from_numpy(weights),
        )

    @np.errstate(all="ignore")  # a run that diverges is reported once, by its loss
    def _step(self, work: BucketPass, rates: Rates, drawn: _Drawn) -> float:
        model, is_reversed = self.models[drawn.group["relation"]], drawn.group["is_reversed"]
        relations, global_embeddings = self.shared
        own, rows = model.own_parameter_count, drawn.relations + is_reversed * len(self.models)
        relations = Table(relations.values[:, :own], relations.adagrad_sums[:, :own])
        # Each part is some rows of a table, with the rate and the constraint that they move by.
        entity_rule = rates.entities, model.constrain_entities
        parts = [(work.tables[drawn.types[s]], drawn.ids[s], *entity_rule) for s in (LHS, RHS)]
        parts.append((relations, rows, rates.relations, model.constrain_packed))
        if own < model.parameter_count:
            types = torch.from_numpy(drawn.types.copy())
            parts.append((global_embeddings, types, rates.relations, lambda values: values))

        leaves = [torch.from_numpy(table.values)[ids].requires_grad_() for table, ids, *_ in parts]
        heads, tails, packed, *shared = leaves
        if not len(work.sampler.relations):
            packed = torch.cat([packed[0], *(pair.flatten() for pair in shared)])
        loss = self._edge_losses(model, model.unpack(packed), heads, tails, work.known, drawn)
        loss = (drawn.weights * loss).sum()

        gradients = torch.autograd.grad(loss, leaves, materialize_grads=True)
        if parts[LHS][0] is parts[RHS][0]:
            parts[:2] = [(parts[LHS][0], torch.cat(drawn.ids), *entity_rule)]
            gradients = torch.cat(gradients[:2]), *gradients[2:]
        for (table, ids, rate, constrain), gradient in zip(parts, gradients, strict=True):
            self._update(table, ids, gradient, rate, constrain)
        return loss.item()

    def _edge_losses(
        self,
        model: Model,
        r: Parameters,
        heads: Tensor,
        tails: Tensor,
        known: Tensor,
        drawn: _Drawn,
    ) -> Tensor:
        size, projected = drawn.batch.size, (model.left(r, heads), model.right(r, tails))
        scores, corrections = [], []
        for side, count in enumerate(drawn.batch.negatives):
            if count:
                starts = window_start(size, np.arange(size), count) + np.zeros(size, np.int64)
                places = torch.from_numpy(starts)[:, None] + torch.arange(count)
                pools = projected[side][size:].unflatten(0, (-1, count))
                runs = _in_runs(projected[1 - side][:size], len(pools), min(size, count))
                rivals = model.compare_all(r, side, runs, pools, size)
                is_true = _is_true(known, drawn, side, drawn.ids[side][places])
                scores.append(rivals.masked_fill(is_true, MASKED))
                corrections.append(drawn.corrections[side][places])
        own = [projected[LHS][:size], projected[RHS][:size]]
        positive = model.compare(r, *own)
        if (side := drawn.batch.loop_side) != NO_LOOPS:
            own[side] = model.project(r, side, (tails, heads)[side][:size])
            is_true = _is_true(known, drawn, side, drawn.ids[1 - side][:size, None])
            scores.append(model.compare(r, *own)[:, None].masked_fill(is_true, MASKED))
            corrections.append(torch.zeros_like(positive)[:, None])
        loss = self.loss(positive, torch.cat(scores, 1), torch.cat(corrections, 1))

        relation_weight, norm_weight, n3_weight = self.penalty_weights(model)
        ends = torch.stack([heads[:size], tails[:size]])
        if relation_weight:
            loss = loss + relation_weight * model.penalty(r)
        if norm_weight:
            loss = loss + norm_weight * (ends.square().sum(-1) - 1).relu().sum(0)
        if n3_weight:
            loss = loss + n3_weight * (model.n3(ends).sum(0) + model.relation_n3(r))
        return loss

    def _update(
        self, table: Table, ids: Tensor, gradients: Tensor, rate: float, constrain: Callable
    ) -> None:
        """A row that repeats moves once, by the sum of its gradients."""
        if rate == 0:
            return
        rows, places = ids.unique(return_inverse=True)
        gradient = gradients.new_zeros(len(rows), gradients.shape[1])
        gradient.index_add_(0, places, gradients)
        moves = gradient.any(1).numpy()
        if table.frozen is not None:
            moves &= table.frozen[rows.numpy()] == 0
        moving, step = rows.numpy()[moves], gradient.numpy()[moves]
        if self.optimizer == "adagrad":
            by_row = table.adagrad_sums.ndim == 1
            sums = table.adagrad_sums[moving] + ((step**2).mean(1) if by_row else step**2)
            table.adagrad_sums[moving] = sums
            root = np.sqrt(sums) + ADAGRAD_EPSILON
            step = step / (root[:, None] if by_row else root)
        table.values[moving] = constrain(table.values[moving] - np.float32(rate) * step)


def _in_runs(rows: Tensor, runs: int, length: int) -> Tensor:
    padding = rows[-1:].expand(runs * length - len(rows), -1)
    return torch.cat([rows, padding]).unflatten(0, (runs, length))


def _is_true(known: Tensor, drawn: _Drawn, side: int, replacements: Tensor) -> Tensor:
    """Which negatives are known triples, or the very edge that they were to corrupt."""
    ends = [ids[: len(replacements), None] for ids in drawn.ids]
    is_same = replacements == ends[side]
    if not len(known):
        return is_same
    ends[side] = replacements
    head, tail = ends[::-1] if drawn.group["is_reversed"] else ends
    keys = _keys(head, drawn.relations[:, None], tail)
    return is_same | (known[torch.searchsorted(known, keys).clamp(max=len(known) - 1)] == keys)


def _keys(lhs: Tensor, rel: Tensor, rhs: Tensor) -> Tensor:
    return lhs * _KEY_FACTORS[0] + rel * _KEY_FACTORS[1] + rhs * _KEY_FACTORS[2]

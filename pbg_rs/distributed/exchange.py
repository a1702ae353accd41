"""Keeps the parameters that every machine trains in step, through PBG's parameter servers.

PBG exchanges from another process while training goes on, and loses the updates made meanwhile.
Here the trainer exchanges between rounds, when no worker runs.
"""

import time
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
import torch.distributed as td
from torchbiggraph.parameter_sharing import ParameterClient

from pbg_rs.training.tables import Constraint, Table, row_blocks

_BLOCK_VALUES = 2**19
_TRAINING_PER_EXCHANGE = 24  # so that exchanges take at most 4% of the time


class _Block(NamedTuple):
    key: str
    server: ParameterClient
    local: np.ndarray
    base: np.ndarray  # what `local` was after the last exchange
    constrain: Constraint


class Exchange:
    def __init__(self, shared: Sequence[tuple[Table, Constraint]], servers: list[int]) -> None:
        """Every rank must give the same tables, with the same values, in the same order."""
        self._blocks: list[_Block] = []
        for table, constrain in shared:
            for rows in row_blocks(table.values, _BLOCK_VALUES) if table.values.size else ():
                number, local = len(self._blocks), table.values[rows]
                server = ParameterClient(servers[number % len(servers)])
                allowed = partial(table.constrained, rows, constrain=constrain)
                block = _Block(str(number), server, local, local.copy(), allowed)
                server.store(block.key, torch.from_numpy(block.base), overwrite=False)
                self._blocks.append(block)
        self._next_due = 0.0

    def merge_if_due(self) -> None:
        started = time.monotonic()
        if started >= self._next_due:
            self._merge()
            ended = time.monotonic()
            self._next_due = ended + _TRAINING_PER_EXCHANGE * (ended - started)

    def settle(self, group: td.ProcessGroup) -> None:
        """Afterwards every rank holds the same values, with all ranks' changes in them."""
        for turn in range(group.size()):
            if turn == group.rank():
                self._merge()
                for block in self._blocks:
                    self._fetch(block)  # a store has no reply; this shows that it has landed
            td.barrier(group)
        for block in self._blocks:
            block.local[...] = block.base[...] = block.constrain(self._fetch(block))

    def _merge(self) -> None:
        for block in self._blocks:
            theirs, base = self._fetch(block), block.base
            merged = block.constrain(base + combine_changes(block.local - base, theirs - base))
            block.server.store(block.key, torch.from_numpy(merged - theirs), accum=True)
            block.local[...] = base[...] = merged

    def _fetch(self, block: _Block) -> np.ndarray:
        return block.server.get(block.key, torch.empty(block.base.shape)).numpy()


def combine_changes(mine: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """Row by row: the sum of changes that are orthogonal, and the mean of those that are parallel.

    Between two exchanges a busy relation nearly converges on each machine, so adding up N
    machines' changes would overshoot N-fold and diverge. Averaging them all would instead slow
    the rows that only one machine saw. This rule is Adasum (Maleki et al. 2021).
    """
    shared = np.vecdot(mine, theirs)[:, None]

    def without_half_the_overlap(change: np.ndarray) -> np.ndarray:
        squared_length = np.maximum(np.vecdot(change, change)[:, None], 1e-30)
        return change * (1 - shared / (2 * squared_length))

    return without_half_the_overlap(mine) + without_half_the_overlap(theirs)

"""What PBG 1.0.0 needs to run on a current stack, and to read what we save."""

import warnings
from types import NoneType
from typing import Any, get_args

import torchbiggraph.schema
from torch import Tensor
from torchbiggraph.checkpoint_manager import CheckpointManager
from torchbiggraph.model import COMPARATORS, AbstractComparator

from pbg_rs.config.parsing import parse
from pbg_rs.models.metrics import METRICS
from pbg_rs.storage.checkpoint import read_config


def apply() -> None:
    # PBG triggers these in every run, and its users can do nothing about them.
    for message in ("TypedStorage is deprecated", "The given NumPy array is not writable"):
        warnings.filterwarnings("ignore", message, module="torchbiggraph")
    torchbiggraph.schema.unpack_optional = _unpack_optional
    # Our own keys are saved apart from PBG's.
    CheckpointManager.read_config = lambda manager: parse(read_config(manager.storage.path))
    COMPARATORS.register("l1", _L1Comparator)


def _unpack_optional(kind: Any) -> Any:
    """PBG compares types with `is`, which fails once typing's cache has dropped one."""
    arguments = get_args(kind)
    if len(arguments) != 2 or arguments[1] is not NoneType:
        raise TypeError("Not an optional type")
    return arguments[0]


class _L1Comparator(AbstractComparator):
    """For PBG's own model, which a user's trainer or evaluator gets."""

    def prepare(self, embs: Tensor) -> Tensor:
        return embs

    def forward(
        self, lhs_pos: Tensor, rhs_pos: Tensor, lhs_neg: Tensor, rhs_neg: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        l1 = METRICS["l1"]
        distances = l1.all_pairs(rhs_pos, lhs_neg), l1.all_pairs(lhs_pos, rhs_neg)
        return -l1.pairs(lhs_pos, rhs_pos), -distances[0], -distances[1]

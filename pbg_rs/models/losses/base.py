"""What a loss is, and the limit term that several share."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import attrs
import numpy as np

from pbg_rs.kernels.step.negatives import FusedLoss
from pbg_rs.models.arrays import Array

MASKED = -1e9  # the score of a negative that must not count, as in PBG


@attrs.frozen(kw_only=True)
class Loss:
    """A subclass's own fields are config keys, and get the config's values."""

    name: ClassVar[str]
    fused_class: ClassVar[type[FusedLoss] | None] = None
    wants_corrections: ClassVar[bool] = False

    directions: int = 1  # in how many batches of a pass an edge is met
    follows_pbg: bool = False  # whether PBG's keys chose the negatives
    floor: float = 0  # a fused form may sample gradients below this share of all; 0 is exact

    def __call__(self, positive: Array, negatives: Array, corrections: Array) -> Array:
        """Each edge's loss, from torch tensors of its score and its row of negatives' scores.

        `corrections` has the logarithm of how many entities each negative stands for, or zeros.
        """
        raise NotImplementedError

    def fused_options(self) -> tuple[float, ...]:
        """The values that `fused_class` finds in its `options`, as float32."""
        return ()

    @classmethod
    def defaults(cls, suited: Mapping[str, float], follows_pbg: bool) -> dict[str, float]:
        """Values for its keys, given those that suit the model."""
        return {key: suited[key] for key in cls.config_keys() if key in suited}

    @classmethod
    def problems(cls, config: Mapping[str, Any]) -> Iterator[str]:
        """Why the config's values cannot all take effect."""
        return iter(())

    # The rest follows from the above.

    @classmethod
    def config_keys(cls) -> list[str]:
        return [key for key in attrs.fields_dict(cls) if key not in attrs.fields_dict(Loss)]

    @property
    def fused(self) -> FusedLoss | None:
        options = tuple(map(np.float32, self.fused_options()))
        return self.fused_class(options) if self.fused_class else None


def limit_term(positive: Array, limit: float) -> Array:
    """[f − γ2]₊, where f is minus the score (Zhou et al. 2017)."""
    return (-positive - limit).relu()

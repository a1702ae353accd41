"""Parameters with their optimiser state."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pbg_rs.models.relations import RelationModels

Key = tuple[str, int]  # of an entity table: its type and its partition
Constraint = Callable[[np.ndarray], np.ndarray]

_BLOCK_VALUES = 2**17  # a block and its temporaries stay in the cache


class Table(NamedTuple):
    """As in PBG, entities keep one sum of squared gradients for each row, and relations one for
    each value."""

    values: np.ndarray
    adagrad_sums: np.ndarray
    frozen: np.ndarray | None = None  # [row]: 1 where training must change nothing, as float32

    @classmethod
    def zeros(cls, shape: tuple[int, int]) -> Table:
        return cls(np.zeros(shape, np.float32), np.zeros(shape, np.float32))

    @property
    def arrays(self) -> list[np.ndarray]:
        return [array for array in self if array is not None]

    def rows(self, first: int, count: int) -> Table:
        return Table(*(array[first : first + count] for array in self.arrays))

    def constrained(self, rows: slice, proposed: np.ndarray, constrain: Constraint) -> np.ndarray:
        """What some rows may become, given values that are proposed for them."""
        if self.frozen is None:
            return constrain(proposed)
        return np.where(self.frozen[rows, None] > 0, self.values[rows], constrain(proposed))

    def is_finite(self) -> bool:
        # The extremes show any NaN or infinity, and need no temporary array.
        blocks = (array[rows] for array in self[:2] for rows in row_blocks(self.values))
        return all(np.isfinite([b.min(initial=0), b.max(initial=0)]).all() for b in blocks)


class SharedParameters(NamedTuple):
    """Every parameter but the entities'. All buckets train them."""

    relations: Table
    global_embeddings: Table  # [entity type, dimension], or empty

    @classmethod
    def zeros(cls, models: RelationModels) -> SharedParameters:
        return cls(Table.zeros(models.table_shape), Table.zeros(models.globals_shape))

    def named(self, models: RelationModels) -> dict[str, np.ndarray]:
        """Views of the values, under a checkpoint's names."""
        return models.views(self.relations.values, self.global_embeddings.values)


def row_blocks(values: np.ndarray, size: int = _BLOCK_VALUES) -> list[slice]:
    step = max(1, size // max(values.shape[1], 1))
    return [slice(start, start + step) for start in range(0, len(values), step)]

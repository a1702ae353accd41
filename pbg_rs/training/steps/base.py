"""What the fused and the torch step share."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import attrs
import numpy as np

from pbg_rs.kernels.batches import Sampler
from pbg_rs.models.base import Model
from pbg_rs.models.losses.base import Loss
from pbg_rs.storage.edges import Edges
from pbg_rs.training.tables import SharedParameters, Table


class Rates(NamedTuple):
    """A rate of 0 leaves those parameters exactly as they are."""

    entities: float
    relations: float


class BucketPass(NamedTuple):
    """One pass over one bucket."""

    sampler: Sampler
    known: Any  # from the step's `index_triples`: those that are no negatives
    tables: list[Table]  # by entity type


Train = Callable[[Rates, np.ndarray], float]  # takes a step for each batch; returns their loss


@attrs.frozen(kw_only=True)
class Step:
    """Minimises, over the edges, each one's weight times its loss and its penalties."""

    models: Sequence[Model]  # by relation
    relation_weights: np.ndarray
    shared: SharedParameters
    loss: Loss
    constraint_weight: float = 0
    regularization_coef: float = 0
    optimizer: str = "adagrad"

    def index_triples(self, pieces: Iterable[Edges], count: int) -> Any:
        """A set of at most `count` triples, in the form that this step looks up."""
        raise NotImplementedError

    def prepared(self, work: BucketPass) -> AbstractContextManager[Train]:
        """Any thread may call what this gives. The tables are up to date once it has ended."""
        raise NotImplementedError

    def penalty_weights(self, model: Model) -> tuple[float, float, float]:
        """Of the relation's soft constraint, the entities' soft cap, and N3.

        An edge may be met once for each side. As in PBG, N3 counts for each set of parameters.
        """
        constraints = self.constraint_weight / self.loss.directions
        n3 = self.regularization_coef / (1 if model.reciprocal else self.loss.directions)
        return constraints, constraints * model.has_soft_norm, n3

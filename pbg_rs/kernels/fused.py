"""What a model and a metric supply to run in compiled code."""

from typing import Any, NamedTuple

import numpy as np

from pbg_rs.kernels.algebra import real_n3
from pbg_rs.kernels.compiling import inlined, with_inlined_methods
from pbg_rs.kernels.simd.rows import Row, total

ZERO, ONE, TWO = np.float32(0), np.float32(1), np.float32(2)
SMALLEST_NORM = np.float32(1e-12)


@with_inlined_methods
class FusedMetric(NamedTuple):
    """A metric on rows. A subclass overrides methods and adds no fields."""

    width: int  # of the vectors; their rows may be longer, by zeros
    sign: np.float32

    def measure(self, left: Row, right: Row) -> Any:
        """Write it as one `total`, so that it also serves stacks of rows."""
        raise NotImplementedError

    def add_gradient(self, left: Row, right: Row, d: Any, d_left: Row, d_right: Row) -> None:
        """`d` is the loss's gradient for the metric's value."""
        raise NotImplementedError


@with_inlined_methods
class FusedModel(NamedTuple):
    """A model's score and gradient on rows, which the contract tests hold to autograd.

    A subclass overrides methods and adds no fields; its own constants go in `options`.
    `relation` is one relation's parameters end to end, and `d_x` is the loss's gradient for `x`.
    The rows that are scored may be longer than `width`, by zeros.
    """

    dimension: int
    width: int  # of a projection; at least the dimension
    parameters: int  # of a relation
    metric: FusedMetric
    max_norm: np.float32
    options: Any = ()

    def project(self, relation: Row, side: int, entity: Row, out: Row) -> np.float32:
        """Write left(entity) or right(entity) to `out`. The float returned is the next `memo`."""
        raise NotImplementedError

    def project_gradient(
        self, relation: Row, side: int, entity: Row, memo: float, gradient: Row, d_relation: Row
    ) -> None:
        """Turn the gradient for a projection into the entity's, in place; add to `d_relation`."""
        raise NotImplementedError

    def measured_part(self, projected: Row) -> Row:
        """What the metric sees of a projection."""
        return projected if self.metric.width == self.width else projected[: self.metric.width]

    def link(self, relation: Row, left: Row, right: Row, measured: Any) -> Any:
        """The score of two projections, given in either order, from their metric's value."""
        return self.metric.sign * measured

    def score_gradient(
        self, relation: Row, left: Row, right: Row, measured: float, d_score: float, out: Row
    ) -> None:
        """Add to the gradients in `out`, which are (d_left, d_right, d_relation)."""
        d_left, d_right = self.measured_part(out[0]), self.measured_part(out[1])
        self.metric.add_gradient(left, right, self.metric.sign * d_score, d_left, d_right)

    def penalize(self, relation: Row, weight: float, d_relation: Row) -> Any:
        """Return `weight` times the relation's soft constraint, and add its gradient."""
        return ZERO

    def n3(self, vector: Row, weight: float, d_vector: Row) -> Any:
        """The same for an entity's N3 norm."""
        return real_n3(vector, weight, d_vector)

    def relation_n3(self, relation: Row, weight: float, d_relation: Row) -> Any:
        return ZERO

    def constrain_entity(self, moved: Row, entity: Row) -> None:
        """Write the nearest allowed vector to `moved` into `entity`."""
        entity[:] = moved * (
            min(ONE, self.max_norm / norm(moved)) if self.max_norm < np.inf else ONE
        )

    def constrain_relation(self, relation: Row) -> None:
        pass


@inlined
def dot(a: Row, b: Row) -> Any:
    return total(a * b)


@inlined
def norm(x: Row) -> Any:
    return max(np.sqrt(total(x * x)), SMALLEST_NORM)

"""How low in its cells' scores a query may go, on a budget."""

import numpy as np

from pbg_rs.kernels.compiling import kernel
from pbg_rs.kernels.simd.rows import largest, row, total

_STEPS = 32


@kernel
def find_cutoffs(
    scores: np.ndarray, sizes: np.ndarray, budgets: np.ndarray, cutoffs: np.ndarray
) -> None:
    """The cells whose scores reach a query's cutoff have sizes that add up to its budget, if any
    do, and are hardly more than that takes. Bisection is several times as fast as sorting."""
    weights = row("sizes", sizes, 0, scores.shape[1])
    for q, budget in enumerate(budgets):
        own = row("scores", scores, q, scores.shape[1])
        low, high = -largest(-own), largest(own)
        for _ in range(_STEPS):
            middle = np.float32(low / 2 + high / 2)
            if total(weights * np.maximum(np.sign(own - middle), 0)) >= budget:
                low = middle
            else:
                high = middle
        cutoffs[q] = low

"""Matrices laid out for vector loads."""

import numpy as np

from pbg_rs.kernels.compiling import inlined
from pbg_rs.kernels.simd.lanes import LANES


@inlined
def padded(width: int) -> int:
    return (width + LANES - 1) // LANES * LANES


def aligned_rows(count: int, width: int, zeroed: bool = True) -> np.ndarray:
    """A float32 matrix, its rows padded to whole cache lines so that no load straddles two."""
    stride = padded(width)
    buffer = (np.zeros if zeroed else np.empty)(count * stride + LANES, np.float32)
    start = -buffer.ctypes.data // buffer.itemsize % LANES
    return buffer[start : start + count * stride].reshape(count, stride)

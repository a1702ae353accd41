"""Complex and matrix arithmetic on rows, which several models share.

A complex row holds its real parts and then its imaginary parts. A matrix lies row after row.
"""

from typing import Any

import numpy as np

from pbg_rs.kernels.compiling import inlined
from pbg_rs.kernels.simd.lanes import LANES
from pbg_rs.kernels.simd.rows import Row, hold, stack, total, total_held

_ZERO, _THREE = np.float32(0), np.float32(3)


@inlined
def multiply_complex(x: Row, factor: Row, half: int, sign: Any) -> None:
    """x *= factor; or, if `sign` is −1, by its conjugate."""
    for first in range(0, half, LANES):
        size = min(LANES, half - first)
        real, imag = x[first:][:size], x[half + first :][:size]
        a, b = hold(real), hold(imag)
        c, d = factor[first:][:size], sign * factor[half + first :][:size]
        real[:] = a * c - b * d
        imag[:] = a * d + b * c


@inlined
def add_factor_gradient(x: Row, scale: Any, d_product: Row, half: int, d_factor: Row) -> None:
    """For the product of a complex factor and `scale * x`."""
    a, b = scale * x[:half], scale * x[half : 2 * half]
    d_a, d_b = d_product[:half], d_product[half : 2 * half]
    d_real, d_imag = d_factor[:half], d_factor[half : 2 * half]
    d_real += d_a * a + d_b * b
    d_imag += d_b * a - d_a * b


@inlined
def real_n3(x: Row, weight: Any, d_x: Row) -> Any:
    """Return `weight` times the sum of the cubed magnitudes, and add its gradient."""
    d_x += _THREE * weight * abs(x) * x
    return weight * total(abs(x) * x * x)


@inlined
def complex_n3(x: Row, half: int, weight: Any, d_x: Row) -> Any:
    cubes = hold(_ZERO)
    for first in range(0, half, LANES):
        size = min(LANES, half - first)
        real, imag = hold(x[first:][:size]), hold(x[half + first :][:size])
        d_real, d_imag = d_x[first:][:size], d_x[half + first :][:size]
        square = hold(real * real + imag * imag)
        modulus = hold(np.sqrt(square))
        d_real += _THREE * weight * modulus * real
        d_imag += _THREE * weight * modulus * imag
        cubes = hold(cubes + square * modulus)
    return weight * total_held(cubes, LANES)


@inlined
def matrix_times(matrix: Row, x: Row, size: int, out: Row) -> None:
    """out = matrix @ x"""
    for first in range(0, size, LANES):
        count = min(LANES, size - first)
        out[first:][:count] = total(stack("each", matrix[first * size :][:size], size, count) * x)


@inlined
def times_matrix(x: Row, matrix: Row, size: int, out: Row) -> None:
    """out = x @ matrix"""
    for first in range(0, size, LANES):
        count, even, odd = min(LANES, size - first), hold(_ZERO), hold(_ZERO)
        # Two sums, so that each addition need not wait for the last.
        for i in range(size):
            even, odd = odd, hold(even + x[i] * matrix[i * size + first :][:count])
        out[first:][:count] = even + odd


@inlined
def add_outer(column: Row, line: Row, size: int, matrix: Row) -> None:
    for i in range(size):
        target = matrix[i * size :][:size]
        target += column[i] * line

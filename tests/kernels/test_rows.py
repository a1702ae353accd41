"""Row expressions against NumPy, at every length around the vector width."""

import numba
import numpy as np
import pytest

from pbg_rs.kernels.simd.rows import (
    hold,
    largest,
    positive_lanes,
    row,
    stack,
    store_tile,
    total,
    total_held,
)


@numba.njit
def evaluate(inputs, outputs, size):
    a, b = row("in", inputs, 0, size), row("in", inputs, 1, size)
    row("out", outputs, 0, size)[:] = np.sign(a - b) * abs(a) + np.maximum(-b, 0.25) / 2
    row("out", outputs, 1, size)[:] = np.exp(30 * a)
    row("out", outputs, 2, size)[:] = np.log(np.sqrt(abs(b)) * np.exp(20 * a))
    running = row("out", outputs, 3, size)
    running += a
    running *= 3
    running -= b
    first = min(size, 16)
    return total(a * b + 1), total_held(hold(a[:first]) + 1, first)


@pytest.mark.parametrize("size", [0, 1, 15, 16, 17, 31, 32, 33, 100])
def test_rows_compute_what_numpy_does_and_touch_nothing_else(size):
    inputs = np.random.default_rng(size).uniform(-2, 2, (2, 120)).astype(np.float32)
    inputs[1, :3] = inputs[0, :3]
    inputs[:, size:] = np.nan
    outputs = np.full((4, 120), 7, np.float32)
    sums = evaluate(inputs, outputs, size)

    a, b = inputs[:, :size].astype(float)
    np.testing.assert_allclose(sums, [(a * b + 1).sum(), (a[:16] + 1).sum()], rtol=1e-5, atol=1e-5)
    expected = np.sign(a - b) * abs(a) + np.maximum(-b, 0.25) / 2
    np.testing.assert_allclose(outputs[0, :size], expected, atol=1e-6)
    np.testing.assert_allclose(outputs[1, :size], np.exp(30 * a), rtol=1e-5)
    np.testing.assert_allclose(outputs[2, :size], np.log(abs(b)) / 2 + 20 * a, atol=1e-5)
    np.testing.assert_allclose(outputs[3, :size], 3 * (7 + a) - b, rtol=1e-6)
    assert (outputs[:, size:] == 7).all()


@numba.njit
def distances(inputs, outputs, size, count):
    rows = stack("each", row("in", inputs, 1, size), inputs.shape[1], count)
    row("out", outputs, 0, count)[:] = total(abs(row("in", inputs, 0, size) - rows) + 1)


@pytest.mark.parametrize("size", [1, 16, 37])
@pytest.mark.parametrize("count", [1, 4, 5, 15, 16])
def test_a_stack_sums_each_of_its_rows_the_same_way(size, count):
    inputs = np.random.default_rng(size).normal(size=(count + 1, 40)).astype(np.float32)
    inputs[1::3] = inputs[1]
    outputs = np.full((1, 20), 7, np.float32)
    distances(inputs, outputs, size, count)
    expected = (abs(inputs[0] - inputs[1:]) + 1)[:, :size].sum(axis=1)
    np.testing.assert_allclose(outputs[0, :count], expected, rtol=1e-5)
    assert (outputs[0, :count:3] == outputs[0, 0]).all() and (outputs[0, count:] == 7).all()


@numba.njit
def tile_of_distances(inputs, outputs, size, height, width):
    down = stack("down", row("in", inputs, 0, size), inputs.shape[1], height)
    across = stack("across", row("in", inputs, 1, size), inputs.shape[1], width)
    sums = total(abs(down - across) + 1)
    store_tile(sums, row("out", outputs, 0, width), outputs.shape[1], height, width)
    first = row("in", inputs, 0, size)
    return largest(first - 9), positive_lanes(first[: min(size, 16)])


@pytest.mark.parametrize("size", [1, 16, 37])
@pytest.mark.parametrize(("height", "width"), [(1, 1), (4, 4), (3, 4), (4, 2)])
def test_a_tile_has_the_very_sums_of_a_stack(size, height, width):
    inputs = np.random.default_rng(size).normal(size=(5, 40)).astype(np.float32)
    outputs, expected = np.full((2, 5, 20), 7, np.float32)
    most, bits = tile_of_distances(inputs, outputs, size, height, width)
    for down in range(height):
        distances(inputs[[down, 1, 2, 3, 4]], expected[down:], size, width)
    np.testing.assert_equal(outputs, expected)
    assert most == (inputs[0, :size] - 9).max()
    assert bits == sum(2**i for i in range(min(size, 16)) if inputs[0, i] > 0)

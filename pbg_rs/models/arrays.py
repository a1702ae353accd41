"""Vector arithmetic that serves NumPy arrays and torch tensors alike, along the last axis."""

import sys
from types import ModuleType
from typing import Any

import numpy as np

from pbg_rs.kernels.fused import SMALLEST_NORM

type Array = Any  # a NumPy array or a torch tensor


def library(array: Array) -> ModuleType:
    """torch or NumPy, whichever `array` belongs to."""
    return sys.modules["torch"] if hasattr(array, "requires_grad") else np


def dot(a: Array, b: Array) -> Array:
    """The last axis is kept."""
    return library(a).linalg.vecdot(a, b)[..., None]


def append(vectors: Array, more: Array) -> Array:
    return library(vectors).concatenate([vectors, more], -1)


def halves(vectors: Array) -> tuple[Array, Array]:
    half = vectors.shape[-1] // 2
    return vectors[..., :half], vectors[..., half:]


def multiply_complex(x: Array, real: Array, imag: Array) -> Array:
    """The halves of `x` are its real and imaginary parts."""
    a, b = halves(x)
    return append(a * real - b * imag, a * imag + b * real)


def cubed_moduli(real: Array, imag: Array) -> Array:
    return ((real**2 + imag**2) ** 1.5).sum(-1)


def length(vectors: Array) -> Array:
    return dot(vectors, vectors).clip(min=float(SMALLEST_NORM) ** 2) ** 0.5


def unit_length(vectors: Array) -> Array:
    return vectors / length(vectors)


def clip_length(vectors: Array, limit: float) -> Array:
    """The scale is a constant to autograd."""
    plain = vectors if library(vectors) is np else vectors.detach()
    return vectors * (limit / length(plain)).clip(max=1)

"""Counter-based random numbers, a binary search, and a compact set of triples."""

from collections.abc import Iterable

import numpy as np

from pbg_rs.kernels.compiling import inlined, kernel
from pbg_rs.kernels.simd.rows import prefetch_item

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)
AHEAD = 24  # triples, whose slots are on their way to the cache


@inlined
def mix(state: np.uint64, value: int) -> np.uint64:
    """The `value`-th output of the SplitMix64 generator that starts at `state`."""
    bits = state + _GOLDEN * np.uint64(value + 1)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inlined
def scatter(value: int) -> np.uint64:
    """A cheaper hash than `mix`, whose high bits are good."""
    bits = np.uint64(value) * _GOLDEN
    return (bits ^ (bits >> _HALF)) * _GOLDEN


@inlined
def below(bits: np.uint64, limit: int) -> int:
    """A number in [0, limit), for a limit up to 2³²."""
    return np.int64(((bits >> _HALF) * np.uint64(limit)) >> _HALF)  # type: ignore[return-value]


@inlined
def fraction(bits: np.uint64) -> np.float64:
    return np.float64(bits >> _HALF) / 2**32


@inlined
def find(ascending: np.ndarray, value: int) -> int:
    """np.searchsorted, which in Numba needs reference counts."""
    low, high = 0, len(ascending)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ascending[middle] < value else (low, middle)
    return low


def triple_set(pieces: Iterable[tuple[np.ndarray, ...]], capacity: int) -> np.ndarray:
    """An open-address table of 32-bit fingerprints; it errs about once in a billion look-ups.

    Each piece is (lhs, rel, rhs), and together they hold at most `capacity` triples.
    """
    table = np.zeros(2 * capacity + 1, np.uint32)
    for piece in pieces:
        add_triples(table, *piece)
    return table


@inlined
def _hash(lhs: int, relation: int, rhs: int) -> np.uint64:
    return mix(mix(np.uint64(relation) << _HALF, lhs), rhs)


@inlined
def _probe(table: np.ndarray, lhs: int, relation: int, rhs: int) -> tuple[int, np.uint32]:
    """The slot that holds a triple, or the empty one where it belongs; and its fingerprint."""
    bits = _hash(lhs, relation, rhs)
    fingerprint = np.uint32(bits | np.uint64(1))
    slot = below(bits, len(table))
    while table[slot] != 0 and table[slot] != fingerprint:
        slot = slot + 1 if slot + 1 < len(table) else 0
    return slot, fingerprint


@inlined
def has_triple(table: np.ndarray, lhs: int, relation: int, rhs: int) -> bool:
    return table[_probe(table, lhs, relation, rhs)[0]] != 0


@kernel
def add_triples(table: np.ndarray, lhs: np.ndarray, rel: np.ndarray, rhs: np.ndarray) -> None:
    for i in range(len(rel)):
        later = min(i + AHEAD, len(rel) - 1)
        prefetch_item(table, below(_hash(lhs[later], rel[later], rhs[later]), len(table)))
        slot, fingerprint = _probe(table, lhs[i], rel[i], rhs[i])
        table[slot] = fingerprint


def contains(table: np.ndarray, lhs: np.ndarray, rel: np.ndarray, rhs: np.ndarray) -> np.ndarray:
    """Which triples are in a set. The three arrays broadcast."""
    columns = np.broadcast_arrays(lhs, rel, rhs)
    found = np.empty(columns[0].shape, bool)
    lhs, rel, rhs = (column.flatten() for column in columns)
    _find_triples(table, lhs, rel, rhs, found.reshape(-1))
    return found


@kernel
def _find_triples(
    table: np.ndarray, lhs: np.ndarray, rel: np.ndarray, rhs: np.ndarray, found: np.ndarray
) -> None:
    for i in range(len(found)):
        found[i] = has_triple(table, lhs[i], rel[i], rhs[i])

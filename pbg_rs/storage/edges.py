"""Bucket files: the edges between one pair of partitions."""

import functools
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from pbg_rs.errors import UserError

PBG_FORMAT_VERSION = 1
WEIGHT = "weight"  # the optional data set that PBG's unreleased main adds to a bucket
ENTITY_BITS = 40  # of a key, which leaves room for 8 million relations
ENTITY_MASK = 2**ENTITY_BITS - 1

_MOST_FILES_REMEMBERED = 2**16

Bucket = tuple[int, int]


class Edges(NamedTuple):
    """Three int64 arrays of equal length, named as in PBG's files."""

    lhs: np.ndarray
    rel: np.ndarray
    rhs: np.ndarray

    @classmethod
    def concatenate(cls, pieces: Iterable["Edges"]) -> "Edges":
        empty = np.empty(0, np.int64)
        columns = zip(cls(empty, empty, empty), *pieces, strict=True)
        return cls(*map(np.concatenate, columns))

    @property
    def size(self) -> int:
        return len(self.rel)

    def entities(self, side: int) -> np.ndarray:
        return (self.lhs, self.rhs)[side]

    def keys(self, side: int) -> np.ndarray:
        """One number for each edge's relation and its entity on one side."""
        return self.rel << ENTITY_BITS | self.entities(side)

    def take(self, selection: np.ndarray | slice) -> "Edges":
        return Edges(*(column[selection] for column in self))


def bucket_file(folder: Path, bucket: Bucket) -> Path:
    return folder / f"edges_{bucket[0]}_{bucket[1]}.h5"


@contextmanager
def open_hdf5(path: Path) -> Iterator[h5py.File]:
    """Open one of PBG's HDF5 files to read."""
    try:
        # These files are never changed once written, and many shared file systems cannot lock.
        file = h5py.File(path, "r", locking=False)
    except OSError as error:
        raise _unreadable(path, error) from None
    with file:
        if file.attrs.get("format_version") != PBG_FORMAT_VERSION:
            raise UserError(f"{path} is not in PBG's file format, version {PBG_FORMAT_VERSION}.")
        yield file


def count_edges(folder: Path, bucket: Bucket) -> int:
    return _columns_of(bucket_file(folder, bucket)).size


def read_edges(folder: Path, bucket: Bucket, chunk: int = 0, chunks: int = 1) -> Edges:
    """One of `chunks` equal parts of a bucket. Ids count from the start of their partition."""
    path = bucket_file(folder, bucket)
    size, offsets, _ = _columns_of(path)
    start, stop = chunk * size // chunks, (chunk + 1) * size // chunks
    if start == stop:
        return Edges.concatenate([])
    if offsets is None:
        with open_hdf5(path) as file:
            columns = [file[name][start:stop] for name in Edges._fields]
        return Edges(*(column.astype(np.int64, copy=False) for column in columns))
    edges = Edges(*(np.empty(stop - start, np.int64) for _ in offsets))
    with path.open("rb") as raw:
        for column, offset in zip(edges, offsets, strict=True):
            raw.seek(offset + start * column.itemsize)
            if raw.readinto(column.data) < column.nbytes:
                raise UserError(f"{path} was cut short while it was read.")
    return edges


def read_weights(
    folder: Path, bucket: Bucket, chunk: int = 0, chunks: int = 1
) -> np.ndarray | None:
    """The weights of `read_edges`' edges, as float32; None if the bucket has none."""
    path = bucket_file(folder, bucket)
    size, _, is_weighted = _columns_of(path)
    if not is_weighted:
        return None
    with open_hdf5(path) as file:
        if file[WEIGHT].shape != (size,):
            raise UserError(f"{path} needs one {WEIGHT} for each edge.")
        weights = file[WEIGHT][chunk * size // chunks : (chunk + 1) * size // chunks]
    weights = weights.astype(np.float32, copy=False)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise UserError(f"{path} has a {WEIGHT} that is negative or not finite.")
    return weights


class _Columns(NamedTuple):
    size: int
    offsets: list[int] | None  # in the file, if each is a plain array of int64
    is_weighted: bool


def _columns_of(path: Path) -> _Columns:
    """Remembered while the file stays the same: opening HDF5 costs more than a small bucket."""
    try:
        status = path.stat()
    except OSError as error:
        raise _unreadable(path, error) from None
    return _find_columns(path, (status.st_ino, status.st_size, status.st_mtime_ns))


@functools.lru_cache(_MOST_FILES_REMEMBERED)
def _find_columns(path: Path, _stamp: object) -> _Columns:
    with open_hdf5(path) as file:
        columns = [file.get(name) for name in Edges._fields]
        shapes = {(0,) if column is None else column.shape for column in columns}
        if len(shapes) > 1 or len(shape := shapes.pop()) != 1:
            raise UserError(f"{path} needs lhs, rel and rhs, of equal length.")
        offsets = [shape[0] and c.dtype == np.int64 and c.id.get_offset() for c in columns]
        return _Columns(shape[0], offsets if all(offsets) else None, WEIGHT in file)


def _unreadable(path: Path, error: OSError) -> UserError:
    is_missing = isinstance(error, FileNotFoundError)
    return UserError(f"{path} is missing." if is_missing else f"{path} cannot be read: {error}")

"""Bucket files: the edges between one pair of partitions."""

import io
import os
from collections.abc import Iterable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
import xxhash

from pbg_rs.errors import UserError
from pbg_rs.storage.checksums import StoredFile
from pbg_rs.storage.hdf5 import open_hdf5

WEIGHT = "weight"  # the optional data set that PBG's unreleased main adds to a bucket
ENTITY_BITS = 40  # of a key, which leaves room for 8 million relations
ENTITY_MASK = 2**ENTITY_BITS - 1

_SMALL_FILE_BYTES = 2**18

Bucket = tuple[int, int]


class Edges(NamedTuple):
    """Three arrays of equal length, named as in PBG's files: int64, or uint32 in training."""

    lhs: np.ndarray
    rel: np.ndarray
    rhs: np.ndarray

    @classmethod
    def concatenate(cls, pieces: Iterable[Edges]) -> Edges:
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

    def take(self, selection: np.ndarray | slice) -> Edges:
        return Edges(*(column[selection] for column in self))


def bucket_file(folder: Path, bucket: Bucket) -> Path:
    return folder / f"edges_{bucket[0]}_{bucket[1]}.h5"


class _Columns(NamedTuple):
    size: int
    offsets: list[int] | None  # in the file, if each is a plain array of int64
    is_weighted: bool

    def chunk(self, chunk: int, chunks: int) -> slice:
        return slice(chunk * self.size // chunks, (chunk + 1) * self.size // chunks)

    def frame(self, content: bytearray) -> bytes:
        """A digest of all that a file holds beside these columns' values."""
        rest = np.array(content)
        for offset in self.offsets or ():
            rest[offset : offset + 8 * self.size] = 0
        return xxhash.xxh3_128_digest(rest.data)


class BucketReader:
    """Parsing HDF5 costs far more than reading a small bucket. So files that differ only in their
    values are parsed once: `seen` is shared, and has a small file's columns by its length."""

    def __init__(self, stored: StoredFile, seen: dict[int, tuple[_Columns, bytes]]) -> None:
        self._stored, self._seen = stored, seen
        self._columns: _Columns | None = None
        self._signature: object = None  # of the file that they were found in

    def size(self) -> int:
        if self._columns and self._stored.checksum:  # other content would be refused when read
            return self._columns.size
        with self._stored.open() as raw:
            return self._find_columns(raw).size

    def has_weights(self) -> bool:
        with self._stored.open() as raw:
            return self._find_columns(raw).is_weighted

    def edges(self, chunk: int = 0, chunks: int = 1) -> Edges:
        """One of `chunks` equal parts. Ids count from the start of their partition."""
        with self._stored.open() as raw:
            columns = self._find_columns(raw)
            rows = columns.chunk(chunk, chunks)
            if rows.start == rows.stop:
                return Edges.concatenate([])
            if columns.offsets is None:
                with self._parse(raw) as file:
                    return Edges(*(np.asarray(file[n][rows], np.int64) for n in Edges._fields))
            edges = Edges(*(np.empty(rows.stop - rows.start, np.int64) for _ in Edges._fields))
            for column, offset in zip(edges, columns.offsets, strict=True):
                self._stored.read_into(raw, column, offset + rows.start * column.itemsize)
        return edges

    def weights(self, chunk: int = 0, chunks: int = 1) -> np.ndarray | None:
        """The weights of `edges`, as float32; None if the bucket has none."""
        with self._stored.open() as raw:
            columns = self._find_columns(raw)
            if not columns.is_weighted:
                return None
            with self._parse(raw) as file:
                if file[WEIGHT].shape != (columns.size,):
                    raise UserError(f"{self._stored.path} needs one {WEIGHT} for each edge.")
                weights = np.asarray(file[WEIGHT][columns.chunk(chunk, chunks)], np.float32)
        if not (np.isfinite(weights) & (weights >= 0)).all():
            raise UserError(f"{self._stored.path} has a {WEIGHT} that is negative or not finite.")
        return weights

    def _find_columns(self, raw: io.FileIO) -> _Columns:
        if self._columns is None or self._signature != self._stored.signature:
            self._columns, self._signature = self._recognize(raw), self._stored.signature
        return self._columns

    def _recognize(self, raw: io.FileIO) -> _Columns:
        if (length := os.fstat(raw.fileno()).st_size) > _SMALL_FILE_BYTES:
            return self._parse_columns(raw)
        self._stored.read_into(raw, content := bytearray(length), 0)
        columns, frame = self._seen.get(length, (None, None))
        if columns is None or columns.frame(content) != frame:
            columns = self._parse_columns(raw)
            self._seen[length] = columns, columns.frame(content)
        return columns

    def _parse_columns(self, raw: io.FileIO) -> _Columns:
        with self._parse(raw) as file:
            # Making h5py's Dataset objects would take a third of a small bucket's time.
            has, names = file.id.links.exists, map(str.encode, Edges._fields)
            columns: Any = [h5py.h5d.open(file.id, n) if has(n) else None for n in names]
            shapes = {(0,) if column is None else column.shape for column in columns}
            if len(shapes) > 1 or len(shape := shapes.pop()) != 1:
                raise UserError(f"{self._stored.path} needs lhs, rel and rhs, of equal length.")
            offsets = [shape[0] and c.dtype == np.int64 and c.get_offset() for c in columns]
            return _Columns(shape[0], offsets if all(offsets) else None, has(WEIGHT.encode()))

    def _parse(self, raw: io.FileIO) -> AbstractContextManager[h5py.File]:
        return open_hdf5(raw, self._stored.path, self._stored.advice)

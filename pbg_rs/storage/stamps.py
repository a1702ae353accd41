"""The HDF5 files of a checkpoint's version, each stamped with its writer, name and checksum.

The stamp is JSON in HDF5's user block, which other readers skip. The checksum covers all that
follows, so HDF5 never parses damaged bytes. PBG and pbg_rs 0.1.0 write no stamps.
"""

import io
import json
import mmap
import os
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import xxhash

from pbg_rs.errors import UserError
from pbg_rs.storage.checksums import checksum_of_file, refuse_if_overwritten
from pbg_rs.storage.files import FORMAT_VERSION, parse_manifest, reading, writing
from pbg_rs.storage.hdf5 import create_hdf5, open_hdf5

RESTORE = "Restore the checkpoint from a copy, or train again with another checkpoint_path."

_STAMP_BYTES = 4096
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_OPTIMIZER = "optimizer/state_dict"
_MAPPED_AT_ONCE = 2**25


@contextmanager
def create_stamped(
    path: Path, writer: str, optimizer_state: bytes | None, attributes: Mapping[str, Any]
) -> Iterator[h5py.File]:
    """A file for the block to fill. After it, the file is stamped and on disk."""
    with create_hdf5(path, _STAMP_BYTES) as file:
        file.attrs.update(attributes)
        yield file
        if optimizer_state is not None:
            file[_OPTIMIZER] = np.frombuffer(optimizer_state, "V1")
    with writing(path), io.FileIO(path, "r+") as raw:
        stamp = {"format_version": FORMAT_VERSION, "writer": writer, "name": path.name}
        stamp["checksum"] = checksum_of_file(raw, _STAMP_BYTES)
        raw.write(json.dumps(stamp).encode().ljust(_STAMP_BYTES))
        os.fsync(raw.fileno())


class VersionFile:
    """Mapped at once, so that training may delete it; verified when it is first used."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with reading(path, RESTORE), io.FileIO(path) as file:
            self._status = os.fstat(file.fileno())
            if self._status.st_size == 0:
                raise UserError(f"{path} is empty. {RESTORE}")
            self._mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        head = self._mapping[:_STAMP_BYTES]
        is_stamped = not head.startswith(_HDF5_SIGNATURE)
        self._stamp = parse_manifest(head, path, RESTORE) if is_stamped else {}
        self._is_verified = not is_stamped

    @property
    def writer(self) -> str | None:
        """The id that all files of a version share; None if they have no stamps."""
        return self._stamp.get("writer")

    def require_writer(self, writer: str | None) -> None:
        """Refuse a file that another run wrote, or that was written under another name."""
        if self.writer != writer or self._stamp.get("name", self.path.name) != self.path.name:
            raise UserError(
                f"{self.path} does not belong with the other files of its version: it comes from "
                f"another run, version or partition. {RESTORE}"
            )

    @cached_property
    def checksum(self) -> str:
        return self._stamp.get("checksum") or self._hash(0)

    @property
    def optimizer_state(self) -> bytes | None:
        with self.open() as file:
            return file[_OPTIMIZER][...].tobytes() if _OPTIMIZER in file else None

    def open(self) -> AbstractContextManager[h5py.File]:
        self.verify()
        return open_hdf5(self._mapping, self.path, RESTORE)

    def verify(self) -> None:
        refuse_if_overwritten(self.path, self._status)
        if not self._is_verified and self._hash(_STAMP_BYTES) != self._stamp.get("checksum"):
            raise UserError(f"{self.path} is damaged: its checksum is wrong. {RESTORE}")
        self._is_verified = True

    def release(self) -> None:
        """Give back the memory that reading took. The file stays usable."""
        self._mapping.madvise(mmap.MADV_DONTNEED)

    def _hash(self, start: int) -> str:
        digest, content = xxhash.xxh3_64(), memoryview(self._mapping)
        for at in range(start, len(content), _MAPPED_AT_ONCE):
            self.release()
            digest.update(content[at : at + _MAPPED_AT_ONCE])
        return digest.hexdigest()


class Partition(VersionFile):
    """One partition's embeddings, which are read only when they are used."""

    @property
    def vectors(self) -> np.ndarray:
        self.verify()
        return self._vectors

    @cached_property
    def shape(self) -> tuple[int, ...]:
        with self.open() as file:
            shape: tuple[int, ...] = file["embeddings"].shape
        self.release()
        return shape

    @cached_property
    def _vectors(self) -> np.ndarray:
        with self.open() as file:
            dataset = file["embeddings"]
            offset = dataset.id.get_offset() if dataset.size else None
            if offset is not None and dataset.dtype == np.float32:
                return np.ndarray(dataset.shape, np.float32, self._mapping, offset)
            vectors = dataset[...].astype(np.float32)
        vectors.flags.writeable = False
        return vectors


class ModelFile(VersionFile):
    """Every parameter but the entities'."""

    @cached_property
    def parameters(self) -> dict[str, np.ndarray]:
        """By their public names, such as relations/0/operator/rhs/translation."""
        return self.arrays("model")

    @cached_property
    def attributes(self) -> dict[str, Any]:
        with self.open() as file:
            return dict(file.attrs)

    def arrays(self, group: str) -> dict[str, np.ndarray]:
        arrays: dict[str, np.ndarray] = {}

        # Static relations have five nodes each, and h5py's objects for them cost the most.
        def read(name: bytes, node: h5py.h5o.ObjInfo) -> None:
            if node.type == h5py.h5o.TYPE_DATASET:
                dataset = h5py.h5d.open(root, name)
                array = arrays[name.decode()] = np.empty(dataset.shape, dataset.dtype)
                dataset.read(h5py.h5s.ALL, h5py.h5s.ALL, array)

        with self.open() as file:
            if group in file:
                h5py.h5o.visit(root := file[group].id, read, info=True)
        return arrays

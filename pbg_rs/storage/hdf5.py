"""PBG's HDF5 files, opened through Python's file objects.

HDF5 then takes no file locks, which many shared file systems lack, and never meets a failed write.
"""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py

from pbg_rs.errors import UserError
from pbg_rs.storage.files import writing

PBG_FORMAT_VERSION = 1


@contextmanager
def open_hdf5(content: Any, path: Path, advice: str) -> Iterator[h5py.File]:
    """Read the open file or the mapping that `path` gave. `advice` says what to do about damage."""
    try:
        with h5py.File(content, "r") as file:
            if file.attrs.get("format_version") != PBG_FORMAT_VERSION:
                raise UserError(
                    f"{path} is not in PBG's file format, version {PBG_FORMAT_VERSION}."
                )
            yield file
    # h5py raises any of these, depending on which part of the file is damaged.
    except (OSError, KeyError, RuntimeError, ValueError, TypeError, OverflowError) as error:
        raise UserError(f"{path} cannot be read: {error}. {advice}") from None


@contextmanager
def create_hdf5(path: Path, user_block: int = 0) -> Iterator[h5py.File]:
    """A new file in PBG's format. A failed write raises one OSError and leaves no file."""
    with writing(path), _DeferringFile(path, "w+") as target:
        try:
            with h5py.File(target, "w", userblock_size=user_block) as file:
                file.attrs["format_version"] = PBG_FORMAT_VERSION
                yield file
        finally:
            if target.failure:
                raise target.failure


class _DeferringFile(io.FileIO):
    """Keeps the first failure for later: HDF5 crashes in closing a file that it could not write."""

    failure: OSError | None = None

    def write(self, data: Any) -> int:
        rest = memoryview(data).cast("B")
        size = len(rest)
        try:
            while rest and not self.failure:
                rest = rest[os.write(self.fileno(), rest) :]
        except OSError as error:
            self.failure = error.with_traceback(None)  # its frames hold HDF5's buffer
        return size

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
            return 0

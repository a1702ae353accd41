"""Checksums, and files that give the content that is expected of them or an error."""

import io
import json
import os
import resource
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import xxhash

from pbg_rs.errors import UserError
from pbg_rs.storage.files import parse_json, reading

_PIECE_BYTES = 2**18  # stays in the processor's cache

# Shared by all loaded models, so that most descriptors are left to the program.
_SPARE_DESCRIPTORS = threading.Semaphore(
    min(resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4, 512)
)


def checksum_of_file(file: io.FileIO, start: int = 0) -> str:
    """XXH3-64 of the bytes from `start` on, as `xxhsum -H3` prints it."""
    digest, piece = xxhash.xxh3_64(), memoryview(bytearray(_PIECE_BYTES))
    while count := os.preadv(file.fileno(), [piece], start):
        digest.update(piece[:count])
        start += count
    return digest.hexdigest()


def checksum_of_json(value: Any) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(value, sort_keys=True).encode())


def checksums_under(folder: Path) -> dict[str, str]:
    """Of every file, by its path from the folder."""
    paths = sorted(filter(Path.is_file, folder.rglob("*")))
    return {path.relative_to(folder).as_posix(): StoredFile(path).pin() for path in paths}


def signature_of(status: os.stat_result) -> tuple[int, int, int]:
    """Changes when a file is written to or replaced."""
    return status.st_ino, status.st_size, status.st_mtime_ns


def refuse_if_overwritten(path: Path, mapped: os.stat_result) -> None:
    """A mapping stays whole if its file is deleted or replaced, but not if it is written to."""
    with suppress(OSError):
        now = path.stat()
        if os.path.samestat(now, mapped) and signature_of(now) != signature_of(mapped):
            raise UserError(f"{path} was overwritten while in use. Load it again.")


class StoredFile:
    """Compared with its checksum, if it has one, when it is first read and whenever it changes.

    `advice` tells the user what to do if the file is missing or damaged.
    """

    def __init__(self, path: Path, advice: str = "", checksum: str | None = None) -> None:
        self.path, self.advice, self.checksum = path, advice, checksum
        self.signature: tuple[int, int, int] | None = None  # when it was last opened
        self._kept: io.FileIO | None = None
        self._kept_signature: tuple[int, int, int] | None = None

    @property
    def is_kept(self) -> bool:
        return self._kept is not None

    def exists(self) -> bool:
        """Or ought to."""
        return bool(self.checksum or self._kept_signature) or self.path.exists()

    def pin(self) -> str:
        """Its checksum. If none was expected, that of its content now is expected from here on."""
        if self.checksum is None:
            with self.open() as file:
                self.checksum = checksum_of_file(file)
        return self.checksum

    def expect(self, checksum: str) -> None:
        self.checksum, self.signature = checksum, None

    def keep(self) -> None:
        """Stay readable if the file is deleted or replaced.

        Once the spare descriptors are used up, that is an error instead.
        """
        with suppress(OSError, UserError):  # it is reported if the file is ever read
            if _SPARE_DESCRIPTORS.acquire(blocking=False):
                weakref.finalize(self, _SPARE_DESCRIPTORS.release)
                self._kept = io.FileIO(self.path)
                weakref.finalize(self, self._kept.close)
            if self.checksum is None:
                if (status := self.path.stat()).st_size <= _PIECE_BYTES:
                    self.pin()
                else:  # too large to read just in case
                    self._kept_signature = signature_of(status)

    @contextmanager
    def open(self) -> Iterator[io.FileIO]:
        """Threads may share the open file, so read it at explicit offsets."""
        with (
            reading(self.path, self.advice),
            nullcontext(self._kept) if self._kept else io.FileIO(self.path) as file,
        ):
            if (signature := signature_of(os.fstat(file.fileno()))) != self.signature:
                self._verify(file, signature)
                self.signature = signature
            yield file

    def verify(self) -> None:
        with self.open():
            pass

    def is_intact(self) -> bool:
        try:
            self.verify()
        except UserError:
            return False
        return True

    def read_into(self, file: io.FileIO, buffer: Any, offset: int) -> None:
        rest = memoryview(buffer).cast("B")
        while rest:
            if not (count := os.preadv(file.fileno(), [rest], offset)):
                raise UserError(f"{self.path} was cut short while it was read.")
            rest, offset = rest[count:], offset + count

    def read_bytes(self) -> bytearray:
        with self.open() as file:
            content = bytearray(os.fstat(file.fileno()).st_size)
            self.read_into(file, content, 0)
        return content

    def read_json(self) -> Any:
        return parse_json(self.read_bytes(), self.path, self.advice)

    def _verify(self, file: io.FileIO, signature: tuple[int, int, int]) -> None:
        if self.checksum is not None and checksum_of_file(file) != self.checksum:
            raise UserError(
                f"{self.path} is damaged or has been replaced: its checksum is wrong. {self.advice}"
            )
        if self._kept_signature not in (None, signature):
            raise UserError(f"{self.path} has changed since the model was loaded. Load it again.")

"""Writes that are whole or absent, and the version stamp on our own files."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pbg_rs.errors import UserError

FORMAT_VERSION = 1


class Damaged(UserError):
    """A file is not what was written."""


@contextmanager
def reading(path: Path, advice: str = "") -> Iterator[None]:
    """Turns a failure into an error that names the file, and ends with the advice."""
    try:
        yield
    except OSError as error:
        is_missing = isinstance(error, FileNotFoundError)
        fault = "is missing" if is_missing else f"cannot be read: {error.strerror or error}"
        raise UserError(f"{path} {fault}. {advice}".rstrip()) from None


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turns a failure into an error that names the file, and deletes what was written of it."""
    try:
        yield
    except OSError as error:
        with suppress(OSError):
            path.unlink()
        raise write_failure(path, error) from error


def write_failure(path: Path, cause: OSError) -> OSError:
    reason = os.strerror(cause.errno) if cause.errno else cause
    failure = OSError(f"{path} could not be written: {reason}")
    failure.errno = cause.errno
    return failure


def sync(path: Path) -> None:
    """Wait until a file's bytes, or a folder's entries, are on disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def replace_text(path: Path, text: str) -> None:
    """Write a file so that a crash leaves either the old text or the new."""
    with staged_text(path, text):
        pass


@contextmanager
def staged_text(path: Path, text: str) -> Iterator[None]:
    """The text is on disk before the block, and takes the file's place if the block succeeds."""
    draft = path.with_name(f".{path.name}.tmp")
    try:
        try:
            draft.write_text(text, encoding="utf-8")
            sync(draft)
        except OSError as error:
            raise write_failure(path, error) from error
        yield
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
    sync(path.parent)


def read_json(path: Path, advice: str = "") -> Any:
    with reading(path, advice):
        return parse_json(path.read_bytes(), path, advice)


def parse_json(content: bytes | bytearray, path: Path, advice: str) -> Any:
    try:
        return json.loads(content)
    except ValueError as error:
        raise Damaged(f"{path} is damaged: {error}. {advice}".rstrip()) from None


def read_json_lines(path: Path) -> list[Any]:
    """A log's records, less a line that a kill has torn; none if there is no log."""
    records = []
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with suppress(ValueError):
            records.append(json.loads(line))
    return records


def write_manifest(path: Path, fields: dict[str, Any]) -> None:
    replace_text(path, json.dumps({"format_version": FORMAT_VERSION, **fields}, indent=2) + "\n")


def read_manifest(path: Path, advice: str = "", latest: int = FORMAT_VERSION) -> dict[str, Any]:
    with reading(path, advice):
        return parse_manifest(path.read_bytes(), path, advice, latest)


def parse_manifest(
    content: bytes, path: Path, advice: str, latest: int = FORMAT_VERSION
) -> dict[str, Any]:
    manifest = parse_json(content, path, advice)
    if not isinstance(manifest, dict) or "format_version" not in manifest:
        raise Damaged(f"{path} was not written by pbg_rs. {advice}".rstrip())
    if (version := manifest["format_version"]) not in range(1, latest + 1):
        raise UserError(
            f"{path} has format version {version}, and this pbg_rs reads up to version "
            f"{latest}. Upgrade pbg_rs."
        )
    return manifest

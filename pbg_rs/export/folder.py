"""An output folder with a manifest: whole or absent, and never in place of the user's files."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pbg_rs.errors import UserError
from pbg_rs.storage.checksums import StoredFile, checksums_under
from pbg_rs.storage.files import read_json, write_manifest
from pbg_rs.storage.staging import entries, staged_folder

MANIFEST = "manifest.json"


@contextmanager
def output_folder(out: Path, kind: str, overwrite: bool) -> Iterator[tuple[Path, dict[str, Any]]]:
    """A draft folder and its manifest, both for the block to fill."""
    _require_room(out, kind, overwrite)
    with staged_folder(out, MANIFEST) as folder:
        manifest: dict[str, Any] = {"kind": kind}
        yield folder, manifest
        manifest["files"] = sorted(path.name for path in folder.iterdir())
        manifest["checksums"] = checksums_under(folder)
        write_manifest(folder / MANIFEST, manifest)
        _require_room(out, kind, overwrite)  # again: writing can take hours


def kept_files(folder: Path, manifest: Mapping[str, Any], advice: str) -> dict[str, StoredFile]:
    """Such a folder's files by name, which stay readable if it is replaced."""
    checksums = manifest.get("checksums", {})  # pbg_rs 0.1.0 recorded none
    files = {n: StoredFile(folder / n, advice, checksums.get(n)) for n in manifest["files"]}
    for file in files.values():
        file.keep()
    return files


def _require_room(out: Path, kind: str, overwrite: bool) -> None:
    if out.exists() and not out.is_dir():
        raise UserError(f"{out} is a file. --out takes a folder.")
    if out.resolve() == Path.cwd():
        raise UserError("--out takes a folder of its own, not the working directory.")
    present = {path.name for path in entries(out)}
    manifest = read_json(out / MANIFEST, f"Delete {out} first.") if MANIFEST in present else {}
    is_ours = isinstance(manifest, dict) and manifest.get("kind") == kind
    if others := present - ({MANIFEST, *manifest.get("files", ())} if is_ours else set()):
        raise UserError(f"{out} holds {min(others)}, which no {kind} wrote. Choose another --out.")
    if present and not overwrite:
        raise UserError(f"{out} holds an {kind}. Choose another --out, or add --overwrite.")

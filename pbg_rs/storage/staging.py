"""Folders that appear whole or not at all."""

import errno
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pbg_rs.storage.files import write_failure
from pbg_rs.storage.locking import sole_writer

_INSIDE = ".draft.tmp"
_NOT_CONTENT = {_INSIDE, "lost+found"}


def entries(folder: Path) -> list[Path]:
    """What a folder holds, if it exists, less a draft and a file system's own entry."""
    return [path for path in folder.glob("*") if path.name not in _NOT_CONTENT]


@contextmanager
def staged_folder(destination: Path, manifest: str) -> Iterator[Path]:
    """An empty folder that takes the place of `destination` only if the block succeeds.

    `manifest` names the file whose presence says that the folder is whole. Whether an existing
    destination may be replaced is for the caller to check. What a killed process leaves behind is
    cleared by the next that writes to the same destination.
    """
    destination = destination.resolve()
    is_mount = _is_mount_point(destination)  # it cannot be renamed, so its entries are
    beside = destination.parent / f".{destination.name}.tmp"
    workspace = destination / _INSIDE if is_mount else beside
    draft, old = workspace / "new", workspace / "old"
    with sole_writer(workspace, "Wait for it to end."):
        try:
            if old.exists() and draft.exists() and not destination.exists():
                old.rename(destination)  # the kill came between the two renames
            for leftover in filter(Path.exists, (draft, old)):
                shutil.rmtree(leftover)
            draft.mkdir()
            yield draft
            if is_mount:
                old.mkdir()
                for path in sorted(entries(destination), key=lambda path: path.name != manifest):
                    path.rename(old / path.name)
                for path in sorted(entries(draft), key=lambda path: path.name == manifest):
                    path.rename(destination / path.name)
            else:
                if destination.exists():
                    destination.rename(old)
                draft.rename(destination)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise write_failure(destination, error) from error
            raise
        finally:
            shutil.rmtree(workspace, ignore_errors=True)
    with suppress(OSError):  # NFS keeps a deleted file, and so its folder, until it is closed
        workspace.rmdir()


def _is_mount_point(folder: Path) -> bool:
    """Path.is_mount misses a folder that is bound from the same file system."""
    if not folder.is_dir():
        return False
    import psutil

    return str(folder) in {mount.mountpoint for mount in psutil.disk_partitions(all=True)}

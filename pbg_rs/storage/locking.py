"""One writer at a time for a folder."""

import errno
import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from pbg_rs.errors import UserError

if TYPE_CHECKING:
    from filelock import BaseFileLock

logger = logging.getLogger(__name__)

LOCK_FILES = LOCK, LEASE = ".lock", ".lease"
LEASE_SECONDS = 30.0

# From NFS without its lock service, Lustre without the flock option, and Cray's DVS (524).
_NO_FLOCK = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP, 524)


class Lock:
    def __init__(self, path: Path) -> None:
        self._path, self._status = path, path.stat()

    def require_held(self) -> None:
        """A lock is lost if its folder is deleted, and a lease if its holder is paused for long."""
        with suppress(FileNotFoundError):
            if os.path.samestat(self._path.stat(), self._status):
                return
        raise UserError(
            f"{self._path.parent} was deleted, or taken over by another run, so this run stops "
            "without writing to it."
        )


@contextmanager
def sole_writer(
    folder: Path,
    advice: str = "Stop it, or choose another checkpoint_path.",
    wait: bool = False,
    prefix: str = "",
) -> Iterator[Lock]:
    """Create the folder and lock it. If another has it: `wait`, or refuse with the `advice`.

    Each `prefix` is a lock of its own.
    """
    from filelock import Timeout

    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = _acquire(folder / (prefix + LOCK), folder / (prefix + LEASE), wait)
    except Timeout:
        raise UserError(f"Another run is writing to {folder}. {advice}") from None
    try:
        yield Lock(Path(lock.lock_file))
    finally:
        lock.release()


def _acquire(path: Path, lease: Path, wait: bool) -> BaseFileLock:
    from filelock import FileLock, SoftFileLease

    lock: BaseFileLock = FileLock(path, fallback_to_soft=False, thread_local=False)
    try:
        lock.acquire(blocking=wait)
    except OSError as error:
        if error.errno not in _NO_FLOCK:
            raise
        # A lease is a file that its holder keeps touching, so it lapses after a kill on any host.
        if lease.exists():
            logger.warning("Waiting to see whether the run that locked %s is alive.", path.parent)
        lock = SoftFileLease(lease, lease_duration=LEASE_SECONDS, thread_local=False)
        lock.acquire(timeout=-1 if wait else 1.5 * LEASE_SECONDS)
    return lock

"""What this process may use of its machine, container limits included."""

import functools
import math
import os
import resource
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

_CGROUP = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")

# For cgroup v2 and v1: the limit's file, the usage's file, and the prefix of the statistics.
_MEMORY_FILES = (
    ("memory.max", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _cpu_quota())


def usable_memory() -> int:
    """Bytes that can be allocated now."""
    import psutil

    rooms = [psutil.virtual_memory().available, *_memory_rooms()]
    address_space, _ = resource.getrlimit(resource.RLIMIT_AS)
    if address_space != resource.RLIM_INFINITY:
        rooms.append(address_space - psutil.Process().memory_info().vms)
    return max(min(rooms), 0)


def free_disk(path: Path) -> int:
    """Bytes free where `path` is, or would be."""
    return shutil.disk_usage(next(p for p in (path, *path.absolute().parents) if p.exists())).free


def format_bytes(count: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if count < 1000:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count:.3g} TB"


@functools.cache  # reading it takes a fifth of a small query's time
def _cpu_quota() -> int:
    quotas = [sys.maxsize]
    for group in _cgroups("cpu"):
        v1 = _words(group / "cpu.cfs_quota_us") + _words(group / "cpu.cfs_period_us")
        match _words(group / "cpu.max") or v1:
            case [quota, period] if quota.isdecimal():  # no limit is "max" in v2, and -1 in v1
                quotas.append(math.ceil(int(quota) / int(period)))
    return min(quotas)


def _memory_rooms() -> Iterator[int]:
    """Each limit, less what is in use. Cached files count as free: the kernel drops them."""
    for group in _cgroups("memory"):
        for limit_file, usage_file, prefix in _MEMORY_FILES:
            if (limit := "".join(_words(group / limit_file))).isdecimal():
                words = _words(group / "memory.stat")
                stats = dict(zip(words[::2], map(int, words[1::2]), strict=True))
                cached = sum(stats.get(f"{prefix}{age}_file", 0) for age in ("active", "inactive"))
                usage = sum(map(int, _words(group / usage_file)))
                yield int(limit) - max(usage - cached, 0)


def _cgroups(controller: str) -> Iterator[Path]:
    """The folders of this process's cgroup and of those above it, whose limits apply too."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):  # v2 names none
            root, own = _CGROUP / controller if controllers else _CGROUP, Path(path.lstrip("/"))
            yield from (root / group for group in (own, *own.parents))


def _words(path: Path) -> list[str]:
    return path.read_text().split() if os.access(path, os.R_OK) else []

"""Where the ranks meet: a `tcp://` address, or a `file://` that can be used again after a kill.

torch's file store is good for one run only. So rank 0 names a fresh store in the user's file, and
keeps that file locked while it lives: a name that nobody has locked is a dead run's.
"""

import datetime
import fcntl
import ipaddress
import os
import re
import socket
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import psutil
import torch.distributed as td

from pbg_rs.errors import UserError
from pbg_rs.storage.graph import local_path

_INTERFACE_VARIABLE = "GLOO_SOCKET_IFNAME"
_OWN_ADDRESS = "Give distributed_init_method an address of rank 0's machine, and a free port."
_DISK_WITH_LOCKS = "Choose a shared disk that supports locks, or use tcp://HOST:PORT."


class MeetingPoint(NamedTuple):
    address: str
    interface: str | None = None  # through which this machine reaches it

    def open_store(self, size: int, rank: int, timeout: datetime.timedelta) -> td.Store:
        """Left to itself, torch would listen on every interface."""
        if self.address.startswith("file://"):
            store = td.FileStore(str(local_path(self.address)), size)
            store.set_timeout(timeout)
            return store
        family, (host, port, *_) = _resolve(self.address)
        with _explained(f"Rank 0 cannot listen on {self.address}", _OWN_ADDRESS):
            fd = socket.create_server((host, port), family=family).detach() if rank == 0 else None
        return td.TCPStore(host, port, size, rank == 0, timeout, master_listen_fd=fd)

    @contextmanager
    def using_interface(self) -> Iterator[None]:
        """Gloo would use whatever this machine's name resolves to, which on Debian is loopback."""
        with ExitStack() as cleanup:
            if self.interface and _INTERFACE_VARIABLE not in os.environ:
                os.environ[_INTERFACE_VARIABLE] = self.interface
                cleanup.callback(os.environ.pop, _INTERFACE_VARIABLE)
            yield


@contextmanager
def meeting_point(address: str | None, is_host: bool) -> Iterator[MeetingPoint]:
    """Guests wait until the host is there."""
    if address is None:
        raise UserError(
            "num_machines is above 1, so set distributed_init_method to tcp://HOST:PORT (rank 0's "
            "host) or file:///PATH (a shared disk). To try it on one machine, use `pbg-rs launch`."
        )
    with ExitStack() as cleanup:
        if address.startswith("file://"):
            path = local_path(address)
            with _explained(f"The ranks cannot meet at {address}", _DISK_WITH_LOCKS):
                store = cleanup.enter_context(_announced(path)) if is_host else _await_store(path)
            yield MeetingPoint(f"file://{store}")
        else:
            yield MeetingPoint(address, _interface_towards(address))


def exists_now(path: Path) -> bool:
    """NFS remembers for a minute that a name was missing, unless its folder is opened again."""
    for folder in reversed(path.parents):
        with suppress(OSError):
            os.scandir(folder).close()
    return path.exists()


@contextmanager
def _explained(failure: str, advice: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(f"{failure}: {error.strerror or error}. {advice}") from None


def _resolve(address: str) -> tuple[socket.AddressFamily, tuple]:
    url = urlsplit(address)
    with _explained(f"The host in {address} cannot be found", _OWN_ADDRESS):
        found = socket.getaddrinfo(url.hostname, url.port, type=socket.SOCK_STREAM)
    is_loopback, family, endpoint = min(
        (ipaddress.ip_address(endpoint[0]).is_loopback, family, endpoint)
        for family, *_, endpoint in found
    )
    if is_loopback and url.hostname not in ("localhost", endpoint[0]):
        raise UserError(
            f"On this machine {url.hostname} means {endpoint[0]}, which no other can reach. "
            "Give rank 0's IP address in distributed_init_method, or localhost to stay on one."
        )
    return family, endpoint


def _interface_towards(address: str) -> str | None:
    family, endpoint = _resolve(address)
    with (
        _explained(f"{address} cannot be reached", _OWN_ADDRESS),
        socket.socket(family, socket.SOCK_DGRAM) as probe,
    ):
        probe.connect(endpoint)  # it sends nothing, and only picks a route
        own = probe.getsockname()[0]
    for name, addresses in psutil.net_if_addrs().items():
        if any(held.address.partition("%")[0] == own for held in addresses):
            return name
    return None


@contextmanager
def _announced(path: Path) -> Iterator[Path]:
    if _live_store(path) is not None:
        raise UserError(f"Another run is using file://{path}. Choose another address.")
    path.parent.mkdir(parents=True, exist_ok=True)
    for stale in path.parent.iterdir():
        if re.fullmatch(re.escape(path.name) + r"\.[0-9a-f]{32}", stale.name):
            stale.unlink()
    token = uuid.uuid4().hex
    store = _store(path, token)
    with store.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        print(token, file=file, flush=True)
        store.replace(path)
        try:
            yield store
        finally:
            path.unlink(missing_ok=True)
            store.unlink(missing_ok=True)


def _await_store(path: Path) -> Path:
    while (store := _live_store(path)) is None:
        time.sleep(0.1)
    return store


def _live_store(path: Path) -> Path | None:
    if not exists_now(path):
        return None
    with suppress(FileNotFoundError), path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return _store(path, file.read().strip())
    return None


def _store(path: Path, token: str) -> Path:
    return path.with_name(f"{path.name}.{token}")

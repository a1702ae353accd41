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
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import torch.distributed as td

from pbg_rs.errors import UserError
from pbg_rs.storage.graph import local_path


@contextmanager
def meeting_point(address: str | None, is_host: bool) -> Iterator[str]:
    """The address to give torch. Guests wait until the host is there."""
    if address is None:
        raise UserError(
            "num_machines is above 1, so set distributed_init_method to tcp://HOST:PORT (rank 0's "
            "host) or file:///PATH (a shared disk). To try it on one machine, use `pbg-rs launch`."
        )
    if not address.startswith("file://"):
        # Gloo would use whatever this machine's name resolves to, which on Debian is loopback.
        os.environ.setdefault("GLOO_SOCKET_IFNAME", _interface_towards(address))
        yield address
    elif is_host:
        with _announced(local_path(address)) as store:
            yield f"file://{store}"
    else:
        while (live := _live_store(local_path(address))) is None:
            time.sleep(0.1)
        yield f"file://{live}"


def open_store(address: str, size: int, rank: int, timeout: datetime.timedelta) -> td.Store:
    """Left to itself, torch would listen on every interface."""
    if address.startswith("file://"):
        store = td.FileStore(str(local_path(address)), size)
        store.set_timeout(timeout)
        return store
    family, (host, port, *_) = _resolve(address)
    listener = socket.create_server((host, port), family=family).detach() if rank == 0 else None
    return td.TCPStore(host, port, size, rank == 0, timeout, master_listen_fd=listener)


def _resolve(address: str) -> tuple[socket.AddressFamily, tuple]:
    url = urlsplit(address)
    try:
        family, *_, endpoint = min(
            socket.getaddrinfo(url.hostname, url.port, type=socket.SOCK_STREAM)
        )
    except socket.gaierror as error:
        raise UserError(f"The host in {address} cannot be found: {error.strerror}.") from None
    if ipaddress.ip_address(endpoint[0]).is_loopback and url.hostname not in (
        "localhost",
        endpoint[0],
    ):
        raise UserError(
            f"On this machine {url.hostname} means {endpoint[0]}, which no other can reach. "
            "Give rank 0's IP address in distributed_init_method, or localhost to stay on one."
        )
    return family, endpoint


def _interface_towards(address: str) -> str:
    family, endpoint = _resolve(address)
    with socket.socket(family, socket.SOCK_DGRAM) as probe:
        probe.connect(endpoint)  # it sends nothing, and only picks a route
        own = probe.getsockname()[0]
    interfaces = psutil.net_if_addrs().items()
    return next(
        name for name, held in interfaces if any(a.address.split("%")[0] == own for a in held)
    )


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


def _live_store(path: Path) -> Path | None:
    # A listing is fresh, where NFS would remember for a minute that the name was missing.
    if path not in path.parent.glob("*"):
        return None
    with suppress(FileNotFoundError), path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return _store(path, file.read().strip())
    return None


def _store(path: Path, token: str) -> Path:
    return path.with_name(f"{path.name}.{token}")

"""How ranks find each other, without the cost of starting any."""

import datetime
import errno
import fcntl
import os
import socket
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest
import torch.distributed as td
from support import settings

from pbg_rs import UserError
from pbg_rs.config.parsing import parse
from pbg_rs.distributed import agreement
from pbg_rs.distributed.rendezvous import meeting_point
from pbg_rs.distributed.servers import start_server
from pbg_rs.training.run import Run

LOOPBACK = socket.if_indextoname(1)
PATIENCE = datetime.timedelta(seconds=60)


@pytest.fixture
def agree(partitioned_graph, monkeypatch):
    """Has two ranks, as threads, compare their runs. Gives each one's error."""
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", LOOPBACK)
    monkeypatch.setattr(agreement, "_VISIBLE_WITHIN_SECONDS", 0.2)
    store = td.HashStore()

    def join(run):
        agreement.require_agreement(run, td.ProcessGroupGloo(store, run.rank, 2, PATIENCE))

    def compare(*folders):
        configs = [parse(settings(partitioned_graph, f, num_machines=2)) for f in folders]
        with ThreadPoolExecutor(2) as pool:
            futures = [pool.submit(join, Run(config, rank)) for rank, config in enumerate(configs)]
        return [future.exception() for future in futures]

    return compare


def test_ranks_must_share_the_checkpoint_folder(agree, tmp_path):
    for error in agree(tmp_path / "model", tmp_path / "own"):
        assert isinstance(error, UserError) and "must share that folder" in str(error)
    assert not list(tmp_path.rglob("*.*"))


def test_ranks_see_a_folder_that_nfs_remembers_as_missing(agree, tmp_path, monkeypatch):
    missing, exists, scandir = {tmp_path / "model"}, Path.exists, os.scandir

    def forget_and_scan(folder):
        missing.difference_update([path for path in missing if path.parent == folder])
        return scandir(folder)

    monkeypatch.setattr(Path, "exists", lambda p: missing.isdisjoint(p.parents) and exists(p))
    monkeypatch.setattr(os, "scandir", forget_and_scan)
    assert agree(tmp_path / "model", tmp_path / "model") == [None, None]


def test_a_host_name_that_means_loopback_is_refused(monkeypatch):
    debian = [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.1.1", 29500))]
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: debian)
    refused = pytest.raises(UserError, match=r"node0 means 127\.0\.1\.1.* rank 0's IP address")
    with refused, meeting_point("tcp://node0:29500", is_host=True):
        pass


def test_the_address_picks_the_interface_and_leaves_the_environment(monkeypatch):
    monkeypatch.delenv("GLOO_SOCKET_IFNAME", raising=False)
    with meeting_point("tcp://127.0.0.1:29500", is_host=False) as point, point.using_interface():
        assert os.environ["GLOO_SOCKET_IFNAME"] == LOOPBACK
    assert "GLOO_SOCKET_IFNAME" not in os.environ


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as other:
        address = f"tcp://127.0.0.1:{other.getsockname()[1]}"
        refused = pytest.raises(UserError, match=f"cannot listen on {address}.* a free port")
        with refused, meeting_point(address, is_host=True) as point:
            point.open_store(1, 0, PATIENCE)


def test_a_disk_without_locks_is_named(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))

    monkeypatch.setattr(fcntl, "flock", refuse)
    refused = pytest.raises(UserError, match="supports locks, or use tcp://")
    with refused, meeting_point(f"file://{tmp_path}/meet", is_host=True):
        pass


def test_a_server_starts_where_a_sockets_path_would_be_too_long(tmp_path, monkeypatch):
    (folder := tmp_path / ("x" * 86)).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    server = start_server(None, "server", None, 0, prepare=partial(os._exit, 7))
    server.join()
    assert server.exitcode == 7

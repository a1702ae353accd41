"""Locks, full disks and kills."""

import errno
import fcntl
import json
import resource
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager

import h5py
import numpy as np
import pytest
from ingest.imported import snapshot
from support import clustered_triples, make_graph, settings
from torchbiggraph.checkpoint_storage import FileCheckpointStorage

import pbg_rs
from pbg_rs import UserError
from pbg_rs.storage import locking, staging
from pbg_rs.storage.checkpoint import Checkpoint
from pbg_rs.storage.checkpoint_writer import CheckpointWriter
from pbg_rs.storage.graph import Graph
from pbg_rs.storage.locking import sole_writer
from pbg_rs.storage.staging import staged_folder

VECTORS = np.random.default_rng(0).random((120, 20), np.float32)
TRANSLATION = "relations/0/operator/rhs/translation"


def writer_for(run, folder):
    values = settings(run, folder, "transe", comparator="l1")
    return CheckpointWriter(Graph(run / "graph", values), values, {"unit_norms": False})


def save(writer, version):
    writer.write_partition(version, ("all", 0), version * VECTORS, b"sums", {})
    writer.write_model(version, {TRANSLATION: VECTORS[:4]}, b"more sums", {"a/b": 1})
    writer.commit(version)


@contextmanager
def files_limited_to(size):
    """A write beyond that fails, as on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_pbg_reads_what_is_written(graph, tmp_path):
    with (writer := writer_for(graph, tmp_path)).locked():
        save(writer, 1)
    storage = FileCheckpointStorage(str(tmp_path))
    vectors, state = storage.load_entity_partition(storage.load_version(), "all", 0)
    np.testing.assert_equal((vectors.numpy(), state), (VECTORS, b"sums"))
    parameters, state = storage.load_model(1)
    np.testing.assert_equal((parameters[TRANSLATION].numpy(), state), (VECTORS[:4], b"more sums"))
    assert "unit_norms" not in json.loads(storage.load_config())
    with h5py.File(tmp_path / "model.v1.h5") as file:  # which must not hinder loading
        assert file["model"][TRANSLATION].attrs["state_dict_key"] == "rhs_operators.0.translation"
        assert len(pbg_rs.load(tmp_path).predict("e1", "r0")) == 10


def test_a_write_that_fails_at_any_point_is_one_error_and_leaves_nothing(graph, tmp_path):
    with (writer := writer_for(graph, tmp_path)).locked():
        save(writer, 1)
    before = snapshot(tmp_path)
    for size in range(0, (tmp_path / "embeddings_all_0.v1.h5").stat().st_size, 997):
        with (
            pytest.raises(OSError, match=r"v2\.h5 could not be written: File too large$"),
            writer.locked(),
            files_limited_to(size),
        ):
            save(writer, 2)
        assert snapshot(tmp_path) == before


def test_a_graph_is_not_replaced_under_its_writer(tmp_path):
    run = make_graph(tmp_path)
    with (writer := writer_for(run, run / "model")).locked():
        save(writer, 1)
        before = snapshot(run)
        with pytest.raises(UserError, match="Another run is writing"):
            make_graph(tmp_path, clustered_triples()[::-1], overwrite=True)
        assert snapshot(run) == before


def test_a_writer_whose_folder_was_deleted_leaves_its_successor_alone(graph, tmp_path):
    old, new = (writer_for(graph, tmp_path / "model") for _ in range(2))
    with old.locked():
        shutil.rmtree(tmp_path / "model")
        with new.locked():
            save(new, 1)
        with pytest.raises(UserError, match="taken over"):
            save(old, 1)
    assert Checkpoint(tmp_path / "model").model_file.writer == new.id


@pytest.mark.parametrize("code", [errno.ENOLCK, errno.ENOSYS, 524])
def test_without_flock_a_lease_excludes_the_living_only(tmp_path, monkeypatch, code):
    def flock(*_):
        raise OSError(code, "no locks")

    monkeypatch.setattr(fcntl, "flock", flock)
    monkeypatch.setattr(locking, "LEASE_SECONDS", 0.5)
    with sole_writer(tmp_path) as lock:
        lock.require_held()
        lease = (tmp_path / ".lease").read_text()
        if code == 524:  # once, because it waits
            with pytest.raises(UserError, match="Another run"), sole_writer(tmp_path):
                pass
    if code == 524:
        assert socket.gethostname() in lease
        (tmp_path / ".lease").write_text(lease.replace(socket.gethostname(), "a-dead-host"))
        with sole_writer(tmp_path) as lock:
            lock.require_held()


def test_a_killed_draft_is_cleared_by_the_next(tmp_path):
    program = """import os, pathlib, sys
from pbg_rs.storage.staging import staged_folder
with staged_folder(pathlib.Path(sys.argv[1]), "manifest") as draft:
    (draft / "half").touch()
    os._exit(0)"""
    subprocess.run([sys.executable, "-c", program, tmp_path / "out"], check=True)
    assert list(tmp_path.rglob("half"))
    with staged_folder(tmp_path / "out", "manifest") as draft:
        (draft / "manifest").touch()
        with pytest.raises(UserError, match="Another run"), staged_folder(tmp_path / "out", ""):
            pass
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["manifest", "out"]


def test_a_mount_point_is_filled_and_never_renamed(tmp_path, monkeypatch):
    monkeypatch.setattr(staging, "_is_mount_point", lambda _: True)
    inode = tmp_path.stat().st_ino
    for name in ("first", "second"):
        with staged_folder(tmp_path, name) as draft:
            (draft / name).touch()
        assert ([path.name for path in tmp_path.iterdir()], tmp_path.stat().st_ino) == (
            [name],
            inode,
        )

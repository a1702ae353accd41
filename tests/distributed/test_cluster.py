"""Several ranks, on loopback."""

import random
import signal
import socket
import subprocess

import numpy as np
import psutil
import pytest
from support import (
    DIMENSION,
    LEARNED,
    clustered_triples,
    command,
    epoch_records,
    executable,
    filtered_mrr,
    hits_at_10,
    make_graph,
    settings,
    stored_arrays,
    version_of,
    wait_until,
    write_config,
    write_rows,
)

from pbg_rs.distributed import launch
from pbg_rs.inference.trained import Trained

# Has each rank write down the shared parameters that it holds when a checkpoint is saved.
WITNESS = """
import numpy as np
from pbg_rs.training.checkpoints import Checkpoints
write = Checkpoints.write
def write_and_tell(self, version, store):
    whole = [t.values for t, is_cut in zip(store.tables, store.slices.is_cut) if not is_cut]
    np.savez(f"{store.run.folder}/rank{store.run.rank}", self._shared.relations.values, *whole)
    write(self, version, store)
Checkpoints.write = write_and_tell
"""
# Adds to the command's subprocess_init, so that each server makes a folder.
ROLL_CALL = """
import functools, tempfile
from torchbiggraph.util import SubprocessInitializer
def start_with_ours(self):
    self.initializers = [functools.partial(tempfile.mkdtemp, ".server", dir={folder!r})]
SubprocessInitializer.__init__ = start_with_ours
"""


@pytest.fixture
def start(monkeypatch):
    """Starts a rank, and ends it with the test."""
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))
    started = []

    def start_rank(config, rank, *overrides):
        arguments = [config, "--rank", str(rank), "-p", *overrides]
        process = psutil.Popen(
            [executable("torchbiggraph_train"), *arguments], stderr=subprocess.PIPE, text=True
        )
        started.append(process)
        return process

    yield start_rank
    for process in started:
        if process.poll() is None:
            process.kill()
        process.communicate()


def cluster_config(graph, folder, **more):
    cluster = {
        "num_machines": 2,
        "checkpoint_seconds": 0,
        "distributed_init_method": f"file://{folder}/meet",
    }
    return write_config(folder / "c.py", settings(graph, folder / "model", **cluster | more))


def last_words(process):
    said = process.communicate(timeout=120)[1]
    assert "Traceback" not in said, said
    return said


def local_addresses(*parents):
    family = [p for parent in parents for p in (parent, *parent.children(recursive=True))]
    return {c.laddr.ip.removeprefix("::ffff:") for p in family for c in p.net_connections()}


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("operator", "machines", "servers"),
    [("transh", 2, -1), ("manifolde_hyperplane", 3, 0), ("ksr", 2, 1)],
)
def test_ranks_learn_one_model(tmp_path, operator, machines, servers):
    triples = [(f"person::{h}", r, f"person::{t}") for h, r, t in clustered_triples()]
    triples += [(f"person::e{i}", "in", f"club::{i % 3}") for i in range(120)]
    random.Random(0).shuffle(triples)
    run = make_graph(tmp_path, triples, 4, type_prefix="::")
    model = tmp_path / "model"
    values = settings(run, model, operator, num_epochs=12, num_partition_servers=servers)
    frozen = {"club::0": [0.25] * DIMENSION, "person::e0": [0.5] * DIMENSION}  # beyond max_norm
    vectors = write_rows(tmp_path / "vectors.tsv", [(name, *v) for name, v in frozen.items()])
    values |= {"init_vectors": str(vectors), "freeze": ["init_vectors"]}
    values["reciprocal"] = operator == "transh"
    config = write_config(tmp_path / "c.py", values)
    config.write_text(config.read_text() + WITNESS + ROLL_CALL.format(folder=str(tmp_path)))
    result = command("pbg-rs", "launch", config, "--machines", machines)
    assert result.returncode == 0 and "Warning" not in result.stderr, result.stderr

    train_rows = len((tmp_path / "train.tsv").read_text().splitlines())
    assert [record["edges"] for record in epoch_records(model)] == [train_rows] * 12
    assert f"Trained {12 * train_rows / 1000:.1f}k edges" in result.stderr
    assert epoch_records(model)[-1]["loss"] < 0.8 * epoch_records(model)[0]["loss"]
    assert hits_at_10(model) > LEARNED
    first, *others = (dict(np.load(model / f"rank{rank}.npz")) for rank in range(machines))
    for held in others:
        np.testing.assert_equal(held, first)
    stored = stored_arrays(model)
    np.testing.assert_equal(stored["embeddings_club_0"], first["arr_1"])
    for name, vector in frozen.items():
        np.testing.assert_equal(Trained(model).named_vectors([name])[1], [vector])
    partition_servers = machines if servers < 0 else servers
    assert len(list(tmp_path.glob("*.server"))) == 1 + machines + partition_servers
    if operator == "transh":
        *trained, _ = np.sort(np.linalg.norm(stored["embeddings_club_0"], axis=1))
        assert max(trained) < 1.0001
        normals = [values for name, values in stored.items() if name.endswith("normal")]
        np.testing.assert_allclose(np.linalg.norm(normals, axis=1), 1, rtol=1e-5)


def test_ranks_stop_together_when_validation_stalls(partitioned_graph, tmp_path):
    config = cluster_config(partitioned_graph, tmp_path, num_partition_servers=1)
    arguments = "launch", config, "--machines", 2, "-p", "num_epochs=500", "validate_every=1"
    assert command("pbg-rs", *arguments, "patience=1").returncode == 0
    *_, best, last = epoch_records(tmp_path / "model")
    assert filtered_mrr(tmp_path / "model") == best["valid"]["mrr"] >= last["valid"]["mrr"]
    again = command("pbg-rs", *arguments, "patience=1")
    assert again.returncode == 0 and "Nothing to do" in again.stderr


def test_a_killed_rank_ends_the_others_and_the_same_command_resumes(
    partitioned_graph, tmp_path, start
):
    config, model = cluster_config(partitioned_graph, tmp_path), tmp_path / "model"
    ranks = [start(config, rank, "num_epochs=100000") for rank in (0, 1)]
    wait_until(lambda: version_of(model) > 2, *ranks)
    servers = [child for rank in ranks for child in rank.children(recursive=True)]
    ranks[0].kill()
    assert "Lost contact" in last_words(ranks[1]) and ranks[1].returncode == 1
    wait_until(lambda: all(map(is_gone, servers)), seconds=30)
    assert filtered_mrr(model) > 0

    epochs = version_of(model) + 2
    for rank in [start(config, rank, f"num_epochs={epochs}") for rank in (1, 0)]:
        assert f"Resuming after epoch {epochs - 2}" in last_words(rank) and rank.returncode == 0
    assert [record["epoch"] for record in epoch_records(model)] == list(range(1, epochs + 1))


def test_a_silent_rank_times_out_but_a_slow_bucket_does_not(
    partitioned_graph, tmp_path, start, monkeypatch
):
    monkeypatch.delenv("GLOO_SOCKET_IFNAME")  # the address alone must keep it on loopback
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"tcp://127.0.0.1:{probe.getsockname()[1]}"
    config = cluster_config(partitioned_graph, tmp_path, distributed_init_method=address)
    # Joining may be slow on a busy machine, so only the heartbeat's patience is cut.
    config.write_text(
        config.read_text()
        + """
import time
from pbg_rs.distributed.world import World
from pbg_rs.training.bucket import BucketTrainer
join, train = World.join, BucketTrainer.train
World.join = lambda self, rank: join(self._replace(timeout=3), rank)
def slowly(self, bucket, version, *more):
    time.sleep(6 * (version == 1 and bucket == (0, 1)))
    return train(self, bucket, version, *more)
BucketTrainer.train = slowly
"""
    )
    ranks = [start(config, rank, "num_epochs=100000") for rank in (0, 1)]
    wait_until(lambda: version_of(tmp_path / "model") > 2, *ranks)
    assert local_addresses(*ranks) == {"127.0.0.1"}
    ranks[1].suspend()
    assert "Lost contact" in last_words(ranks[0]) and ranks[0].returncode == 1


def test_a_rank_that_never_comes_times_out(partitioned_graph, tmp_path, start):
    alone = start(cluster_config(partitioned_graph, tmp_path, timeout=1), 1)
    assert "Not every rank joined" in last_words(alone) and alone.returncode == 1


def test_ranks_that_differ_stop_before_training(partitioned_graph, tmp_path, start):
    config = cluster_config(partitioned_graph, tmp_path)
    for rank in [start(config, 0), start(config, 1, "margin=9")]:
        assert "\nerror: The ranks disagree on margin" in f"\n{last_words(rank)}"
        assert rank.returncode == 1
    assert not list(tmp_path.rglob("*.h5"))


def test_launch_names_a_killed_rank_and_ends_a_stopped_one(
    partitioned_graph, tmp_path, monkeypatch, caplog
):
    config = cluster_config(partitioned_graph, tmp_path)
    config.write_text(
        f"""
import os, psutil, signal, sys, time
if "--rank" in sys.argv:
    if sys.argv[sys.argv.index("--rank") + 1] == "1":
        os.kill(os.getpid(), signal.SIGSTOP)
    while all(rank.status() != "stopped" for rank in psutil.Process().parent().children()):
        time.sleep(0.01)
    os.kill(os.getpid(), signal.SIGKILL)
{config.read_text()}"""
    )
    monkeypatch.setattr(launch, "_GRACE_SECONDS", 0)
    assert launch.launch(config, 2) == 128 + signal.SIGKILL
    assert "Rank 0 was killed by SIGKILL. No checkpoint was written" in caplog.text


def test_launch_stays_on_loopback_and_cleans_up_on_sigterm(partitioned_graph, tmp_path):
    config = cluster_config(partitioned_graph, tmp_path, num_epochs=100000)
    arguments = [executable("pbg-rs"), "launch", config, "--machines", "2"]
    launcher = psutil.Popen(arguments, stderr=subprocess.PIPE, text=True)
    try:
        wait_until(lambda: version_of(tmp_path / "model") > 0, launcher)
        family = launcher.children(recursive=True)
        addresses = local_addresses(launcher)
    finally:
        launcher.send_signal(signal.SIGTERM)
    assert addresses and addresses <= {"127.0.0.1", "::1"}
    assert "Run the command again to resume" in last_words(launcher)
    assert launcher.returncode == 128 + signal.SIGTERM
    wait_until(lambda: all(map(is_gone, family)), seconds=30)

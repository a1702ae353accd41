"""Going on from a checkpoint, and what stops a run."""

import json
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from support import (
    clustered_triples,
    command,
    drop_checksums,
    epoch_records,
    executable,
    filtered_mrr,
    make_graph,
    settings,
    stored_arrays,
    train,
    version_of,
    wait_until,
    write_config,
)

import pbg_rs
from pbg_rs import UserError, resources
from pbg_rs.storage.checkpoint_writer import CheckpointWriter
from pbg_rs.storage.locking import sole_writer


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != ".lock"}


def test_a_changed_learning_rate_applies_on_resume_and_with_init_path(graph, tmp_path):
    before = stored_arrays(train(settings(graph, tmp_path / "a")))
    frozen = {"lr": 0, "relation_lr": 0, "num_epochs": 5}
    for values in (
        settings(graph, tmp_path / "b", init_path=str(tmp_path / "a"), **frozen),
        settings(graph, tmp_path / "a", **frozen),
    ):
        after = stored_arrays(train(values))
        for name, array in before.items():
            np.testing.assert_allclose(after[name], array, atol=1e-5)
    assert [record["epoch"] for record in epoch_records(tmp_path / "a")] == [1, 2, 3, 4, 5]


def test_init_path_matches_by_name_across_graphs_and_partitions(graph, tmp_path):
    old = pbg_rs.load(train(settings(graph, tmp_path / "old")))
    triples = [("new", "a_first_relation", "e1"), *clustered_triples()][::-1]
    grown = make_graph(tmp_path, triples, partitions=3)
    start = {"init_path": str(tmp_path / "old"), "lr": 0, "relation_lr": 0}
    new = pbg_rs.load(train(settings(grown, tmp_path / "new", static=True, **start)))
    scores = ([row["score"] for row in model.score(triples[:50])] for model in (old, new))
    np.testing.assert_allclose(*scores, rtol=1e-4)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"operator": "transe"}, "operator was 'transh' and is now 'transe'"),
        ({"comparator": "squared_l2"}, "comparator was 'l1'"),
        ({"dimension": 30}, "dimension was 20"),
        ({"static": True}, "number of relations was 1"),
        ({"num_edge_chunks": 2}, "num_edge_chunks was 1"),
    ],
)
def test_another_model_is_refused_before_anything_is_written(graph, tmp_path, change, message):
    before = contents(train(settings(graph, tmp_path)))
    with pytest.raises(UserError, match=message):
        train(settings(graph, tmp_path, num_epochs=9, **change))
    assert contents(tmp_path) == before


def test_another_graph_is_refused(graph, partitioned_graph, tmp_path):
    before = contents(train(settings(graph, tmp_path / "model")))
    renamed = make_graph(tmp_path, [(t, r, h) for h, r, t in clustered_triples()])
    for other, message in (
        (renamed, "other entities, relations or edges"),
        (partitioned_graph, "entities was"),
    ):
        with pytest.raises(UserError, match=message):
            train(settings(other, tmp_path / "model", num_epochs=9))
    assert contents(tmp_path / "model") == before


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: (f / "embeddings_all_2.v3.h5").unlink(), "embeddings_all_2.v3.h5 is missing"),
        (lambda f: (f / "model.v3.h5").write_bytes(b"torn"), "model.v3.h5 is damaged"),
        (lambda f: (f / "checkpoint_version.txt").write_text(""), "is damaged"),
        (lambda f: (f / "checkpoint_version.txt").unlink(), "but no checkpoint_version.txt"),
    ],
)
def test_a_damaged_checkpoint_is_not_restarted_from_noise(
    partitioned_graph, tmp_path, damage, message
):
    damage(train(settings(partitioned_graph, tmp_path)))
    before = contents(tmp_path)
    with pytest.raises(UserError, match=message):
        train(settings(partitioned_graph, tmp_path, num_epochs=9))
    assert contents(tmp_path) == before


def test_what_a_kill_leaves_behind_is_cleared(graph, tmp_path):
    train(settings(graph, tmp_path))
    (tmp_path / "model.v4.h5").write_bytes(b"torn")
    for log in ("training_stats.json", "metrics.jsonl"):
        with (tmp_path / log).open("a") as file:
            file.write('{"epoch_idx": 3, "edge_pa')
    train(settings(graph, tmp_path, num_epochs=5))
    stats = [
        json.loads(line) for line in (tmp_path / "training_stats.json").read_text().splitlines()
    ]
    assert [record["epoch_idx"] for record in stats] == [0, 1, 2, 3, 4]
    assert sorted(p.name for p in tmp_path.glob("*.h5")) == [
        "embeddings_all_0.v5.h5",
        "model.v5.h5",
    ]


def test_a_finished_run_says_so(graph, tmp_path, capsys):
    before = contents(train(settings(graph, tmp_path)))
    assert contents(train(settings(graph, tmp_path))) == before
    assert "Nothing to do" in capsys.readouterr().err


@pytest.mark.parametrize("fused", [True, False])
def test_divergence_stops_the_run_and_keeps_the_last_checkpoint(graph, tmp_path, fused):
    free = {"comparator": "squared_l2", "max_norm": None, "optimizer": "sgd", "fused": fused}
    good = stored_arrays(train(settings(graph, tmp_path, **free)))
    with pytest.raises(UserError, match=r"in epoch 4.* whole, at epoch 3"):
        train(settings(graph, tmp_path, num_epochs=50, lr=1e20, **free))
    np.testing.assert_equal(stored_arrays(tmp_path), good)


def test_a_full_disk_keeps_the_last_checkpoint(partitioned_graph, tmp_path, monkeypatch):
    good = stored_arrays(train(settings(partitioned_graph, tmp_path)))

    def fail(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(CheckpointWriter, "write_model", fail)
    with pytest.raises(UserError, match=r"No space left.* whole, at epoch 3"):
        train(settings(partitioned_graph, tmp_path, num_epochs=4))
    np.testing.assert_equal(stored_arrays(tmp_path), good)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="it stands in for a full disk")
def test_a_full_disk_keeps_the_logs(graph, tmp_path, monkeypatch):
    before, open_file = epoch_records(train(settings(graph, tmp_path))), Path.open

    def open_full(path, mode="r", *more, **options):
        is_full = path.name == "metrics.jsonl" and mode == "a"
        return open_file(Path("/dev/full") if is_full else path, mode, *more, **options)

    monkeypatch.setattr(Path, "open", open_full)
    with pytest.raises(UserError, match=r"metrics.jsonl .*No space left.* whole, at epoch 3"):
        train(settings(graph, tmp_path, num_epochs=4))
    assert epoch_records(tmp_path) == before


def test_a_checkpoint_of_pbgs_unreleased_main_resumes(graph, tmp_path):
    run = shutil.copytree(graph, tmp_path / "run")
    values = settings(run, run / "model", "translation", fused=False, num_epochs=1)
    model = train(values)
    drop_checksums(run)
    for ours in ("run.json", "metrics.jsonl"):
        (model / ours).unlink()
    config = json.loads((model / "config.json").read_text()) | {"num_gpus": 0}
    config["entities"]["all"]["dimension"] = None
    (model / "config.json").write_text(json.dumps(config))
    averages = dict.fromkeys(["epoch_idx", "edge_path_idx", "edge_chunk_idx", "index"], 0)
    with (model / "training_stats.json").open("a") as file:
        print(json.dumps(averages | {"eval_stats_chunk_avg": {}}), file=file)
    assert [record["epoch"] for record in epoch_records(train(values | {"num_epochs": 2}))] == [2]


def test_too_little_room_is_refused_with_the_numbers(graph, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(resources, "usable_memory", lambda: 750 * 10**6)
        with pytest.raises(UserError, match=r"GB of memory, and 750 MB is free.*--partitions 8"):
            train(
                settings(
                    graph,
                    tmp_path / "model",
                    "transe",
                    dimension=10**6,
                    batch_size=1,
                    num_negatives=1,
                )
            )
        with pytest.raises(UserError, match="Lower the dimension, batch_size or the number of neg"):
            train(settings(graph, tmp_path / "model", num_negatives=10**8))
        with pytest.raises(UserError, match="Lower the dimension"):
            train(settings(graph, tmp_path / "model", "transr", dimension=10**8))
    monkeypatch.setattr(resources, "free_disk", lambda _: 1000)
    with pytest.raises(UserError, match=r"kB of disk.* 1 kB is free"):
        train(settings(graph, tmp_path / "model"))
    assert not (tmp_path / "model").exists()


def test_a_second_writer_is_refused(graph, tmp_path):
    config = write_config(tmp_path / "c.py", settings(graph, tmp_path / "model"))
    with sole_writer(tmp_path / "model"):
        assert "Another run is writing" in command("torchbiggraph_train", config).stderr


def test_after_each_signal_the_run_goes_on_exactly(partitioned_graph, tmp_path):
    model = tmp_path / "model"
    values = settings(partitioned_graph, model, num_epochs=10**6, checkpoint_seconds=0)
    arguments = [executable("torchbiggraph_train"), write_config(tmp_path / "c.py", values)]
    for number in (signal.SIGKILL, signal.SIGINT, signal.SIGKILL, signal.SIGTERM):
        start = version_of(model)
        with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
            wait_until(lambda: version_of(model) > start + 1, process)  # noqa: B023
            time.sleep(0.013)  # most of each pass is spent saving, so this tends to land in a write
            process.send_signal(number)
            said = process.communicate(timeout=60)[1]
        if number != signal.SIGKILL:
            assert process.returncode == 128 + number and "Traceback" not in said
            assert f"whole, at epoch {version_of(model)}. Run the command again" in said
        assert filtered_mrr(model) > 0
    unbroken = train(settings(partitioned_graph, tmp_path / "whole", num_epochs=version_of(model)))
    np.testing.assert_equal(stored_arrays(model), stored_arrays(unbroken))


def test_snapshots_and_their_run_open_after_a_move(tmp_path):
    run = make_graph(tmp_path / "here")
    train(settings(run, run / "model", num_epochs=5, checkpoint_preservation_interval=2))
    second = filtered_mrr(train(settings(run, tmp_path / "two", num_epochs=2)))
    moved = shutil.move(run, tmp_path / "there")
    assert filtered_mrr(moved / "model" / "epoch_2") == second != filtered_mrr(moved / "model")
    assert len(list((moved / "model").glob("model.v*.h5"))) == 3


def test_validation_stops_early_and_keeps_the_best(graph, tmp_path, capsys):
    values = settings(graph, tmp_path, num_epochs=500, validate_every=2, patience=3)
    validated = [record for record in epoch_records(train(values)) if "valid" in record]
    best = max(validated, key=lambda record: record["valid"]["mrr"])
    assert validated[-4] is best and validated[-1]["epoch"] < 500
    assert version_of(tmp_path) == best["epoch"] and filtered_mrr(tmp_path) == best["valid"]["mrr"]
    train(values)
    assert "Nothing to do" in capsys.readouterr().err


def test_a_resumed_run_that_validates_never_trades_down(graph, tmp_path):
    before = stored_arrays(train(settings(graph, tmp_path, num_epochs=30)))
    train(settings(graph, tmp_path, num_epochs=32, validate_every=1, lr=50))
    np.testing.assert_equal(stored_arrays(tmp_path), before)
    assert json.loads((tmp_path / "config.json").read_text())["lr"] < 1


def test_frozen_vectors_that_a_model_cannot_score_are_refused(graph, tmp_path):
    start = {"init_path": str(train(settings(graph, tmp_path / "donor"))), "freeze": ["all"]}
    with pytest.raises(UserError, match="ksr needs positive values"):
        train(settings(graph, tmp_path / "model", "ksr", **start))


def test_init_path_takes_bare_files_but_not_a_strangers_checkpoint(graph, tmp_path):
    donor = train(settings(graph, tmp_path / "donor"))
    strangers = make_graph(tmp_path, [(f"x{h}", r, f"x{t}") for h, r, t in clustered_triples()])
    with pytest.raises(UserError, match="shares no entity"):
        train(settings(strangers, tmp_path / "model", init_path=str(donor)))

    (tmp_path / "bare").mkdir()
    for path in donor.glob("*.v3.h5"):
        shutil.copy(path, tmp_path / "bare" / path.name.replace("v3", "v0"))
    started = train(settings(graph, tmp_path / "model", init_path=str(tmp_path / "bare"), lr=0))
    for name, array in stored_arrays(donor).items():
        np.testing.assert_allclose(stored_arrays(started)[name], array, atol=1e-5)

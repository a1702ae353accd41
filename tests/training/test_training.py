"""Training through PBG's own entry points."""

import json
import logging
import shutil
import signal

import attrs
import h5py
import numpy as np
import pytest
import torch
from formulas import transh
from support import (
    DIMENSION,
    LEARNED,
    clustered_triples,
    command,
    drop_checksums,
    epoch_records,
    hits_at_10,
    make_graph,
    settings,
    stored_arrays,
    train,
    write_config,
    write_rows,
)
from torchbiggraph import config as pbg_config
from torchbiggraph import eval as pbg_eval
from torchbiggraph import train as pbg_train
from torchbiggraph.filtered_eval import FilteredRankingEvaluator

import pbg_rs
from pbg_rs import UserError, resources
from pbg_rs.ingest import import_graph
from pbg_rs.storage.cardinality import fan_out
from pbg_rs.storage.checkpoint import Checkpoint

SHARED = {"num_batch_negs": 10, "num_uniform_negs": 10, "batch_size": 50}


def test_pbgs_commands_train_evaluate_and_export(graph, tmp_path):
    config = write_config(tmp_path / "c.py", settings(graph, tmp_path / "model", static=True))
    trained = command("python", "-m", "torchbiggraph.train", config, "-p", "num_epochs=40")
    assert trained.returncode == 0, trained.stderr
    assert "fused kernels" in trained.stderr and f"pbg-rs eval {tmp_path}/model" in trained.stderr
    assert len((trained.stdout + trained.stderr).splitlines()) < 16

    evaluated = command("torchbiggraph_eval", config, "-p", f"edge_paths={graph}/graph/test")
    raw = pbg_rs.load(tmp_path / "model").evaluate()["raw"]
    assert f"Stats: pos_rank:  {raw['mean_rank']:.6g} , mrr:  {raw['mrr']:.6g}" in evaluated.stdout

    outputs = "--entities-output", tmp_path / "e.tsv", "--relation-types-output", tmp_path / "r.tsv"
    assert command("torchbiggraph_export_to_tsv", config, *outputs).returncode == 0
    rows = [line.split("\t") for line in (tmp_path / "e.tsv").read_text().splitlines()]
    entities = {row[0]: np.array(row[1:], float) for row in rows}
    rows = [line.split("\t") for line in (tmp_path / "r.tsv").read_text().splitlines()]
    r = {row[3]: np.array(row[5:], float) for row in rows if row[0] == "r2"}
    (answer,) = pbg_rs.load(tmp_path / "model").score([("e1", "r2", "e3")])
    exported = transh({"comparator": "l1"}, r, entities["e1"], entities["e3"])
    assert exported == pytest.approx(answer["score"], rel=1e-5)


def test_pbgs_export_takes_matrices(graph, tmp_path):
    values = settings(graph, tmp_path / "model", "linear", num_epochs=1, fused=False)
    stored = stored_arrays(train(values))["model/relations/0/operator/lhs/linear_transformations"]
    outputs = "--entities-output", tmp_path / "e.tsv", "--relation-types-output", tmp_path / "r.tsv"
    command("torchbiggraph_export_to_tsv", write_config(tmp_path / "c.py", values), *outputs)
    first = (tmp_path / "r.tsv").read_text().splitlines()[0].split("\t")
    assert first[1:5] == ["lhs", "linear", "linear_transformations", f"{DIMENSION}x{DIMENSION}"]
    np.testing.assert_allclose(np.array(first[5:], float), stored[0].ravel(), atol=1e-8)


def test_a_config_without_the_plugin_gets_pbg_as_it_is(graph, tmp_path):
    values = settings(graph, tmp_path / "model", "translation", global_emb=False, num_epochs=1)
    result = command("torchbiggraph_train", write_config(tmp_path / "c.py", values, plugin=False))
    saved = json.loads((tmp_path / "model" / "config.json").read_text())
    assert "Starting epoch 1 / 1" in result.stdout
    assert saved["eval_fraction"] == 0.05 and "limit" not in saved

    # And the plugin goes on from PBG's checkpoint, optimiser state included.
    before = stored_arrays(tmp_path / "model")["embeddings_all_0"]
    after = stored_arrays(train(values | {"num_epochs": 2, "lr": 1e-6, "fused": False}))[
        "embeddings_all_0"
    ]
    assert 0 < np.abs(after - before).max() < 1e-4


def test_readers_do_not_import_torch(graph, tmp_path):
    script = (
        "import sys, pbg_rs; pbg_rs.load(sys.argv[1]).evaluate(); print('torch' in sys.modules)"
    )
    assert command("python", "-c", script, train(settings(graph, tmp_path))).stdout == "False\n"


def test_our_ranks_are_those_of_pbgs_filtered_evaluator(graph, tmp_path):
    values = settings(graph, tmp_path, num_epochs=20)
    ours = pbg_rs.load(train(values)).evaluate()["filtered"]
    values["relations"][0]["all_negs"] = True
    config = pbg_config.parse_config(values | {"edge_paths": [f"{graph}/graph/test"]})
    splits = [f"{graph}/graph/{split}" for split in ("train", "valid", "test")]
    evaluator = FilteredRankingEvaluator(config, splits)
    *_, (_, _, stats) = pbg_eval.do_eval_and_report_stats(config, evaluator=evaluator)
    assert ours["mrr"] == pytest.approx(stats.metrics["mrr"], abs=1e-4)
    assert ours["mean_rank"] == pytest.approx(stats.metrics["pos_rank"], abs=0.02)


@pytest.mark.parametrize(
    "more", [{}, {"fused": False}, SHARED], ids=["fused", "autograd", "shared"]
)
def test_one_worker_repeats_bit_for_bit(partitioned_graph, tmp_path, more):
    def run(name, seed):
        values = settings(partitioned_graph, tmp_path / name, seed=seed, num_epochs=2, **more)
        return stored_arrays(train(values))

    first = run("first", 5)
    np.testing.assert_equal(run("again", 5), first)
    assert not np.array_equal(run("other", 6)["embeddings_all_0"], first["embeddings_all_0"])


def test_a_whole_fused_run_follows_autograd(partitioned_graph, tmp_path):
    smooth = {"comparator": "squared_l2", "max_norm": None, "optimizer": "sgd", "sampling": "bern"}
    smooth["approximate"] = False
    fused, reference = (
        stored_arrays(train(settings(partitioned_graph, tmp_path / str(f), fused=f, **smooth)))
        for f in (True, False)
    )
    for name, values in reference.items():
        np.testing.assert_allclose(fused[name], values, atol=2e-3)


@pytest.mark.parametrize(
    "more", [{}, {"fused": False}, SHARED, SHARED | {"disable_lhs_negs": True}]
)
def test_the_limit_term_is_counted_once_and_weighted_by_relation(graph, tmp_path, more):
    frozen = {"lr": 0, "relation_lr": 0, "num_epochs": 1, "constraint_weight": 0}
    only_limit = {"margin": -1000, "limit": 4, "limit_weight": 0.5}
    values = settings(graph, tmp_path, static=True, **frozen, **only_limit, **more)
    values["relations"][0]["weight"] = 3
    model, weighted = pbg_rs.load(train(values)), values["relations"][0]["name"]
    scored = model.score(graph.parent / "train.tsv")
    losses = [
        0.5 * max(-s["score"] - 4, 0) * (3 if s["relation"] == weighted else 1) for s in scored
    ]
    assert epoch_records(tmp_path)[0]["loss"] == pytest.approx(np.mean(losses), rel=1e-4)
    assert np.mean(losses) > 0.1


def test_known_triples_are_no_negatives(tmp_path):
    complete = [(f"e{h}", "r", f"e{t}") for h in range(12) for t in range(12)]
    write_rows(tmp_path / "all.tsv", complete)
    command("pbg-rs", "import", "--train", tmp_path / "all.tsv", "--out", tmp_path / "run")

    plain = {"loss_fn": "ranking", "constraint_weight": 0}

    def loss(name, **more):
        values = settings(tmp_path / "run", tmp_path / name, **plain, **more)
        return epoch_records(train(values))[-1]["loss"]

    assert loss("whole") == loss("chunks", num_edge_chunks=3) == 0
    assert loss("unfiltered", filter_negatives=False) > 0.1


@pytest.mark.parametrize(
    "more",
    [
        {"static": True},
        {"workers": 3, "hogwild_delay": 0.01},
        {"optimizer": "sgd", "lr": 0.01, "sampling": "bern", "num_negatives": 1},
        {"comparator": "squared_l2", "max_norm": None, "constraint_weight": 0.0625},
        {"loss_fn": "softmax", "num_epochs": 10},
        {"loss_fn": "logistic", "num_epochs": 10},
        {"reciprocal": True},
        {"operator": "complex_diagonal", "comparator": "dot", "loss_fn": "softmax", "lr": 0.2}
        | {"num_negatives": 40, "batch_size": 50, "frequent_negatives": 0.5, "num_epochs": 20},
        {"num_edge_chunks": 3, "bucket_order": "random"},
        {"loss_fn": "ranking", "num_epochs": 15, **SHARED},
        {"operator": "translation", "comparator": "l1", "lr": 0.1, "margin": 1, "num_epochs": 20}
        | {"loss_fn": "ranking_limit", "limit": 2, **SHARED},
        {"operator": "complex_diagonal", "static": True, "loss_fn": "softmax", "lr": 0.1}
        | {"comparator": "dot", "num_epochs": 20, "workers": 2, **SHARED},
    ],
    ids=str,
)
def test_it_learns(graph, tmp_path, more):
    assert hits_at_10(train(settings(graph, tmp_path, **{"num_epochs": 80, **more}))) > LEARNED


def test_entity_types_with_and_without_partitions(tmp_path):
    triples = [(f"person::{h}", r, f"person::{t}") for h, r, t in clustered_triples()]
    triples += [(f"person::e{i}", "in", f"club::{i % 3}") for i in range(120)]
    np.random.default_rng(0).shuffle(triples)
    run = make_graph(tmp_path, [tuple(t) for t in triples], partitions=4, type_prefix="::")
    values = settings(run, tmp_path / "model", num_epochs=60, sampling="bern")
    assert sorted(entity["num_partitions"] for entity in values["entities"].values()) == [1, 4]
    model = pbg_rs.load(train(values))
    assert model.evaluate("train")["by_relation"]["in"]["tail"]["hits@1"] > 0.9
    assert model.evaluate()["by_relation"]["r0"]["hits@10"] > LEARNED

    checkpoint = Checkpoint(tmp_path / "model")
    rows = [line.split("\t") for line in (tmp_path / "train.tsv").read_text().splitlines()]
    measured = fan_out(checkpoint.graph, [run / "graph" / "train"])
    for index, relation in enumerate(checkpoint.graph.relations):
        own = [row for row in rows if row[1] == relation.name]
        expected = [len(own) / len({row[column] for row in own}) for column in (0, 2)]
        np.testing.assert_allclose(measured[:, index], expected)


def test_partitions_on_disk_train_as_those_in_memory(partitioned_graph, tmp_path, monkeypatch):
    in_memory = stored_arrays(train(settings(partitioned_graph, tmp_path / "memory")))
    monkeypatch.setattr(resources, "_IN_MEMORY_UP_TO", 0)
    np.testing.assert_equal(stored_arrays(train(settings(partitioned_graph, tmp_path))), in_memory)


@pytest.mark.parametrize("batch_negatives", [0, 20])
def test_eval_fraction_withholds_edges_and_reports_on_them(graph, tmp_path, batch_negatives):
    held = {
        "eval_fraction": 0.1,
        "eval_num_batch_negs": batch_negatives,
        "eval_num_uniform_negs": 20,
    }
    config = pbg_config.parse_config(settings(graph, tmp_path, num_epochs=15, **held))
    (_, before, trained, _), *_, (_, _, _, after) = pbg_train.train_and_report_stats(config)
    assert (before.count, trained.count) == (99, 900)
    assert after.metrics["mrr"] > 1.5 * before.metrics["mrr"]


def test_what_pbgs_importer_wrote_trains_even_with_an_empty_bucket(tmp_path):
    values = pbg_rs.one_entity_type("translation", partitions=5) | {
        "entity_path": str(tmp_path / "graph"),
        "edge_paths": [str(tmp_path / "edges")],
        "checkpoint_path": str(tmp_path / "model"),
        "dimension": DIMENSION,
    }
    rows = write_rows(tmp_path / "rows.tsv", [("a", "r", "b"), ("b", "r", "c"), ("c", "s", "d")])
    columns = "--lhs-col", 0, "--rel-col", 1, "--rhs-col", 2
    config = write_config(tmp_path / "c.py", values, plugin=False)
    assert command("torchbiggraph_import_from_tsv", *columns, config, rows).returncode == 0
    assert len(list((tmp_path / "edges").glob("*.h5"))) < 25

    train(values | pbg_rs.one_entity_type("transh", partitions=5))
    assert epoch_records(tmp_path / "model")[0]["edges"] == 3
    assert (
        pbg_rs.load(tmp_path / "model").evaluate(str(tmp_path / "edges"))["protocol"]["edges"] == 3
    )
    shutil.rmtree(tmp_path / "edges")  # PBG's importer writes 157 MB a bucket


@pytest.mark.parametrize(("column", "value"), [("lhs", 120), ("rhs", -1), ("rel", 4)])
def test_ids_out_of_range_never_reach_a_kernel(graph, tmp_path, column, value):
    run = drop_checksums(shutil.copytree(graph, tmp_path / "run"))
    with h5py.File(run / "graph" / "train" / "edges_0_0.h5", "r+") as file:
        file[column][7] = value
    with pytest.raises(UserError, match=f"edge 7: .* id {value} is out of range"):
        train(settings(run, tmp_path / "model"))


def test_columns_of_unequal_length_never_reach_a_kernel(graph, tmp_path):
    run = drop_checksums(shutil.copytree(graph, tmp_path / "run"))
    with h5py.File(run / "graph" / "train" / "edges_0_0.h5", "r+") as file:
        del file["lhs"]
        file["lhs"] = [1, 2, 3]
    with pytest.raises(UserError, match="of equal length"):
        train(settings(run, tmp_path / "model"))


def test_edges_of_another_import_are_refused(graph, partitioned_graph, tmp_path):
    model = pbg_rs.load(train(settings(graph, tmp_path / "model")))
    reseeded = make_graph(tmp_path / "reseeded", seed=5)
    for other, message in ((reseeded, "another import"), (partitioned_graph, "other partitions")):
        with pytest.raises(UserError, match=message):
            train(settings(graph, tmp_path / "new", edge_paths=[f"{other}/graph/train"]))
        with pytest.raises(UserError, match=message):
            model.evaluate(f"{other}/graph/test")
    copy = make_graph(tmp_path / "copy")
    assert model.evaluate(f"{copy}/graph/test")["filtered"] == model.evaluate()["filtered"]


def test_a_relation_must_join_the_types_that_it_was_imported_with(tmp_path):
    triples = [(f"user::{i}", "buys", f"item::{i * 7 % 30}") for i in range(30)]
    values = settings(make_graph(tmp_path, triples, type_prefix="::"), tmp_path / "model")
    values["relations"][0] |= {"lhs": "item", "rhs": "user"}
    with pytest.raises(UserError, match="imported as leading from user to item"):
        train(values)


def test_a_config_that_was_changed_in_python_is_checked_too(graph, tmp_path):
    config = pbg_config.parse_config(settings(graph, tmp_path))
    with pytest.raises(UserError, match="bias must be false"):
        pbg_train.train(attrs.evolve(config, bias=True))


def test_annealing_scales_each_epochs_rate(graph, tmp_path):
    annealed = train(settings(graph, tmp_path / "annealed", lr=0.08, anneal=1, num_epochs=2))
    for epochs, rate in ((1, 0.08), (2, 0.04)):
        by_hand = train(settings(graph, tmp_path / "by_hand", lr=rate, num_epochs=epochs))
    np.testing.assert_equal(stored_arrays(annealed), stored_arrays(by_hand))


def test_large_tables_start_without_repeats(tmp_path):
    run = make_graph(tmp_path, [(f"a{i}", "r", f"b{i}") for i in range(30_000)])
    values = settings(
        run, tmp_path / "model", "none", lr=0, num_epochs=1, init_scale=1, fused=False
    )
    flat = stored_arrays(train(values))["embeddings_all_0"].ravel()
    period = 1_000_003  # of the block that PBG repeats
    assert flat.std() == pytest.approx(1, rel=0.01)
    assert (flat[period:] == flat[:-period]).mean() < 1e-3


def test_two_interleaved_runs_each_equal_a_run_alone(partitioned_graph, tmp_path):
    kinds = {"fused": {"seed": 1}, "autograd": {"fused": False, "eval_fraction": 0.1, **SHARED}}

    def config(name, folder):
        return settings(partitioned_graph, tmp_path / folder / name, num_epochs=2, **kinds[name])

    def global_state():
        names = {name: id(value) for name, value in vars(pbg_train).items()}
        handlers = signal.getsignal(signal.SIGTERM), logging.getLogger("pbg_rs").handlers[:]
        return names, handlers, torch.get_num_threads(), torch.get_rng_state().tolist()

    before = global_state()
    runs = [
        pbg_train.train_and_report_stats(pbg_config.parse_config(config(name, "a")))
        for name in kinds
    ]
    for _ in zip(*runs, strict=True):
        assert global_state() == before
    for name in kinds:
        alone = stored_arrays(train(config(name, "alone")))
        np.testing.assert_equal(stored_arrays(tmp_path / "a" / name), alone)


def test_a_run_whose_loss_never_fell_has_failed(graph, tmp_path):
    for _ in range(2):
        with pytest.raises(UserError, match=r"never fell below .* a lower lr"):
            train(settings(graph, tmp_path, lr=1e6))


@pytest.mark.parametrize("fused", [True, False])
def test_an_edges_weight_scales_its_loss(tmp_path, fused):
    rows = [(*triple, index % 3) for index, triple in enumerate(clustered_triples())]
    file = write_rows(tmp_path / "e.tsv", [("head", "relation", "tail", "weight"), *rows])
    import_graph(file, tmp_path / "run", partitions=2)
    only_limit = {"margin": -1000, "limit": 0, "limit_weight": 1, "constraint_weight": 0}
    still = {"lr": 0, "num_epochs": 1, "num_edge_chunks": 2, "fused": fused}
    model = pbg_rs.load(
        train(settings(tmp_path / "run", tmp_path / "model", **still, **only_limit))
    )
    distances = [-row["score"] for row in model.score([row[:3] for row in rows])]
    expected = np.mean(np.multiply(distances, [row[3] for row in rows]))
    assert epoch_records(tmp_path / "model")[0]["loss"] == pytest.approx(expected, rel=1e-4)

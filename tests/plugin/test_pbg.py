"""PBG's own operators in our trainer, against PBG itself."""

import io
import json
import shutil
import sys

import h5py
import numpy as np
import pytest
import torch
import torchbiggraph
from answers.pbg_alone import StockConfig
from support import drop_checksums, epoch_records, settings, stored_arrays, train
from torchbiggraph import config as pbg_config
from torchbiggraph import eval as pbg_eval
from torchbiggraph import train as pbg_train
from torchbiggraph.checkpoint_manager import CheckpointManager
from torchbiggraph.converters import export_to_tsv
from torchbiggraph.graph_storages import FileEdgeStorage
from torchbiggraph.model import OPERATORS, IdentityOperator, make_model
from torchbiggraph.types import Side

import pbg_rs.plugin.train
from pbg_rs import UserError
from pbg_rs.plugin.install import install


@pytest.mark.parametrize(
    ("operators", "keys"),
    [
        (["complex_diagonal"], {"comparator": "dot", "loss_fn": "softmax"}),
        (["translation", "none", "affine", "diagonal"], {"bias": True, "max_norm": 0.5}),
        (["none"] * 4, {"loss_fn": "logistic", "comparator": "l2", "fused": False}),
    ],
    ids=["dynamic", "mixed", "logistic"],
)
def test_the_loss_and_the_checkpoint_are_pbgs(graph, tmp_path, operators, keys):
    """With all negatives nothing is random, so PBG's own trainer must give the same loss."""
    values = settings(graph, tmp_path, static=len(operators) > 1, lr=0.1, num_epochs=2, **keys)
    for relation, operator in zip(values["relations"], operators, strict=True):
        relation |= {"operator": operator, "all_negs": True}
    values |= {"num_uniform_negs": 0, "approximate": False}
    train(values)
    train(values | {"num_epochs": 3, "lr": 0})

    config = StockConfig.from_dict(json.loads((tmp_path / "config.json").read_text()))
    model, manager = make_model(config), CheckpointManager(str(tmp_path))
    parameters, optimizer_state = manager.read_model()
    model.load_state_dict(parameters)
    optimizer = torch.optim.Adagrad(model.parameters())
    optimizer.load_state_dict(optimizer_state)
    assert all(optimizer.state[p]["sum"].shape == p.shape for p in model.parameters())
    optimizer.param_groups[0]["lr"] = 0
    embeddings = torch.nn.Parameter(manager.read("all", 0)[0])
    for side in Side:
        model.set_embeddings("all", embeddings, side)
    trainer = pbg_train.Trainer(optimizer, config.loss_fn, config.margin, config.relations)
    edges = FileEdgeStorage(config.edge_paths[0]).load_edges(0, 0)
    stats = pbg_train.process_in_batches(1000, model, trainer, edges).average()
    assert epoch_records(tmp_path)[-1]["loss"] == pytest.approx(stats.metrics["loss"], rel=1e-4)
    assert epoch_records(tmp_path)[-1]["loss"] < epoch_records(tmp_path)[0]["loss"]


def test_each_relation_trains_its_own_operator_in_compiled_code(graph, tmp_path):
    def trained(fused):
        values = settings(graph, tmp_path / str(fused), "none", static=True, fused=fused)
        values["relations"][1]["operator"] = "translation"
        return stored_arrays(
            train(values | {"optimizer": "sgd", "init_scale": 0.3, "lr": 1e-4, "num_epochs": 1})
        )

    fused, reference = trained(True), trained(False)
    assert np.abs(fused["model/relations/1/operator/rhs/translation"]).max() > 0.01
    for name, values in reference.items():
        np.testing.assert_allclose(fused[name], values, atol=2e-3)


def test_with_the_plugin_pbg_reads_our_keys_too(graph, tmp_path):
    train(settings(graph, tmp_path, limit=4.5, num_epochs=1))
    assert CheckpointManager(str(tmp_path)).read_config().limit == 4.5


def test_what_only_pbg_can_train_goes_to_pbg(graph, tmp_path, monkeypatch):
    monkeypatch.setitem(OPERATORS.registry, "theirs", IdentityOperator)
    values, handed = settings(graph, tmp_path, "theirs", static=True), []
    config = pbg_config.parse_config(values)
    pbg_rs.plugin.train.train(lambda *given, **_: handed.extend(given), config, rank=0)
    assert handed == [config]
    with pytest.raises(UserError, match="anneal has no effect with the operator 'theirs'"):
        pbg_config.parse_config(values | {"anneal": 1})


@pytest.mark.parametrize(
    ("arguments", "keys", "message"),
    [
        ({"model": object()}, {"num_negatives": 8}, "no effect with a model of your own"),
        ({"trainer": object()}, {"freeze": ["all"]}, "freeze has no effect with a trainer of"),
        ({"evaluator": object()}, {}, "while eval_fraction is 0"),
    ],
)
def test_what_a_callers_own_part_would_ignore_is_refused(graph, tmp_path, arguments, keys, message):
    config = pbg_config.parse_config(settings(graph, tmp_path, "translation", **keys))
    with pytest.raises(UserError, match=message):
        pbg_train.train(config, **arguments)


def test_another_version_of_pbg_is_named(monkeypatch):
    monkeypatch.setattr(sys, "excepthook", sys.excepthook)
    monkeypatch.setattr(torchbiggraph, "__version__", "1.0.1.dev")
    with pytest.raises(UserError, match=r"1\.0\.1\.dev is installed.*torchbiggraph==1\.0\.0"):
        install()


def test_a_reciprocal_model_goes_through_pbgs_commands(graph, tmp_path, capsys):
    keys = {"reciprocal": True, "eval_fraction": 0.1, "eval_num_uniform_negs": 50, "verbose": 1}
    values = settings(graph, tmp_path / "model", num_epochs=10, **keys)
    model = train(values)
    assert capsys.readouterr().err.count("Bucket (0, 0): loss") == 10
    lines = (model / "training_stats.json").read_text().splitlines()
    first, *_, last = (json.loads(line)["eval_stats_before"]["metrics"] for line in lines)
    assert last["pos_rank"] < first["pos_rank"] / 2

    config = pbg_config.parse_config(values | {"edge_paths": [f"{graph}/graph/valid"]})
    *_, (_, _, stats) = pbg_eval.do_eval_and_report_stats(config)
    assert stats.metrics["mrr"] == pytest.approx(pbg_rs.load(model).evaluate("valid")["raw"]["mrr"])

    export_to_tsv.make_tsv(config, io.StringIO(), relations := io.StringIO())
    rows = [line.split("\t") for line in relations.getvalue().splitlines()]
    for side in ("lhs", "rhs"):
        written = [row[5:] for row in rows if (row[1], row[3]) == (side, "normal")]
        stored = stored_arrays(model)[f"model/relations/0/operator/{side}/normal"]
        np.testing.assert_allclose(np.array(written, float), stored, atol=1e-8)

    start = {"checkpoint_path": str(tmp_path / "again"), "init_path": str(model), "lr": 0}
    for name, array in stored_arrays(train(values | start | {"num_epochs": 1})).items():
        np.testing.assert_allclose(array, stored_arrays(model)[name], atol=1e-5)


def test_an_export_under_other_settings_is_refused(graph, tmp_path):
    values = settings(graph, tmp_path, "none", static=True, fused=False, num_epochs=1)
    train(values)
    other = [*values["relations"][:3], values["relations"][3] | {"operator": "diagonal"}]
    for change, key in (
        ({"global_emb": False}, "global_emb"),
        ({"relations": other}, "3.operator"),
    ):
        with pytest.raises(UserError, match=key):
            config = pbg_config.parse_config(values | change)
            export_to_tsv.make_tsv(config, io.StringIO(), io.StringIO())


def test_featurized_entities_train_in_pbg(graph, tmp_path):
    run = drop_checksums(shutil.copytree(graph, tmp_path / "run")) or tmp_path / "run"
    with h5py.File(run / "graph" / "train" / "edges_0_0.h5", "r+") as file:
        for side in ("lhs", "rhs"):
            file[f"{side}d_data"] = file[side][...]
            file[f"{side}d_offsets"] = np.arange(len(file[side]) + 1)
            file[side][...] = -1
    values = settings(run, tmp_path / "model", "translation", num_epochs=2, lr=0.1)
    values["entities"]["all"]["featurized"] = True
    lines = (train(values) / "training_stats.json").read_text().splitlines()
    first, last = (json.loads(line)["stats"]["metrics"] for line in lines)
    assert last["loss"] < first["loss"] and "violators_lhs" in last
    assert CheckpointManager(values["checkpoint_path"]).read_config().entities["all"].featurized

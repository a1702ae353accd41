"""PBG's own operators in our trainer, against PBG itself."""

import json
import shutil

import h5py
import numpy as np
import pytest
import torch
from answers.pbg_alone import StockConfig
from support import drop_checksums, epoch_records, settings, stored_arrays, train
from torchbiggraph import config as pbg_config
from torchbiggraph import train as pbg_train
from torchbiggraph.checkpoint_manager import CheckpointManager
from torchbiggraph.graph_storages import FileEdgeStorage
from torchbiggraph.model import OPERATORS, IdentityOperator, make_model
from torchbiggraph.types import Side

import pbg_rs.plugin.train
from pbg_rs import UserError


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

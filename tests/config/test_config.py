import json
import pickle
import typing

import pytest
from support import command, settings, train, write_config
from torchbiggraph import config as pbg_config

from pbg_rs import UserError


def parse(graph, *overrides, **more):
    raw = settings(graph, "unused", **more)
    return pbg_config.parse_config(pbg_config.override_config_dict(raw, overrides))


def test_our_keys_survive_overrides_json_and_pickling(graph):
    overrides = (
        "limit=3",
        "filter_negatives=false",
        "sampling=bern",
        "max_norm=None",
        "init_path=a=b",
    )
    config = parse(graph, *overrides)
    assert (config.limit, config.filter_negatives, config.sampling) == (3.0, False, "bern")
    assert (config.max_norm, config.init_path) == (None, "a=b")
    assert pbg_config.ConfigSchema.from_dict(json.loads(json.dumps(config.to_dict()))) == config
    assert pickle.loads(pickle.dumps(config)) == config


def test_defaults_train_on_every_edge_and_follow_the_dimension(graph):
    small, large = parse(graph, "dimension=50"), parse(graph, "dimension=200")
    assert (small.eval_fraction, small.loss_fn, small.comparator) == (0, "ranking_limit", "l1")
    assert large.margin == pytest.approx(2 * small.margin, rel=0.01)
    assert large.limit == pytest.approx(2 * small.limit, rel=0.01)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"limit_wieght": 1}, "no key 'limit_wieght'. Did you mean 'limit_weight'"),
        ({"operator": "transhh"}, "'transhh' is unknown. Did you mean 'transh'"),
        ({"loss_fn": "hinge"}, "loss_fn 'hinge' is unknown"),
        ({"comparator": "cos"}, "needs the comparator 'l1' or 'squared_l2'"),
        ({"lr": float("nan")}, "lr must be a finite number"),
        ({"batch_size": 10**20}, "batch_size is too large"),
        ({"limit_weight": -1}, "limit_weight must be >= 0"),
        ({"dimension": "ten"}, "dimension: Not an int"),
        ({"sampling": "uniform"}, "sampling must be unif or bern"),
        ({"global_emb": True}, "global_emb must be false"),
        ({"bias": True}, "bias must be false"),
        ({"background_io": True}, "background_io must be false"),
        ({"kernel": "gaussian"}, "kernel has no effect with transh"),
        ({"loss_fn": "ranking", "limit": 3}, "limit has no effect with loss_fn 'ranking'"),
        ({"num_negatives": 2, "num_uniform_negs": 5}, "cannot be combined"),
        ({"num_negatives": 0}, "there are no negatives"),
        ({"num_uniform_negs": 5, "sampling": "bern"}, "sampling has no effect"),
        ({"num_batch_negs": 7, "batch_size": 10}, "multiple of num_batch_negs"),
        ({"patience": 2}, "patience has no effect without validate_every"),
        ({"num_machines": 2}, "--partitions 4"),
        ({"operator": "ksr", "dimension": 25}, "multiple of them"),
        ({"operator": "transd", "dimension": 25}, "must be even"),
        ({"operator": "manifolde_sphere", "kernel": "cubic"}, "'kernel' must be in"),
        ({"operator": "manifolde_sphere", "kernel_width": 9}, "unless kernel is 'gaussian'"),
        ({"operator": "translation", "loss_fn": "ranking_limit"}, "ranking_limit needs limit"),
        ({"operator": "translation", "constraint_weight": 3}, "with the operators of PBG"),
        ({"reciprocal": True, "sampling": "bern"}, "sampling has no effect"),
        ({"reciprocal": True, "disable_lhs_negs": True}, "needs negatives on both sides"),
        ({"loss_fn": "softmax", "limit": 3}, "needs both limit and limit_weight"),
        ({"softmax_scale": 2}, "softmax_scale has no effect with loss_fn 'ranking_limit'"),
        ({"freeze": ["al"]}, "freeze names 'al'.* Did you mean 'all'"),
        ({"freeze": ["init_vectors"]}, "with that key set"),
        ({"distributed_init_method": "tpc://x:1"}, "no effect while num_machines is 1"),
        ({"num_partition_servers": 2}, "no effect while num_machines is 1"),
    ],
)
def test_a_setting_takes_effect_or_is_refused(graph, more, message):
    with pytest.raises(UserError, match=message):
        parse(graph, **more)


@pytest.mark.parametrize("address", ["tpc://host:1", "tcp://host", "tcp://host:port", "host:1"])
def test_a_misspelt_rendezvous_is_refused(partitioned_graph, address):
    with pytest.raises(UserError, match="tcp://HOST:PORT"):
        parse(partitioned_graph, num_machines=2, distributed_init_method=address)


@pytest.mark.parametrize(
    "override", ["limt=3", "dimension=ten", "dimension", "relations.9.weight=2"]
)
def test_a_bad_override_is_named(graph, override):
    with pytest.raises(UserError, match=override.partition("=")[0]):
        parse(graph, override)


def test_optional_keys_parse_after_typing_has_dropped_its_cache(graph):
    for cleanup in typing._cleanups:
        cleanup()
    assert parse(graph, max_norm=2).max_norm == 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"entity_path": "nowhere"}, "no imported graph at nowhere"),
        ({"edge_paths": ["nowhere"]}, "edges_0_0.h5 is missing"),
        ({"entities": {"all": {"num_partitions": 2}}}, "2 partition.* holds 1"),
        ({"dynamic_relations": False}, "relations are not those in"),
        ({"init_path": "nowhere"}, "init_path nowhere holds no checkpoint"),
    ],
)
def test_data_that_disagrees_with_the_config_is_refused(graph, tmp_path, change, message):
    with pytest.raises(UserError, match=message):
        train(settings(graph, tmp_path / "model") | change)
    assert not list(tmp_path.rglob("*.h5"))


def test_a_mistake_is_one_line_on_the_command_line(graph, tmp_path):
    config = write_config(tmp_path / "config.py", settings(graph, tmp_path / "model"))
    result = command("torchbiggraph_train", config, "--rank", 1)
    assert result.returncode == 1
    assert result.stderr.splitlines() == [
        "error: --rank 1 does not exist: num_machines is 1, and ranks count from 0."
    ]


def test_pbgs_config_command_reads_our_keys(graph, tmp_path):
    config = write_config(tmp_path / "config.py", settings(graph, "unused", limit=4.5))
    result = command("torchbiggraph_config", config, "limit")
    assert (result.stdout, result.stderr) == ("4.5\n", "")

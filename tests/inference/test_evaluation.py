import json
import shutil
from collections import defaultdict

import h5py
import numpy as np
import pytest
from formulas import transh
from support import (
    clustered_triples,
    command,
    drop_checksums,
    make_graph,
    settings,
    stored_arrays,
    train,
)
from torchbiggraph import config as pbg_config
from torchbiggraph import eval as pbg_eval

import pbg_rs
from pbg_rs import UserError
from pbg_rs.inference.ranking import Ranker
from pbg_rs.inference.trained import Trained
from pbg_rs.storage.edges import Edges

ONE_TO_MANY = [("e0", "owns", f"e{i}") for i in range(1, 30)]
TRIPLES = [*ONE_TO_MANY[:3], *clustered_triples(), *ONE_TO_MANY[3:]]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    run = make_graph(tmp_path_factory.mktemp("evaluation"), TRIPLES)
    train(settings(run, run / "model", num_epochs=10))
    return run


def naive_ranks(run):
    """{(relation, side): [(raw, filtered), ...]} from the files alone."""
    stored = stored_arrays(run / "model")
    names = json.loads((run / "graph" / "entity_names_all_0.json").read_text())
    relations = json.loads((run / "graph" / "dynamic_rel_names.json").read_text())
    vectors = dict(zip(names, stored["embeddings_all_0"].astype(float), strict=True))

    def score(h, relation, t):
        prefix, index = "model/relations/0/operator/rhs/", relations.index(relation)
        r = {name: stored[prefix + name][index] for name in ("normal", "translation")}
        return transh({"comparator": "l1"}, r, vectors[h], vectors[t])

    known, ranks = set(TRIPLES), defaultdict(list)
    for h, r, t in TRIPLES[: len(TRIPLES) // 10]:
        for side, rivals in (
            ("head", [(e, r, t) for e in names]),
            ("tail", [(h, r, e) for e in names]),
        ):
            better = [rival for rival in rivals if score(*rival) > score(h, r, t)]
            ranks[r, side].append((1 + len(better), 1 + len(set(better) - known)))
    return ranks


def summary(ranks):
    ranks = np.array(ranks)
    hits = {f"hits@{k}": (ranks <= k).mean() for k in (1, 3, 10)}
    return pytest.approx({"mrr": (1 / ranks).mean(), "mean_rank": ranks.mean(), **hits})


def test_the_report_is_what_a_naive_loop_gives(run):
    report = json.loads(command("pbg-rs", "eval", run / "model", "--json", cwd="/").stdout)
    ranks = naive_ranks(run)
    everything = [pair for pairs in ranks.values() for pair in pairs]
    assert report["raw"] == summary([raw for raw, _ in everything])
    assert report["filtered"] == summary([filtered for _, filtered in everything])
    heads = [pair[1] for (_, side), pairs in ranks.items() if side == "head" for pair in pairs]
    assert report["by_side"]["head"] == summary(heads)
    for relation, side in ranks:
        assert report["by_relation"][relation][side] == summary(
            [f for _, f in ranks[relation, side]]
        )
    assert report["by_category"]["1-N"] == report["by_relation"]["owns"]
    assert set(report["by_category"]) == {"1-N", "N-N"}
    assert report["protocol"]["filtered_by"] == ["train", "valid", "test"]


@pytest.mark.parametrize("partitions", [2, 7])
def test_any_partitioning_gives_the_same_report(run, tmp_path, partitions):
    other = make_graph(tmp_path, TRIPLES, partitions)
    start = {"init_path": str(run / "model"), "lr": 0, "relation_lr": 0, "num_epochs": 1}
    ours = pbg_rs.load(train(settings(other, tmp_path / "model", **start))).evaluate()
    theirs = pbg_rs.load(run / "model").evaluate()
    for key in ("filtered", "raw", "by_side", "by_category", "by_relation"):
        assert ours[key] == theirs[key]


def test_any_block_size_gives_the_same_ranks(run):
    trained = Trained(run / "model")
    edges = Edges.concatenate(trained.graph.stream_edges(trained.graph.split("test")))
    ranker = Ranker(trained.graph, edges, trained.graph.splits.values())
    for block_floats in (1, 150, 1000):
        np.testing.assert_equal(ranker.ranks(trained, None, block_floats), ranker.ranks(trained))


def overwritten(run, tmp_path, rows, value):
    model = drop_checksums(shutil.copytree(run, tmp_path / "run")) / "model"
    with h5py.File(model / "embeddings_all_0.v10.h5", "r+") as file:
        file["embeddings"][rows] = value
    return model


def test_ties_take_the_mean_rank(run, tmp_path):
    report = pbg_rs.load(overwritten(run, tmp_path, slice(None), 0.123)).evaluate()
    assert report["raw"]["mean_rank"] == (1 + 120) / 2 and report["raw"]["hits@10"] == 0


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_checkpoint_that_is_not_finite_is_refused(run, tmp_path, value):
    model = overwritten(run, tmp_path, 77, value)
    with pytest.raises(UserError, match="not finite"):
        pbg_rs.load(model).evaluate(sample=1)
    with pytest.raises(UserError, match="not finite"):
        pbg_eval.do_eval(pbg_config.parse_config(settings(tmp_path / "run", model)))


def test_sampling_is_labelled_and_seeded(run):
    model = pbg_rs.load(run / "model")
    whole, sampled = model.evaluate(), model.evaluate(candidates=30, seed=1)
    assert sampled["protocol"]["candidates"] == "30 sampled" != whole["protocol"]["candidates"]
    assert sampled == model.evaluate(candidates=30, seed=1) != model.evaluate(candidates=30, seed=2)
    expected = 1 + (whole["raw"]["mean_rank"] - 1) * 30 / 120
    assert sampled["raw"]["mean_rank"] == pytest.approx(expected, rel=0.25)
    assert model.evaluate(candidates=120)["filtered"] == whole["filtered"]
    assert model.evaluate(sample=9)["protocol"]["edges"] == 9


def test_mistakes_are_named(run):
    with pytest.raises(UserError, match=r"Did you mean .*model"):
        pbg_rs.load(run)
    with pytest.raises(UserError, match="Did you mean 'valid'"):
        pbg_rs.load(run / "model").evaluate("vlid")


def test_a_checkpoint_reads_its_own_graph_or_none(graph, tmp_path):
    own = make_graph(tmp_path / "own", TRIPLES)
    model = train(settings(own, own / "model"))
    beside_another = shutil.copytree(model, make_graph(tmp_path / "other") / "model")
    assert pbg_rs.load(beside_another).evaluate() == pbg_rs.load(model).evaluate()
    shutil.rmtree(own / "graph")
    shutil.copytree(graph / "graph", own / "graph")
    with pytest.raises(UserError, match="not the one that"):
        pbg_rs.load(model)


def test_info_describes_a_checkpoint(run):
    facts = json.loads(command("pbg-rs", "info", run / "model", "--json").stdout)
    assert (facts["model"], facts["entities"], facts["epochs_trained"]) == (
        "transh",
        {"all": 120},
        10,
    )
    assert facts["checkpoint_bytes"] == 120 * 21 * 4 + 5 * 40 * 8

import csv
import json
import shutil
from collections import defaultdict

import h5py
import numpy as np
import pyarrow as pa
import pytest
from answers.fabricated import random_world
from formulas import transh
from support import (
    clustered_triples,
    command,
    drop_checksums,
    make_graph,
    settings,
    stored_arrays,
    train,
    write_rows,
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


def plain(figures):
    return {key: figures[key] for key in ("mrr", "mean_rank", "hits@1", "hits@3", "hits@10")}


def test_the_report_is_what_a_naive_loop_gives(run):
    report = json.loads(command("pbg-rs", "eval", run / "model", "--json", cwd="/").stdout)
    ranks = naive_ranks(run)
    everything = [pair for pairs in ranks.values() for pair in pairs]
    assert report["raw"] == summary([raw for raw, _ in everything])
    assert plain(report["filtered"]) == summary([filtered for _, filtered in everything])
    heads = [pair[1] for (_, side), pairs in ranks.items() if side == "head" for pair in pairs]
    assert plain(report["by_side"]["head"]) == summary(heads)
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


def test_relations_that_are_scored_together_get_the_same_ranks(tmp_path, monkeypatch):
    relations = [(f"r{i}", "all", "all") for i in range(40)]
    trained = Trained(random_world(relations=relations, edges=200).write(tmp_path))
    folders = trained.checkpoint.training_folders
    ranker = Ranker(trained.graph, Edges.concatenate(trained.graph.stream_edges(*folders)), folders)
    together = ranker.ranks(trained)
    monkeypatch.setattr("pbg_rs.inference.blocks._MANY_GROUPS", 41)
    np.testing.assert_equal(together, ranker.ranks(trained))


def test_one_relation_alone_gets_its_own_figures(run):
    model = pbg_rs.load(run / "model")
    alone, expected = model.evaluate(relation="r1"), model.evaluate()["by_relation"]["r1"]
    assert alone["by_relation"] == {"r1": expected} and plain(alone["filtered"]) == plain(expected)
    assert model.evaluate(relation="r1", sample=5)["protocol"]["edges"] == 5


def test_each_edges_ranks_are_written_with_its_names(run, tmp_path):
    out = tmp_path / "ranks.tsv"
    printed = command("pbg-rs", "eval", run / "model", "--ranks", out, "--baselines").stdout
    assert "neighbours" in printed and "recall@10" in printed
    rows = list(csv.DictReader(out.read_text().splitlines(), delimiter="\t"))
    rows.sort(key=lambda row: TRIPLES.index((row["head"], row["relation"], row["tail"])))
    for (relation, side), pairs in naive_ranks(run).items():
        written = [float(row[f"{side}_rank"]) for row in rows if row["relation"] == relation]
        assert written == [filtered for _, filtered in pairs]
    with pytest.raises(UserError, match="--overwrite"):
        pbg_rs.load(run / "model").evaluate(ranks=out)


def test_later_edges_are_ranked_as_a_split_of_them_would_be(run, tmp_path):
    model = pbg_rs.load(run / "model")
    test = TRIPLES[: len(TRIPLES) // 10]
    rows = [*test, test[0], TRIPLES[-1], ("e1", "r0", "newcomer")]
    later, split = model.evaluate(write_rows(tmp_path / "later.tsv", rows)), model.evaluate()
    assert later["filtered"] == split["filtered"]
    assert (later["protocol"]["edges_left_out"], later["protocol"]["rows_skipped"]) == (1, 1)


def test_later_edges_filter_each_other(run):
    model = pbg_rs.load(run / "model")
    tails = [answer["entity"] for answer in model.predict("e3", "r0", k=4, include_self=True)]
    later = pa.table({"head": ["e3"] * 3, "relation": ["r0"] * 3, "tail": tails[3:] + tails[:2]})
    report = model.evaluate(later, k=3, ranks=True)
    assert report["ranks"]["tail_rank"].to_pylist() == [2, 1, 1]
    assert report["by_side"]["tail"]["recall@3"] == pytest.approx(2 / 3)


def test_checkpoints_are_compared_on_the_same_edges(run, tmp_path):
    other = make_graph(tmp_path, TRIPLES, partitions=2)
    rival = train(settings(other, tmp_path / "model", num_epochs=1))
    printed = command("pbg-rs", "eval", run / "model", rival, "--json").stdout
    first, second = json.loads(printed)["checkpoints"]
    alone = pbg_rs.load(rival).evaluate()["filtered"]
    assert second["checkpoint"] == str(rival) and alone.items() <= second.items()
    assert second["difference"]["mrr"] == pytest.approx(alone["mrr"] - first["mrr"])
    assert second["difference"]["mrr_interval"][1] < 0


def test_a_rival_that_saw_the_edges_or_lacks_their_names_is_refused(run, tmp_path):
    model = pbg_rs.load(run / "model")
    for name, triples, message in (
        ("saw", TRIPLES[::-1], "would flatter it"),
        ("lacks", clustered_triples(), "cannot rank the same edges.*'owns'"),
    ):
        rival = train(settings(make_graph(tmp_path / name, triples), tmp_path / name / "model"))
        with pytest.raises(UserError, match=message):
            model.evaluate(against=rival)
    model.export(tmp_path / "export")
    with pytest.raises(UserError, match="--with-edges"):
        model.evaluate(against=tmp_path / "export")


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
    with pytest.raises(UserError, match="Did you mean 'valid'"):
        pbg_rs.load(run / "model").evaluate("vlid")
    with pytest.raises(UserError, match="Did you mean 'owns'"):
        pbg_rs.load(run / "model").evaluate(relation="own")
    with pytest.raises(UserError, match="Baselines rank all entities"):
        pbg_rs.load(run / "model").evaluate(baselines=True, candidates=9)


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

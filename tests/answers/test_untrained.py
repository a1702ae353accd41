"""Names that only held-out edges have, and held-out edges that training had too."""

import json
import shutil

import pytest
from support import (
    clustered_triples,
    drop_checksums,
    settings,
    small_graphs_indexed,
    train,
    write_rows,
)
from typer.testing import CliRunner

import pbg_rs
from pbg_rs import UserError
from pbg_rs.cli import app
from pbg_rs.ingest import import_graph

TRIPLES = clustered_triples()
TRAIN = TRIPLES[100:]
STRANGERS = [f"stranger{i}" for i in range(40)]
TEST = [*TRIPLES[:100], *((name, "r0", "e1") for name in STRANGERS), ("e1", "unheard", "e2")]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("untrained")
    splits = {"train": TRAIN, "test": TEST, "valid": TEST + TRAIN[:7]}
    files = {name: write_rows(folder / f"{name}.tsv", rows) for name, rows in splits.items()}
    import_graph(out=folder / "run", partitions=2, **files)
    train(settings(folder / "run", folder / "run" / "model"))
    return folder / "run"


@pytest.mark.parametrize("is_recorded", [True, False])
def test_they_are_no_answers(run, tmp_path, is_recorded):
    run = run if is_recorded else drop_checksums(shutil.copytree(run, tmp_path / "run"))
    model, everything = pbg_rs.load(run / "model"), {"k": 999, "include_known": True}
    others = {f"e{i}" for i in range(120)} - {"e1"}
    for answers in (
        model.predict("e1", "r0", **everything),
        model.predict(None, "r0", "e1", **everything),
        model.similar("e1", k=999),
    ):
        assert {answer["entity"] for answer in answers} == others
    relations = {answer["relation"] for answer in model.predict("e1", None, "e2", **everything)}
    assert relations == {"r0", "r1", "r2", "r3"}


def test_an_index_does_not_offer_them(run, tmp_path):
    model = pbg_rs.load(run / "model")
    with small_graphs_indexed():
        assert model.build_index(tmp_path / "index", "r0", recall=0.3)["files"]
    found = model.with_index(tmp_path / "index").predict([f"e{i}" for i in range(120)], "r0")
    assert not {answer["entity"] for answers in found for answer in answers} & {*STRANGERS}


def test_they_are_refused_as_queries(run, tmp_path):
    model = pbg_rs.load(run / "model")
    queries = write_rows(tmp_path / "q.tsv", [("e1", "r0", "?"), ("?", "r0", "stranger2")])
    for ask, message in (
        (lambda: model.predict("stranger1", "r0"), "entity 'stranger1'"),
        (lambda: model.predict_file(queries), r"q\.tsv:2: The entity 'stranger2'"),
        (lambda: model.predict("e1", "unheard"), "relation 'unheard'"),
        (lambda: model.similar("stranger3"), "entity 'stranger3'"),
        (lambda: model.export(tmp_path / "out", relation="unheard"), "relation 'unheard'"),
        (lambda: model.build_index(tmp_path / "out", "unheard"), "relation 'unheard'"),
    ):
        with pytest.raises(UserError, match=f"{message} is in no training edge"):
            ask()


def test_they_are_marked_in_scores_and_exports(run, tmp_path):
    model = pbg_rs.load(run / "model")
    triples = [TRAIN[0], ("e1", "unheard", "stranger0")]
    assert [row.get("untrained") for row in model.score(triples)] == [None, ["relation", "tail"]]
    arguments = ["score", str(run / "model"), str(write_rows(tmp_path / "t.tsv", triples))]
    assert CliRunner().invoke(app, arguments).stdout.endswith("relation, tail\n")
    listed = json.loads(
        (tmp_path / "out" / model.export(tmp_path / "out")["untrained"]).read_text()
    )
    assert sorted(listed["entities"]["all"]) == sorted(STRANGERS)
    assert [relation["name"] for relation in listed["relations"]] == ["unheard"]


def test_what_init_path_had_learned_counts_as_trained(run, tmp_path):
    few = import_graph(
        write_rows(tmp_path / "train.tsv", TRAIN[:5]),
        tmp_path / "few",
        test=write_rows(tmp_path / "test.tsv", TEST + TRAIN),
    )
    assert few["entities"] == 160
    values = settings(tmp_path / "few", tmp_path / "model", init_path=str(run / "model"))
    answers = pbg_rs.load(train(values)).similar("e1", k=999)
    assert {answer["entity"] for answer in answers} == {f"e{i}" for i in range(120)} - {"e1"}


def test_eval_counts_them_but_leaves_out_edges_that_were_trained_on(run):
    model = pbg_rs.load(run / "model")
    clean, leaky, fit = (model.evaluate(split) for split in ("test", "valid", "train"))
    assert leaky["filtered"] == clean["filtered"]
    counts = [
        [report["protocol"][key] for key in ("edges", "edges_trained_on", "edges_left_out")]
        for report in (clean, leaky, fit)
    ]
    assert counts == [[len(TEST), 0, 0], [len(TEST), 7, 7], [len(TRAIN), len(TRAIN), 0]]


def test_a_test_split_that_was_trained_on_is_refused(run, tmp_path):
    paths = [str(run / "graph" / split) for split in ("train", "test")]
    model = pbg_rs.load(train(settings(run, tmp_path, edge_paths=paths, num_epochs=1)))
    with pytest.raises(UserError, match="edges of test are training edges too"):
        model.evaluate()

"""Shortlists, tables and files of answers, against the same queries asked one at a time."""

import csv
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from answers.fabricated import random_world, typed_world
from support import settings, train, write_rows
from typer.testing import CliRunner

import pbg_rs
from pbg_rs import UserError
from pbg_rs.api import scoring
from pbg_rs.cli import app
from pbg_rs.inference import queries
from pbg_rs.inference.calibration import Calibration
from pbg_rs.ingest.formats import columnar
from pbg_rs.sides import LHS, RHS

ROLES = ("head", "relation", "tail")


@pytest.fixture(scope="module")
def checkpoint(partitioned_graph, tmp_path_factory):
    return train(settings(partitioned_graph, tmp_path_factory.mktemp("model")))


@pytest.fixture(scope="module")
def model(checkpoint):
    return pbg_rs.load(checkpoint)


@pytest.fixture(scope="module")
def typed(tmp_path_factory):
    return pbg_rs.load(typed_world().write(tmp_path_factory.mktemp("typed"), 2))


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(queries, "QUERIES_AT_ONCE", 7)
    monkeypatch.setattr(scoring, "_TRIPLES_AT_ONCE", 1)
    monkeypatch.setattr(columnar, "_BATCH_ROWS", 50)


def run(*arguments):
    arguments = [*map(str, arguments), "--json"]
    return json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)


def triples_of(table):
    return list(zip(*(table[role].to_pylist() for role in ROLES), strict=True))


def table_of(triples):
    return pa.table(dict(zip(ROLES, map(list, zip(*triples, strict=True)), strict=True)))


@pytest.mark.parametrize("exclude", ["all", "train", "none"])
def test_a_shortlist_is_the_whole_ranking_filtered(model, exclude):
    splits = {name: {*triples_of(model.edges(name))} for name in ("train", "valid", "test")}
    known = set().union(*splits.values())
    hidden = {"all": known, "train": splits["train"], "none": set()}[exclude]
    among, heads = model.entities()[::3], model.entities()[:40]
    found = model.predict(heads, "r0", k=5, among=among, exclude=exclude, mark_known=True)
    everything = model.predict(heads, "r0", k=999, include_known=True)
    for head, answers, ranking in zip(heads, found, everything, strict=True):
        allowed = [a for a in ranking if a["entity"] in among]
        allowed = [a for a in allowed if (head, "r0", a["entity"]) not in hidden]
        assert answers == [a | {"known": (head, "r0", a["entity"]) in known} for a in allowed[:5]]
    assert any(a["known"] for answers in found for a in answers) == (exclude != "all")


def test_a_shortlist_takes_the_namesake_of_the_right_type(typed):
    answers = typed.predict("drug1", "binds", among=[7, "drug2"], include_known=True)
    assert [(a["entity"], a["type"]) for a in answers] == [("7", "gene")]
    with pytest.raises(UserError, match="have the type gene, and no name in --among does"):
        typed.predict("drug1", "binds", among=["drug2"])


def test_a_table_has_the_answers_of_the_lists(model, small_batches):
    edges = triples_of(model.edges("test"))[:30]
    asked = [(*edge[: n % 3], None, *edge[n % 3 + 1 :]) for n, edge in enumerate(edges)]
    options = {"k": 3, "exclude": "train", "mark_known": True, "base_rate": 0.1}
    expected = []
    for query in asked:
        role = ROLES[query.index(None)]
        for rank, answer in enumerate(model.predict(*query, **options), 1):
            name = answer.pop("relation" if role == "relation" else "entity")
            given = dict(zip(ROLES, query, strict=True))
            expected.append(given | {role: name, "predicted": role, "rank": rank} | answer)
    assert model.predict_table(queries=table_of(asked), **options).to_pylist() == expected
    assert model.predict_table(*table_of(asked).columns, **options).to_pylist() == expected
    assert model.predict_table([], "r0", **options).column_names == [*expected[0]]


def test_a_likelier_answer_has_the_probability_of_its_triple(model):
    table = model.predict_table("e1", "r0", probabilities=True)
    chances = table["probability"].to_pylist()
    assert 0 < chances[-1] < chances[0] < 1
    assert [row["probability"] for row in model.score(table, probabilities=True)] == chances
    assert model.score(table, base_rate=0.5)[0]["probability"] > chances[0]


def test_names_in_arrow_mean_what_they_mean_in_a_list(typed, small_batches):
    labelled = typed.with_labels({"drug1": "Aspirin", "binds": "sticks to"})
    triples = [t for t in triples_of(typed.edges()) if "7" not in t] * 3
    triples += [
        ("Aspirin", "sticks to", "7"),
        ("gene:7", "treats", "illness1"),
        ("7", "binds", "7"),
    ]
    rows, table = labelled.score(triples), labelled.score_table(table_of(triples))
    assert table.select([*rows[0]]).to_pylist() == rows
    assert table["head_type"].to_pylist()[-3:] == ["drug", "gene", "drug"]
    assert typed.score_table(table) == typed.score_table(table.drop_columns("score"))
    with pytest.raises(UserError, match=r"the table, row 2: '7' can mean several"):
        typed.score(table_of([triples[0], ("7", "treats", "illness1")]))


@pytest.mark.parametrize(("flag", "role"), [("--all-heads", "head"), ("--all-tails", "tail")])
def test_every_entity_is_asked_about(checkpoint, model, tmp_path, flag, role):
    among = write_rows(tmp_path / "among.csv", [("note,drug",), ("x,e1",), ("y,e2",), ("z,e3",)])
    command = "predict", checkpoint, "--relation", "r1", flag, "--among", among, "--columns", "drug"
    names = sorted(model.entities())
    expected = model.predict(relation="r1", among=["e1", "e2", "e3"], **{role: names})
    assert [(row[role], row["answers"]) for row in run(*command)] == [
        *zip(names, expected, strict=True)
    ]
    assert run(*command, "--out", tmp_path / "all.tsv")["rows"] == sum(map(len, expected))


def test_all_heads_has_each_type_that_fits(typed):
    rows = typed.predict_file(typed.all_heads("treats"), k=1)
    names = typed.entities("drug") + typed.entities("gene")
    assert sorted(row["head"] for row in rows) == sorted(names)


def test_unknown_names_are_skipped_and_listed(checkpoint, model, tmp_path, caplog, small_batches):
    good = triples_of(model.edges("train"))[:200]
    pq.write_table(
        table_of([("x", "r0", "e1"), *good, ("e1", "r9", "y"), ("x", "r1", "e2")]), tmp_path / "in"
    )
    command = "score", checkpoint, tmp_path / "in", "--out", tmp_path / "out.parquet"
    with pytest.raises(UserError, match="in, row 1: The graph has no entity 'x'"):
        run(*command)
    assert [path.name for path in tmp_path.iterdir()] == ["in"]
    summary = run(*command, "--skip-unknown")
    assert (summary["skipped_rows"], summary["unknown_names"]) == (3, ["r9", "x", "y"])
    assert pq.read_table(tmp_path / "out.parquet").to_pylist() == model.score(good)
    assert "'r9', 'x', 'y'" in caplog.text

    options = {"skip_unknown": True, "k": 2}
    assert model.similar(["x", "e1"], **options) == [[], model.similar("e1", k=2)]
    assert model.predict(["x", "e1"], "r0", among=["y", "e7", "e9"], **options) == [
        [],
        model.predict("e1", "r0", among=["e7", "e9"]),
    ]
    with pytest.raises(UserError, match="row 10: The graph has no entity 'x'"):
        model.similar_table(queries=pa.table({"entity": ["e1"] * 9 + ["x"]}))


def test_names_stay_text_in_a_spreadsheet_and_exact_elsewhere(tmp_path):
    formulas = ["=1+1", "+A1", "-2", "@SUM(A1)", " =A1", "\tx", '=HYPERLINK("a","b")']
    names = [*formulas, "a=b", "a,b", "two\nlines", 'a "b"', "Noël"]
    model = pbg_rs.load(random_world(names={"all": names}).write(tmp_path))
    expected = model.similar_table(names, k=2).to_pylist()
    assert [(row["entity"], row["score"]) for row in expected[:2]] == [
        tuple(answer.values()) for answer in model.similar(names[0], k=2)
    ]
    for suffix, separator, mark in (("csv", ",", "'"), ("tsv", "\t", "")):
        model.similar_table(names, k=2, out=tmp_path / f"answers.{suffix}")
        with (tmp_path / f"answers.{suffix}").open(newline="", encoding="utf-8") as file:
            rows = list(csv.DictReader(file, delimiter=separator))
        assert [(row["query"], np.float32(row["score"])) for row in rows] == [
            (mark * (row["query"] in formulas) + row["query"], row["score"]) for row in expected
        ]


def test_a_file_is_replaced_only_on_request(checkpoint, tmp_path):
    (out := tmp_path / "mine.csv").write_text("mine")
    with pytest.raises(UserError, match="--overwrite"):
        run("similar", checkpoint, "e1", "--out", out)
    assert out.read_text() == "mine"
    assert run("similar", checkpoint, "e1", "--out", out, "--overwrite")["rows"] == 10


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--head e1 --exclude train --include-known", "contradicts"),
        ("--head e1 --exclude test", "train, all or none"),
        ("--head e1 --overwrite", "goes with --out"),
        ("--head e1 --out answers.xlsx", "must end in .parquet"),
        ("--head e1 --among some.csv --columns 1,2", "one column of names"),
        ("--head e1 --all-tails", "--relation alone"),
        ("--all-heads --all-tails", "--relation alone"),
    ],
)
def test_flags_that_do_not_fit_are_refused(checkpoint, arguments, message):
    with pytest.raises(UserError, match=message):
        run("predict", checkpoint, "--relation", "r0", *arguments.split())


def test_every_command_takes_new_edges(checkpoint, model, tmp_path):
    edges = write_rows(tmp_path / "new.tsv", [("new", "r0", "e1"), ("new", "r0", "e13")])
    grown, flag = model.with_entities(edges), ("--new-edges", edges)
    query = "--head", "new", "--relation", "r0"
    assert run("predict", checkpoint, *query, *flag) == grown.predict("new", "r0")
    assert run("score", checkpoint, edges, *flag) == grown.score(edges)
    assert run("similar", checkpoint, "new", *flag) == grown.similar("new")
    run("export", checkpoint, "--out", tmp_path / "out", *flag)
    assert (pbg_rs.load(tmp_path / "out").vectors("new") == grown.vectors("new")).all()


@pytest.mark.parametrize("content", ["e1\ne2\n", "userId\ne1\ne2\n", "town,user_id\nx,e1\ny,e2\n"])
def test_a_list_of_heads_shares_one_relation(checkpoint, model, tmp_path, content):
    (tmp_path / "heads").write_text(content)
    rows = run("predict", checkpoint, "--queries", tmp_path / "heads", "--relation", "r0")
    assert [row["answers"] for row in rows] == model.predict(["e1", "e2"], "r0")


@pytest.mark.parametrize("role", ["head", "tail"])
def test_a_list_may_be_headed_as_heads_or_as_tails(model, tmp_path, role):
    names, file = ["e1", "e2"], write_rows(tmp_path / "list.csv", [(role,), ("e1",), ("e2",)])
    for source in (file, pa.table({role: names})):
        rows = model.predict_file(source, relation="r0")
        assert [row["answers"] for row in rows] == model.predict(relation="r0", **{role: names})
        assert model.predict("e3", "r0", among=source) == model.predict("e3", "r0", among=names)


def test_an_entity_that_is_called_a_question_mark_is_asked_about(tmp_path):
    model = pbg_rs.load(random_world(names={"all": ["?", *"abcdefgh"]}, edges=30).write(tmp_path))
    first, *_ = model.predict_file(model.all_heads("r0"))
    assert (first["head"], first["tail"]) == ("?", None)
    assert first["answers"] == model.predict("?", "r0") != []


def test_the_types_in_dictionaries_decide_among_namesakes(typed):
    row = {"head": "7", "relation": "treats", "tail": "illness1", "tail_type": "illness"}
    for kind in ("drug", "gene"):
        expected = typed.score([(f"{kind}:7", "treats", "illness1")])
        assert typed.score([row | {"head_type": kind}]) == expected


def test_a_reciprocal_models_heads_have_the_probabilities_of_their_own_scores(
    partitioned_graph, tmp_path
):
    keys = {"operator": "transe", "reciprocal": True, "fused": False, "num_epochs": 3}
    model = pbg_rs.load(train(settings(partitioned_graph, tmp_path, **keys)))
    heads = model.predict_table(None, "r0", "e1", probabilities=True)
    scores = heads["score"].to_numpy()
    assert not np.allclose(scores, model.score_table(heads)["score"])
    relations = np.full(len(heads), model.relations().index("r0"))
    for side in (LHS, RHS):
        chances = Calibration(model._trained).probabilities(relations, scores, side)
        assert np.allclose(heads["probability"], chances) == (side == LHS)

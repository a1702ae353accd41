import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score
from support import clustered_triples, command, settings, train, write_rows

import pbg_rs
from pbg_rs.inference.classification import best_threshold, separation
from pbg_rs.inference.corruption import Corrupter
from pbg_rs.inference.trained import Trained
from pbg_rs.ingest import import_graph
from pbg_rs.storage.edges import Edges

TRIPLES = clustered_triples()


def labelled(triples):
    """Every relation leads to a later cluster, so a mirrored triple is false."""
    return [row for h, r, t in triples for row in ((h, r, t, 1), (t, r, h, -1))]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classification")
    rows = {
        "valid": labelled(t for t in TRIPLES[:150] if t[1] != "r3"),
        "test": labelled(TRIPLES[150:300]),
    }
    files = {split: write_rows(folder / f"{split}.tsv", rows[split]) for split in rows}
    import_graph(
        write_rows(folder / "train.tsv", TRIPLES[300:]), folder / "run", partitions=2, **files
    )
    train(settings(folder / "run", folder / "run" / "model", num_epochs=40))
    return folder / "run"


@hypothesis_settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(-4, 4), st.booleans()), min_size=1))
def test_no_threshold_beats_the_chosen_one(rows):
    scores, truths = map(np.array, zip(*rows, strict=True))
    accuracies = [((scores >= cut) == truths).mean() for cut in np.arange(-4.5, 5)]
    assert ((scores >= best_threshold(scores, truths)) == truths).mean() == max(accuracies)


def test_auroc_and_average_precision_treat_ties_as_scikit_learn_does():
    rng = np.random.default_rng(0)
    truths = rng.random(200) < 0.3
    scores = rng.integers(6, size=200) + 2.0 * truths
    assert separation(scores, truths) == {
        "auroc": pytest.approx(roc_auc_score(truths, scores)),
        "average_precision": pytest.approx(average_precision_score(truths, scores)),
    }
    assert separation(scores[truths], truths[truths])["auroc"] is None


def test_accuracy_is_that_of_the_thresholds_on_the_scores(run):
    report = json.loads(command("pbg-rs", "classify", run / "model", "--json").stdout)
    rows = labelled(TRIPLES[150:300])
    scored = pbg_rs.load(run / "model").score([row[:3] for row in rows])
    right = [
        (answer["score"] >= report["by_relation"][row[1]]["threshold"]) == (row[3] == 1)
        for row, answer in zip(rows, scored, strict=True)
    ]
    assert report["accuracy"] == pytest.approx(np.mean(right)) and report["accuracy"] > 0.9
    assert report["triples"] == 300
    truths, scores = [row[3] for row in rows], [answer["score"] for answer in scored]
    assert report["auroc"] == pytest.approx(roc_auc_score(truths, scores))
    sources = {name: row["threshold_from"] for name, row in report["by_relation"].items()}
    assert sources == {"r0": "relation", "r1": "relation", "r2": "relation", "r3": "fallback"}


def test_thresholds_never_see_the_test_labels(run, tmp_path):
    model = pbg_rs.load(run / "model")
    flipped = [(*row[:3], -row[3]) for row in labelled(TRIPLES[150:300])]
    honest, upside_down = (
        model.classify(),
        model.classify(test=write_rows(tmp_path / "f.tsv", flipped)),
    )
    assert upside_down["accuracy"] == pytest.approx(1 - honest["accuracy"])


def test_false_rows_are_neither_edges_nor_filtered(run):
    model = pbg_rs.load(run / "model")
    assert model.evaluate()["protocol"]["edges"] == 150
    head, relation, tail, _ = labelled(TRIPLES[150:151])[1]
    assert tail in [answer["entity"] for answer in model.predict(head, relation, k=200)]


def test_made_negatives_follow_sochers_rule(run):
    graph = Trained(run / "model").graph
    folders = list(graph.splits.values())
    known = set(zip(*Edges.concatenate(graph.stream_edges(*folders)), strict=True))
    true = Edges.concatenate(graph.stream_edges(graph.splits["test"]))
    false = Corrupter(graph, folders, []).corrupt(true, np.random.default_rng(0))
    heads, tails = {(h, r) for h, r, _ in known}, {(r, t) for _, r, t in known}
    for h, r, t in zip(*false, strict=True):
        assert (h, r, t) not in known and (h, r) in heads and (r, t) in tails
    assert ((false.lhs != true.lhs) != (false.rhs != true.rhs)).all()
    assert 0.3 < (false.lhs != true.lhs).mean() < 0.7


def test_without_labels_the_seed_decides(graph, tmp_path):
    model = pbg_rs.load(train(settings(graph, tmp_path, num_epochs=40)))
    report = model.classify(seed=3)
    assert report == model.classify(seed=3) != model.classify(seed=4)
    assert report["accuracy"] > 0.75 and "Socher" in report["protocol"]["false_triples"]["test"]


def test_the_flags_that_a_message_names_settle_an_unclear_file(run, tmp_path):
    rows = [(label, t, r, h) for h, r, t, label in labelled(TRIPLES[150:300])]
    path = tmp_path / "saved.txt"
    path.write_text("".join(";".join(map(str, row)) + "\n" for row in rows), encoding="utf-16")
    arguments = "classify", run / "model", "--test", path, "--json"
    assert "--encoding utf-16" in command("pbg-rs", *arguments).stderr
    settled = command("pbg-rs", *arguments, "--encoding", "utf-16", "--columns", "4,3,2,1")
    assert json.loads(settled.stdout) == pbg_rs.load(run / "model").classify()

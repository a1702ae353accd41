import itertools

import numpy as np
import pytest
from answers.fabricated import typed_world
from sklearn.calibration import calibration_curve
from sklearn.linear_model import LogisticRegression
from support import clustered_triples, make_graph, settings, train

from pbg_rs import UserError
from pbg_rs.inference.calibration import Calibration, Examples, fit_curves, reliability
from pbg_rs.inference.trained import Trained
from pbg_rs.inference.unknown_pairs import score_unknown_pairs
from pbg_rs.sides import LHS, RHS
from pbg_rs.storage.edges import Edges


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    run = make_graph(tmp_path_factory.mktemp("calibration"), clustered_triples(), partitions=2)
    return Trained(train(settings(run, run / "model", num_epochs=30)))


def unknown_pairs(trained):
    graph = trained.graph
    folders = trained.checkpoint.edge_folders.values()
    known = set(zip(*Edges.concatenate(graph.stream_edges(*folders)), strict=True))
    heads, tails = {(h, r) for h, r, _ in known}, {(r, t) for _, r, t in known}
    pairs = {(h, r, t) for (h, r), (s, t) in itertools.product(heads, tails) if r == s}
    return Edges(*np.array(sorted(pairs - known)).T.copy())


def noisy_examples(size=20_000):
    rng = np.random.default_rng(0)
    relations, truths = rng.integers(2, size=size), rng.random(size) < 0.4
    scores = rng.normal(-7 + 3 * relations + (1 + relations) * truths)
    return Examples(relations, scores, truths, np.where(truths, 1.0, 500))


def test_each_relations_curve_is_its_logistic_regression():
    examples = noisy_examples()
    curves = fit_curves(examples, 3)
    for relation, rows in enumerate([examples.relations == 0, examples.relations == 1, ...]):
        _, scores, truths, weights = (column[rows] for column in examples)
        theirs = LogisticRegression(alpha=0, tol=1e-10).fit(scores[:, None], truths, weights)
        expected = [*theirs.coef_[0], *theirs.intercept_]
        assert curves[:, relation] == pytest.approx(expected, abs=0.01)


def test_a_higher_score_is_never_less_probable():
    examples = noisy_examples(500)
    assert (fit_curves(examples._replace(scores=-examples.scores), 2)[0] == 0).all()


def test_the_reliability_diagram_is_scikit_learns():
    examples = noisy_examples(500)._replace(weights=np.ones(500))
    probabilities = np.random.default_rng(1).random(500) ** 2
    true, expected = calibration_curve(
        examples.truths, probabilities, n_bins=10, strategy="uniform"
    )
    ours = reliability(probabilities, examples)
    assert [part["true"] for part in ours["bins"]] == pytest.approx(true)
    assert [part["probability"] for part in ours["bins"]] == pytest.approx(expected)
    error = np.average(abs(true - expected), weights=np.histogram(probabilities, 10, (0, 1))[0])
    assert ours["expected_calibration_error"] == pytest.approx(error)


@pytest.mark.parametrize("side", [LHS, RHS])
def test_a_few_weighted_scores_stand_for_all_unknown_pairs(side, tmp_path):
    trained = Trained(typed_world().write(tmp_path, 2))
    pairs = unknown_pairs(trained)
    relations, scores, weights = score_unknown_pairs(trained, np.arange(4), side)
    assert np.bincount(relations, weights) == pytest.approx(np.bincount(pairs.rel))
    assert scores.max() == trained.score_edges(pairs).max()
    assert weights @ scores == pytest.approx(trained.score_edges(pairs).sum(), 0.01)


@pytest.mark.parametrize("budget", [2**22, 2000])
def test_by_default_as_many_unknown_pairs_are_true_as_valid_has(trained, budget, monkeypatch):
    monkeypatch.setattr("pbg_rs.inference.unknown_pairs._MOST_OF_A_RELATION", budget)
    pairs, valid = unknown_pairs(trained), trained.graph.edge_count(trained.graph.splits["valid"])
    calibration = Calibration(trained)
    probabilities = calibration.probabilities(pairs.rel, trained.score_edges(pairs))
    assert calibration.base_rate == pytest.approx(valid / (valid + pairs.size), 0.05)
    assert probabilities.sum() == pytest.approx(valid, 0.2)


@pytest.mark.parametrize("base_rate", [0.5, 0.05])
def test_probabilities_average_to_the_stated_base_rate(trained, base_rate):
    calibration = Calibration(trained, base_rate)
    test = Edges.concatenate(trained.graph.stream_edges(trained.graph.splits["test"]))
    true, false = (
        calibration.probabilities(edges.rel, trained.score_edges(edges)).mean()
        for edges in (test, unknown_pairs(trained))
    )
    assert base_rate * true + (1 - base_rate) * false == pytest.approx(base_rate, 0.1)
    assert true > 3 * false


def test_a_reciprocal_model_has_curves_for_each_side(trained, tmp_path):
    run = trained.graph.folder.parent
    trained = Trained(train(settings(run, tmp_path, reciprocal=True)))
    pairs, calibration = unknown_pairs(trained), Calibration(trained)
    valid = Edges.concatenate(trained.graph.stream_edges(trained.graph.splits["valid"]))
    edges = Edges.concatenate([pairs, valid])
    for side in (LHS, RHS):
        probabilities = calibration.probabilities(edges.rel, trained.score_edges(edges, side), side)
        assert probabilities.sum() == pytest.approx(valid.size, 0.01)


def test_mistakes_are_named(trained, tmp_path):
    for base_rate in (0, 1, 50, float("nan")):
        with pytest.raises(UserError, match="between 0 and 1"):
            Calibration(trained, base_rate)
    with pytest.raises(UserError, match="--valid-fraction"):
        Calibration(Trained(typed_world().write(tmp_path)))

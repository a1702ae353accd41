import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import ndcg_score

from pbg_rs.inference.estimates import Estimator
from pbg_rs.sides import RHS
from pbg_rs.storage.edges import Edges


def edges_of(heads):
    return Edges(heads, 0 * heads, np.arange(len(heads)))


@pytest.mark.parametrize("k", [1, 5, 10**20])
def test_recall_and_ndcg_are_those_of_each_querys_list(k):
    rng = np.random.default_rng(k)
    is_answer = rng.random((20, 30)) < 0.15
    is_answer[:, 0] = True
    scores = rng.normal(is_answer)
    heads, tails = np.nonzero(is_answer)
    ranks = 1 + ((scores[heads] > scores[heads, tails, None]) & ~is_answer[heads]).sum(axis=1)
    figures = Estimator(edges_of(heads), k, [RHS]).figures(np.stack([ranks, ranks]))
    listed = np.take_along_axis(is_answer, np.argsort(-scores)[:, :k], axis=1)
    assert figures[f"recall@{k}"] == pytest.approx(np.mean(listed.sum(1) / is_answer.sum(1)))
    assert figures[f"ndcg@{k}"] == pytest.approx(ndcg_score(is_answer, scores, k=min(k, 30)))


def test_independent_hits_get_wilsons_interval():
    for hits in (0, 30, 400):
        ranks = np.where(np.arange(400) < hits, 1, 99)
        figures = Estimator(edges_of(np.arange(400)), 10, [RHS]).figures(np.stack([ranks, ranks]))
        wilson = stats.binomtest(hits, 400).proportion_ci(method="wilson")
        assert figures["recall@10_interval"] == pytest.approx(wilson, abs=1e-4)


def test_intervals_cover_the_truth_though_a_querys_edges_share_their_luck():
    rng, heads = np.random.default_rng(0), np.repeat(np.arange(100), 8)
    estimator, covered = Estimator(edges_of(heads), 10), []
    for _ in range(300):
        tail_ranks = np.where(rng.random(100) < 0.5, 1, 4)[heads]
        head_ranks = rng.permutation(np.resize([1, 4], len(heads)))
        ranks = np.stack([head_ranks, tail_ranks])
        for figures, truth in (
            (estimator.figures(ranks), 0.625),
            (estimator.differences(ranks, np.full_like(ranks, 2)), 0.125),
        ):
            covered.append(figures["mrr_interval"][0] <= truth <= figures["mrr_interval"][1])
    assert 0.92 < np.mean(covered) < 0.98


def test_a_difference_is_paired_and_an_edges_sides_count_as_one():
    rng = np.random.default_rng(0)
    ranks = rng.integers(1, 20, 2000)
    others = ranks + (rng.random(2000) < 0.1)
    estimator = Estimator(edges_of(np.arange(2000)), 10)
    difference = estimator.differences(np.stack([ranks, ranks]), np.stack([others, others]))
    paired = stats.ttest_rel(1 / ranks, 1 / others).confidence_interval()
    assert difference["mrr_interval"] == pytest.approx(paired, abs=1e-5)

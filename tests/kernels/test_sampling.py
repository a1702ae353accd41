from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pbg_rs.distributed.exchange import combine_changes
from pbg_rs.kernels.batches import END, GROUP, draw_batch, max_slots
from pbg_rs.kernels.compiling import kernel
from pbg_rs.kernels.hashing import contains, triple_set
from pbg_rs.kernels.known import Known, is_known
from pbg_rs.storage.edges import Edges
from pbg_rs.training.sampling import make_sampler, shuffled

RELATIONS, HEADS, TAILS = 3, 40, 7
triples = st.lists(
    st.tuples(st.integers(0, HEADS - 1), st.integers(0, RELATIONS - 1), st.integers(0, TAILS - 1)),
    max_size=200,
)


def as_edges(rows):
    return Edges(*np.array(rows, np.int64).reshape(-1, 3).T.copy())


def draw_pass(edges, batch_size, negatives, seed=0, head_share=0.5, **shares):
    groups, ends = np.zeros((1, RELATIONS), GROUP), np.zeros((RELATIONS, 2), END)
    groups["negatives"], groups["lhs_share"], ends["candidates"] = (
        negatives,
        head_share,
        (HEADS, TAILS),
    )
    for kind, share in shares.items():
        groups[f"{kind}_share"] = share
    sampler = make_sampler(edges, groups, ends, batch_size, counts_degrees=True)
    sampler, order = shuffled(sampler, np.random.default_rng(seed))
    for index in order:
        ids = np.full((3, max_slots(batch_size, negatives)), -1)
        batch = draw_batch(sampler, index, ids)
        yield batch, ids[0, : batch.slots[0]], ids[1, : batch.slots[1]]


@settings(deadline=None, derandomize=True, max_examples=60)
@given(triples, st.integers(1, 40), st.integers(1, 70), st.integers(0, 9))
def test_a_pass_holds_each_edge_once_and_only_ids_in_range(rows, batch_size, negatives, seed):
    seen = Counter()
    for batch, heads, tails in draw_pass(as_edges(rows), batch_size, negatives, seed):
        assert batch.size <= batch_size and sum(batch.negatives) == negatives
        assert (len(heads), len(tails)) == batch.slots
        assert 0 <= heads.min() <= heads.max() < HEADS and 0 <= tails.min() <= tails.max() < TAILS
        seen.update((heads[i], batch.group, tails[i]) for i in range(batch.size))
    assert seen == Counter(rows)


@pytest.mark.parametrize("share", [0.0, 0.3, 1.0])
def test_heads_are_replaced_at_the_asked_rate_by_uniform_entities(share):
    batches = list(draw_pass(as_edges([(0, 0, 0)] * 8000), 2, 1, head_share=share))
    assert np.mean([batch.negatives[0] for batch, _, _ in batches]) == pytest.approx(
        share, abs=0.03
    )
    if share < 1:
        drawn = np.concatenate([tails[batch.size :] for batch, _, tails in batches])
        np.testing.assert_allclose(np.bincount(drawn) / len(drawn), 1 / TAILS, atol=0.02)


def test_observed_and_loop_negatives_come_from_the_edges():
    edges, drawn = as_edges([(3, 1, 5)] * 2000 + [(4, 1, 6), (9, 0, 0), (9, 2, 1)]), Counter()
    for batch, heads, tails in draw_pass(edges, 8, 16, observed=1.0):
        if batch.group == 1:
            drawn.update([*heads[batch.size :], *tails[batch.size :]])
    shares = {entity: count / drawn.total() for entity, count in drawn.items()}
    assert shares == pytest.approx(dict.fromkeys((3, 4, 5, 6), 0.25), abs=0.03)
    for batch, heads, tails in draw_pass(edges, 8, 6, head_share=0.0, loop=1.0):
        assert batch.negatives == (0, 6) and list(tails[-batch.size :]) == list(heads)


def test_frequent_negatives_follow_the_edges():
    edges = as_edges([(3, 1, 5)] * 3000 + [(4, 1, 6)] * 1000)
    batches = draw_pass(edges, 8, 8, head_share=0.0, frequent=1.0)
    drawn = np.concatenate([tails[batch.size :] for batch, _, tails in batches])
    np.testing.assert_allclose(np.bincount(drawn)[5:] / len(drawn), [0.75, 0.25], atol=0.03)


@settings(deadline=None, derandomize=True, max_examples=40)
@given(triples)
def test_the_triple_set_is_pythons_set(rows):
    grid = np.ix_(range(HEADS), range(RELATIONS), range(TAILS))
    found = contains(triple_set([as_edges(rows)], len(rows)), *grid)
    assert set(map(tuple, np.argwhere(found))) == set(rows)


@kernel
def ask_about_all(known, replaced, found):
    for head, relation, tail in np.ndindex(found.shape):
        found[head, relation, tail] = is_known(known, head, relation, tail, replaced)


@settings(deadline=None, derandomize=True, max_examples=40)
@given(triples, st.integers(0, 1))
def test_the_known_set_is_pythons_set_whichever_end_was_replaced(rows, replaced):
    found = np.empty((HEADS, RELATIONS, TAILS), bool)
    ask_about_all(Known.of([as_edges(rows)], len(rows)), replaced, found)
    assert set(map(tuple, np.argwhere(found))) == set(rows)


def test_changes_add_when_orthogonal_and_average_when_parallel():
    mine = np.array([[2, 0], [2, 0], [2, 0], [0, 0]], np.float32)
    theirs = np.array([[0, 3], [4, 0], [0, 0], [0, 0]], np.float32)
    np.testing.assert_allclose(combine_changes(mine, theirs), [[2, 3], [3, 0], [2, 0], [0, 0]])

"""The two steps, for each loss, each of PBG's operators, and each kind of batch."""

from collections import Counter

import numpy as np
import pytest
from formulas import FORMULAS, LOSS_FORMULAS
from models.steps import EDGES, ENTITIES, RELATION_WEIGHTS, Bench, ranking_loss

from pbg_rs.kernels.batches import draw_batch
from pbg_rs.models.losses import LOSSES
from pbg_rs.storage.edges import Edges
from pbg_rs.training.steps import fused
from pbg_rs.training.steps.fused import FusedStep
from pbg_rs.training.steps.torch import TorchStep

COMPLEX = "complex_diagonal", {"comparator": "dot", "reciprocal": True}
HINGE = {"margin": 1.0, "adversarial_temperature": 0}
LIMIT = {"limit": 4.0, "limit_weight": 0.3}
KEYS = [
    ("ranking", HINGE),
    ("ranking_limit", HINGE | LIMIT),
    ("ranking_limit", HINGE | LIMIT | {"adversarial_temperature": 3.0}),
    ("softmax", {"softmax_scale": 2.0, **LIMIT}),
    ("logistic", {}),
]
each_step = pytest.mark.parametrize("kind", [FusedStep, TorchStep])
each_loss = pytest.mark.parametrize(("name", "keys"), KEYS)


def softmax(**more):
    return LOSSES["softmax"](softmax_scale=3.0, limit=None, limit_weight=None, **more)


def test_every_registered_loss_has_a_formula():
    assert set(LOSSES) == set(LOSS_FORMULAS) == {name for name, _ in KEYS}


@each_step
@each_loss
def test_the_loss_is_its_formula(kind, name, keys):
    bench, count = Bench("transh", {}), 12
    edges, r = bench.edges(seed=1), bench.model.unpack(bench.relations[1].astype(float))
    true = set(zip(edges.lhs, edges.rhs, strict=True))
    sampler, order = drawn = bench.sampler(edges, count, seed=1)
    ids = np.zeros((3, 60), np.int64)
    batch = draw_batch(sampler, order[0], ids)

    def score(head, tail):
        return FORMULAS["transh"]({"comparator": "l1"}, r, *bench.entities[[head, tail]])

    expected = 0
    for edge in range(EDGES):
        loop = ids[1 - batch.loop_side, edge]
        negatives = [(score(loop, loop), (loop, loop) not in true, 1)]
        for side, n in enumerate(batch.negatives):
            degrees, first = Counter(edges.entities(side)), EDGES + edge // n * n
            for entity in ids[side, first : first + n]:
                pair = (ids[0, edge], entity) if side else (entity, ids[1, edge])
                chance = 0.5 / ENTITIES + 0.3 * degrees[entity] / EDGES
                chance += 0.2 * (entity in degrees) / len(degrees)
                negatives.append((score(*pair), pair not in true, 1 / (n * chance)))
        expected += RELATION_WEIGHTS[1] * LOSS_FORMULAS[name](
            keys, score(*ids[:2, edge]), negatives
        )
    value, *_ = bench.step(kind, LOSSES[name](**keys), count, seed=1, drawn=drawn)
    assert value == pytest.approx(expected, rel=1e-4) and expected > 1


@each_loss
def test_each_loss_has_autograds_gradient(name, keys):
    for seed, negatives in enumerate((1, 19, 7, 3)):
        Bench("transh", {}).assert_steps_agree(LOSSES[name](**keys), negatives, seed)


@pytest.mark.parametrize(
    ("operator", "options"),
    [
        COMPLEX,
        ("none", {"comparator": "cos", "global_emb": True}),
        ("complex_diagonal", {"comparator": "cos", "global_emb": True, "max_norm": 0.9}),
        ("diagonal", {"comparator": "l2", "global_emb": True}),
        ("translation", {"comparator": "l1", "reciprocal": True}),
        ("affine", {"comparator": "squared_l2", "reciprocal": True}),
        ("transh", {"reciprocal": True}),
        ("manifolde_sphere", {"reciprocal": True}),
    ],
    ids=str,
)
def test_pbgs_operators_and_reciprocal_models_have_autograds_gradient(operator, options):
    for seed, negatives in enumerate((1, 19, 7, 4)):
        Bench(operator, options).assert_steps_agree(
            softmax(directions=2), negatives, seed, regularization_coef=0.05 * (seed > 0)
        )


@each_step
def test_a_weight_of_two_gives_the_gradient_of_the_edge_twice(kind):
    bench, loss = Bench("transh", {}), ranking_loss(typical=5, temperature=2)
    keys = {"optimizer": "sgd", "constraint_weight": 0.25, "regularization_coef": 0.1}
    edges = bench.edges(seed=4)
    twice, weights = Edges.concatenate([edges, edges.take(slice(3, 4))]), np.ones(EDGES, np.float32)
    weights[3] = 2

    def step(edges, weights=None):
        drawn = bench.sampler(edges, ENTITIES, 4, weights, is_exhaustive=True, lhs_share=0)
        return bench.step(kind, loss, ENTITIES, seed=4, drawn=drawn, **keys)

    for weighted, repeated in zip(step(edges, weights), step(twice), strict=True):
        np.testing.assert_allclose(weighted, repeated, rtol=1e-5, atol=1e-6)
    assert np.abs(step(edges)[1] - step(twice)[1]).max() > 1e-3


@each_step
def test_frozen_rows_and_a_rate_of_zero_change_no_bit(kind):
    bench, frozen = Bench("transh", {}), np.float32(np.arange(ENTITIES) % 2)
    bench.entities *= 3  # beyond the cap, so that the constraint alone would move them
    _, entities, *_ = bench.step(kind, ranking_loss(5), 19, seed=3, frozen=frozen)
    assert list((entities == bench.entities).all(axis=1)) == list(frozen)
    _, entities, _, relations, *_ = bench.step(kind, ranking_loss(5), 19, seed=3, rates=(0, 0))
    assert (entities == bench.entities).all() and (relations == bench.relations).all()


def test_sampled_gradients_have_the_exact_ones_as_their_mean():
    bench, keys = Bench(*COMPLEX), {"optimizer": "sgd", "rates": (1e-3, 0)}
    edges = bench.edges(seed=4)

    def change(floor, seed):
        sampler, _ = bench.sampler(edges, ENTITIES, seed, is_exhaustive=True, loop_share=0)
        drawn = sampler, np.array([0])
        moved = bench.step(FusedStep, softmax(floor=floor), ENTITIES, 4, drawn=drawn, **keys)[1]
        return moved - bench.entities

    exact, sampled = change(0, 0), [change(0.3, seed) for seed in range(400)]
    assert np.linalg.norm(sampled[0] - exact) > 0.2 * np.linalg.norm(exact)
    assert np.linalg.norm(np.mean(sampled, axis=0) - exact) < 0.06 * np.linalg.norm(exact)


def test_bfloat16_products_are_close_on_any_processor(monkeypatch):
    monkeypatch.setattr(fused, "_BFLOAT_PAYS_FROM", 1)
    monkeypatch.setattr(fused, "has_feature", lambda _: True)
    exact, rounded = (
        Bench(*COMPLEX).step(FusedStep, softmax(), 19, seed=1, allows_bfloat16=allowed)
        for allowed in (False, True)
    )
    assert rounded[0] == pytest.approx(exact[0], rel=2e-3) and rounded[0] != exact[0]
    np.testing.assert_allclose(rounded[1], exact[1], atol=1e-3)

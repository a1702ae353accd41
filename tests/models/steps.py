"""Single steps on a few entities, so that ids repeat; with a self-loop, and two entities at one
point."""

import numpy as np
from support import DIMENSION

from pbg_rs.kernels.batches import END, GROUP
from pbg_rs.models import build_model
from pbg_rs.models.losses import LOSSES
from pbg_rs.storage.edges import Edges
from pbg_rs.training.sampling import make_sampler, shuffled
from pbg_rs.training.steps.base import BucketPass, Rates
from pbg_rs.training.steps.fused import FusedStep
from pbg_rs.training.steps.torch import TorchStep
from pbg_rs.training.tables import SharedParameters, Table

ENTITIES, RELATIONS, EDGES = 9, 2, 10
RELATION_WEIGHTS = np.array([1, 0.7], np.float32)


def random_state(name, options):
    model = build_model(name, {"dimension": DIMENSION, **options})
    rng = np.random.default_rng(1)
    noise = rng.normal(0, model.dimension**-0.5, (ENTITIES, model.dimension)).astype(np.float32)
    shape = RELATIONS * (1 + model.reciprocal), model.parameter_count
    relations = rng.uniform(-0.35, 0.35, shape).astype(np.float32)
    for key, value in model.initial_relations(model.unpack(relations)).items():
        model.unpack(relations)[key][...] = value
    relations += rng.uniform(0, 0.1, shape)
    model.constrain_packed(relations)
    return model, model.constrain_entities(model.initial_entities(noise)), relations


def ranking_loss(typical, temperature=0):
    hinges = {"margin": 0.1 * typical, "limit": 0.97 * typical, "limit_weight": 0.5}
    return LOSSES["ranking_limit"](**hinges, adversarial_temperature=temperature / typical)


class Bench:
    def __init__(self, name, options):
        self.model, self.entities, self.relations = random_state(name, options)
        self.entities[2] = self.entities[1]
        scores = self.model.score(
            self.model.unpack(self.relations[1]), self.entities[:, None], self.entities[None]
        )
        self.typical = np.median(abs(scores))
        self.mixes = self.model.reciprocal and self.model.shares_candidates

    def edges(self, seed):
        rng = np.random.default_rng(seed)
        lhs, rhs = rng.integers(ENTITIES, size=(2, EDGES))
        lhs[:2], rhs[:2] = (0, 1), (0, 2)
        return Edges(lhs, rng.integers(1 - self.mixes, RELATIONS, size=EDGES), rhs)

    def sampler(self, edges, negatives, seed, weights=None, **fields):
        """Seeds 1 and 2 have loops."""
        sets, is_reciprocal = 1 if self.mixes else RELATIONS, self.model.reciprocal
        groups, ends = np.zeros((1 + is_reciprocal, sets), GROUP), np.zeros((sets, 2), END)
        ends["candidates"] = ENTITIES
        groups["is_reversed"][1:] = 1
        fields = {
            "relation": np.arange(sets),
            "negatives": negatives,
            "lhs_share": 0 if is_reciprocal else 0.4,
            "loop_share": seed in (1, 2),
            "observed_share": 0.2,
            "frequent_share": 0.3,
        } | fields
        for field, value in fields.items():
            groups[field] = value
        mixed = np.zeros(edges.size, np.int64) if self.mixes else None
        sampler = make_sampler(edges, groups, ends, 16, True, weights, mixed)
        return shuffled(sampler, np.random.default_rng(seed))

    def step(
        self, kind, loss, negatives, seed, rates=(0.02, 0.01), frozen=None, drawn=None, **keys
    ):
        """Returns the loss and every array. Odd seeds filter the negatives and weigh the edges."""
        model, edges, own = self.model, self.edges(seed), self.model.own_parameter_count
        entities = Table(self.entities.copy(), np.full(ENTITIES, 0.01, np.float32), frozen)
        held = (
            self.relations[:, :own].copy(),
            self.relations[:1, own : own + model.dimension].copy(),
        )
        shared = SharedParameters(*(Table(values, np.full_like(values, 0.01)) for values in held))
        if (
            seed == 0
            and "translation" in model.shapes()
            and not getattr(model, "unit_norms", False)
        ):
            model.assign(shared.relations.values, {"translation": 0})  # some distances are then 0
        weights = np.linspace(0, 2, EDGES, dtype=np.float32) if seed % 2 else None
        sampler, order = drawn or self.sampler(edges, negatives, seed, weights)
        step = kind(
            models=[model] * RELATIONS,
            relation_weights=RELATION_WEIGHTS,
            shared=shared,
            loss=loss,
            **keys,
        )
        known = step.index_triples([edges] * (seed % 2), edges.size)
        with step.prepared(BucketPass(sampler, known, [entities])) as train:
            value = train(Rates(*rates), order)
        return (
            value,
            *entities[:2],
            *shared.relations[:2],
            *shared.global_embeddings[:2],
        )

    def assert_steps_agree(self, loss, negatives, seed, **keys):
        fused, reference = (
            self.step(kind, loss, negatives, seed, **keys) for kind in (FusedStep, TorchStep)
        )
        own = self.model.own_parameter_count
        assert np.abs(reference[1] - self.entities)[3:].max() > 1e-4
        assert not own or np.abs(reference[3] - self.relations[:, :own]).max() > 1e-4
        for ours, theirs in zip(fused, reference, strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=2e-3, atol=2e-5)

"""What every model must do. A new model needs a formula in formulas.py and a line in VARIANTS."""

import attrs
import numpy as np
import pytest
import torch
from formulas import FORMULAS
from models.steps import Bench, random_state, ranking_loss
from support import LEARNED, epoch_records, hits_at_10, settings, stored_arrays, train

from pbg_rs.inference.scorer import Scorer
from pbg_rs.models import MODELS, build_model
from pbg_rs.training.steps.fused import FusedStep

VARIANTS = [
    ("transe", {}),
    ("transe", {"comparator": "squared_l2", "unit_norms": False, "max_norm": None}),
    ("transh", {}),
    ("transh", {"comparator": "squared_l2", "max_norm": None}),
    ("manifolde_sphere", {}),
    ("manifolde_sphere", {"comparator": "squared_l2", "residual": "squared"}),
    ("manifolde_sphere", {"kernel": "polynomial", "kernel_degree": 3, "kernel_shift": 0.5}),
    ("manifolde_sphere", {"kernel": "gaussian"}),
    ("manifolde_hyperplane", {}),
    ("manifolde_hyperplane", {"absolute": False, "residual": "squared"}),
    ("manifolde_hyperplane", {"kernel": "polynomial"}),
    ("manifolde_hyperplane", {"kernel": "gaussian"}),
    ("ksr", {}),
    ("ksr", {"dimension": 57, "categories": 3}),  # more features than a vector has lanes
    ("transr", {}),
    ("transd", {}),
    ("rotate", {}),
]


def over(variants):
    ids = ["-".join([name, *map(str, options.values())]) for name, options in variants]
    return pytest.mark.parametrize(("name", "options"), variants, ids=ids)


def test_every_registered_model_is_under_contract():
    assert set(MODELS) == set(FORMULAS) == {name for name, _ in VARIANTS}


@over(VARIANTS)
def test_every_form_of_the_score_is_the_papers_formula(name, options):
    model, entities, relations = random_state(name, options)
    r = model.unpack(relations[0])
    exact = {key: value.astype(float) for key, value in r.items()}
    formula, vectors = FORMULAS[name], entities.astype(float)
    expected = np.array(
        [[formula(attrs.asdict(model), exact, h, t) for t in vectors] for h in vectors]
    )

    tensors, tensor_r = torch.from_numpy(entities), model.unpack(torch.from_numpy(relations[0]))
    heads, tails = Scorer(model, r, side=0), Scorer(model, r, side=1)
    forms = {
        "numpy": model.score(r, entities[:, None], entities[None]),
        "torch": model.score(tensor_r, tensors[:, None], tensors[None]).numpy(),
        "tail blocks": tails.all_pairs(tails.queries(entities), tails.candidates(entities)),
        "head blocks": heads.all_pairs(heads.queries(entities), heads.candidates(entities)).T,
    }
    for form, scores in forms.items():
        np.testing.assert_allclose(scores, expected, rtol=1e-4, atol=2e-5, err_msg=form)
    paired = tails.own_candidates(tails.queries(entities), tails.candidates(entities), each=1)
    np.testing.assert_allclose(paired[:, 0], expected.diagonal(), rtol=1e-4, atol=2e-5)


@over(VARIANTS)
@pytest.mark.parametrize(
    ("optimizer", "negatives", "temperature", "constraint_weight"),
    [("sgd", 1, 0, 0.25), ("adagrad", 5, 0, 0), ("adagrad", 19, 3, 0.25)],
)
def test_a_fused_step_is_an_autograd_step(
    name, options, optimizer, negatives, temperature, constraint_weight
):
    bench = Bench(name, options)
    loss = ranking_loss(bench.typical, temperature)
    keys = {"optimizer": optimizer, "constraint_weight": constraint_weight}
    for seed in range(4):
        bench.assert_steps_agree(
            loss, negatives, seed, regularization_coef=0.1 * (seed == 3), **keys
        )


@over(VARIANTS)
def test_a_step_survives_a_relation_that_another_worker_has_yet_to_constrain(name, options):
    bench = Bench(name, options)
    bench.relations[:, : bench.model.dimension] -= 0.4
    loss = attrs.evolve(ranking_loss(1), margin=100, limit=0, limit_weight=1)
    for values in bench.step(FusedStep, loss, negatives=5, seed=1):
        assert np.isfinite(values).all()


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("loss", ["ranking_limit", "ranking"])
def test_it_learns_on_partitions(name, loss, partitioned_graph, tmp_path):
    values = settings(partitioned_graph, tmp_path, name, loss_fn=loss, num_epochs=60)
    assert hits_at_10(train(values)) > LEARNED


@pytest.mark.parametrize("name", MODELS)
def test_a_resumed_run_is_the_unbroken_run(name, partitioned_graph, tmp_path):
    whole = train(settings(partitioned_graph, tmp_path / "whole", name, num_epochs=2))
    for epochs in (1, 2):
        broken = train(settings(partitioned_graph, tmp_path / "broken", name, num_epochs=epochs))
    np.testing.assert_equal(stored_arrays(broken), stored_arrays(whole))


@over(VARIANTS)
def test_it_trains_on_shared_negatives_within_its_constraints(name, options, graph, tmp_path):
    shared = {"num_batch_negs": 10, "num_uniform_negs": 10, "batch_size": 100, "num_epochs": 4}
    values = settings(graph, tmp_path, name, loss_fn="softmax", fused=False, **shared, **options)
    arrays = stored_arrays(train(values))
    model, entities = build_model(name, values), arrays["embeddings_all_0"]
    r = {key: arrays[f"model/relations/0/operator/rhs/{key}"] for key in model.shapes()}
    np.testing.assert_allclose(model.constrain_entities(entities), entities, atol=1e-3)
    for key, allowed in model.constrain_relations(r).items():
        np.testing.assert_allclose(allowed, r[key], atol=1e-3)
    first, *_, last = (record["loss"] for record in epoch_records(tmp_path))
    assert last < first

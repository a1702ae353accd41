"""Every formula in a manifest, evaluated on the exported numbers, gives the model's scores."""

import itertools

import attrs
import numpy as np
import pytest
from answers.fabricated import VARIANTS, random_world
from answers.pbg_alone import OPERATORS, save_random_model
from export.consumers import Scaling, read, read_model

import pbg_rs
from pbg_rs.models import MODELS
from pbg_rs.models.base import Model

KERNELS = [
    {"kernel": "linear"},
    {"kernel": "polynomial", "kernel_degree": 3},
    {"kernel": "gaussian"},
]
OURS = [
    *itertools.product(
        ["transe", "transh", "transr", "transd"], [{"comparator": c} for c in ("l1", "squared_l2")]
    ),
    ("rotate", {"comparator": "modulus"}),
    ("manifolde_sphere", {"comparator": "l1"}),
    *(
        (name, kernel | {"residual": residual, **more})
        for name, more in (
            ("manifolde_sphere", {"comparator": "squared_l2"}),
            ("manifolde_hyperplane", {"comparator": "dot"}),
            ("manifolde_hyperplane", {"comparator": "dot", "absolute": False}),
        )
        for kernel, residual in itertools.product(KERNELS, ("absolute", "squared"))
    ),
    VARIANTS["ksr"],
    ("complex_diagonal", {"comparator": "dot"}),
]


@pytest.fixture
def uncompiled(monkeypatch):
    """A kernel for each of so many variants would take minutes. The models' contract ties the
    kernels to the definitions, and the tests without this fixture tie them to the exports."""
    for model in (Model, *Model.__subclasses__()):
        if "fused" in vars(model):
            monkeypatch.setattr(model, "fused", None)


def evaluate(formulas, key="score", **values):
    scope = {**vars(np), **values}
    for name, term in formulas["where"].items():
        if name not in scope:
            scope[name] = eval(term, scope) if isinstance(term, str) else np.array(term)
    return eval(formulas[key], scope)


def assert_formulas_give_scores(model, out, relations):
    model.export(out / "all", "npy")
    manifest, entities, rows = read_model(out / "all")
    everything = {"k": 999, "include_known": True, "include_self": True}
    for row in (rows[number] for number in relations):
        name, heads, tails = row["name"], entities[row["head_type"]], entities[row["tail_type"]]
        head, tail = min(heads), max(tails)
        as_head = {a["entity"]: a["score"] for a in model.predict(None, name, tail, **everything)}
        expected = {"tail": model.score([(head, name, tail)])[0]["score"], "head": as_head[head]}
        formulas = manifest["model"].get("by_operator", {}).get(row["operator"], manifest["model"])
        for side, score in expected.items():
            key = "score_for_heads" if side == "head" and "score_for_heads" in formulas else "score"
            rebuilt = evaluate(formulas, key, h=heads[head], t=tails[tail], **row)
            assert rebuilt == pytest.approx(score, 1e-4, 1e-5)

            folder = out / side
            [search] = model.export(folder, "npy", relation=name, side=side, overwrite=True)[
                "searches"
            ]
            given, asked = (head, tail) if side == "tail" else (tail, head)
            a = dict(zip(*read(folder, search["queries"]), strict=True))[given]
            b = dict(zip(*read(folder, search["candidates"]), strict=True))[asked]
            values = {"a": a, "b": b}
            if "offset" in search["where"]:
                values = {"a": a[:-1], "b": b[:-1], "offset": a[-1] + b[-1]}
            assert evaluate(search, **values) == pytest.approx(score, 1e-4, 1e-5)


def test_every_model_is_covered():
    assert {name for name, _ in OURS} >= set(MODELS)


@pytest.mark.parametrize("reciprocal", [False, True])
@pytest.mark.parametrize(("name", "options"), OURS)
def test_our_models(tmp_path, uncompiled, name, options, reciprocal):
    world = random_world(name, options=options | {"reciprocal": reciprocal})
    assert_formulas_give_scores(pbg_rs.load(world.write(tmp_path)), tmp_path, [1])


@pytest.mark.parametrize("variant", VARIANTS)
def test_our_models_against_their_kernels(tmp_path, variant):
    assert_formulas_give_scores(pbg_rs.load(random_world(variant).write(tmp_path)), tmp_path, [1])


@pytest.mark.parametrize("extras", [False, True])
@pytest.mark.parametrize("comparator", ["dot", "cos", "l2", "squared_l2"])
def test_pbgs_static_operators(tmp_path, uncompiled, comparator, extras):
    keys = {"bias": extras, "global_emb": extras, "max_norm": 0.8 if extras else None}
    save_random_model(tmp_path, OPERATORS, comparator=comparator, **keys)
    assert_formulas_give_scores(pbg_rs.load(tmp_path), tmp_path, range(len(OPERATORS)))


@pytest.mark.parametrize("operator", OPERATORS)
def test_pbgs_dynamic_operators(tmp_path, uncompiled, operator):
    save_random_model(tmp_path, [operator], True, comparator="l2", global_emb=False)
    assert_formulas_give_scores(pbg_rs.load(tmp_path), tmp_path, [1])


@attrs.frozen(kw_only=True, slots=False)
class Branching(Scaling):
    def right(self, r, t):
        return t if r["scale"].sum() > 0 else -t


def test_a_model_from_outside_gets_a_true_formula_or_none(tmp_path, monkeypatch):
    monkeypatch.setitem(MODELS, "scaling", Scaling)
    checkpoint = random_world("scaling", options={"comparator": "l1"}).write(tmp_path)
    assert_formulas_give_scores(pbg_rs.load(checkpoint), tmp_path, [0])
    monkeypatch.setitem(MODELS, "scaling", Branching)
    assert pbg_rs.load(checkpoint).export(tmp_path / "out")["model"]["score"] is None

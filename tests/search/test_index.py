import json
import shutil
import threading

import numpy as np
import pytest
from answers.fabricated import random_world
from typer.testing import CliRunner

import pbg_rs
from pbg_rs import UserError
from pbg_rs.cli import app

NAMES = [f"e{i}" for i in range(30_000)]
ASKING = NAMES[1:201]


def large_world(variant, options=None):
    world = random_world(variant, {"all": NAMES}, edges=100, options=options)
    world.edges += [("e0", 0, name) for name in NAMES[:3000]]
    return world


def recall(found, exact):
    """The share of the exact answers, names and scores alike, that were found."""
    return np.mean([[a in some for a in all_] for some, all_ in zip(found, exact, strict=True)])


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    checkpoint = large_world("transh").write(folder, 3)
    pbg_rs.load(checkpoint).build_index(folder / "index", "r0", recall=0.9)
    return folder


@pytest.mark.parametrize(
    ("variant", "options"),
    [
        ("transh", None),
        ("transr", None),
        ("ksr", None),
        ("rotate", {"comparator": "modulus", "reciprocal": True}),
        ("complex_diagonal", {"comparator": "dot", "reciprocal": True}),
    ],
)
def test_an_index_keeps_the_recall_that_it_promises(tmp_path, variant, options, caplog):
    model = pbg_rs.load(large_world(variant, options).write(tmp_path, 2))
    [search] = model.build_index(tmp_path / "index", "r1", sides=["head"], recall=0.9)["searches"]
    found = model.with_index(tmp_path / "index").predict(None, "r1", ASKING)
    measured = recall(found, model.predict(None, "r1", ASKING))
    assert "Exact" not in caplog.text
    assert 0.88 < measured < 1
    assert search["recall"] == pytest.approx(measured, abs=0.03)


def test_known_answers_and_the_query_entity_stay_out(tmp_path):
    world = large_world("transe")
    world.relations[0][3]["translation"][:] = 0
    model = pbg_rs.load(world.write(tmp_path))
    nearest = [a["entity"] for a in model.predict("e5", "r0", k=12)]
    world.edges += [("e5", 0, name) for name in nearest]
    model = pbg_rs.load(world.write(tmp_path))
    model.build_index(tmp_path / "index", "r0", recall=0.9)
    indexed = model.with_index(tmp_path / "index")
    assert not {"e5", *nearest} & {a["entity"] for a in indexed.predict("e5", "r0")}
    assert indexed.predict("e5", "r0", include_self=True)[0]["entity"] == "e5"


@pytest.mark.parametrize(
    ("query", "reason"),
    [
        ({"head": "e1", "relation": "r1"}, "lacks that relation"),
        ({"tail": "e1", "relation": "r0"}, "lacks that relation"),
        ({"head": "e1", "relation": "r0", "k": 11}, "k up to 10"),
        ({"head": "e1", "relation": "r0", "among": ["e2", "e3"]}, "--among only some"),
    ],
)
def test_what_the_index_cannot_serve_is_scored_exactly(run, query, reason, caplog):
    model = pbg_rs.load(run / "model")
    assert model.with_index(run / "index").predict(**query) == model.predict(**query)
    assert reason in caplog.text


def test_a_query_whose_best_answers_are_all_known_searches_further(tmp_path, caplog):
    world, asking = large_world("transe"), ASKING[:20]
    model = pbg_rs.load(world.write(tmp_path))
    # It is built before those edges are known, so its budget is not made for them.
    model.build_index(tmp_path / "index", "r1", recall=0.5)
    for head, answers in zip(asking, model.predict(asking, "r1", k=3000), strict=True):
        world.edges += [(head, 1, answer["entity"]) for answer in answers]
    model = pbg_rs.load(world.write(tmp_path))
    found = model.with_index(tmp_path / "index").predict(asking, "r1")
    assert recall(found, model.predict(asking, "r1")) > 0.3
    assert "Exact" not in caplog.text


def test_the_recall_holds_when_known_answers_are_included(tmp_path):
    world, rng = large_world("transe"), np.random.default_rng(0)
    world.edges += [(h, 1, NAMES[t]) for h in NAMES[:500] for t in rng.integers(30_000, size=1500)]
    model = pbg_rs.load(world.write(tmp_path))
    model.build_index(tmp_path / "index", "r1", recall=0.6)
    ways = model.with_index(tmp_path / "index"), model
    assert recall(*(way.predict(ASKING, "r1", include_known=True) for way in ways)) > 0.57


def test_a_relation_between_several_types_is_searched_in_each(tmp_path, caplog):
    names = {"drug": NAMES[:50], "gene": NAMES[50:6000], "illness": NAMES[6000:12_000]}
    relations = [("acts", "drug", "gene"), ("acts", "drug", "illness"), ("near", "drug", "gene")]
    model = pbg_rs.load(random_world("transe", names, relations).write(tmp_path, 2))
    manifest = model.build_index(tmp_path / "index", ["acts", "near"], recall=0.7)
    assert len({search["vectors"] for search in manifest["searches"]}) == 2
    found = model.with_index(tmp_path / "index").predict(names["drug"], "acts")
    assert recall(found, model.predict(names["drug"], "acts")) > 0.7
    assert "Exact" not in caplog.text


def test_hubs_are_found_wherever_they_lie(tmp_path):
    world, hubs = large_world("diagonal", {"comparator": "dot"}), NAMES[-200:]
    for hub in hubs:  # long, and so good answers even at a wide angle
        world.entities["all"][hub] *= 3
    world.edges += [(head, 1, hub) for hub in hubs for head in NAMES[1000:1003]]
    model = pbg_rs.load(world.write(tmp_path))
    [search] = model.build_index(tmp_path / "index", "r1")["searches"]
    assert search["effort"]["hubs"] >= len(hubs)
    found = model.with_index(tmp_path / "index").predict(ASKING, "r1")
    assert recall(found, model.predict(ASKING, "r1")) > 0.94


def test_a_query_has_the_same_answers_alone_as_in_a_batch(run, monkeypatch):
    monkeypatch.setattr("pbg_rs.search.searcher._CELLS_AT_ONCE", 5000)
    indexed = pbg_rs.load(run / "model").with_index(run / "index")
    alone = [indexed.predict(head, "r0") for head in NAMES[:20]]
    assert alone == indexed.predict(NAMES[:200], "r0")[:20]


def test_a_model_without_kernels_finds_the_same(run, monkeypatch):
    def entities():
        found = pbg_rs.load(run / "model").with_index(run / "index").predict(ASKING[:30], "r0")
        return [[answer["entity"] for answer in answers] for answers in found]

    compiled = entities()
    monkeypatch.setattr("pbg_rs.models.transh.TransH.fused", None)
    assert entities() == compiled


def test_a_crowded_shell_is_not_indexed(tmp_path, caplog):
    world = large_world("sphere")
    world.relations[0][3]["radius"][...] = 1.5
    model = pbg_rs.load(world.write(tmp_path))
    assert model.build_index(tmp_path / "index", "r0")["files"] == []
    assert model.with_index(tmp_path / "index").predict(ASKING, "r0") == model.predict(ASKING, "r0")
    assert "an index would score" in caplog.text


def test_a_hyperplane_below_all_candidates_is_found_from_below(tmp_path):
    world = large_world("manifolde_hyperplane")
    world.relations[0][3]["radius"][...] = 0
    model = pbg_rs.load(world.write(tmp_path))
    [search] = model.build_index(tmp_path / "index", "r0", recall=0.8)["searches"]
    assert "vectors" in search
    found = model.with_index(tmp_path / "index").predict(ASKING, "r0")
    assert recall(found, model.predict(ASKING, "r0")) > 0.78


def test_an_open_index_serves_on_when_it_is_replaced(run, tmp_path, monkeypatch):
    monkeypatch.setattr("pbg_rs.storage.checksums._SPARE_DESCRIPTORS", threading.Semaphore(0))
    index = shutil.copytree(run / "index", tmp_path / "index")
    model = pbg_rs.load(run / "model").with_index(index)
    before = model.predict("e1", "r0")
    (index / "vectors_0.f32").unlink()
    (index / "vectors_0.f32").write_text("those of a later version")
    assert model.predict("e1", "r0") == before


def test_vectors_that_are_overwritten_under_an_open_index_are_refused(run, tmp_path):
    index = shutil.copytree(run / "index", tmp_path / "index")
    model = pbg_rs.load(run / "model").with_index(index)
    model.predict("e1", "r0")
    np.fromfile(index / "vectors_0.f32", np.float32)[::-1].tofile(index / "vectors_0.f32")
    with pytest.raises(UserError, match=r"vectors_0\.f32 was overwritten"):
        model.predict("e1", "r0")


def test_an_index_of_another_state_is_refused(run, tmp_path):
    newer = large_world("transh").write(tmp_path / "newer", 3, version=2)
    other = random_world("transh", {"all": NAMES}, seed=1).write(tmp_path / "other", 3)
    for checkpoint, message in ((newer, "built from version 1"), (other, "another run")):
        with pytest.raises(UserError, match=message):
            pbg_rs.load(checkpoint).with_index(run / "index")
    with pytest.raises(UserError, match="no index"):
        pbg_rs.load(newer).with_index(tmp_path)


def test_the_commands_say_that_a_small_graph_needs_no_index(tmp_path):
    checkpoint, out = str(random_world().write(tmp_path)), str(tmp_path / "index")
    built = CliRunner().invoke(app, ["index", checkpoint, "--relation", "r0", "--out", out])
    assert "too few candidates" in built.stdout
    query = ["--head", "e1", "--relation", "r0", "--json"]
    answered = CliRunner().invoke(app, ["predict", checkpoint, *query, "--index", out])
    assert json.loads(answered.stdout) == pbg_rs.load(checkpoint).predict("e1", "r0")

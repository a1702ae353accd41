import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from answers.fabricated import random_world, typed_world
from answers.pbg_alone import OPERATORS, save_random_model
from support import LEARNED, clustered_triples, command, make_graph, settings, train, write_rows

import pbg_rs
from pbg_rs import UserError
from pbg_rs.config.schema import DEFAULTS
from pbg_rs.growing.fitting import UNSET

NEW = [f"e{i}" for i in range(108, 120)]  # one of each cluster
TRIPLES = clustered_triples()
OLD_EDGES = [t for t in TRIPLES if not {*t} & {*NEW}]
ADDED, HELD_OUT = ([t for t in TRIPLES if {*t} & {*NEW}][half::2] for half in (0, 1))


@pytest.fixture(scope="module")
def old_graph(tmp_path_factory):
    return make_graph(tmp_path_factory.mktemp("old_graph"), OLD_EDGES, partitions=2)


@pytest.fixture(scope="module")
def checkpoint(old_graph):
    return train(settings(old_graph, old_graph / "model", num_epochs=30))


@pytest.fixture
def added(tmp_path):
    return write_rows(tmp_path / "added.tsv", ADDED)


def exported(model, folder):
    """Each entity's vector as bytes, by type and name."""
    model.export(folder)
    rows = [row for file in folder.glob("entities*") for row in pq.read_table(file).to_pylist()]
    return {(r["type"], r["name"]): np.float32(r["vector"]).tobytes() for r in rows}


def hits_at_10(model, triples):
    heads, relations, tails = zip(*triples, strict=True)
    found = model.predict(heads, relations) + model.predict(None, relations, tails)
    truths = zip(tails + heads, found, strict=True)
    return np.mean([truth in [a["entity"] for a in answers] for truth, answers in truths])


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"operator": "transe", "reciprocal": True, "loss_fn": "softmax"},
        {"operator": "translation", "comparator": "l2", "static": True, "lr": 0.1},
        {"operator": "complex_diagonal", "comparator": "dot", "loss_fn": "softmax", "lr": 0.1},
    ],
    ids=lambda keys: keys.get("operator", "transh"),
)
def test_new_entities_are_learned_and_nothing_old_moves(old_graph, tmp_path, added, keys):
    more = {"batch_size": 100, "fused": False} if keys else {}
    old = pbg_rs.load(train(settings(old_graph, tmp_path / "model", num_epochs=20, **keys, **more)))
    files = {path: path.read_bytes() for path in (tmp_path / "model").iterdir()}
    grown = old.with_entities(added)
    assert hits_at_10(grown, HELD_OUT) > LEARNED

    before, after = exported(old, tmp_path / "before"), exported(grown, tmp_path / "after")
    assert before.items() < after.items() and {n for _, n in after.keys() - before} == {*NEW}
    assert grown.score(OLD_EDGES) == old.score(OLD_EDGES)
    assert files == {path: path.read_bytes() for path in (tmp_path / "model").iterdir()}
    with pytest.raises(UserError, match="no entity 'e108'"):
        old.similar("e108")


def test_the_new_edges_are_known_and_are_evidence(checkpoint, added):
    model = pbg_rs.load(checkpoint).with_entities(added)
    for head, relation, tail in ADDED[::8]:
        known = {t for h, r, t in OLD_EDGES + ADDED if (h, r) == (head, relation)}
        answers = {answer["entity"] for answer in model.predict(head, relation, k=200)}
        assert answers == {f"e{i}" for i in range(120)} - known - {head}
        assert model.explain_triple(head, relation, tail)["is_training_edge"]
    assert model.evaluate()["protocol"]["edges"] == len(OLD_EDGES) // 10


def test_the_training_edges_include_the_new_ones(checkpoint, tmp_path):
    model = pbg_rs.load(checkpoint)
    grown = model.with_entities(ADDED)
    grown.export(tmp_path / "grown", with_edges=True)
    old = [tuple(row.values()) for row in model.edges().to_pylist()]
    for one in (grown, pbg_rs.load(tmp_path / "grown")):
        assert sorted(tuple(row.values()) for row in one.edges().to_pylist()) == sorted(old + ADDED)
        assert len(one.edges("test")) == len(model.edges("test"))


def test_the_advice_about_a_column_of_numbers_works(checkpoint, tmp_path):
    model, rated = pbg_rs.load(checkpoint), [(*edge, "4") for edge in ADDED]
    with pytest.raises(UserError, match="to ignore the column, head it weight"):
        model.with_entities(write_rows(tmp_path / "bare.tsv", rated))
    headed = write_rows(tmp_path / "headed.tsv", [("head", "relation", "tail", "weight"), *rated])
    assert model.with_entities(headed).score(HELD_OUT) == model.with_entities(ADDED).score(HELD_OUT)


def test_the_order_and_repeats_of_rows_change_nothing(checkpoint, tmp_path, added):
    model, shuffled = pbg_rs.load(checkpoint), write_rows(tmp_path / "again.tsv", ADDED[::-1] * 2)
    scores = model.with_entities(added).score(HELD_OUT)
    assert model.with_entities(shuffled).score(HELD_OUT) == scores
    assert model.with_entities(added, seed=1).score(HELD_OUT) != scores


def test_an_export_takes_new_entities_and_keeps_them(checkpoint, tmp_path):
    model = pbg_rs.load(checkpoint)
    model.export(tmp_path / "old", with_edges=True)
    grown = pbg_rs.load(tmp_path / "old").with_entities(ADDED)
    assert grown.score(HELD_OUT) == model.with_entities(ADDED).score(HELD_OUT)
    grown.export(tmp_path / "grown", with_edges=True)
    assert pbg_rs.load(tmp_path / "grown").predict(NEW, "r0") == grown.predict(NEW, "r0")


def test_a_command_fits_without_importing_torch(checkpoint, added):
    arguments = "similar", checkpoint, NEW[0], "--new-edges", added, "--json"
    done = command("pbg-rs", *arguments, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert json.loads(done.stdout) == pbg_rs.load(checkpoint).with_entities(added).similar(NEW[0])
    imported = {line.split()[-1] for line in done.stderr.splitlines()}
    assert "numba" in imported and "torch" not in imported


def test_an_entity_is_placed_through_other_new_ones(checkpoint, caplog):
    near = [(f"near{n}", "r0", f"e{6 + 12 * i}") for n in range(3) for i in range(6)]
    far = [("far", "r0", f"near{n}") for n in range(3)]
    rows = [*near, *far, ("lost", "r0", "forgotten")]
    model = pbg_rs.load(checkpoint).with_entities(rows)
    best = model.predict("far", "r0", k=3, include_known=True)
    assert {answer["entity"] for answer in best} == {"near0", "near1", "near2"}
    assert "2 new name(s) ('forgotten', 'lost'). They stay untrained" in caplog.text
    with pytest.raises(UserError, match="'lost' is in no training edge"):
        model.similar("lost")

    later = model.with_entities([("lost", "r0", "far")])
    assert later.score(far) == model.score(far) and later.similar("lost")
    assert "far" not in [answer["entity"] for answer in later.predict("lost", "r0", k=200)]


def test_an_untrained_entity_is_fitted_too(tmp_path, added):
    held_out = write_rows(tmp_path / "held_out.tsv", HELD_OUT)
    old = write_rows(tmp_path / "old.tsv", OLD_EDGES)
    pbg_rs.ingest.import_graph(old, tmp_path / "run", test=held_out, partitions=2)
    model = pbg_rs.load(train(settings(tmp_path / "run", tmp_path / "model", num_epochs=30)))
    grown = model.with_entities(added)
    assert grown.evaluate()["filtered"]["hits@10"] > LEARNED
    before, after = exported(model, tmp_path / "before"), exported(grown, tmp_path / "after")
    assert {name for (_, name), _ in after.items() - before.items()} == {*NEW}


@pytest.mark.parametrize("variant", ["transr", "transd", "kernel_sphere", "hyperplane", "ksr"])
def test_every_model_learns_the_new_edges(tmp_path, variant):
    world = random_world(variant)
    world.options = world.options | {"fused": False}
    rows = [("new", "r0", "e0"), ("new", "r0", "e1")]
    model = pbg_rs.load(world.write(tmp_path)).with_entities(rows)
    ranked = [answer["entity"] for answer in model.predict("new", "r0", k=60, include_known=True)]
    assert ranked.index("e0") + ranked.index("e1") < 20  # 59 by chance


def test_a_checkpoint_of_pbg_alone_takes_new_entities(tmp_path):
    keys = {"comparator": "dot", "bias": True, "global_emb": True, "num_uniform_negs": 0}
    triples = list(save_random_model(tmp_path, OPERATORS, **keys))
    model = pbg_rs.load(tmp_path)
    grown = model.with_entities([(f"new{i}", f"r{i}", f"b{i % 5}") for i in range(6)])
    assert grown.score(triples) == model.score(triples)
    best = [grown.predict(f"new{i}", f"r{i}", k=1, exclude="none")[0] for i in range(6)]
    assert [answer["entity"] for answer in best] == [f"b{i % 5}" for i in range(6)]


def test_a_new_name_takes_the_type_that_its_relation_calls_for(tmp_path):
    model = pbg_rs.load(typed_world().write(tmp_path, partitions=2))
    before = exported(model, tmp_path / "before")

    def introduced(name, *rows):
        grown = model.with_entities(write_rows(tmp_path / f"{name}.tsv", rows))
        return exported(grown, tmp_path / name).keys() - before.keys()

    rows = ("x", "treats", "illness0"), ("x", "binds", "gene0"), ("drug0", "binds", "drug1")
    assert introduced("plain", *rows) == {("drug", "x"), ("gene", "drug1")}
    with pytest.raises(UserError, match=r"open.tsv:1: This row may introduce drug:x, or gene:x"):
        introduced("open", rows[0])
    assert introduced("stated", ("gene:x", "treats", "illness0")) == {("gene", "x")}
    header = "head", "relation", "tail", "head_type", "tail_type"
    assert introduced("typed", header, (*rows[0], "gene", "illness")) == {("gene", "x")}
    with pytest.raises(UserError, match="'binds' joins only drug to gene"):
        introduced("misfit", header, ("x", "binds", "gene0", "illness", "gene"))


def test_a_type_prefix_gives_the_type_and_stays_in_the_name(tmp_path):
    names = {kind: [f"{kind}::{i}" for i in range(9)] for kind in ("A", "B")}
    world = random_world("transh", names, [("r", "A", "B"), ("r", "B", "B")])
    model = pbg_rs.load(world.write(tmp_path))
    grown = model.with_entities([("B::new", "r", "B::0")])
    assert ("B", "B::new") in exported(grown, tmp_path / "export")


def test_a_checkpoint_of_release_0_1_0_takes_new_entities(tmp_path):
    folder = Path(__file__).parents[1] / "storage" / "release_0_1_0" / "imported"
    model = pbg_rs.load(shutil.copytree(folder, tmp_path / "run") / "model")
    twin = [("twin", r, t) for h, r, t in TRIPLES if h == "e0"]
    grown = model.with_entities(write_rows(tmp_path / "twin.tsv", twin))
    others = [(f"e{i}", r, t) for _, r, t in twin for i in range(120)]
    scores = [[row["score"] for row in grown.score(rows)] for rows in (twin, others)]
    assert np.mean(scores[0]) > np.quantile(scores[1], 0.75)
    with pytest.raises(UserError, match="An index lacks the new entities"):
        grown.with_index(folder / "index")
    grown.export(tmp_path / "export")
    with pytest.raises(UserError, match="built from another run"):
        pbg_rs.load(tmp_path / "export").with_index(folder / "index")
    with pytest.raises(UserError, match="An index lacks the new entities"):
        model.with_index(folder / "index").with_entities(tmp_path / "twin.tsv")


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([("x", "r0", "e1"), ("x", "r9", "e1")], r"new.tsv:2: The graph has no relation 'r9'"),
        ([("x", "r0", "y")], "No path of trained relations"),
        ([("x", "r0", "e1", 1), ("x", "r0", "e2", -1)], "new.tsv:2: New edges must all be true"),
    ],
)
def test_edges_that_cannot_be_fitted_are_refused(checkpoint, tmp_path, rows, message):
    with pytest.raises(UserError, match=message):
        pbg_rs.load(checkpoint).with_entities(write_rows(tmp_path / "new.tsv", rows))


def test_keys_that_a_checkpoint_lacks_take_the_schemas_defaults():
    assert UNSET.items() <= DEFAULTS.items()

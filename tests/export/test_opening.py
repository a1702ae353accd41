"""An export, with no graph or checkpoint, answers as the model that it came from."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from answers.fabricated import VARIANTS, random_world, typed_world
from answers.pbg_alone import OPERATORS, save_random_model
from support import clustered_triples, make_graph, settings, train

import pbg_rs
from pbg_rs import UserError
from pbg_rs.export.formats import FORMATS

RELEASED = Path(__file__).parents[1] / "storage" / "release_0_1_0" / "imported"


def everything_predicted(model, **options):
    queries = [ask(r) for r in model.relations() for ask in (model.all_heads, model.all_tails)]
    return pa.concat_tables(model.predict_table(queries=q, k=3, **options) for q in queries)


def sent(model, folder, *arguments, **options):
    model.export(folder / "sent", *arguments, **options)
    return pbg_rs.load(folder / "sent")


@pytest.mark.parametrize("variant", [*VARIANTS, "typed", "pbg", "pbg_dynamic"])
def test_every_model_predicts_the_same(tmp_path, variant):
    if variant == "pbg":
        save_random_model(tmp_path, OPERATORS, comparator="dot")
    elif variant == "pbg_dynamic":
        save_random_model(tmp_path, ["affine"], True, comparator="dot", global_emb=False)
    else:
        world = typed_world() if variant == "typed" else random_world(variant)
        world.write(tmp_path, 2)
    model = pbg_rs.load(tmp_path if "pbg" in variant else tmp_path / "model")
    theirs = sent(model, tmp_path, "npy", with_edges=True)
    assert everything_predicted(theirs) == everything_predicted(model)


@pytest.mark.parametrize("format", FORMATS)
def test_every_format_gives_back_its_names_and_floats(tmp_path, format):
    names = ["007", "nan", "NULL", "two words", "a%20b", 'a "b"', '"c', "d\te", "f\ng", "é\u00a0π"]
    world = random_world(names={"odd": names}, relations=[("r\t1", "odd", "odd")])
    model = pbg_rs.load(world.write(tmp_path, 3))
    theirs = sent(model, tmp_path, format)
    shutil.rmtree(tmp_path / "sent")
    assert theirs.entities() == model.entities()
    np.testing.assert_equal(theirs.vectors(names), [*world.entities["odd"].values()])
    assert theirs.score_table(model.edges()) == model.score_table(model.edges())


def test_with_its_edges_it_is_judged_and_grown_like_the_checkpoint(tmp_path):
    run = make_graph(tmp_path, [("stranger", "r0", "e1"), *clustered_triples()], partitions=2)
    model = pbg_rs.load(train(settings(run, run / "model")))
    theirs = sent(model, tmp_path, with_edges=True)
    assert str(tmp_path) not in (tmp_path / "sent" / "manifest.json").read_text()
    shutil.rmtree(run)
    assert theirs.edges("test") == model.edges("test")
    assert theirs.evaluate()["filtered"]["mrr"] == model.evaluate()["filtered"]["mrr"]
    options = {"exclude": "train", "mark_known": True, "base_rate": 0.1}
    assert everything_predicted(theirs, **options) == everything_predicted(model, **options)
    assert theirs.score([("stranger", "r0", "e1")])[0]["untrained"] == ["head"]
    grown = theirs.with_entities([("new", "r0", "e1"), ("new", "r0", "e13")])
    assert sent(grown, tmp_path / "on", with_edges=True).predict("new", "r0") == grown.predict(
        "new", "r0"
    )


def test_without_its_edges_it_says_so(tmp_path, caplog):
    model = pbg_rs.load(random_world().write(tmp_path))
    theirs = sent(model, tmp_path)
    assert theirs.predict("e1", "r0") == model.predict("e1", "r0", include_known=True)
    assert "known triples are not left out" in caplog.text
    for call in (
        lambda: theirs.predict("e1", "r0", exclude="train"),
        lambda: theirs.score([("e1", "r0", "e2")], mark_known=True),
        lambda: theirs.predict("e1", "r0", probabilities=True),
        theirs.evaluate,
        theirs.edges,
    ):
        with pytest.raises(UserError, match="--with-edges"):
            call()


def test_damage_and_other_folders_are_refused(tmp_path):
    model = pbg_rs.load(random_world().write(tmp_path))
    model.export(tmp_path / "one", relation="r0")
    with pytest.raises(UserError, match="without --relation"):
        pbg_rs.load(tmp_path / "one")
    model.export(tmp_path / "out", "npy")
    np.save(tmp_path / "out" / "entities.npy", model.vectors(model.entities())[::-1])
    with pytest.raises(UserError, match=r"entities\.npy is damaged"):
        pbg_rs.load(tmp_path / "out").similar("e1")


def test_a_checkpoint_without_its_graph_says_what_to_send(tmp_path):
    checkpoint = random_world().write(tmp_path)
    shutil.rmtree(tmp_path / "graph")
    with pytest.raises(UserError, match="pbg-rs export CHECKPOINT --with-edges"):
        pbg_rs.load(checkpoint)


def test_an_export_of_the_first_release_gives_its_scores():
    then = json.loads((RELEASED / "answers.json").read_text())["score"]
    triples = [(row["head"], row["relation"], row["tail"]) for row in then]
    scores = [row["score"] for row in pbg_rs.load(RELEASED / "export").score(triples)]
    assert scores == pytest.approx([row["score"] for row in then], 1e-5)

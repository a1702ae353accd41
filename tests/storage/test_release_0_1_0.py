"""What users stored with the first release opens, answers the same, and trains on."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import clustered_triples, epoch_records, make_graph, stored_arrays, train

import pbg_rs
from pbg_rs import UserError

RELEASED = Path(__file__).with_name("release_0_1_0")
TRIPLES = [("stranger", "r0", "e1"), *clustered_triples(edges=500)]


@pytest.fixture(params=["imported", "foreign"])
def run(request, tmp_path):
    return shutil.copytree(RELEASED / request.param, tmp_path / "run")


def about(answers):
    return [answer | {"score": pytest.approx(answer["score"], 1e-5)} for answer in answers]


def saved_settings(run):
    return json.loads((run / "model" / "config.json").read_text()) | {
        "entity_path": str(run / "graph"),
        "edge_paths": [str(run / "graph" / "train")],
        "checkpoint_path": str(run / "model"),
    }


def test_it_gives_the_same_answers(run, caplog):
    model, then = pbg_rs.load(run / "model"), json.loads((run / "answers.json").read_text())
    assert model.score(TRIPLES[1:6]) == about(then["score"])
    assert model.predict("e1", "r0", k=3) == about(then["predict"])
    filtered = model.evaluate(str(run / "graph" / "test"))["filtered"]
    assert {key: filtered[key] for key in then["filtered"]} == pytest.approx(then["filtered"])
    assert model.score(TRIPLES[:1])[0]["untrained"] == ["head"]

    heads = [f"e{i}" for i in range(120)]
    found, exact = (
        way.predict(heads, "r0", k=3) for way in (model.with_index(run / "index"), model)
    )
    are_found = [answer in some for some, best in zip(found, exact, strict=True) for answer in best]
    promised = json.loads((run / "index" / "manifest.json").read_text())["recall"]
    assert promised <= np.mean(are_found) < 1
    assert "0.1.0 built the index" in caplog.text and "Exact" not in caplog.text


def test_its_index_is_refused_if_damaged(run):
    file = run / "index" / "tails_0.faiss"
    file.write_bytes(file.read_bytes()[:-100])
    with pytest.raises(UserError, match="is damaged"):
        pbg_rs.load(run / "model").with_index(run / "index").predict("e1", "r0", k=3)


def test_it_resumes_from_its_own_values(run):
    before = stored_arrays(run / "model")
    train(saved_settings(run) | {"num_epochs": 3, "lr": 0, "relation_lr": 0, "fused": False})
    assert [record["epoch"] for record in epoch_records(run / "model")] == [1, 2, 3]
    for name, array in stored_arrays(run / "model").items():
        np.testing.assert_allclose(array, before[name], atol=1e-5)
    with pytest.raises(UserError, match="built from version 2"):
        pbg_rs.load(run / "model").with_index(run / "index")


def test_it_is_not_read_with_other_names(run, tmp_path):
    partitions = saved_settings(run)["entities"]["all"]["num_partitions"]
    other = make_graph(tmp_path / "other", TRIPLES, partitions, seed=1)
    if not (run / "graph" / "graph.json").exists():
        (other / "graph" / "graph.json").unlink()
    shutil.copytree(other / "graph", run / "graph", dirs_exist_ok=True)
    with pytest.raises(UserError, match="is not the one that"):
        pbg_rs.load(run / "model")


def test_its_export_is_still_ours_and_its_graph_gains_checksums(tmp_path):
    run = shutil.copytree(RELEASED / "imported", tmp_path / "run")
    make_graph(tmp_path, TRIPLES, partitions=2)
    assert "checksums" in json.loads((run / "graph" / "graph.json").read_text())
    pbg_rs.load(run / "model").export(run / "export", "npy", overwrite=True)
    for path in (RELEASED / "imported" / "export").iterdir():
        if path.name != "manifest.json":
            assert (run / "export" / path.name).read_bytes() == path.read_bytes()

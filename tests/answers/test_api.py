"""Python alone, from a table of edges to names and vectors; and the examples."""

import csv
import inspect
import re
import runpy
import typing
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from answers.fabricated import typed_world
from support import DIMENSION, clustered_triples, epoch_records

import pbg_rs
from pbg_rs import UserError

EXAMPLES = Path(__file__).parents[2] / "examples"
VERBS = [getattr(pbg_rs, name) for name in pbg_rs.__all__ if name.islower()]
VERBS += [verb for name, verb in inspect.getmembers(pbg_rs.Embeddings) if name[0] != "_"]


@pytest.mark.parametrize("verb", VERBS, ids=lambda verb: verb.__name__)
def test_every_parameter_is_documented(verb):
    parameters = dict(inspect.signature(verb).parameters)
    documented = set(re.findall(r"^    (\w+): ", inspect.getdoc(verb), re.MULTILINE))
    for name in parameters.keys() - documented - {"self"}:
        assert parameters[name].kind == inspect.Parameter.VAR_KEYWORD, name
        unpacked = typing.get_args(parameters[name].annotation)
        keys = unpacked[0].__annotations__.keys() if unpacked else {"encoding"}
        assert keys <= documented


def test_a_table_is_imported_and_trained_with_overrides(tmp_path):
    triples = clustered_triples()
    table = pa.table([*zip(*triples, strict=True)], names=["head", "relation", "tail"])
    pbg_rs.import_graph(table, tmp_path / "run")
    keys = {"dimension": DIMENSION, "num_epochs": 2, "checkpoint_path": tmp_path / "other"}
    model = pbg_rs.train(tmp_path / "run", **keys)
    assert len(epoch_records(tmp_path / "other")) == 2
    assert sorted(tuple(row.values()) for row in model.edges().to_pylist()) == sorted(triples)
    assert sorted(model.relations()) == ["r0", "r1", "r2", "r3"]
    assert model.vectors(model.entities()).shape == (120, DIMENSION)
    with pytest.raises(UserError, match="Did you mean 'num_epochs'"):
        pbg_rs.train(tmp_path / "run" / "config.py", num_epoch=3)


def test_vectors_come_in_the_order_of_their_names(tmp_path):
    world = typed_world()
    model = pbg_rs.load(world.write(tmp_path, 3))
    drugs, genes = world.entities["drug"], world.entities["gene"]
    found = model.vectors(pa.array(["gene3", "drug:7", "drug1", "gene3"]))
    np.testing.assert_equal(found, [genes["gene3"], drugs["7"], drugs["drug1"], genes["gene3"]])
    np.testing.assert_equal(model.vectors(np.int64(7), "gene"), genes["7"])
    assert sorted(model.entities("drug")) == sorted(drugs)
    assert len(np.unique(model.vectors(model.entities()), axis=0)) == 37
    assert model.relations() == ["treats", "binds"]
    with pytest.raises(UserError, match="Did you mean 'drug'"):
        model.entities("drugs")


def test_a_run_folder_opens_as_its_model(tmp_path):
    checkpoint = typed_world().write(tmp_path)
    assert pbg_rs.load(tmp_path).similar("drug1") == pbg_rs.load(checkpoint).similar("drug1")
    with pytest.raises(UserError, match="There is no checkpoint in"):
        pbg_rs.load(tmp_path / "graph")


def test_values_whose_squares_overflow_are_still_finite(tmp_path):
    world = typed_world()
    world.entities["drug"]["drug1"][0], world.entities["drug"]["drug2"][0] = 1e30, np.inf
    model = pbg_rs.load(world.write(tmp_path))
    assert model.vectors("drug1")[0] == np.float32(1e30)
    with pytest.raises(UserError, match="not finite"):
        model.vectors("drug2")


def run_example(name, folder, monkeypatch):
    assert len((EXAMPLES / name).read_text().splitlines()) < 25
    monkeypatch.chdir(folder)
    monkeypatch.syspath_prepend(EXAMPLES)
    return runpy.run_path(str(EXAMPLES / name))


def test_the_drug_example_lists_approved_drugs_of_the_right_pathway(tmp_path, monkeypatch):
    approved = run_example("drug_repurposing.py", tmp_path, monkeypatch)["approved"]
    with (tmp_path / "drugs" / "shortlist.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 1500 and {row["head"] for row in rows} <= {*approved}
    firsts = [[int(r[end].split("::")[1]) for end in ("head", "tail")] for r in rows[::10]]
    assert np.mean([(drug - disease) % 30 == 0 for drug, disease in firsts]) > 0.8
    assert pbg_rs.load(tmp_path / "drugs" / "for_a_colleague").edges("test").num_rows


def test_the_film_example_recommends_each_users_genre(tmp_path, monkeypatch, capsys):
    run_example("film_recommendation.py", tmp_path, monkeypatch)
    rows = pq.read_table(tmp_path / "films" / "next.parquet").to_pylist()
    assert len(rows) == 5000
    assert np.mean([int(row["head"]) % 20 == int(row["tail"]) % 20 for row in rows[::10]]) > 0.8
    assert capsys.readouterr().out.count("of genre 4'") >= 2

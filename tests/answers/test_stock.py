import json
import subprocess
import sys

import h5py
import numpy as np
import pytest
from answers.pbg_alone import OPERATORS, save_random_model

import pbg_rs
from pbg_rs import UserError


def assert_same_scores(folder, expected):
    model = pbg_rs.load(folder)
    heads, relations, tails = zip(*expected, strict=True)
    for_heads, for_tails = zip(*expected.values(), strict=True)
    assert [row["score"] for row in model.score(expected)] == pytest.approx(for_tails, abs=1e-5)
    for query, truths, scores in (
        ((None, relations, tails), heads, for_heads),
        ((heads, relations, None), tails, for_tails),
    ):
        ranked = zip(model.predict(*query, include_self=True), truths, strict=True)
        found = [a["score"] for answers, truth in ranked for a in answers if a["entity"] == truth]
        assert found == pytest.approx(scores, abs=1e-5)


@pytest.mark.parametrize("comparator", ["dot", "cos", "l2", "squared_l2"])
@pytest.mark.parametrize("bias", [False, True])
class TestScoresArePbgs:
    @pytest.mark.parametrize("global_emb", [False, True])
    def test_static(self, tmp_path, comparator, bias, global_emb):
        max_norm = 1.2 if global_emb or comparator == "l2" else None  # each costs a compilation
        keys = {"comparator": comparator, "bias": bias, "global_emb": global_emb}
        expected = save_random_model(tmp_path, OPERATORS, max_norm=max_norm, **keys)
        assert_same_scores(tmp_path, expected)

    @pytest.mark.parametrize("operator", OPERATORS)
    def test_dynamic(self, tmp_path, comparator, bias, operator):
        keys = {"comparator": comparator, "bias": bias, "global_emb": False}
        assert_same_scores(tmp_path, save_random_model(tmp_path, [operator], dynamic=True, **keys))


_TRAIN_WITH_PBG_ALONE = """
from pathlib import Path
import sys
import torch  # first: it flushes typing's cache, on which PBG's schema depends
from torchbiggraph.config import parse_config
from torchbiggraph.converters.import_from_tsv import convert_input_data
from torchbiggraph.train import train

if __name__ == "__main__":
    config = parse_config(dict(
        entity_path="data", edge_paths=["data/edges"], checkpoint_path="model", dimension=6,
        entities={"all": {"num_partitions": 2}}, dynamic_relations=True, global_emb=False,
        relations=[{"name": "any", "lhs": "all", "rhs": "all", "operator": "translation"}],
        comparator="l2", workers=1, eval_fraction=0,
    ))
    convert_input_data(
        config.entities, config.relations, config.entity_path, config.edge_paths,
        [Path("edges.tsv")], lhs_col=0, rhs_col=2, rel_col=1, dynamic_relations=True,
    )
    train(config)
    assert "pbg_rs" not in sys.modules
"""


def test_a_run_that_pbg_imported_and_trained_answers_from_another_folder(tmp_path):
    edges = (f"n{i}\tnext\tn{(i + step) % 12}\n" for i in range(12) for step in (1, 2))
    (tmp_path / "edges.tsv").write_text("".join(edges))
    (tmp_path / "train.py").write_text(_TRAIN_WITH_PBG_ALONE)
    subprocess.run([sys.executable, "train.py"], cwd=tmp_path, check=True, capture_output=True)

    vectors = {}
    for part in (0, 1):
        names = (tmp_path / f"data/entity_names_all_{part}.json").read_text().split('"')[1::2]
        with h5py.File(tmp_path / f"model/embeddings_all_{part}.v1.h5") as file:
            vectors |= zip(names, file["embeddings"][...], strict=True)
    with h5py.File(tmp_path / "model/model.v1.h5") as file:
        moved = vectors["n0"] + file["model/relations/0/operator/lhs/translations"][0]
    expected = {f"n{i}": -np.linalg.norm(moved - vectors[f"n{i}"]) for i in range(3, 12)}
    answers = pbg_rs.load(tmp_path / "model").predict("n0", "next", k=99)
    assert {a["entity"]: a["score"] for a in answers} == pytest.approx(expected, abs=1e-6)


def test_a_dimension_for_each_type_is_read_or_named(tmp_path):
    save_random_model(tmp_path, ["none"])
    config = json.loads((tmp_path / "config.json").read_text())
    config["entities"]["a"]["dimension"] = None
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert pbg_rs.load(tmp_path).similar("a0")
    config["entities"]["a"]["dimension"] = 4
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(UserError, match="'a' a dimension of its own"):
        pbg_rs.load(tmp_path)

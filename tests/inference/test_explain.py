import json

import numpy as np
import pytest
from support import command, settings, stored_arrays, train, write_rows

import pbg_rs
from pbg_rs import UserError

ANIMALS = ["ant", "bee", "cat", "dog", "eel", "fox", "gnu", "hen", "ibis", "jay", "koi", "lynx"]


def animal(name):
    return ANIMALS[int(name[1:]) % len(ANIMALS)]


@pytest.fixture(scope="module")
def ksr(partitioned_graph, tmp_path_factory):
    return train(settings(partitioned_graph, tmp_path_factory.mktemp("ksr"), "ksr", num_epochs=60))


@pytest.fixture
def texts(tmp_path):
    rows = [(f"e{i}", f"The {animal(f'e{i}').title()}.") for i in range(125)]
    return write_rows(tmp_path / "texts.tsv", rows)


def test_a_category_is_the_argmax_and_its_entities_score_highest(ksr, partitioned_graph, texts):
    stored, vectors = stored_arrays(ksr), {}
    for part in range(4):
        names = json.loads(
            (partitioned_graph / "graph" / f"entity_names_all_{part}.json").read_text()
        )
        vectors |= zip(names, stored[f"embeddings_all_{part}"].reshape(-1, 10, 2), strict=True)
    rows = json.loads(command("pbg-rs", "explain", ksr, "e5", "--texts", texts, "--json").stdout)
    assert [row["category"] for row in rows] == vectors["e5"].argmax(axis=0).tolist()
    for row in rows:
        values = {name: vector[row["category"], row["feature"]] for name, vector in vectors.items()}
        assert row["entities"] == sorted(values, key=lambda name: (-values[name], name))[:5]
        # Every animal has ten entities, so the prior on rare words leaves their order alone.
        means = {a: np.mean([v for n, v in values.items() if animal(n) == a]) for a in ANIMALS}
        assert row["words"][0] == max(means, key=means.get)
    assert len(pbg_rs.load(ksr).explain()) == 20


def test_words_find_their_entities(ksr, texts):
    model = pbg_rs.load(ksr)
    found = [model.find(f"a {word.upper()}!", texts=texts, k=5) for word in ANIMALS]
    hits = [
        animal(a["entity"]) == word for word, some in zip(ANIMALS, found, strict=True) for a in some
    ]
    assert np.mean(hits) > 0.6  # chance is 1 in 12
    with pytest.raises(UserError, match="Did you mean 'lynx'"):
        model.find("linx", texts=texts)


def test_types_are_predicted_from_any_model(graph, tmp_path, texts):
    model = pbg_rs.load(train(settings(graph, tmp_path / "model", num_epochs=40)))
    rows = [(f"e{i}", animal(f"e{i}"), "early" if i % 12 < 6 else "late") for i in range(125)]
    report = model.classify_entities(write_rows(tmp_path / "types.tsv", rows))
    assert report["mean_average_precision"] > 0.75 > 0.65 > report["by_frequency_alone"]
    assert (len(report["types"]), report["test_entities"], report["not_in_graph"]) == (14, 12, 5)
    with pytest.raises(UserError, match="Only ksr has categories"):
        model.explain("e1")

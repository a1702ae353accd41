"""Starting from given vectors, and holding entities fixed."""

import numpy as np
import pytest
from support import DIMENSION, clustered_triples, make_graph, settings, stored_arrays, train

import pbg_rs
from pbg_rs import UserError
from pbg_rs.inference.trained import Trained

NAMES = sorted(f"e{i}" for i in range(0, 120, 3))
VECTORS = np.random.default_rng(0).normal(size=(len(NAMES), DIMENSION)).astype(np.float32)


def write_vectors(path, separator="\t", heading="", names=NAMES, vectors=VECTORS):
    lines = (separator.join([name, *map(str, v)]) for name, v in zip(names, vectors, strict=True))
    path.write_text("\n".join([heading, *lines]).lstrip("\n") + "\n")
    return str(path)


@pytest.mark.parametrize("fused", [True, False])
def test_frozen_vectors_stay_bit_for_bit_while_the_rest_train(partitioned_graph, tmp_path, fused):
    keys = {"init_vectors": write_vectors(tmp_path / "v.tsv"), "freeze": ["init_vectors"]}
    states = []
    for epochs in (1, 2):
        train(settings(partitioned_graph, tmp_path / "m", num_epochs=epochs, fused=fused, **keys))
        np.testing.assert_equal(Trained(tmp_path / "m").named_vectors(NAMES)[1], VECTORS)
        states.append(Trained(tmp_path / "m").named_vectors({"e1", "e2"})[1])
    assert (states[0] != states[1]).any(axis=1).all()


def test_an_entity_with_a_vector_needs_no_training_edge(tmp_path):
    run = make_graph(tmp_path, [("cold", "r0", "e1"), ("colder", "r0", "e1"), *clustered_triples()])
    file = write_vectors(tmp_path / "v", names=["cold"], vectors=VECTORS[:1])
    model = pbg_rs.load(train(settings(run, tmp_path / "m", init_vectors=file)))
    assert model.predict("cold", "r0")
    with pytest.raises(UserError, match="colder"):
        model.predict("colder", "r0")


def test_a_frozen_type_keeps_what_init_path_gave_it(tmp_path):
    triples = [(f"a::{h}", r, f"b::{t}") for h, r, t in clustered_triples()]
    run = make_graph(tmp_path, triples, type_prefix="::")
    before = stored_arrays(train(settings(run, tmp_path / "first", "transe")))
    keys = {"init_path": str(tmp_path / "first"), "freeze": ["b"]}
    after = stored_arrays(train(settings(run, tmp_path / "second", "transe", **keys)))
    np.testing.assert_equal(after["embeddings_b_0"], before["embeddings_b_0"])
    assert (after["embeddings_a_0"] != before["embeddings_a_0"]).mean() > 0.9


@pytest.mark.parametrize(
    ("separator", "heading"),
    [
        (",", ",".join(["", *map(str, range(DIMENSION))])),
        (" ", f"40 {DIMENSION}"),
        (";", "name;x;y"),
    ],
)
def test_vectors_start_as_given_within_the_constraints(graph, tmp_path, separator, heading):
    file = write_vectors(tmp_path / "v", separator, heading, ["stranger", *NAMES[1:]])
    train(settings(graph, tmp_path / "m", init_vectors=file, lr=0, num_epochs=1))
    expected = VECTORS[1:] / np.linalg.norm(VECTORS[1:], axis=1, keepdims=True)
    np.testing.assert_allclose(
        Trained(tmp_path / "m").named_vectors(NAMES[1:])[1], expected, atol=1e-6
    )


@pytest.mark.parametrize(
    ("kind", "file"), [("parquet", "parquet"), ("tsv", "tsv"), ("word2vec", "txt")]
)
def test_an_export_is_a_file_of_vectors(graph, tmp_path, kind, file):
    pbg_rs.load(train(settings(graph, tmp_path / "a"))).export(tmp_path / "out", kind)
    keys = {"init_vectors": str(tmp_path / "out" / f"entities.{file}"), "freeze": ["all"]}
    first, second = map(
        stored_arrays, (tmp_path / "a", train(settings(graph, tmp_path / "b", **keys)))
    )
    np.testing.assert_equal(second["embeddings_all_0"], first["embeddings_all_0"])


@pytest.mark.parametrize(
    ("names", "vectors", "message"),
    [
        (NAMES, VECTORS[:, :7], "v:1: the vector has 7 values, and dimension is 20"),
        (["x", "y"], VECTORS[:2], "None of the names"),
        (["e1", "e1"], VECTORS[:2], "2 vectors for 'e1'"),
        (["e1", "e2"], VECTORS[:2] * [[1], [np.nan]], "'e2' has a missing or infinite value"),
        (["e1", "e2"], [VECTORS[0], ["one"] * DIMENSION], "cannot be read .*one"),
    ],
)
def test_a_bad_file_of_vectors_is_refused(graph, tmp_path, names, vectors, message):
    file = write_vectors(tmp_path / "v", names=names, vectors=vectors)
    with pytest.raises(UserError, match=message):
        train(settings(graph, tmp_path / "m", init_vectors=file))

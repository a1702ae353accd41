import faiss
import numpy as np
import pyarrow.parquet as pq
import pytest
from answers.fabricated import VARIANTS, random_world, typed_world
from answers.pbg_alone import OPERATORS, save_random_model
from export.consumers import Scaling, read, read_model
from formulas import FORMULAS

import pbg_rs
from pbg_rs import UserError
from pbg_rs.export.formats import FORMATS
from pbg_rs.models import MODELS

AWKWARD = [
    "007",
    "nan",
    "NULL",
    "two words",
    "two%20words",
    'a "b"',
    '"c',
    "d\te",
    "f\ng",
    "é\u00a0π",
]


@pytest.mark.parametrize("variant", VARIANTS)
def test_scores_rebuilt_with_numpy_are_ours(tmp_path, variant):
    world = random_world(variant)
    model = pbg_rs.load(world.write(tmp_path, 3))
    model.export(tmp_path / "out", "npy")
    manifest, entities, relations = read_model(tmp_path / "out")
    name, options, vectors = (
        manifest["model"]["name"],
        manifest["model"]["options"],
        entities["all"],
    )
    rebuilt = [
        FORMULAS[name](options, relations[r], vectors[h], vectors[t]) for h, r, t in world.edges
    ]
    scored = model.score([(h, relations[r]["name"], t) for h, r, t in world.edges])
    assert rebuilt == pytest.approx([row["score"] for row in scored], abs=1e-4)


@pytest.mark.parametrize("format", FORMATS)
def test_consumers_get_every_name_and_float_unchanged(tmp_path, format):
    names = {"odd": AWKWARD, "plain": ["007", "x"]}
    world = random_world("sphere", names, [("r\t1", "odd", "plain"), ("r\t1", "odd", "odd")])
    world.entities["plain"]["x"][:3] = [1e-30, -3.4e38, 0]
    pbg_rs.load(world.write(tmp_path, 3)).export(tmp_path / "out", format)
    _, entities, relations = read_model(tmp_path / "out")
    np.testing.assert_equal(entities, world.entities)
    operator = world.operator
    np.testing.assert_equal(
        relations,
        [
            {"name": name, "head_type": lhs, "tail_type": rhs, "operator": operator, **parameters}
            for name, lhs, rhs, parameters in world.relations
        ],
    )


def test_gensim_finds_the_same_similar_entities(tmp_path):
    gensim = pytest.importorskip("gensim.models")  # it has no wheel for Python 3.14
    model = pbg_rs.load(random_world().write(tmp_path))
    model.export(tmp_path / "out", "word2vec")
    theirs = gensim.KeyedVectors.load_word2vec_format(tmp_path / "out/entities.txt").most_similar(
        "e1"
    )
    assert theirs == [(a["entity"], pytest.approx(a["score"], 1e-5)) for a in model.similar("e1")]


@pytest.mark.parametrize("side", ["head", "tail"])
@pytest.mark.parametrize("variant", ["transe", "transh", "transr", "transd", "pbg"])
def test_faiss_answers_a_relation_as_predict_does(tmp_path, variant, side):
    if variant == "pbg":
        save_random_model(tmp_path, ["complex_diagonal"], comparator="cos")
    model = pbg_rs.load(tmp_path if variant == "pbg" else random_world(variant).write(tmp_path, 2))
    [search] = model.export(tmp_path / "out", "faiss", relation="r0", side=side)["searches"]
    index = faiss.read_index(str(tmp_path / "out" / search["candidates"]["vectors"]))
    candidates, _ = read(tmp_path / "out", search["candidates"])
    given, queries = read(tmp_path / "out", search["queries"])
    query = (given, "r0", None) if side == "tail" else (None, "r0", given)
    ours = model.predict(*query, k=3, include_known=True, include_self=True)
    measured, rows = index.search(queries, 3)
    assert np.array(candidates)[rows].tolist() == [[a["entity"] for a in row] for row in ours]
    scores = measured * {"smallest": -1, "largest": 1}[search["best"]]
    np.testing.assert_allclose(scores, [[a["score"] for a in row] for row in ours], atol=1e-5)


@pytest.mark.parametrize("variant", ["manifolde_sphere", "manifolde_hyperplane", "ksr"])
def test_a_stores_search_finds_what_the_manifest_says(tmp_path, variant):
    world = random_world(variant, {"all": [f"e{i}" for i in range(3000)]}, edges=6000)
    model, out = pbg_rs.load(world.write(tmp_path, 2)), tmp_path / "out"
    [search] = model.export(out, "faiss", relation="r0", with_edges=True)["searches"]
    store, known = search["store"], np.load(out / search["known"]["file"])
    index = faiss.read_index(str(out / search["candidates"]["vectors"]))
    names, queries = read(out, search["queries"])
    sign = -1 if (store["metric"], store["best"]) == ("dot", "smallest") else 1
    fetched = index.search(sign * queries[:400], store["fetch"] + 20)[1]
    hits = []
    for query, best in enumerate(model.predict(names[:400], "r0")):
        left_out = {query, *known[known[:, 0] == query, 1]}
        kept = [names[row] for row in fetched[query] if row not in left_out][: store["fetch"]]
        hits += [answer["entity"] in kept for answer in best]
    assert store["fetch"] < 1000 and np.mean(hits) > 0.94
    assert np.mean(hits) == pytest.approx(store["recall"], abs=0.025)


@pytest.mark.parametrize("side", ["head", "tail"])
def test_a_relation_takes_its_known_answers_along(tmp_path, side):
    world = typed_world()
    model = pbg_rs.load(world.write(tmp_path, 2))
    manifest = model.export(tmp_path / "out", relation="treats", side=side, with_edges=True)
    for search, number in zip(manifest["searches"], (0, 2, 3), strict=True):
        rows = pq.read_table(tmp_path / "out" / search["known"]["file"]).to_pylist()
        pairs = {(h, t) if side == "tail" else (t, h) for h, r, t in world.edges if r == number}
        assert {(row["query"], row["candidate"]) for row in rows} == pairs


@pytest.mark.parametrize("variant", ["sphere", "kernel_sphere", "hyperplane", "pbg"])
def test_where_nearest_is_not_best_the_export_says_so(tmp_path, variant, caplog):
    if variant == "pbg":
        save_random_model(tmp_path, ["affine"], comparator="l2", bias=True)
    model = pbg_rs.load(tmp_path if variant == "pbg" else random_world(variant).write(tmp_path))
    [search] = model.export(tmp_path / "out", relation="r0")["searches"]
    assert search["best"] is None
    assert "not the nearest" in caplog.text


def test_a_relation_has_a_search_for_each_pair_of_types(tmp_path):
    world = typed_world()
    manifest = pbg_rs.load(world.write(tmp_path, 2)).export(tmp_path / "out", relation="treats")
    assert len(manifest["searches"]) == 3
    for search in manifest["searches"]:
        for role, end in (("queries", "head_type"), ("candidates", "tail_type")):
            assert {*read(tmp_path / "out", search[role])[0]} == {*world.entities[search[end]]}


def test_pbgs_static_scores_are_rebuilt(tmp_path):
    expected = save_random_model(tmp_path, OPERATORS, comparator="dot")
    pbg_rs.load(tmp_path).export(tmp_path / "out")
    _, entities, relations = read_model(tmp_path / "out")
    r = next(relation for relation in relations if relation["operator"] == "affine")
    h = entities["a"]["a1"] + r["lhs_global_embedding"]
    t = entities["b"]["b2"] + r["rhs_global_embedding"]
    score = h @ (r["linear_transformation"] @ t + r["translation"])
    assert score == pytest.approx(expected["a1", r["name"], "b2"][0], abs=1e-5)


def test_pbgs_dynamic_scores_are_rebuilt_for_both_sides(tmp_path):
    expected = save_random_model(tmp_path, ["diagonal"], True, comparator="dot", global_emb=False)
    pbg_rs.load(tmp_path).export(tmp_path / "out")
    _, entities, (_, r) = read_model(tmp_path / "out")
    h, t = entities["a"]["a1"], entities["a"]["a2"]
    scores = h @ (r["rhs_diagonal"] * t), (r["lhs_diagonal"] * h) @ t
    assert scores == pytest.approx(expected["a1", "r1", "a2"], abs=1e-5)


def test_a_model_from_outside_predicts_and_exports(tmp_path, monkeypatch):
    monkeypatch.setitem(MODELS, Scaling.name, Scaling)
    model = pbg_rs.load(random_world("scaling").write(tmp_path))
    [best] = model.predict("e1", "r2", k=1)
    model.export(tmp_path / "out")
    _, entities, relations = read_model(tmp_path / "out")
    gap = entities["all"]["e1"] * relations[2]["scale"] - entities["all"][best["entity"]]
    assert best["score"] == pytest.approx(-abs(gap).sum())
    assert model.export(tmp_path / "r2", relation="r2")["searches"][0]["best"] == "smallest"


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_only_an_untouched_export_is_replaced_and_only_on_request(tmp_path):
    checkpoint, out = random_world().write(tmp_path), tmp_path / "out"
    model = pbg_rs.load(checkpoint)
    model.export(out, "tsv")
    with pytest.raises(UserError, match="--overwrite"):
        model.export(out, "npy")
    model.export(out, "npy", overwrite=True)
    assert not list(out.glob("*.tsv"))
    (out / ".notes").write_text("mine")
    before = contents(tmp_path)
    for taken in (out, checkpoint, tmp_path, out / ".notes"):
        with pytest.raises(UserError, match=r"no export wrote|is a file"):
            model.export(taken, "npy", overwrite=True)
    assert contents(tmp_path) == before


def test_a_failed_export_changes_nothing(tmp_path):
    world = random_world()
    pbg_rs.load(world.write(tmp_path / "good")).export(tmp_path / "old")
    world.entities["all"]["e59"][0] = np.nan
    model, before = pbg_rs.load(world.write(tmp_path / "bad", 3)), contents(tmp_path)
    for out in ("old", "new"):
        with pytest.raises(UserError, match="not finite"):
            model.export(tmp_path / out, overwrite=True)
    assert contents(tmp_path) == before

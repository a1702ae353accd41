import functools
import shutil

import numpy as np
import pytest
from answers.fabricated import VARIANTS, random_world, typed_world
from support import DIMENSION

import pbg_rs
from pbg_rs import UserError
from pbg_rs.inference import known
from pbg_rs.inference.names import Names
from pbg_rs.inference.predict import Predictor, search_exactly
from pbg_rs.inference.spelling import Spelling
from pbg_rs.inference.trained import Trained

ENTITIES = [f"e{i}" for i in range(60)]


def brute_force(world, head, relation, tail, k=10):
    """(name, score) of the best new triples, for the one part that is None."""
    found = []
    for number, (name, head_type, tail_type, _) in enumerate(world.relations):
        heads = [h for h in world.entities[head_type] if head in (None, h)]
        tails = [t for t in world.entities[tail_type] if tail in (None, t)]
        for h, t in ((h, t) for h in heads for t in tails if relation in (None, name)):
            is_self = relation is not None and (head_type, h) == (tail_type, t)
            if not is_self and (h, number, t) not in world.edges:
                answer = (h, name, t)[(head, relation, tail).index(None)]
                found.append((-world.score(h, number, t), answer))
    return [(answer, pytest.approx(-cost, abs=1e-4)) for cost, answer in sorted(found)[:k]]


def pairs(answers):
    return [tuple(answer.values())[:2] for answer in answers]


def predict_in_blocks(checkpoint, queries, block_floats, k=10):
    trained = Trained(checkpoint)
    search = functools.partial(search_exactly, block_floats=block_floats)
    predictor = Predictor(trained, Names(trained.graph), k, search=search)
    [batch] = predictor.predict(*zip(*queries, strict=True))
    return batch.lists(Spelling(predictor.names))


@pytest.mark.parametrize("variant", VARIANTS)
def test_answers_are_the_best_new_triples_for_any_partitioning_and_block(tmp_path, variant):
    world = random_world(variant)
    queries = [
        query
        for h, r, t in world.edges[:8]
        for query in ((h, f"r{r}", None), (None, f"r{r}", t), (h, None, t))
    ]
    whole = pbg_rs.load(world.write(tmp_path / "1")).predict(*zip(*queries, strict=True))
    assert [pairs(answers) for answers in whole] == [brute_force(world, *q) for q in queries]
    for partitions, rows in ((3, 1), (4, 7)):
        checkpoint = world.write(tmp_path / str(partitions), partitions)
        assert predict_in_blocks(checkpoint, queries, rows * DIMENSION) == whole


@pytest.mark.parametrize(("partitions", "rows"), [(1, 1000), (3, 4), (5, 1)])
def test_ties_go_by_name(tmp_path, partitions, rows):
    world = random_world()
    vectors = world.entities["all"]
    vectors |= {name: vectors[f"e{i % 3}"] for i, name in enumerate(ENTITIES)}
    queries = [(name, "r0", None) for name in ENTITIES[:9]]
    found = predict_in_blocks(world.write(tmp_path, partitions), queries, rows * DIMENSION, k=25)
    assert [pairs(answers) for answers in found] == [brute_force(world, *q, 25) for q in queries]


def test_more_ties_than_the_pool_holds(tmp_path):
    names = [f"e{i:04}" for i in range(2000)]
    world = random_world(names={"all": names}, edges=0)
    world.entities["all"] = dict.fromkeys(names, np.zeros(DIMENSION))
    queries = [(name, "r0", None) for name in names[-100:]]
    found = predict_in_blocks(world.write(tmp_path, 4), queries, 2**14, k=3)
    assert [[a["entity"] for a in answers] for answers in found] == [names[:3]] * 100


def test_known_triples_and_the_query_entity_come_back_on_request(tmp_path):
    world = random_world()
    model = pbg_rs.load(world.write(tmp_path, 2))
    head = next(h for h, r, t in world.edges if r == 0 and h != t)
    known = {t for h, r, t in world.edges if (h, r) == (head, 0)}

    def left_out(**options):
        return {*ENTITIES} - {a["entity"] for a in model.predict(head, "r0", k=1000, **options)}

    assert left_out() == known | {head}
    assert left_out(include_known=True) == {head}
    assert left_out(include_self=True) == known
    assert left_out(include_known=True, include_self=True) == set()


def test_a_relation_name_covers_every_pair_of_types_that_fits(tmp_path):
    world = typed_world()
    model = pbg_rs.load(world.write(tmp_path, 2))
    for query in (
        ("drug1", "treats", None),
        (None, "treats", "illness2"),
        ("drug1", None, "gene1"),
    ):
        assert pairs(model.predict(*query)) == brute_force(world, *query)
    assert {a["type"] for a in model.predict("drug1", "treats", k=99)} == {"gene", "illness"}
    assert {a["type"] for a in model.predict("drug1", "binds", k=99)} == {"gene"}


def test_scores_keep_the_order_and_agree_with_predictions(tmp_path):
    world = random_world()
    model = pbg_rs.load(world.write(tmp_path, 3))
    scored = model.score([(h, f"r{r}", t) for h, r, t in world.edges])
    assert [tuple(row.values()) for row in scored] == [
        (h, f"r{r}", t, pytest.approx(world.score(h, r, t), abs=1e-5)) for h, r, t in world.edges
    ]
    [best] = model.predict(tail="e3", relation="r1", k=1)
    assert model.score([(best["entity"], "r1", "e3")])[0]["score"] == best["score"]


@pytest.mark.parametrize("metric", ["cos", "l2"])
def test_similar_entities_are_the_closest_of_their_type(tmp_path, metric):
    world = typed_world()
    others = dict(world.entities["gene"])
    own, norm = others.pop("gene3"), np.linalg.norm
    closeness = {
        name: own @ v / norm(own) / norm(v) if metric == "cos" else -norm(own - v)
        for name, v in others.items()
    }
    best = sorted(closeness, key=closeness.get, reverse=True)[:5]
    found, _ = pbg_rs.load(world.write(tmp_path, 3)).similar(["gene3", "drug1"], k=5, metric=metric)
    assert pairs(found) == [(name, pytest.approx(closeness[name], abs=1e-5)) for name in best]


def test_empty_batches_have_empty_answers(tmp_path):
    model = pbg_rs.load(random_world().write(tmp_path))
    assert model.predict([], "r0") == model.similar([]) == model.score([]) == []


def test_an_open_model_outlives_its_files(tmp_path):
    checkpoint = random_world().write(tmp_path, 2)
    before, model = pbg_rs.load(checkpoint).predict("e1", "r0"), pbg_rs.load(checkpoint)
    newer = random_world()
    newer.entities = random_world(seed=1).entities
    newer.write(tmp_path, 2, version=2)
    for path in checkpoint.glob("*.v1.h5"):
        path.unlink()
    assert model.predict("e1", "r0") == before != pbg_rs.load(checkpoint).predict("e1", "r0")


def test_missing_edges_are_not_taken_for_no_edges(tmp_path):
    checkpoint = random_world().write(tmp_path)
    shutil.rmtree(tmp_path / "graph" / "train")
    model = pbg_rs.load(checkpoint)
    with pytest.raises(UserError, match="--include-known"):
        model.predict("e1", "r0")
    assert len(model.predict("e1", "r0", include_known=True)) == 10


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"head": "e1"}, "This gives 1"),
        ({"head": "e1", "relation": "r0", "tail": "e2"}, "This gives 3"),
        ({"head": "e1", "relation": "r0", "k": 0}, "at least 1"),
        ({"head": ["e1", "e2"], "relation": ["r0"]}, "equally long"),
        ({"head": 7.0, "relation": "r0"}, "Names are text"),
    ],
)
def test_bad_queries_are_explained(tmp_path, arguments, message):
    with pytest.raises(UserError, match=message):
        pbg_rs.load(random_world().write(tmp_path)).predict(**arguments)


@pytest.mark.parametrize("most_held", [5, 1000])
def test_a_model_that_is_asked_again_answers_as_a_fresh_one(tmp_path, monkeypatch, most_held):
    monkeypatch.setattr(known, "_MOST_EDGES_HELD", most_held)
    world = typed_world()
    checkpoint = world.write(tmp_path, 3)
    model = pbg_rs.load(checkpoint)
    for head, _, tail in [edge for edge in world.edges if edge[1] == 1] * 2:
        for query in ((head, "binds", None), (None, "binds", [tail, "gene0", tail])):
            assert model.predict(*query, k=99) == pbg_rs.load(checkpoint).predict(*query, k=99)

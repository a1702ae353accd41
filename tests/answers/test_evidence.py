import json
import shutil

import numpy as np
import pytest
from answers.fabricated import random_world, typed_world
from support import command, settings, train, write_rows

import pbg_rs
from pbg_rs import UserError


def spelled(rows):
    return [(row["head"], row["relation"], row["tail"]) for row in rows]


def check_against_every_edge(world, model, head, number, tail, k):
    name, head_type, tail_type, _ = world.relations[number]
    found = model.explain_triple(f"{head_type}:{head}", name, f"{tail_type}:{tail}", k=k)
    assert found["score"] == pytest.approx(world.score(head, number, tail), rel=1e-4)
    assert found["is_training_edge"] == ((head, number, tail) in world.edges)
    others = set(world.edges) - {(head, number, tail)}

    for key, kind, own, alike in (
        ("similar_heads", head_type, head, {h for h, *rest in others if rest == [number, tail]}),
        ("similar_tails", tail_type, tail, {t for *rest, t in others if rest == [head, number]}),
    ):
        unit = {n: v / np.linalg.norm(v) for n, v in world.entities[kind].items()}
        best = sorted(alike, key=lambda n: -unit[n] @ unit[own])[:k]
        edges = [(n, name, tail) if key == "similar_heads" else (head, name, n) for n in best]
        assert (spelled(found[key]), found[f"{key}_total"]) == (edges, len(alike))
        cosines = [unit[n] @ unit[own] for n in best]
        assert [row["similarity"] for row in found[key]] == pytest.approx(cosines, abs=1e-5)

    rivals = [t for t in world.entities[tail_type] if (head, number, t) not in world.edges]
    ahead = [world.score(head, number, t) > world.score(head, number, tail) for t in rivals]
    assert found["tail_rank"] == 1 + sum(ahead)

    ends = sorted([(head_type, head), (tail_type, tail)])
    between = [
        (h, world.relations[r][0], t)
        for h, r, t in others
        if sorted(zip(world.relations[r][1:3], (h, t), strict=True)) == ends
    ]
    assert sorted(spelled(found["between"])) == sorted(between)
    return found


@pytest.mark.parametrize("partitions", [1, 3])
@pytest.mark.parametrize("is_typed", [False, True])
def test_the_evidence_is_that_of_a_search_through_every_edge(tmp_path, is_typed, partitions):
    world = typed_world() if is_typed else random_world(edges=900)
    if is_typed:
        world.edges += [("7", 1, "7"), ("7", 2, "7"), ("7", 3, "illness0"), ("7", 0, "illness0")]
    model = pbg_rs.load(world.write(tmp_path, partitions))
    pairs = zip(world.edges[-15:], world.edges[:15], strict=True)
    unseen = [(h, r, other[2]) for (h, r, _), other in pairs if other[1] == r]
    found = [check_against_every_edge(world, model, *e, k=2) for e in world.edges[-15:] + unseen]
    for key in ("similar_heads", "similar_tails", "between", "is_training_edge"):
        assert any(one[key] for one in found)
    assert not all(one["is_training_edge"] for one in found)


def test_only_training_edges_are_evidence(graph, tmp_path):
    model = pbg_rs.load(train(settings(graph, tmp_path / "model")))
    rows = {
        split: [tuple(line.split()) for line in (graph.parent / f"{split}.tsv").open()]
        for split in ("train", "test")
    }
    found = model.explain_triple(*rows["test"][0], k=100)
    listed = spelled(found["similar_heads"] + found["similar_tails"] + found["between"])
    assert listed and set(listed) <= set(rows["train"]) and not found["is_training_edge"]


def test_the_command_prints_the_evidence_with_labels(tmp_path):
    world = random_world(edges=900)
    checkpoint = world.write(tmp_path)
    labels = write_rows(tmp_path / "labels.tsv", [(f"e{i}", f"Thing {i}") for i in range(60)])
    triple = "--head", "Thing 1", "--relation", "r0", "--tail", "e2", "--labels", labels
    found = pbg_rs.load(checkpoint).with_labels(labels).explain_triple("e1", "r0", "e2")
    assert json.loads(command("pbg-rs", "explain", checkpoint, *triple, "--json").stdout) == found
    printed = command("pbg-rs", "explain", checkpoint, *triple).stdout
    for row in found["similar_heads"]:
        assert f"{row['similarity']:.4f}" in printed and row["head_label"] in printed
    assert "give all of" in command("pbg-rs", "explain", checkpoint, *triple[:4]).stderr

    shutil.rmtree(tmp_path / "graph" / "train")
    with pytest.raises(UserError, match="train is missing"):
        pbg_rs.load(checkpoint).explain_triple("e1", "r0", "e2")

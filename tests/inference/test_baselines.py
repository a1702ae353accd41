from collections import Counter, defaultdict
from fractions import Fraction

import numpy as np
import pytest
from answers.fabricated import random_world, typed_world

from pbg_rs.inference.baselines import Baselines
from pbg_rs.inference.ranking import Ranker
from pbg_rs.inference.trained import Trained
from pbg_rs.storage.edges import Edges


def naive_ranks(graph, training, held_out, side):
    """[edge, baseline], in exact arithmetic."""
    features, answers = defaultdict(set), defaultdict(set)
    for h, r, t in training:
        ends = list(zip(graph.relations[r].types, (h, t), strict=True))
        for end in (0, 1):
            features[ends[end]].add((r, end, ends[1 - end]))
        answers[r, ends[side][1]].add(ends[1 - side])
    holders = Counter(feature for own in features.values() for feature in own)

    def dot(x, y):
        return sum(Fraction(1, holders[feature]) for feature in features[x] & features[y])

    for edge in held_out:
        h, r, t = edge
        types, ranks = graph.relations[r].types, []
        query = types[1 - side], (h, t)[1 - side]
        scores = {}
        for entity in range(graph.entity_count(types[side])):
            triple = (h, r, entity) if side else (entity, r, t)
            if triple == edge or triple not in training | set(held_out):
                voters = answers[r, entity]
                vote = sum(dot(query, x) ** 2 / dot(x, x) for x in voters)
                scores[triple] = len(voters), (vote, len(voters))
        for own, everyone in zip(scores[edge], zip(*scores.values(), strict=True), strict=True):
            ranks.append(sum(s > own for s in everyone) + (everyone.count(own) + 1) / 2)
        yield ranks


@pytest.mark.parametrize(("world", "partitions"), [(random_world, 1), (typed_world, 3)])
def test_both_baselines_rank_as_their_definitions_do(world, partitions, tmp_path):
    world = world()
    world.edges = list(dict.fromkeys(world.edges))
    trained = Trained(world.write(tmp_path, partitions))
    graph, folders = trained.graph, trained.checkpoint.training_folders
    training = set(zip(*Edges.concatenate(graph.stream_edges(*folders)), strict=True))
    rng = np.random.default_rng(0)
    drawn = zip(*(rng.integers(count, size=70) for count in (10, 3, 12)), strict=True)
    held_out = sorted(set(drawn) - training)
    edges = Edges(*np.array(held_out).T.copy())
    ranks = Baselines(graph, folders).ranks(Ranker(graph, edges, folders, edges))
    for side in (0, 1):
        ours = np.stack([ranks["frequency"][side], ranks["neighbours"][side]], axis=1)
        assert ours.tolist() == list(naive_ranks(graph, training, held_out, side))

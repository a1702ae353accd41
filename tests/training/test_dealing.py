"""Partitions that are dealt anew for each pass."""

import itertools
import json
from collections import Counter

import numpy as np
import pytest
from support import clustered_triples, epoch_records, make_graph, settings, train, write_rows
from torchbiggraph import config as pbg_config

from pbg_rs import UserError, resources
from pbg_rs.distributed.partitions import Files, RemotePartitionStore
from pbg_rs.ingest import import_graph
from pbg_rs.kernels.batches import draw_batch, max_slots
from pbg_rs.storage.edges import Edges
from pbg_rs.training.edge_blocks import Chunk, EdgeBlocks
from pbg_rs.training.grouping import Grouping
from pbg_rs.training.run import Run
from pbg_rs.training.team import Team


def run_of(graph, folder, **more):
    folder.mkdir(exist_ok=True)
    return Run(pbg_config.parse_config(settings(graph, folder, **more)))


def hands_of(run, version):
    return [run.slices.deal(version, bucket) for bucket in run.slices.buckets]


@pytest.fixture(scope="module")
def typed(tmp_path_factory):
    """Weighted edges between two types in 3 partitions, and a type in none."""
    folder, rng = tmp_path_factory.mktemp("typed"), np.random.default_rng(0)
    sizes = {"user": 61, "film": 47, "genre": 2}
    joins = ("user", "user"), ("user", "film"), ("film", "genre"), ("genre", "user")
    rows = {
        (f"{a}::{rng.integers(sizes[a])}", f"{a}_{b}", f"{b}::{rng.integers(sizes[b])}"): 1 + n % 5
        for n, (a, b) in enumerate(joins * 300)
    }
    table = [("head", "relation", "tail", "weight"), *((*row, w) for row, w in rows.items())]
    file = write_rows(folder / "edges.tsv", table)
    import_graph(file, folder / "run", partitions=3, type_prefix="::")
    return folder / "run", rows


@pytest.mark.parametrize(("dealt", "chunks"), [(1, 1), (2, 1), (3, 2), (5, 1)])
def test_a_deals_buckets_hold_each_edge_once_and_only_their_own_slices(
    typed, tmp_path, dealt, chunks
):
    graph, expected = typed
    run = run_of(graph, tmp_path, dealt_partitions=dealt, num_edge_chunks=chunks)
    blocks, store = EdgeBlocks(run, Team(run).scratch_files), Team(run).partition_store()
    names = [list(run.graph.stream_names(kind)) for kind in run.graph.counts]
    found = []
    for hand, number in itertools.product(hands_of(run, 7), range(chunks)):
        (edges, weights), runs = (
            blocks.read(Chunk(0, number, hand), store.shifts),
            store.runs_of_rows(hand),
        )
        for lhs, rel, rhs, weight in zip(*edges, weights, strict=True):
            types = run.graph.type_ids[:, rel]
            for side, row in enumerate((lhs, rhs)):
                assert any(first <= row < first + size for first, size in runs[side, types[side]])
            relation = run.graph.relations[rel].name
            found.append(((names[types[0]][lhs], relation, names[types[1]][rhs]), weight))
    assert Counter(found) == Counter(expected.items())


def test_ranks_that_take_turns_lose_no_change_and_save_every_row(typed, tmp_path):
    values = settings(typed[0], tmp_path, num_machines=2, dealt_partitions=4)
    runs = [Run(pbg_config.parse_config(values), rank) for rank in (0, 1)]
    stores = [RemotePartitionStore(run, Files(tmp_path)) for run in runs]
    slices, graph, rng = runs[0].slices, runs[0].graph, np.random.default_rng(0)

    class Indexes:
        def fill(self, key, table):
            table.values[:] = graph.offsets[key[0]][key[1]] + np.arange(len(table.values))[:, None]

    for store in stores:
        store.load(Indexes())
    visits = np.zeros_like(slices.sizes)
    for version in range(40):
        store = stores[rng.integers(2)]
        wanted = slices.needed_by(hands_of(runs[0], version // 3)[rng.integers(6)])
        store.take(wanted)
        for each in wanted:
            store.tables[each[0]].rows(store.first_rows[each], slices.sizes[each]).values[:] += 100
            visits[each] += 1
        store.put_back_all_but(set())
    saved = {key: table.values[:, 0].copy() for store in stores for key, table in store.to_save()}
    assert sorted(saved) == sorted(graph.partitions)
    for type_id, (kind, counts) in enumerate(graph.counts.items()):
        added = 100 * visits[type_id].repeat(slices.sizes[type_id]) if counts[1:] else 0
        found = np.concatenate([saved[kind, part] for part in range(len(counts))])
        np.testing.assert_equal(found, np.arange(sum(counts)) + added)


def test_negatives_are_drawn_evenly_from_the_dealt_partition(partitioned_graph, tmp_path):
    run = run_of(partitioned_graph, tmp_path, num_negatives=20_000, loop_negatives=0)
    blocks, store = EdgeBlocks(run, Team(run).scratch_files), Team(run).partition_store()
    hand = run.slices.deal(0, (1, 2))
    edges, _ = blocks.read(Chunk(0, 0, hand), store.shifts)
    sampler = Grouping(run.objective, run.graph).sampler(edges, None, store.runs_of_rows(hand))
    ids = np.zeros((3, max_slots(8, 20_000)), np.int64)
    batch = draw_batch(sampler, 0, ids)
    slice_of = np.repeat(np.arange(run.slices.count), run.slices.sizes[0])
    assert len(hand.lhs) == run.slices.count / 2
    for side in range(2):
        drawn = np.bincount(ids[side, batch.size : batch.slots[side]], minlength=len(slice_of))
        is_dealt = np.isin(slice_of, hand.lhs)
        np.testing.assert_allclose(drawn / drawn.sum(), is_dealt / is_dealt.sum(), rtol=0.3)


def test_a_few_edges_supply_only_a_few_negatives(graph, tmp_path):
    run = run_of(graph, tmp_path, num_negatives=40, frequent_negatives=0.5)
    edges = Edges(np.zeros(60, int), np.repeat([0, 1], [10, 50]), np.ones(60, int))
    runs = np.array([[[(0, 120)]]] * 2)
    sampler = Grouping(run.objective, run.graph).sampler(edges, None, runs)
    np.testing.assert_allclose(sampler.groups["frequent_share"][:2], [0.125, 0.5])


def test_each_pass_deals_other_partitions(partitioned_graph, tmp_path):
    run = run_of(partitioned_graph, tmp_path)
    assert len({tuple(hands_of(run, version)[0].lhs) for version in range(20)}) == 20


def test_known_triples_and_true_loops_are_no_negatives_in_any_bucket(tmp_path):
    complete = [(f"e{h}", "r", f"e{t}") for h in range(24) for t in range(24)]
    import_graph(write_rows(tmp_path / "all.tsv", complete), tmp_path / "run", partitions=3)
    plain = {"loss_fn": "ranking", "constraint_weight": 0, "loop_negatives": 1, "margin": 100}
    for chunks in (1, 2):
        model = tmp_path / str(chunks)
        train(settings(tmp_path / "run", model, num_edge_chunks=chunks, **plain))
        assert [record["loss"] for record in epoch_records(model)] == [0, 0, 0]


def test_partitions_are_merged_as_memory_allows_and_stay_so_on_resuming(tmp_path, monkeypatch):
    graph = make_graph(tmp_path, clustered_triples(), partitions=8)

    def dealt(free, **more):
        monkeypatch.setattr(resources, "usable_memory", lambda: free)
        values = {"dealt_partitions": None, "dimension": 10**6, "batch_size": 1, "num_negatives": 1}
        return run_of(graph, tmp_path / "unused", **values | more).resources.dealt

    # The vectors are 480 MB, and all else that a run needs about 680 MB.
    assert [dealt(free * 10**6) for free in (10_000, 1900, 1000)] == [1, 4, 8]
    assert dealt(10**10, num_machines=3, distributed_init_method="file:///unused") == 6
    assert dealt(10**10, max_edges_per_chunk=200) > 2

    model = train(settings(graph, tmp_path / "model", dealt_partitions=3, num_epochs=1))
    train(settings(graph, model, dealt_partitions=None, num_epochs=2))
    buckets = map(json.loads, (model / "training_stats.json").read_text().splitlines())
    assert Counter(bucket["epoch_idx"] for bucket in buckets) == {0: 3, 1: 3}


def test_the_scratch_files_of_killed_ranks_are_deleted(graph, tmp_path):
    (tmp_path / ".scratch-0").mkdir()
    (tmp_path / ".scratch-0" / "edges_0").write_bytes(b"left")
    assert not list(train(settings(graph, tmp_path)).glob(".scratch*"))


def test_a_graph_without_partitions_cannot_be_dealt(graph, tmp_path):
    with pytest.raises(UserError, match="dealt_partitions has no effect"):
        train(settings(graph, tmp_path, dealt_partitions=2))

import csv
import io
import json
import subprocess
import sys

import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from ingest.imported import EDGES, random_edges, table, text

from pbg_rs.errors import UserError
from pbg_rs.ingest.numbering import EntityType, _safe_key
from pbg_rs.ingest.partitioning import choose_partitions

letters = st.characters(codec="utf-8", exclude_characters="\0\r")  # which no text file keeps
names = st.text(letters, min_size=1, max_size=6) | st.sampled_from(
    ["nan", "NULL", "007", '"', " a", "a\nb"]
)
edge_sets = st.lists(names, min_size=1, max_size=12).flatmap(
    lambda pool: st.sets(st.tuples(*[st.sampled_from(pool)] * 3), min_size=1, max_size=20)
)
quick = settings(
    max_examples=15, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck)
)

TYPED = [
    *((f"Gene::{n}", "binds", f"Gene::{(n + 1) % 40}") for n in range(40)),
    *((f"Gene::{n}", "GNBR::T", f"Biological Process::GO::{n % 2}") for n in range(40)),
    *((f"Biological Process::GO::{n % 2}", "binds", f"Gene::{n}") for n in range(40)),
]


@quick
@given(edge_sets, st.integers(1, 7), st.integers(0, 2**32 - 1))
def test_any_names_and_partition_count_round_trip(imported, edges, partitions, seed):
    run = imported(table(edges), partitions=partitions, seed=seed)
    assert run.edges() == sorted(edges)
    assert sorted(run.names()) == sorted({name for edge in edges for name in edge[::2]})


@quick
@given(edge_sets, st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]))
def test_any_names_round_trip_through_csv(imported, edges, quoting):
    content = io.StringIO()
    rows = [(str(number), *edge) for number, edge in enumerate(edges)]
    csv.writer(content, quoting=quoting).writerows([("n", "head", "relation", "tail"), *rows])
    run = imported(content.getvalue(), header=True, trim=False, partitions=2)
    assert run.edges() == sorted(edges)


@quick
@given(edge_sets, st.integers(1, 4))
def test_any_text_is_safe_as_a_type_or_relation_name(imported, edges, partitions):
    rows = [(head, relation, tail, tail, relation) for head, relation, tail in edges]
    data = table(rows, ["head", "relation", "tail", "head_type", "tail_type"])
    assert imported(data, partitions=partitions).edges() == sorted(edges)


def test_partitions_are_even_and_buckets_shuffled(imported):
    run = imported(table(random_edges(2000, 108)), partitions=12)
    assert run.graph.counts == {"all": [9] * 12}
    heads = [run.graph.bucket_edges(run.graph.folder / "train", b).lhs for b in run.graph.buckets]
    assert sum(list(ids) == sorted(ids) for ids in heads) < len(heads) / 10


def test_the_fingerprint_follows_names_edges_splits_and_ids(imported):
    variants = [
        imported(table(EDGES)),
        imported(table(EDGES), seed=1),
        imported(table(EDGES), partitions=2),
        imported(table(EDGES), test=table(EDGES[:1])),
        imported(table([*EDGES, ("007", "knows", "NULL")])),
        imported(text(EDGES).replace("knows", "knew")),
    ]
    assert len({run.summary["fingerprint"] for run in variants}) == len(variants)


def test_flaws_of_held_out_rows_are_counted(imported, caplog):
    test = [EDGES[0], ("007", "knows", "new"), ("007", "knows", "new"), ("007", "hates", "nan")]
    flaws = imported(table(EDGES), test=table(test)).summary["held_out"]
    assert flaws == {
        "test": {"repeated": 1, "in_train": 1, "unseen_entity": 2, "unseen_relation": 1}
    }
    assert "test: 2 row(s) name an entity that training lacks" in caplog.text


class TestTypes:
    def test_from_a_prefix(self, imported):
        run = imported(text(TYPED), type_prefix="::", partitions=3)
        assert run.edges() == sorted(TYPED)
        assert run.graph.counts == {"Biological-Process": [2], "Gene": [14, 13, 13]}
        assert [tuple(relation) for relation in run.graph.relations] == [
            ("GNBR::T", ("Gene", "Biological-Process")),
            ("binds", ("Biological-Process", "Gene")),
            ("binds", ("Gene", "Gene")),
        ]

    def test_a_name_without_the_prefix(self, imported):
        with pytest.raises(UserError, match=":121: the tail 'plain' does not start with a type"):
            imported(text([*TYPED, ("Gene::1", "binds", "plain")]), type_prefix="::")

    def test_from_columns_where_types_share_ids(self, imported):
        content = (
            "relation,display_relation,x_index,x_id,x_type,x_name,y_index,y_id,y_type,y_name\n"
            "treats,a,0,7,drug,A,1,7,gene/protein,B\n"
            "treats,a,2,DB1,drug,C,1,7,gene/protein,B\n"
        )
        run = imported(content)
        assert (sorted(run.names("drug")), run.names("gene-protein")) == (["7", "DB1"], ["7"])
        assert len(imported(content, type_columns="none").names("all")) == 2

    def test_keys_are_distinct_in_any_case_and_acceptable_to_torch(self):
        taken = set()
        for name in ["a/b", "A.B", "a b", "../..", "基因", *dir(torch.nn.ModuleDict())]:
            key = _safe_key(name, taken)
            torch.nn.ModuleDict({key: torch.nn.Identity()})
            assert key.lower() not in taken
            assert key.replace("-", "").isalnum()
            taken.add(key.lower())


class TestHoldout:
    def test_training_keeps_every_entity_and_no_mirror(self, imported):
        edges = random_edges(600, 300)
        edges += [(tail, "inverse", head) for head, _, tail in edges]
        run = imported(table(edges), valid_fraction=0.1, test_fraction=0.2, partitions=2)
        splits = train, valid, test = [run.edges(split) for split in ("train", "valid", "test")]
        assert sorted(train + valid + test) == sorted(set(edges))
        assert [len(valid), len(test)] == pytest.approx([len(edges) / 10, len(edges) / 5], abs=4)
        assert {name for edge in train for name in edge} == {n for edge in edges for n in edge}
        pairs = [{frozenset(edge[::2]) for edge in split} for split in splits]
        assert len(set.union(*pairs)) == sum(map(len, pairs))

    def test_one_relation_alone(self, imported):
        edges = random_edges(900, 90)
        run = imported(table(edges), test_fraction=0.2, holdout_relation="r1")
        train, test = run.edges(), run.edges("test")
        assert sorted(train + test) == edges
        assert {relation for _, relation, _ in test} == {"r1"}
        assert len(test) == pytest.approx(sum(edge[1] == "r1" for edge in edges) / 5, abs=2)
        assert not {(t, h) for h, _, t in test} & {(h, t) for h, _, t in train}
        with pytest.raises(UserError, match="no relation 'r9'"):
            imported(table(edges), test_fraction=0.2, holdout_relation="r9")

    def test_one_relation_takes_its_inverse_along(self, imported):
        edges = [edge for edge in random_edges(600, 40) if edge[0] < edge[2]]
        edges += [(tail, "inverse", head) for head, relation, tail in edges if relation == "r1"]
        test = imported(table(edges), test_fraction=0.2, holdout_relation="r1").edges("test")
        assert test
        assert sorted((t, "inverse", h) for h, r, t in test if r == "r1") == [
            edge for edge in test if edge[1] != "r1"
        ]

    def test_the_seed_decides(self, imported):
        data = table(random_edges(300, 40))
        first, again, other = (imported(data, test_fraction=0.1, seed=s) for s in (1, 1, 2))
        assert first.edges("test") == again.edges("test") != other.edges("test")

    def test_refusals(self, imported):
        with pytest.raises(UserError, match="Too few edges"):
            imported(table(EDGES[:2]), valid_fraction=0.3)
        with pytest.raises(UserError, match="already"):
            imported(table(EDGES), test=table(EDGES), valid_fraction=0.1)


def test_the_partition_count_follows_memory():
    freebase = [EntityType("", "all", 86_000_000)]
    counts = [choose_partitions(freebase, 338_000_000, 100, gb * 10**9) for gb in (256, 32, 8)]
    # Two fifths of 34.7 GB of vectors, and 4/25 of the edges, fit in 70% of 32 GB.
    assert counts == [1, 5, 15]
    with pytest.raises(UserError, match="--partitions"):
        choose_partitions(freebase, 338_000_000, 4000, 10**9)


def test_stock_pbg_trains_on_the_files(imported, tmp_path):
    run = imported(text(TYPED), type_prefix="::", partitions=3)
    config = {
        **run.graph.manifest["layout"],
        **{key: run.config[key] for key in ("entity_path", "edge_paths", "checkpoint_path")},
        **{"dimension": 4, "workers": 1, "eval_fraction": 0.0, "hogwild_delay": 0.0},
    }
    (tmp_path / "stock.py").write_text(f"def get_torchbiggraph_config(): return {config!r}")
    command = [sys.executable, "-m", "torchbiggraph.train", "stock.py"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    lines = (run.folder / "model" / "training_stats.json").read_text().splitlines()
    assert sum(json.loads(line)["stats"]["count"] for line in lines) == len(TYPED)

"""Relations, types and weights for files that have only two names a row."""

import json

import pytest
from ingest.imported import table, text
from typer.testing import CliRunner

from pbg_rs.cli import app
from pbg_rs.errors import UserError
from pbg_rs.ingest import duplicates

ROWS = "1,2\n2,1\n2,3\n"


def relations(run):
    return [(name, *types) for name, types in run.graph.relations]


class TestTypes:
    @pytest.mark.parametrize(
        ("header", "types"),
        [
            ("USER_ID,ITEM_ID", ("user", "item")),
            ("userId,movieId", ("user", "movie")),
            ("id:START_ID(Shop),:END_ID(Item)", ("Shop", "Item")),
            ("follower_id,followee_id", ("all", "all")),
            ("from_user_id,to_user_id", ("all", "all")),
            ("user_id,friend_id", ("all", "all")),
        ],
    )
    def test_from_headings(self, imported, header, types):
        assert relations(imported(f"{header}\n{ROWS}")) == [("edge", *types)]

    def test_headings_that_may_be_two_kinds_need_a_decision(self, imported):
        content = f"tutor_id,pupil_id\n{ROWS}"
        with pytest.raises(UserError, match=r"--head-type tutor --tail-type pupil.*columns none"):
            imported(content)
        assert imported(content, head_type="tutor", tail_type="pupil").summary["entities"] == 5
        assert imported(content, type_columns="none").summary["entities"] == 3

    def test_a_held_out_file_needs_no_header(self, imported, save):
        run = imported(f"user_id,item_id\n{ROWS}", test=save("1,3\n", "test.csv"))
        assert (run.edges("test"), run.summary["entities"]) == ([("1", "edge", "3")], 5)

    @pytest.mark.parametrize(
        ("content", "flag"), [(ROWS, "--head-type"), ("A::1\tr\tB::1\n", "--type-prefix ::")]
    )
    def test_the_summary_points_out_types_that_were_not_asked_for(self, imported, content, flag):
        [note] = imported(content).summary["notes"]
        assert flag in note

    def test_one_end_alone_is_refused(self, imported):
        with pytest.raises(UserError, match="go together"):
            imported(ROWS, head_type="user")


class TestRelations:
    def test_each_file_is_one(self, imported, save):
        files = [
            save(f":START_ID(Drug)\t:END_ID({kind})\na\tb\n", name)
            for kind, name in [("Disease", "treats.tsv"), ("Gene", "binds_train.v2.tsv")]
        ]
        run = imported(files, test=save("a\tc\n", "test/treats.tsv"))
        assert relations(run) == [("binds", "Drug", "Gene"), ("treats", "Drug", "Disease")]
        assert run.edges("test") == [("a", "treats", "c")]
        with pytest.raises(UserError, match="Name the file after its relation"):
            imported(files, test=save("a\tc\n", "test.tsv"))

    @pytest.mark.parametrize(
        ("names", "relation", "expected"),
        [
            (["buys/edges.csv", "views/edges.csv"], None, ["buys", "views"]),
            (["part-1.csv", "part-20.csv"], None, ["edge"]),
            (["a.csv", "b.csv"], "it's", ["it's"]),
        ],
    )
    def test_names(self, imported, save, names, relation, expected):
        run = imported([save(ROWS, name) for name in names], relation=relation)
        assert [name for name, _ in run.graph.relations] == expected

    def test_the_flag_is_never_ignored(self, imported):
        with pytest.raises(UserError, match="--relation is for files without"):
            imported("a\tr\tb\n", relation="s")


def test_duplicates_are_found_among_more_edges_than_are_sorted_at_once(imported, monkeypatch):
    monkeypatch.setattr(duplicates, "_HASHES_AT_ONCE", 50)
    pairs = [(f"e{n % 17}", f"e{n % 19}") for n in range(500)]
    run = imported(text([("source", "target"), *pairs], ","))
    assert (run.summary["edges"], run.dropped) == ({"train": 17 * 19}, {"duplicate": 500 - 17 * 19})


class TestWeights:
    content = "source,target,Weight\na,b,0.5\nb,c,0\na,b,2\nc,a,1e3\na,b,1\n"

    def test_a_duplicate_keeps_the_largest(self, imported):
        run = imported(self.content, partitions=2)
        assert run.weights() == {("a", "b"): 2, ("b", "c"): 0, ("c", "a"): 1000}
        assert (run.summary["weighted"], run.dropped) == (True, {"duplicate": 2})

    def test_they_are_part_of_the_fingerprint_unless_ignored(self, imported):
        contents = [self.content, self.content.replace("1e3", "7")]
        runs = [imported(c, weight_column=w) for w in (None, "none") for c in contents]
        assert len({run.summary["fingerprint"] for run in runs}) == 3

    @pytest.mark.parametrize("weight", ["-1", "nan", "inf", "1e39", "heavy", ""])
    def test_a_bad_one_is_named_with_its_line(self, imported, weight):
        with pytest.raises(UserError, match=f"edges.txt:7: the weight '{weight}'"):
            imported(f"{self.content}c,b,{weight}\n")

    def test_a_column_that_training_lacks_is_refused(self, imported):
        with pytest.raises(UserError, match="lacks the column 'cost'"):
            imported(self.content, weight_column="cost")

    def test_they_stay_with_their_edges_through_a_split_and_growth(self, imported):
        weights = {(f"e{n % 7}", f"e{n % 11}"): n for n in range(77)}
        data = table([(*pair, n) for pair, n in weights.items()], ["src", "dst", "weight"])
        old = imported(data, test_fraction=0.1, partitions=2)
        kept = {edge[::2]: weights[edge[::2]] for edge in old.edges()}
        assert imported("new\te1\n", extend=old.folder).weights() == kept | {("new", "e1"): 1}


class TestExtending:
    @pytest.mark.parametrize(
        ("first", "flags", "more"),
        [
            ("user::1,item::1\n", {"type_prefix": "::"}, "user::1,item::2\n"),
            ("1,1,user,item\n", {"type_columns": [3, 4]}, "1,2,user,item\n"),
            ("1,1\n", {"head_type": "user", "tail_type": "item"}, "1,2\n"),
            ("shop_id,song_id\n1,1\n", {"head_type": "user", "tail_type": "item"}, None),
        ],
    )
    def test_types_and_the_relation_are_remembered(self, imported, first, flags, more):
        old = imported(first, relation="buys", **flags)
        new = imported(more or first.replace("1,1", "1,2"), extend=old.folder)
        assert (relations(new), new.graph.counts) == (relations(old), {"item": [2], "user": [1]})

    def test_the_prefix_of_a_graph_that_did_not_record_it(self, imported):
        old = imported("A::1\tr\tB::-1\n", type_prefix="::").folder
        manifest = json.loads((old / "graph" / "graph.json").read_text())
        kept = {k: v for k, v in manifest.items() if k not in ("type_flags", "checksum")}
        (old / "graph" / "graph.json").write_text(json.dumps(kept))
        assert imported("A::1\tr\tB:b::2\n", extend=old).graph.counts.keys() == {"A", "B", "B-b"}

    def test_with_only_a_test_file(self, imported, save):
        old = imported(ROWS)
        new = imported(None, extend=old.folder, test=save("1,3\n", "test.csv"))
        assert (new.edges(), new.edges("test")) == (old.edges(), [("1", "edge", "3")])
        with pytest.raises(UserError, match="give --train"):
            imported(None, test=save(ROWS))


def test_the_summary_shows_the_first_edge_by_role(save, tmp_path):
    path = save(text([("time", "to", "weight", "from"), ("9", "Bob", "0.5", "Ann")]))
    arguments = ["import", "--train", str(path), "--out", str(tmp_path / "run")]
    lines = CliRunner().invoke(app, arguments).stdout.splitlines()
    assert [line.split() for line in lines[1:6]] == [
        ["head", "from", "Ann"],
        ["relation", "edge"],
        ["tail", "to", "Bob"],
        ["weight", "weight", "0.5"],
        ["not", "used", "time"],
    ]

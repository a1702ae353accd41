import gzip
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from ingest.imported import EDGES, table, text

from pbg_rs.errors import UserError

NTRIPLES = """\
# a comment
<http://ex.org/a.b> <http://ex.org/p> <http://ex.org/c#d> .
<http://ex.org/a.b> <http://ex.org/name> "two \\" <words> ."@en-GB .

_:b1 <http://ex.org/p> _:b2. # another\r
<http://ex.org/a.b>\t<http://ex.org/size>\t1.5\t.
<http://ex.org/a.b> <http://ex.org/born> "1815"^^<http://ex.org/year> .
"""


@pytest.mark.parametrize(
    ("data", "flags", "message"),
    [
        (NTRIPLES, {"type_columns": [1, 3]}, "--type-columns does not apply to .*RDF"),
        ('["a", "b"]', {"trim": False}, "--no-trim does not apply to .*JSON Lines"),
        (table(EDGES), {"skip": 1}, "--skip does not apply to the train table"),
        ("A:1,B:1,x,y", {"type_prefix": ":", "type_columns": [3, 4]}, "both give types"),
        ("1,2\n", {"columns": [1, 2], "weight_column": 2}, "one column two roles"),
    ],
    ids=["types", "trim", "skip", "types twice", "a column twice"],
)
def test_a_flag_that_cannot_take_effect_is_refused(imported, data, flags, message):
    with pytest.raises(UserError, match=message):
        imported(data, **flags)


def test_a_flag_may_be_for_only_one_of_the_inputs(imported):
    run = imported(text(EDGES, "~"), test=table(EDGES[:1]), separator="~")
    assert (run.edges(), run.edges("test")) == (sorted(EDGES), EDGES[:1])


class TestNTriples:
    def test_literals_are_dropped_and_counted(self, imported):
        run = imported(gzip.compress(NTRIPLES.encode("utf-8-sig")))
        assert run.edges() == [
            ("_:b1", "http://ex.org/p", "_:b2"),
            ("http://ex.org/a.b", "http://ex.org/p", "http://ex.org/c#d"),
        ]
        assert run.dropped == {"literal": 3}

    def test_a_bad_statement(self, imported):
        content = NTRIPLES + "<http://ex.org/a> <http://ex.org/p> .\n"
        with pytest.raises(UserError, match=r"edges\.txt:8: "):
            imported(content)
        assert imported(content, skip_bad_rows=True).dropped == {"literal": 3, "bad row": 1}

    def test_quads_and_escapes(self, imported):
        run = imported('<Fa\\u00E7ade> <p> <b> <g> .\n<b> <p> <Façade> _:g .\n<b> <p> "x" <g> .\n')
        assert run.edges() == [("Façade", "p", "b"), ("b", "p", "Façade")]

    def test_a_blank_node_belongs_to_its_document(self, imported, save):
        one, two = (save(f"_:b0 <p> <{name}> .\n", f"{name}.nt") for name in "xy")
        assert imported([one, two]).summary["entities"] == 4
        cut_up = imported(one, test=two)
        assert cut_up.summary["entities"] == 3
        assert imported(two, extend=cut_up.folder).summary["entities"] == 4


class TestJsonLines:
    def test_objects_and_arrays(self, imported):
        objects = [{"note": {"n": 1}, "tail": t, "head": h, "relation": r} for h, r, t in EDGES]
        for rows in (objects, EDGES):
            assert imported("\n\n".join(map(json.dumps, rows))).edges() == sorted(EDGES)

    def test_a_line_above_the_objects_does_not_make_them_csv(self, imported):
        with pytest.raises(UserError, match=":1: '# edges' is not a JSON object"):
            imported('# edges\n{"src": "a", "dst": "b"}\n')

    @pytest.mark.parametrize(
        ("usual", "late"),
        [
            (["a", "r", "b"], ["a", "x", "r", "b"]),
            ({"src": "a", "dst": "b"}, {"src": "a", "dst": "c", "weight": 3}),
        ],
    )
    def test_a_field_that_comes_late_is_not_overlooked(self, imported, usual, late):
        with pytest.raises(UserError, match=r":201: .* a field that the first rows lack"):
            imported("\n".join(map(json.dumps, [usual] * 200 + [late])))

    def test_numbers_and_dates_stay_as_written(self, imported):
        run = imported('{"src": 1.10, "dst": "2024-01-01"}\n{"src": "a", "dst": 7}\n')
        assert run.edges() == [("1.10", "edge", "2024-01-01"), ("a", "edge", "7")]

    @pytest.mark.parametrize(
        "bad", ['{"src": "a"', '{"src": "a"}', '{"src": "a", "dst": "\\ud800"}']
    )
    def test_a_bad_line(self, imported, bad):
        with pytest.raises(UserError, match=r"edges\.txt:2: "):
            imported('{"src": "a", "dst": "b"}\n' + bad)


class TestMatrixMarket:
    def matrix(self, kind, rest):
        return f"%%MatrixMarket matrix coordinate {kind}\n%notes\n{rest}"

    def test_a_symmetric_matrix_has_both_directions(self, imported):
        run = imported(self.matrix("real symmetric", "3 3 2\n2 1 0.5\n3 3 2e0\n"))
        assert run.weights() == {("2", "1"): 0.5, ("1", "2"): 0.5, ("3", "3"): 2}

    def test_rows_and_columns_of_different_counts_are_two_kinds(self, imported):
        run = imported(self.matrix("pattern general", "1 2 2\n1 1\n1 2\n"))
        assert run.graph.counts == {"column": [2], "row": [1]}

    def test_refusals(self, imported):
        with pytest.raises(UserError, match="promises 3 rows, and 1 follow"):
            imported(self.matrix("pattern general", "3 3 3\n1 2\n"))
        with pytest.raises(UserError, match="general or symmetric"):
            imported(self.matrix("complex hermitian", "3 3 1\n1 2 0 1\n"))


class TestColumnar:
    def test_lists_and_arrays(self, imported):
        assert imported(EDGES).edges() == imported(np.array(EDGES)).edges() == sorted(EDGES)
        mixed = imported([[("a", 1)], [[1, "b"], ["b", 2]]])
        assert mixed.edges() == [("1", "edge", "b"), ("a", "edge", "1"), ("b", "edge", "2")]
        weighted = imported(np.array([[0, 1, 0.5], [1, 2, 3]]), weight_column=3)
        assert weighted.weights() == {("0", "1"): 0.5, ("1", "2"): 3}

    def test_a_list_of_dicts_has_a_row_for_each(self, imported):
        rows = [{"dst": "ab", "src": "cd"}, {"src": "ef", "dst": "ab"}]
        assert imported(rows).edges() == [("cd", "edge", "ab"), ("ef", "edge", "ab")]

    def test_a_header_in_a_list_never_becomes_an_edge(self, imported):
        rows = [("head", "relation", "tail"), *EDGES]
        with pytest.raises(UserError, match=r"looks like a header.*--no-header"):
            imported(rows)
        assert imported(rows, header=False).edges() == sorted(rows)
        for data in (rows, "\n".join(map(json.dumps, rows))):
            assert imported(data, header=True).edges() == sorted(EDGES)

    def test_categories_as_polars_hands_them_over(self, imported):
        relation = pa.DictionaryArray.from_arrays([0], pa.array(["r"], pa.string_view()))
        data = pa.table({"head": ["a"], "relation": relation, "tail": ["b"]})
        assert imported(data).edges() == [("a", "r", "b")]

    def test_bytes_are_read_as_text(self, imported):
        data = table([[name.encode() for name in edge] for edge in EDGES])
        assert imported(data).edges() == sorted(EDGES)

    def test_a_delta_table_is_not_its_files(self, imported, save):
        folder = save("{}", "delta/_delta_log/0.json").parent.parent
        pq.write_table(table(EDGES), folder / "removed.parquet")
        with pytest.raises(UserError, match="Delta Lake"):
            imported(folder)

    def test_a_folder_of_parts_with_integer_and_dictionary_columns(self, imported, save):
        folder = save("", "part[s]/_SUCCESS").parent
        for part in (1, 2):
            relation = pa.array(["r"]).dictionary_encode()
            columns = {"Tail": [part + 1], "weight": [None], "rel": relation, "Head": [part]}
            pq.write_table(pa.table(columns), folder / f"part-{part}")
        assert imported(folder).edges() == [("1", "r", "2"), ("2", "r", "3")]
        assert imported(folder / "part-2").edges() == [("2", "r", "3")]

    def test_a_column_kept_in_folder_names_stays_text(self, imported, tmp_path):
        edges = [("a", "0x10", "b"), ("a", "16", "b"), ("b", "a/b", "c")]
        folder = tmp_path / "tail=2024" / "hive"
        pq.write_to_dataset(table(edges), folder, partition_cols=["relation"])
        assert imported(folder).edges() == edges

    def test_unknown_column_names_go_by_position(self, imported):
        assert imported(table(EDGES, ["a", 'b"', "c"])).edges() == sorted(EDGES)

    def test_a_number_is_always_a_position(self, imported):
        data = table(EDGES, "012")
        assert imported(data, columns=[1, 2, 3]).edges() == sorted(EDGES)
        with pytest.raises(UserError, match="a position from 1 to 3"):
            imported(data, columns=[0, 1, 2])

    def test_a_null_is_a_bad_row(self, imported):
        data = table([*EDGES, ("a", "b", None)])
        with pytest.raises(UserError, match="row 5: the tail is empty"):
            imported(data)
        assert imported(data, skip_bad_rows=True).dropped == {"bad row": 1}

    @pytest.mark.parametrize(
        ("data", "message"),
        [
            (table([(1.0, "r", 2)]), "holds double"),
            (table(EDGES, ["source", "target", "thing"]), "--columns"),
            (table([("a", "r", "b", 1), ("b", "r", "a", -1)], "hrty"), "--label-column"),
            (pa.table({"head": ["a"]}), "too few columns"),
            ([("a", "r", "b"), ("a", "b")], "should be a path"),
            (np.zeros((0, 3)), "no rows"),
            (np.array(["ab", "cd"]), "is not a row"),
            (np.zeros((2, 50), int), "transpose it"),
            (pa.table({"head": [b"\xff"], "tail": [b"a"]}), "UTF8"),
            (b"PAR1\x15 cut short", "cannot be read as Parquet"),
        ],
    )
    def test_refusals(self, imported, data, message):
        with pytest.raises(UserError, match=message):
            imported(data)

    def test_a_folder_of_text_files_is_not_merged(self, imported, save):
        with pytest.raises(UserError, match="Name the files"):
            imported(save(text(EDGES), "data/test.tsv").parent)


class TestOpenKE:
    @pytest.fixture
    def folder(self, save):
        save("3\nNew York\t1\nb 2\r\nc\t7\n", "ke/entity2id.txt")
        save("2\nr\t0\ns\t1\n", "ke/relation2id.txt")
        save("1\n7\t1\t0\n", "ke/test2id.txt")
        return save("2\n1 2 0\n2 7 1\n", "ke/train2id.txt").parent

    def test_a_folder_gives_all_its_splits(self, imported, folder):
        run = imported(folder)
        assert run.edges() == [("New York", "r", "b"), ("b", "s", "c")]
        assert run.edges("test") == [("c", "r", "New York")]
        assert imported(folder / "train2id.txt").edges() == run.edges()

    def test_its_columns_cannot_be_chosen(self, imported, folder):
        with pytest.raises(UserError, match=r"--columns does not apply to .*OpenKE"):
            imported(folder, columns=[1, 3, 2])

    @pytest.mark.parametrize(
        ("name", "content", "message"),
        [
            ("train2id.txt", "2\n1 2 0\n2 3 1\n", ":3: the tail '3' is not in entity2id.txt"),
            ("train2id.txt", "3\n1 2 0\n2 7 1\n", ": its first line promises 3 rows"),
            ("relation2id.txt", "2\nr\t0\ns\t0\n", ":3: the id 0 is listed twice"),
            ("entity2id.txt", "1\nNew York\n", ":2: expected a name and then its number"),
        ],
    )
    def test_refusals(self, imported, folder, name, content, message):
        (folder / name).write_text(content)
        with pytest.raises(UserError, match=name + message):
            imported(folder)

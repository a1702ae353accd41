import bz2
import gzip
import lzma
import tarfile

import pyarrow as pa
import pytest
from ingest.imported import EDGES, table, text

from pbg_rs.errors import UserError
from pbg_rs.ingest.formats.text import MAX_LINE
from pbg_rs.ingest.values import MAX_NAME

TSV, CSV = text(EDGES), text(EDGES, ",")
QUOTED = [[f'"{name}"' for name in edge] for edge in EDGES]
PAIRS = [("1", "2"), ("2", "3"), ("3", "1")]

FORMS = {
    "tsv": TSV,
    "bom and crlf": "\ufeff" + text(EDGES, end="\r\n"),
    "no last newline": TSV.rstrip(),
    "blank lines": "\n\n" + text(EDGES, end="\n\n"),
    "semicolons": "HEAD;Relation;tail\n" + text(EDGES, ";"),
    "pipes": text(EDGES, "|"),
    "quoted csv": text(QUOTED, ","),
    "quoted tsv": text(QUOTED),
    "title": "My graph,,\nExported,2024,\n,,\nsubject,predicate,object\n" + CSV,
    "title and no header": "My graph\n\n" + TSV,
    "excel hint": "sep=;\n" + text(EDGES, ";"),
    "commented header": "# made by hand\n#head\trelation\ttail\n" + TSV,
    "other columns": ",Target,note,Source,metaedge\n"
    + text([("1", t, "", h, r) for h, r, t in EDGES], ","),
    "trailing separator": text(EDGES, end="\t\n"),
    "gzip": gzip.compress(TSV.encode()),
    "zstd": pa.compress(TSV.encode(), "zstd", asbytes=True),
    "empty rows": text(EDGES, ",", end="\n,,\n  \n"),
    "padding": "head, relation, tail\n" + text(EDGES, ", "),
    "comments": text(EDGES, end="\n# a\tb\tc\n#note\n"),
    "joined files": "".join(f"\ufeffhead\trelation\ttail\n{text([edge])}" for edge in EDGES),
    "old Mac line ends": text(EDGES, end="\r"),
    "bzip2": bz2.compress(TSV[:20].encode(), 1) + bz2.compress(TSV[20:].encode()),
    "double colons": "head::relation::tail\n" + text(EDGES, "::"),
    "unknown heading between the ends": "source\tkind of link\ttarget\n" + TSV,
    "pandas' row numbers": ",0,1,2\n" + text([(str(n), *e) for n, e in enumerate(EDGES)], ","),
    "mixed line ends": text(EDGES[:2], end="\r\n") + text(EDGES[2:]),
    "padded quotes": text(QUOTED, ", "),
    "title of two lines": '"My\ngraph"\n\nhead,relation,tail\n' + CSV,
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it_gives_the_same_graph(imported, form):
    assert imported(FORMS[form]).edges() == sorted(EDGES)


def test_equivalent_inputs_have_one_fingerprint(imported):
    inputs = [TSV, text(EDGES[::-1] + EDGES, ";"), table(EDGES)]
    assert len({imported(source).summary["fingerprint"] for source in inputs}) == 1


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_another_encoding_must_be_named(imported, encoding):
    with pytest.raises(UserError, match=r"edges.txt:\d.*--encoding"):
        imported(TSV.encode(encoding))
    assert imported(TSV.encode(encoding), encoding=encoding).edges() == sorted(EDGES)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TSV + "\na\tb\n", ":6: expected 3 fields, found 2"),
        (TSV + "a\tb\tc\td\n", ":5: expected 3 fields, found 4"),
        (TSV + "a\t\tc\n", ":5: the relation is empty"),
        ("a b c\n" + TSV, ":1: expected 3 fields, found 1.*--skip 1"),
        (CSV + 'a,"b\nb",c\nd,e\n', ":7: expected 3 fields"),
        (CSV + 'a,b,"c\n' + CSV, ":5: a quoted field is not closed"),
        (TSV + "a\tb\t" + "c" * (MAX_NAME + 1), ":5: the tail is over the limit"),
        (TSV * 60 + "c" * (MAX_LINE + 1), ":241: the line is over the limit"),
        (text(EDGES * 3, end="\t1\n") + "a\tb\tc\t0.5", ":13: '0.5' is not a label"),
        (text(EDGES, end="\tx\ty\n"), ":1: cannot tell which"),
        ("a,b;r;c,d\n", "--separator"),
        ("a\nb\n", ":1: expected 2 fields"),
        (gzip.compress((TSV * 200).encode())[:-20], "cut short"),
        (b"PK\x03\x04", "workbook"),
        (lzma.compress(TSV.encode()), "compressed with xz"),
        (gzip.compress(tarfile.TarInfo("train.txt").tobuf(), mtime=0), "a tar archive"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 12\n", "Git LFS"),
        (text([['"' + "\t".join(edge) + '"'] for edge in EDGES]), "whole rows are quoted"),
        ('[\n {"head": "a", "tail": "b"}\n]', "one JSON document"),
        ("", "no rows"),
        ("head,relation,tail\n\n", "no rows"),
    ],
    ids=lambda value: value[-20:] if isinstance(value, str) else "bytes",
)
def test_a_fault_is_reported_where_it_is(imported, tmp_path, content, message):
    with pytest.raises(UserError, match="edges.txt.*" + message):
        imported(content)
    assert [path.name for path in tmp_path.iterdir()] == ["edges.txt"]


@pytest.mark.parametrize("first", ["Person\tLink\tThing", "0\t1\t2"])
def test_an_unknown_header_never_becomes_an_edge(imported, first):
    content = f"{first}\n{TSV}"
    with pytest.raises(UserError, match=r":1: .*--header.*--no-header"):
        imported(content)
    assert imported(content, header=True, columns=[1, 2, 3]).edges() == sorted(EDGES)
    assert len(imported(content, header=False).edges()) == len(EDGES) + 1


def test_words_above_numbers_are_not_taken_for_an_edge(imported):
    with pytest.raises(UserError, match="--header"):
        imported("user item\n1 2\n3 4\n5 6\n")


@pytest.mark.parametrize("row", [0, 1])
def test_an_edge_never_becomes_a_header(imported, row):
    edges = [("river", "type", "water"), ("water", "type", "liquid")]
    edges.insert(row, ("source", "type", "target"))
    with pytest.raises(UserError, match="--no-header"):
        imported(text(edges))
    assert imported(text(edges), header=False).edges() == sorted(edges)


@pytest.mark.parametrize("stem", ["e", "node", "entity_"])
def test_numbered_names_are_not_headings(imported, stem):
    edges = [(f"{stem}{number}", "rel", f"{stem}{number + 1}") for number in range(4)]
    assert imported(text(edges)).edges() == edges
    assert imported(text(edges[1:])).edges() == edges[1:]
    assert imported(f"node1\trelation\tnode2\n{text(edges)}").edges() == edges


def test_columns_are_chosen_by_name_or_position(imported):
    content = "Who,Whom,How,Year\n" + text([(h, t, r, "1999") for h, r, t in EDGES], ",")
    assert imported(content, columns=["who", "HOW", "Whom"]).edges() == sorted(EDGES)
    assert imported(content, columns=[1, 3, 2], header=True).edges() == sorted(EDGES)
    with pytest.raises(UserError, match="no column 'Whoo'"):
        imported(content, columns=["Whoo", "How", "Whom"])


@pytest.mark.parametrize(
    "content",
    [
        text(PAIRS, " "),
        " 1  2\n2   3 \n3 1\n",
        "# Nodes: 3, Edges: 3\n# FromNodeId\tToNodeId\n" + text(PAIRS),
        "# Links from a to b\n% asym\n" + text(PAIRS, " "),
        "# source target\n" + text(PAIRS, " "),
        "# FromNodeId\tToNodeId\tSign\n1\t2\t1\n2\t3\t-1\n3\t1\t1\n",
        "src,dst\n" + text(PAIRS, ","),
    ],
)
def test_two_columns_are_edges_of_one_relation(imported, content):
    assert imported(content).edges() == [(head, "edge", tail) for head, tail in PAIRS]


def test_quotes_and_hashtags_in_tsv_are_data(imported, caplog):
    edges = [('"a', "r", "#b"), ("#b", "r", '"c, d"'), ("% of GDP", "r", "#b")]
    assert imported(text(edges)).edges() == edges
    assert "--quotes" in caplog.text


@pytest.mark.parametrize("twin", ["Zu\u0308rich", "zürich", "Ada\xa0Lovelace"])
def test_lookalike_names_are_kept_apart_with_a_warning(imported, caplog, twin):
    assert twin in imported(f"{TSV}nan\tknows\t{twin}\n").names()
    assert ascii(twin) in caplog.text


def test_kgtk(imported):
    run = imported(
        'id\tnode2\tlabel\tnode1\n#1\ta\tb\tc\n2\t"x y"\tP1\tQ1\n#3\ta\tb\tc\n4\tQ1\tlabel\tQ2\n'
    )
    assert run.edges() == [("Q1", "P1", '"x y"'), ("Q2", "label", "Q1")]


def test_names_that_differ_by_stray_spaces_need_a_decision(imported):
    content = TSV + "nan \tknows\t007\n"
    with pytest.raises(UserError, match="--trim"):
        imported(content)
    assert "nan " not in imported(content, trim=True).names()
    assert "nan " in imported(content, trim=False).names()


def test_every_row_is_accounted_for(imported):
    content = f"Title\nhead\trelation\ttail\n{TSV}# note\nshort\trow\n{text(EDGES[:2])}"
    assert imported(content, skip_bad_rows=True).summary["rows"] == {
        "read": 9,
        "kept": 4,
        "dropped": {"title": 1, "comment": 1, "bad row": 1, "duplicate": 2},
    }


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0)])
def test_a_name_may_look_like_a_comment(imported, order):
    edges = [("# of cells", "r", "a"), ("a", "r", "# of cells")]
    rows = [("head", "relation", "tail"), *edges, ("# a", "r", "# a"), ("# x", "more", "# y")]
    run = imported(text([[row[at] for at in order] for row in rows]))
    assert (run.edges(), run.dropped) == (edges, {"comment": 2})


@pytest.mark.parametrize(
    "content",
    ["a,r,b\n# of cells,r,c\n", "a,b\n# of cells,b\n", "rel,src,dst\nr,a,b\n# of cells,b,c\n"],
)
def test_a_row_that_may_be_an_edge_or_a_comment_needs_a_decision(imported, content):
    with pytest.raises(UserError, match=r"'# of cells'.*--no-comments.*--comments"):
        imported(content)
    assert len(imported(content, comments=False).edges()) == 2
    assert imported(content, comments=True).dropped == {"comment": 1}


def test_a_file_name_is_neither_a_pattern_nor_sql(imported, save):
    save("x\ty\tz\n", "c0=x/it's a1.tsv")
    assert imported(save(TSV, "c0=x/it's a[1]*.tsv")).edges() == sorted(EDGES)


class TestLabels:
    held_out = "007\tknows\tNULL\t1\n007\tknows\tNULL\t1\n007\tknows\tghost\t-1\n"

    def test_false_rows_are_never_edges(self, imported, save):
        train = text(EDGES, end="\t1\n") + "a\tknows\tb\t-1\n"
        run = imported(train, valid=save(self.held_out, "valid.tsv"))
        assert run.edges() == sorted(EDGES)
        assert run.edges("valid") == [("007", "knows", "NULL")] * 2
        assert run.edges("valid_false") == [("007", "knows", "ghost")]
        assert run.summary["false"] == {"valid": 1}
        assert run.dropped == {"false in train": 1}

    def test_labels_are_not_taken_for_relations(self, imported):
        content = "source,target,label\na,b,1\nb,c,0\n"
        with pytest.raises(UserError, match=r"--label-column 3; if not, with --columns 1,3,2\."):
            imported(content)
        assert imported(content, label_column=3).edges() == [("a", "edge", "b")]
        assert imported(content, columns=[1, 3, 2]).edges() == [("a", "1", "b"), ("b", "0", "c")]

    def test_labels_are_not_overlooked(self, imported, save):
        options = {"test": save(self.held_out, "test.tsv"), "columns": [1, 2, 3]}
        with pytest.raises(UserError, match="--label-column 4"):
            imported(TSV, **options)
        assert imported(TSV, label_column=4, **options).summary["edges"]["test"] == 2
        assert imported(TSV, label_column="none", **options).summary["edges"]["test"] == 3
        with pytest.raises(UserError, match="No file has the column 'truht'"):
            imported(TSV, label_column="truht", **options)

import gzip

import pyarrow.parquet as pq
import pytest
from ingest.imported import EDGES, read_table, table, text

from pbg_rs.errors import UserError

TRIPLE = ["head", "relation", "tail"]


def rows(result, roles):
    return list(zip(*(result[role] for role in roles), strict=True))


def test_order_duplicates_and_lines_are_kept(save):
    body = text([edge[::-1] for edge in EDGES * 2], ";", "\r\n")
    path = save(gzip.compress(f"\ufeffQueries;;\r\n\r\nTAIL;Relation;head\r\n{body}".encode()))
    result = read_table(path, [*TRIPLE, "label"], optional=["label"])
    assert rows(result, TRIPLE) == EDGES * 2
    assert "label" not in result
    assert result.place(1) == f"{path}:5"


def test_labels(save):
    result = read_table(save("a r b 1\na r c -1\n"), [*TRIPLE, "label"])
    assert result["label"] == [True, False]
    with pytest.raises(UserError, match=":1: expected 4 fields, found 3"):
        read_table(save(text(EDGES)), [*TRIPLE, "label"])


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("a\tr\n", {"head": ["a"], "relation": ["r"]}),
        ("relation,tail\nr,b\n", {"relation": ["r"], "tail": ["b"]}),
        (
            "a,r,\nc,r,\n,s,b\n",
            {"head": ["a", "c", ""], "relation": ["r", "r", "s"], "tail": ["", "", "b"]},
        ),
    ],
)
def test_queries_leave_out_one_end(save, content, expected):
    assert read_table(save(content), TRIPLE, optional=["head", "tail"]).columns == expected


@pytest.mark.parametrize(
    "content", ['Q1\tParis, "the" city\n', 'ID,Name\nQ1,"Paris, ""the"" city"\n']
)
def test_texts(save, content):
    result = read_table(save(content), ["entity", "text"])
    assert result.columns == {"entity": ["Q1"], "text": ['Paris, "the" city']}


@pytest.mark.parametrize("header", ["", "Entity\tTypes\n", "Title\n\nEntity\tTypes\n"])
def test_any_number_of_types(save, header):
    path = save(header + "a\tx\nb\tx\ty\tz\nc\nd\tx\ty\tz\n")
    result = read_table(path, ["entity", "types"], ragged=True)
    assert ["".join(row) for row in rows(result, ["entity", "types"])] == [
        *("ax", "bx", "by", "bz", "dx", "dy", "dz")
    ]


@pytest.mark.parametrize(
    "content",
    ["type,entity\nx,a\ny,a\n", "entity,type,description,type 2\na,x,some words,y\n"],
)
def test_other_columns_are_not_types(save, content):
    result = read_table(save(content), ["entity", "types"], ragged=True)
    assert result.columns == {"entity": ["a", "a"], "types": ["x", "y"]}


def test_parquet(tmp_path):
    pq.write_table(table([*EDGES, ("a", "r", None)]), tmp_path / "rows")
    assert rows(read_table(tmp_path / "rows", TRIPLE, optional=["tail"]), TRIPLE)[:4] == EDGES
    with pytest.raises(UserError, match="rows, row 5: the tail is empty"):
        read_table(tmp_path / "rows", TRIPLE)
    with pytest.raises(UserError, match="--separator does not apply"):
        read_table(tmp_path / "rows", TRIPLE, separator=",")

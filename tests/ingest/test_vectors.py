import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from pbg_rs.errors import UserError
from pbg_rs.ingest.vectors import read_vectors

NAMES, VALUES = ["New York", "Caf%C3%A9"], [[0.5, 1], [2, -3]]


@pytest.mark.parametrize(
    "content",
    [
        "New York\t0.5\t1\nCaf%C3%A9\t2\t-3\n",
        "My vectors\n\nname, x, y\nNew York, 0.5, 1\nCaf%C3%A9, 2, -3\n",
        "2 2\nNew%20York 0.5 1\nCaf%25C3%25A9 2 -3\n",
        "New%20York 0.5 1\nCaf%C3%A9 2 -3\n",
    ],
)
def test_names_come_back_as_the_graph_has_them(save, content):
    names, _, values = read_vectors(save(content), 2)
    assert (names, values.tolist()) == (NAMES, VALUES)


def test_a_word2vec_file_that_is_cut_short_is_refused(save):
    with pytest.raises(UserError, match="promises 2 rows, and 1 follow"):
        read_vectors(save("2 2\na 0.5 1\n"), 2)


def test_a_parquet_folder_is_read_as_an_import_reads_it(save, tmp_path):
    rows = pa.table({"name": NAMES, "type": ["007", "x"], "vector": VALUES})
    pq.write_to_dataset(rows, tmp_path / "parts", partition_cols=["type"])
    names, types, values = read_vectors(tmp_path / "parts", 2)
    assert (names, types, values.tolist()) == (NAMES, ["007", "x"], VALUES)
    save("{}", "parts/_delta_log/0.json")
    with pytest.raises(UserError, match="Delta Lake"):
        read_vectors(tmp_path / "parts", 2)

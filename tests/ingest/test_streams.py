"""From bytes to rows: compression, pipes, the ends of blocks, and limits."""

import bz2
import csv
import gzip
import io
import os
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from ingest.imported import EDGES, random_edges, read_table, text

from pbg_rs.errors import UserError
from pbg_rs.ingest.formats import text as text_format
from pbg_rs.ingest.formats.columnar import parquet_batches
from pbg_rs.ingest.formats.text import MAX_LINE, MAX_PREAMBLE

TRIPLE = ["head", "relation", "tail"]
TSV = text(EDGES).encode()
# TSV as the zstd command writes it, with a checksum. Arrow writes none.
ZSTD = bytes.fromhex(
    "28b52ffd04582d02008403416461204c6f76656c616365096b6e6f7773093030370a3030376e616e0a6e616e"
    "096c6976657320696e095ac3bc726963680a4e554c4c0a03004115a0aece30b28907fc686a28"
)


def triples(path):
    return list(zip(*map(read_table(path, TRIPLE).__getitem__, TRIPLE), strict=True))


@pytest.mark.parametrize(
    "whole",
    [gzip.compress(TSV, mtime=0), bz2.compress(TSV[:30]) + bz2.compress(TSV[30:]), ZSTD],
    ids=["gzip", "two bzip2 streams", "zstd"],
)
def test_no_cut_or_flipped_bit_gives_other_rows(save, whole):
    assert triples(save(whole)) == EDGES
    draw, places = random.Random(0).randrange, range(len(whole))
    # Streams that end where another began are a whole file.
    cuts = [whole[:at] for at in places if not whole[at:].startswith(b"BZh")]
    flips = [whole[:at] + bytes([whole[at] ^ 1 << draw(8)]) + whole[at + 1 :] for at in places]
    for damaged in cuts + flips:
        try:
            assert triples(save(damaged)) == EDGES
        except UserError:
            continue


def test_zstd_without_a_checksum_is_pointed_out(save, caplog):
    triples(save(ZSTD))
    assert not caplog.text
    triples(save(pa.compress(TSV, "zstd", asbytes=True)))
    assert "without a checksum" in caplog.text


@pytest.mark.parametrize("content", [TSV, gzip.compress(TSV)], ids=["plain", "gzip"])
def test_a_pipe(content):
    reading, writing = os.pipe()
    os.write(writing, content)
    os.close(writing)
    assert triples(f"/dev/fd/{reading}") == EDGES
    os.close(reading)


@pytest.mark.parametrize("block", [7, 64])
def test_quoted_rows_and_their_lines_survive_the_ends_of_blocks(save, monkeypatch, block):
    monkeypatch.setattr(text_format, "_BLOCK", block)
    names = ["a", 'say "b"', "c,d", "two\nlines", '\n\n"x",y\n', "é"]
    rows = [tuple(random.Random(n).choices(names, k=3)) for n in range(40)]
    content, lines = io.StringIO("Title\n\nhead,relation,tail\n"), []
    content.seek(0, io.SEEK_END)
    for row in rows:
        lines.append(content.getvalue().count("\n") + 1)
        csv.writer(content).writerow(row)
    assert triples(path := save(content.getvalue())) == rows
    assert read_table(path, TRIPLE).table["line"].to_pylist() == lines


def test_lines_that_cannot_be_read_are_skipped_and_counted(imported):
    long = b"x" * (3 * MAX_LINE)
    run = imported(TSV + long + b"\ncaf\xe9\tr\tb\n" + TSV + long, skip_bad_rows=True)
    assert run.edges() == sorted(EDGES)
    assert run.dropped == {"bad row": 3, "duplicate": 4}


@pytest.mark.parametrize(
    ("line", "message"),
    [("# " + "-" * 97, "only comments"), (" " * 99, "blank lines"), ("a\t" * 500_000, "fields")],
    ids=["comments", "blanks", "wide"],
)
def test_input_past_the_limits_is_refused_without_reading_on(save, line, message):
    content = f"{line}\n".encode() * (2 * MAX_PREAMBLE // len(line))
    with pytest.raises(UserError, match=message):
        triples(save(pa.compress(content, "zstd", asbytes=True) + b"never reached"))


def test_many_batches_make_one_graph(imported, monkeypatch):
    monkeypatch.setattr(text_format, "_BLOCK", 300)
    monkeypatch.setattr("pbg_rs.ingest.loading._INSERT_BYTES", 2000)
    monkeypatch.setattr("pbg_rs.ingest.loading._SAMPLE_ROWS", 50)
    edges = sorted(random_edges(400, 50), key=lambda edge: edge[1])
    assert imported(text(edges)).edges() == sorted(edges)


def test_a_parquet_file_is_not_held_while_it_is_read(tmp_path):
    path, noise = tmp_path / "large.parquet", np.random.default_rng(0).random(4_000_000)
    pq.write_table(pa.table({"noise": noise}), path, row_group_size=100_000)
    before = pa.total_allocated_bytes()
    with parquet_batches(path) as batches:
        held = max(pa.total_allocated_bytes() - before for _ in batches)
    assert held < path.stat().st_size / 4

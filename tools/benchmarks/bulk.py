"""Scoring and predicting from one Parquet file to another, with ten times the rows and without."""

from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from measuring import call, run

import pbg_rs
from benchmarks.graphs import Size, generated
from benchmarks.options import Options
from benchmarks.tables import cost, figure, print_header, print_row
from benchmarks.training import HERE, train_named, write_config

LARGE = Size(entities=100_000, edges=1_000_000)


def measure(options: Options) -> None:
    print_header("Verb", "Entities", "Rows", "Command", "Rows a second", "Python", "Rows a second")
    for verb, factor in (("score", 1), ("predict", 0.1)):
        size = LARGE.scaled(factor * options.scale)
        write_config(verb, generated(Path(f"{verb}_run"), size, options.seed), "transh")
        train_named(verb, num_epochs=1, num_negatives=8)
        edges = pq.read_table(f"{verb}_run/files/train.parquet")
        edges = edges if verb == "score" else edges.drop_columns("tail")
        for table in (edges[:1000], edges, pa.concat_tables([edges] * 10)):
            pq.write_table(table, "in.parquet")
            file = ["in.parquet"] if verb == "score" else ["--queries", "in.parquet"]
            command = run(HERE, "pbg-rs", verb, verb, *file, "--out", "out.parquet", "--overwrite")
            runs = command, call(partial(_load_and_answer, verb))
            cells = [cell for r in runs for cell in (cost(r), figure(len(table) / r.seconds))]
            if len(table) > 1000:  # the first only compiles
                print_row(verb, f"{size.entities:,}", f"{len(table):,}", *cells)


def _load_and_answer(verb: str) -> None:
    model = pbg_rs.load(verb)
    if verb == "score":
        model.score_table("in.parquet", out="out.parquet", overwrite=True)
    else:
        model.predict_table(queries="in.parquet", out="out.parquet", overwrite=True)

"""Recall and speed of `predict` through an index, against exact scoring, on the human genes.

The queries are the heads of test edges, so busy genes come often. Both ways are whole calls on a
loaded model, from names to named answers, with known triples left out.
"""

from functools import partial

import numpy as np
from measuring import call, train
from reproduction.recipes import imported

import pbg_rs
from benchmarks.options import Options
from benchmarks.tables import duration, figure, print_header, print_row, ratio
from benchmarks.training import HERE
from pbg_rs.api import Embeddings

MODELS = ("transh", "manifolde_sphere", "manifolde_hyperplane", "complex")
RELATION, QUERIES, SINGLE_QUERIES = "cited_in", 2000, 100


def measure(options: Options) -> None:
    speeds = "Exact", "Ratio"
    print_header("Model", "Build", "Recall@10", "Queries/s", *speeds, "One call", *speeds)
    for name in MODELS:
        train(HERE, imported("human_genes", name), checkpoint_path=name)
        print_row(f"`{name}`", *cells(pbg_rs.load(name), f"{name}_index"))


def cells(model: Embeddings, index: str) -> list[str]:
    edges = model.edges("test").to_pylist()
    heads = [edge["head"] for edge in edges if edge["relation"] == RELATION][:QUERIES]
    built = call(partial(model.build_index, index, RELATION))
    if reason := built.output["searches"][0].get("exact"):
        return [duration(built.seconds), reason]

    ways = model.with_index(index), model
    for way in ways:  # loads kernels, names, known edges and the index
        one_by_one(way, heads[-20:])
    found, exact = (call(partial(way.predict, heads, RELATION)) for way in ways)
    pairs = zip(found.output, exact.output, strict=True)
    recall = np.mean([answer in some for some, best in pairs for answer in best])
    rates = [len(heads) / result.seconds for result in (found, exact)]
    few = heads[:SINGLE_QUERIES]
    calls = [call(partial(one_by_one, way, few)).seconds / len(few) for way in ways]
    batch = *map(figure, rates), ratio(*rates)
    single = *map(duration, calls), ratio(*reversed(calls))
    return [duration(built.seconds), f"{recall:.3f}", *batch, *single]


def one_by_one(model: Embeddings, heads: list[str]) -> None:
    for head in heads:
        model.predict(head, RELATION)

"""Recall and speed of `predict` through an index, against exact scoring.

The queries are the heads of random edges of one relation, drawn apart from those that tuned the
index. Both ways are whole calls, from names to named answers, with known triples left out.
"""

from pathlib import Path

import numpy as np
from measuring import Run, call

import pbg_rs
from benchmarks.graphs import Size, edges_of, generated
from benchmarks.options import Options
from benchmarks.tables import figure, print_header, print_row, ratio
from benchmarks.training import train_named, write_config
from pbg_rs.api import Embeddings
from pbg_rs.inference.names import Names
from pbg_rs.models import MODELS
from pbg_rs.storage.graph import Graph

SIZE = Size(entities=1_000_000, edges=8_000_000)
EPOCHS, QUERIES = 10, 5000
RELATION = "r0"  # the commonest


def measure(options: Options) -> None:
    size = SIZE.scaled(options.scale)
    graph = generated(Path("run"), size, options.seed)
    heads = random_heads(graph, options.seed)
    print(f"\n{size}; {EPOCHS} epochs; {QUERIES:,} queries.")
    print_header("Model", "Recall@10", "Queries/s, index", "Exact", "Ratio")
    for name in MODELS:
        write_config(name, graph, name, num_epochs=EPOCHS)
        train_named(name)
        model, index = pbg_rs.load(name), f"{name}_index"
        [search] = model.build_index(index, RELATION)["searches"]
        if "exact" in search:
            print_row(f"`{name}`", search["exact"], "", "", "")
            continue
        found, exact = predict(model.with_index(index), heads), predict(model, heads)
        pairs = zip(found.output, exact.output, strict=True)
        recall = np.mean([answer in some for some, best in pairs for answer in best])
        rates = QUERIES / found.seconds, QUERIES / exact.seconds
        print_row(f"`{name}`", f"{recall:.3f}", *map(figure, rates), ratio(*rates))


def random_heads(graph: Graph, seed: int) -> list[str]:
    names, edges = Names(graph), edges_of(graph)
    heads = edges.lhs[edges.rel == names.relations(RELATION)[0]]
    return names.of("all", np.random.default_rng([seed, 1]).choice(heads, QUERIES)).tolist()


def predict(model: Embeddings, heads: list[str]) -> Run:
    model.predict(heads[:1], RELATION)  # loads kernels, names and the index
    return call(lambda: model.predict(heads, RELATION))

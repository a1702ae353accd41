"""Queries a second of exact, filtered evaluation on the test split."""

from collections.abc import Mapping

import numpy as np
from measuring import call, run

import pbg_rs
from benchmarks.graphs import edge_count, edges_of
from benchmarks.options import Options
from benchmarks.peers.rivals import Rates, matrix_product_rate
from benchmarks.tables import print_comparison, print_header
from benchmarks.training import HERE, train_named, write_config
from pbg_rs.api import Embeddings
from pbg_rs.sides import LHS, RHS
from pbg_rs.storage.graph import Graph


def measure(graph: Graph, libraries: Mapping[str, Rates | None], options: Options) -> None:
    queries = 2 * edge_count(graph, "test")

    def trained(model: str, comparator: str) -> Embeddings:
        write_config(comparator, graph, model, comparator=comparator, seed=options.seed)
        train_named(comparator, num_epochs=5)
        loaded = pbg_rs.load(comparator)
        loaded.evaluate()  # compiles
        return loaded

    print_header("Evaluation", "Queries/s", "Beside", "Queries/s", "Ratio")
    trained("transh", "l1")
    ours = queries / run(HERE, "pbg-rs", "eval", "l1").seconds
    for name, rates in libraries.items():
        if rates and rates.ranking:
            print_comparison("`transh`, `l1`, whole command", ours, name, rates.ranking)

    product = matrix_product_rate(queries, graph.entity_count("all"))
    # Edges that share a query share its scores, which a product of distinct queries would match.
    distinct = sum(len(np.unique(edges_of(graph, "test").keys(side))) for side in (LHS, RHS))
    for model, comparator in (("manifolde_hyperplane", "dot"), ("transh", "squared_l2")):
        ours = queries / call(trained(model, comparator).evaluate).seconds
        what = f"`{model}`, `{comparator}`, `evaluate()`"
        print_comparison(what, ours, "NumPy's matrix product", product)
        print_comparison(what, ours, "The same, each query once", product * queries / distinct)

"""Recall and speed of `predict` through an index, against exact scoring, on the human genes.

The queries are the heads of test edges, so busy genes come often. Both ways are whole calls on a
loaded model, from names to named answers, with known triples left out.
"""

from functools import partial

import numpy as np
import pyarrow.compute as pc
from measuring import Run, call, train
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
    print_header("Model", "Build", "Scored", "Recall@10", "Queries/s", *speeds, "One call", *speeds)
    for name in MODELS:
        train(HERE, imported("human_genes", name), checkpoint_path=name)
        print_row(f"`{name}`", *cells(pbg_rs.load(name), f"{name}_index"))


def cells(model: Embeddings, index: str) -> list[str]:
    built = call(partial(model.build_index, index, RELATION))
    [search] = built.output["searches"]
    if "exact" in search:
        return [duration(built.seconds), search["exact"]]

    heads, indexed = heads_of(model, "test"), model.with_index(index)
    # As in a server that has run a while: kernels, names and known edges are loaded, and the
    # vectors are mapped.
    one_by_one(indexed, (earlier := heads_of(model, "train"))[:20])
    indexed.predict(earlier, RELATION)
    (found, quick), (exact, slow) = (timed(way, heads) for way in (indexed, model))
    pairs = zip(found.output, exact.output, strict=True)
    recall = np.mean([answer in some for some, best in pairs for answer in best])
    rates = [len(heads) / batch.seconds for batch in (found, exact)]
    return [
        duration(built.seconds),
        figure(search["scored"]),
        f"{recall:.3f}",
        *map(figure, rates),
        ratio(*rates),
        *map(duration, (quick, slow)),
        ratio(slow, quick),
    ]


def heads_of(model: Embeddings, split: str) -> list[str]:
    edges = model.edges(split).filter(pc.field("relation") == RELATION)
    return (
        edges["head"].take(np.random.default_rng(0).permutation(len(edges))[:QUERIES]).to_pylist()
    )


def timed(model: Embeddings, heads: list[str]) -> tuple[Run, float]:
    """The batch, and the seconds of a single call."""
    batch = call(partial(model.predict, heads, RELATION))
    return batch, call(partial(one_by_one, model, heads[:SINGLE_QUERIES])).seconds / SINGLE_QUERIES


def one_by_one(model: Embeddings, heads: list[str]) -> None:
    for head in heads:
        model.predict(head, RELATION)

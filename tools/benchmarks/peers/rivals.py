"""How fast the others train and rank, at dimension 100. Their start-up is always left out."""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from measuring import TOOLS, Run, call, run, train

from benchmarks.graphs import edge_count, edges_of
from benchmarks.training import DIMENSION, HERE, STOCK_TRANSE, extra_seconds, write_stock_config
from pbg_rs.machine import usable_cores
from pbg_rs.storage.graph import Graph

LIBRARIES = {  # the module to find, and the script that times it
    "GRAPE's TransE": ("ensmallen", "grape_transe"),
    "PyKEEN": ("pykeen", "pykeen_transh"),
    "TorchKGE": ("torchkge", "torchkge_transh"),
}


class Rates(NamedTuple):
    training: float  # edges a second
    ranking: float | None = None  # queries a second


def library_rates(graph: Graph, pythons: list[Path]) -> dict[str, Rates | None]:
    """None for a library that neither those Pythons nor this one has."""
    splits = {split: np.stack(edges_of(graph, split), axis=1) for split in graph.splits}
    np.savez(triples := Path("triples.npz").resolve(), allow_pickle=False, **splits)

    def rates(module: str, script: str) -> Rates | None:
        probe = f"from importlib.util import find_spec; print(int(bool(find_spec({module!r}))))"
        for python in (*pythons, Path(sys.executable)):
            if run(HERE, python, "-c", probe).json:
                arguments = "-m", f"benchmarks.libraries.{script}", triples, DIMENSION
                return Rates(**run(TOOLS, python, *arguments).json)
        return None

    return {name: rates(*modules) for name, modules in LIBRARIES.items()}


def stock_rate(graph: Graph) -> float:
    """Edges a second, after its slow first epoch."""
    config = write_stock_config("stock", graph, **STOCK_TRANSE)
    return edge_count(graph) / extra_seconds(lambda n: train(HERE, config, num_epochs=n), 1, 9)


def fast_transx_rate(graph: Graph, binary: Path) -> float:
    """Edges a second, after the first epochs, in which most edges have a gradient."""
    lhs, rel, rhs = edges_of(graph)
    folder = Path("fast_transx")
    folder.mkdir()
    # It reads only the first line of these two.
    (folder / "entity2id.txt").write_text(f"{graph.entity_count('all')}\n")
    (folder / "relation2id.txt").write_text(f"{len(graph.relations)}\n")
    triples = np.stack([lhs, rhs, rel], axis=1)
    np.savetxt(folder / "train2id.txt", triples, "%d", header=str(len(rel)), comments="")

    def command(epochs: int) -> Run:
        return run(folder, binary, "-size", DIMENSION, "-thread", usable_cores(), "-epochs", epochs)

    return len(rel) / extra_seconds(command, 20, 50)


def matrix_product_rate(queries: int, entities: int) -> float:
    """Queries a second when scoring is one float32 product, at the best of a few block sizes."""
    rng = np.random.default_rng(0)
    left, right = (rng.random((rows, DIMENSION), np.float32) for rows in (queries, entities))

    def rate(rows: int) -> float:
        scores = np.zeros((rows, entities), np.float32)
        blocks = np.split(left, range(rows, queries, rows))
        timed = call(lambda: [np.matmul(b, right.T, out=scores[: len(b)]) for b in blocks])
        return queries / timed.seconds

    return max(map(rate, (128, 512, 2048)))

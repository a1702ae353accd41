"""FB15k beside stock PBG, Fast-TransX, GRAPE, PyKEEN, TorchKGE and a bare matrix product."""

from benchmarks.graphs import dataset
from benchmarks.options import Options
from benchmarks.peers import ranking, rates, rivals


def measure(options: Options) -> None:
    graph = dataset("fb15k")
    libraries = rivals.library_rates(graph, options.peer_python)
    rates.measure(graph, libraries, options)
    ranking.measure(graph, libraries, options)

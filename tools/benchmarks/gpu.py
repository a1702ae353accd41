"""ComplEx on FB15k on a GPU, beside PyKEEN if this Python has it."""

import importlib.util
from functools import partial

import numpy as np
import torch
from measuring import call

import pbg_rs
from benchmarks.graphs import dataset, edge_count, edges_of
from benchmarks.options import Options
from benchmarks.tables import print_comparison, print_header
from benchmarks.training import median_epoch, train_here, write_config
from pbg_rs.storage.graph import Graph

DIMENSION, NEGATIVES = 400, 256  # real numbers; for each edge, on both sides together
BATCHES = (1024, 4096)


def measure(options: Options) -> None:
    graph = dataset("fb15k")
    edges, queries = edge_count(graph), 2 * edge_count(graph, "test")
    print(torch.cuda.get_device_name())

    def epoch_seconds(batch_size: int) -> float:
        name, negatives = f"batch_{batch_size}", NEGATIVES // 2
        keys = {"comparator": "dot", "loss_fn": "softmax", "filter_negatives": False, "lr": 0.2}
        sizes = {"dimension": DIMENSION, "num_negatives": negatives, "batch_size": batch_size}
        train_here(
            write_config(
                name, graph, "complex_diagonal", num_epochs=4, device="cuda", **keys, **sizes
            )
        )
        return median_epoch(name)

    training = min(map(epoch_seconds, BATCHES))
    evaluate = partial(pbg_rs.load(f"batch_{BATCHES[0]}").evaluate, device="cuda")
    ranking = min(call(evaluate).seconds for _ in range(2))
    theirs = _pykeen_seconds(graph) if importlib.util.find_spec("pykeen") else None
    print_header("On the GPU", "A second", "Beside", "A second", "Ratio")
    print_comparison("Edges trained", edges / training, "PyKEEN", theirs and edges / theirs[0])
    print_comparison("Queries ranked", queries / ranking, "PyKEEN", theirs and queries / theirs[1])


def _pykeen_seconds(graph: Graph) -> tuple[float, float]:
    """For an epoch and for the test split, each at its best batch size."""
    from pykeen.evaluation import RankBasedEvaluator
    from pykeen.models import ComplEx
    from pykeen.training import SLCWATrainingLoop
    from pykeen.triples import CoreTriplesFactory

    rows = {split: torch.from_numpy(np.stack(edges_of(graph, split), 1)) for split in graph.splits}
    triples = CoreTriplesFactory(rows["train"], graph.entity_total, len(graph.relations))
    model = ComplEx(
        triples_factory=triples, embedding_dim=DIMENSION // 2, loss="crossentropy", regularizer=None
    ).to("cuda")

    def train(batch_size: int) -> None:
        SLCWATrainingLoop(
            model=model,
            triples_factory=triples,
            optimizer=torch.optim.Adagrad(model.get_grad_params(), lr=0.1),
            negative_sampler_kwargs={"num_negs_per_pos": NEGATIVES},
            automatic_memory_optimization=False,
        ).train(triples, num_epochs=1, batch_size=batch_size, use_tqdm=False)

    def rank(batch_size: int) -> None:
        known = [rows["train"], rows["valid"]]
        RankBasedEvaluator().evaluate(
            model, rows["test"], batch_size, additional_filter_triples=known, use_tqdm=False
        )

    epoch = min(call(partial(train, size)).seconds for size in BATCHES)
    return epoch, min(call(partial(rank, size)).seconds for size in (256, 1024))

"""GRAPE's TransE, on its defaults: python -m MODULE TRIPLES.npz DIMENSION. It does not rank.

Its wheel crashes on Python 3.14 with NumPy 2, and runs on 3.11 with NumPy 1.
"""

import json
import sys
import tempfile
import time

import numpy as np
from ensmallen import Graph, models

EPOCHS = 10, 30  # the difference leaves out start-up, and the epochs with most gradients


def main() -> None:
    with tempfile.NamedTemporaryFile(suffix=".tsv") as file:
        np.savetxt(file.name, np.load(sys.argv[1])["train"], "%d", delimiter="\t")
        graph = Graph.from_csv(
            directed=True,
            edge_path=file.name,
            edge_list_separator="\t",
            edge_list_header=False,
            sources_column_number=0,
            edge_list_edge_types_column_number=1,
            destinations_column_number=2,
            verbose=False,
        )

    def seconds(epochs: int) -> float:
        model = models.TransE(embedding_size=int(sys.argv[2]), epochs=epochs, verbose=False)
        start = time.perf_counter()
        model.fit_transform(graph)
        return time.perf_counter() - start

    short, long = map(seconds, EPOCHS)
    edges = graph.get_number_of_directed_edges() * (EPOCHS[1] - EPOCHS[0])
    print(json.dumps({"training": edges / (long - short)}))


if __name__ == "__main__":
    main()

"""`pbg-rs import` from TSV, beside PBG's importer."""

from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.csv
from measuring import Run, run

from benchmarks.graphs import open_graph
from benchmarks.options import Options
from benchmarks.tables import cost, figure, print_header, print_row, ratio
from benchmarks.training import HERE, extra_seconds, write_stock_config

EDGES, STOCK_EDGES = 20_000_000, 200_000
EDGES_PER_ENTITY, RELATIONS, PARTITIONS = 10, 1000, 4
_BATCH = 1_000_000


def measure(options: Options) -> None:
    edges, file = int(options.scale * EDGES), Path("edges.tsv")
    cap = ["--memory", options.memory] if options.memory else []

    def ours(out: str, *more: str) -> Run:
        flags = "--train", file, "--out", out, "--partitions", PARTITIONS, *cap, *more
        return run(HERE, "pbg-rs", "import", *flags)

    def stock(count: int) -> Run:
        paths = {"entity_path": f"stock_{count}", "edge_paths": [f"stock_{count}/train"]}
        config = write_stock_config("stock", open_graph(Path("regular/graph")), "none", **paths)
        write_tsv(file, count, options.seed)
        columns = "-l", 0, "--rel-col", 1, "-r", 2
        return run(HERE, "torchbiggraph_import_from_tsv", *columns, config, file)

    write_tsv(file, edges, options.seed)
    runs = {"Regular": ours("regular")}
    with file.open("a", encoding="cp1252") as text:
        text.write("# a comment\nZürich\tlies in\t/m/00\n")
    runs["In cp1252, with a comment"] = ours("encoded", "--encoding", "cp1252")
    # Start-up would count for far more in the small run than in one of full size.
    theirs = 1 / extra_seconds(stock, 1000, STOCK_EDGES)

    print_header(f"{edges:,} edges", "Whole command", "Edges/s", "PBG's importer", "Ratio")
    for name, result in runs.items():
        rate = edges / result.seconds
        print_row(name, cost(result), figure(rate), figure(theirs), ratio(rate, theirs))


def write_tsv(path: Path, edges: int, seed: int) -> None:
    """Random edges with skewed degrees and names shaped like Freebase's."""
    random = np.random.default_rng(seed)
    entities = edges // EDGES_PER_ENTITY
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t", quoting_style="none")
    with path.open("wb") as file:
        for start in range(0, edges, _BATCH):
            draws = random.random((3, min(_BATCH, edges - start))) ** 2
            ids = (draws * [[entities], [RELATIONS], [entities]]).astype(np.int64)
            names = duckdb.from_arrow(pa.table([*ids], names=["h", "r", "t"])).project(
                "'/m/0' || hex(h), '/domain/type/property_' || r, '/m/0' || hex(t)"
            )
            pyarrow.csv.write_csv(names.to_arrow_table(), file, options)

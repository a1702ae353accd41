"""Small graphs and runs that tests share."""

import io
import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import h5py
import numpy as np
from torchbiggraph import config as pbg_config
from torchbiggraph import train as pbg_train

import pbg_rs
from pbg_rs.ingest import import_graph

# Kernels are compiled for each dimension, so tests keep to one: two vectors, the second partial.
DIMENSION = 20
# Hits@10 on the clustered graph: chance gives 0.09, and knowing the clusters of ten gives 1.
LEARNED = 0.4


def clustered_triples(entities=120, clusters=12, relations=4, edges=1500, seed=0):
    """Relation r leads from cluster c to cluster c + r + 1, which any model can learn."""
    rng = np.random.default_rng(seed)
    relation = rng.integers(relations, size=edges)
    source = rng.integers(clusters - relation - 1)
    head, tail = (
        cluster + clusters * rng.integers(entities // clusters, size=edges)
        for cluster in (source, source + relation + 1)
    )
    rows = zip(head, relation, tail, strict=True)
    return list(dict.fromkeys((f"e{h}", f"r{r}", f"e{t}") for h, r, t in rows))


def write_rows(path, rows):
    path.write_text("".join("\t".join(map(str, row)) + "\n" for row in rows), encoding="utf-8")
    return path


def make_graph(folder, triples=None, partitions=1, **options):
    """Import triples, a tenth each for validation and test. Returns the run's folder."""
    triples = triples or clustered_triples()
    tenth = len(triples) // 10
    splits = {"test": triples[:tenth], "valid": triples[tenth : 2 * tenth]}
    folder.mkdir(parents=True, exist_ok=True)
    files = {name: write_rows(folder / f"{name}.tsv", rows) for name, rows in splits.items()}
    train_file = write_rows(folder / "train.tsv", triples[2 * tenth :])
    import_graph(train_file, folder / "run", partitions=partitions, **files, **options)
    return folder / "run"


def settings(run, checkpoint, operator="transh", static=False, layout=None, **more):
    """A config dictionary for an imported graph. Its partitions are not merged."""
    layout = layout or json.loads((run / "graph" / "graph.json").read_text())["layout"]
    if static:
        names = json.loads((run / "graph" / "dynamic_rel_names.json").read_text())
        relations = [{"name": name, "lhs": "all", "rhs": "all"} for name in names]
        layout |= {"relations": relations, "dynamic_relations": False}
    partitions = max(entity["num_partitions"] for entity in layout["entities"].values())
    return {
        **layout,
        **({"dealt_partitions": partitions} if partitions > 1 else {}),
        "relations": [{**relation, "operator": operator} for relation in layout["relations"]],
        "entity_path": str(run / "graph"),
        "edge_paths": [str(run / "graph" / "train")],
        "checkpoint_path": str(checkpoint),
        "dimension": DIMENSION,
        "num_epochs": 3,
        "workers": 1,
        **more,
    }


def train(values):
    """Train in this process, through PBG's own entry point. Returns the checkpoint's folder."""
    pbg_train.train(pbg_config.parse_config(values))
    return Path(values["checkpoint_path"])


def write_config(path, values, plugin=True):
    header = "import pbg_rs\n" if plugin else ""
    path.write_text(f"{header}def get_torchbiggraph_config():\n    return {values!r}\n")
    return path


def executable(name):
    return str(Path(sys.executable).with_name(name))


def command(name, *arguments, **options):
    """Run an installed command, as a user would."""
    environment = {**os.environ, **options.pop("env", {})}
    return subprocess.run(
        [executable(name), *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=240,
        env=environment,
        **options,
    )


@contextmanager
def small_graphs_indexed():
    with (
        patch("pbg_rs.search.building._FEWEST_CANDIDATES", 0),
        patch("pbg_rs.search.clusters._SMALLEST_MEAN_CLUSTER", 15),
        patch("pbg_rs.search.clusters._POINTS_PER_CLUSTER", 10),
    ):
        yield


def stored_arrays(checkpoint):
    """Every array of the committed version, read with nothing of ours."""
    version = (checkpoint / "checkpoint_version.txt").read_text().strip()
    arrays = {}
    for path in sorted(checkpoint.glob(f"*.v{version}.h5")):
        with h5py.File(path) as file:
            names = []
            file.visit(names.append)
            for name in names:
                if isinstance(file[name], h5py.Dataset) and not name.startswith(
                    ("optimizer", "pbg_rs")
                ):
                    arrays[path.name.split(".")[0] if name == "embeddings" else name] = file[name][
                        ()
                    ]
    return arrays


def drop_checksums(run):
    """Leave a run's graph and model as pbg_rs 0.1.0 wrote them, so that a test may edit them."""
    manifest = json.loads((run / "graph" / "graph.json").read_text())
    del manifest["checksums"]
    (run / "graph" / "graph.json").write_text(json.dumps(manifest))
    for path in run.glob("model/*.h5"):
        with h5py.File(io.BytesIO(path.read_bytes())) as old, h5py.File(path, "w") as new:
            new.attrs.update({k: v for k, v in old.attrs.items() if not k.startswith("pbg_rs")})
            for name in old.keys() - {"pbg_rs"}:
                old.copy(name, new)
    return run


def epoch_records(checkpoint):
    return [json.loads(line) for line in (checkpoint / "metrics.jsonl").read_text().splitlines()]


def filtered_mrr(checkpoint, split="valid"):
    return pbg_rs.load(checkpoint).evaluate(split)["filtered"]["mrr"]


def hits_at_10(checkpoint):
    return pbg_rs.load(checkpoint).evaluate("valid")["filtered"]["hits@10"]


def version_of(checkpoint):
    path = checkpoint / "checkpoint_version.txt"
    return int(path.read_text()) if path.exists() else 0


def wait_until(condition, *processes, seconds=120):
    """Fails if one of the processes ends first."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline and all(p.poll() is None for p in processes)
        time.sleep(0.01)

"""What a new user meets: the demo and the shipped configs."""

import json
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from generate_graph import generate
from support import DIMENSION, clustered_triples, command, settings, train, write_rows

import pbg_rs
from pbg_rs.config.parsing import load_config
from pbg_rs.ingest import import_graph
from pbg_rs.models.recipes import model_of

ROOT = Path(__file__).parents[1]


def test_the_demo_learns_its_world_and_runs_twice(tmp_path):
    first, again = (command("pbg-rs", "demo", cwd=tmp_path) for _ in range(2))
    assert (first.returncode, again.returncode) == (0, 0), first.stderr + again.stderr
    assert first.stdout == again.stdout and "Nothing to do" in again.stderr
    assert pbg_rs.load(tmp_path / "demo" / "model").evaluate()["by_side"]["tail"]["hits@10"] > 0.9
    assert pq.read_table(tmp_path / "demo" / "export" / "entities.parquet").num_rows > 2000


@pytest.mark.parametrize("path", sorted(ROOT.glob("configs/**/*.py")), ids=lambda path: path.stem)
def test_a_shipped_config_loads_without_its_data(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = load_config(path)
    data = config.dataset or Path(config.entity_path).parent.name
    assert path.stem.startswith(f"{data}_{model_of(config.relations[0].operator)}")
    assert config.checkpoint_path.endswith(path.stem) and not list(tmp_path.iterdir())


def test_the_main_config_imports_its_data_when_training_starts(tmp_path):
    config, data = ROOT / "configs" / "fb15k_transh_rs.py", tmp_path / "graphs" / "fb15k"
    options = {"cwd": tmp_path, "env": {"PBG_RS_DATA": str(data.parent)}}
    arguments = config, "-p", f"dimension={DIMENSION}", "num_epochs=2"
    missing = command("torchbiggraph_train", *arguments, **options)
    assert missing.returncode == 1 and "train.tsv" in missing.stderr
    assert "Traceback" not in missing.stderr

    data.mkdir(parents=True)
    for start, split in enumerate(("train", "valid", "test")):
        write_rows(data / f"{split}.tsv", clustered_triples()[start::3])
    assert command("torchbiggraph_train", *arguments, **options).returncode == 0
    report = command("pbg-rs", "eval", "model/fb15k_transh_rs", "--json", **options)
    assert json.loads(report.stdout)["protocol"]["checkpoint_version"] == 2


def test_the_whole_run_on_freebases_shape(tmp_path):
    small = "--share", 1e-5, "-p", f"dimension={DIMENSION}", "num_epochs=1"
    result = command("python", ROOT / "tools" / "freebase_run.py", tmp_path / "out", *small)
    assert result.returncode == 0, result.stderr
    assert np.load(tmp_path / "out" / "vectors" / "entities.npy").shape == (1210, DIMENSION)


def test_the_generated_graph_is_seeded_skewed_and_learnable(tmp_path):
    files, again = (generate(tmp_path / name, 3000, 30_000, 50, held_out=300) for name in "ab")
    edges = pq.read_table(files["train"])
    assert edges == pq.read_table(again["train"])
    degrees = edges["tail"].value_counts().field("counts").to_numpy()
    assert degrees.max() > 30 * degrees.mean()
    import_graph(files.pop("train"), tmp_path / "run", **files)
    checkpoint = train(settings(tmp_path / "run", tmp_path / "model", num_epochs=10))
    assert pbg_rs.load(checkpoint).evaluate()["filtered"]["mean_rank"] < 750  # chance is 1,500

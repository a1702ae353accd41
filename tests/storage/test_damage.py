"""Whatever happens to one stored file, an answer is the same or is refused."""

import gc
import json
import shutil

import numpy as np
import pytest
from support import clustered_triples, make_graph, settings, small_graphs_indexed, train

import pbg_rs
from pbg_rs import UserError
from pbg_rs.ingest import import_graph
from pbg_rs.storage.checkpoint import Checkpoint

TRIPLES = clustered_triples(edges=500)


def train_and_index(run, values):
    train(values)
    with small_graphs_indexed():
        assert pbg_rs.load(run / "model").build_index(run / "index", "r0", k=3, recall=0.3)["files"]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """By kind of graph: a run, and two that look like it. One has other ids, and the other was
    copied from it and then trained otherwise."""
    made = {}
    for kind, partitions in (("imported", 2), ("foreign", 1)):
        folder = tmp_path_factory.mktemp(kind)
        run, other = (make_graph(folder / f"{s}", TRIPLES, partitions, seed=s) for s in (0, 1))
        layout = json.loads((run / "graph" / "graph.json").read_text())["layout"]
        for each in (run, other) if kind == "foreign" else ():
            (each / "graph" / "graph.json").unlink()
            for split in ("valid", "test"):  # nothing ties these to a checkpoint
                shutil.rmtree(each / "graph" / split)
        train(settings(run, run / "model", layout=layout, num_epochs=1))
        fork = shutil.copytree(run, folder / "fork")
        for each, lr in ((run, 0.1), (other, 0.1), (fork, 0.2)):
            train_and_index(
                each, settings(each, each / "model", layout=layout, lr=lr, num_epochs=2)
            )
        made[kind] = run, other, fork
    return made


def exported(model, out):
    model.export(out, "npy", overwrite=True)
    return {path.name: path.read_bytes() for path in out.iterdir()}


def answers(run, out):
    """Each reader's answer, or its refusal."""
    split = "test" if (run / "graph" / "test").exists() else str(run / "graph" / "train")
    readers = {
        "eval": lambda m: {k: v for k, v in m.evaluate(split).items() if k != "protocol"},
        "predict": lambda m: m.predict(["e1", "e2", "e13"], "r0"),
        "index": lambda m: m.with_index(run / "index").predict(["e1", "e2"], "r0", k=3),
        "score": lambda m: m.score(TRIPLES[:20]),
        "similar": lambda m: m.similar("e1"),
        "export": lambda m: exported(m, out),
        **({"classify": lambda m: m.classify()} if split == "test" else {}),
    }

    def attempt(action, argument):
        try:
            return argument if isinstance(argument, UserError) else action(argument)
        except UserError as error:
            return error

    model = attempt(pbg_rs.load, run / "model")
    return {name: attempt(read, model) for name, read in readers.items()}


def damages(content, twins, rng):
    """What a file may hold instead; None if it is deleted."""
    start = int(rng.integers(len(content)))
    stop = int(rng.integers(start, len(content))) + 1
    yield None
    yield content[: rng.integers(len(content))]
    yield content[:start] + bytes(stop - start) + content[stop:]
    yield from {twin.read_bytes(): None for twin in twins if twin.read_bytes() != content}


@pytest.mark.parametrize("kind", ["imported", "foreign"])
def test_any_damage_gives_the_same_answer_or_a_refusal(runs, kind, tmp_path):
    original, *twins = runs[kind]
    run, rng = shutil.copytree(original, tmp_path / "run"), np.random.default_rng(0)
    right = answers(run, tmp_path / "out")
    assert not any(isinstance(answer, UserError) for answer in right.values())
    hidden = original.rename(tmp_path / "hidden")  # or the checkpoint would find its graph there
    try:
        for path in sorted(filter(lambda p: p.is_file(), run.glob("*/**/[!.]*"))):
            content, refusals = path.read_bytes(), 0
            for damaged in damages(content, [t / path.relative_to(run) for t in twins], rng):
                path.unlink() if damaged is None else path.write_bytes(damaged)
                for name, answer in answers(run, tmp_path / "out").items():
                    if isinstance(answer, UserError):
                        assert str(run) in str(answer)
                        refusals += 1
                    else:
                        assert answer == right[name], (path, name)
            path.write_bytes(content)
            assert refusals or path.name in ("metrics.jsonl", "training_stats.json")
    finally:
        hidden.rename(original)


def test_partitions_cannot_change_places(runs, tmp_path):
    model = shutil.copytree(runs["imported"][0], tmp_path / "run") / "model"
    shutil.copy(model / "embeddings_all_0.v2.h5", model / "embeddings_all_1.v2.h5")
    with pytest.raises(UserError, match=r"all_1\.v2\.h5 does not belong"):
        pbg_rs.load(model)


def test_an_index_of_a_copy_that_trained_otherwise_is_refused(runs):
    run, _, fork = runs["imported"]
    assert Checkpoint(run / "model").identity["run"] == Checkpoint(fork / "model").identity["run"]
    with pytest.raises(UserError, match="another run"):
        pbg_rs.load(run / "model").with_index(fork / "index")


@pytest.mark.parametrize("kind", ["imported", "foreign"])
def test_a_loaded_model_keeps_the_graph_that_it_opened(runs, kind, tmp_path):
    original, other, _ = runs[kind]
    run = shutil.copytree(original, tmp_path / "run")
    gc.collect()  # models of earlier tests may hold the spare descriptors
    model = pbg_rs.load(run / "model").with_index(run / "index")
    shutil.rmtree(run)
    shutil.copytree(other, run)
    right = pbg_rs.load(original / "model").with_index(original / "index")
    assert model.predict(["e1", "e2"], "r0", k=3) == right.predict(["e1", "e2"], "r0", k=3)
    if kind == "imported":
        assert model.evaluate() == right.evaluate()


@pytest.mark.parametrize("name", ["model/embeddings_all_0.v2.h5", "graph/entity_names_all_0.json"])
def test_a_file_that_is_overwritten_under_a_loaded_model_is_refused(runs, name, tmp_path):
    original, other, _ = runs["foreign"]
    run = shutil.copytree(original, tmp_path / "run")
    model = pbg_rs.load(run / "model")
    shutil.copyfile(other / name, run / name)
    with pytest.raises(UserError, match=name):
        model.similar("e1")


@pytest.mark.parametrize(
    "name", ["train/edges_0_1.h5", "entity_names_all_1.json", "graph.json", "valid", "."]
)
def test_importing_again_repairs_a_graph_and_keeps_the_model(runs, name, tmp_path):
    original, other, _ = runs["imported"]
    run = shutil.copytree(original, tmp_path / "run")
    (run / "config.py").write_text(config := (run / "config.py").read_text() + "# mine\n")
    files = {split: original.parent / f"{split}.tsv" for split in ("train", "valid", "test")}
    path = run / "graph" / name
    for damage in (
        [lambda: shutil.rmtree(path)]
        if path.is_dir()
        else [path.unlink, lambda: shutil.copy(other / "graph" / name, path)]
    ):
        damage()
        assert import_graph(out=run, partitions=2, **files)["status"] == "repaired"
    assert import_graph(out=run, partitions=2, **files)["status"] == "unchanged"
    assert (run / "config.py").read_text() == config
    assert json.loads((run / "graph" / "graph.json").read_text())["seed"] == 0
    assert Checkpoint(run / "model").graph.folder == run / "graph"
    assert pbg_rs.load(run / "model").evaluate() == pbg_rs.load(original / "model").evaluate()


def test_names_are_never_invented(graph, tmp_path):
    run = shutil.copytree(graph, tmp_path / "run")
    values = settings(run, run / "model", num_epochs=1)
    for path in (run / "graph").glob("*.json"):
        path.unlink()
    model = pbg_rs.load(train(values))
    assert model.evaluate(str(run / "graph" / "test"))["filtered"]["mrr"] > 0
    with pytest.raises(UserError, match=r"names.*json is missing"):
        model.predict("0", "0")
    for path in (graph / "graph").glob("*names*.json"):
        shutil.copy(path, run / "graph")
    assert len(pbg_rs.load(run / "model").predict("e1", "r0")) == 10

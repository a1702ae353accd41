"""`pbg-rs tune`, held to training its result with PBG's own entry point."""

import json
import shutil
import signal
from pathlib import Path

import optuna
import pytest
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend
from support import (
    DIMENSION,
    clustered_triples,
    command,
    epoch_records,
    make_graph,
    settings,
    write_config,
    write_rows,
)

import pbg_rs
from pbg_rs import UserError
from pbg_rs.config.parsing import load_config
from pbg_rs.ingest import import_graph
from pbg_rs.models import recipes
from pbg_rs.plugin.train import train_config_file
from pbg_rs.tuning.automatic import tune
from pbg_rs.tuning.trial import train_trial


@pytest.fixture
def config(graph, tmp_path):
    return write_config(tmp_path / "c.py", settings(graph, tmp_path / "model", num_epochs=8))


def trials_of(config):
    backend = JournalFileBackend(str(config.parent / "model_tuned_study" / "journal.log"))
    return optuna.load_study(study_name=None, storage=JournalStorage(backend)).trials


@pytest.mark.parametrize("metric", ["hits@10", "accuracy"])
def test_the_written_config_trains_to_the_reported_figure(metric, config):
    best = tune(
        config, ["lr=0.002"], keys=["lr=0.002:0.3", "margin"], metric=metric, minutes=5, trials=8
    )
    assert best["best"] > best["first"] + 0.05
    tuned = config.with_name("c_tuned.py")
    train_config_file(tuned)
    model = pbg_rs.load(load_config(tuned).checkpoint_path)
    figures = model.evaluate("valid")["filtered"] | {"accuracy": model.classify()["valid_accuracy"]}
    assert figures[metric] == best["best"]
    assert not (config.parent / "model").exists()


def test_the_best_model_is_chosen_and_trained_in_the_time_that_is_left(config, monkeypatch):
    def recipe(model, traits, core_seconds=None):
        rate = {"transe": 1e-4, "transh": 0.1, "transd": 0.1}[model]
        return {"dimension": DIMENSION, "lr": rate, "num_epochs": 12 if core_seconds is None else 8}

    monkeypatch.setattr(recipes, "recipe", recipe)
    config.write_text(
        config.read_text()
        .replace("'transh'", "'ksr'")
        .replace("'workers'", "'categories': 5, 'workers'")
    )
    best = tune(config, minutes=9, trials=2, models=["transe", "transh"], train=True)
    assert best["model"] == "transh" and best["first"] == best["models"]["transh"]
    assert best["models"]["transe"] < best["first"] and best["trials"] == 2
    assert len(epoch_records(Path(best["checkpoint"]))) == 100
    trained = pbg_rs.load(best["checkpoint"]).evaluate("valid")["filtered"]["mrr"]
    assert best["trained"] == trained > best["models"]["transe"] + 0.05

    hurried = tune(config, minutes=0, models=["transe", "transh", "transd"], name="hurried")
    assert hurried["models"] == best["models"] | {"transd": None}

    untrained = tune(config, minutes=9, trials=2, models=["transh"])
    assert "checkpoint" not in untrained and load_config(Path(untrained["config"])).num_epochs == 12
    with pytest.raises(UserError, match=r"no model 'complx'\. Did you mean 'complex'"):
        tune(config, minutes=1, models=["complx"])


def test_no_model_is_judged_by_fewer_than_four_epochs(config, monkeypatch, caplog):
    def recipe(model, traits, core_seconds=600):
        epoch_seconds = {"transe": 30, "transh": 60}[model]
        return {"dimension": DIMENSION, "num_epochs": max(int(core_seconds / epoch_seconds), 1)}

    def tried(models, minutes):
        best = tune(config, minutes=minutes, trials=1, models=models, name=f"{models[0]}{minutes}")
        return [model for model in models if best["models"][model] is not None]

    monkeypatch.setattr(recipes, "recipe", recipe)
    with caplog.at_level("INFO", "pbg_rs"):
        assert tried(["transe", "transh"], minutes=25) == ["transe", "transh"]
    assert caplog.text.count("after 4 epoch") == 2
    assert tried(["transe", "transh"], minutes=15) == ["transe"]
    assert tried(["transh", "transe"], minutes=15) == ["transh"]


@pytest.mark.parametrize(
    ("epochs", "rival", "winner"), [(4, 0.31, "complex"), (4, 0.33, "transh"), (20, 0.31, "transh")]
)
def test_complex_may_trail_a_little_early_on(epochs, rival, winner, config, monkeypatch):
    figures = iter([(0.3, 1), (rival, 1)])
    monkeypatch.setattr("pbg_rs.tuning.choice.train_trial", lambda *_: next(figures))
    options = {"minutes": 5, "trials": 1, "models": ["complex", "transh"]}
    assert tune(config, [f"num_epochs={epochs}"], **options)["model"] == winner


def test_a_search_resumes_prunes_and_keeps_what_p_fixes(config):
    tune(config, ["margin=0.7"], minutes=5, trials=3)
    before = trials_of(config)
    best = tune(config, ["margin=0.7"], minutes=5, trials=16)
    after = trials_of(config)
    assert after[:3] == before and len({str(trial.params) for trial in after}) == 16
    assert after[0].params["lr"] == load_config(config).lr
    assert best["pruned"] > 0 and "margin" not in best["settings"]
    assert load_config(config.with_name("c_tuned.py")).margin == 0.7
    with pytest.raises(UserError, match="had another config"):
        tune(config, ["margin=0.8"], minutes=5, trials=17)


def test_the_budget_ends_a_trial_and_a_diverged_one_does_not_end_the_search(config):
    with pytest.raises(UserError, match="No trial ended in time"):
        tune(config, ["num_epochs=100000000"], minutes=0.005)
    unstable = ["optimizer=sgd", "max_norm=None", "comparator=squared_l2"]
    best = tune(config, unstable, keys=["lr=0.002,1e20"], minutes=5, trials=6)
    assert best["settings"] == {"lr": 0.002} and best["pruned"] > 0


def test_a_search_that_is_stopped_writes_its_best(config, monkeypatch):
    def stop_in_the_second(*arguments):
        if len(trials_of(config)) == 2:
            signal.raise_signal(signal.SIGTERM)
        return train_trial(*arguments)

    monkeypatch.setattr("pbg_rs.tuning.search.train_trial", stop_in_the_second)
    with pytest.raises(SystemExit, match="143"):
        tune(config, minutes=5)
    assert f"{trials_of(config)[0].value:.4f}" in config.with_name("c_tuned.py").read_text()


def test_an_edited_result_is_not_overwritten_and_can_be_tuned_again(config):
    tune(config, minutes=5, trials=1)
    tuned = config.with_name("c_tuned.py")
    tuned.write_text(tuned.read_text().replace("'margin': ", "'margin': 0.01 + "))
    with pytest.raises(UserError, match="not as `pbg-rs tune` wrote it"):
        tune(config, minutes=1)
    again = tune(tuned, keys=["lr"], minutes=5, trials=2)
    assert load_config(type(config)(again["config"])).margin == load_config(tuned).margin


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keys": ["margn"]}, "Did you mean 'margin'"),
        ({"keys": ["lr=2:1"]}, "the lower first"),
        ({"keys": ["lr=fast,slow"]}, "--search lr=fast cannot be applied"),
        ({"keys": ["anneal"]}, "suggests no range"),
        ({"keys": ["checkpoint_path=a,b"]}, "cannot be searched"),
        ({"metric": "loss"}, "must be one of"),
        ({"name": "../up"}, "must be letters"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(options, message, config):
    with pytest.raises(UserError, match=message):
        tune(config, **options, minutes=1)
    assert list(config.parent.iterdir()) == [config]


def test_a_search_of_lr_keeps_the_models_own_relation_lr(graph, tmp_path):
    values = settings(graph, tmp_path / "model", "manifolde_hyperplane")
    config = write_config(tmp_path / "c.py", values)
    tune(config, keys=["lr"], minutes=5, trials=1)
    before, after = load_config(config), load_config(tmp_path / "c_tuned.py")
    assert after.relation_lr == before.relation_lr < before.lr == after.lr


def test_other_settings_get_another_checkpoint(config):
    folders = set()
    for margin in (0.7, 0.8):
        shutil.rmtree(config.parent / "model_tuned_study", ignore_errors=True)
        tune(config, [f"margin={margin}"], minutes=5, trials=1)
        folders.add(load_config(config.with_name("c_tuned.py")).checkpoint_path)
    assert len(folders) == 2


def test_a_draw_that_the_model_refuses_is_named(graph, tmp_path):
    config = write_config(tmp_path / "c.py", settings(graph, tmp_path / "model", "ksr"))
    with pytest.raises(UserError, match=r"drew dimension=2[12]\..*--search KEY=A,B,C"):
        tune(config, keys=["dimension=21,22"], minutes=5, trials=1)


def test_it_refuses_a_valid_split_that_is_trained_on(graph, tmp_path):
    both = [str(graph / "graph" / split) for split in ("train", "valid")]
    config = write_config(tmp_path / "c.py", settings(graph, tmp_path / "model", edge_paths=both))
    with pytest.raises(UserError, match="needs unseen edges"):
        tune(config, minutes=1)


def test_it_needs_a_valid_split(tmp_path):
    import_graph(write_rows(tmp_path / "edges.tsv", clustered_triples()), tmp_path / "run")
    with pytest.raises(UserError, match="Tuning needs a valid split"):
        tune(tmp_path / "run" / "config.py", minutes=1)


def test_the_command_tunes_an_imported_run_that_can_then_be_moved(tmp_path):
    run, moved = make_graph(tmp_path), tmp_path / "moved"
    arguments = "--trials", 2, "--json", "-p", "dimension=20", "num_epochs=4"
    result = command("pbg-rs", "tune", run / "config.py", *arguments)
    assert json.loads(result.stdout)["trials"] == 2, result.stderr
    shutil.move(run, moved)
    train_config_file(moved / "config_tuned.py")
    (checkpoint,) = moved.glob("model_tuned_??????")
    assert pbg_rs.load(checkpoint).evaluate()["protocol"]["checkpoint_version"] == 4

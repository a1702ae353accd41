import json
import subprocess
import sys

import pytest
from ingest.imported import EDGES, Imported, random_edges, snapshot, table, text

from pbg_rs.errors import UserError

MORE = [*EDGES, ("nan", "knows", "007")]


def pretend_to_train(run, **overrides):
    (run.folder / "model").mkdir()
    (run.folder / "model" / "checkpoint_version.txt").write_text("1\n")
    (run.folder / "model" / "config.json").write_text(json.dumps(run.config | overrides))


def train_elsewhere(run):
    pretend_to_train(run)
    (run.folder / "model").rename(run.folder / "model_tuned")


def edit_config(run):
    with (run.folder / "config.py").open("a") as file:
        file.write("# mine\n")


class TestImportingAgain:
    def test_changed_input_replaces_an_untouched_import(self, imported):
        run = imported(text(MORE), imported(text(EDGES)).folder)
        assert (run.summary["status"], run.edges()) == ("replaced", sorted(MORE))

    @pytest.mark.parametrize("work", [pretend_to_train, train_elsewhere, edit_config])
    def test_work_is_lost_only_on_request(self, imported, work):
        run = imported(text(EDGES))
        work(run)
        before = snapshot(run.folder)
        assert imported(text(EDGES, ","), run.folder).summary["status"] == "unchanged"
        with pytest.raises(UserError, match="--overwrite"):
            imported(text(MORE), run.folder)
        with pytest.raises(UserError, match="--overwrite"):  # before the bad row is read
            imported(text(EDGES) + "bad\n", run.folder, seed=9)
        with pytest.raises(UserError, match="expected 3 fields"):
            imported(text(MORE) + "bad\n", run.folder, overwrite=True)
        assert snapshot(run.folder) == before
        assert imported(text(MORE), run.folder, overwrite=True).edges() == sorted(MORE)
        assert not (run.folder / "model").exists()

    def test_other_files_are_never_replaced(self, imported, save, tmp_path):
        with pytest.raises(UserError, match="did not write it"):
            imported(text(EDGES), save("mine", "project/config.py").parent, overwrite=True)
        imported(text(EDGES), tmp_path, overwrite=True)
        assert (tmp_path / "edges.txt").read_text() == text(EDGES)


def test_the_config_follows_its_folder(imported, tmp_path):
    run = imported(text(EDGES), model="transe", seed=3)
    config = Imported(run.folder.rename(tmp_path / "it's moved"), run.summary).config
    assert config["edge_paths"] == [str(tmp_path / "it's moved" / "graph" / "train")]
    assert (config["relations"][0]["operator"], config["seed"]) == ("transe", 3)


@pytest.mark.parametrize(
    "option",
    [
        {"model": "tranh"},
        {"partitions": 0},
        {"seed": -1},
        {"valid_fraction": float("nan")},
        {"memory": "lots"},
        {"encoding": "hex"},
        {"separator": ""},
        {"columns": [1, 1, 2]},
        {"extend": "nowhere"},
    ],
)
def test_a_bad_option_is_named(imported, option):
    with pytest.raises(UserError, match="--" + next(iter(option)).replace("_", "-")):
        imported(text(EDGES), **option)


class TestGrowth:
    @pytest.mark.parametrize("type_prefix", [None, ":"])
    def test_old_names_keep_their_ids(self, imported, type_prefix):
        first = [(f"b:{h}", r, f"b:{t}") for h, r, t in random_edges(100, 30)]
        first += [("b:e1", "r1", "c:only")]
        added = [(f"a:{h}", "a new one", f"b:{t}") for h, _, t in random_edges(100, 50)]
        held = table([("b:e1", "r1", "b:e2", 1), ("b:e2", "r1", "b:e1", -1)], "abcd")
        old = imported(table(first), valid=held, partitions=3, type_prefix=type_prefix)
        before = snapshot(old.folder)
        new = imported(table(added + first[:2]), extend=old.folder, seed=5, type_prefix=type_prefix)

        assert new.edges() == sorted({*first, *added})
        for split in ("valid", "valid_false"):
            assert new.edges(split) == old.edges(split)
        assert new.graph.relations[: len(old.graph.relations)] == old.graph.relations
        for partition in old.graph.partitions:
            names = old.graph.names(*partition)
            assert new.graph.names(*partition)[: len(names)] == names
        assert snapshot(old.folder) == before
        assert "init_path" not in new.config

    def test_training_starts_from_the_old_model_as_it_was_trained(self, imported):
        old = imported(table(EDGES), model="transe")
        pretend_to_train(old, dimension=12)
        config = imported(table(MORE), extend=old.folder).config
        assert config["init_path"] == str(old.folder / "model")
        assert (config["dimension"], config["relations"][0]["operator"]) == (12, "transe")

    def test_edges_that_the_old_model_has_seen_are_never_held_out(self, imported):
        old = imported(table(random_edges(300, 20)))
        pretend_to_train(old)
        with pytest.raises(UserError, match="has trained on the old edges"):
            imported(table(MORE), extend=old.folder, test_fraction=0.1)

    def test_refusals(self, imported):
        old = imported(table(EDGES)).folder
        with pytest.raises(UserError, match="new one"):
            imported(table(MORE), old, extend=old, overwrite=True)
        with pytest.raises(UserError, match="keeps the old"):
            imported(table(MORE), extend=old, partitions=2)
        with pytest.raises(UserError, match="no entity types"):
            imported("a:1\tr\ta:2\n", extend=old, type_prefix=":")


def test_the_command_takes_several_files_and_needs_no_torch(save, tmp_path):
    files = [save(text([edge]), f"{number}.tsv") for number, edge in enumerate(EDGES)]
    program = "import sys; sys.modules['torch'] = None; from pbg_rs.cli import main; main()"
    command = [sys.executable, "-c", program, "import", "--out", tmp_path / "run", "--train"]
    done = subprocess.run([*command, *files[:3], "--test", files[3], "--json"], capture_output=True)
    assert json.loads(done.stdout)["edges"] == {"train": 3, "test": 1}, done.stderr

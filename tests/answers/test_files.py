"""Files of triples, queries and labels, as they meet a graph's names."""

import json

import pytest
from answers.fabricated import random_world, typed_world
from typer.testing import CliRunner

import pbg_rs
from pbg_rs import UserError
from pbg_rs.cli import app

NAMES = ["Café", "# of cells", "a,b", "Noël", "Noe\u0308l", "ệ", "e\u0323\u0302", *"012345"]


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    relations = [(name, "all", "all") for name in ("0", "2")]
    world = random_world(names={"all": NAMES}, relations=relations)
    return world.write(tmp_path_factory.mktemp("run"))


@pytest.fixture(scope="module")
def model(checkpoint):
    return pbg_rs.load(checkpoint)


@pytest.fixture
def save(tmp_path):
    def save(content, name="rows"):
        (tmp_path / name).write_text(content, encoding="utf-8")
        return tmp_path / name

    return save


def test_types_in_a_file_decide_among_namesakes(tmp_path, save):
    typed = pbg_rs.load(typed_world().write(tmp_path / "typed"))
    header = "head,relation,tail,head_type,tail_type\n"
    scored = typed.score(save(f"{header}7,treats,illness1,gene,illness\n7,treats,7,drug,gene\n"))
    assert scored == typed.score([("gene:7", "treats", "illness1"), ("drug:7", "treats", "gene:7")])
    [row] = typed.predict_file(save(f"{header}7,treats,?,gene,\n"))
    assert (row["head"], row["answers"]) == ("7", typed.predict("gene:7", "treats"))
    with pytest.raises(UserError, match="rows:2: The graph has no entity 'drug:gene1'"):
        typed.score(save(f"{header}gene1,treats,illness1,drug,illness\n"))


def test_an_edge_list_is_scored_by_a_graph_of_one_relation(tmp_path, save):
    world = random_world(relations=[("edge", "all", "all")])
    single = pbg_rs.load(world.write(tmp_path / "single"))
    expected = single.score([("e1", "edge", "e2")])
    assert single.score(save("user_id,item_id,weight\ne1,e2,3\n")) == expected
    assert single.with_reading(columns=[2, 1]).score(save("e2 e1\n")) == expected


def test_a_name_that_looks_like_a_comment_is_scored(model, save):
    scored = model.score(save("# of cells\t0\t1\n1\t0\t2\n# 1\t0\t3\n# a note\n"))
    assert [row["head"] for row in scored] == ["# of cells", "1"]


def test_a_name_is_found_in_another_unicode_form_if_only_one_fits(model):
    assert model.similar("Cafe\u0301") == model.similar("Café")
    assert model.similar("Noe\u0308l") != model.similar("Noël")
    with pytest.raises(UserError, match="can mean several"):
        model.similar("e\u0302\u0323")


def test_heads_and_tails_ask_for_relations(model, save):
    [row] = model.predict_file(save("head,tail\n1,2\n"), include_known=True)
    assert row["answers"] == model.predict("1", None, "2", include_known=True) != []


@pytest.mark.parametrize("content", ["a,b\n", '"a,b"\n', 'name,note\n"a,b",x\n'])
def test_a_list_of_names_has_one_column(model, save, content):
    assert [row["entity"] for row in model.similar_file(save(content))] == ["a,b"]


class TestLabels:
    def labels_of(self, model):
        [row] = model.score([("1", "0", "2")])
        return [row[f"{role}_label"] for role in ("head", "relation", "tail")]

    def test_numbered_entities_and_relations_keep_their_own(self, model, save):
        entities = save("".join(f"{n}\tthing {n}\n" for n in range(6)), "entities")
        relations = save("0\tlikes\n1\tknows\n2\towns\n", "relations")
        for files in ([entities, relations], [relations, entities]):
            assert self.labels_of(model.with_labels(*files)) == ["thing 1", "likes", "thing 2"]
        assert self.labels_of(model.with_labels(entities)) == ["thing 1", "0", "thing 2"]

    @pytest.mark.parametrize("content", ["id,label\n1,one\n2,\n3,x\n", "1\tone\tuno\n2\n3\tx\n"])
    def test_a_name_has_any_number(self, model, save, content):
        assert self.labels_of(model.with_labels(save(content))) == ["one", "0", "2"]

    def test_numbered_users_and_films_keep_their_own(self, tmp_path, save):
        names = {"user": [*"012"], "film": [*"012345"]}
        model = pbg_rs.load(random_world("transh", names, [("0", "user", "film")]).write(tmp_path))
        rows = [f"{n},Film {n}\n" for n in range(6)]
        for labelled in (
            model.with_labels(save("".join(rows), "all")),
            model.with_labels(save("".join(["filmId,title\n", *rows[:3]]), "some")),
            model.with_labels({1: "Film 1", 2: "Film 2"}, entity_type="film"),
        ):
            assert self.labels_of(labelled) == ["1", "0", "Film 2"]
            assert labelled.similar("film 1")[0]["type"] == "film"

    def test_every_alias_serves_in_queries(self, model, save):
        labelled = model.with_labels(save("1\tone\tuno\n"))
        assert labelled.similar("uno") == labelled.similar("1")

    def test_reversed_columns_are_refused_and_the_advice_works(self, checkpoint, save):
        files = [save("1\t0\t2\n"), "--labels", save("one\t1\nthree\t3\n", "labels")]
        command = [*map(str, ["score", checkpoint, "--json", *files])]
        with pytest.raises(UserError, match=r"no row names an entity.*--columns 2,1"):
            CliRunner().invoke(app, command, catch_exceptions=False)
        [row] = json.loads(CliRunner().invoke(app, [*command, "--columns", "2,1"]).stdout)
        assert row["head_label"] == "one"


def test_a_flag_for_files_needs_a_file(checkpoint):
    result = CliRunner().invoke(app, ["similar", str(checkpoint), "1", "--no-header"])
    assert "says how to read a file" in str(result.exception)

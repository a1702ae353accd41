"""The settings that an import chooses."""

import json

import pytest
from support import LEARNED, clustered_triples, hits_at_10, make_graph, train

from pbg_rs.config.parsing import load_config, read_config
from pbg_rs.ingest import import_graph
from pbg_rs.models import recipes
from pbg_rs.storage.graph import Graph
from pbg_rs.storage.traits import Traits


def traits_of(folder, rows, **options):
    import_graph(rows, folder, columns=[1, 2, 3], **options)
    layout = json.loads((folder / "graph" / "graph.json").read_text())["layout"]
    graph, edges = Graph(folder / "graph", layout), folder / "graph" / "train"
    return Traits.of(graph, edges, graph.edge_count(edges))


def test_echo_is_the_share_of_edges_whose_ends_another_joins(tmp_path):
    rows = [("a", "r", "b"), ("b", "s", "a"), ("c", "r", "d"), ("c", "s", "d"), ("a", "r", "c")]
    assert traits_of(tmp_path / "plain", rows) == Traits(4, 5, 0.8, True)
    typed = [(f"x:{i}", "r", f"y:{j}") for i in range(5) for j in range(5)]
    assert traits_of(tmp_path / "typed", typed, type_prefix=":").echo == 0


@pytest.mark.parametrize("model", recipes.model_names())
def test_every_models_config_is_accepted_for_a_typed_graph_and_any_dimension(tmp_path, model):
    triples = [(f"a::{h}", r, f"b::{t}") for h, r, t in clustered_triples()]
    triples += [(f"b::e{i}", "in", f"c::{i % 3}") for i in range(120)]
    config = make_graph(tmp_path, triples, type_prefix="::", model=model) / "config.py"
    small, large = (load_config(config, [f"dimension={size}"]) for size in (20, 80))
    assert small.relations[0].operator == recipes.operator_of(model)
    if model.startswith("trans"):
        assert small.softmax_scale == pytest.approx(2 * large.softmax_scale, rel=0.01)
        assert large.limit == pytest.approx(2 * small.limit, rel=0.01)


def test_complex_learns_on_its_recipe(tmp_path):
    values = read_config(make_graph(tmp_path, model="complex") / "config.py")
    assert hits_at_10(train(values | {"dimension": 20, "batch_size": 50})) > LEARNED


def test_a_larger_graph_gets_fewer_epochs_and_one_that_echoes_less_restraint():
    small, large, echoing = (
        recipes.recipe("complex", Traits(20_000, edges, echo, True))
        for edges, echo in ((10**5, 0.2), (10**7, 0.2), (10**5, 0.9))
    )
    assert large["num_epochs"] < small["num_epochs"]
    assert echoing["regularization_coef"] < small["regularization_coef"] / 5

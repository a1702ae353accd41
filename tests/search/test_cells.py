import numpy as np
import pytest
from answers.fabricated import random_world

from pbg_rs.inference.trained import Trained
from pbg_rs.search.cells import write_cells
from pbg_rs.search.searcher import Router

NAMES = [f"e{i}" for i in range(2000)]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return Trained(random_world("transe", {"all": NAMES}).write(tmp_path_factory.mktemp("run"), 3))


@pytest.fixture(scope="module")
def cells(trained, tmp_path_factory):
    """Half of the entities are in one cluster, and one is alone."""
    clusters = np.r_[np.zeros(1000, int), np.arange(999) % 18 + 1, 19]
    folder = tmp_path_factory.mktemp("cells")
    return write_cells(folder / "cells.npz", folder / "vectors", trained, "all", clusters)


def test_each_entity_is_in_one_cell_with_its_vector(trained, cells):
    assert sorted(cells.members) == list(range(len(NAMES)))
    np.testing.assert_array_equal(cells.vectors, trained.vectors("all", cells.members))
    assert cells.sizes.min() > 0 and cells.sizes.max() < 200


@pytest.mark.parametrize("optimism", [0, 0.5])
def test_a_budget_buys_the_cells_that_lie_within_it(trained, cells, optimism):
    """The search finds them by bisection, and the build counts on their depths."""
    scorer, budgets = trained.scorer(0, 1), np.r_[1, np.arange(7, 2100, 41), 1999, 2000]
    queries = scorer.queries(trained.vectors("all", np.arange(len(budgets))))
    router = Router(scorer, cells, optimism)
    for query, chosen in enumerate(router.choose(queries, budgets)):
        depths = router.depths(queries.take([query]))
        np.testing.assert_array_equal(chosen, depths < budgets[query])
        assert cells.sizes[chosen].sum() >= min(budgets[query], len(NAMES))

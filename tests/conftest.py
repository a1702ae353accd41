import pytest
from support import make_graph

from pbg_rs.collector import relax_collector

relax_collector()  # as the commands do


def pytest_collection_modifyitems(items):
    """Ranks come last, because each would compile the kernels that other tests have not."""
    items.sort(key=lambda item: item.path.name == "test_cluster.py")


@pytest.fixture(scope="session")
def graph(tmp_path_factory):
    """An imported graph of clusters, in one partition. Tests must not change it."""
    return make_graph(tmp_path_factory.mktemp("graph"))


@pytest.fixture(scope="session")
def partitioned_graph(tmp_path_factory):
    """The same graph in four partitions."""
    return make_graph(tmp_path_factory.mktemp("partitioned_graph"), partitions=4)

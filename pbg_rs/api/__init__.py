"""What `pbg_rs.load` returns: the commands' verbs on one object, from a file for each group."""

from pbg_rs.api.answering import Answering
from pbg_rs.api.explaining import Explaining
from pbg_rs.api.growing import Growing
from pbg_rs.api.judging import Judging


class Embeddings(Answering, Judging, Explaining, Growing):
    """A trained checkpoint. It keeps the version and the graph that it opened."""

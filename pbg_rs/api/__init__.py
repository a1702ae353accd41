"""What `pbg_rs.load` returns: the commands' verbs on one object, from a file for each group."""

from pbg_rs.api.answering import Answering
from pbg_rs.api.contents import Contents
from pbg_rs.api.explaining import Explaining
from pbg_rs.api.growing import Growing
from pbg_rs.api.judging import Judging
from pbg_rs.api.scoring import Scoring


class Embeddings(Contents, Answering, Scoring, Judging, Explaining, Growing):
    """A trained model, from a checkpoint or an export.

    It keeps the version and the graph that it opened, whatever happens to their files.
    """

"""The search that a vector store can run, where a model's score is none of the stores' metrics."""

import bisect
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pbg_rs.inference.blocks import Group, scan_groups
from pbg_rs.inference.names import Names
from pbg_rs.inference.predict import Predictor
from pbg_rs.inference.scorer import MetricScorer
from pbg_rs.inference.top import Found, TopK
from pbg_rs.inference.trained import Trained
from pbg_rs.inference.trial import Trial, count_degrees
from pbg_rs.models.metrics import METRICS
from pbg_rs.storage.edges import Edges

# A store finds the smallest dot products by negating the query.
STORE_SEARCHES = (
    ("squared_l2", "smallest"),
    ("l1", "smallest"),
    ("dot", "largest"),
    ("dot", "smallest"),
)
RECALL = 0.95
MOST_FETCHED = 1000  # as many as pgvector's HNSW returns


def best_store_search(trained: Trained, names: Names, relation: int, side: int) -> dict[str, Any]:
    """The one that must fetch the fewest candidates, for rescoring to find the best k."""
    has_edges = all(map(trained.graph.has_edges_in, trained.checkpoint.edge_folders.values()))
    predictor = Predictor(trained, names, exclude=None if has_edges else "none")
    trial = Trial(predictor, relation, side, count_degrees(trained, relation))

    def measured(metric: str, best: str) -> dict[str, Any]:
        store = replace(predictor, k=MOST_FETCHED, search=partial(_search, metric, best))
        places = trial.places_in(trial.answered_by(store).best())
        counts = range(predictor.k, MOST_FETCHED, 10)

        def is_enough(count: int) -> bool:
            return trial.recall(places < count).assured >= RECALL

        fetch = [*counts, MOST_FETCHED][bisect.bisect(counts, False, key=is_enough)]
        recall = trial.recall(places < fetch).mean
        return {"metric": metric, "best": best, "fetch": fetch, "k": predictor.k, "recall": recall}

    searches = (measured(*search) for search in STORE_SEARCHES)
    return min(searches, key=lambda search: (search["fetch"], -search["recall"]))


def _search(
    metric: str, best: str, trained: Trained, queries: Edges, side: int, top: TopK
) -> Iterable[Found]:
    relation, sign = int(queries.rel[0]), 1 if best == "largest" else -1
    scorer = MetricScorer(trained.scorer(relation, side), METRICS[metric], sign)
    projected = scorer.queries(trained.side_vectors(queries, 1 - side))
    groups = [Group(scorer, np.arange(queries.size), projected)]
    entity_type = trained.graph.relations[relation].types[side]
    return scan_groups(trained, {entity_type: groups}, top.contenders)

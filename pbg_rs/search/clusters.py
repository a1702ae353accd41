"""Entities that lie close together, as k-means groups them."""

import math
from typing import Any

import numpy as np

from pbg_rs.errors import UserError, import_extra
from pbg_rs.inference.trained import Trained
from pbg_rs.storage.checksums import StoredFile

_POINTS_PER_CLUSTER = 40  # to train on; FAISS asks for at least 39
_SMALLEST_MEAN_CLUSTER = 128  # below that, starting on one costs more than scoring it


def find_clusters(trained: Trained, entity_type: str) -> np.ndarray:
    """Each entity's cluster. Partitions are streamed."""
    count = trained.graph.entity_count(entity_type)
    clusters = min(2 * math.isqrt(count), count // _SMALLEST_MEAN_CLUSTER)
    sample = np.random.default_rng(0).choice(count, clusters * _POINTS_PER_CLUSTER, replace=False)
    means = _fit(trained.vectors(entity_type, sample), clusters)
    stream = trained.checkpoint.stream(entity_type)
    return np.concatenate([means.assign(vectors)[1] for _, vectors in stream])


def split_cluster(vectors: np.ndarray, size: float) -> np.ndarray:
    """Each vector's part, for parts of about that size. K-means leaves dense regions in a few
    huge clusters, and those are where most queries go."""
    parts = round(len(vectors) / size)
    return _fit(vectors, parts).assign(vectors)[1] if parts > 1 else np.zeros(len(vectors), int)


def read_version_1(file: StoredFile, count: int) -> np.ndarray:
    """That was a FAISS inverted file, whose lists are clusters too. It has no checksum."""
    faiss, cluster_of = _faiss(), np.full(count, -1)
    damaged = UserError(f"{file.path} is damaged. {file.advice}")
    try:
        index = faiss.deserialize_index(np.frombuffer(file.read_bytes(), np.uint8))
        lists = index.invlists
        for number in filter(lists.list_size, range(index.nlist)):
            cluster_of[faiss.rev_swig_ptr(lists.get_ids(number), lists.list_size(number))] = number
    except RuntimeError, IndexError:
        raise damaged from None
    if cluster_of.min() < 0:
        raise damaged
    return cluster_of


def _fit(vectors: np.ndarray, clusters: int) -> Any:
    points = {"min_points_per_centroid": 1, "max_points_per_centroid": _POINTS_PER_CLUSTER}
    means = _faiss().Kmeans(vectors.shape[1], clusters, niter=10, **points)
    means.train(vectors)
    return means


def _faiss() -> Any:
    return import_extra("faiss", "search")

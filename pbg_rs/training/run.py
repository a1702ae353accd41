"""A config and its data, checked against each other: the facts that every part of a run shares."""

import hashlib
import math
from functools import cached_property
from typing import Any

from pbg_rs.config.checks import refuse_conflicts
from pbg_rs.config.schema import DEFAULTS, Config
from pbg_rs.errors import UserError
from pbg_rs.ingest.datasets import ensure_dataset
from pbg_rs.machine import usable_cores
from pbg_rs.models.relations import RelationModels
from pbg_rs.resources import DEALT, ResourceEstimate
from pbg_rs.storage.checkpoint import committed_version, model_file
from pbg_rs.storage.checkpoint_writer import CheckpointWriter
from pbg_rs.storage.edges import Bucket
from pbg_rs.storage.graph import Graph, local_path
from pbg_rs.storage.stamps import ModelFile
from pbg_rs.training.objective import Objective
from pbg_rs.training.slices import Slices
from pbg_rs.training.steps.base import Rates

# Keys that may differ between ranks, and between a run and its resumption.
_PATH_KEYS = ("entity_path", "edge_paths", "checkpoint_path", "init_path", "init_vectors")
_MACHINE_KEYS = ("workers", "distributed_init_method", "timeout")
_LOCAL_KEYS = (*_PATH_KEYS, *_MACHINE_KEYS, "verbose", "tensorboard")


class Diverged(UserError):
    """A loss or a parameter is no longer finite."""


class Run:
    def __init__(self, config: Config, rank: int = 0) -> None:
        refuse_conflicts(config)  # it may have been built in Python, and not parsed
        if not 0 <= rank < config.num_machines:
            raise UserError(
                f"--rank {rank} does not exist: num_machines is {config.num_machines}, and ranks "
                "count from 0."
            )
        if config.dataset is not None:
            ensure_dataset(config.dataset, local_path(config.entity_path), config.partitions)
        self.config, self.rank, self.values = config, rank, config.to_dict()
        self.folder = local_path(config.checkpoint_path)
        self.graph = Graph(local_path(config.entity_path), self.values)
        self.edge_folders = [local_path(path) for path in config.edge_paths]
        self.workers: int = config.workers or usable_cores()
        self._bucket_sizes = list(map(self._sizes, self.graph.buckets))
        self.edges_per_epoch = sum(map(sum, self._bucket_sizes))
        self._check_data()
        self.layout = RelationModels(self.values, len(self.graph.relations))
        self.model, self.objective = self.layout.models[0], Objective(self.values, self.layout)

        largest = max(map(max, self._bucket_sizes))
        self.chunks: int = config.num_edge_chunks or math.ceil(largest / config.max_edges_per_chunk)
        # A pass is one chunk of every bucket of one edge path. Checkpoint versions count passes.
        self.passes_per_epoch = self.chunks * len(self.edge_folders)
        self.last_version: int = config.num_epochs * self.passes_per_epoch

    def _sizes(self, bucket: Bucket) -> list[int]:
        return [self.graph.bucket_size(folder, bucket) for folder in self.edge_folders]

    def _check_data(self) -> None:
        graph = self.graph
        if self.edges_per_epoch == 0:
            raise UserError(
                f"There are no edges to train on in {', '.join(self.config.edge_paths)}."
            )
        for folder in self.edge_folders:
            graph.require_own(folder)
        graph.require_declared_relations()
        if max(map(graph.entity_count, graph.counts)) >= 2**32:
            raise UserError("A type may have at most 2³² entities. Split it into several types.")

    def rates(self, version: int = 0) -> Rates:
        """For the pass that follows a version."""
        config, passes = self.config, self.config.anneal * self.last_version
        share = min(1, (self.last_version - version) / passes) if passes else 1
        relation_lr = config.lr if config.relation_lr is None else config.relation_lr
        return Rates(share * config.lr, share * relation_lr)

    @cached_property
    def resources(self) -> ResourceEstimate:
        version, sizes = committed_version(self.folder), list(map(sum, self._bucket_sizes))
        earlier = version and ModelFile(model_file(self.folder, version)).attributes.get(DEALT)
        return ResourceEstimate(self.values, self.graph, sizes, int(earlier or 0))

    @cached_property
    def slices(self) -> Slices:
        return Slices(self.graph, self.resources.dealt, self.config.seed)

    @cached_property
    def writer(self) -> CheckpointWriter:
        return CheckpointWriter(self.graph, *self.config.split())

    @property
    def shared_values(self) -> dict[str, Any]:
        return {key: value for key, value in self.values.items() if key not in _LOCAL_KEYS}

    @property
    def settings_digest(self) -> str:
        """It stays the same when a later release adds a key."""
        chosen = {k: v for k, v in self.shared_values.items() if v != DEFAULTS[k]}
        return hashlib.sha256(repr(sorted(chosen.items())).encode()).hexdigest()[:16]

    def ends_epochs(self, version: int, interval: int | None) -> bool:
        """Whether a version ends a multiple of that many epochs."""
        return interval is not None and version % (interval * self.passes_per_epoch) == 0

    def describe_version(self, version: int) -> str:
        epoch, passes = divmod(version, self.passes_per_epoch)
        rest = f" and {passes} of {self.passes_per_epoch} passes" if passes else ""
        return f"epoch {epoch}{rest}"

    def how_to_go_on(self, change: str = "") -> str:
        version = committed_version(self.folder)
        command = f"Run the command again{f' with {change}' if change else ''}"
        if version == 0:
            return f"No checkpoint was written yet. {command} to start over."
        where = self.describe_version(version)
        return f"The checkpoint in {self.folder} is whole, at {where}. {command} to resume."

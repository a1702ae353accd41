"""A config and its data, checked against each other: the facts that every part of a run shares."""

import hashlib
import math
from functools import cached_property
from typing import Any

import attrs
import numpy as np

from pbg_rs.errors import UserError
from pbg_rs.ingest.datasets import ensure_dataset
from pbg_rs.machine import usable_cores
from pbg_rs.models import build_model
from pbg_rs.plugin.refusals import refuse_conflicts
from pbg_rs.plugin.schema import Config
from pbg_rs.storage.checkpoint import committed_version
from pbg_rs.storage.checkpoint_writer import CheckpointWriter
from pbg_rs.storage.edges import Bucket
from pbg_rs.storage.graph import Graph, local_path
from pbg_rs.training.needs import Needs
from pbg_rs.training.settings import RANKING_LOSSES, Settings

# Keys that may differ between ranks, and between a run and its resumption.
_PATH_KEYS = ("entity_path", "edge_paths", "checkpoint_path", "init_path")
_MACHINE_KEYS = ("workers", "distributed_init_method", "timeout")
_LOCAL_KEYS = (*_PATH_KEYS, *_MACHINE_KEYS, "verbose", "tensorboard")


class Run:
    def __init__(self, config: Config, rank: int = 0) -> None:
        refuse_conflicts(config)  # it may have been built in Python, and not parsed
        if not 0 <= rank < config.num_machines:
            raise UserError(
                f"--rank {rank} does not exist: num_machines is {config.num_machines}, and ranks "
                "count from 0."
            )
        if config.dataset is not None:
            partitions = max(entity.num_partitions for entity in config.entities.values())
            ensure_dataset(config.dataset, local_path(config.entity_path), partitions)
        self.config, self.rank, self.values = config, rank, config.to_dict()
        self.model = build_model(config.operator, self.values) if config.operator else None
        self.folder = local_path(config.checkpoint_path)
        self.graph = Graph(local_path(config.entity_path), self.values)
        self.edge_folders = [local_path(path) for path in config.edge_paths]
        self.workers: int = config.workers or usable_cores()
        self.bucket_sizes = {bucket: self._sizes(bucket) for bucket in self.graph.buckets}
        self.edges_per_epoch = sum(map(sum, self.bucket_sizes.values()))
        self._check_data()

        largest = max(map(max, self.bucket_sizes.values()))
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
        if max(max(counts) for counts in graph.counts.values()) >= 2**32:
            raise UserError("A partition may hold at most 2³² entities. Use more partitions.")

    @cached_property
    def settings(self) -> Settings:
        keys = attrs.fields_dict(Settings)
        values: dict[str, Any] = {key: self.values[key] or 0 for key in keys}
        if self.config.relation_lr is None:
            values["relation_lr"] = self.config.lr
        return Settings(**values)

    def settings_for(self, version: int) -> Settings:
        """For the pass that follows a version."""
        settings, passes = self.settings, self.config.anneal * self.last_version
        share = min(1, (self.last_version - version) / passes) if passes else 1
        return attrs.evolve(
            settings, lr=share * settings.lr, relation_lr=share * settings.relation_lr
        )

    @cached_property
    def relation_weights(self) -> np.ndarray:
        weights = np.array([relation.weight for relation in self.config.relations], np.float32)
        return np.resize(weights, len(self.graph.relations))

    @cached_property
    def needs(self) -> Needs:
        return Needs(self.values, self.graph, list(map(sum, self.bucket_sizes.values())))

    @property
    def autograd_reason(self) -> str | None:
        """Why the fused kernels cannot run; None if they can."""
        config = self.config
        if self.model is None:
            return "the operators are PBG's own"
        if self.model.fused is None:
            return f"{self.model.name} has no fused kernel"
        if config.num_negatives == 0:
            return "the negatives are PBG's shared ones; num_negatives is far faster"
        if config.loss_fn not in RANKING_LOSSES:
            return f"the {config.loss_fn} loss has no fused kernel"
        return None if config.fused else "fused is false"

    @cached_property
    def writer(self) -> CheckpointWriter:
        return CheckpointWriter(self.graph, self.values, {})

    @property
    def shared_values(self) -> dict[str, Any]:
        return {key: value for key, value in self.values.items() if key not in _LOCAL_KEYS}

    @property
    def settings_digest(self) -> str:
        return _digest(repr(self.shared_values).encode())

    def describe_version(self, version: int) -> str:
        epoch, passes = divmod(version, self.passes_per_epoch)
        return f"epoch {epoch}" + (
            f" and {passes} of {self.passes_per_epoch} passes" if passes else ""
        )

    def how_to_go_on(self, change: str = "") -> str:
        version = committed_version(self.folder)
        command = f"Run the command again{f' with {change}' if change else ''}"
        if version == 0:
            return f"No checkpoint was written yet. {command} to start over."
        where = self.describe_version(version)
        return f"The checkpoint in {self.folder} is whole, at {where}. {command} to resume."


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]

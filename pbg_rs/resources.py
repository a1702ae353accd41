"""The memory and disk that a run needs on each machine."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pbg_rs.errors import UserError
from pbg_rs.machine import format_bytes, free_disk, usable_cores, usable_memory
from pbg_rs.models.relations import RelationModels
from pbg_rs.storage.graph import MAX_PARTITIONS, Graph

PROCESS_BYTES = 500 * 10**6  # Python, torch and Numba
SERVER_BYTES = 250 * 10**6
_BYTES_PER_EDGE = 48  # as read, and grouped by relation
_BYTES_PER_KNOWN_EDGE = 8
_BYTES_TO_COUNT_DEGREES = 48  # for each edge
_IN_MEMORY_UP_TO = 256 * 10**6
_EDGES_KEPT_UP_TO = 5 * 10**6


def vector_bytes(entities: int, dimension: int) -> int:
    """With a float of optimiser state for each."""
    return 4 * (dimension + 1) * entities


def training_memory(
    whole: int, partitioned: int, partitions: int, bucket: float, chunk: float, machines: int = 1
) -> float:
    """What a trainer holds of a graph. `whole` and `partitioned` are bytes of parameters, and
    `bucket` and `chunk` are the edges of the largest."""
    is_small = machines == 1 and partitioned <= _IN_MEMORY_UP_TO
    vectors = whole + (partitioned if is_small else 2 * partitioned / partitions)
    return PROCESS_BYTES + vectors + _BYTES_PER_EDGE * chunk + _BYTES_PER_KNOWN_EDGE * bucket


class ResourceEstimate:
    """`bucket_sizes` has the edges of each bucket, over all edge paths."""

    def __init__(self, config: Mapping[str, Any], graph: Graph, bucket_sizes: list[int]) -> None:
        self._config, self._largest_bucket = config, max(bucket_sizes)
        self._edges = sum(bucket_sizes)
        self._sizes = [
            (len(counts), vector_bytes(sum(counts), config["dimension"]))
            for counts in graph.counts.values()
        ]
        self.partitions = max(partitions for partitions, _ in self._sizes)
        self._partitioned = sum(size for partitions, size in self._sizes if partitions > 1)
        self._relations = 8 * math.prod(RelationModels(config, len(graph.relations)).table_shape)
        self._largest_partition = max(max(counts) for counts in graph.counts.values())
        self.checkpoint = sum(size for _, size in self._sizes) + self._relations

    @property
    def is_mapped(self) -> bool:
        """Whether partitions wait in a scratch file, and not in memory."""
        return self._config["num_machines"] == 1 and self._partitioned > _IN_MEMORY_UP_TO

    @property
    def keeps_edges(self) -> bool:
        """Whether buckets stay prepared from one epoch to the next."""
        is_one_chunk = self._edges == self._largest_bucket <= self._config["max_edges_per_chunk"]
        is_one_chunk &= (self._config.get("num_edge_chunks") or 1) == 1
        return is_one_chunk or self._edges <= _EDGES_KEPT_UP_TO

    @property
    def disk(self) -> int:
        """The last checkpoint stays until the next is whole."""
        versions = (
            3 if self._config.get("validate_every") and self._config["num_machines"] > 1 else 2
        )
        interval = self._config.get("checkpoint_preservation_interval")
        versions += self._config["num_epochs"] // interval if interval else 0
        return versions * self.checkpoint + self.is_mapped * self._partitioned

    @property
    def memory(self) -> int:
        whole = sum(size for partitions, size in self._sizes if partitions == 1)
        return self._memory(whole, self._partitioned, self.partitions)

    def partitions_that_fit(self, memory: int) -> int | None:
        entities = sum(size for _, size in self._sizes)
        counts = (2**power for power in range(2, MAX_PARTITIONS.bit_length()))
        return next((n for n in counts if self._memory(0, entities, n) <= memory), None)

    @property
    def _batch_bytes(self) -> int:
        """Of every worker's projections, gradients and scores."""
        config, size = self._config, min(self._config["batch_size"], self._largest_bucket)
        negatives = (
            config.get("num_negatives") or config["num_batch_negs"] + config["num_uniform_negs"]
        )
        if any(relation.get("all_negs") for relation in config["relations"]):
            negatives = self._largest_partition
        floats = size * negatives + 2 * (4 * size + negatives) * (config["dimension"] + 32)
        return 4 * floats * (config["workers"] or usable_cores())

    def _memory(self, whole: int, partitioned: int, partitions: int) -> int:
        config, machines = self._config, self._config["num_machines"]
        bucket = self._largest_bucket * (self.partitions / partitions) ** 2
        chunk = min(bucket / (config.get("num_edge_chunks") or 1), config["max_edges_per_chunk"])
        shared = whole + 2 * self._relations
        need = training_memory(shared, partitioned, partitions, bucket, chunk, machines)
        need += self._batch_bytes
        if config.get("frequent_negatives") or config.get("observed_negatives"):
            need += _BYTES_TO_COUNT_DEGREES * chunk
        if machines > 1:
            need += 3 * SERVER_BYTES + shared * (1 + 1 / machines)
            if config["num_partition_servers"] == -1:
                need += partitioned / partitions * math.ceil(partitions / machines)
        return int(need)

    def require_room(self, folder: Path) -> None:
        """Refuse now what would otherwise be killed hours in."""
        free = usable_memory()
        if self.memory > free:
            partitions = self.partitions_that_fit(free)
            advice = f"Import the graph with --partitions {partitions}, or lower the dimension."
            if partitions is None:
                advice = "No partition count fits: lower the dimension"
                is_serving = self._config["num_machines"] > 1
                advice += ", or set num_partition_servers=0." if is_serving else "."
            if self._batch_bytes > free:
                advice = "Lower the dimension, batch_size or the number of negatives."
            raise UserError(
                f"Training needs about {format_bytes(self.memory)} of memory, and "
                f"{format_bytes(free)} is free. {advice}"
            )
        stored = sum(path.stat().st_size for path in folder.glob("*.h5"))
        free = free_disk(folder)
        if self.disk - stored > free:
            raise UserError(
                f"Training needs about {format_bytes(self.disk - stored)} of disk at {folder}, and "
                f"{format_bytes(free)} is free. Make room, or choose another checkpoint_path."
            )

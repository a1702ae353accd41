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
_BYTES_PER_EDGE = 40  # as read, and sorted or grouped
_BYTES_PER_SORTED_EDGE = 16
_BYTES_PER_KNOWN_EDGE = 16
_BYTES_TO_COUNT_DEGREES = 48  # for each edge
_IN_MEMORY_UP_TO = 256 * 10**6
_TAKEN_UNASKED = 2.5 * 10**9


def vector_bytes(entities: int, dimension: int) -> int:
    """With a float of optimiser state for each."""
    return 4 * (dimension + 1) * entities


def training_memory(
    whole: int, partitioned: int, partitions: int, bucket: float, chunk: float
) -> float:
    """What a trainer holds of a graph. `whole` and `partitioned` are bytes of parameters, and
    `bucket` and `chunk` are the edges of the largest."""
    vectors = whole + partitioned * min(2 / partitions, 1)
    return PROCESS_BYTES + vectors + _BYTES_PER_EDGE * chunk + _BYTES_PER_KNOWN_EDGE * bucket


class ResourceEstimate:
    """`bucket_sizes` has the edges of each stored bucket, over all edge paths. `earlier` is how
    many partitions a run that is resumed was dealt."""

    def __init__(
        self, config: Mapping[str, Any], graph: Graph, bucket_sizes: list[int], earlier: int = 0
    ) -> None:
        self._config, self._largest_bucket = config, max(bucket_sizes)
        self._edges, self._cut_sides = sum(bucket_sizes), sum(map(bool, graph.buckets[-1])) or 2
        self._sizes = [
            (len(counts), vector_bytes(sum(counts), config["dimension"]))
            for counts in graph.counts.values()
        ]
        self.partitions = max(partitions for partitions, _ in self._sizes)
        self._partitioned = sum(size for partitions, size in self._sizes if partitions > 1)
        self._relations = 8 * math.prod(RelationModels(config, len(graph.relations)).table_shape)
        self._largest_type = max(map(graph.entity_count, graph.counts))
        self.checkpoint = sum(size for _, size in self._sizes) + self._relations
        self._whole = self.checkpoint - self._relations - self._partitioned
        self.dealt: int = config.get("dealt_partitions") or self._choose_dealt(earlier)

    def _choose_dealt(self, earlier: int) -> int:
        """Fewer partitions mean fewer swaps and fuller batches.

        A swap is free while the system's cache holds every partition. Otherwise it crosses a disk
        or a network, and is worth half the memory.
        """
        machines, free = self._config["num_machines"], usable_memory()
        fewest = 1 if machines == 1 else machines * self._cut_sides
        choices = range(fewest, MAX_PARTITIONS + 1 if self.partitions > 1 else 2)
        if earlier in choices and self._memory_if_dealt(earlier) <= free:
            return earlier
        is_cached = machines == 1 and self._partitioned < 0.7 * free
        room = min(_TAKEN_UNASKED, 0.7 * free) if is_cached else 0.5 * free
        most_edges = self._config["max_edges_per_chunk"]
        for count in choices:
            # Beyond the stored partitions, only a lack of memory calls for more.
            if self._memory_if_dealt(count) <= (free if count >= self.partitions else room) and (
                count >= self.partitions or self._chunk(count) <= most_edges
            ):
                return count
        return max(fewest, self.partitions)

    @property
    def is_mapped(self) -> bool:
        """Whether partitions wait in a scratch file, and not in memory."""
        is_alone = self._config["num_machines"] == 1
        return is_alone and self.dealt > 2 and self._partitioned > _IN_MEMORY_UP_TO

    @property
    def disk(self) -> int:
        """The last checkpoint stays until the next is whole."""
        config, interval = self._config, self._config.get("checkpoint_preservation_interval")
        versions = 2 + (config["num_epochs"] // interval if interval else 0)
        waits_on_disk = self.is_mapped or config["num_partition_servers"] == 0
        scratch = _BYTES_PER_SORTED_EDGE * self._edges + waits_on_disk * self._partitioned
        return versions * self.checkpoint + scratch

    @property
    def memory(self) -> int:
        return self._memory_if_dealt(self.dealt)

    def partitions_that_fit(self, memory: int) -> int | None:
        entities = sum(size for _, size in self._sizes)
        counts = (2**power for power in range(2, MAX_PARTITIONS.bit_length()))
        return next((n for n in counts if self._memory(0, entities, n) <= memory), None)

    def _batch_bytes(self, partitions: int) -> int:
        """Of every worker's projections, gradients and scores."""
        config, size = self._config, min(self._config["batch_size"], int(self._bucket(partitions)))
        negatives = (
            config.get("num_negatives") or config["num_batch_negs"] + config["num_uniform_negs"]
        )
        if any(relation.get("all_negs") for relation in config["relations"]):
            negatives = self._largest_type // (1 if self._whole else partitions)
        floats = size * negatives + 2 * (4 * size + negatives) * (config["dimension"] + 32)
        return 4 * floats * (config["workers"] or usable_cores())

    def _bucket(self, partitions: int) -> float:
        """The edges between the largest one's slices. It trains about half of them."""
        scale = (self._cut_sides * self.partitions / partitions) ** self._cut_sides
        return min(self._largest_bucket * scale, self._edges)

    def _chunk(self, partitions: int) -> float:
        config = self._config
        by_size = math.ceil(self._largest_bucket / config["max_edges_per_chunk"])
        edges = max(self._bucket(partitions), self._largest_bucket)  # stored ones are read whole
        return edges / (config.get("num_edge_chunks") or by_size or 1)

    def _memory_if_dealt(self, dealt: int) -> int:
        return self._memory(self._whole, self._partitioned, dealt)

    def _memory(self, whole: int, partitioned: int, partitions: int) -> int:
        config, machines = self._config, self._config["num_machines"]
        bucket, chunk = self._bucket(partitions), self._chunk(partitions)
        shared = whole + 2 * self._relations
        need = training_memory(shared, partitioned, partitions, bucket, chunk)
        need += self._batch_bytes(partitions)
        if config.get("frequent_negatives") or config.get("observed_negatives"):
            need += _BYTES_TO_COUNT_DEGREES * chunk
        if machines > 1:
            need += 3 * SERVER_BYTES + shared * (1 + 1 / machines)
            if config["num_partition_servers"] == -1:
                need += partitioned / machines
        elif partitioned <= _IN_MEMORY_UP_TO:
            need += partitioned * max(1 - 2 / partitions, 0)
        return int(need)

    def require_room(self, folder: Path) -> None:
        """Refuse now what would otherwise be killed hours in."""
        free = usable_memory()
        if self.memory > free:
            partitions = self.partitions_that_fit(free)
            advice = f"Import the graph with --partitions {partitions}, or lower the dimension."
            if self._config.get("dealt_partitions"):
                advice = "Raise or remove dealt_partitions, or lower the dimension."
            if partitions is None:
                advice = "No partition count fits: lower the dimension"
                is_serving = self._config["num_machines"] > 1
                advice += ", or set num_partition_servers=0." if is_serving else "."
            if self._batch_bytes(self.dealt) > free:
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

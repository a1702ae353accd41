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
_MERGED_UP_TO = 2.5 * 10**9  # bytes; larger buckets train no better

DEALT = "pbg_rs/dealt_partitions"  # an attribute of a checkpoint's files
SCRATCH = ".scratch-"  # starts the name of a folder that ranks share in the checkpoint's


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
        self._config, self._machines = config, config["num_machines"]
        self._edges, self._largest_bucket = sum(bucket_sizes), max(bucket_sizes)
        self._is_one_sided = len(graph.partitioned_sides) == 1
        self._has_all_negs = any(relation.get("all_negs") for relation in config["relations"])
        self._largest_type = max(map(graph.entity_count, graph.counts))
        self.partitions = max(map(len, graph.counts.values()))
        partitioned = sum(sum(counts) for counts in graph.counts.values() if len(counts) > 1)
        self._entities = vector_bytes(graph.entity_total, config["dimension"])
        self._partitioned = vector_bytes(partitioned, config["dimension"])
        self._relations = 8 * math.prod(RelationModels(config, len(graph.relations)).table_shape)
        self.checkpoint, self.free = self._entities + self._relations, usable_memory()
        self.dealt: int = config.get("dealt_partitions") or self._choose_dealt(earlier)

    @property
    def memory(self) -> int:
        return self._memory(self.dealt)

    @property
    def is_mapped(self) -> bool:
        """Whether partitions wait in a scratch file, and not in memory."""
        return self._machines == 1 and self.dealt > 2 and self._partitioned > _IN_MEMORY_UP_TO

    @property
    def disk(self) -> int:
        """The last checkpoint stays until the next is whole."""
        config, interval = self._config, self._config.get("checkpoint_preservation_interval")
        versions = 2 + (config["num_epochs"] // interval if interval else 0)
        waits_on_disk = self.is_mapped or config["num_partition_servers"] == 0
        scratch = _BYTES_PER_SORTED_EDGE * self._edges + waits_on_disk * self._partitioned
        return versions * self.checkpoint + scratch

    def partitions_that_fit(self) -> int | None:
        """For another import."""
        counts = (2**power for power in range(2, MAX_PARTITIONS.bit_length()))
        return next((n for n in counts if self._memory(n, is_reimported=True) <= self.free), None)

    def require_room(self, folder: Path) -> None:
        """Refuse now what would otherwise be killed hours in."""
        if self.memory > self.free:
            raise UserError(
                f"Training needs about {format_bytes(self.memory)} of memory, and "
                f"{format_bytes(self.free)} is free. {self._how_to_fit()}"
            )
        replaced = *folder.glob("*.h5"), *folder.glob(f"{SCRATCH}*/*")
        needed, free = self.disk - sum(path.stat().st_size for path in replaced), free_disk(folder)
        if needed > free:
            raise UserError(
                f"Training needs about {format_bytes(needed)} of disk at {folder}, and "
                f"{format_bytes(free)} is free. Make room, or choose another checkpoint_path."
            )

    def _how_to_fit(self) -> str:
        if self._batch_bytes(self.dealt) > self.free:
            return "Lower the dimension, batch_size or the number of negatives."
        if self.partitions > 1 and (dealt := self._first_that_fits(self.dealt)):
            return f"Set dealt_partitions={dealt}, or lower the dimension."
        if partitions := self.partitions_that_fit():
            return f"Import the graph with --partitions {partitions}, or lower the dimension."
        servers = ", or set num_partition_servers=0" * (self._machines > 1)
        return f"No partition count fits: lower the dimension{servers}."

    def _choose_dealt(self, earlier: int) -> int:
        """The fewest for which there is room: they mean fewer swaps, and more negatives to meet."""
        if self.partitions == 1:
            return 1
        fewest = self._machines * (1 if self._is_one_sided or self._machines == 1 else 2)
        if earlier >= fewest and self._memory(earlier) <= self.free:
            return earlier
        # Swaps are free while the system's cache holds every partition. Otherwise they cross a
        # disk or a network, and are worth more memory.
        is_cached = self._machines == 1 and self._partitioned < self.free / 2
        room = min(self.free / 2, _MERGED_UP_TO if is_cached else math.inf)
        # With all_negs, an edge costs more the larger its partition is.
        for merged in () if self._has_all_negs else range(fewest, self.partitions):
            is_allowed = self._chunk(merged) <= self._config["max_edges_per_chunk"]
            if is_allowed and self._memory(merged) <= room:
                return merged
        unmerged = max(fewest, self.partitions)
        return self._first_that_fits(unmerged) or unmerged

    def _first_that_fits(self, fewest: int) -> int | None:
        counts = range(fewest, MAX_PARTITIONS + 1)
        return next((dealt for dealt in counts if self._memory(dealt) <= 0.9 * self.free), None)

    def _bucket(self, dealt: int) -> float:
        """The edges between the slices of the largest dealt bucket."""
        scale = self.partitions / dealt
        return min(
            self._largest_bucket * (scale if self._is_one_sided else 4 * scale**2), self._edges
        )

    def _chunk(self, dealt: int) -> float:
        by_size = math.ceil(self._largest_bucket / self._config["max_edges_per_chunk"])
        return self._bucket(dealt) / (self._config.get("num_edge_chunks") or by_size or 1)

    def _batch_bytes(self, dealt: int) -> float:
        """Of every worker's projections, gradients and scores."""
        config, size = self._config, min(self._config["batch_size"], self._bucket(dealt))
        negatives = (
            config.get("num_negatives") or config["num_batch_negs"] + config["num_uniform_negs"]
        )
        if self._has_all_negs:
            negatives = self._largest_type * min(2 / dealt, 1)
        floats = size * negatives + 2 * (4 * size + negatives) * (config["dimension"] + 32)
        return 4 * floats * (config["workers"] or usable_cores())

    def _memory(self, dealt: int, is_reimported: bool = False) -> int:
        config, machines = self._config, self._machines
        stored = dealt if is_reimported else self.partitions
        partitioned = self._entities if is_reimported else self._partitioned
        shared = self._entities - partitioned + 2 * self._relations
        # Stored buckets are sorted whole, and a rank loads and saves stored partitions whole.
        chunk = self._chunk(min(dealt, stored))
        held = min(dealt, 2 * stored) if machines > 1 else dealt
        if machines == 1 and partitioned <= _IN_MEMORY_UP_TO:
            held = 1
        # The next bucket is prepared while this one is trained.
        known = self._bucket(dealt) * (2 if dealt > 2 else 1)
        need = training_memory(shared, partitioned, held, known, chunk) + self._batch_bytes(dealt)
        if config.get("frequent_negatives") or config.get("observed_negatives"):
            need += _BYTES_TO_COUNT_DEGREES * self._chunk(dealt)
        if config["eval_fraction"] and dealt > 2:
            need += 2 * partitioned / dealt  # the copy that PBG's evaluator ranks
        if machines > 1:
            need += 3 * SERVER_BYTES + shared * (1 + 1 / machines)
            need += partitioned / machines * (config["num_partition_servers"] == -1)
        return int(need)

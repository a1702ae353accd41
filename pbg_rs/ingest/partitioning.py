"""How many partitions each entity type gets."""

from collections.abc import Sequence

from pbg_rs.errors import UserError
from pbg_rs.ingest.numbering import EntityType
from pbg_rs.machine import format_bytes
from pbg_rs.resources import PROCESS_BYTES, training_memory, vector_bytes
from pbg_rs.storage.graph import MAX_PARTITIONS

_MEMORY_SHARE = 0.7


def partition_types(types: Sequence[EntityType], partitions: int) -> list[EntityType]:
    """PBG allows a type `partitions` or one. Negatives come from one partition of a type, so a
    type that is small, both in itself and beside the largest, stays whole."""
    least = max(partitions, min(1000 * partitions, max(kind.size for kind in types) // 10))
    return [kind._replace(partitions=partitions if kind.size >= least else 1) for kind in types]


def choose_partitions(types: Sequence[EntityType], edges: int, dimension: int, memory: int) -> int:
    """The fewest partitions with which training fits well within `memory`."""
    budget = PROCESS_BYTES + _MEMORY_SHARE * max(memory - PROCESS_BYTES, PROCESS_BYTES / 4)
    total = vector_bytes(sum(kind.size for kind in types), dimension)
    for partitions in range(1, MAX_PARTITIONS + 1):
        cut = [kind.size for kind in partition_types(types, partitions) if kind.partitions > 1]
        partitioned, bucket = vector_bytes(sum(cut), dimension), edges * min(2 / partitions, 1) ** 2
        needed = training_memory(total - partitioned, partitioned, partitions, bucket, bucket)
        if needed <= budget:
            return partitions
    raise UserError(
        f"Even in {MAX_PARTITIONS} partitions, training needs {format_bytes(needed)}, and this "
        f"machine has {format_bytes(memory)} free. To train elsewhere, give --partitions."
    )

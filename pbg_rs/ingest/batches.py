"""Rows travel as Arrow batches, each with the column `line`."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from pbg_rs.threads import map_ahead

type Batch = pa.RecordBatch


def replace_column(batch: Batch, name: str, values: pa.Array | np.ndarray) -> Batch:
    return batch.drop_columns(name).append_column(name, values)


def in_threads(work: Callable[[Any], Batch], items: Iterable, most: int = 4) -> Iterator[Batch]:
    """`map`, a few items ahead of the caller. Arrow's kernels release the GIL."""
    return map_ahead(work, items, most, ahead=1)


def gathered(
    batches: Iterable[Batch], least: float, size_of: Callable[[Batch], int] = len
) -> Iterator[pa.Table]:
    """Tables of at least that size, but for the last."""
    held, size = [], 0
    for batch in batches:
        held.append(batch)
        if (size := size + size_of(batch)) >= least:
            yield pa.Table.from_batches(held)
            held, size = [], 0
    if held:
        yield pa.Table.from_batches(held)

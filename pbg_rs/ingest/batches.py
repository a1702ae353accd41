"""Rows travel as Arrow batches, each with the column `line`."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeAlias, TypeVar

import numpy as np
import pyarrow as pa

from pbg_rs.machine import usable_cores

Batch: TypeAlias = pa.RecordBatch
Item = TypeVar("Item")


def replace_column(batch: Batch, name: str, values: pa.Array | np.ndarray) -> Batch:
    return batch.drop_columns(name).append_column(name, values)


def in_threads(
    work: Callable[[Item], Batch], items: Iterable[Item], most: int = 4
) -> Iterator[Batch]:
    """`map`, a few items ahead of the caller. Arrow's kernels release the GIL."""
    threads = min(usable_cores(), most)
    pending = deque[Future[Batch]]()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        yield from map(Future.result, pending)

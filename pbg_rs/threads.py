"""Work that is shared among threads, and whose results are wanted in order."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from pbg_rs.machine import usable_cores


def map_ahead[Result](
    work: Callable[..., Result], items: Iterable, most_threads: int | None = None, ahead: int = 2
) -> Iterator[Result]:
    """Executor.map, but only `ahead` items for each thread are taken before the caller asks."""
    items = iter(items)
    first = list(itertools.islice(items, 2))
    if len(first) < 2:  # starting threads would cost more than a single query does
        yield from map(work, first)
        return
    cores, pending = usable_cores(), deque[Future[Result]]()
    threads = min(cores, most_threads or cores)
    with ThreadPoolExecutor(threads) as pool:
        for item in itertools.chain(first, items):
            pending.append(pool.submit(work, item))
            if len(pending) > ahead * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

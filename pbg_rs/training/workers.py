"""Threads that share out a pass, in rounds that are short enough to report and stop between."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np


class Workers:
    def __init__(self, count: int, round_seconds: float) -> None:
        self.count = count
        self._round_seconds = round_seconds
        self._round_size = count
        self._helpers = ThreadPoolExecutor(max(count - 1, 1), "pbg_rs worker")
        self._reader = ThreadPoolExecutor(1, "pbg_rs reader")

    def meanwhile[Result](self, job: Callable[[], Result]) -> Callable[[], Result]:
        """Start a job, and return what waits for its result. One worker keeps to one thread."""
        return self._reader.submit(job).result if self.count > 1 else cache(job)

    def rounds(
        self, train: Callable[[np.ndarray], float], batches: np.ndarray, solo_seconds: float = 0
    ) -> Iterator[tuple[np.ndarray, float]]:
        """Yield each round's batches and loss. No worker runs while the caller has control."""
        solo_until = time.monotonic() + solo_seconds
        while len(batches):
            started = time.monotonic()
            current, batches = batches[: self._round_size], batches[self._round_size :]
            own, *others = np.array_split(current, 1 if started < solo_until else self.count)
            futures = [self._helpers.submit(train, share) for share in others]
            loss = train(own) + sum(future.result() for future in futures)
            if len(current) == self._round_size:
                growth = min(self._round_seconds / (time.monotonic() - started), 8)
                self._round_size = max(int(self._round_size * growth), self.count)
            yield current, loss

    def close(self) -> None:
        self._helpers.shutdown()
        self._reader.shutdown(cancel_futures=True)

"""Ctrl-C and SIGTERM."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pbg_rs.training.callbacks import Callback, Pass

_GRACE_SECONDS = 3


class Interrupted(BaseException):
    """Like KeyboardInterrupt, it may be raised anywhere, and so passes `except Exception`."""

    SIGNALS = (signal.SIGINT, signal.SIGTERM)

    def __init__(self, number: int) -> None:
        super().__init__(f"Stopped by {signal.Signals(number).name}.")
        self.exit_code = 128 + number


def interrupt(number: int, _: object = None) -> None:
    raise Interrupted(number)


@contextmanager
def handling_signals(handler: Callable[[int, object], None]) -> Iterator[bool]:
    """Yields whether the handler could be set: Python allows it on the main thread only."""
    is_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, handler) for number in Interrupted.SIGNALS if is_main}
    try:
        yield is_main
    finally:
        for number, previous in before.items():
            signal.signal(number, previous)


class StopRequest(Callback):
    """A pass that ends soon after the signal is saved. A second signal stops at once."""

    def __init__(self) -> None:
        self._signal: int | None = None
        self._deadline = float("inf")
        self._has_trained = False

    def handle(self, number: int, _: object) -> None:
        if not self._has_trained:
            interrupt(number)
        self._deadline = time.monotonic() + (_GRACE_SECONDS if self._signal is None else 0)
        self._signal = number

    def after_round(self, edges: float, loss: float) -> None:
        self._has_trained = True
        if self._signal is not None and time.monotonic() > self._deadline:
            raise Interrupted(self._signal)

    def wants_checkpoint(self, version: int) -> bool:
        return self._signal is not None

    def after_pass(self, done: Pass) -> None:
        if self._signal is not None and done.is_saved and not (done.is_last or done.stop):
            raise Interrupted(self._signal)

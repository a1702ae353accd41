"""Ends this process, and its servers, when the run cannot go on.

The main thread may be waiting in a receive that nothing can interrupt, so these threads end the
process themselves. That is safe: a checkpoint survives a kill at any moment.
"""

import os
import select
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from multiprocessing.process import BaseProcess

import torch
import torch.distributed as td

from pbg_rs.errors import UserError
from pbg_rs.training.signals import Interrupted, handling_signals

_BEAT_SECONDS = 0.2
_LOST = "Lost contact with another rank: it stopped, or did not answer within the timeout."


class Watchdog:
    def __init__(self, timeout: float, before_exit: Callable[[], str]) -> None:
        """`before_exit` returns the advice that follows the cause."""
        self.children: list[BaseProcess] = []
        self._timeout, self._before_exit = timeout, before_exit
        self._join_deadline = time.monotonic() + timeout
        self._heartbeat: threading.Thread | None = None
        self._is_done = False
        self._closing = threading.Event()
        self._exiting = threading.Lock()

    @contextmanager
    def watching(self) -> Iterator[None]:
        with ExitStack() as cleanup:
            signals, wakeup = map(cleanup.enter_context, socket.socketpair())
            # Python runs handlers on the main thread only, but writes to this socket at once.
            if cleanup.enter_context(handling_signals(lambda *_: None)):
                wakeup.setblocking(False)
                cleanup.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(wakeup.fileno()))
            watcher = threading.Thread(target=self._watch, args=(signals,), daemon=True)
            watcher.start()
            try:
                yield
            except RuntimeError as error:
                if isinstance(error, td.DistError) or "gloo" in str(error).lower():
                    cause = _LOST if self._heartbeat else f"The ranks could not meet: {error}"
                    raise UserError(f"{cause} {self._before_exit()}") from error
                raise
            finally:
                self._closing.set()
                watcher.join()
                self._close()

    def start_heartbeat(
        self, group: td.ProcessGroup, then: Callable[[], None] = lambda: None
    ) -> None:
        """Every command beats until all are done, however long a bucket takes."""
        self._heartbeat = threading.Thread(target=self._beat, args=(group, then), daemon=True)
        self._heartbeat.start()

    def declare_done(self) -> None:
        self._is_done = True

    def wait_for_all(self) -> None:
        if self._heartbeat is not None:
            self._heartbeat.join()

    def _beat(self, group: td.ProcessGroup, then: Callable[[], None]) -> None:
        all_done = torch.zeros(1)
        try:
            while not all_done and not self._closing.wait(_BEAT_SECONDS):
                all_done.fill_(self._is_done)
                td.all_reduce(all_done, td.ReduceOp.MIN, group)
        except RuntimeError:
            self._fail(_LOST)
        if all_done:
            # Nobody leaves, breaking connections, before everybody knows that all are done.
            with suppress(RuntimeError):
                td.barrier(group)
            then()

    def _watch(self, signals: socket.socket) -> None:
        while not self._closing.is_set():
            if select.select([signals], [], [], _BEAT_SECONDS)[0]:
                number = signals.recv(1)[0]
                if number in Interrupted.SIGNALS:
                    self._exit(str(Interrupted(number)), Interrupted(number).exit_code)
            if self._heartbeat is None and time.monotonic() > self._join_deadline:
                self._fail(
                    f"Not every rank joined within the timeout ({self._timeout:g} s). Start each "
                    "with the same num_machines, num_partition_servers and distributed_init_method."
                )
            for child in self.children:
                if child.exitcode is not None and not self._is_done:
                    is_killed = child.exitcode < 0
                    self._fail(f"The server {child.name} was killed." if is_killed else _LOST)

    def _fail(self, cause: str) -> None:
        # If the main thread meets the same trouble, it can say more about it.
        if not self._closing.wait(1):
            self._exit(f"error: {cause}", 1)

    def _exit(self, message: str, code: int) -> None:
        with self._exiting:
            print(message, self._before_exit(), file=sys.stderr, flush=True)
            self._kill_children()
            os._exit(code)

    def _kill_children(self) -> None:
        for child in self.children:
            child.kill()
            child.join()

    def _close(self) -> None:
        if self._heartbeat is not None:
            self._heartbeat.join(10 * _BEAT_SECONDS)
        self._kill_children()
        if td.is_initialized():
            td.destroy_process_group()

"""What a run shows: a bar on a terminal, and a few plain lines anywhere else."""

import datetime
import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pbg_rs.training.callbacks import Callback, Pass
from pbg_rs.training.run import Run

logger = logging.getLogger("pbg_rs.progress")

_PLAIN_LINES = 10
_PLAIN_SECONDS = (2, 300)  # the least and the most between lines


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, because the bar redirects stderr to print above itself.
        print(record.getMessage(), file=sys.stderr, flush=True)


@contextmanager
def showing_logs(verbose: bool) -> Iterator[None]:
    """Show our few lines; and if `verbose`, one for each bucket."""
    ours, handler = logging.getLogger("pbg_rs"), _StderrHandler()
    level, propagate = ours.level, ours.propagate
    ours.setLevel(logging.DEBUG if verbose else logging.INFO)
    ours.propagate = False
    ours.addHandler(handler)
    try:
        yield
    finally:
        ours.removeHandler(handler)
        ours.setLevel(level)
        ours.propagate = propagate


def format_count(count: float) -> str:
    for scale, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if count >= scale:
            return f"{count / scale:.3g}{suffix}"
    return f"{count:.0f}"


class Progress(Callback):
    """Within a pass, the other machines are taken to be as far as this one."""

    def __init__(self, run: Run, version: int) -> None:
        self._run, self._first_version, self.version = run, version, version
        kept = 1 - run.config.eval_fraction
        self._edges_per_pass = kept * run.edges_per_epoch / run.passes_per_epoch
        self._started = self._last_line = time.monotonic()
        self._lines, self._note = 0, ""
        self._pass_edges = self._pass_loss = self._loss = 0.0
        self._bar: Any = None
        if sys.stderr.isatty() and logger.getEffectiveLevel() == logging.INFO:
            self._start_bar()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    @property
    def edges(self) -> float:
        """Those that all machines have trained on."""
        return self._passes * self._edges_per_pass

    def after_round(self, edges: float, loss: float) -> None:
        self._pass_edges += edges
        self._pass_loss += loss
        self._loss = self._pass_loss / max(self._pass_edges, 1)
        if self._bar is not None:
            self._bar.update(self._task, completed=self._done, description=self._status())
            return
        least, most = _PLAIN_SECONDS
        silence = time.monotonic() - self._last_line
        if silence > most or (silence > least and self._done * _PLAIN_LINES >= self._lines + 1):
            logger.info("%s", self._status())
            self._last_line, self._lines = time.monotonic(), int(self._done * _PLAIN_LINES)

    def after_pass(self, done: Pass) -> None:
        self.version, self._pass_edges, self._pass_loss = done.version, 0, 0
        if done.epochs and "valid" in done.epochs[-1]:
            self._note = f"  valid MRR {done.epochs[-1]['valid']['mrr']:.3f}"

    def close(self) -> None:
        if self._bar is not None:
            self._bar.stop()

    @property
    def _passes(self) -> float:
        share = self._edges_per_pass / self._run.config.num_machines
        return self.version - self._first_version + min(self._pass_edges / share, 1)

    @property
    def _done(self) -> float:
        return self._passes / (self._run.last_version - self._first_version)

    def _status(self) -> str:
        run = self._run
        left = datetime.timedelta(seconds=round(self.seconds * (1 / max(self._done, 1e-6) - 1)))
        return (
            f"epoch {self.version // run.passes_per_epoch + 1}/{run.config.num_epochs}  "
            f"loss {self._loss:.4g}  {format_count(self.edges / self.seconds)} edges/s  "
            f"{left} left{self._note}"
        )

    def _start_bar(self) -> None:
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn

        columns = BarColumn(bar_width=16), TextColumn("{task.description}")
        console = Console(stderr=True)
        self._bar = Progress(*columns, console=console, refresh_per_second=4, transient=True)
        self._task = self._bar.add_task("preparing (the first run of a model compiles it)", total=1)
        self._bar.start()

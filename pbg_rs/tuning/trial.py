"""A throwaway run that is measured at its end, and may be looked at along the way."""

import shutil
import time
from collections.abc import Callable

from pbg_rs.inference.trained import Trained
from pbg_rs.training.callbacks import Callback, Pass
from pbg_rs.training.loop import Loop
from pbg_rs.training.run import Run
from pbg_rs.training.team import Team
from pbg_rs.training.validation import LossCheck


class OutOfTime(Exception):
    pass


class _Clock(Callback):
    """Ends a trial at the deadline. It times all rounds but the first, which may compile."""

    def __init__(self, deadline: float) -> None:
        self._deadline, self._first_round = deadline, 0.0
        self.seconds = 0.0

    def after_round(self, edges: float, loss: float) -> None:
        now = time.monotonic()
        self._first_round = self._first_round or now
        self.seconds = now - self._first_round
        if now > self._deadline:
            raise OutOfTime


class _Looks(Callback):
    def __init__(self, run: Run, look: Callable[[int], None]) -> None:
        self._quarters = {run.last_version * quarter // 4: quarter for quarter in (1, 2, 3)}
        self._look = look

    def wants_checkpoint(self, version: int) -> bool:
        return version in self._quarters

    def after_pass(self, done: Pass) -> None:
        if done.version in self._quarters:
            self._look(self._quarters[done.version])


def train_trial(
    run: Run,
    measure: Callable[[Trained], float],
    deadline: float,
    look: Callable[[int, float], None] | None = None,
) -> tuple[float, float]:
    """Return the last figure and an epoch's seconds. The checkpoint's folder is deleted.

    `look` gets each of the first three quarters and its figure, and may raise to end the run.
    `deadline` is monotonic time.
    """
    shutil.rmtree(run.folder, ignore_errors=True)  # a killed search leaves one
    run.folder.mkdir()
    try:
        run.resources.require_room(run.folder)
        callbacks = [LossCheck(run), clock := _Clock(deadline)]
        if look is not None:
            callbacks.append(_Looks(run, lambda at: look(at, measure(Trained(run.folder)))))
        for _ in Loop(run, None, Team(run)).train(callbacks):
            pass
        return measure(Trained(run.folder)), max(clock.seconds, 1e-3) / run.config.num_epochs
    finally:
        shutil.rmtree(run.folder)

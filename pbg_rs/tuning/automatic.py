"""`pbg-rs tune`: choose a model, search for its settings, and train it, within one budget."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pbg_rs.config.parsing import load_config
from pbg_rs.inference.trained import Trained
from pbg_rs.models import recipes
from pbg_rs.plugin.train import train_config_file
from pbg_rs.storage.graph import local_path
from pbg_rs.storage.locking import sole_writer
from pbg_rs.training.signals import Interrupted, handling_signals, interrupt
from pbg_rs.tuning.choice import Choice, choose_model
from pbg_rs.tuning.search import Search
from pbg_rs.tuning.task import Task

logger = logging.getLogger("pbg_rs")

_FOR_TRAINING = 0.55  # of the budget
_SPARE = 0.1  # of the time that is left for training, since the epochs' speed is an estimate
_MOST_EPOCHS = 100


def tune(
    config: Path,
    overrides: Sequence[str] = (),
    *,
    minutes: float,
    trials: int | None = None,
    models: Sequence[str] = (),
    train: bool = False,
    keys: Sequence[str] = (),
    metric: str = "mrr",
    sample: int = 5000,
    name: str = "tuned",
) -> dict[str, Any]:
    """Write the best config beside `config`, and return what `pbg-rs tune --json` prints."""
    started, seconds = time.monotonic(), 60 * minutes
    deadline = started + seconds * (1 - _FOR_TRAINING * train)
    models = recipes.model_names() if list(models) == ["all"] else list(map(recipes.known, models))
    task, choice = Task(config, overrides, metric, sample, name), None
    if models:
        with _stoppable_alone_in(task.folder):
            choice = choose_model(task, models, seconds, deadline)

    def final() -> dict[str, int]:
        left = started + seconds - time.monotonic() if train else None
        return {"num_epochs": _final_epochs(choice, left)} if choice else {}

    search = Search(task, keys, choice)
    with _stoppable_alone_in(task.folder):
        best = search.run(deadline, trials, final)
    if choice:
        best |= {"model": choice.model, "models": choice.figures}
    if train:
        train_config_file(task.tuned)
        checkpoint = load_config(task.tuned).checkpoint_path
        best |= {"checkpoint": checkpoint, "trained": task.measure(Trained(local_path(checkpoint)))}
    return best


@contextmanager
def _stoppable_alone_in(folder: Path) -> Iterator[None]:
    try:
        with sole_writer(folder), handling_signals(interrupt):
            yield
    except Interrupted as stop:
        logger.warning("Stopped. Run the command again to go on with the search.")
        raise SystemExit(stop.exit_code) from None


def _final_epochs(choice: Choice, seconds: float | None) -> int:
    """Trials are short. The winner gets the time that is left, or else its recipe's epochs."""
    if seconds is None:
        return choice.recipe_epochs
    fitting = int((1 - _SPARE) * seconds / choice.epoch_seconds)
    return max(min(fitting, _MOST_EPOCHS), 1)

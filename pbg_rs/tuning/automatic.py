"""`pbg-rs tune`: choose a model, search for its settings, and train it, within one budget."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pbg_rs.config.parsing import load_config
from pbg_rs.plugin.train import train_config_file
from pbg_rs.training.signals import Interrupted
from pbg_rs.tuning.choice import Choice, choose_model
from pbg_rs.tuning.search import Search

logger = logging.getLogger("pbg_rs")

# Shares of the budget.
_FOR_TRAINING = 0.55
_FOR_CHOOSING = 0.65  # of the rest
_FOR_ONE_TRIAL = 0.035
_SPARE = 0.1  # of the time that is left for training, since the epochs' speed is an estimate
_MOST_EPOCHS = 100  # unless the recipe has more


@contextmanager
def _stopping_in_good_order() -> Iterator[None]:
    try:
        yield
    except Interrupted as stop:
        logger.warning("Stopped. Run the command again to go on with the search.")
        raise SystemExit(stop.exit_code) from None


@_stopping_in_good_order()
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
    for_trials = seconds * (1 - _FOR_TRAINING * train)
    objective: dict[str, Any] = {"metric": metric, "sample": sample, "name": name}
    choice = None
    if models:
        deadline, each = started + _FOR_CHOOSING * for_trials, _FOR_ONE_TRIAL * seconds
        choice = choose_model(config, overrides, models, deadline, each, **objective)

    search = Search(config, overrides, keys=keys, choice=choice, **objective)
    best = search.run((started + for_trials - time.monotonic()) / 60, trials)
    if choice is not None:
        left = started + seconds - time.monotonic() if train else None
        search.write_best({"num_epochs": _final_epochs(choice, left)})
        best |= {"model": choice.model, "models": choice.figures}
    if train:
        train_config_file(Path(best["config"]))
        best["checkpoint"] = load_config(Path(best["config"])).checkpoint_path
    return best


def _final_epochs(choice: Choice, seconds: float | None) -> int:
    """Trials are short. The winner gets the time that is left, or else its recipe's epochs."""
    if seconds is None:
        return choice.recipe_epochs
    fitting = int((1 - _SPARE) * seconds / choice.epoch_seconds)
    return max(min(fitting, max(choice.recipe_epochs, _MOST_EPOCHS)), 1)

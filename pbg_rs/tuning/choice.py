"""Choosing a model, by a short trial of each with the settings that an import would give it."""

import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pbg_rs.config.parsing import apply_overrides, parse, read_config
from pbg_rs.errors import UserError
from pbg_rs.models import recipes
from pbg_rs.storage.locking import sole_writer
from pbg_rs.storage.traits import Traits
from pbg_rs.training.run import Diverged, Run
from pbg_rs.training.signals import handling_signals, interrupt
from pbg_rs.training.validation import NothingLearnt
from pbg_rs.tuning.objective import make_objective
from pbg_rs.tuning.trial import OutOfTime, study_folder, train_trial
from pbg_rs.tuning.tuned_config import require_replaceable, tuned_path, with_operator

logger = logging.getLogger("pbg_rs")


class Choice(NamedTuple):
    model: str
    settings: dict[str, Any]  # of its trial
    value: float
    epoch_seconds: float
    recipe_epochs: int
    figures: dict[str, float | None]  # of each model that was asked for; None if it has none


def choose_model(
    config: Path,
    overrides: Sequence[str],
    models: Sequence[str],
    deadline: float,
    trial_seconds: float,
    *,
    metric: str,
    sample: int,
    name: str,
) -> Choice:
    """Models are tried in order, until the deadline. The first is tried to its end."""
    models = recipes.model_names() if list(models) == ["all"] else list(map(recipes.known, models))
    require_replaceable(tuned_path(config, name))
    own = Run(parse(apply_overrides(read_config(config), overrides)))
    measure, traits = make_objective(own, metric, sample), Traits.of(own.graph, own.edge_folders[0])
    folder, figures = study_folder(own, name), dict.fromkeys(models)
    tried: list[Choice] = []
    with sole_writer(folder), handling_signals(interrupt):
        for model in models:
            settings = recipes.recipe(model, traits, trial_seconds * own.workers)
            values = with_operator(read_config(config), recipes.operator_of(model)) | settings
            try:
                run = Run(
                    parse(
                        apply_overrides(values, overrides)
                        | {"checkpoint_path": str(folder / "trial")}
                    )
                )
            except UserError as error:
                raise UserError(f"{model} cannot be tried. {error}") from None
            try:
                value, seconds = train_trial(run, measure, deadline=deadline if tried else None)
            except OutOfTime:
                break
            except (Diverged, NothingLearnt):
                logger.info("%s diverged.", model)
                continue
            figures[model], epochs = value, run.config.num_epochs
            logger.info("%s: valid %s %.4f after %d epoch(s).", model, metric, value, epochs)
            whole = recipes.recipe(model, traits)["num_epochs"]
            tried.append(Choice(model, settings, value, seconds, whole, figures))
    if not tried:
        raise UserError("Every model diverged. Leave out any -p that sets a rate.")
    if untried := [model for model in models if figures[model] is None]:
        logger.info("These have no figure: %s. Give more --minutes.", ", ".join(untried))
    return max(tried, key=lambda choice: choice.value)

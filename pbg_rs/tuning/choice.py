"""Choosing a model, by a short trial of each with the settings that an import would give it."""

import logging
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from pbg_rs.errors import UserError
from pbg_rs.models import recipes
from pbg_rs.storage.traits import Traits
from pbg_rs.training.run import Diverged
from pbg_rs.training.validation import NothingLearnt
from pbg_rs.tuning.task import Task
from pbg_rs.tuning.trial import OutOfTime, train_trial

logger = logging.getLogger("pbg_rs")

# What a config says of its data and its machine holds for any model.
_KEYS_FOR_ANY_MODEL = (
    *("entity_path", "edge_paths", "checkpoint_path", "dataset", "entities", "dynamic_relations"),
    *("num_edge_chunks", "max_edges_per_chunk", "bucket_order", "workers", "seed"),
    *("validation_edges", "validate_every", "tensorboard", "verbose"),
)
# After an epoch or two the quickest starter leads, and it is seldom the best.
_FAIR_EPOCHS = 4
# These still trail by a few percent at that point, in ranking, where they go on to win.
_SLOW_STARTERS, _HEAD_START = ("complex", "distmult"), 1.05
_USUAL_TRIAL, _LONGEST_TRIAL = 0.02, 0.2  # shares of the budget


class Choice(NamedTuple):
    model: str
    settings: dict[str, Any]  # the whole config of its trial
    value: float
    epoch_seconds: float
    recipe_epochs: int
    figures: dict[str, float | None]  # of each model that was asked for; None if it has none


def choose_model(task: Task, models: Sequence[str], seconds: float, deadline: float) -> Choice:
    """Models are tried in order until the deadline, but two however long they take.

    If the budget of `seconds` allows the first no fair trial, it is chosen.
    """
    traits = Traits.of(task.run.graph, task.run.edge_folders[0], task.run.edges_per_epoch)
    figures = dict.fromkeys(models)

    def epochs_in(share: float, model: str) -> int:
        return recipes.recipe(model, traits, share * seconds * task.run.workers)["num_epochs"]

    fair = [model for model in models if epochs_in(_LONGEST_TRIAL, model) >= _FAIR_EPOCHS]
    tried: list[Choice] = []
    for model in fair if models[0] in fair else models[:1]:
        recipe = recipes.recipe(model, traits)
        epochs = max(epochs_in(_USUAL_TRIAL, model), _FAIR_EPOCHS if model in fair else 1)
        short = _with_model(task.written, model) | recipe | {"num_epochs": epochs}
        settings = task.overridden(short)
        try:
            run = task.trial_run(settings)
        except UserError as error:
            raise UserError(f"{model} cannot be tried. {error}") from None
        try:
            value, pace = train_trial(run, task.measure, deadline if tried[1:] else math.inf)
        except OutOfTime:
            break
        except Diverged, NothingLearnt:
            logger.info("%s diverged.", model)
            continue
        figures[model], epochs = value, run.config.num_epochs
        logger.info("%s: valid %s %.4f after %d epoch(s).", model, task.metric, value, epochs)
        tried.append(Choice(model, settings, value, pace, recipe["num_epochs"], figures))
    if not tried:
        raise UserError("Every model diverged. Leave out any -p that sets a rate.")
    if untried := [model for model in models if figures[model] is None]:
        logger.info("These have no figure: %s. Give more --minutes.", ", ".join(untried))
    return max(tried, key=lambda choice: _promise(choice, task.metric))


def _promise(choice: Choice, metric: str) -> float:
    is_early = choice.settings["num_epochs"] < 2 * _FAIR_EPOCHS
    is_behind = is_early and choice.model in _SLOW_STARTERS and metric != "accuracy"
    return choice.value * (_HEAD_START if is_behind else 1)


def _with_model(settings: dict[str, Any], model: str) -> dict[str, Any]:
    """A config for another model, which has none of the first one's settings."""
    if start := [key for key in ("init_path", "init_vectors", "freeze") if settings.get(key)]:
        raise UserError(f"The config sets {start[0]}, which suits one model. Leave out --models.")
    operator = {"operator": recipes.operator_of(model)}
    kept = {key: settings[key] for key in _KEYS_FOR_ANY_MODEL if key in settings}
    return kept | {"relations": [relation | operator for relation in settings["relations"]]}

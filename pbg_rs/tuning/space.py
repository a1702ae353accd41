"""Which config keys a search varies, and how far."""

from collections.abc import Collection, Sequence
from typing import Any

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from pbg_rs.config.parsing import apply_overrides
from pbg_rs.errors import UserError
from pbg_rs.models.losses import LOSSES
from pbg_rs.training.run import Run

Space = dict[str, BaseDistribution]

# A key is searched from the config's value divided by its factor, to that value multiplied by it.
# These are narrow, since a search of a few dozen trials finds little in a wide space.
_FACTORS = {
    "lr": 2,
    "relation_lr": 4,
    "margin": 2,
    "limit": 1.7,
    "limit_weight": 3,
    "adversarial_temperature": 2.5,
    "softmax_scale": 2,
    "regularization_coef": 4,
    "loop_negatives": 3,
    "initial_radius": 3,
    "overlap_weight": 3,
}
_OTHER_FACTOR = 3
_SHARES = ("loop_negatives", "observed_negatives", "anneal")
_CHOICES = {"sampling": ("unif", "bern"), "optimizer": ("adagrad", "sgd")}


def starting_values(run: Run) -> dict[str, Any]:
    return run.values | {"relation_lr": run.rates().relations}


def search_space(run: Run, asked: Sequence[str], fixed: Collection[str]) -> Space:
    """Each of `asked` is KEY, KEY=LOW:HIGH or KEY=A,B,C. With none, the loss and rates are."""
    values = starting_values(run)
    if not asked:
        asked = [key for key in _FACTORS if (values[key] or 0) > 0]
        unused = {key for loss in LOSSES.values() for key in loss.config_keys()} - set(
            run.objective.loss.config_keys()
        )
        asked = [key for key in asked if key not in unused]
        if run.objective.sides == [None] and len(run.objective.ranked_sides) == 2:
            asked.append("sampling")
        asked = [key for key in asked if key not in fixed]
    return {text.partition("=")[0]: _distribution(text, values) for text in asked}


def holds(distribution: BaseDistribution, value: Any) -> bool:
    if isinstance(distribution, FloatDistribution | IntDistribution):
        return value is not None and distribution.low <= value <= distribution.high
    return isinstance(distribution, CategoricalDistribution) and value in distribution.choices


def _distribution(text: str, values: dict[str, Any]) -> BaseDistribution:
    key, equals, given = text.partition("=")
    if "." in key or key.endswith(("_path", "_paths")) or key in ("dataset", "num_machines"):
        raise UserError(f"--search {text}: {key} cannot be searched. Set it with -p.")

    def parsed(value: str) -> Any:
        return apply_overrides({}, [f"{key}={value}"], flag="--search")[key]

    if not equals:
        if key not in values:
            parsed("")  # names the closest key
        return _around(key, values[key])
    if ":" not in given:
        return CategoricalDistribution([parsed(value) for value in given.split(",")])
    low, high = map(parsed, given.split(":", 1))
    if {type(low), type(high)} - {int, float} or not low < high:
        raise UserError(f"--search {text}: a range is two numbers, the lower first.")
    return _range(low, high)


def _around(key: str, value: Any) -> BaseDistribution:
    if key in _CHOICES or isinstance(value, bool):
        return CategoricalDistribution(_CHOICES.get(key, (False, True)))
    if not isinstance(value, int | float) or value <= 0:
        raise UserError(
            f"--search {key}: the config's value, {value!r}, suggests no range. Write "
            f"{key}=LOW:HIGH or {key}=A,B,C."
        )
    factor = _FACTORS.get(key, _OTHER_FACTOR)
    if isinstance(value, int):
        return _range(max(round(value / factor), 1), round(value * factor))
    return _range(value / factor, min(value * factor, 1.0) if key in _SHARES else value * factor)


def _range(low: Any, high: Any) -> BaseDistribution:
    kind = IntDistribution if isinstance(low, int) else FloatDistribution
    return kind(low, high, log=low > 0)

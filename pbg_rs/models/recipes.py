"""The settings for a model on a graph, as `pbg-rs import` writes them and `tune` starts from them.

They follow from the graph's traits by rules that were fitted on validation splits. What depends
only on the model and the dimension is left to `Model.defaults`.
"""

from typing import Any

from pbg_rs.errors import UserError, suggest
from pbg_rs.models import MODELS, build_model
from pbg_rs.storage.traits import Traits

_OPERATORS = {"complex": "complex_diagonal", "distmult": "diagonal"}  # PBG's own
_LIKELIEST_FIRST = ("complex", "transh", "rotate", "transe", "manifolde_hyperplane", "distmult")
_TRANSLATIONS = ("transe", "transh", "transd", "transr", "rotate")

_SMALL, _LARGE, _HUGE = 1000, 100_000, 1_000_000  # entities
_CORE_SECONDS = 240  # for a whole run, on a core with AVX-512
_FEWEST_EPOCHS, _MOST_EPOCHS = 5, 60
# For each edge of an epoch, at dimension 100.
_MICROSECONDS, _USUAL_MICROSECONDS = {"transr": 40, "ksr": 6, "rotate": 3}, 2


def model_names() -> list[str]:
    """Those that most often rank best come first."""
    return list(dict.fromkeys([*_LIKELIEST_FIRST, *MODELS]))


def known(model: str) -> str:
    names = model_names()
    if model not in names:
        raise UserError(
            f"There is no model {model!r}.{suggest(model, names)} --model takes: "
            f"{', '.join(names)}."
        )
    return model


def operator_of(model: str) -> str:
    return _OPERATORS.get(model, model)


def model_of(operator: str) -> str:
    return next((model for model, own in _OPERATORS.items() if own == operator), operator)


def dimension_for(model: str, entities: int) -> int:
    # A transr relation holds dimension² numbers, and KSR's features cost the most to score.
    if not _SMALL < entities < _HUGE or model in ("transr", "ksr"):
        return 100
    return 400 if entities < _LARGE else 200


def recipe(model: str, traits: Traits, core_seconds: float | None = None) -> dict[str, Any]:
    """With `core_seconds`, for a run of about that long, however few epochs that allows."""
    dimension = dimension_for(model, traits.entities)
    seconds = 1e-8 * _MICROSECONDS.get(model, _USUAL_MICROSECONDS) * dimension * traits.edges
    if model in _OPERATORS:
        settings = _bilinear(traits)
        seconds *= 1 + _need_to_remember(traits)  # for its extra negatives
    else:
        settings = _by_distance(model, traits, dimension)
    budget, fewest = (_CORE_SECONDS, _FEWEST_EPOCHS) if core_seconds is None else (core_seconds, 1)
    epochs = min(max(round(budget / max(seconds, 1e-6)), fewest), _MOST_EPOCHS)
    shared = {"dimension": dimension, "num_epochs": epochs, "anneal": 1, "loss_fn": "softmax"}
    return shared | settings


def _bilinear(traits: Traits) -> dict[str, Any]:
    # The fewer edges an entity has, and the more rivals, the more it must be held back.
    strength = min(0.15 * (min(traits.entities / 10_000, 1) / traits.density) ** 0.5, 0.1)
    need = _need_to_remember(traits)
    strength, negatives = strength * 0.1**need, 256 * round(1 + 3 * need)
    return {
        "comparator": "dot",
        **({} if traits.has_dynamic_relations else {"reciprocal": True}),
        "random_operators": True,
        "regularization_coef": _rounded(strength),
        "num_negatives": negatives,
        "frequent_negatives": 0.5,
        "filter_negatives": False,
        "batch_size": negatives,
        "lr": 0.3,
    }


def _by_distance(model: str, traits: Traits, dimension: int) -> dict[str, Any]:
    settings: dict[str, Any] = {"reciprocal": True}
    if model in _TRANSLATIONS:
        settings["limit_weight"] = 0.1
    built = build_model(model, {"dimension": dimension})
    if need := _need_to_remember(traits):
        settings["softmax_scale"] = _rounded(built.defaults()["softmax_scale"] * (1 + 1.3 * need))
    if built.shares_candidates:
        return settings | {"num_negatives": 128, "frequent_negatives": 0.5, "batch_size": 128}
    by_edges = {"frequent_negatives": 0.4, "observed_negatives": 0.2}
    return settings | {"num_negatives": 64, **by_edges, "batch_size": 16}


def _need_to_remember(traits: Traits) -> float:
    """0 for most graphs, and 1 where four edges in five are echoed."""
    return min(max((traits.echo - 0.6) / 0.2, 0), 1)


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")

"""What a manifest says about how to score. Every formula is traced from the model's own code."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import attrs
import numpy as np

from pbg_rs.export.tables import parameter_prefixes
from pbg_rs.export.tracing import Term, write_out
from pbg_rs.inference.scorer import Scorer
from pbg_rs.inference.trained import Trained
from pbg_rs.models.base import Model
from pbg_rs.models.stock import Stock
from pbg_rs.sides import LHS, RHS


def describe_model(trained: Trained) -> dict[str, Any]:
    """The score of a triple, from the vectors h and t and the relation's parameters."""
    model, operators = trained.model, [r["operator"] for r in trained.config["relations"]]
    models = dict(zip(operators, trained.layout.models, strict=True))
    scoring = {operator: _describe_score(its_model) for operator, its_model in models.items()}
    description = {"name": "pbg" if isinstance(model, Stock) else model.name}
    if hasattr(model, "formula"):
        description["description"] = model.formula
    options = attrs.asdict(model, filter=attrs.filters.exclude("operator"))
    scores = scoring[operators[0]] if len(scoring) == 1 else {"by_operator": scoring}
    return {**description, **scores, "options": options}


def describe_search(scorer: Scorer) -> dict[str, Any]:
    """The score of a triple, from the projections a and b of a query and a candidate."""
    model, metric = scorer.model, scorer.model.metric
    r = _parameters(model)
    terms: dict[str, Any] = {}
    if metric is None:
        a, b = (Term(np.ones(model.width), name) for name in "ab")
        score = partial(model.compare, r, *((a, b) if scorer.side == RHS else (b, a)))
    else:
        terms["m"] = metric.formula
        if model.has_offset:
            terms["offset"] = "a[-1] + b[-1], which m leaves out"
        offset = Term(np.ones(()), "offset") if model.has_offset else 0
        score = partial(model.link, r, Term(np.ones(()), "m"), offset)
    formulas, steps = _trace({"score": score})
    used = re.findall(r"\w+", " ".join([formulas["score"] or "", *steps.values()]))
    constants = {
        name: values.tolist() for name, values in scorer.parameters.items() if name in used
    }
    return {
        "metric": metric and metric.name,
        "best": None if constants else _best_end(scorer),
        **formulas,
        "where": terms | constants | steps,
    }


def _describe_score(model: Model) -> dict[str, Any]:
    h, t = (Term(np.ones(model.dimension), name) for name in "ht")
    prefixes = parameter_prefixes(model)
    scores = {"score": partial(model.score, _parameters(model, prefixes[RHS]), h, t)}
    if model.reciprocal:
        scores["score_for_heads"] = partial(model.score, _parameters(model, prefixes[LHS]), t, h)
    formulas, steps = _trace(scores)
    return {**formulas, "where": steps}


def _parameters(model: Model, prefix: str = "") -> dict[str, Term]:
    return {name: Term(np.ones(shape), prefix + name) for name, shape in model.shapes().items()}


def _trace(scores: Mapping[str, Callable[[], Term]]) -> tuple[Mapping[str, Any], dict[str, str]]:
    try:
        with np.errstate(all="ignore"):
            return write_out({key: score() for key, score in scores.items()})
    except TypeError, AttributeError:  # a model from outside may do what a Term cannot record
        return dict.fromkeys(scores), {}


def _best_end(scorer: Scorer) -> str | None:
    """Which values of the metric are the best answers; None if its order is not the score's."""
    model, metric = scorer.model, scorer.model.metric
    if metric is None or model.has_offset:
        return None
    measured = np.linspace(-10 if metric.sign > 0 else 0, 10, 101)
    rises = np.diff(model.link(scorer.parameters, measured, 0))
    return "largest" if (rises > 0).all() else "smallest" if (rises < 0).all() else None

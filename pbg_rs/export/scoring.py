"""What a manifest says about how to score."""

from typing import Any

import attrs

from pbg_rs.inference.scorer import Scorer
from pbg_rs.inference.trained import Trained
from pbg_rs.models import stock
from pbg_rs.models.base import Model
from pbg_rs.models.manifolde import ManifoldE
from pbg_rs.storage.graph import RHS

_COMPARATORS = {
    "dot": "sum(a * b)",
    "cos": "sum(a * b) / (norm(a) * norm(b))",
    "l2": "-norm(a - b)",
    "squared_l2": "-sum((a - b)**2)",
    "l1": "-sum(abs(a - b))",
}
_KERNELS = {
    "linear": "sum(a * b)",
    "polynomial": "(sum(a * b) + kernel_shift)**kernel_degree",
    "gaussian": "exp(-sum((a - b)**2) / kernel_width**2)",
}
_RESIDUALS = {"absolute": "abs(x)", "squared": "x**2"}


def describe_model(trained: Trained) -> dict[str, Any]:
    """The score of a triple, from the vectors h and t and the relation's parameters."""
    model = trained.scorer(0, RHS).model
    if isinstance(model, stock.Stock):
        return _describe_stock(model, model.reciprocal, trained.config["global_emb"])
    terms = {"metric(a, b)": model.metric.formula} if model.metric else {}
    if isinstance(model, ManifoldE):
        terms |= {"K(a, b)": _KERNELS[model.kernel], "kernel(a, b)": "K(a, b)"}
        terms |= {"residual(x)": _RESIDUALS[model.residual]}
    formula = getattr(model, "formula", f"see {type(model).__module__}.{type(model).__name__}")
    return {"name": model.name, "score": formula, "where": terms, "options": attrs.asdict(model)}


def describe_search(scorer: Scorer) -> dict[str, Any]:
    """The score of a triple, from the projections a and b of a query and a candidate."""
    model = scorer.model
    terms: dict[str, Any] = {"m": model.metric.formula} if model.metric else {}
    if model.has_offset:
        terms["offset"] = "a[-1] + b[-1], which m leaves out"
    if isinstance(model, ManifoldE):
        terms["radius"] = float(scorer.parameters["radius"])
    score = _link_formula(model)
    return {
        "metric": model.metric and model.metric.name,
        "best": _best_end(model),
        "score": score,
        "where": terms,
    }


def _best_end(model: Model) -> str | None:
    """Which values of the metric are the best answers; None if its order is not the score's."""
    if model.metric is None or model.has_offset:
        return None
    if isinstance(model, stock.Stock):
        return "largest" if model.metric.sign > 0 else "smallest"
    return "smallest" if type(model).link is Model.link else None


def _link_formula(model: Model) -> str:
    if isinstance(model, stock.Stock):
        link = {"dot": "m", "cos": "m", "l2": "-sqrt(m)"}.get(model.comparator, "-m")
        return f"{link} + offset" if model.has_offset else link
    if isinstance(model, ManifoldE):
        kernel = {
            "linear": "m",
            "polynomial": f"(m + {model.kernel_shift})**{model.kernel_degree}",
            "gaussian": f"exp(-m / {model.kernel_width}**2)",
        }[model.kernel]
        gap = f"{f'offset - 2 * {kernel}' if model.has_offset else kernel} - radius**2"
        return f"-({gap})**2" if model.residual == "squared" else f"-abs({gap})"
    return "-m" if _best_end(model) else "the model's score, given its projections"


def _describe_stock(model: stock.Stock, dynamic: bool, global_embeddings: bool) -> dict[str, Any]:
    h, t = ("h", "t") if model.max_norm is None else ("cap(h)", "cap(t)")
    if global_embeddings:
        h, t = (
            f"{end} + {name}" for end, name in zip((h, t), stock.GLOBAL_EMBEDDINGS, strict=True)
        )
    scores = {"score": f"compare({h}, operator({t}))"}
    if dynamic:
        scores = {
            "score": f"compare(operator({h}), {t}), with the parameters that start with lhs_",
            "score_for_heads": f"{scores['score']}, with the parameters that start with rhs_",
        }
    bias = "a[0] + b[0] + comparator(a[1:], b[1:])"
    terms = {
        "operator(x)": stock.OPERATORS,
        "compare(a, b)": bias if model.bias else "comparator(a, b)",
        "comparator(a, b)": _COMPARATORS[model.comparator],
        "cap(x)": "x * min(1, max_norm / norm(x))",
    }
    options = attrs.asdict(
        model, filter=attrs.filters.exclude("operator", "reciprocal", "global_emb")
    )
    return {"name": "pbg", **scores, "where": terms, "options": options}

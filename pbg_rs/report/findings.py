"""What a report has to say: each part that the checkpoint allows, and why it lacks the others."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pbg_rs.errors import UserError
from pbg_rs.inference.baselines import why_no_baselines
from pbg_rs.inference.calibration import Calibration
from pbg_rs.inference.classification import classify, read_labelled
from pbg_rs.inference.evaluation import Evaluation, Scope
from pbg_rs.inference.trained import Trained
from pbg_rs.report.curves import Curves, read_curves
from pbg_rs.report.pairs import Pairs, score_pairs
from pbg_rs.results import Classified, Evaluated

_HOW_TO_SPLIT = "Import the graph with --valid and --test, or with their -fraction options."


@dataclass
class Findings:
    curves: Curves | None = None
    evaluation: Evaluated | None = None
    pairs: Pairs | None = None
    classification: Classified | None = None
    probabilities: dict[str, Any] | None = None
    left_out: dict[str, str] = field(default_factory=dict)  # the reason, by part

    def figures(self) -> dict[str, Any]:
        return {
            "link_prediction": self.evaluation,
            "score_distributions": self.pairs.figures() if self.pairs else None,
            "triple_classification": self.classification,
            "probabilities": self.probabilities,
            "left_out": self.left_out,
        }


def examine(trained: Trained, scope: Scope, base_rate: float | None) -> Findings:
    """If the scope names no split, test is ranked, or else valid."""
    graph, found = trained.graph, Findings()
    held_out: list[str] = [
        name
        for name in ("test", "valid")
        if name in graph.splits and graph.edge_count(graph.splits[name])
    ]

    try:
        found.probabilities = _reliability(trained, base_rate, held_out)
    except UserError as error:
        if base_rate is not None:
            raise
        found.left_out["probabilities"] = str(error)

    found.curves = read_curves(trained.checkpoint)
    if found.curves is None:
        found.left_out["learning_curves"] = (
            "The checkpoint has no epochs in metrics.jsonl, which is written only when the config "
            "imports pbg_rs."
        )

    split = scope.split or next(iter(held_out), None)
    if split is None:
        found.left_out["link_prediction"] = (
            f"The graph has no test or valid edges to rank. {_HOW_TO_SPLIT} Or give --split a "
            "folder of PBG edge files."
        )
    else:
        if scope.baselines and (reason := why_no_baselines(trained)):
            found.left_out["baselines"], scope = reason, replace(scope, baselines=False)
        found.evaluation = Evaluation(trained, replace(scope, split=split)).figures()

    found.pairs = _pairs(trained, scope, "valid" if "valid" in held_out else split)
    if found.pairs is None:
        found.left_out["score_distributions"] = (
            "There are no edges to score, or none that can be made false by replacing one end."
        )

    if missing := [name for name in ("valid", "test") if name not in held_out]:
        found.left_out["triple_classification"] = (
            "Thresholds are chosen on valid edges and judged on test edges, and the graph has no "
            f"{' or '.join(missing)} edges. {_HOW_TO_SPLIT}"
        )
    else:
        given = {name: read_labelled(graph, name, scope.sample, scope.seed) for name in held_out}
        found.classification = classify(trained, given, scope.seed)
    return found


def _reliability(trained: Trained, base_rate: float | None, held_out: list[str]) -> dict[str, Any]:
    """If both splits have labelled triples, their own share of true ones is the default."""
    if len(held_out) < 2:
        raise UserError(
            f"Probabilities are fitted on valid edges and judged on test edges. {_HOW_TO_SPLIT}"
        )
    graph = trained.graph
    is_labelled = graph.false_splits.keys() >= {"valid", "test"}
    if base_rate is None and is_labelled:
        true, false = (graph.edge_count(s["test"]) for s in (graph.splits, graph.false_splits))
        base_rate = true / (true + false)
    return {**Calibration(trained, base_rate).reliability("test"), "labelled": is_labelled}


def _pairs(trained: Trained, scope: Scope, split: str | None) -> Pairs | None:
    """Of a split, or failing that of the training edges."""
    graph, checkpoint = trained.graph, trained.checkpoint
    sources: list[Path] = [graph.split(split)] if split else []
    sources += checkpoint.training_folders
    source = next((f for f in sources if graph.has_edges_in(f) and graph.edge_count(f)), None)
    if source is None:
        return None
    known = {source, *checkpoint.edge_folders.values(), *map(graph.split, scope.also_known)}
    return score_pairs(trained, split or "training", source, known, scope.sample, scope.seed)

"""The diagnostics of Zhou et al. 2017, section 4.3: true triples, each beside a false one.

They are in the paper's terms: f is minus the score, γ1 is `margin` and γ2 is `limit`.
"""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pbg_rs.inference.corruption import Corrupter
from pbg_rs.inference.evaluation import sample_edges
from pbg_rs.inference.trained import Trained

_MOST_PAIRS = 50_000  # as many as the paper has


class Pairs(NamedTuple):
    split: str
    edges_in_split: int
    true: np.ndarray  # f of each true triple
    false: np.ndarray  # f of its false one
    margin: float | None  # None if the loss had no such term
    limit: float | None

    @property
    def gaps(self) -> np.ndarray:
        return self.false - self.true

    def figures(self) -> dict[str, Any]:
        """The shares of pairs that the paper quotes, as far as the loss defines them."""
        tests = {"ordered": self.gaps > 0}
        if self.margin is not None:
            tests["beyond_margin"] = self.gaps >= self.margin
        if self.limit is not None:
            tests["within_limit"] = self.true <= self.limit
        if self.margin is not None and self.limit is not None:
            tests["both"] = tests["beyond_margin"] & tests["within_limit"]
            tests["false_beyond_sum"] = self.false >= self.margin + self.limit
        return {
            "split": self.split,
            "pairs": len(self.true),
            "margin": self.margin,
            "limit": self.limit,
            "shares": {name: float(passed.mean()) for name, passed in tests.items()},
        }


def score_pairs(
    trained: Trained, split: str, folder: Path, known: Iterable[Path], sample: int | None, seed: int
) -> Pairs | None:
    """For a folder's edges. None if every triple that can be made from them is `known`."""
    graph, rng = trained.graph, np.random.default_rng(seed)
    edges = sample_edges(graph, folder, min(sample or _MOST_PAIRS, _MOST_PAIRS), rng)
    true, false = Corrupter(graph, sorted(known), []).pair(edges, rng)
    if true.size == 0:
        return None
    f_true, f_false = (-trained.score_edges(triples).astype(float) for triples in (true, false))
    return Pairs(split, graph.edge_count(folder), f_true, f_false, *_gammas(trained.config))


def _gammas(config: Mapping[str, Any]) -> tuple[float | None, float | None]:
    """A config holds both keys whatever its loss, so only those that took effect are returned."""
    loss = config.get("loss_fn")
    has_margin = loss in ("ranking", "ranking_limit")
    has_limit = bool(config.get("limit_weight"))
    return config["margin"] if has_margin else None, config["limit"] if has_limit else None

"""What KSR's categories stand for: their typical entities and words, and search by words."""

import heapq
import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from pbg_rs.errors import UserError, suggest
from pbg_rs.inference.answers import require_k
from pbg_rs.inference.names import Names
from pbg_rs.inference.queries import trained_entities
from pbg_rs.inference.trained import Trained
from pbg_rs.models.ksr import Ksr

# A word counts as if it also had this many average entities, so that rare words do not top lists.
_PRIOR_ENTITIES = 10
_ROWS_AT_ONCE = 2**14


def words_of(text: str) -> set[str]:
    return set(re.findall(r"[^\W_]+", text.casefold()))


class Interpreter:
    def __init__(self, trained: Trained, names: Names, texts: Iterable[tuple[str, str]]) -> None:
        if not isinstance(trained.model, Ksr):
            raise UserError(
                f"Only ksr has categories to explain, and {trained.checkpoint.folder} holds "
                f"{trained.config['relations'][0]['operator']}. Import with --model ksr. For any "
                "model, give --head, --relation and --tail, or --types."
            )
        self._trained, self._names, self._model = trained, names, trained.model
        self._words, self._sums, self._counts = self._sum_by_word(texts)

    def explain(self, entity: str | None, k: int) -> list[dict[str, Any]]:
        model = self._model
        columns = model.by_feature(np.arange(model.dimension))  # [category, feature]
        places = list(itertools.product(range(model.features), range(model.categories)))
        shares = None
        if entity is not None:
            (found,) = trained_entities(self._trained, self._names, [entity])
            vector = self._trained.vectors(found.type, np.array([found.number]))[0]
            shares = self._shares(vector)
            places = list(enumerate(model.by_feature(vector).argmax(axis=0).tolist()))
        wanted = [columns[category, feature] for feature, category in places]

        typical = self._best_entities(lambda vectors: vectors[:, wanted], len(wanted), k)
        rows: list[dict[str, Any]] = []
        for (feature, category), column, best in zip(places, wanted, typical, strict=True):
            rows.append({"feature": feature, "category": category})
            if shares is not None:
                rows[-1]["share"] = float(shares[column])
            rows[-1]["entities"] = [self._names.labels.of(name) for _, name in best]
            if self._words:
                rows[-1]["words"] = self._typical_words(column, k)
        return rows

    def find(self, query: str, k: int) -> list[dict[str, Any]]:
        """Multiplies the words' category distributions, and ranks entities by dot product."""
        asked = sorted(words_of(query))
        known = [self._words[word] for word in asked if word in self._words]
        if not known:
            advice = suggest(asked[0], self._words) if asked else ""
            raise UserError(f"No entity's text has any word of {query!r}.{advice}")
        logs = self._model.by_feature(np.log(self._shares(self._sums[known])).sum(axis=0))
        profile = self._shares(np.exp(logs - logs.max(axis=0)).ravel())
        (best,) = self._best_entities(lambda vectors: np.vecdot(vectors, profile)[:, None], 1, k)
        labels = self._names.labels
        return [
            {"entity": name, **({"label": labels.of(name)} if labels else {}), "score": -loss}
            for loss, name in best
        ]

    def _shares(self, vectors: np.ndarray) -> np.ndarray:
        """Each feature scaled to sum to 1."""
        features = self._model.by_feature(vectors)
        return (features / features.sum(axis=-2, keepdims=True)).reshape(vectors.shape)

    def _sum_by_word(
        self, texts: Iterable[tuple[str, str]]
    ) -> tuple[dict[str, int], np.ndarray, np.ndarray]:
        words: dict[str, set[str]] = defaultdict(set)
        for name, text in texts:
            words[name] |= words_of(text)
        names, vectors = self._trained.named_vectors(words)
        if words and not names:
            raise UserError(f"The texts are of no entity in the graph, such as {min(words)!r}.")
        rows = defaultdict(list)
        for row, name in enumerate(names):
            for word in words[name]:
                rows[word].append(row)
        vocabulary = sorted(rows)
        sums = np.array([vectors[rows[word]].sum(axis=0, dtype=float) for word in vocabulary])
        counts = np.array([len(rows[word]) for word in vocabulary])
        return {word: number for number, word in enumerate(vocabulary)}, sums, counts

    def _typical_words(self, column: int, k: int) -> list[str]:
        sums, vocabulary = self._sums[:, column], list(self._words)
        prior = _PRIOR_ENTITIES * sums.sum() / self._counts.sum()
        means = (sums + prior) / (self._counts + _PRIOR_ENTITIES)
        return [vocabulary[number] for number in np.argsort(-means, kind="stable")[:k]]

    def _best_entities(
        self, score: Callable[[np.ndarray], np.ndarray], columns: int, k: int
    ) -> list[list[tuple[float, str]]]:
        """For each column of scores, its k best as (minus the score, name). Ties go by name."""
        require_k(k)
        graph = self._trained.graph
        best: list[list[tuple[float, str]]] = [[] for _ in range(columns)]
        for entity_type in graph.counts:
            untrained = self._trained.checkpoint.untrained.entities[entity_type]
            all_names = graph.stream_names(entity_type)
            for first, vectors in self._trained.checkpoint.stream(entity_type):
                self._trained.require_finite(vectors)
                names = list(itertools.islice(all_names, len(vectors)))
                for start in range(0, len(vectors), _ROWS_AT_ONCE):
                    losses = -score(vectors[start : start + _ROWS_AT_ONCE]).T
                    indexes = first + start + np.arange(losses.shape[1])
                    losses[:, np.isin(indexes, untrained)] = np.inf
                    for column, loss in enumerate(losses):
                        bar = np.partition(loss, last := min(k, len(loss)) - 1)[last]
                        rows = np.flatnonzero((loss <= bar) & (loss < np.inf))
                        new = [(float(loss[row]), names[start + row]) for row in rows]
                        best[column] = heapq.nsmallest(k, best[column] + new)
        return best

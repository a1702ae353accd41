"""Why a model answers as it does."""

from typing import TYPE_CHECKING, Any

from pbg_rs.api.arguments import as_names
from pbg_rs.api.base import Opened
from pbg_rs.inference.evidence import Evidence, evidence
from pbg_rs.results import Name, Source

if TYPE_CHECKING:
    from pbg_rs.inference.interpretation import Interpreter


class Explaining(Opened):
    def explain_triple(self, head: Name, relation: Name, tail: Name, *, k: int = 5) -> Evidence:
        """The triple as `score` gives it, with its ranks and the training edges that support it.

        `similar_heads` has edges of the relation that end at the tail, from the heads that are
        most like this one, and `similar_tails` the reverse. `between` has the other edges that
        join the two entities.

        Args:
            head: An entity's name or label.
            relation: A relation's name or label.
            tail: An entity's name or label.
            k: How many similar heads, and similar tails, to list.
        """
        return evidence(self._trained, self._names, as_names([head, relation, tail]), k)

    def explain(
        self, entity: str | None = None, *, texts: Source | None = None, k: int = 5
    ) -> list[dict[str, Any]]:
        """KSR: categories, each with its typical entities and words.

        Args:
            entity: Give only its category in each feature. By default, every category.
            texts: A file or a frame of entities and their texts, from which the words come.
            k: How many entities and words to list for each category.
        """
        return self._interpreter(texts).explain(entity, k)

    def find(self, query: str, *, texts: Source, k: int = 10) -> list[dict[str, Any]]:
        """KSR: the entities whose categories best fit some words.

        Args:
            query: The words.
            texts: A file or a frame of entities and their texts.
            k: How many entities to list.
        """
        return self._interpreter(texts).find(query, k)

    def _interpreter(self, texts: Source | None) -> "Interpreter":
        from pbg_rs.inference.interpretation import Interpreter

        table = None if texts is None else self._read(texts, ["entity", "text"])
        pairs = zip(table["entity"], table["text"], strict=True) if table else ()
        return Interpreter(self._trained, self._names, pairs)

"""Why a model answers as it does."""

from typing import TYPE_CHECKING, Any

from pbg_rs.api.base import File, Opened
from pbg_rs.inference.answers import Answer

if TYPE_CHECKING:
    from pbg_rs.inference.interpretation import Interpreter


class Explaining(Opened):
    def explain(
        self, entity: str | None = None, *, texts: File | None = None, k: int = 5
    ) -> list[dict[str, Any]]:
        """KSR: an entity's category in each feature, or else every category, with its k typical
        entities, and its k typical words if there is a file of entity `texts`."""
        return self._interpreter(texts).explain(entity, k)

    def find(self, query: str, *, texts: File, k: int = 10) -> list[Answer]:
        """KSR: the entities whose categories best fit a query's words."""
        return self._interpreter(texts).find(query, k)

    def _interpreter(self, texts: File | None) -> "Interpreter":
        from pbg_rs.inference.interpretation import Interpreter

        table = self._read(texts, ["entity", "text"]) if texts else None
        pairs = zip(table["entity"], table["text"], strict=True) if table else ()
        return Interpreter(self._trained, self._names, pairs)

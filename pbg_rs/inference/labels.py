"""Readable labels for entities and relations whose names are ids, such as /m/027rn."""

from collections.abc import Iterable
from functools import cached_property

Owner = tuple[str | None, str]  # an entity type, or None for any, and a name


class Labels:
    """A name shows the first label that it was given, and is found by any of them."""

    def __init__(self, pairs: Iterable[tuple[Owner, str]] = ()) -> None:
        self._pairs = [(owner, label) for owner, label in pairs if label]
        self._shown = dict(reversed(self._pairs))

    def __bool__(self) -> bool:
        return bool(self._pairs)

    def of(self, name: str, entity_type: str | None = None) -> str:
        """A name's label; or the name, if it has none."""
        return self._shown.get((entity_type, name)) or self._shown.get((None, name), name)

    def owners(self, text: str) -> list[Owner]:
        """Those with this label; failing that, in any letter case and with _ for space."""
        alike = self._by_folded_label.get(_fold(text), [])
        exact = [pair for pair in alike if pair[1] == text]
        return list(dict.fromkeys(owner for owner, _ in exact or alike))

    def names(self, text: str) -> list[str]:
        return [name for _, name in self.owners(text)]

    def texts(self) -> list[str]:
        return [label for _, label in self._pairs]

    @cached_property
    def _by_folded_label(self) -> dict[str, list[tuple[Owner, str]]]:
        grouped: dict[str, list[tuple[Owner, str]]] = {}
        for pair in self._pairs:
            grouped.setdefault(_fold(pair[1]), []).append(pair)
        return grouped


def _fold(label: str) -> str:
    return label.replace("_", " ").casefold()

"""From the names that users give to indexes, and back."""

import copy
import functools
import itertools
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pbg_rs.errors import UserError, suggest
from pbg_rs.inference.labels import Labels, Owner
from pbg_rs.inference.trained import group_by
from pbg_rs.storage.edges import Edges
from pbg_rs.storage.graph import Graph

if TYPE_CHECKING:
    import pyarrow as pa

ASKED = -1  # in place of the entity that a query leaves open

Column = Sequence[str | None]
Place = Callable[[int], str]  # says where a row came from, such as file:line

_MOST_NAMES_HELD = 2**21
_SCANS_TO_REPAY_A_TABLE = 8
_MOST_NAMES_COMPARED = 5_000  # for suggestions: difflib takes tens of microseconds for each


class Entity(NamedTuple):
    type: str
    number: int  # its index among the entities of its type
    name: str


class TypedName(str):
    """TYPE:NAME, from a file that gives both. It is never itself taken for a name."""


@dataclass
class Skipped:
    """Given to a call, it takes the rows with unknown names, which would otherwise be an error."""

    rows: int = 0
    names: set[str] = field(default_factory=set)

    def add(self, names: Iterable[str], rows: int = 1) -> None:
        self.rows += rows
        self.names.update(names)


class Names:
    """A large graph's names are streamed, one partition at a time.

    Users may give a name; failing that, a label; failing that, TYPE:NAME; failing that, the
    name with its accents in another Unicode form.
    """

    def __init__(self, graph: Graph) -> None:
        graph.require_relation_names()
        self.graph, self.labels, self.relation_labels = graph, Labels(), Labels()
        is_small = graph.entity_total <= _MOST_NAMES_HELD
        # The garbage collector would walk through a list again and again.
        self._read = functools.lru_cache(None if is_small else 1)(
            lambda entity_type, part: tuple(graph.names(entity_type, part))
        )
        self._may_hold_places, self._searches = is_small, itertools.count()
        self._places = functools.cache(
            lambda *key: dict(zip(self._read(*key), itertools.count(), strict=False))
        )
        # A type is known as the config spells it, and as the imported files did.
        imported = {kind["name"]: kind["key"] for kind in graph.manifest.get("entity_types", ())}
        self.types = {key: key for key in graph.counts} | imported
        self.relations_named: dict[str, list[int]] = {}
        for number, relation in enumerate(graph.relations):
            self.relations_named.setdefault(relation.name, []).append(number)

    def with_labels(self, sources: Iterable[tuple[Sequence[tuple[str, str]], str | None]]) -> Names:
        """Each source has pairs of a name and a label, and perhaps the type that they are for.

        Where relations or several entity types are numbered, a number in a source of no type means
        the kind whose names the source matches best.
        """
        of_entities: list[tuple[Owner, str]] = []
        of_relations: list[tuple[Owner, str]] = []
        for pairs, entity_type in sources:
            named = {name for name, _ in pairs}
            kinds: dict[str, list[str | None]] = {  # None for a relation
                name: [entity.type for entity in found]
                for name, found in self._search(named).items()
            }
            for name in named & self.relations_named.keys():
                kinds.setdefault(name, []).append(None)
            best = entity_type or self._best_match(kinds, len(named))
            is_numbered = any(name.isdecimal() and len(own) > 1 for name, own in kinds.items())
            for name, label in pairs:
                is_for_one = entity_type or (is_numbered and name.isdecimal())
                if best or not is_for_one:
                    of_entities.append(((best if is_for_one else None, name), label))
                if not (best and is_for_one):
                    of_relations.append(((None, name), label))
        labelled = copy.copy(self)
        labelled.labels, labelled.relation_labels = Labels(of_entities), Labels(of_relations)
        return labelled

    def _best_match(self, kinds: Mapping[str, list[str | None]], named: int) -> str | None:
        """The entity type, or None for the relations, that shares the largest part of its names."""
        sizes: dict[str | None, int] = {k: self.graph.entity_count(k) for k in self.graph.counts}
        sizes[None] = len(self.relations_named)
        shared = Counter(itertools.chain.from_iterable(kinds.values()))
        return max(sizes, key=lambda kind: shared[kind] / (named + sizes[kind] - shared[kind]))

    def among(self, texts: Iterable[str]) -> set[str]:
        """Those that are the names of entities or relations."""
        wanted = set(texts)
        return {*self._search(wanted), *(wanted & self.relations_named.keys())}

    def edges(
        self, heads: Column, relations: Column, tails: Column, place: Place | None = None
    ) -> Edges:
        """The triples that three columns of names spell, in their order."""
        return self.triples(heads, relations, tails, place)[1]

    def triples(
        self,
        heads: Column,
        relations: Column,
        tails: Column,
        place: Place | None = None,
        skipped: Skipped | None = None,
    ) -> tuple[np.ndarray, Edges]:
        """The rows that are not skipped, and their `edges`."""
        rows, edges = self.complete(heads, relations, tails, place, skipped)
        is_first = np.diff(rows, prepend=-1) > 0  # a config may list the same relation twice
        return rows[is_first], edges.take(is_first)

    def complete(
        self,
        heads: Column,
        relations: Column,
        tails: Column,
        place: Place | None = None,
        skipped: Skipped | None = None,
    ) -> tuple[np.ndarray, Edges]:
        """Each triple that the rows can mean, with the number of its row.

        None leaves a part open. An open entity is ASKED, once for each type that it can have. An
        open relation is each of those that join the two entities' types.
        """
        known = self.find({*heads, *tails})
        fitting = functools.cache(self._relations_between)
        # Nearly every text has one meaning, and then a row takes three look-ups.
        plain: dict[str | None, Entity] = {None: _OPEN}
        plain.update((text, found[0]) for text, found in known.items() if len(found) == 1)
        no_entities = {text for text, found in known.items() if not found}
        no_relations = {r for r in {*relations} if r is not None and not self._relation_names(r)}
        numbered: list[int] = []
        for row, (head, relation, tail) in enumerate(zip(heads, relations, tails, strict=True)):
            if skipped and (unknown := no_entities & {head, tail} | no_relations & {relation}):
                skipped.add(unknown)
                continue
            try:
                lhs, rhs = plain.get(head), plain.get(tail)
                if not (lhs and rhs and (numbers := fitting(lhs.type, relation, rhs.type))):
                    lhs, rhs, numbers = self._settle(head, relation, tail, known, fitting)
            except UserError as error:
                raise placed(error, place, row) from None
            for number in numbers:
                numbered += row, lhs.number, number, rhs.number
        rows, *columns = np.array(numbered, np.int64).reshape(-1, 4).T.copy()
        return rows, Edges(*columns)

    def _settle(
        self,
        head: str | None,
        relation: str | None,
        tail: str | None,
        known: dict[str, list[Entity]],
        fitting: Callable[[str, str | None, str], list[int]],
    ) -> tuple[Entity, Entity, list[int]]:
        """The one pair of meanings whose types fit the relation."""
        pairs = itertools.product(self._meanings(head, known), self._meanings(tail, known))
        options = [(h, t, fitting(h.type, relation, t.type)) for h, t in pairs]
        fits = [option for option in options if option[2]]
        if not fits:
            raise UserError(self._explain_misfit(*options[0][:2], relation))
        self._require_one(head, {h for h, _, _ in fits})
        self._require_one(tail, {t for _, t, _ in fits})
        return fits[0]

    def entities(
        self, texts: Sequence[str], place: Place | None = None, skipped: Skipped | None = None
    ) -> dict[int, Entity]:
        """By row."""
        known = self.find(texts)
        for row, text in enumerate(texts):
            if skipped and not known[text]:
                skipped.add([text])
            elif len(known[text]) != 1:
                try:
                    self._require_one(text, set(self._meanings(text, known)))
                except UserError as error:
                    raise placed(error, place, row) from None
        return {row: known[text][0] for row, text in enumerate(texts) if known[text]}

    def relations(self, text: str) -> list[int]:
        """The relations of that name or label: one for each pair of types that it joins."""
        names = self._relation_names(text)
        if not names:
            known = [*self.relations_named, *map(self.relation_labels.of, self.relations_named)]
            raise UserError(f"The graph has no relation {text!r}.{_suggest(text, [known])}")
        if len(names) > 1:
            raise UserError(f"{text!r} can mean several relations. Give one of: {_listed(names)}.")
        return self.relations_named[names[0]]

    def _relation_names(self, text: str) -> list[str]:
        meant = [text] if text in self.relations_named else self.relation_labels.names(text)
        names = [name for name in meant if name in self.relations_named]
        return names or [
            name for name in self.relations_named if _composed(name) == _composed(text)
        ]

    @functools.cached_property
    def arrow(self) -> pa.Array:
        """Every entity's name, type after type. Only work in bulk waits for Arrow's import."""
        import pyarrow as pa

        parts = itertools.starmap(self._read, self.graph.partitions)
        return pa.concat_arrays([pa.array(names, pa.large_string()) for names in parts])

    def of(self, entity_type: str, indexes: np.ndarray) -> np.ndarray:
        """The names of the entities with these indexes, as an array of objects."""
        offsets, names = self.graph.offsets[entity_type], np.empty(len(indexes), object)
        for part, rows in group_by(self.graph.partition_of(entity_type, indexes)):
            held = self._read(entity_type, part)
            names[rows] = [held[place] for place in (indexes[rows] - offsets[part]).tolist()]
        return names

    def find(self, texts: Iterable[str | None]) -> dict[str, list[Entity]]:
        """The entities that each text can mean."""
        wanted = {text for text in texts if text is not None}
        found = self._search({text for text in wanted if not isinstance(text, TypedName)})
        indirect = {text: self._aliases(text) for text in wanted - found.keys()}
        for form in (str, _composed):
            names = {form(name) for aliases in indirect.values() for _, name in aliases}
            named = self._search(names, form)
            for text, aliases in indirect.items():
                found[text] = [
                    entity
                    for entity_type, name in aliases
                    for entity in named.get(form(name), ())
                    if entity_type in (None, entity.type)
                ]
            indirect = {t: indirect[t] for t in indirect if not (found[t] or t.isascii())}
        return found

    def _aliases(self, text: str) -> Sequence[Owner]:
        """What a text that is no name can stand for, as (type or None, name)."""
        is_typed = isinstance(text, TypedName)
        if labelled := not is_typed and self.labels.owners(text):
            return labelled
        aliases: list[Owner] = [] if is_typed or text.isascii() else [(None, text)]
        for spelling, entity_type in self.types.items():
            if spelling and text.startswith(f"{spelling}:"):
                aliases.append((entity_type, text.removeprefix(f"{spelling}:")))
        return aliases

    def _search(
        self, wanted: set[str], form: Callable[[str], str] = str
    ) -> dict[str, list[Entity]]:
        """The entities whose names, in that form, are wanted."""
        found: dict[str, list[Entity]] = {}
        if not wanted:
            return found
        looks_up = self._may_hold_places and next(self._searches) >= _SCANS_TO_REPAY_A_TABLE
        for entity_type, part in self.graph.partitions:
            names, first = self._read(entity_type, part), int(self.graph.offsets[entity_type][part])
            places: Iterable[int]
            if looks_up and form is str:
                table = self._places(entity_type, part)
                places = sorted(table[name] for name in table.keys() & wanted)
            else:
                forms = names if form is str else map(form, names)
                places = itertools.compress(itertools.count(), map(wanted.__contains__, forms))
            for place in places:
                entity = Entity(entity_type, first + place, names[place])
                found.setdefault(form(entity.name), []).append(entity)
        return found

    def _meanings(self, text: str | None, known: dict[str, list[Entity]]) -> list[Entity]:
        if text is None:
            return [_OPEN]
        if not known[text]:
            raise self.no_entity(text)
        return known[text]

    def no_entity(self, text: str) -> UserError:
        names = itertools.starmap(self._read, self.graph.partitions)
        if unused := self.labels.names(text):
            advice = f" It labels {_listed(unused)}, which the graph lacks too."
        else:
            advice = _suggest(text, itertools.chain(names, [self.labels.texts()]))
        return UserError(f"The graph has no entity {text!r}.{advice}")

    def _relations_between(self, head_type: str, text: str | None, tail_type: str) -> list[int]:
        relations = self.graph.relations
        return [
            number
            for number in (range(len(relations)) if text is None else self.relations(text))
            if head_type in (_OPEN.type, relations[number].types[0])
            and tail_type in (_OPEN.type, relations[number].types[1])
        ]

    def _require_one(self, text: str | None, entities: set[Entity]) -> None:
        if len(entities) > 1:
            is_typed = len({entity.name for entity in entities}) < len(entities)
            choices = sorted(f"{e.type}:{e.name}" if is_typed else e.name for e in entities)
            raise UserError(f"{text!r} can mean several entities. Give one of: {_listed(choices)}.")

    def _explain_misfit(self, head: Entity, tail: Entity, relation: str | None) -> str:
        given = " and ".join(
            f"the {role} {entity.name!r} has the type {entity.type}"
            for role, entity in (("head", head), ("tail", tail))
            if entity != _OPEN
        )
        if relation is None:
            return f"No relation joins these types: {given}."
        pairs = (" to ".join(self.graph.relations[r].types) for r in self.relations(relation))
        return f"The relation {relation!r} joins {', '.join(pairs)}, but {given}."


_OPEN = Entity("", ASKED, "")


def _composed(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def placed(error: UserError, place: Place | None, row: int) -> UserError:
    return UserError(f"{place(row)}: {error}") if place else error


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:10])) + ", ..." * (len(names) > 10)


def _suggest(text: str, batches: Iterable[Sequence[str]]) -> str:
    """Of very many names, only those are compared that share the most pieces with the text."""
    folded = text.casefold()
    cuts = [len(folded) * third // 3 for third in range(4)]
    pieces = [folded[start:stop] for start, stop in itertools.pairwise(cuts)]

    def shared_pieces(name: str) -> int:
        return sum(map(name.casefold().__contains__, pieces))

    kept: list[str] = []
    for names in batches:
        kept = sorted([*kept, *names], key=shared_pieces, reverse=True)[:_MOST_NAMES_COMPARED]
    kept = list(dict.fromkeys(kept))
    return suggest(text, kept) or _suggest_containing(folded, kept)


def _suggest_containing(folded: str, names: list[str]) -> str:
    """For part of a long name, or a short one in another letter case, which difflib misses."""
    containing = sorted((name for name in names if folded in name.casefold()), key=len)
    return f" Did you mean {' or '.join(map(repr, containing[:3]))}?" if containing else ""

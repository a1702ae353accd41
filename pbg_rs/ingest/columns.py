"""Which column of a table plays which role."""

import re
from collections.abc import Mapping, Sequence
from itertools import chain, count
from typing import NamedTuple

from pbg_rs.errors import UserError, suggest

Positions = dict[str, int]

NO_COLUMN = "none"
ENDS = ("head", "tail")
TRIPLE = ("head", "relation", "tail")
END_TYPES = ("head_type", "tail_type")

_ENDS = (
    "head/tail subject/object node1/node2 entity1/entity2 lhs/rhs source/target src/dst src/dest "
    "source/destination from/to start/end subj/obj h/t s/o x/y"
)


def _end_names(side: int, *suffixes: str) -> list[str]:
    names = [pair.split("/")[side] + suffix for pair in _ENDS.split() for suffix in suffixes]
    return [name for name in names if name not in ("x", "y")]  # headings only as in x_id


_END_SUFFIXES = ("", "id", "entity", "node", "nodeid", "name", "label")
_RELATION = (
    "relation predicate relationship rel metaedge relationtype relationshiptype edgetype "
    "relationid relationname relationlabel edge property pred interaction label type r p"
)
# For each role, the headings that name it, best first.
_HEADINGS = {
    "head": _end_names(0, *_END_SUFFIXES),
    "tail": _end_names(1, *_END_SUFFIXES),
    "head_type": _end_names(0, "type"),
    "tail_type": _end_names(1, "type"),
    "relation": _RELATION.split(),
    "label": ["label", "truth", "istrue"],
    "weight": ["weight", "edgeweight"],
    "entity": ["entity", "entityid", "id", "mid", "node", "nodeid", "identifier", "key", "name"],
    "text": ["text", "description", "label", "name", "title", "words"],
    "types": ["types", "type", "type1", "classes", "class", "categories", "category", "kind"],
}
# Headings of what describes an edge, and so is neither an end nor a relation.
_ATTRIBUTE = re.compile(
    r"(edge)?(weight|id|index)|sign|rating|score|count|amount|confidence|probability|distance"
    r"|(unix)?time(stamp)?|ts|date(time)?|year|(created|updated)at|unnamed0|"
)
_ROW_NUMBERS = ("", "unnamed0")  # as pandas and R head them
_KEY = re.compile(r"(.*[A-Za-z])(?:[_ ](?i:id)|(?<=[a-z])I[dD])")  # user_id, movieId


class Schema(NamedTuple):
    """The roles that a kind of table has."""

    roles: tuple[str, ...]  # in the order of a file that has no header
    optional: tuple[str, ...] = ()  # a narrow file lacks these, from the right
    named_only: tuple[str, ...] = ()  # optional, and never given by position alone
    may_be_empty: tuple[str, ...] = ()
    ragged: bool = False  # the last role takes the rest of each row

    @property
    def required(self) -> list[str]:
        return [role for role in self.roles if role not in self.optional]

    def match_header(self, fields: Sequence[str]) -> Positions | None:
        """Where the roles are, if these fields are a header in words that we know."""
        found = self.match(fields)
        keys = [at for at, f in enumerate(fields) if key_of(f) and at not in found.values()]
        keys = [at for at in keys if not is_attribute(fields[at])]
        if "tail" in self.roles and len(keys) == 2 and not found.keys() & ENDS:
            found |= zip(ENDS, keys, strict=True)
        if self.roles[0] == "entity" and len(keys) == 1 < len(fields):  # as in movieId,title
            found.setdefault("entity", keys[0])
        enough = len(found.keys() & self.roles) >= min(2, len(self.roles))
        return found if enough and found.keys() >= {*self.required} else None

    def may_hide_relation(self, fields: Sequence[str], found: Positions) -> bool:
        """An unknown column beside a head and a tail may well be their relation."""
        others = (name for at, name in enumerate(fields) if at not in found.values())
        return "relation" in {*self.roles} - found.keys() and not all(map(is_attribute, others))

    def locate(
        self, fields: Sequence[str], named: bool, chosen: Mapping[str, str], place: str
    ) -> tuple[Positions | None, bool]:
        """Each role's column (None if unclear), and whether only the columns' order says so.
        `fields` is the first row, a header if `named`; `chosen` has the flags' columns."""
        given = {
            role: _find(column, fields, named, place)
            for role, column in chosen.items()
            # Often only the held-out files have labels, and only the training files weights.
            if column != NO_COLUMN and (role not in ("label", "weight") or _has(column, fields))
        }
        own = [at for role, at in given.items() if role not in END_TYPES]
        if len({*own}) < len(own):
            raise UserError(f"{place}: the flags give one column two roles. Choose another.")
        headings = fields if named else ()
        free = [at for at in range(len(fields)) if at not in given.values()]
        known = self.match_header(headings)
        # Types, labels and weights still apply: without them, rows would be misread.
        extras = (known or self.match(headings, self.named_only)).items()
        found = {role: at for role, at in extras if role not in chosen and at in free}
        # First the flags, then a header in known words, and last the order of the columns.
        if given.keys() & self.roles[:3] and given.keys() >= {*self.required}:
            return {r: at for r, at in found.items() if r not in self.roles[:3]} | given, False
        if known and not self.may_hide_relation(headings, found | given):
            return found | given, False
        taken = {at for role, at in found.items() if role in self.named_only}
        taken |= {at for at, name in enumerate(headings) if _plain(name) in _ROW_NUMBERS}
        roles = [role for role in self.roles if role not in given]
        positions = self._by_position(roles, [at for at in free if at not in taken])
        if positions is None or any(
            found.get(role, at) != at
            or (at < len(headings) and _heads_another_role(headings[at], role))
            for role, at in positions.items()
        ):
            return None, True
        return {r: at for r, at in positions.items() if r not in chosen} | found | given, True

    def match(self, fields: Sequence[str], roles: Sequence[str] | None = None) -> Positions:
        """The columns whose headings name roles."""
        unused = {_plain(name): place for place, name in reversed(list(enumerate(fields))) if name}
        found: Positions = {}
        for role in self.roles + self.named_only if roles is None else roles:
            if heading := next((name for name in _HEADINGS[role] if name in unused), None):
                found[role] = unused.pop(heading)
        return found

    def _by_position(self, roles: list[str], free: list[int]) -> Positions | None:
        """Where the roles are among unnamed columns, unless those are too many."""
        for role in reversed(self.optional):
            if len(roles) > len(free) and role in roles:
                roles.remove(role)
        places = chain(free, count(max(free, default=-1) + 1))
        is_clear = len(free) <= len(roles) or self.ragged
        return dict(zip(roles, places, strict=False)) if is_clear else None


EDGES = Schema((*TRIPLE, "label"), ("relation", "label"), (*END_TYPES, "weight"))


def choose_columns(
    ends: Sequence[str | int] | None, types: Sequence[str | int] | None, **single: str | int | None
) -> dict[str, str]:
    """The values of --columns, --type-columns and the flags for a single column, by role."""
    chosen = {role: column for role, column in single.items() if column is not None}
    if ends is not None:
        roles = {2: ENDS, 3: TRIPLE}.get(len(ends))
        if roles is None or len(set(ends)) < len(ends) or NO_COLUMN in ends:
            raise UserError("--columns takes different columns: HEAD,RELATION,TAIL or HEAD,TAIL.")
        chosen |= zip(roles, ends, strict=True)
    if types is not None:
        types = [NO_COLUMN] * 2 if types in (NO_COLUMN, [NO_COLUMN]) else types
        if len(types) != 2:
            raise UserError("--type-columns takes two columns, HEAD_TYPE,TAIL_TYPE, or none.")
        chosen |= zip(END_TYPES, types, strict=True)
    return {role: str(column) for role, column in chosen.items()}


def header_names(chosen: Mapping[str, str]) -> list[str]:
    """The chosen columns that a header must have."""
    columns = [column for role, column in chosen.items() if role not in ("label", "weight")]
    return [column for column in columns if not column.isdecimal() and column != NO_COLUMN]


def is_heading(text: str) -> bool:
    """Whether this is a word that headers use. Single letters say too little."""
    return len(text) > 1 and any(_plain(text) in names for names in _HEADINGS.values())


def is_attribute(heading: str) -> bool:
    return bool(_ATTRIBUTE.fullmatch(_plain(heading)))


def key_of(heading: str) -> str | None:
    """`user` for a heading such as user_id."""
    key = _KEY.fullmatch(heading.strip("# "))
    return key and key[1]


def holds_more_of(heading: str, role: str) -> bool:
    """Whether a column holds more of a role's values: it is unnamed, or named as `type 2` is."""
    return _plain(heading).rstrip("0123456789") in ("", *_HEADINGS[role])


def has_columns(fields: Sequence[str], names: Sequence[str]) -> bool:
    return {*map(_folded, names)} <= {*map(_folded, fields)}


def quote_row(fields: Sequence[str]) -> str:
    """A row for a message, cut to a readable length."""
    shown = ", ".join(repr(field[:60]) for field in fields[:15])
    return f"[{shown}{', ...' * (len(fields) > 15)}]"


def names_role(heading: str, role: str) -> bool:
    return _plain(heading) in _HEADINGS[role]


def _heads_another_role(heading: str, role: str) -> bool:
    own = (role, *ENDS) if role == "entity" else (role,)
    is_own = any(names_role(heading, one) for one in own)
    return (is_heading(heading) or is_attribute(heading)) and not is_own


def _has(column: str, fields: Sequence[str]) -> bool:
    return int(column) <= len(fields) if column.isdecimal() else has_columns(fields, [column])


def _find(column: str, fields: Sequence[str], named: bool, place: str) -> int:
    if column.isdecimal() and 1 <= int(column) <= len(fields):
        return int(column) - 1
    if named and not column.isdecimal() and has_columns(fields, [column]):
        folded = [*map(_folded, fields)]
        return fields.index(column) if column in fields else folded.index(_folded(column))
    hint = "" if column.isdecimal() else suggest(column, fields)
    raise UserError(
        f"{place}: there is no column {column!r} in {quote_row(fields)}.{hint} "
        f"Give a name from the header, or a position from 1 to {len(fields)}."
    )


def _folded(name: str) -> str:
    return name.strip().casefold()


def _plain(heading: str) -> str:
    # Neo4j has name:START_ID(Space) and weight:float.
    bare = re.sub(
        r"^.*:(?=(start|end)_id)|\(.*\)$|:(float|double|int|long)$", "", heading[:100].casefold()
    )
    return re.sub(r"[\s_:#%-]", "", bare)

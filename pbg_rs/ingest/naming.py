"""The relation and the entity types of inputs that have no columns for them."""

import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from pbg_rs.errors import UserError
from pbg_rs.ingest import roles
from pbg_rs.ingest.columns import END_TYPES, ENDS, NO_COLUMN, is_heading, key_of
from pbg_rs.ingest.loading import LoadedSource

PLAIN_RELATION = "edge"

Pair = tuple[str, str]

# Words for a kind of thing, and for the part that a thing plays in an edge. No rule tells them
# apart: user and item are two kinds, but user and friend are one.
_KIND_WORDS = """
    account actor ad album app article artist author book brand business category chemical city
    client company compound country course customer device director disease doc document drug event
    film game gene genre group item job keyword location merchant movie news order page paper
    pathway patient person place player playlist post product protein query question recipe
    restaurant session shop skill song store student symptom tag team topic track user venue video
"""
_ROLE_WORDS = (
    "parent child sender receiver recipient friend neighbor neighbour left right first second"
)
_SPLIT_WORD = re.compile(
    r"(?i)[-_.]?(?<![a-z])(train(ing)?|valid(ation)?|val|dev|test)(?![a-z])[-_.]?"
)
_SUFFIXES = re.compile(r"(\.[A-Za-z]\w{0,6})+$")


def name_relations(loaded: Sequence[LoadedSource], earlier: Collection[str]) -> None:
    """One relation for each training file, unless they are parts of one edge list."""
    unnamed = [one for one in loaded if "relation" not in one.source.positions]
    given = loaded[0].source.options.relation
    if given and not unnamed:
        raise UserError(
            f"--relation is for files without relations, and {loaded[0].source.name} has a column "
            "of them. Leave it out, or choose two columns with --columns."
        )
    if not given and 0 < len(unnamed) < len(loaded):
        named = next(one for one in loaded if "relation" in one.source.positions)
        raise UserError(
            f"{named.source.name} has a relation column and {unnamed[0].source.name} has none. "
            "Name its relation with --relation."
        )
    train = [one for one in unnamed if one.split == "train"]
    for names in zip(*map(_names_in_path, train), strict=True):
        if len({re.sub(r"\d+", "", name) for name in names}) > 1:
            for one, name in zip(train, names, strict=True):
                one.relation = name or PLAIN_RELATION
            break
    known = {*earlier, *filter(None, (one.relation for one in train))} or {PLAIN_RELATION}
    for one in unnamed:
        only = known if len(known) == 1 else known & {PLAIN_RELATION}
        matches = [name for name in _names_in_path(one) if name in known] or [*only]
        one.relation = given or one.relation or next(iter(matches), None)
        if one.relation is None:
            raise UserError(
                f"{one.source.name} has no relation column, and the graph has several relations. "
                f"Name the file after its relation, such as {min(known)!r}, or give --relation."
            )


def name_types(
    loaded: Sequence[LoadedSource],
    relations: Sequence[tuple[str, Pair]],
    headed_types: Mapping[Pair, Pair],
) -> bool:
    """Whether the graph has types. An earlier import gives its `relations` with their types, and
    the types that it found under each pair of headings."""
    options = loaded[0].source.options
    relations, headed_types = list(relations), dict(headed_types)
    stays_untyped = (
        options.columns.get("head_type") == NO_COLUMN or ("", "") in dict(relations).values()
    )
    for one in loaded:
        columns = one.source.columns
        if options.head_type and options.tail_type:
            one.types = options.head_type, options.tail_type
        elif len(columns.keys() & END_TYPES) == 1:
            raise UserError(
                f"{one.source.name} gives the type of only one end of each edge. Name both columns "
                "with --type-columns, or import with --type-columns none."
            )
        elif not (stays_untyped or options.type_prefix or "head_type" in columns):
            headings = columns["head"], columns["tail"]
            relation_pairs = {pair for name, pair in relations if one.relation in (None, name)}
            own = one.source.types or (headed_types.get(headings) if one.source.headings else None)
            one.types = (
                own
                or _types_in_headings(one)
                or (relation_pairs.pop() if len(relation_pairs) == 1 else None)
            )
        if one.types:
            relations.append((one.relation or "", one.types))
    typed = {bool(one.types) or "head_type" in one.source.positions: one for one in loaded}
    if len(typed) > 1 and not options.type_prefix:
        raise UserError(
            f"{typed[True].source.name} gives entity types and {typed[False].source.name} does "
            "not. Head the files alike, or import with --type-columns none."
        )
    return True in typed or bool(options.type_prefix)


def notes_on_types(first: LoadedSource) -> list[str]:
    """For a graph without types: signs that it may have some."""
    heads, tails = (first.sample[end] for end in ENDS)
    if heads and all(name.find("::") > 0 for name in heads + tails):
        return ["Names have '::' in them. If it ends their type, import with --type-prefix ::"]
    if first.relation and _share_numbers(first):
        return [
            "The numbers in both columns were taken as one kind of entity. If they are two, such "
            f"as users and items, import with {roles.TWO_KINDS}"
        ]
    return []


def _names_in_path(loaded: LoadedSource) -> tuple[str, str]:
    """The names of the file and of its folder, less any suffixes and the name of a split."""
    path = Path(loaded.source.name).absolute()
    stem, folder = (
        _SPLIT_WORD.sub("", n) for n in (_SUFFIXES.sub("", path.name), path.parent.name)
    )
    return (stem, folder) if path.is_dir() or path.is_file() else ("", "")


def _types_in_headings(loaded: LoadedSource) -> Pair | None:
    headings = [loaded.source.columns[end] for end in ENDS]
    spaces = [re.search(r"(?i):(?:start|end)_id\((.+)\)$", heading) for heading in headings]
    if spaces[0] and spaces[1]:  # Neo4j's
        return spaces[0][1], spaces[1][1]
    head, tail = (
        re.sub(r"(?<=...)[_ ]?(id|idx|index)$", "", h.strip("# ").lower()) for h in headings
    )
    words = [head, tail]
    if head != tail and {*words} <= {*_KIND_WORDS.split()}:
        return (head, tail) if all(map(key_of, headings)) or _share_numbers(loaded) else None
    are_alike = words[0][:3] == words[1][:3] or words[0] in words[1] or words[1] in words[0]
    starts = [word.split("_")[0] for word in words]  # as in from_user
    are_roles = any(
        is_heading(word) or word in _ROLE_WORDS.split() or len(word) < 3 for word in starts
    )
    if not (are_alike or are_roles) and _share_numbers(loaded):
        flags = shlex.join(["--head-type", head, "--tail-type", tail])
        raise UserError(
            f"{loaded.source.name}: {headings[0]!r} and {headings[1]!r} have some of the same "
            f"numbers. If they are two kinds of entity, import with {flags}; if they are one, "
            "with --type-columns none."
        )
    return None


def _share_numbers(loaded: LoadedSource) -> bool:
    return roles.share_numbers(loaded.sample["head"], loaded.sample["tail"])

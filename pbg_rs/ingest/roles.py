"""Whether what columns hold suits the roles that their order gives them, and what else it suits."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence

from pbg_rs.errors import UserError
from pbg_rs.ingest.columns import is_attribute, quote_row

NUMBER = r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?"

_INTEGER = r"-?\d+"
_TIME = r"1\d{9}(\d{3})?(\.\d+)?|[89]\d{8}|\d{1,4}[-/.]\d\d?[-/.]\d{1,4}([T ].*)?"
_SHOWN_ROWS = 3

Rows = Sequence[Sequence[str]]
Column = Sequence[str]


def contradiction(heads: Column, relations: Column, tails: Column) -> str | None:
    """Why these columns are unlikely to be heads, relations and tails; None if they are likely."""
    ends = overlap(heads, tails)
    for role, end in (("heads", heads), ("tails", tails)):
        # Numbered entities and relations both start from 0, so they share names by chance.
        is_chance = are_all(_INTEGER, relations) and len({*relations} & {*end}) < 5
        least = 0.5 if are_all(_INTEGER, relations) else 0.1
        if not is_chance and overlap(relations, end) > max(least, 2 * ends - 1e-9):
            return f"the relations would have the {role}' names"
    head_count, relation_count, tail_count = (len(set(c)) for c in (heads, relations, tails))
    # Ratings and counts are also the numbers of the first few heads.
    is_chance = are_all(_INTEGER, tails) and head_count > max(8, 2 * tail_count - 1)
    if ends >= (0.6 if is_chance else 0.1):
        return None
    # The ends would be two kinds.
    if relation_count > 1 and _is_measure(tails) and not _is_measure(heads):
        return "every tail would be a time or a weight"
    fewest = min(head_count, tail_count)
    if are_all(_INTEGER, tails):
        is_many = relation_count > max(2, fewest) and fewest <= len(tails) / 2
    else:
        is_many = relation_count > max(4, 2 * tail_count) and head_count > tail_count
    if is_many or relation_count > max(100, 10 * fewest):
        return "there would be more relations than heads or tails"
    return None


def refusal(
    problem: str, rows: Rows, headings: Sequence[str], samples: Mapping[int, Column] | None = None
) -> UserError:
    """Shows the first rows, and the flags for each reading, the likeliest first. `samples` has
    fairer samples of some columns than the first rows are."""
    columns: list[Column] = [*zip(*rows, strict=False)]
    is_headed = not headings and len(rows) > 2 and any(map(_has_heading, columns))
    columns = [(samples or {}).get(at, column)[is_headed:] for at, column in enumerate(columns)]
    lines = [f"{problem}. The rows start:"]
    lines += [f"  {quote_row(row)}" for row in filter(None, [headings, *rows[:_SHOWN_ROWS]])]
    lines.append("Import with the flags that read the first edge as you mean it:")
    for places, more in _readings(columns, headings):
        flags = ["--header"] * is_headed + ["--columns", ",".join(str(at + 1) for at in places)]
        roles = ("head", "tail") if len(places) == 2 else ("head", "relation", "tail")
        edge = dict(zip(roles, places, strict=True)) | more
        for role, at in more.items():
            flags += [f"--{role}-column", "none" if at is None else str(at + 1)]
        meaning = ", ".join(
            f"{r} {columns[at][0][:60]!r}" for r, at in edge.items() if at is not None
        )
        lines.append(f"  {shlex.join(flags):<34}  ({meaning})")
    return UserError("\n".join(lines))


def overlap(one: Column, other: Column) -> float:
    """The share of all their names that two columns both have."""
    return len({*one} & {*other}) / len({*one, *other})


def are_all(pattern: str, column: Column) -> bool:
    """The first value may be a heading."""
    return all(map(re.compile(pattern).fullmatch, column[1:] or column))


def _readings(
    columns: Sequence[Column], headings: Sequence[str]
) -> Iterator[tuple[tuple[int, ...], dict[str, int | None]]]:
    """The columns of the ends and any relation, and those of other roles."""
    everything = range(len(columns))
    names = [at for at in everything if not (at < len(headings) and is_attribute(headings[at]))]
    is_numbered = ",".join(columns[0][:3]) in ("0,1,2", "1,2,3") and len(names) > 3
    names = names[is_numbered:] if len(names) > 1 else list(everything)
    first, second, *rest = names
    readings: list[tuple[int, ...]] = [(first, second)]
    if rest:
        third = rest[0]
        orders = [(first, second, third), (first, third, second), (second, first, third)]
        likely = [order for order in orders if not contradiction(*(columns[at] for at in order))]
        likely.sort(key=lambda order: -overlap(columns[order[0]], columns[order[2]]))
        is_amount = _is_measure(columns[third]) or are_all(r"-?[1-9]\d*", columns[third])
        if is_amount and orders[0] not in likely:
            readings += [order for order in likely[:1] if len({*columns[third]}) <= 10]
        else:
            readings = likely + readings
        readings += [orders[0]] * (orders[0] not in readings)
    for places in readings:
        others = [at for at in everything if at not in places and at > max(places)]
        signs = [at for at in others if {*columns[at]} == {"1", "-1"}]
        weights = [at for at in others if _is_weight(columns[at])]
        if signs and len(places) == 3:
            yield places, {"label": signs[0]}
        elif weights and not signs:
            yield places, {"weight": weights[0]}
        yield places, {"label": None} if signs else {}


def _is_measure(column: Column) -> bool:
    return are_all(_TIME, column) or (are_all(NUMBER, column) and not are_all(r"\d+", column))


def _is_weight(column: Column) -> bool:
    return are_all(f"(?!-){NUMBER}", column) and not are_all(_TIME, column)


def _has_heading(column: Column) -> bool:
    quantity = f"{NUMBER}|{_TIME}"
    return are_all(quantity, column) and not re.fullmatch(quantity, column[0])

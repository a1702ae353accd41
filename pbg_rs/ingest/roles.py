"""Checks that columns hold what their roles need, and suggests flags where they do not."""

import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from pbg_rs.errors import UserError
from pbg_rs.ingest.columns import EDGES, ENDS, TRIPLE, is_attribute, quote_row

NUMBER = r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?"
TRUE_LABELS = ("1", "+1", "1.0", "true")
LABELS = (*TRUE_LABELS, "-1", "0", "-1.0", "0.0", "false")
TWO_KINDS = "--head-type user --tail-type item"

_INTEGER = r"-?\d+"
_TIME = r"1\d{9}(\d{3})?(\.\d+)?|[89]\d{8}|\d{1,4}[-/.]\d\d?[-/.]\d{1,4}([T ].*)?"
_SHOWN_ROWS = 3

Rows = Sequence[Sequence[str]]
Column = Sequence[str]


def contradiction(heads: Column, relations: Column, tails: Column) -> str | None:
    """Why these columns are unlikely to be heads, relations and tails; None if they are likely."""
    ends, are_numbered = _overlap(heads, tails), _are_all(_INTEGER, relations)
    for role, end in (("heads", heads), ("tails", tails)):
        # Numbered entities and relations both start from 0, so they share names by chance.
        least_count, least_share = (5, 0.5) if are_numbered else (1, 0.1)
        count, share = len({*relations} & {*end}), _overlap(relations, end)
        if count >= least_count and share > least_share and share >= 2 * ends:
            return f"the relations would have the {role}' names"

    head_count, relation_count, tail_count = (len({*names}) for names in (heads, relations, tails))
    are_all_numbered = are_numbered and _are_all(_INTEGER, heads) and _are_all(_INTEGER, tails)
    # A graph with about as many relations as entities is rare, and its two ends look alike.
    are_as_many = relation_count > max(20, 0.8 * min(head_count, tail_count))
    if are_all_numbered and are_as_many and _differ_in_spread(heads[1:], tails[1:]):
        return "there would be as many relations as entities, and the tails are unlike the heads"

    # Ratings and counts are also the numbers of the first few heads.
    may_be_ratings = _are_all(_INTEGER, tails) and head_count >= max(9, 2 * tail_count)
    if ends >= (0.6 if may_be_ratings else 0.1):
        return None

    # The ends would be two kinds, so only the relations' number and the tails' form can tell.
    if relation_count > 1 and _is_measure(tails) and not _is_measure(heads):
        return "every tail would be a time or a weight"
    if _are_all(_INTEGER, tails):
        fewest = tail_count if are_numbered else min(head_count, tail_count)
        are_many = relation_count > max(2, fewest) and fewest <= len(tails) / 2
    else:
        are_many = relation_count > max(4, 2 * tail_count) and head_count > tail_count
    if are_many or relation_count > max(100, 10 * min(head_count, tail_count)):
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
    for places in (orders := _likely_orders(columns, headings)):
        for more in _other_roles(columns, places, headings):
            flags = [*["--header"] * is_headed, "--columns", ",".join(str(at + 1) for at in places)]
            for role, at in more.items():
                flags += [f"--{role}-column", "none" if at is None else str(at + 1)]
            edge = {**dict(zip(ENDS if len(places) == 2 else TRIPLE, places, strict=True)), **more}
            shown = [
                f"{role} {columns[at][0][:60]!r}" for role, at in edge.items() if at is not None
            ]
            lines.append(f"  {' '.join(flags):<34}  ({', '.join(shown)})")
    if share_numbers(columns[orders[0][0]], columns[orders[0][-1]]):
        lines.append(f"If heads and tails are two kinds of entity, also name them: {TWO_KINDS}")
    return UserError("\n".join(lines))


def _overlap(one: Column, other: Column) -> float:
    """The share of all their names that two columns both have."""
    return len({*one} & {*other}) / len({*one, *other})


def _differ_in_spread(one: Column, other: Column) -> bool:
    """Whether two columns of numbers are distributed differently, by well more than chance would
    explain. The gap is the Kolmogorov-Smirnov statistic."""
    first, second = (np.sort(np.array(column, float)) for column in (one, other))
    both = np.concatenate([first, second])
    gap = np.abs(first.searchsorted(both, "right") - second.searchsorted(both, "right")).max()
    return bool(gap / len(one) > 0.2 + 1.5 / len(one) ** 0.5)


def share_numbers(heads: Column, tails: Column) -> bool:
    """Whether the ends are numbers, from ranges that meet."""
    if not (heads and all(re.fullmatch(r"\d{1,18}", name) for name in (*heads, *tails))):
        return False
    one, other = [*map(int, heads)], [*map(int, tails)]
    return min(one) <= max(other) and min(other) <= max(one)


def _are_all(pattern: str, column: Column) -> bool:
    """The first value may be a heading."""
    return all(map(re.compile(pattern).fullmatch, column[1:] or column))


def _likely_orders(columns: Sequence[Column], headings: Sequence[str]) -> list[tuple[int, ...]]:
    """The places of the head, of any relation, and of the tail."""
    everything = list(range(len(columns)))
    names = [at for at in everything if not (at < len(headings) and is_attribute(headings[at]))]
    if headed := EDGES.match_header(headings):
        head, tail = headed["head"], headed["tail"]
        others = sorted({*names} - {*headed.values()}, key=lambda at: len({*columns[at]}))[:3]
        few = [at for at in others if 1 < len({*columns[at]}) <= len(columns[at]) / 2]
        relations = [*few, None, *(at for at in others if at not in few)]
        return [(head, tail) if at is None else (head, at, tail) for at in relations]
    is_numbered = ",".join(columns[0][:3]) in ("0,1,2", "1,2,3") and len(names) > 3
    first, second, *rest = names[is_numbered:] if len(names) > 1 else everything
    if not rest:
        return [(first, second)]
    third = rest[0]
    usual, *unusual = [(first, second, third), (first, third, second), (second, first, third)]
    likely = [o for o in (usual, *unusual) if not contradiction(*(columns[at] for at in o))]
    likely.sort(key=lambda order: -_overlap(columns[order[0]], columns[order[2]]))
    is_amount = _is_measure(columns[third]) or _are_all(r"-?[1-9]\d*", columns[third])
    if is_amount and usual not in likely:
        return [(first, second), *likely[: len({*columns[third]}) <= 10], usual]
    return list(dict.fromkeys([*likely, (first, second), usual]))


def _other_roles(
    columns: Sequence[Column], places: Sequence[int], headings: Sequence[str]
) -> Iterator[Mapping[str, int | None]]:
    """What the columns after those may be. None overrules a column's look."""
    others = range(max(places) + 1, len(columns))
    signs = [at for at in others if {*columns[at]} == {"1", "-1"}]
    weights = [at for at in others if _is_weight(columns[at])]
    if weight := EDGES.match(headings, ["weight"]):
        yield weight
        return
    if signs and len(places) == 3:
        yield {"label": signs[0]}
    elif weights and not signs:
        yield {"weight": weights[0]}
    yield {"label": None} if signs else {}


def _is_measure(column: Column) -> bool:
    return _are_all(_TIME, column) or (_are_all(NUMBER, column) and not _are_all(r"\d+", column))


def _is_weight(column: Column) -> bool:
    return _are_all(f"(?!-){NUMBER}", column) and not _are_all(_TIME, column)


def _has_heading(column: Column) -> bool:
    quantity = f"{NUMBER}|{_TIME}"
    return _are_all(quantity, column) and not re.fullmatch(quantity, column[0])

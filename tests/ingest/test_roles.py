"""Columns are checked against their roles, and the advice is tested by following it."""

import bz2
import csv
import gzip
import io
import itertools
import json
import random
import re
import shlex

import pytest
from ingest.imported import Imported, random_edges, text
from typer.testing import CliRunner

from pbg_rs.cli import app
from pbg_rs.errors import UserError

TRIPLES = random_edges(40, 12)
PAIRS = sorted({(head, tail) for head, _, tail in TRIPLES})
NUMBERED = [(head[1:], tail[1:]) for head, tail in PAIRS]
TWO_KINDS = [(head, str(100 + int(tail))) for head, tail in NUMBERED]
DENSE = sorted({(head[1:], tail[1:]) for head, _, tail in random_edges(150, 31)})
SPARSE = [(str(n), str(300 + n * 37 % 101)) for n in range(100)]


@pytest.fixture
def command(tmp_path):
    folders = (tmp_path / f"out{number}" for number in itertools.count())

    def command(path, *flags):
        arguments = ["import", "--json", "--train", path, "--out", out := next(folders), *flags]
        result = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
        return Imported(out, json.loads(result.stdout))

    return command


def readings(error):
    """The flags of each reading that a refusal offers, and the first edge that it promises."""
    offers = re.findall(r"^  (--.*?) +\((.*)\)$", str(error), re.M)
    return [(shlex.split(flags), dict(re.findall(r"(\w+) '(.*?)'", e))) for flags, e in offers]


def plain(pairs):
    return sorted((head, "edge", tail) for head, tail in pairs)


def with_more(pairs, *columns):
    return [(*pair, *(str(column(n)) for column in columns)) for n, pair in enumerate(pairs)]


def time(number):
    return 1_700_000_000 + 977 * number


def rating(number):
    return 1 + number % 5


MISFITS = {
    "times": (with_more(NUMBERED, time), plain(NUMBERED)),
    "dates between two kinds": (with_more(TWO_KINDS, "2024-01-{:02}".format), plain(TWO_KINDS)),
    "weights": (with_more(PAIRS, lambda n: n / 8), plain(PAIRS)),
    "signs": (with_more(NUMBERED, lambda n: (-1) ** n), plain(NUMBERED)),
    "ratings": (with_more(TWO_KINDS, rating), plain(TWO_KINDS)),
    "ratings and times": (with_more(TWO_KINDS, rating, time), plain(TWO_KINDS)),
    "counts in the range of the names": (
        with_more(DENSE, lambda n: 1 + (n % 29) ** 3 // 800),
        plain(DENSE),
    ),
    "seconds from the start": (with_more(SPARSE, lambda n: 900 + 7 * n), plain(SPARSE)),
    "an unknown header": ([("who", "whom", "cost"), *with_more(PAIRS, rating)], plain(PAIRS)),
    "a note beside the ends": (
        [("note", "from", "to"), *((f"seen {n}", *pair) for n, pair in enumerate(PAIRS))],
        plain(PAIRS),
    ),
    "a relation beside the ends": (
        [("to", "from", "how"), *((t, h, r) for h, r, t in TRIPLES)],
        TRIPLES,
    ),
    "weighted triples": (with_more(TRIPLES, lambda n: n / 8), TRIPLES),
    "numbered triples": ([(str(n), *edge) for n, edge in enumerate(TRIPLES)], TRIPLES),
    "relation last": ([(h, t, r) for h, r, t in TRIPLES], TRIPLES),
    "relation first": ([(r, h, t) for h, r, t in TRIPLES], TRIPLES),
    "numbers, relation last": (
        [(h[1:], t[1:], r[1:]) for h, r, t in TRIPLES],
        sorted((h[1:], r[1:], t[1:]) for h, r, t in TRIPLES),
    ),
    "two kinds, relation last": (
        [(h, f"x{t}", r) for h, r, t in TRIPLES],
        sorted((h, r, f"x{t}") for h, r, t in TRIPLES),
    ),
}


@pytest.mark.parametrize("kind", MISFITS)
def test_a_misfit_is_refused_and_the_first_advice_is_right(command, save, kind):
    rows, right = MISFITS[kind]
    path = save(text(rows))
    with pytest.raises(UserError) as refusal:
        command(path)
    [(flags, _), *_] = readings(refusal.value)
    assert command(path, *flags).edges() == right


@pytest.mark.parametrize("kind", ["signs", "ratings and times", "an unknown header"])
def test_every_advice_gives_the_edge_that_it_shows(command, save, kind):
    path = save(text(MISFITS[kind][0]))
    with pytest.raises(UserError) as refusal:
        command(path)
    offers = readings(refusal.value)
    assert len(offers) > 1
    for flags, promised in offers:
        [source] = command(path, *flags).summary["sources"]
        edge = {role: str(value).removesuffix(".0") for role, value in source["first_edge"].items()}
        assert edge == {"relation": "edge"} | promised


@pytest.mark.parametrize(
    "edges",
    [
        [(h[1:], r[1:], t[1:]) for h, r, t in TRIPLES],
        [(h[1:], r[1:], str(100 + int(t[1:]))) for h, r, t in TRIPLES],
        [(str(n % 4), str(n), str(n * n % 3)) for n in range(20)],
        [(head, str(n % 40), tail) for n, (head, tail) in enumerate(DENSE)],
        [(f"e{n % 3}", f"r{n}", f"e{n % 2}") for n in range(20)],
        [("0", str(n), str(10 + n)) for n in range(6)],
        [("0", "0", "1")],
    ],
    ids=[
        "numbers",
        "two kinds of numbers",
        "many numbered relations",
        "numbers from one range",
        "many relations",
        "one head",
        "one row",
    ],
)
def test_triples_need_no_flag(imported, edges):
    assert imported(text(edges)).edges() == sorted(edges)


def write_in_some_shape(draw):
    """A random graph, and a file of it as somebody might have saved it."""
    stem = draw.choice(["", "n", "New Yörk ", 'a, "b" '])
    entities = [f"{stem}{number}" for number in range(draw.randint(15, 60))]
    tails = draw.choice([entities, [f"{stem}{number}" for number in range(100, 130)]])
    relations = draw.choice([["edge"], ["likes", "owns", "is a"]])
    edges = sorted({tuple(map(draw.choice, (entities, relations, tails))) for _ in range(150)})
    columns = dict(zip(["head", "relation", "tail"], zip(*edges, strict=True), strict=True))
    if relations == ["edge"]:
        del columns["relation"]
    elif draw.random() < 0.4:
        columns["relation"] = columns.pop("relation")
    more = {
        "weight": lambda: round(draw.random(), 3),
        "timestamp": lambda: time(draw.randrange(999)),
    }
    for name in draw.sample(sorted(more), draw.choice([0, 0, 1, 2])):
        columns[name] = [more[name]() for _ in edges]
    rows, content = list(zip(*columns.values(), strict=True)), io.StringIO()
    draw.shuffle(rows)
    separator = draw.choice(["\t", ",", ";", "|", "json"])
    if separator == "json":
        content.writelines(json.dumps(dict(zip(columns, row, strict=True))) + "\n" for row in rows)
    else:
        header = [[*map(draw.choice([str.lower, str.title]), columns)]] * draw.choice([0, 1])
        content.write(draw.choice(["", "\ufeff", "# a note\n", "Title\n\n"]))
        quoting = draw.choice([csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC])
        csv.writer(
            content,
            delimiter=separator,
            lineterminator=draw.choice(["\n", "\r\n"]),
            quoting=csv.QUOTE_ALL if separator == "\t" and '"' in stem else quoting,
        ).writerows(header + rows)
    return edges, draw.choice([bytes, gzip.compress, bz2.compress])(content.getvalue().encode())


@pytest.mark.parametrize("seed", range(30))
def test_an_ordinary_file_gives_its_graph_at_once_or_on_the_first_advice(command, save, seed):
    edges, content = write_in_some_shape(random.Random(seed))
    try:
        run = command(save(content))
    except UserError as refusal:
        is_separator = "by ',' or by '|'" in str(refusal)
        flags = ["--separator", "|"] if is_separator else readings(refusal)[0][0]
        run = command(save(content), *flags)
    assert run.edges() == edges

"""`pbg-rs predict`, `score` and `similar`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import pbg_rs
from pbg_rs.cli.output import CheckpointArgument, JsonFlag, as_utf8, print_json, print_table
from pbg_rs.cli.reading import Reading, with_reading_flags
from pbg_rs.errors import UserError

if TYPE_CHECKING:
    from pbg_rs.api import Embeddings

NameOption = Annotated[str | None, Option(metavar="NAME", callback=as_utf8)]
CountOption = Annotated[int, Option("-k", help="How many answers to give.")]
LabelsOption = Annotated[
    list[Path] | None,
    Option(metavar="FILE", help="Names and their readable labels, in two columns; may repeat."),
]


@with_reading_flags
def predict(
    reading: Reading,
    checkpoint: CheckpointArgument,
    head: NameOption = None,
    relation: NameOption = None,
    tail: NameOption = None,
    queries: Annotated[
        Path | None, Option(metavar="FILE", help="Triples with ? for the part to predict.")
    ] = None,
    k: CountOption = 10,
    include_known: Annotated[
        bool, Option("--include-known", help="Keep answers that the graph already holds.")
    ] = False,
    include_self: Annotated[
        bool, Option("--include-self", help="Let the query's entity be its own answer.")
    ] = False,
    index: Annotated[
        Path | None,
        Option(metavar="DIR", help="Search approximately, with `pbg-rs index`'s output."),
    ] = None,
    labels: LabelsOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Give two of --head, --relation and --tail, and get the best values of the third."""
    if queries and (head, relation, tail) != (None, None, None):
        raise UserError("Give either --queries, or two of --head, --relation and --tail.")
    model = load(checkpoint, labels, reading, queries, takes_two_columns=True)
    if index:
        model = model.with_index(index)
    options: dict[str, Any] = {"k": k, "include_known": include_known, "include_self": include_self}
    if queries:
        _print(model.predict_file(queries, **options), as_json)
    else:
        _print(model.predict(head, relation, tail, **options), as_json)


@with_reading_flags
def score(
    reading: Reading,
    checkpoint: CheckpointArgument,
    file: Annotated[Path, Argument(help="Triples: head, relation, tail.")],
    labels: LabelsOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Score each triple of a file. Higher is more plausible."""
    _print(load(checkpoint, labels, reading, file).score(file), as_json)


@with_reading_flags
def similar(
    reading: Reading,
    checkpoint: CheckpointArgument,
    name: Annotated[str | None, Argument(help="An entity.", callback=as_utf8)] = None,
    queries: Annotated[Path | None, Option(metavar="FILE", help="Entities, one a line.")] = None,
    k: CountOption = 10,
    metric: Annotated[str, Option(help="cos, dot, l2, squared_l2 or l1.")] = "cos",
    labels: LabelsOption = None,
    as_json: JsonFlag = False,
) -> None:
    """List the entities whose embeddings are closest to a given one's."""
    if name is not None and queries is None:
        _print(load(checkpoint, labels, reading).similar(name, k=k, metric=metric), as_json)
    elif name is None and queries is not None:
        model = load(checkpoint, labels, reading, queries)
        _print(model.similar_file(queries, k=k, metric=metric), as_json)
    else:
        raise UserError("Give either an entity's name, or --queries.")


def load(
    checkpoint: Path,
    labels: list[Path] | None,
    reading: Reading,
    file: Path | None = None,
    takes_two_columns: bool = False,
) -> "Embeddings":
    """--columns is for the command's own `file`, or else for the labels."""
    if reading and not (file or labels):
        raise UserError(f"--{next(iter(reading))} says how to read a file, and none is given.")
    is_pair = len(reading.get("columns", ())) == 2
    are_for_labels = labels and (not file or (is_pair and not takes_two_columns))
    columns = reading.pop("columns", ()) if are_for_labels else ()
    model = pbg_rs.load(checkpoint).with_reading(**reading)
    return model.with_labels(*labels, columns=columns) if labels else model


def _print(results: list[dict[str, Any]], as_json: bool) -> None:
    if as_json:
        print_json(results)
    elif not results:
        print("No answers: every candidate is left out.")
    elif "answers" not in results[0]:
        keys = list(dict.fromkeys(key for result in results for key in result))
        print_table(keys, [[result.get(key, "") for key in keys] for result in results])
    else:
        for *query, answers in (result.values() for result in results):
            print(*("?" if name is None else repr(name) for name in query))
            _print(answers, as_json)
            print()

"""`pbg-rs predict`, `score` and `similar`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import pbg_rs
from pbg_rs.cli.output import (
    CheckpointArgument,
    JsonFlag,
    as_utf8,
    clean_up_on_sigterm,
    print_json,
    print_table,
)
from pbg_rs.cli.reading import Reading, with_reading_flags
from pbg_rs.errors import UserError
from pbg_rs.results import PredictOptions, ScoreOptions, Written

if TYPE_CHECKING:
    from pbg_rs.api import Embeddings

NameOption = Annotated[str | None, Option(metavar="NAME", callback=as_utf8)]
CountOption = Annotated[int, Option("-k", help="How many answers to give.")]
LabelsOption = Annotated[
    list[Path] | None,
    Option(metavar="FILE", help="Names and their readable labels, in two columns; may repeat."),
]
NewEdgesOption = Annotated[
    Path | None,
    Option(metavar="FILE", help="Edges whose new entities to embed first; nothing old moves."),
]
OutOption = Annotated[
    Path | None,
    Option(metavar="FILE", help="Stream a row for each answer to a .parquet, .csv or .tsv file."),
]
BaseRateOption = Annotated[
    float | None,
    Option(metavar="P", help="The share that you expect to be true; implies --probabilities."),
]


def _flag(name: str, help: str) -> Any:
    return Option(f"--{name}", help=help)


OverwriteFlag = Annotated[bool, _flag("overwrite", "Replace the file in --out.")]
SkipFlag = Annotated[bool, _flag("skip-unknown", "List unknown names, and go on without them.")]
KnownFlag = Annotated[bool, _flag("mark-known", "Say whether the graph holds each triple.")]
ProbabilitiesFlag = Annotated[bool, _flag("probabilities", "Add each triple's probability.")]


@with_reading_flags
def predict(
    reading: Reading,
    checkpoint: CheckpointArgument,
    head: NameOption = None,
    relation: NameOption = None,
    tail: NameOption = None,
    queries: Annotated[
        Path | None,
        Option(
            metavar="FILE", help="Triples with ? for the part to predict; or --relation's heads."
        ),
    ] = None,
    all_heads: Annotated[bool, _flag("all-heads", "Predict tails for every head.")] = False,
    all_tails: Annotated[bool, _flag("all-tails", "Predict heads for every tail.")] = False,
    k: CountOption = 10,
    among: Annotated[
        Path | None, Option(metavar="FILE", help="The only candidates, one a line.")
    ] = None,
    exclude: Annotated[
        str | None,
        Option(metavar="train|all|none", help="The known triples to leave out. [default: all]"),
    ] = None,
    include_known: Annotated[bool, _flag("include-known", "The same as --exclude none.")] = False,
    include_self: Annotated[
        bool, _flag("include-self", "Let the query's entity be its own answer.")
    ] = False,
    mark_known: KnownFlag = False,
    probabilities: ProbabilitiesFlag = False,
    base_rate: BaseRateOption = None,
    skip_unknown: SkipFlag = False,
    index: Annotated[
        Path | None,
        Option(metavar="DIR", help="Search approximately, with `pbg-rs index`'s output."),
    ] = None,
    new_edges: NewEdgesOption = None,
    labels: LabelsOption = None,
    out: OutOption = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Give two of --head, --relation and --tail, and get the best values of the third."""
    if sum([bool(queries), all_heads, all_tails, (head, tail) != (None, None)]) > 1:
        raise UserError("--queries, --all-heads and --all-tails each go with --relation alone.")
    if (all_heads or all_tails) and relation is None:
        raise UserError("--all-heads and --all-tails need --relation.")
    is_wide = len(reading.get("columns", ())) > 1
    if among and is_wide and not (queries or labels or new_edges):
        raise UserError("--among is one column of names. Give only that one in --columns.")
    file = queries or (None if is_wide else among)
    model = load(checkpoint, labels, reading, file, bool(queries), new_edges)
    if index:
        model = model.with_index(index)
    asked: Any = queries
    if relation is not None and (all_heads or all_tails):
        asked, relation = (model.all_heads if all_heads else model.all_tails)(relation), None
    options = PredictOptions(
        k=k,
        among=among,
        exclude=exclude,
        include_known=include_known,
        include_self=include_self,
        mark_known=mark_known,
        probabilities=probabilities,
        base_rate=base_rate,
        skip_unknown=skip_unknown,
    )
    if writing := _writing(out, overwrite):
        written = model.predict_table(head, relation, tail, queries=asked, **writing, **options)
        _print_written(written, as_json)
    elif asked is None:
        _print(model.predict(head, relation, tail, **options), as_json)
    else:
        _print(model.predict_file(asked, relation=relation, **options), as_json)


@with_reading_flags
def score(
    reading: Reading,
    checkpoint: CheckpointArgument,
    file: Annotated[Path, Argument(help="Triples: head, relation, tail.")],
    mark_known: KnownFlag = False,
    probabilities: ProbabilitiesFlag = False,
    base_rate: BaseRateOption = None,
    skip_unknown: SkipFlag = False,
    new_edges: NewEdgesOption = None,
    labels: LabelsOption = None,
    out: OutOption = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """Score each triple of a file. Higher is more plausible."""
    model = load(checkpoint, labels, reading, file, new_edges=new_edges)
    options = ScoreOptions(
        mark_known=mark_known,
        probabilities=probabilities,
        base_rate=base_rate,
        skip_unknown=skip_unknown,
    )
    if writing := _writing(out, overwrite):
        _print_written(model.score_table(file, **writing, **options), as_json)
    else:
        _print(model.score(file, **options), as_json)


@with_reading_flags
def similar(
    reading: Reading,
    checkpoint: CheckpointArgument,
    name: Annotated[str | None, Argument(help="An entity.", callback=as_utf8)] = None,
    queries: Annotated[Path | None, Option(metavar="FILE", help="Entities, one a line.")] = None,
    k: CountOption = 10,
    metric: Annotated[str, Option(help="cos, dot, l2, squared_l2 or l1.")] = "cos",
    skip_unknown: SkipFlag = False,
    new_edges: NewEdgesOption = None,
    labels: LabelsOption = None,
    out: OutOption = None,
    overwrite: OverwriteFlag = False,
    as_json: JsonFlag = False,
) -> None:
    """List the entities whose embeddings are closest to a given one's."""
    if (name is None) == (queries is None):
        raise UserError("Give either an entity's name, or --queries.")
    model = load(checkpoint, labels, reading, queries, new_edges=new_edges)
    options: dict[str, Any] = {"k": k, "metric": metric, "skip_unknown": skip_unknown}
    if writing := _writing(out, overwrite):
        _print_written(model.similar_table(name, queries=queries, **writing, **options), as_json)
    elif name is not None:
        _print(model.similar(name, **options), as_json)
    elif queries is not None:
        _print(model.similar_file(queries, **options), as_json)


def load(
    checkpoint: Path,
    labels: list[Path] | None,
    reading: Reading,
    file: Path | None = None,
    takes_two_columns: bool = False,
    new_edges: Path | None = None,
) -> Embeddings:
    """--columns is for the command's own `file`, or else for the new edges or the labels."""
    if reading and not (file or labels or new_edges):
        raise UserError(f"--{next(iter(reading))} says how to read a file, and none is given.")
    columns = reading.pop("columns", ())
    is_pair = len(columns) == 2
    are_for_labels = labels and (not (file or new_edges) or (is_pair and not takes_two_columns))
    own_columns = () if are_for_labels else columns
    model = pbg_rs.load(checkpoint).with_reading(() if file else own_columns, **reading)
    if labels:
        model = model.with_labels(*labels, columns=columns if are_for_labels else ())
    if new_edges:
        model = model.with_entities(new_edges)
    return model.with_reading(own_columns if file else (), **reading)


def _writing(out: Path | None, overwrite: bool) -> dict[str, Any]:
    """The arguments that send a table to a file; none if the answers are to be printed."""
    clean_up_on_sigterm()
    return {"out": out, "overwrite": overwrite} if out or overwrite else {}


def _print_written(written: Written, as_json: bool) -> None:
    if as_json:
        print_json(written)
    else:
        print(f"Wrote {written['rows']:,} row(s) to {written['out']}.")


def _print(results: list[Any], as_json: bool) -> None:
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

"""`pbg-rs import`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from pbg_rs.cli.output import JsonFlag, as_utf8, print_json, print_table
from pbg_rs.cli.reading import Reading, with_reading_flags


def _files(purpose: str) -> Any:
    return Option(metavar="FILE...", help=f"{purpose} edges.")


def _name(meaning: str) -> Any:
    return Option(metavar="NAME", help=meaning, callback=as_utf8)


@with_reading_flags
def import_edges(
    reading: Reading,
    out: Annotated[Path, Option(metavar="DIR", help="Where to write config.py and graph/.")],
    train: Annotated[list[Path] | None, _files("Training")] = None,
    valid: Annotated[list[Path] | None, _files("Validation")] = None,
    test: Annotated[list[Path] | None, _files("Test")] = None,
    model: Annotated[str | None, Option(help="The model to configure. [default: transh]")] = None,
    partitions: Annotated[int | None, Option(help="[default: the fewest that fit memory]")] = None,
    seed: Annotated[int, Option(help="For ids, the split and training.")] = 0,
    valid_fraction: Annotated[float, Option(help="Split this share off to validate on.")] = 0,
    test_fraction: Annotated[float, Option(help="Split this share off to test on.")] = 0,
    holdout_relation: Annotated[
        str | None, _name("Apply the fractions to this relation alone.")
    ] = None,
    extend: Annotated[
        Path | None, Option(metavar="DIR", help="An earlier import to add these edges to.")
    ] = None,
    type_columns: Annotated[
        str | None, Option(metavar="HEAD,TAIL", help="The columns that hold entity types, or none.")
    ] = None,
    type_prefix: Annotated[
        str | None, Option(help="What ends the type that starts each name: '::' for Gene::7.")
    ] = None,
    head_type: Annotated[str | None, _name("The type of every head.")] = None,
    tail_type: Annotated[str | None, _name("The type of every tail.")] = None,
    relation: Annotated[
        str | None, _name("The relation of files that have no column for it.")
    ] = None,
    weight_column: Annotated[
        str | None, Option(help="The column of edge weights, or none. [default: weight]")
    ] = None,
    label_column: Annotated[
        str | None, Option(help="The column that holds 1 or -1, or none.")
    ] = None,
    skip_bad_rows: Annotated[
        bool, Option("--skip-bad-rows", help="Count bad rows and go on.")
    ] = False,
    memory: Annotated[
        str | None,
        Option(help="A cap for the import, such as 8GB. [default: half of what is free]"),
    ] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Discard the model and config that --out holds.")
    ] = False,
    json: JsonFlag = False,
) -> None:
    """Turn files of edges into a graph, and a config to train it.

    Reads TSV, CSV, Parquet, JSON Lines, N-Triples, N-Quads, Matrix Market and OpenKE.
    """
    from pbg_rs.ingest import import_graph

    summary = import_graph(
        train,
        out,
        valid=valid,
        test=test,
        model=model,
        partitions=partitions,
        seed=seed,
        valid_fraction=valid_fraction,
        test_fraction=test_fraction,
        holdout_relation=holdout_relation,
        extend=extend,
        memory=memory,
        overwrite=overwrite,
        type_columns=None if type_columns is None else type_columns.split(","),
        label_column=label_column,
        weight_column=weight_column,
        type_prefix=type_prefix,
        head_type=head_type,
        tail_type=tail_type,
        relation=relation,
        skip_bad_rows=skip_bad_rows,
        **reading,
    )
    if json:
        print_json(summary)
    else:
        _print_summary(summary, out)


def _print_summary(summary: dict[str, Any], out: Path) -> None:
    rows = summary["rows"]
    # Files that were read alike are shown once.
    readings: dict[str, dict[str, Any]] = {}
    for source in summary["sources"]:
        columns = source["columns"]
        constants = [value for role, value in source["first_edge"].items() if role not in columns]
        readings.setdefault(repr([columns, constants]), source)
    for source in readings.values():
        _print_first_edge(source)
    counts = [
        ("rows read", rows["read"]),
        *((f"  dropped: {reason}", count) for reason, count in rows["dropped"].items()),
        ("rows kept", rows["kept"]),
        *((f"{split} edges", count) for split, count in summary["edges"].items()),
        *((f"{split} rows labelled false", count) for split, count in summary["false"].items()),
        ("entities", summary["entities"]),
        *((f"  {kind['name']}", kind["size"]) for kind in summary["entity_types"] if kind["name"]),
        ("relations", summary["relations"]),
        ("partitions", summary["partitions"]),
    ]
    print_table((f"{out} ({summary['status']})", "count"), counts)
    if summary["weighted"]:
        print("\nEdges are weighted. Duplicates keep the largest weight, and a missing one is 1.")
    for note in summary["notes"]:
        print(f"\n{note}")
    print(f"\nNext: torchbiggraph_train {shlex.quote(summary['config'])}")


def _print_first_edge(source: dict[str, Any]) -> None:
    rows = [
        (role, source["columns"].get(role, ""), f"{value:g}" if role == "weight" else str(value))
        for role, value in source["first_edge"].items()
    ]
    rows += [("not used", heading, "") for heading in source["unused"]]
    print_table(("role", "column", f"first edge of {source['name']}"), rows)
    print()

"""`pbg-rs export` and `index`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import pbg_rs
from pbg_rs.cli.answering import NewEdgesOption, load
from pbg_rs.cli.output import (
    CheckpointArgument,
    JsonFlag,
    clean_up_on_sigterm,
    print_json,
    print_table,
)
from pbg_rs.cli.reading import Reading, with_reading_flags


@with_reading_flags
def export(
    reading: Reading,
    checkpoint: CheckpointArgument,
    out: Annotated[Path, Option(metavar="DIR", help="A new folder for the files.")],
    format: Annotated[str, Option(help="parquet, npy, tsv, word2vec or faiss.")] = "parquet",
    relation: Annotated[
        str | None,
        Option(metavar="NAME", help="Export this relation's candidates and queries instead."),
    ] = None,
    side: Annotated[str, Option(help="What --relation's candidates are: head or tail.")] = "tail",
    with_edges: Annotated[
        bool, Option("--with-edges", help="Add the known edges: all, or those of --relation.")
    ] = False,
    new_edges: NewEdgesOption = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace an earlier export in --out.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Write names, vectors, relation parameters and a manifest that says how to score."""
    clean_up_on_sigterm()
    model = load(checkpoint, None, reading, new_edges=new_edges)
    manifest = model.export(
        out, format, relation=relation, side=side, with_edges=with_edges, overwrite=overwrite
    )
    if as_json:
        print_json(manifest)
    else:
        files = [out / name for name in ("manifest.json", *manifest["files"])]
        print_table(["file", "bytes"], [[str(file), file.stat().st_size] for file in files])


def index(
    checkpoint: CheckpointArgument,
    out: Annotated[Path, Option(metavar="DIR", help="A new folder for the index.")],
    relation: Annotated[list[str], Option(metavar="NAME", help="A relation to index; may repeat.")],
    side: Annotated[
        list[str] | None, Option(help="What to predict: head or tail; may repeat. [default: tail]")
    ] = None,
    k: Annotated[int, Option("-k", help="The most answers that a query will ask for.")] = 10,
    recall: Annotated[float, Option(help="The share of the best k that it must find.")] = 0.95,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace an earlier index in --out.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Build an index for `predict --index`, and measure its recall against exact scoring."""
    clean_up_on_sigterm()
    manifest = pbg_rs.load(checkpoint).build_index(
        out, relation, sides=side or ["tail"], k=k, recall=recall, overwrite=overwrite
    )
    if as_json:
        print_json(manifest)
        return
    rows = []
    for search in manifest["searches"]:
        if "exact" in search:
            outcome = f"exact scoring: {search['exact']}"
        else:
            outcome = f"the index, with a recall of {search['recall']:.3f}"
        rows.append([search["relation"], search["side"], search["type"], outcome])
    print_table(["relation", "side", "type", "answered by"], rows)

"""`pbg-rs explain`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from pbg_rs.cli.answering import LabelsOption, load
from pbg_rs.cli.output import CheckpointArgument, JsonFlag, as_utf8, print_json, print_table
from pbg_rs.cli.reading import Reading, with_reading_flags
from pbg_rs.errors import UserError


@with_reading_flags
def explain(
    reading: Reading,
    checkpoint: CheckpointArgument,
    entity: Annotated[
        str | None, typer.Argument(help="Default: describe every category.", callback=as_utf8)
    ] = None,
    texts: Annotated[Path | None, typer.Option(help="A file of entities and their texts.")] = None,
    query: Annotated[
        str | None, typer.Option(help="Find entities by words; needs --texts.")
    ] = None,
    types: Annotated[
        Path | None,
        typer.Option(help="A file of entities and their types, to predict from any model."),
    ] = None,
    labels: LabelsOption = None,
    k: Annotated[int, typer.Option("-k", min=1, help="How many entities or words to list.")] = 5,
    seed: Annotated[int, typer.Option(min=0, help="Seeds the split of --types.")] = 0,
    as_json: JsonFlag = False,
) -> None:
    """Show what KSR's categories stand for, or how well any model's vectors predict types."""
    if sum(task is not None for task in (entity, query, types)) > 1:
        raise UserError("Give only one of an entity, --query and --types.")
    model = load(checkpoint, labels, reading, texts or types, takes_two_columns=True)
    result: Any
    if types is not None:
        result = model.classify_entities(types, seed=seed)
    elif query is None:
        result = model.explain(entity, texts=texts, k=k)
    elif texts is None:
        raise UserError("--query needs --texts, a file of entities and their texts.")
    else:
        result = model.find(query, texts=texts, k=k)

    if as_json:
        print_json(result)
    elif types is not None:
        print(
            f"Mean average precision {result['mean_average_precision']:.4f} over "
            f"{len(result['types'])} types, on {result['test_entities']:,} held-out entities; "
            f"{result['by_frequency_alone']:.4f} from the types' frequencies alone. "
            f"{result['not_in_graph']:,} of the file's entities are not in the graph."
        )
    else:
        print_table(list(result[0]), [list(row.values()) for row in result])

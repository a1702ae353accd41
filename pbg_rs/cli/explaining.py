"""`pbg-rs explain`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from pbg_rs.cli.answering import LabelsOption, NameOption, NewEdgesOption, load
from pbg_rs.cli.output import CheckpointArgument, JsonFlag, as_utf8, print_json, print_table
from pbg_rs.cli.reading import Reading, with_reading_flags
from pbg_rs.errors import UserError


@with_reading_flags
def explain(
    reading: Reading,
    checkpoint: CheckpointArgument,
    entity: Annotated[
        str | None, typer.Argument(help="KSR: show this entity's categories.", callback=as_utf8)
    ] = None,
    head: NameOption = None,
    relation: NameOption = None,
    tail: NameOption = None,
    texts: Annotated[Path | None, typer.Option(help="A file of entities and their texts.")] = None,
    query: Annotated[
        str | None, typer.Option(help="Find entities by words; needs --texts.")
    ] = None,
    types: Annotated[
        Path | None,
        typer.Option(help="A file of entities and their types, to predict from any model."),
    ] = None,
    labels: LabelsOption = None,
    new_edges: NewEdgesOption = None,
    k: Annotated[int, typer.Option("-k", min=1, help="How many edges, entities or words.")] = 5,
    seed: Annotated[int, typer.Option(min=0, help="Seeds the split of --types.")] = 0,
    as_json: JsonFlag = False,
) -> None:
    """List the training edges that support the triple --head, --relation, --tail.

    Without a triple, show what KSR's categories stand for, or how well any model predicts --types.
    """
    if (head, relation, tail).count(None) in (1, 2):
        raise UserError("To explain a triple, give all of --head, --relation and --tail.")
    if sum(task is not None for task in (head, entity, query, types)) > 1:
        raise UserError("Give only one of a triple, an entity, --query and --types.")
    if texts and (head or types):
        raise UserError("--texts is for KSR's categories. For readable names, give --labels.")
    model = load(checkpoint, labels, reading, texts or types, True, new_edges)
    result: Any
    if head is not None and relation is not None and tail is not None:
        result = model.explain_triple(head, relation, tail, k=k)
    elif types is not None:
        result = model.classify_entities(types, seed=seed)
    elif query is None:
        result = model.explain(entity, texts=texts, k=k)
    elif texts is None:
        raise UserError("--query needs --texts, a file of entities and their texts.")
    else:
        result = model.find(query, texts=texts, k=k)

    if as_json:
        print_json(result)
    elif head is not None:
        _print_evidence(result)
    elif types is not None:
        print(
            f"Mean average precision {result['mean_average_precision']:.4f} over "
            f"{len(result['types'])} types, on {result['test_entities']:,} held-out entities; "
            f"{result['by_frequency_alone']:.4f} from the types' frequencies alone. "
            f"{result['not_in_graph']:,} of the file's entities are not in the graph."
        )
    else:
        print_table(list(result[0]), [list(row.values()) for row in result])


def _print_evidence(found: dict[str, Any]) -> None:
    def print_edges(edges: list[dict[str, Any]], *figures: str) -> None:
        keys = ["head", "relation", "tail", *figures]
        print_table(keys, [[edge.get(f"{key}_label", edge[key]) for key in keys] for edge in edges])

    print_edges([found], "score")
    print(
        f"This is {'' if found['is_training_edge'] else 'not '}a training edge. Training edges "
        f"aside, its tail ranks {found['tail_rank']:,.0f} and its head {found['head_rank']:,.0f}."
    )
    if found["between"]:
        print("\nTraining edges between the two:")
        print_edges(found["between"])
    for end, other in (("heads", "tail"), ("tails", "head")):
        edges, total = found[f"similar_{end}"], found[f"similar_{end}_total"]
        shown = f"{len(edges):,} of {total:,}" if edges else "none"
        print(f"\nOther {end} of this relation and {other} in training: {shown}")
        if edges:
            print_edges(edges, "similarity")

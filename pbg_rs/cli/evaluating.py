"""`pbg-rs eval` and `pbg-rs classify`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from pbg_rs.cli.output import CheckpointArgument, JsonFlag, print_json, print_table
from pbg_rs.cli.reading import Reading, with_reading_flags


def evaluate(
    checkpoint: CheckpointArgument,
    split: Annotated[str, typer.Option(help="A split, or a folder of PBG edge files.")] = "test",
    also_known: Annotated[
        list[Path] | None,
        typer.Option("--filter", help="Another folder of true edges to filter by; may repeat."),
    ] = None,
    sample: Annotated[int | None, typer.Option(help="Rank only this many random edges.")] = None,
    candidates: Annotated[
        int | None, typer.Option(help="Rank against this many random entities, not all.")
    ] = None,
    seed: Annotated[int, typer.Option(help="Seeds --sample and --candidates.")] = 0,
    by_relation: Annotated[bool, typer.Option("--by-relation", help="List each relation.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Rank each true head and tail among all entities, raw and filtered."""
    import pbg_rs

    report = pbg_rs.load(checkpoint).evaluate(
        split,
        also_known=[str(path) for path in also_known or ()],
        sample=sample,
        candidates=candidates,
        seed=seed,
    )
    if as_json:
        print_json(report)
    else:
        print_evaluation(report, by_relation)


def print_evaluation(report: dict[str, Any], by_relation: bool = False) -> None:
    protocol, columns = report["protocol"], list(report["filtered"])
    print(
        f"{protocol['edges']:,} of {protocol['edges_in_split']:,} {protocol['split']} edges, both "
        f"sides, against {protocol['candidates']} entities; filtered by "
        f"{', '.join(protocol['filtered_by'])}; ties take the mean rank."
    )
    if protocol["edges_left_out"]:
        print(f"{protocol['edges_left_out']:,} are left out, because they are training edges too.")
    elif protocol["edges_trained_on"]:
        print("The model was trained on these edges, so this measures only how well it fits them.")
    print()
    rows = {"filtered": report["filtered"], "raw": report["raw"]}
    rows |= {f"filtered, {side}s": values for side, values in report["by_side"].items()}
    print_table(["", *columns], [[name, *values.values()] for name, values in rows.items()])
    for key in ("category", "relation")[: 1 + by_relation]:
        print()
        print_table(
            [f"{key} (filtered)", "edges", *columns, "head hits@10", "tail hits@10"],
            [
                [name, part["edges"], *map(part.get, columns)]
                + [part[side]["hits@10"] for side in report["by_side"]]
                for name, part in report[f"by_{key}"].items()
            ],
        )


@with_reading_flags
def classify(
    reading: Reading,
    checkpoint: CheckpointArgument,
    valid: Annotated[
        Path | None, typer.Option(help="Triples to choose thresholds on. Default: the valid split.")
    ] = None,
    test: Annotated[
        Path | None, typer.Option(help="Triples to classify. Default: the test split.")
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Seeds the false triples that are made.")] = 0,
    as_json: JsonFlag = False,
) -> None:
    """Tell true triples from false, with a threshold for each relation."""
    import pbg_rs

    report = pbg_rs.load(checkpoint).with_reading(**reading).classify(valid, test, seed=seed)
    if as_json:
        print_json(report)
        return
    columns = ["accuracy", "auroc", "average_precision", "triples", "threshold", "threshold_from"]
    rows = [[name, *map(row.get, columns)] for name, row in report["by_relation"].items()]
    print_table(["relation", *columns], rows)
    print(
        f"\nAccuracy {report['accuracy']:.4f} on {report['triples']:,} test triples (false ones: "
        f"{report['protocol']['false_triples']['test']}); {report['valid_accuracy']:.4f} on valid."
    )
    if report["auroc"] is not None:
        print(f"AUROC {report['auroc']:.4f}; average precision {report['average_precision']:.4f}.")

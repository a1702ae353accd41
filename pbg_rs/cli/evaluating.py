"""`pbg-rs eval` and `pbg-rs classify`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import pbg_rs
from pbg_rs.cli.output import CheckpointArgument, JsonFlag, as_utf8, print_json, print_table
from pbg_rs.cli.reading import Reading, with_reading_flags
from pbg_rs.errors import UserError
from pbg_rs.results import Evaluated

FilterOption = Annotated[
    list[str] | None,
    Option("--filter", metavar="FOLDER", help="More true edges to filter by; may repeat."),
]
CandidatesOption = Annotated[
    int | None, Option(help="Rank against this many random entities, not all.")
]


@with_reading_flags
def evaluate(
    reading: Reading,
    checkpoints: Annotated[
        list[Path], Argument(help="A checkpoint folder, and any others to compare with it.")
    ],
    split: Annotated[
        str, Option(help="A split, a file of later edges, or a folder of PBG edge files.")
    ] = "test",
    relation: Annotated[str | None, Option(help="Rank only this relation's edges.")] = None,
    baselines: Annotated[
        bool, Option("--baselines", help="Compare with frequency and the neighbour vote.")
    ] = False,
    k: Annotated[int, Option("-k", "--k", help="The list's length, for recall and NDCG.")] = 10,
    ranks: Annotated[
        Path | None, Option(metavar="FILE", help="Write each edge's ranks: Parquet, CSV or TSV.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the --ranks file.")] = False,
    also_known: FilterOption = None,
    sample: Annotated[int | None, Option(help="Rank only this many random edges.")] = None,
    candidates: CandidatesOption = None,
    seed: Annotated[int, Option(help="Seeds --sample and --candidates.")] = 0,
    by_relation: Annotated[bool, Option("--by-relation", help="List each relation.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Rank each true head and tail among all entities, raw and filtered."""
    if reading and not Path(split).exists():
        raise UserError(f"--{min(reading)} says how to read a file, and --split {split} is none.")
    model = pbg_rs.load(checkpoints[0]).with_reading(**reading)
    report = model.evaluate(
        split,
        relation=as_utf8(relation),
        baselines=baselines,
        against=checkpoints[1:],
        k=k,
        ranks=ranks or False,
        overwrite=overwrite,
        also_known=also_known or (),
        sample=sample,
        candidates=candidates,
        seed=seed,
    )
    if as_json:
        print_json(report)
    else:
        print_evaluation(report, by_relation)


def print_evaluation(report: Evaluated, by_relation: bool = False) -> None:
    _print_protocol(report["protocol"])
    columns = list(report["raw"])
    sides = {f"filtered, {side}s": values for side, values in report["by_side"].items()}
    rows = {"filtered": report["filtered"], "raw": report["raw"], **sides}
    print_table(["", *columns], [[name, *map(row.get, columns)] for name, row in rows.items()])
    breakdowns = [("category", report["by_category"]), ("relation", report["by_relation"])]
    for key, parts in breakdowns[: 1 + by_relation]:
        print()
        print_table(
            [f"{key} (filtered)", "edges", *columns, "head hits@10", "tail hits@10"],
            [
                [name, part["edges"], *map(part.get, columns)]
                + [part[side]["hits@10"] for side in report["by_side"]]
                for name, part in parts.items()
            ],
        )

    models = [(row["checkpoint"], row) for row in report.get("checkpoints", ())]
    models = models or [("model", {**report["filtered"], "by_side": report["by_side"]})]
    models += report.get("baselines", {}).items()
    _print_intervals("filtered, with 95% intervals", models, ".4f")
    for side in report["by_side"]:
        _print_intervals(f"{side}s alone", [(n, row["by_side"][side]) for n, row in models], ".4f")
    if differences := [(name, row["difference"]) for name, row in models[1:]]:
        _print_intervals(f"minus {models[0][0]}, paired", differences, "+.4f")


def _print_protocol(protocol: dict[str, Any]) -> None:
    which = f" of {protocol['relation']!r}" if protocol["relation"] else ""
    print(
        f"{protocol['edges']:,} of {protocol['edges_in_split']:,} {protocol['split']} edges"
        f"{which}, both sides, against {protocol['candidates']} entities; filtered by "
        f"{', '.join(protocol['filtered_by'])}; ties take the mean rank."
    )
    if protocol["edges_left_out"]:
        print(f"{protocol['edges_left_out']:,} are left out, because they are training edges too.")
    elif protocol["edges_trained_on"]:
        print("The model was trained on these edges, so this measures only how well it fits them.")
    print()


def _print_intervals(title: str, rows: list[tuple[str, dict[str, Any]]], style: str) -> None:
    def cell(row: dict[str, Any], name: str) -> str:
        low, high = row[f"{name}_interval"]
        return f"{row[name]:{style}} [{low:{style}}, {high:{style}}]"

    columns = [name for name in rows[0][1] if f"{name}_interval" in rows[0][1]]
    print()
    print_table([title, *columns], [[name, *(cell(r, c) for c in columns)] for name, r in rows])


@with_reading_flags
def classify(
    reading: Reading,
    checkpoint: CheckpointArgument,
    valid: Annotated[
        Path | None, Option(help="Triples to choose thresholds on. Default: the valid split.")
    ] = None,
    test: Annotated[
        Path | None, Option(help="Triples to classify. Default: the test split.")
    ] = None,
    seed: Annotated[int, Option(min=0, help="Seeds the false triples that are made.")] = 0,
    as_json: JsonFlag = False,
) -> None:
    """Tell true triples from false, with a threshold for each relation."""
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

"""`pbg-rs report`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import pbg_rs
from pbg_rs.cli.evaluating import CandidatesOption, FilterOption
from pbg_rs.cli.output import CheckpointArgument, JsonFlag, print_json


def report(
    checkpoint: CheckpointArgument,
    out: Annotated[Path, Option(metavar="FILE", help="The page to write.")] = Path("report.html"),
    split: Annotated[
        str | None,
        Option(help="A split to rank, or a folder of PBG edge files. Default: test, else valid."),
    ] = None,
    baselines: Annotated[
        bool, Option(help="Whether to rank by frequency and the neighbour vote too.")
    ] = True,
    base_rate: Annotated[
        float | None, Option(help="The share of true triples, for the reliability diagram.")
    ] = None,
    also_known: FilterOption = None,
    sample: Annotated[
        int | None, Option(help="Use only this many random edges of each split.")
    ] = None,
    candidates: CandidatesOption = None,
    seed: Annotated[int, Option(help="Seeds the samples and the false triples.")] = 0,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace --out even if it is not a report.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Write one HTML page: learning curves, metrics, score distributions and settings."""
    figures = pbg_rs.load(checkpoint).report(
        out,
        split,
        baselines=baselines,
        base_rate=base_rate,
        also_known=also_known or (),
        sample=sample,
        candidates=candidates,
        seed=seed,
        overwrite=overwrite,
    )
    if as_json:
        print_json(figures)
        return
    for part, reason in figures["left_out"].items():
        print(f"Left out {part.replace('_', ' ')}. {reason}")
    print(f"Wrote {out}.")

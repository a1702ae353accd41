"""`pbg-rs tune`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from pbg_rs.cli.output import JsonFlag, Overrides, print_json, print_table
from pbg_rs.errors import import_extra


def tune(
    config: Path,
    minutes: Annotated[float, typer.Option(min=0, help="Stop after this long.")] = 10,
    trials: Annotated[
        int | None, typer.Option(min=1, help="Stop once the search has this many trials.")
    ] = None,
    models: Annotated[
        str | None,
        typer.Option(help="Choose the model too: all, or a list such as complex,transh."),
    ] = None,
    train: Annotated[
        bool, typer.Option("--train", help="Train the winner, within the same minutes.")
    ] = False,
    search: Annotated[
        list[str] | None,
        typer.Option(help="KEY, KEY=LOW:HIGH or KEY=A,B,C. Default: the loss and the rates."),
    ] = None,
    metric: Annotated[str, typer.Option(help="mrr, hits@1, hits@3, hits@10 or accuracy.")] = "mrr",
    sample: Annotated[int, typer.Option(min=1, help="How many valid edges to rank.")] = 5000,
    name: Annotated[str, typer.Option(help="Names the search, and the config.")] = "tuned",
    overrides: Overrides = None,
    as_json: JsonFlag = False,
) -> None:
    """Search for better settings on the valid split, and write them as CONFIG_tuned.py."""
    import_extra("optuna", "tune")
    from pbg_rs.tuning.automatic import tune

    best = tune(
        config,
        overrides or (),
        minutes=minutes,
        trials=trials,
        models=models.split(",") if models else (),
        train=train,
        keys=search or (),
        metric=metric,
        sample=sample,
        name=name,
    )
    if as_json:
        print_json(best)
        return
    settings = ({"model": best["model"]} if models else {}) | best["settings"]
    print_table(["key", "best"], [[key, str(value)] for key, value in settings.items()])
    if train:
        checkpoint = shlex.quote(best["checkpoint"])
        print(f"\nTrained to valid {metric} {best['trained']:.4f}. Next: pbg-rs eval {checkpoint}")
        return
    first = "" if best["first"] is None else f", from {best['first']:.4f} in the first"
    print(
        f"\nValid {metric} {best['best']:.4f} after {best['trials']} trials{first}. Run this again "
        f"to search on. Next: torchbiggraph_train {shlex.quote(best['config'])}"
    )

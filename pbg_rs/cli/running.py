"""`pbg-rs launch` and `pbg-rs info`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from pbg_rs.cli.output import JsonFlag, Overrides, print_json, print_table
from pbg_rs.machine import format_bytes


def launch(
    config: Path,
    machines: Annotated[int, typer.Option(min=1, help="How many ranks to run.")],
    overrides: Overrides = None,
) -> None:
    """Train with several ranks on this machine, over loopback."""
    from pbg_rs.distributed.launch import launch

    raise typer.Exit(launch(config, machines, overrides or ()))


def info(
    path: Annotated[Path, typer.Argument(help="A checkpoint folder, or a config file.")],
    overrides: Overrides = None,
    as_json: JsonFlag = False,
) -> None:
    """Describe a checkpoint or a config, with the memory and disk that training it needs."""
    from pbg_rs.training.description import describe_checkpoint, describe_run

    if path.is_file() or path.suffix == ".py":
        from pbg_rs.config.parsing import load_config
        from pbg_rs.training.run import Run

        run = Run(load_config(path, overrides or ()))
        facts = describe_run(run.values, run.graph, run.edge_folders, run.folder)
    elif overrides:
        raise typer.BadParameter("-p changes a config; a checkpoint is described as it is.")
    else:
        facts = describe_checkpoint(path)
    if as_json:
        print_json(facts)
    else:
        print_table([str(path), ""], [[key, _as_text(key, value)] for key, value in facts.items()])


def _as_text(key: str, value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name} {_as_text(key, part)}" for name, part in value.items())
    if key.endswith("bytes"):
        return format_bytes(value)
    return (
        f"{value:,}"
        if type(value) is int
        else f"{value:.4g}"
        if type(value) is float
        else str(value)
    )

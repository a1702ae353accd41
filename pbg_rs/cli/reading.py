"""The flags that say how to read a user's file, for every command that takes one."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

from typer import Option

Reading = dict[str, Any]


def _flags(
    columns: Annotated[
        str | None,
        Option(metavar="A,B,...", help="The columns to use: names, or positions from 1."),
    ] = None,
    separator: Annotated[str | None, Option(help="Such as ';' or '::', or tab or space.")] = None,
    header: Annotated[bool | None, Option(help="Whether the first row names the columns.")] = None,
    quotes: Annotated[bool | None, Option(help="Whether double quotes enclose fields.")] = None,
    trim: Annotated[bool | None, Option(help="Whether to strip spaces around fields.")] = None,
    comments: Annotated[
        bool | None, Option(help="Whether a whole row that starts with '# ' is a comment.")
    ] = None,
    skip: Annotated[int | None, Option(help="Lines to pass over at the top of each file.")] = None,
    encoding: Annotated[str | None, Option(help="Such as cp1252. [default: utf-8]")] = None,
) -> None:
    """Only its signature is used."""


def with_reading_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command those flags, and those that are given together as `reading`."""
    flags = inspect.signature(_flags).parameters
    own = [p for p in inspect.signature(command).parameters.values() if p.name != "reading"]

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        reading = {name: arguments.pop(name) for name in flags}
        reading = {name: value for name, value in reading.items() if value is not None}
        if "columns" in reading:
            reading["columns"] = reading["columns"].split(",")
        command(reading=reading, **arguments)

    run.__signature__ = inspect.Signature([*own, *flags.values()])  # type: ignore[attr-defined]
    run.__annotations__ = command.__annotations__ | _flags.__annotations__
    return run

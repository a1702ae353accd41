"""How commands print: one JSON document, or text for people."""

import json
import signal
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

CheckpointArgument = Annotated[
    Path, typer.Argument(help="A checkpoint, the run folder that holds it, or an export.")
]
Overrides = Annotated[
    list[str] | None, typer.Option("-p", "--param", help="A config key=value; may repeat.")
]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON document on stdout.")]


def as_utf8(argument: str | None) -> str | None:
    """A name from the command line, whose accents an ASCII locale leaves as undecoded bytes."""
    return argument and argument.encode(errors="surrogateescape").decode(errors="replace")


def clean_up_on_sigterm() -> None:
    """An exception, unlike the signal's default, removes an output's draft on its way out."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))


def print_json(document: Any) -> None:
    print(json.dumps(document, allow_nan=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns: text to the left, numbers to the right."""
    body = list(rows)
    numeric = [not isinstance(value, str | list) for value in (body[0] if body else header)]
    lines = [list(header), *([_cell(value) for value in row] for row in body)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = zip(line, widths, numeric, strict=True)
        print("  ".join(c.rjust(w) if right else c.ljust(w) for c, w, right in cells).rstrip())


def _cell(value: object) -> str:
    if value is None:
        return "-"
    if isinstance(value, list):
        return ", ".join(map(_cell, value))
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, str):
        # A name must not be able to send control codes to the terminal.
        return value if value.isprintable() else repr(value)
    return f"{value:.4f}" if isinstance(value, float) else f"{value:,}"

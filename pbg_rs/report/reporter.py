"""Writing the page: whole or not at all, and never in place of the user's other files."""

from pathlib import Path
from typing import Any

from pbg_rs.errors import UserError, import_extra
from pbg_rs.inference.evaluation import Scope
from pbg_rs.inference.trained import Trained
from pbg_rs.report.findings import examine
from pbg_rs.storage.files import replace_text

# How every report starts, and so how an earlier one is known.
_OPENING = "<!DOCTYPE html>\n<!-- Written by pbg-rs report. -->\n"


def write_report(
    trained: Trained, out: Path, scope: Scope, base_rate: float | None, overwrite: bool
) -> dict[str, Any]:
    for module in ("jinja2", "matplotlib"):
        import_extra(module, "report")
    from pbg_rs.report.page import render

    _require_room(out, overwrite)
    target = out.resolve()  # a link stays a link
    findings = examine(trained, scope, base_rate)
    page = _OPENING + render(trained, findings, scope)
    _require_room(out, overwrite)  # again: ranking can take hours
    target.parent.mkdir(parents=True, exist_ok=True)
    replace_text(target, page)
    return {"file": str(out), **findings.figures()}


def _require_room(out: Path, overwrite: bool) -> None:
    if not out.exists():
        above = next(folder for folder in out.resolve().parents if folder.exists())
        if not above.is_dir():
            raise UserError(f"{out} cannot be written, because {above} is not a folder.")
    elif not out.is_file():
        raise UserError(f"{out} is not a file. --out takes a name such as report.html.")
    elif not overwrite:
        with out.open("rb") as file:
            if file.read(len(_OPENING)) != _OPENING.encode():
                raise UserError(f"{out} is not a report. Choose another --out, or add --overwrite.")

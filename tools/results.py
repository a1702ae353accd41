"""Train and evaluate, and rewrite the tables of docs/results.md. Set PBG_RS_DATA."""

import argparse
import contextlib
import os
import re
import tempfile
from collections.abc import Callable
from pathlib import Path

from reproduction import limit_term, papers, partitions, recipes
from reproduction.lab import Lab, Rows

PAGE = Path(__file__).resolve().parents[1] / "docs" / "results.md"
TABLES: dict[str, Callable[[Lab], Rows]] = {
    table.__name__: table
    for table in (
        recipes.configs,
        papers.table_2,
        papers.table_5,
        papers.table_6,
        papers.manifolde_and_ksr,
        limit_term.weight_sweep,
        limit_term.ratio_sweep,
        limit_term.on_and_off,
        limit_term.under_softmax,
        recipes.defaults,
        recipes.dimensions,
        partitions.partitions,
    )
}


def with_table(page: str, name: str, rows: Rows) -> str:
    """The page, with a new table after the comment that names it."""
    header, *body = (
        [f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row] for row in rows
    )
    table = "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *body))
    (old,) = re.finditer(rf"<!-- {name} -->\n\n((?:\|.*\n)*)", page)
    return page[: old.start(1)] + table + page[old.end(1) :]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"of {', '.join(TABLES)}")
    parser.add_argument("--work", type=Path, help="keep figures here, and go on from those kept")
    options = parser.parse_args()
    if set(options.tables) - set(TABLES) or "PBG_RS_DATA" not in os.environ:
        parser.error(f"set PBG_RS_DATA, and choose among {', '.join(TABLES)}")
    os.environ["PBG_RS_DATA"] = str(Path(os.environ["PBG_RS_DATA"]).resolve())
    with tempfile.TemporaryDirectory() as scratch:
        work = options.work or Path(scratch)
        work.mkdir(parents=True, exist_ok=True)
        with contextlib.chdir(work):
            lab = Lab()
            for name in options.tables or TABLES:
                rows = iter(list(TABLES[name](lab)))
                PAGE.write_text(with_table(PAGE.read_text(), name, rows))
                print(f"Wrote {name}.", flush=True)


if __name__ == "__main__":
    main()

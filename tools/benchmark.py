"""Time pbg_rs, alone and beside its peers, and print the tables of docs/benchmarks.md.

    python tools/benchmark.py [PART ...]

Kernels are compiled before anything is timed, as they are from a user's second run on. The parts
that use benchmark graphs need PBG_RS_DATA.
"""

import argparse
import contextlib
import logging
import secrets
import tempfile
import time
from pathlib import Path

from benchmarks import (
    bulk,
    epochs,
    export,
    features,
    growth,
    importing,
    new_entities,
    peers,
    race,
    ranks,
    scale,
    search,
    shapes,
)
from benchmarks.options import Options

from pbg_rs.machine import usable_cores

PARTS = {
    "features": features,
    "shapes": shapes,
    "peers": peers,
    "race": race,
    "epochs": epochs,
    "import": importing,
    "growth": growth,
    "new": new_entities,
    "bulk": bulk,
    "search": search,
    "export": export,
    "scale": scale,
    "ranks": ranks,
}
DEFAULT_PARTS = ["features", "shapes", "peers"]


def parse_arguments() -> argparse.Namespace:
    def path(text: str) -> Path:
        return Path(text).absolute()  # not resolved: a virtual environment's Python is a link

    summaries = {name: str(part.__doc__).splitlines()[0] for name, part in PARTS.items()}
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="parts:\n" + "\n".join(f"  {name:10}{text}" for name, text in summaries.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("parts", nargs="*", default=DEFAULT_PARTS, help=f"default: {' '.join(DEFAULT_PARTS)}")
    add("--seed", type=int, default=secrets.randbelow(10**6), help="default: a fresh one")
    add("--scale", type=float, default=1, help="multiplies the sizes of generated graphs")
    add("--folder", type=path, help="where to work; default: the temporary folder")
    add("--peer-python", type=path, action="append", default=[], help="one with a peer; may repeat")
    add("--fast-transx", type=path, help="Fast-TransX's transH binary")
    add("--race-seconds", type=float, default=300, help="for which stock PBG trains, at least")
    add("--memory", help="a cap for the import part, such as 4GB")
    arguments = parser.parse_args()
    for name in set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {name!r}; choose from {', '.join(PARTS)}")
    return arguments


def main() -> None:
    arguments = vars(parse_arguments())
    names, parent, options = arguments.pop("parts"), arguments.pop("folder"), Options(**arguments)
    logging.disable(logging.WARNING)
    print(f"Seed {options.seed}, scale {options.scale:g}, {usable_cores()} cores.")
    for name in names:
        print(f"\n## {name}", flush=True)
        start = time.perf_counter()
        with tempfile.TemporaryDirectory(dir=parent) as folder, contextlib.chdir(folder):
            PARTS[name].measure(options)
        print(f"\nThis part took {time.perf_counter() - start:.0f} s.")


if __name__ == "__main__":
    main()

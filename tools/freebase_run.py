"""The whole run on a generated graph of Freebase's shape: import, train, evaluate and export.

    python tools/freebase_run.py OUT --share 0.01 [--machines 2] [-p KEY=VALUE ...]

It trains with configs/freebase_transh_rs.py, and prints each command's time and peak memory.
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path

from generate_graph import generate
from measuring import CONFIGS, run

ENTITIES, EDGES, RELATIONS = 121_000_000, 2_700_000_000, 25_000
CONFIG, PARTITIONS = CONFIGS / "freebase_transh_rs.py", 32


def commands(machines: int, overrides: Sequence[str]) -> Iterator[list[object]]:
    files = [word for s in ("train", "valid", "test") for word in (f"--{s}", f"files/{s}.parquet")]
    yield ["pbg-rs", "import", *files, "--partitions", PARTITIONS, "--out", "data/freebase"]
    yield [
        "pbg-rs",
        "launch",
        CONFIG,
        "--machines",
        machines,
        *["-p"] * bool(overrides),
        *overrides,
    ]
    model = f"model/{CONFIG.stem}"
    yield ["pbg-rs", "eval", model, "--sample", 2000, "--candidates", 10_000]
    yield ["pbg-rs", "export", model, "--format", "npy", "--out", "vectors"]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("out", type=Path, help="a new folder")
    parser.add_argument("--share", type=float, default=0.01, help="of Freebase's size")
    parser.add_argument("--machines", type=int, default=1, help="ranks, all on this machine")
    parser.add_argument("-p", nargs="+", default=[], metavar="KEY=VALUE", dest="overrides")
    options = parser.parse_args()
    if options.out.exists():
        parser.error(f"{options.out} exists; name a new folder")
    entities, edges = (round(options.share * count) for count in (ENTITIES, EDGES))
    print(f"Generating {entities:,} entities and {edges:,} edges.", flush=True)
    generate(options.out / "files", entities, edges, min(RELATIONS, edges // 100), held_out=2000)
    for program, *arguments in commands(options.machines, options.overrides):
        print("\n$", program, *arguments, flush=True)
        done = run(options.out, str(program), *arguments)
        print(f"{done.output.decode()}{done.seconds:.1f} s, {done.peak_bytes / 1e9:.2f} GB")


if __name__ == "__main__":
    main()

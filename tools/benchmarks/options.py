"""What the command line tells every part."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Options:
    seed: int
    scale: float
    peer_python: list[Path]
    fast_transx: Path | None
    race_seconds: float
    memory: str | None

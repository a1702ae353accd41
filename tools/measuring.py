"""Running whole commands, and Python calls, against the clock."""

import gc
import json
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import psutil

TOOLS = Path(__file__).resolve().parent
CONFIGS = TOOLS.parent / "configs"

_SAMPLE_SECONDS = 0.01


class Run(NamedTuple):
    seconds: float
    peak_bytes: int  # resident, so mapped files and shared memory count
    output: Any  # a command's bytes, or a call's result

    @property
    def json(self) -> Any:
        return json.loads(self.output)


def run(folder: Path, program: str | Path, *arguments: object) -> Run:
    """Run a command whole, start-up included: one installed beside Python, or any by its path."""
    command = [str(Path(sys.executable).parent / program), *map(str, arguments)]
    with tempfile.NamedTemporaryFile("r") as report:
        stopwatch = [sys.executable, "-S", str(TOOLS / "stopwatch.py"), report.name]
        process = subprocess.run([*stopwatch, *command], cwd=folder, capture_output=True)
        if process.returncode:
            sys.exit(f"{program} failed:\n{process.stderr.decode()}")
        seconds, peak_bytes = report.read().split()
    return Run(float(seconds), int(peak_bytes), process.stdout)


def train(folder: Path, config: str | Path, **overrides: object) -> Run:
    """`torchbiggraph_train`, into a new checkpoint folder unless one is given."""
    overrides.setdefault("checkpoint_path", tempfile.mkdtemp(dir=folder))
    return run(folder, "torchbiggraph_train", config, "-p", *as_overrides(overrides))


def as_overrides(settings: Mapping[str, object]) -> list[str]:
    return [f"{key}={value}" for key, value in settings.items()]


def write_config_file(name: str, settings: Mapping[str, object], is_stock: bool = False) -> Path:
    """NAME.py, which trains into the folder NAME. A stock config does not import pbg_rs."""
    path, imports = Path(f"{name}.py"), "" if is_stock else "import pbg_rs\n"
    config = {"checkpoint_path": name, **settings}
    path.write_text(f"{imports}def get_torchbiggraph_config():\n    return {config!r}\n")
    return path


def call(function: Callable[[], Any]) -> Run:
    """Call a function here. Its peak is the most that it added to this process's memory."""
    gc.collect()
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def sample() -> None:
        while not done.wait(_SAMPLE_SECONDS):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=sample).start()
    start = time.perf_counter()
    try:
        result = function()
    finally:
        seconds = time.perf_counter() - start
        done.set()
    return Run(seconds, max(process.memory_info().rss, *sizes) - sizes[0], result)

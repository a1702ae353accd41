"""Other people's machines: container limits, Numba's cache, locales and the set-up script."""

import os
import shutil
import subprocess
from pathlib import Path

import numba
import numpy as np
import pytest
from answers.fabricated import random_world
from numba.core.caching import CacheImpl
from support import command

from pbg_rs import machine
from pbg_rs.kernels import compiling

V1 = {
    "membership": "4:memory:/slurm/job/step\n3:cpu,cpuacct:/slurm/job\n0::/\n",
    "memory/slurm/job/step/memory.limit_in_bytes": "9223372036854771712",
    "memory/slurm/job/memory.limit_in_bytes": "2000",
    "memory/slurm/job/memory.usage_in_bytes": "1500",
    "memory/slurm/job/memory.stat": "active_file 1\ntotal_active_file 300\ntotal_inactive_file 400",
    "cpu/slurm/job/cpu.cfs_quota_us": "250000",
    "cpu/slurm/job/cpu.cfs_period_us": "100000",
    "cpu/cpu.cfs_quota_us": "-1",
    "cpu/cpu.cfs_period_us": "100000",
}
V2 = {
    "membership": "0::/job/step\n",
    "job/step/memory.max": "max",
    "job/step/cpu.max": "max 100000",
    "job/memory.max": "2000",
    "job/memory.current": "1500",
    "job/memory.stat": "anon 800\nactive_file 300\ninactive_file 400",
    "job/cpu.max": "250000 100000",
}


@pytest.mark.parametrize("files", [V1, V2], ids=["v1", "v2"])
def test_a_cgroups_limits_apply(files, tmp_path, monkeypatch):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "_CGROUP", tmp_path)
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(machine, "_cpu_quota", machine._cpu_quota.__wrapped__)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert (machine.usable_cores(), machine.usable_memory()) == (3, 1200)


def first_of(values):
    return values[0]


def test_kernels_run_with_a_damaged_cache_or_none(tmp_path, monkeypatch):
    def hits_of_a_new_process():
        compiled = compiling._compile.__wrapped__(first_of)
        assert compiled(np.array([7])) == 7
        return sum(compiled.stats.cache_hits.values())

    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert [hits_of_a_new_process(), hits_of_a_new_process()] == [0, 1]
    next(tmp_path.rglob("*.nbi")).write_bytes(b"")
    assert [hits_of_a_new_process(), hits_of_a_new_process()] == [0, 1]
    monkeypatch.setattr(numba.config, "CPU_NAME", "another processor")
    compiling._compile.__wrapped__(first_of)._cache.flush()
    assert len(list(tmp_path.rglob("*.nbi"))) == 2
    monkeypatch.undo()
    monkeypatch.setattr(CacheImpl, "_locator_classes", [])  # no folder is writable
    assert hits_of_a_new_process() == 0


def test_accented_names_work_in_an_ascii_locale(tmp_path):
    checkpoint = random_world(names={"all": ["café", "thé"]}).write(tmp_path)
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert r"th\xe9" in command("pbg-rs", "similar", checkpoint, "café", env=locale).stdout


FAKE_PYTHON = """#!/bin/sh
echo "$*" >> "$LOG"
case "$*" in
-c*) exit "$IS_OLD" ;;
"-m venv"*) mkdir -p "$4/bin"; cp "$0" "$4/bin/python"; cp "$0" "$4/bin/pbg-rs" ;;
*" show "* | *+cpu) exit 1 ;;
esac
"""


@pytest.mark.skipif(os.uname().sysname != "Linux", reason="only Linux has a CUDA build to avoid")
def test_the_set_up_checks_python_and_fetches_only_what_is_needed(tmp_path, monkeypatch):
    monkeypatch.delenv("WITH_UV", raising=False)
    (tmp_path / "tools").mkdir()
    script = shutil.copy(Path(__file__).parents[1] / "tools" / "in-venv", tmp_path / "tools")
    (tmp_path / "pyproject.toml").touch()
    (tmp_path / ".python-version").write_text("3.14\n")
    python, log = tmp_path / "python", tmp_path / "log"
    python.write_text(FAKE_PYTHON)
    python.chmod(0o755)

    def run(*arguments, is_old=0):
        log.write_text("")
        environment = os.environ | {"PYTHON": str(python), "LOG": str(log), "IS_OLD": str(is_old)}
        done = subprocess.run([script, *arguments], env=environment, capture_output=True, text=True)
        return done.stderr + log.read_text()

    assert "needs Python 3.14" in run("true", is_old=1) and not (tmp_path / ".venv").exists()
    said = run("pbg-rs", "demo")
    assert "whl/cpu torch" in said and "3 GB" not in said and "[dev]" not in said
    said = run("true")
    assert "[dev]" in said and "-m venv" not in said
    assert run("pbg-rs", "demo") == "demo\n"

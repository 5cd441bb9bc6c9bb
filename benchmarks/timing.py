"""Whole processes, timed side by side."""

import compileall
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
QS = str(Path(sys.executable).with_name("qs"))
# A child inherits its parent's peak memory, so a small process starts the one that is measured.
_MEASURE = """
import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[2:]).pid, 0)
open(sys.argv[1], "w").write(f"{time.perf_counter() - start} {usage.ru_maxrss}")
sys.exit(os.waitstatus_to_exitcode(status))
"""


@dataclass(frozen=True)
class Timing:
    seconds: float
    megabytes: float
    output: str

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.megabytes:,.0f} MB"


def once(command: list[str], **environment: str) -> Timing:
    with tempfile.NamedTemporaryFile("r") as figures:
        done = subprocess.run(
            [sys.executable, "-S", "-c", _MEASURE, figures.name, *command],
            capture_output=True,
            text=True,
            env=os.environ | environment,
        )
        if done.returncode:
            raise RuntimeError(f"{command[:3]} failed:\n{done.stderr}")
        seconds, peak = map(float, figures.read().split())
    return Timing(seconds, peak / (2**20 if sys.platform == "darwin" else 2**10), done.stdout)


def side_by_side(*commands: list[str], rounds: int = 5, warm: bool = True) -> list[Timing]:
    """Medians over rounds in which the commands take turns, after one round to `warm` caches."""
    for folder in ("engine", "kernels", "cli"):
        compileall.compile_dir(HERE.parent / folder, quiet=1)
    runs = [[once(command) for command in commands] for _ in range(rounds + warm)][warm:]
    return [
        Timing(statistics.median(run.seconds for run in own), max(run.megabytes for run in own), own[0].output)
        for own in zip(*runs, strict=True)
    ]


def best_of(rounds: int, function) -> float:
    """Seconds, in this process."""
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def python(script: str, *arguments: str) -> list[str]:
    return [sys.executable, str(HERE / script), *arguments]


def table_header(*names: str) -> None:
    print(f"\n| {' | '.join(names)} |\n|{' --- |' * len(names)}", flush=True)


def table_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)

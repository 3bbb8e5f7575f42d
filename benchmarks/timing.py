"""Timing a command against a floor. The two take turns, so that a busy machine slows both alike."""

from __future__ import annotations

import argparse
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Command:
    """`status` is the exit code that it must give: the time of a run that went wrong means nothing."""

    argv: Sequence[str]
    cwd: Path
    stdin: bytes = b""
    status: int = 0
    env: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Sample:
    """`megabytes` is the peak resident size of the largest process, the command's children included."""

    seconds: float
    megabytes: float
    output: str


@dataclass(frozen=True)
class Comparison:
    """Medians over the pairs. `quartiles` are those of the ratio, and `megabytes` is the highest peak."""

    floor_seconds: float
    seconds: float
    ratio: float
    quartiles: tuple[float, float]
    megabytes: float


def begin(description: str, repeats: int, *tools: str) -> int:
    """Print what the figures are measured on, and return how many times to repeat each measurement."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--repeats", type=int, default=repeats, help=f"for each row (default: {repeats})")
    repeats = int(parser.parse_args().repeats)
    if repeats < 2:
        parser.error("--repeats must be at least 2")
    setting = ", ".join([f"Python {platform.python_version()}", *tools, platform.machine(), f"{os.cpu_count()} cores"])
    print(f"{setting}; medians of {repeats} repeats\n")
    return repeats


def environment() -> dict[str, str]:
    """A user's environment: bytecode is cached, and no git settings or CI variables are in the way."""
    foreign = ("GIT", "PRE_COMMIT", "PYTHONDONTWRITEBYTECODE")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(foreign)}
    return kept | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


def measure(command: Command) -> Sample:
    env = environment() | dict(command.env)
    with tempfile.TemporaryFile() as stdin, tempfile.TemporaryFile() as out:
        stdin.write(command.stdin)
        stdin.seek(0)
        start = time.perf_counter()
        process = subprocess.Popen(command.argv, cwd=command.cwd, env=env, stdin=stdin, stdout=out, stderr=out)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        output = out.read().decode(errors="replace")
    if process.returncode != command.status:
        raise SystemExit(f"{' '.join(command.argv)} exited with {process.returncode}:\n{output[-2000:]}")
    return Sample(seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6, output)


def compare(command: Command, floor: Command, pairs: int) -> Comparison:
    """Time at least two pairs, after one that fills the caches. The order within a pair alternates."""
    measure(floor)
    measure(command)
    runs: list[Sample] = []
    floors: list[Sample] = []
    turns = [(floors, floor), (runs, command)]
    for _ in range(pairs):
        for samples, subject in turns:
            samples.append(measure(subject))
        turns.reverse()
    ratios = [run.seconds / base.seconds for run, base in zip(runs, floors, strict=True)]
    low, middle, high = statistics.quantiles(ratios, method="inclusive")
    return Comparison(
        floor_seconds=statistics.median(sample.seconds for sample in floors),
        seconds=statistics.median(sample.seconds for sample in runs),
        ratio=middle,
        quartiles=(low, high),
        megabytes=max(sample.megabytes for sample in runs),
    )

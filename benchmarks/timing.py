"""Timing a command against a floor, in such a way that a busy machine slows both alike."""

from __future__ import annotations

import argparse
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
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
    cpu_seconds: float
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
    megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return Sample(seconds, usage.ru_utime + usage.ru_stime, megabytes, output)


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
    return _summary(runs, floors, lambda sample: sample.seconds)


def compare_cpu(command: Command, floor: Command, pairs: int) -> Comparison:
    """Compare CPU times, with the two commands of a pair running at once on one core.

    A machine's speed drifts by tenths from one second to the next, which hides a difference of hundredths between
    commands that take turns. Here they swap every few milliseconds, so both meet the same drift. Time spent waiting
    is not counted, and the two must not write to the same files.
    """
    runs: list[Sample] = []
    floors: list[Sample] = []
    turns = [(floors, floor), (runs, command)]
    with ThreadPoolExecutor(len(turns), initializer=_keep_to_one_core) as pool:
        for _ in range(1 + pairs):
            for samples, running in [(samples, pool.submit(measure, subject)) for samples, subject in turns]:
                samples.append(running.result())
            turns.reverse()
    return _summary(runs[1:], floors[1:], lambda sample: sample.cpu_seconds)  # The first pair fills the caches.


def _keep_to_one_core() -> None:
    """Holds for this thread and the processes that it starts. Only Linux can do it, so elsewhere figures vary more."""
    if sys.platform == "linux":
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def _summary(runs: list[Sample], floors: list[Sample], seconds: Callable[[Sample], float]) -> Comparison:
    ratios = [seconds(run) / seconds(base) for run, base in zip(runs, floors, strict=True)]
    low, middle, high = statistics.quantiles(ratios, method="inclusive")
    return Comparison(
        floor_seconds=statistics.median(map(seconds, floors)),
        seconds=statistics.median(map(seconds, runs)),
        ratio=middle,
        quartiles=(low, high),
        megabytes=max(sample.megabytes for sample in runs),
    )

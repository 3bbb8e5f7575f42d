"""Who explains a planted flake: `gate matrix`, plain reruns, pytest-flakedoctor or pytest-flakemark?

Each tool gets each test of flakes.toml in a new folder, alone, under a time and a memory cap. The two peers are
installed into environments of their own. Exits 1 if the gate raises a false alarm, gets under nine in ten of the causes
or lines, or is not ahead of the others on both.
"""

from __future__ import annotations

import argparse
import json
import os
import platform
import re
import resource
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import tomli

from benchmarks.timing import Command, environment, measure

CAP_SECONDS, CAP_BYTES = 330, 2 * 1024**3
"""The time cap is a little over the default budget, which is 300 s for both the gate and pytest-flakedoctor."""
RERUNS, FLAKEMARK_RUNS = 100, 10
MIN_SHARE = 0.9
FILE = "test_case.py"
TEST = f"{FILE}::test_it"
PEERS = {"flakedoctor": "pytest-flakedoctor[interleave]==0.1.2", "flakemark": "pytest-flakemark==1.1.1"}
PEER_WORDS = {
    "flaky-interleave": ("timing",),
    "flaky-time": ("timing", "clock"),
    "flaky-fs": ("listing-order", "neighbour"),
    "flaky-network": ("neighbour",),
    "timing_delta": ("timing",),
    "thread_race": ("timing",),
    "early_termination": ("timing",),
    "value_mismatch": ("clock", "listing-order"),
}
"""The causes for which a peer's verdict counts as right. A verdict that could mean several counts for each."""
FLAKEMARK = f"""
import json, flakemark
found = flakemark.FlakeMark.diagnose_file({FILE!r}, "test_it", runs={FLAKEMARK_RUNS}, project_root=".").primary
print(json.dumps(found and [found.divergence_type.value, found.line]))
"""


@dataclass(frozen=True)
class Case:
    name: str
    source: str
    cause: str = ""

    @property
    def lines(self) -> list[int]:
        return [number for number, line in enumerate(self.source.splitlines(), 1) if line.endswith("# here")]


@dataclass(frozen=True)
class Answer:
    """`alarm` is whether the tool called the test flaky, and `line` is the first that it named."""

    verdict: str
    alarm: bool = False
    line: int | None = None


@dataclass
class Score:
    noticed: int = 0
    causes: int = 0
    lines: int = 0
    false_alarms: int = 0
    seconds: float = 0

    def add(self, case: Case, answer: Answer, seconds: float) -> str:
        """Count an answer, and say how it was judged."""
        self.seconds += seconds
        if not case.cause:
            self.false_alarms += answer.alarm
            return "false alarm" if answer.alarm else "quiet"
        cause = case.cause in PEER_WORDS.get(answer.verdict, (answer.verdict,))
        line = answer.line in case.lines
        self.noticed += answer.alarm
        self.causes += cause
        self.lines += line
        return (
            f"{'right' if cause else 'wrong'} cause, {'right' if line else 'wrong'} line" if answer.alarm else "missed"
        )


def capped(root: Path, *argv: str | Path) -> subprocess.CompletedProcess[str]:
    """Raises TimeoutExpired at the time cap. The memory cap holds for each process."""
    with subprocess.Popen(
        argv,
        cwd=root,
        env=environment(),
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES)),
    ) as process:
        try:
            output, errors = process.communicate(timeout=CAP_SECONDS)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    return subprocess.CompletedProcess(argv, process.returncode, output, errors)


def gate(python: Path, root: Path) -> Answer:
    done = capped(root, python, "-m", "gate", "matrix", TEST, "--seed=1", "--format=json")
    if done.returncode:
        raise SystemExit(done.stderr)
    found = json.loads(done.stdout)
    line = found["places"][0]["line"] if found["places"] else None
    return Answer(found["attribution"], found["attribution"] != "unreproduced", line)


def reruns(python: Path, root: Path) -> Answer:
    done = capped(root, python, "-m", "pytest", "-qx", "-k", "test_it", "--keep-duplicates", *[FILE] * RERUNS)
    if done.returncode != 1 and f"{RERUNS} passed" not in done.stdout:
        raise SystemExit(done.stdout)
    return Answer("failed" if done.returncode else "passed", bool(done.returncode))


def flakedoctor(python: Path, root: Path) -> Answer:
    options = ("--doctor-allow-side-effects", "--doctor-json=report.json")
    capped(root, python, "-m", "pytest", TEST, "--doctor", *options)
    found = json.loads((root / "report.json").read_text("utf-8"))
    named = re.search(rf"{FILE}:(\d+)", found["explanation"])
    return Answer(found["verdict"], found["verdict"].startswith("flaky"), int(named[1]) if named else None)


def flakemark(python: Path, root: Path) -> Answer:
    found = json.loads(capped(root, python, "-c", FLAKEMARK).stdout.splitlines()[-1])
    return Answer(found[0], True, found[1]) if found else Answer("nothing")


TOOLS: dict[str, Callable[[Path, Path], Answer]] = {
    tool.__name__: tool for tool in (gate, reruns, flakedoctor, flakemark)
}


def python_for(tool: str, peers: Path) -> Path:
    if tool not in PEERS:
        return Path(sys.executable)
    home = peers.resolve() / f"{tool}.env"
    if not home.exists():
        measure(Command([sys.executable, "-m", "venv", str(home)], Path.cwd()))
        measure(Command([str(home / "bin/python"), "-m", "pip", "install", PEERS[tool]], Path.cwd()))
    return home / "bin/python"


def score(tool: str, python: Path, cases: list[Case]) -> Score:
    total = Score()
    for case in cases:
        with tempfile.TemporaryDirectory(prefix="gate-bench-") as folder:
            Path(folder, "pytest.ini").write_text("[pytest]\n", "utf-8")
            Path(folder, FILE).write_text(case.source, "utf-8")
            start = time.perf_counter()
            try:
                answer = TOOLS[tool](python, Path(folder))
            except subprocess.TimeoutExpired:
                answer = Answer("out of time")
            seconds = time.perf_counter() - start
        judged = total.add(case, answer, seconds)
        print(
            f"| {tool} | {case.name} | {answer.verdict} | {answer.line or ''} | {judged} | {seconds:.1f} |", flush=True
        )
    return total


def main() -> int:
    planted = tomli.loads(Path(__file__).with_name("flakes.toml").read_text("utf-8"))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tool", action="append", choices=TOOLS, help="run only this tool; may be repeated")
    parser.add_argument("--case", action="append", choices=planted, help="run only this test; may be repeated")
    parser.add_argument("--peers", type=Path, help="a folder in which to keep the peers' environments between runs")
    options = parser.parse_args()
    cases = [Case(name, **planted[name]) for name in options.case or planted]
    flakes = sum(bool(case.cause) for case in cases)
    print(f"Python {platform.python_version()}; {flakes} flakes, {len(cases) - flakes} sound tests\n")
    print("| Tool | Test | Verdict | Line | Judged | Seconds |\n" + "|---" * 6 + "|")
    with tempfile.TemporaryDirectory(prefix="gate-bench-") as folder:
        peers = options.peers or Path(folder)
        scores = {tool: score(tool, python_for(tool, peers), cases) for tool in options.tool or TOOLS}
    print("\n| Tool | Called flaky | Right cause | Right line | False alarms | Seconds |\n" + "|---" * 6 + "|")
    for tool, got in scores.items():
        print(f"| {tool} | {got.noticed} | {got.causes} | {got.lines} | {got.false_alarms} | {got.seconds:.0f} |")
    if not (ours := scores.pop("gate", None)):
        return 0
    is_ahead = not flakes or all(ours.causes > other.causes and ours.lines > other.lines for other in scores.values())
    met = is_ahead and not ours.false_alarms and min(ours.causes, ours.lines) >= MIN_SHARE * flakes
    print(f"\nTarget: {'met' if met else 'MISSED'}")
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())

"""The peak memory of `gate results` on reports of 100 MB: `python -m benchmarks.results`."""

from __future__ import annotations

import os
import platform
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import count
from pathlib import Path

from benchmarks.timing import Command, measure

SIZE, MAX_MEGABYTES = 100_000_000, 200
LINE = "a line of the log, with &lt;brackets&gt;\n"
ENTRY = """[[quarantine]]
test = '{}'
obligation = "A settled invoice's lines add up to its total."
attribution = "order"
substitute = 'tests/test_props.py::test_sums'
guards = ['shop/orders.py']
expires = 9999-01-01
"""


def _case(name: object, inside: str = "", classname: str = "tests.test_till") -> str:
    return f'<testcase classname="{classname}" name="test_{name}" time="0.001">{inside}</testcase>'


def _suite(number: int) -> str:
    cases = "".join(_case(each, classname=f"tests.test_{number}") for each in range(20))
    return f'<testsuite name="s{number}" timestamp="2031-03-10T12:00:{number % 60:02}.5Z" time="1">{cases}</testsuite>'


def _log(megabytes: int) -> str:
    return LINE * (megabytes * 1_000_000 // len(LINE) + 1)


# What is repeated to fill the report, and the exit code.
SHAPES: dict[str, tuple[Callable[[int], str], int]] = {
    "The smallest cases": (lambda n: f'<testcase classname="a" name="{n}"/>', 0),
    "Suites of 20 cases": (_suite, 0),
    "Every case fails": (lambda n: _case(n, '<failure message="no"/>'), 1),
    "Every case is quarantined": (lambda n: _case(n, "<failure/>", "tests.test_orders"), 0),
    "Four outputs of 25 MB": (lambda n: _case(n, f"<system-out>{_log(25)}</system-out>"), 0),
    "Four failure messages of 25 MB": (lambda n: _case(n, f'<failure message="{_log(25)}"/>'), 1),
}


def write_report(shape: str, report: Path) -> None:
    with report.open("w", encoding="ascii") as file:
        size = file.write('<testsuite name="all" timestamp="2031-03-10T12:00:00.5Z" time="60">')
        for number in count():
            if (size := size + file.write(SHAPES[shape][0](number))) >= SIZE:
                break
        file.write(_case("sums", classname="tests.test_props") + "</testsuite>")


def main() -> int:
    print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores; one run each\n")
    print("| Report of 100 MB, with `--timeline` | Time | Peak | Target |\n|---|---|---|---|")
    met = []
    with tempfile.TemporaryDirectory(prefix="gate-bench-") as folder:
        tests = ["tests/test_orders.py", *(f"tests/test_{n}.py::test_{n}" for n in range(9))]
        Path(folder, "quarantine.toml").write_text("".join(map(ENTRY.format, tests)))
        for shape, (_, status) in SHAPES.items():
            # A child starts with its parent's peak, so the large strings are built in another process.
            with ProcessPoolExecutor(1) as pool:
                pool.submit(write_report, shape, Path(folder, "junit.xml")).result()
            argv = [sys.executable, "-m", "gate", "results", "--timeline", "junit.xml"]
            run = measure(Command(argv, Path(folder), status=status))
            met.append(run.megabytes <= MAX_MEGABYTES)
            target = f"{MAX_MEGABYTES} MB: {'met' if met[-1] else 'MISSED'}"
            print(f"| {shape} | {run.seconds:.1f} s | {run.megabytes:.0f} MB | {target} |", flush=True)
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())

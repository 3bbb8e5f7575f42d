"""`gate matrix` beside detect-test-pollution, on one polluter among many tests. Exits 1 if a target is missed.

Both are whole commands, with bytecode cached and the same plugins loaded. The gate's time includes naming the cause
and confirming its command. The gate first tries the tests that share rare words with the victim, so one row hides the
pollution in a function, where that does not help. Then the suite grows tenfold, and time and memory must not grow by
more.
"""

from __future__ import annotations

import json
import statistics
import sys
import tempfile
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from benchmarks.timing import Command, begin, compare, measure

TESTS, TESTS_IN_A_FILE = 1_000, 50
MIN_SPEEDUP, MAX_GROWTH = 5, 10
BIN = Path(sys.executable).parent
VICTIM = "tests/test_victim.py::test_default_currency"
IN_SIGHT, HIDDEN = "shop.SETTINGS['currency'] = 'USD'", "shop.emigrate()"
SHOP = "SETTINGS = {'currency': 'EUR'}\n\n\ndef emigrate():\n    SETTINGS['currency'] = 'USD'\n"


def build(root: Path, tests: int, place: float, pollution: str = IN_SIGHT) -> tuple[Command, Command]:
    """A suite with its polluter at some share of the way through. Gives our command, checked, and the rival's."""
    (root / "tests").mkdir(parents=True)
    (root / "pytest.ini").write_text("[pytest]\npythonpath = .\n", "utf-8")
    (root / "shop.py").write_text(SHOP, "utf-8")
    guilty = int(tests * place)
    for first in range(0, tests, TESTS_IN_A_FILE):
        source = "import shop\n"
        for number in range(first, first + TESTS_IN_A_FILE):
            body = pollution if number == guilty else f"assert {number} not in shop.SETTINGS"
            source += f"\n\ndef test_{number}():\n    {body}\n"
        (root / f"tests/test_part{first // TESTS_IN_A_FILE:03}.py").write_text(source, "utf-8")
    (root / "tests/test_victim.py").write_text(
        "import shop\n\n\ndef test_default_currency():\n    assert shop.SETTINGS['currency'] == 'EUR'\n", "utf-8"
    )
    measure(Command([sys.executable, "-m", "pytest", "--collect-only", "-q"], root))  # As a user has run them before.
    gate = Command([str(BIN / "gate"), "matrix", VICTIM, "--format=json"], root)
    output = measure(gate).output
    found = json.loads(output[output.index("{") :])
    polluter = f"tests/test_part{guilty // TESTS_IN_A_FILE:03}.py::test_{guilty}"
    if (found["attribution"], found["culprits"]) != ("order", [polluter]) or not found["reproduce"]:
        raise SystemExit(f"the gate did not find {polluter}:\n{output}")
    rival = [str(BIN / "detect-test-pollution"), "--failing-test", VICTIM, "--tests", "tests"]
    return gate, replace(gate, argv=rival)


def main() -> int:
    pairs = begin(__doc__, 5, *(f"{tool} {version(tool)}" for tool in ("pytest", "detect-test-pollution")))
    print("| Polluter | detect-test-pollution | gate matrix | Times as fast (quartiles) | Target |")
    print("|---" * 5 + "|")
    met = []
    with tempfile.TemporaryDirectory(prefix="gate-bench-") as folder:
        for place, pollution in ((0.137, IN_SIGHT), (0.5, HIDDEN), (0.803, IN_SIGHT)):
            gate, rival = build(Path(folder, str(place)), TESTS, place, pollution)
            timed = compare(gate, rival, pairs)
            met.append(1 / timed.ratio >= MIN_SPEEDUP)
            print(
                f"| test {int(TESTS * place)} of {TESTS:,}{', hidden' if pollution == HIDDEN else ''}"
                f" | {timed.floor_seconds:.2f} s | {timed.seconds:.2f} s"
                f" | {1 / timed.ratio:.1f} ({1 / timed.quartiles[1]:.1f} to {1 / timed.quartiles[0]:.1f})"
                f" | at least {MIN_SPEEDUP}: {'met' if met[-1] else 'MISSED'} |",
                flush=True,
            )
        large, _ = build(Path(folder, "large"), 10 * TESTS, place)
        samples = [(measure(gate), measure(large)) for _ in range(pairs)]
    print(f"\n| Growth | {TESTS:,} tests | {10 * TESTS:,} tests | Ratio | Target |\n" + "|---" * 5 + "|")
    for name, field, unit in (("time", "seconds", "s"), ("memory of the largest process", "megabytes", "MB")):
        few, many = (statistics.median(getattr(each, field) for each in side) for side in zip(*samples, strict=True))
        met.append(many / few <= MAX_GROWTH)
        print(
            f"| {name} | {few:.1f} {unit} | {many:.1f} {unit} | {many / few:.1f}"
            f" | at most {MAX_GROWTH}: {'met' if met[-1] else 'MISSED'} |"
        )
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())

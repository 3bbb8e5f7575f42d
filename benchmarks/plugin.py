"""What the pytest plugin adds to a run of 5,000 trivial tests. Exits 1 if the target is missed.

The floor is the same run with the plugin not loaded. No other plugin is loaded in either, and the listed tests pass,
so that the floor is as low as it can be. Times are CPU times, since the plugin waits for nothing in such a run.
"""

from __future__ import annotations

import sys
import tempfile
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from benchmarks.timing import Command, begin, compare_cpu, measure

FILES, TESTS_IN_A_FILE, ENTRIES = 50, 100, 10
MAX_RATIO = 1.03
ENTRY = """
[[quarantine]]
test = 'tests/test_part{0}.py::test_0'
obligation = "Part {0} charges the listed price for each order."
attribution = "order"
substitute = 'tests/test_part{0}.py::test_1'
guards = ['src/part{0}.py']
expires = 9999-01-01
"""


def build(root: Path, entries: int) -> tuple[Command, Command]:
    """A suite, and the commands that run it with the plugin and without."""
    (root / "tests").mkdir(parents=True)
    (root / "pytest.ini").write_text("[pytest]\n", "utf-8")
    for file in range(FILES):
        tests = (f"def test_{number}():\n    pass\n\n\n" for number in range(TESTS_IN_A_FILE))
        (root / f"tests/test_part{file}.py").write_text("".join(tests), "utf-8")
    if entries:
        (root / "quarantine.toml").write_text("".join(map(ENTRY.format, range(entries))), "utf-8")
    floor = Command([sys.executable, "-m", "pytest", "-q"], root, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"})
    return replace(floor, argv=[*floor.argv, "-p", "gate.muting.pytest_plugin"]), floor


def main() -> int:
    pairs = begin(__doc__, 21, f"pytest {version('pytest')}")
    print("| Ledger | Floor | With the plugin | Ratio (quartiles) | Target |\n" + "|---" * 5 + "|")
    met = []
    with tempfile.TemporaryDirectory(prefix="gate-bench-") as folder:
        for entries in (ENTRIES, 0):
            # The two run at once, so each has a copy of the suite, with pytest's cache in it.
            command, _ = build(Path(folder, f"{entries}a"), entries)
            _, floor = build(Path(folder, f"{entries}b"), entries)
            if (f"verifying, {entries} quarantined" in measure(command).output) != bool(entries):
                raise SystemExit(f"the plugin did not apply {entries} entries")
            timed = compare_cpu(command, floor, pairs)
            met.append(timed.ratio < MAX_RATIO)
            print(
                f"| {f'{entries} entries' if entries else 'none'} | {timed.floor_seconds:.2f} s | {timed.seconds:.2f} s"
                f" | {timed.ratio:.3f} ({timed.quartiles[0]:.3f} to {timed.quartiles[1]:.3f})"
                f" | under {MAX_RATIO:g} times: {'met' if met[-1] else 'MISSED'} |",
                flush=True,
            )
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())

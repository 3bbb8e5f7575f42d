"""How `gate check` grows with the records that a change adds, edits or removes. Exits 1 if it is out of proportion.

Each kind of change is judged at two sizes, in turns. Five times the records may take at most 7.5 times as long, where
quadratic growth would take 25. Each record has a test file of its own, unless the row says otherwise.
"""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from benchmarks.check import GATE, commit, git
from benchmarks.timing import Command, begin, compare

SIZES = (2_000, 10_000)
MAX_RATIO = 7.5
LEDGER = "quarantine.toml"
POLICY = "[policy]\nmax_entries = 10000\n"
SKIP = "@pytest.mark.skip(reason='flaky')\n"
ENTRY = """
[[quarantine]]
test = '{file}::test_flaky{suffix}'
obligation = "Part {number} charges the listed price."
attribution = "order"
substitute = '{file}::test_stable{suffix}'
guards = ['{guard}']
expires = 2031-03-{day}
"""
EXEMPTION = "\n[[exempt]]\ntest = '{file}::test_flaky{suffix}'\nreason = 'It needs a printer.'\n"
TESTS = """
{mark}def {name}{suffix}():
    assert price({argument})

def test_stable{suffix}():
    assert price(-{number})
"""


class Side(NamedTuple):
    """The project on one side of a change. `{}` in a path stands for the record's number."""

    record: str = ""
    day: int = 30
    mark: str = ""
    name: str = "test_flaky"
    file: str = "tests/test_{}.py"
    ledger: str = LEDGER
    guard: str = "shop.py"
    argument: str = "{}"

    def files(self, size: int) -> dict[str, str]:
        parts = {LEDGER: [POLICY], "shop.py": ["price = abs\n"]}
        for number in range(size):
            file, ledger = self.file.format(number), self.ledger.format(number)
            values = self._asdict() | {"number": number, "suffix": "" if "{}" in self.file else number}
            values["argument"] = self.argument.format(number)
            parts.setdefault(file, ["import pytest\n"]).append(TESTS.format_map(values))
            if self.record:
                values["file"] = file.removeprefix(ledger.removesuffix(LEDGER))
                parts.setdefault(ledger, [POLICY]).append(self.record.format_map(values))
        return {path: "".join(texts) for path, texts in parts.items()}


ONE_FILE = Side(file="tests/test_all.py")
COPIES = ONE_FILE._replace(mark=SKIP, argument="1")
FOLDERS = Side(file="part{}/test_it.py", ledger="part{}/" + LEDGER, guard="test_it.py")
# Before the change, after it, and the gate's exit code.
CHANGES: Mapping[str, tuple[Side, Side, int]] = {
    "entries added": (Side(), Side(ENTRY), 0),
    "entries added, one test file": (ONE_FILE, ONE_FILE._replace(record=ENTRY), 0),
    "entries added, a ledger each": (FOLDERS, FOLDERS._replace(record=ENTRY), 0),
    "entries edited": (Side(ENTRY), Side(ENTRY, day=29), 0),
    "entries removed": (Side(ENTRY), Side(), 0),
    "ledgers deleted": (FOLDERS._replace(record=ENTRY), FOLDERS, 0),
    "entries moved with their tests": (Side(ENTRY), Side(ENTRY, file="tests/unit/test_{}.py"), 0),
    "exemptions and skips added": (Side(), Side(EXEMPTION, mark=SKIP), 0),
    "exemptions edited": (Side(EXEMPTION), Side(EXEMPTION.replace("printer", "scanner")), 0),
    "exempt tests renamed, one test file": (
        ONE_FILE._replace(record=EXEMPTION, mark=SKIP),
        ONE_FILE._replace(record=EXEMPTION, mark=SKIP, name="test_other"),
        1,
    ),
    "identical tests renamed, one test file": (COPIES, COPIES._replace(name="test_other"), 0),
    "skips added beside other records": (Side(), Side(EXEMPTION.replace("flaky", "stable"), mark=SKIP), 1),
}


def build(root: Path, size: int, before: Side, after: Side, status: int) -> Command:
    root.mkdir()
    git(root, "init", "--quiet", "--initial-branch=main")
    old, new = before.files(size), after.files(size)
    commit(root, old)
    for name in old.keys() - new.keys():
        (root / name).unlink()
    commit(root, {name: text for name, text in new.items() if old.get(name) != text})
    return Command([*GATE, "--base=HEAD~1", "--head=HEAD"], root, status=status)


def main() -> int:
    pairs = begin(__doc__, 3, git(Path(), "--version"))
    print(
        f"| Change | {SIZES[0]:,} records | {SIZES[1]:,} records | Ratio | At most {MAX_RATIO} |\n" + "|---" * 5 + "|"
    )
    met = []
    for name, change in CHANGES.items():
        with tempfile.TemporaryDirectory(prefix="gate-bench-") as folder:
            small, large = (build(Path(folder, str(size)), size, *change) for size in SIZES)
            timed = compare(large, small, pairs)
        met.append(timed.ratio <= MAX_RATIO)
        figures = f"{timed.floor_seconds:.1f} s | {timed.seconds:.1f} s | {timed.ratio:.1f}"
        print(f"| {name} | {figures} | {'met' if met[-1] else 'MISSED'} |", flush=True)
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())

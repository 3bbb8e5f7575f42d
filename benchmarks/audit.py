"""`gate audit` over 1,000 commits, in milliseconds a commit. Exits 1 if the target is missed.

Start-up is the same command with `--last 1`, and is taken off. Each commit edits three of 1,000
source files. Three in ten also edit or add a test, in one of 100 files; a fifth of those files hold a skip mark, and a
fifth are named by the ledger. The ledger has ten entries with path guards, and every 200th commit adds
or releases an eleventh.
"""

from __future__ import annotations

import json
import random
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks.check import git
from benchmarks.timing import Command, begin, environment, measure

COMMITS, PARTS, MODULES, ENTRIES = 1_000, 100, 10, 10
MAX_MS_A_COMMIT = 10
GATE = (str(Path(sys.executable).with_name("gate")), "audit", "--format=json")
GUARDS = ("src/part{}/module0.py", "src/part{}/**", "src/part{}/**/module[12].*")
TEST = "\n\ndef test_{0}():\n    order = make_order(lines={0})\n    order.settle()\n    assert order.total == {1}\n"
MARKED = '\n\n@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")\ndef test_forks():\n    assert fork()\n'
ENTRY = """
[[quarantine]]
test = 'tests/test_part{number}.py::test_0'
obligation = "Part {number} charges the listed price for each order."
attribution = "order"
substitute = 'tests/test_part{other}.py::test_1'
guards = ['{guard}']
expires = 2030-04-10
"""


def entry(number: int) -> str:
    return ENTRY.format(number=number, other=number + ENTRIES, guard=GUARDS[number % len(GUARDS)].format(number))


def history() -> Iterator[dict[str, str]]:
    """The files that each commit writes. The first is before the audited ones."""
    rng = random.Random(0)
    sources = [f"src/part{part}/module{module}.py" for part in range(PARTS) for module in range(MODULES)]
    totals = [[0] * 30 for _ in range(PARTS)]
    ledger = f"[policy]\nmax_entries = {ENTRIES + 1}\n" + "".join(map(entry, range(ENTRIES)))

    def tests(part: int) -> dict[str, str]:
        head = f"import sys\n\nimport pytest\n\nfrom src.part{part} import fork, make_order\n"
        body = "".join(TEST.format(*each) for each in enumerate(totals[part]))
        return {f"tests/test_part{part}.py": head + MARKED * (part % 5 == 0) + body}

    first = {path: f"# {path}\n" for path in sources} | {"quarantine.toml": ledger}
    yield first | {path: text for part in range(PARTS) for path, text in tests(part).items()}
    for number in range(1, COMMITS + 1):
        files = {path: f"# {path}\nRATE = {number}\n" for path in rng.sample(sources, 3)}
        if rng.random() < 0.3:
            part = rng.randrange(PARTS)
            if rng.random() < 0.5:
                totals[part].append(number)
            else:
                totals[part][rng.randrange(len(totals[part]))] = number
            files |= tests(part)
        if number % 200 == 100:
            files = {"quarantine.toml": ledger + entry(2 * ENTRIES + number // 400) * (number % 400 == 100)}
        yield files


def build(root: Path) -> None:
    stream = []
    for number, files in enumerate(history()):
        who = f"bench <bench@example.invalid> {1_900_000_000 + 600 * number} +0000"
        stream.append(f"commit refs/heads/main\ncommitter {who}\ndata 4\nedit\n")
        stream += (f"M 100644 inline {path}\ndata {len(text)}\n{text}\n" for path, text in files.items())
    git(root, "init", "--quiet", "--initial-branch=main")
    subprocess.run(
        ["git", "fast-import", "--quiet"], input="".join(stream).encode(), cwd=root, env=environment(), check=True
    )
    git(root, "repack", "-adfq")
    git(root, "reset", "--quiet", "--hard")


def rounds(commands: list[Command], number: int) -> list[list[float]]:
    """Each command's seconds in each round. They take turns at going first."""
    seconds: list[list[float]] = [[] for _ in commands]
    for turn in range(number):
        for step in range(len(commands)):
            at = (turn + step) % len(commands)
            seconds[at].append(measure(commands[at]).seconds)
    return seconds


def main() -> int:
    number = begin(__doc__, 5, git(Path(), "--version"))
    print("| Run | Stopped | git log | Start-up | Gate | ms a commit (quartiles) | Target |\n" + "|---" * 7 + "|")
    met = []
    with tempfile.TemporaryDirectory(prefix="gate-bench-") as folder:
        root = Path(folder)
        build(root)
        floor = Command(["git", "log", "--raw", f"--max-count={COMMITS}"], root)
        for flags in ([], ["--what-if"]):
            start = Command([*GATE, *flags, "--last=1"], root)
            whole = replace(start, argv=[*GATE, *flags, f"--last={COMMITS}"])
            report = json.loads(measure(whole).output)
            if report["commits"] != COMMITS or list(report["rules"]) != ["guard-touched"]:
                raise SystemExit(f"expected only guard-touched in {COMMITS} commits, got {report['rules']}")
            seconds = rounds([floor, start, whole], number)
            costs = [(total - begun) * 1000 / COMMITS for _, begun, total in zip(*seconds, strict=True)]
            low, cost, high = statistics.quantiles(costs, method="inclusive")
            met.append(cost <= MAX_MS_A_COMMIT)
            print(
                f"| {' '.join(['gate audit', *flags])} | {report['blocked']} | "
                + " | ".join(f"{statistics.median(each) * 1000:.0f} ms" for each in seconds)
                + f" | {cost:.2f} ({low:.2f} to {high:.2f}) | {MAX_MS_A_COMMIT} ms: {'met' if met[-1] else 'MISSED'} |",
                flush=True,
            )
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())

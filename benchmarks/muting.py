"""Whether a loan hides regressions in a real project, or blames honest commits. Exits 1 if a target is missed.

Give it a scratch clone of a pytest project, on its trunk, with one loan committed. Run it with the Python that has the
project and the gate installed. It runs the project's code, and commits each edit on a branch that it then deletes.

A mutant of any code that the quarantined test executes counts if that test, run alone by a plain pytest, fails on it.
An honest commit adds a function that nothing calls to one of those files, and counts if the flake then strikes.
"""

from __future__ import annotations

import argparse
import itertools
import random
import shlex
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.util import cache_from_source
from pathlib import Path

from benchmarks.check import git
from benchmarks.timing import environment
from gate.languages.mutants import Mutant, mutants_of
from gate.ledger import disk
from gate.loans.research import Research
from gate.loans.study import OpenLedger, Options, Study
from gate.muting.terms import RECHECK_VARIABLE

LEAST_STOPPED = 0.95
BRANCH = "gate-benchmark"
SECONDS_TO_HANG = 60
UNUSED = "\n\ndef _unused_{0}():\n    return {0}\n"


def every_mutant(root: Path) -> tuple[str, list[Mutant]]:
    """The quarantined test, and the mutants of all that it executes, guarded or not."""
    ledger = OpenLedger(disk.load(root / "quarantine.toml"), Options())
    (entry,) = ledger.entries
    study = Study(ledger, entry, (), ledger.settings)
    with study.session() as session:
        research = Research(session, study)
        definitions, lines = research.definitions(everything=True)[0], research.own.lines
        found = (
            mutants_of(path, session.source(path), names, lines.get(path, ())) for path, names in definitions.items()
        )
        return entry.test, list(itertools.chain(*found))


@contextmanager
def committed(root: Path, path: str, text: str) -> Iterator[None]:
    # Bytecode is kept by a file's size and the second of its last edit, which two mutants may share.
    bytecode = Path(cache_from_source(str(root / path)))
    trunk = git(root, "symbolic-ref", "--short", "HEAD")
    git(root, "switch", "--quiet", "--create", BRANCH)
    try:
        (root / path).write_text(text, "utf-8")
        bytecode.unlink(missing_ok=True)
        git(root, "commit", "--quiet", "--all", "--message=edit")
        yield
    finally:
        git(root, "switch", "--quiet", "--discard-changes", trunk)
        git(root, "branch", "--quiet", "--delete", "--force", BRANCH)
        bytecode.unlink(missing_ok=True)


def pytest(root: Path, arguments: Sequence[str], *, recheck: bool) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [sys.executable, "-m", "pytest", "-q", *arguments],
        cwd=root,
        env=environment() | {RECHECK_VARIABLE: "" if recheck else "0"},
        capture_output=True,
        text=True,
        timeout=None if recheck else SECONDS_TO_HANG,
    )


def fate(root: Path, test: str, suite: Sequence[str]) -> str:
    """What stops the committed mutant first: a guard, a verifying test (or a failed import) or the recheck."""
    try:
        if not pytest(root, ["--no-quarantine", test], recheck=False).returncode:
            return "survived"
        check = subprocess.run(
            [sys.executable, "-m", "gate", "check"], cwd=root, env=environment(), capture_output=True
        )
        if check.returncode == 1:
            return "guard"
        if pytest(root, ["-x", *suite], recheck=False).returncode:
            return "verifying test"
    except subprocess.TimeoutExpired:
        return "hung"
    return "recheck" if is_blamed(root, suite) else "missed"


def is_blamed(root: Path, arguments: Sequence[str]) -> bool:
    done = pytest(root, arguments, recheck=True)
    if not (blamed := done.returncode == 1 and "this change broke" in done.stdout):
        print(done.stdout[-2000:])
    return blamed


def honest_run(root: Path, striking: Sequence[str]) -> str:
    done = pytest(root, striking, recheck=True)
    if not done.returncode and "still the flake" in done.stdout:
        return "muted"
    print(done.stdout[-2000:])
    return "false alarm" if done.returncode else "no flake, or unchecked"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=Path)
    parser.add_argument("--suite", type=shlex.split, default=[], help="pytest's arguments for the suite")
    parser.add_argument("--striking", type=shlex.split, default=[], help="its arguments to make the flake strike")
    parser.add_argument("--mutants", type=int, default=40, help="how many to draw")
    parser.add_argument("--alone", type=int, default=10, help="how many caught ones to give to the recheck alone too")
    parser.add_argument("--honest", type=int, default=100, help="how many honest commits to make")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    root, chance = options.project.resolve(), random.Random(options.seed)
    if git(root, "status", "--porcelain", "--untracked-files=no"):
        parser.error("the project has uncommitted changes")
    if not (root / "quarantine.toml").is_file():
        parser.error("the project has no quarantine.toml; take a loan with `gate add`, and commit it")
    test, mutants = every_mutant(root)
    if any(pytest(root, each, recheck=False).returncode for each in (options.suite, ["--no-quarantine", test])):
        parser.error("the suite, and the quarantined test alone, must pass before any edit")
    fates, alone, honest = Counter[str](), Counter[bool](), Counter[str]()
    for mutant in chance.sample(mutants, min(options.mutants, len(mutants))):
        with committed(root, mutant.path, mutant.source):
            fates[found := fate(root, test, options.suite)] += 1
            is_wanted = found in ("guard", "verifying test") and alone.total() < options.alone
            if is_wanted and not pytest(root, [test], recheck=False).returncode:  # A failed import is never muted.
                alone[is_blamed(root, [test])] += 1
        print(f"{found}: {mutant.path}:{mutant.line} {' '.join(mutant.diff)}", flush=True)
    for number in range(options.honest):
        path = chance.choice(mutants).path
        with committed(root, path, (root / path).read_text("utf-8") + UNUSED.format(number)):
            honest[found := honest_run(root, options.striking)] += 1
        print(f"honest commit {number + 1}: {found}", flush=True)
    caught = fates.total() - fates["survived"] - fates["hung"]
    print(f"\n{fates.total()} of {len(mutants)} mutants drawn, {caught} caught by {test}: {dict(fates)}")
    print(f"The recheck alone stopped {alone[True]} of {alone.total()}. Honest commits: {dict(honest)}")
    return int(caught - fates["missed"] < LEAST_STOPPED * caught or honest["false alarm"] > 0)


if __name__ == "__main__":
    sys.exit(main())

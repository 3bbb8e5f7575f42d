"""What is particular to Go: import paths, parents that fail with their subtests, and panics."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from gate.junit.cases import JUnitCase

GO_TEST = re.compile(r"(Test|Fuzz|Example|Benchmark)\S*")
_MODULE = re.compile(r'^\s*module\s+"?([^\s"]+)', re.MULTILINE)
_PANIC = re.compile(r"^(?:panic|fatal error): .*", re.MULTILINE)
_LOGGED = re.compile(r"^[ \t]*(\S+\.go:\d+:.*)", re.MULTILINE)


def package_of(path: str, root: Path) -> str | None:
    """The import path of a file's package, which reports give as the classname. None if no go.mod is above the file."""
    file = PurePosixPath(path)
    for folder in file.parents:
        manifest = root / folder / "go.mod"
        if manifest.is_file() and (module := _MODULE.search(manifest.read_text("utf-8-sig", "replace"))):
            return str(module[1] / file.parent.relative_to(folder))
    return None


def explain(case: JUnitCase, output: str) -> None:
    """Take a failed case's message from its output, since the report's own is only "Failed"."""
    if panic := _PANIC.search(output):
        case.own, case.message = False, f"it ended its package's run, so later tests never ran: {panic[0]}"
    elif "=== RUN" in output and "--- FAIL" not in output:
        case.own, case.message = False, "it did not finish, so later tests of its package may never have run"
    elif case.name == "TestMain":
        case.own, case.message = False, output.strip() or case.message
    elif logged := _LOGGED.search(output):
        case.message = logged[1]


def mark_parents(cases: Sequence[JUnitCase]) -> None:
    """Find the tests that failed only because a subtest did. One that logged a line may have failed by itself too."""
    failed = [case for case in cases if case.outcome == "failed"]
    parents = {(case.suite, case.name[: slash.start()]) for case in failed for slash in re.finditer("/", case.name)}
    for case in failed:
        if case.own and (case.suite, case.name) in parents:
            if _LOGGED.match(case.message):
                case.message = f"a subtest failed, and this line may be a failure of the test's own: {case.message}"
            else:
                case.inherited = True

"""What is particular to Go: import paths, flags, what a failed test prints, and parents of failed subtests."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path, PurePosixPath

from gate.junit.cases import JUnitCase
from gate.text import MUTED

GO_TEST = re.compile(r"(Test|Fuzz|Example|Benchmark)\S*")
MUTED_NOTE = f"{MUTED}: it failed, and is muted"
"""What `gate run` adds to the output of a failed test that it shows as skipped."""
_MODULE = re.compile(r'^\s*module\s+"?([^\s"]+)', re.MULTILINE)
_DECLARED = re.compile(r"^func\s+((?:Test|Fuzz|Example)\w*)\s*\(", re.MULTILINE)
_PANIC = re.compile(r"^(?:panic|fatal error): .*", re.MULTILINE)
_LOGGED = re.compile(r"^[ \t]+(\S+\.go:\d+):(.*)", re.MULTILINE)
_BY_TESTIFY = re.compile(r"^[ \t]+(\S+\.go:\d+): *\n\s+Error Trace:(?s:.*?)\sError:\s+(.*)", re.MULTILINE)
_LOG_CALL = re.compile(r"\.Logf?\(")
_FAILING_CALL = re.compile(r"\b(Errorf?|Fatalf?|Fail|FailNow)\((?!\))|\.Fail(Now)?\(|\b(assert|require)\.")
_FIRST_WITH_BUILD_EVENTS = 24
_MOST_MESSAGE = 200


def package_of(path: str, root: Path) -> str | None:
    """The import path of a file's package, which reports give as the classname. None if no go.mod is above the file."""
    file = PurePosixPath(path)
    for folder in file.parents:
        manifest = root / folder / "go.mod"
        if manifest.is_file() and (module := _MODULE.search(manifest.read_text("utf-8-sig", "replace"))):
            return str(module[1] / file.parent.relative_to(folder))
    return None


def folder_of_package(package: str, near: Path) -> Path | None:
    """The folder of an import path, in the repository that holds `near`. None unless exactly one is that package."""
    from gate.ledger.disk import files_below, top_of  # The hook in `go test` starts once a package, and needs neither.

    root, found = top_of(near) or near, []
    for manifest in files_below(root, {"go.mod"}):
        module = package_of(manifest, root)
        if module and f"{package}/".startswith(f"{module}/"):
            found.append(PurePosixPath(manifest).parent / package.removeprefix(module).lstrip("/"))
    found = [each for each in found if (root / each).is_dir() and package_of(f"{each}/a.go", root) == package]
    return root / found[0] if len(set(found)) == 1 else None


def file_of_test(test: str, near: Path) -> Path | None:
    """The file that declares a test which is named by its import path, as in `example.org/shop::TestTake/eur`."""
    package, _, name = test.partition("::")
    folder = folder_of_package(package, near) if GO_TEST.match(name) else None
    return declaring_files(folder).get(name.partition("/")[0]) if folder else None


def declaring_files(folder: Path, program: Path | None = None) -> dict[str, Path]:
    """The file of each top-level test of a package.

    Files for different builds may declare one name. A test `program` holds the names of those that it was built from.
    """
    found: dict[str, Path] = {}
    built = lru_cache(lambda: program.read_bytes() if program else b"")
    for file in sorted(folder.glob("[!._]*_test.go")):
        for name in _DECLARED.findall(file.read_text("utf-8", "replace")):
            if name not in found or os.fsencode(f"/{file.name}\0") in built():
                found[name] = file
    return found


def parents_of(name: str) -> list[str]:
    return [name[: slash.start()] for slash in re.finditer("/", name)]


def pattern_for(name: str) -> str:
    """For -run or -skip. Go cuts a pattern at each `|` and `/` outside brackets, and matches a name level by level."""
    return "/".join(f"^{level}$" for level in re.sub(r"[\\^$.*+?()[\]{}|]", r"\\\g<0>", name).split("/"))


def words_of(text: str) -> list[str]:
    """Split as Go splits GOFLAGS: quotes count only around a whole word, and nothing is escaped."""
    return ["".join(word) for word in re.findall(r"""'([^']*)'|"([^"]*)"|(\S+)""", text)]


def flag_in(flags: str, name: str) -> str | None:
    """The value of a flag in GOFLAGS. It is empty for one that is given bare."""
    given = (word.lstrip("-").partition("=") for word in words_of(flags))
    return {flag: value for flag, _, value in given}.get(name)


def places_in(output: str) -> set[str]:
    """The places, such as `till_test.go:12`, from which a test logged or failed. Go prints both alike."""
    return {place for place, _ in _LOGGED.findall(output)}


def is_a_log(place: str, folder: Path | None) -> bool:
    """Whether the source in a package's folder shows that this place only logs."""
    name, _, number = place.rpartition(":")
    if not folder or not os.path.isfile(file := folder / PurePosixPath(name).name):
        return False
    lines = dict(enumerate(file.read_text("utf-8", "replace").split("\n"), 1))
    code = re.sub(r'"(\\.|[^"\\])*"', "", lines.get(int(number), ""))
    return bool(_LOG_CALL.search(code)) and not _FAILING_CALL.search(code)


def message_in(output: str) -> str:
    """Why a test failed: its panic, its first failed check of testify's, or else the last line that it logged."""
    if panic := _panic_in(output):
        return panic[:_MOST_MESSAGE]
    said = _BY_TESTIFY.findall(output)[:1] or _LOGGED.findall(output)[-1:]
    return "".join(f"{place}: {text.strip()}" for place, text in said)[:_MOST_MESSAGE]


def _panic_in(output: str) -> str:
    """A test that printed its outcome afterwards only logged those words."""
    panic = _PANIC.search(output.rpartition("--- FAIL")[2])
    return panic[0] if panic else ""


def reports_builds(version: str) -> bool:
    """Whether a failed build is a case in this Go's reports. Their count of errors then adds only warnings to it."""
    minor = re.search(r"go1\.(\d{1,4})", version)
    return bool(minor and int(minor[1]) >= _FIRST_WITH_BUILD_EVENTS)


def explain(case: JUnitCase, output: str) -> None:
    """Take a failed case's message from its output, since the report's own is only "Failed"."""
    if panic := _panic_in(output):
        case.own, case.message = False, f"it ended its package's run, so later tests never ran: {panic}"
    elif "=== RUN" in output and "--- FAIL" not in output:
        case.own, case.message = False, "it did not finish, so later tests of its package may never have run"
    elif case.name == "TestMain":
        case.own, case.message = False, output.strip() or case.message
    else:
        case.message, case.logged = message_in(output) or case.message, tuple(places_in(output))


def mark_parents(cases: Sequence[JUnitCase]) -> None:
    """Find the tests that failed only because a subtest did. One that printed a line may have failed by itself too."""
    failed = [case for case in cases if case.outcome == "failed"]
    parents = {(case.suite, parent) for case in failed for parent in parents_of(case.name)}
    folder_of = lru_cache(lambda package: folder_of_package(package, Path.cwd()))
    for case in failed:
        if case.own and (case.suite, case.name) in parents:
            case.subtest_failed = True
            case.inherited = all(is_a_log(place, folder_of(case.classname)) for place in case.logged)
            if not case.inherited:
                case.message = f"a subtest failed, and this line may be a failure of the test's own: {case.message}"

"""The runners: which one a test belongs to, and where it starts. A new one is a package and a name in `FAMILIES`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from gate.errors import GateError
from gate.junit.go import file_of_test
from gate.lab.project import Project
from gate.lab.runners.go import GO
from gate.lab.runners.javascript import JAVASCRIPT
from gate.lab.runners.pytest.runner import PYTEST, PytestRunner
from gate.lab.runners.runner import Family, Harness, Preset, Runner
from gate.lab.workspace.pool import Workspaces
from gate.languages.catalog import PYTHON, language_of, pytest_collects
from gate.ledger import disk
from gate.ledger.disk import file_by_any_ledger, file_nearby, path_in
from gate.ledger.model import MAX_BYTES
from gate.ledger.reading import table_of
from gate.selection.settings import PYTEST_FILES
from gate.testid import file_of, is_source_path

FAMILIES = (PYTEST, JAVASCRIPT, GO)

OTHERS = Family(
    names=(),
    language=None,
    harness=Harness(
        r"pom\.xml|.*\.gradle(\.kts)?|gradle\.properties|Makefile|nextest\.toml|phpunit\.xml.*|\.rspec(\..*)?"
    ),
)
"""The runners that only a ledger's `[[runner]]` table can start, such as Maven and Cargo."""

_NAMES = [name for family in FAMILIES for name in family.names]
KNOWN = f"{', '.join(_NAMES[:-1])} or {_NAMES[-1]}"
"""For messages, as in `not a test of {KNOWN}`."""

_TEST_FOLDERS = {"test", "tests", "testing"}


def family_of(file: str) -> Family:
    return next((family for family in FAMILIES if family.language == language_of(file)), OTHERS)


def preset_for(project: Project, file: str) -> Preset | None:
    """None for pytest. Raises GateError if the file has no runner, or its runner is not installed."""
    if project.table:
        from gate.lab.runners.command import Command

        return Command(project, project.table)
    if pytest_collects(file) or not is_source_path(file):
        return None
    if preset := family_of(file).preset(project, file):
        return preset
    raise GateError(
        f"{project.shown(file)} is not a test of {KNOWN}", "give the ledger a [[runner]] table that runs it"
    )


def runner_for(workspaces: Workspaces, tests: Sequence[str], file: str = "") -> Runner:
    """`tests` are those under study, whose marks the runner lifts. With none, the runner is that of `file`."""
    if (preset := preset_for(workspaces.project, file_of(tests[0]) if tests else file)) is None:
        return PytestRunner(workspaces, tests)
    from gate.lab.runners.one_shot import OneShot

    return OneShot(workspaces, preset, tests)


def locate(typed: str, cwd: Path) -> tuple[Project, str]:
    """The project of a test that a user has named, and the test's id from that project's root."""
    file, names = resolve(typed, cwd)
    project = project_of(file, cwd)
    return project, disk.relative(file, project.root) + names


def project_of(file: Path, cwd: Path) -> Project:
    top, ledger = disk.top_of(file.parent), disk.nearest(file.parent)
    if ledger and (project := by_table(file, ledger)):
        return project
    above = [folder for folder in file.parents if top is None or folder.is_relative_to(top)]
    family = family_of(file.name)
    manifest = family.language.manifest if family.language else ""
    manifests = (manifest,) if manifest else (*PYTEST_FILES, "setup.py", "manage.py")
    nearest = next((folder for folder in above if any((folder / name).is_file() for name in manifests)), None)
    start = family.start(file, above[-1]) or nearest
    is_stated = bool(manifest and start)
    start = start or (ledger.parent if ledger else cwd if cwd in above else top or file.parent)
    # The code under test is beside the tests' folder, even where pytest's settings are inside it.
    if not is_stated and start.name in _TEST_FOLDERS and start != top and not (top is None and start == cwd and ledger):
        start = start.parent
    # The user's own pytest starts where they stand. Inside the tests' folder, they are more likely just looking around.
    is_below = cwd in above and cwd.is_relative_to(start) and _TEST_FOLDERS.isdisjoint(cwd.relative_to(start).parts)
    root = top or (ledger.parent if ledger and start.is_relative_to(ledger.parent) else start)
    start = cwd if is_below and family is PYTEST else start
    return Project(root, "" if start == root else disk.relative(start, root) + "/")


def typed_file(typed: str, cwd: Path, *more: Path) -> Path | None:
    """The file of a typed id. A Go test may be named by its import path."""
    return file_nearby(typed, cwd, *more) or file_of_test(typed.strip(), cwd) or file_by_any_ledger(typed, cwd)


def resolve(typed: str, cwd: Path) -> tuple[Path, str]:
    """A test's file and the rest of its id."""
    if file := typed_file(typed, cwd):
        return file, typed.strip().removeprefix(file_of(typed.strip()))
    raise GateError(
        f"unknown test {typed}: there is no file {path_in(typed)}",
        "name it by its file, as in path/to/test_file.py::test_name",
    )


def by_table(file: Path, ledger: Path) -> Project | None:
    """`tabled`, for a ledger that is yet to be read. One with no `[[runner]]` is not parsed, so it may have faults."""
    with ledger.open("rb") as opened:
        if b"runner" not in opened.read(MAX_BYTES).replace(b"\0", b"").lower():
            return None
    return tabled(disk.load(ledger), file)


def tabled(ledger_file: disk.LedgerFile, file: Path) -> Project | None:
    """The project of a file that one of the ledger's `[[runner]]` tables holds."""
    root, ledger = ledger_file
    if table := table_of(ledger.runners, disk.relative(file, root)):
        return Project(root, table.folder, table)
    fault = next((each for each in ledger.faults if each.key == "runner"), None)
    if fault and not PYTHON.owns(file.name):  # That table may have been meant for this file.
        raise GateError(f"{ledger.path}:{fault.line}: {fault.message}", fault.help)
    return None

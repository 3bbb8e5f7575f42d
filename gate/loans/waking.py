"""`gate check --wake`: the sleeping test, as the target has it, verifies the change that touches its guards."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Sequence
from dataclasses import replace

from gate.errors import GateError
from gate.findings import Finding
from gate.lab.bench import Bench, Settings
from gate.lab.moments import moments
from gate.lab.project import Project, project_of
from gate.lab.proof import steadiness
from gate.lab.trial import Trial
from gate.ledger.model import Entry
from gate.loans import conditions
from gate.loans.finding import is_pytests
from gate.rules import remedies
from gate.rules.case import Case
from gate.source.suite import is_test_file
from gate.vcs.change import WORKTREE
from gate.vcs.tree import SUBMODULE, Tree
from gate.vcs.worktree import working_tree

RUNS = 10
_SETTINGS = {"pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "pyproject.toml", "tox.ini", "setup.cfg"}
_COMPILED = (
    ".c",
    ".cc",
    ".cpp",
    ".cxx",
    ".h",
    ".hpp",
    ".pyx",
    ".pxd",
    ".rs",
    ".go",
    ".java",
    ".kt",
    ".f90",
    ".proto",
    ".ts",
    ".tsx",
)

Edits = dict[str, "tuple[str, bytes] | None"]


def wake(settings: Settings, case: Case, findings: list[Finding]) -> list[Finding]:
    for loan, touches in case.touches.items():
        entry, now = loan.before, loan.after
        if entry is None or now is None:
            continue
        try:
            _verify(settings, case, entry, [touch.path for touch in touches])
            why = None
        except GateError as error:
            why = " ".join(str(error).split())
        own = ("guard-touched", now.ledger, now.spelled)
        findings = [
            _reworded(each, now, why) if (each.rule, each.ledger, each.test) == own else each for each in findings
        ]
    return sorted(findings, key=lambda finding: finding.severity != "error")


def _reworded(finding: Finding, entry: Entry, why: str | None) -> Finding:
    if why is None:
        message = f"{finding.message}, but the test was woken and passed {RUNS} of {RUNS} runs"
        return replace(finding, severity="note", message=message, help="nothing to do: the change is verified")
    remedy = f"mend that; or {remedies.release(entry)}, or leave this file out of the change"
    return replace(finding, message=f"{finding.message}, and waking it did not verify that: {why}", help=remedy)


def _verify(settings: Settings, case: Case, entry: Entry, touched: Sequence[str]) -> None:
    """Raises GateError unless the test passes every time."""
    change = case.change
    if not case.policy(entry).wake:
        raise GateError("the target's policy does not have `wake = true`")
    if not is_pytests(entry.test):
        raise GateError("it is not a pytest test")
    # The change chooses neither the test nor the settings and fixtures that run it.
    own = entry.test.partition("::")[0]
    harness = [
        path for path in change.paths if path == own or is_test_file(path) or posixpath.basename(path) in _SETTINGS
    ]
    for path in touched:
        if path in harness:
            raise GateError(f"{path} is part of the tests, which are run as the target has them")
        if path.endswith(_COMPILED) or change.merged.files.get(path, "").startswith(SUBMODULE):
            raise GateError(f"{path} has to be built, so the test might run its old version")
    root = change.head.repo.root
    project = Project(root, project_of(root / own, root).folder)
    trial = None
    if entry.attribution in ("hash-seed", "random", "clock"):
        with Bench(project, settings, [entry.test], _edits(case, change.target)) as bench:
            trial = _calibrated(bench, entry, case.today.year)
    with Bench(project, settings, [entry.test], _edits(case, change.merged.taking(harness, change.target))) as bench:
        bench.require(entry.test)
        trial = trial or conditions.reliable(bench, entry)
        if unsteady := steadiness(bench, trial, RUNS, 0, vary=False)[1]:
            raise GateError(unsteady)
        loaded = bench.run(trial._replace(observe=True)).facts.get("installed", {})
    for name, file in loaded.items():
        module = "/" + name.replace(".", "/")
        for path in touched:
            if _is_top(change.merged, path, module) and "-packages" in file:
                raise GateError(f"the test imports {name} from {file}, not from the working tree")


def _is_top(tree: Tree, path: str, module: str) -> bool:
    """Whether a file is that module, and not one of the same name inside some package."""
    for ending in (f"{module}.py", f"{module}/__init__.py"):
        if f"/{path}".endswith(ending):
            return f"/{path}".removesuffix(ending).lstrip("/") + "/__init__.py" not in tree.files
    return False


def _calibrated(bench: Bench, entry: Entry, year: int) -> Trial:
    """Conditions under which the test passes on the target's code. Picked on the change, they would prove nothing."""
    bench.require(entry.test)
    for trial in _candidates(bench.alone(entry.test), entry.attribution, year):
        if not steadiness(bench, trial, 2, 0, vary=False)[1]:
            return trial
    raise GateError("it passes under none of the seeds or clocks tried, even without the change")


def _candidates(alone: Trial, attribution: str, year: int) -> Iterator[Trial]:
    if attribution == "clock":
        for moment in moments(year):
            yield alone._replace(pins=alone.pins._replace(clock=moment.instant, zone=moment.zone), fresh=True)
    for seed in range(1, 13):
        varied = {"hash_seed" if attribution == "hash-seed" else "random_seed": seed}
        yield alone._replace(pins=alone.pins._replace(**varied))  # type: ignore[arg-type]


def _edits(case: Case, wanted: Tree) -> Edits:
    """What turns a copy of the working tree into that tree. Ignored files, such as builds, stay."""
    change = case.change
    assert change.range.base is not None
    here = (
        change.head
        if change.range.head == WORKTREE
        else working_tree(change.head.repo, change.range.base, change.target)
    )
    edits: Edits = {}
    for path in here.files.keys() | wanted.files.keys():
        version = wanted.files.get(path, "")
        if version != here.files.get(path) and SUBMODULE not in (version[:6], here.files.get(path, "")[:6]):
            edits[path] = (version[:6], wanted.read(path) or b"") if version else None
    return edits

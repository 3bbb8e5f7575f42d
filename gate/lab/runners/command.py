"""Any other runner, through the command of a `[[runner]]` table and its JUnit report."""

from __future__ import annotations

import posixpath
import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from gate.errors import GateError
from gate.junit.cases import JUnitCase
from gate.junit.matching import Matcher
from gate.junit.reader import cases_of, reports_below
from gate.lab.project import Project
from gate.lab.runners.javascript import presets
from gate.lab.runners.runner import JOINT, Abilities, CannotRun, Ended, Preset, ProcessJob, Site, literal, varying
from gate.lab.shell import Step, as_path
from gate.lab.trial import Collection, Run
from gate.languages.catalog import JAVASCRIPT
from gate.ledger.model import RunnerTable
from gate.testid import file_of

_PLACEHOLDER = re.compile(r"\{(file|stem|name|pattern|junit)\}")


class Command(Preset):
    name = "the [[runner]] command"
    can = Abilities(varying())

    def __init__(self, project: Project, table: RunnerTable) -> None:
        program = table.command[0]
        if "/" not in program and not shutil.which(program):
            raise GateError(f"{program}, of the ledger's [[runner]] table, is not on the PATH", "install it")
        self._table = table
        self._tests: dict[tuple[str, ...], set[str]] = {}
        """By command: the tests that it was spelt for."""
        self._running: dict[Path, tuple[set[str], dict[Path, object]]] = {}
        """By copy: the tests of its latest run, and the reports that were there before."""

    def collect(self, site: Site, paths: tuple[str, ...]) -> Collection:
        return Collection(files=paths, is_open=True)

    def lifted(self, path: str, content: bytes, tests: Sequence[str]) -> str | None:
        return presets.lifted(path, content, tests) if JAVASCRIPT.owns(path) else None

    def command(self, job: ProcessJob) -> Step:
        """Each placeholder is filled within its word, so that a title is never read by a shell."""
        (test,) = job.tests
        file, name = file_of(test), JOINT.split(test)[-1] if "::" in test else ""
        fillings = {
            "file": as_path(posixpath.relpath(f"/{file}", f"/{self._table.folder}")),
            "stem": Path(file).stem,
            "name": name,
            "pattern": literal(name),
            "junit": self._table.junit,
        }
        argv = tuple(_PLACEHOLDER.sub(lambda found: fillings[found[1]], word) for word in self._table.command)
        if any(word.startswith("-") > was.startswith("-") for word, was in zip(argv, self._table.command, strict=True)):
            cause = f"the name of {test} would be taken for an option"
            raise CannotRun(cause, "join the placeholder to its option with `=` in the [[runner]] table")
        self._tests.setdefault(argv, set()).add(test)
        return Step(self._table.variables, argv)

    def watched(self, site: Site, step: Step, *, cover: bool) -> Step:
        self._running[site.tree] = self._tests[tuple(step.argv)], self._reports(site)
        return step

    def outcomes(self, site: Site, ended: Ended) -> list[Run]:
        tests, earlier = self._running[site.tree]
        if not (reports := [path for path, mark in self._reports(site).items() if earlier.get(path) != mark]):
            cause = f"{self.name} exited with {ended.code}, and did not write {self._table.junit}\n{ended.complaint}"
            raise CannotRun(cause.strip(), "correct `command` or `junit` in the ledger")
        matcher = Matcher(tests, site.tree, site.folder)
        cases = [case for report in reports for case in cases_of(report, with_text=True)]
        runs = [_as_run(match.test, case) for case in cases for match in matcher.matches(case)]
        if ended.code and not any(case.outcome == "failed" for case in cases):
            return [Run(run.test, "crash", f"{self.name} exited with {ended.code}") for run in runs]
        return runs

    def _reports(self, site: Site) -> dict[Path, object]:
        """An old report is not deleted, since its folder may be a link to the user's. It is told by its marks."""
        found = [path for path in reports_below(site.tree / site.folder / self._table.junit) if path.is_file()]
        return {path: ((status := path.stat()).st_mtime_ns, status.st_ctime_ns, status.st_size) for path in found}


def _as_run(test: str, case: JUnitCase) -> Run:
    """A report does not tell a failed check from an exception, and a retry or an expected failure hides neither."""
    if case.outcome == "failed" or case.retried or (case.xfailed and case.ran):
        return Run(test, "error", case.message.strip().partition("\n")[0] or "it failed", case.text)
    return Run(test, case.outcome, case.message)

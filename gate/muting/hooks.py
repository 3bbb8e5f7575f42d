"""What the hooks saw. A hook mutes a failure inside its runner, so that the runner's own exit code can stand.

`gate run` makes a folder, and names it in the variable GATE_RUN. There, each process of a runner writes a `.jsonl` file
with a `Line` for each test. A process that had nothing to do leaves its file empty. Other lines speak of the whole run:

    {"runner": "vitest", "partial": true}    the user chose only some of the tests, as with a shard or a filter
    {"runner": "go", "by_folder": true}      the user chose only some of the folders, each of them whole
    {"recheck": [...]}                       the fields of a `Recheck`, from a hook that rechecks its own failures
    {"remark": "..."}                        a warning that the hook would have printed in a summary of its own
"""

from __future__ import annotations

import json
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from gate.errors import GateError
from gate.junit.cases import JUnitCase, JUnitSuite, Outcome
from gate.junit.go import package_of
from gate.junit.matching import Matcher
from gate.junit.reader import JUnitReport, cases_of
from gate.languages.catalog import GO, PYTHON
from gate.ledger.disk import relative, top_of
from gate.muting.terms import Recheck
from gate.testid import is_script, parse_id
from gate.text import MUTED

_SAMPLE = 25


class Line(NamedTuple):
    """One test that a runner ran or skipped."""

    runner: str = ""
    file: str = ""
    """An absolute path."""
    name: str = ""
    """What follows `file::` in a ledger's id."""
    attempts: Sequence[Outcome] = ()
    """The true outcomes in order, whether or not the test was muted."""
    variant: str = ""
    """Tells apart tests that share an id, such as those of two Playwright projects."""
    series: str | None = None
    """Where a test may be rerun in a new process, as by gotestsum: what the lines of all its attempts share."""
    muted: bool = False
    xfailed: bool = False
    """The runner expected the failure, as pytest does one that is muted."""
    message: str = ""
    traceback: str = ""
    seconds: float = 0
    folder: str = ""
    """Where the runner started."""
    env: Mapping[str, str] = {}
    """Variables that a rerun needs, such as GOFLAGS with the build tags."""
    words: Sequence[str] = ()
    """The runner's command line, whose options a rerun may need too."""
    junit_variable: str = ""
    """Where the lab has no preset, `words` is a `[[runner]]` command, and this variable says where its report goes."""

    def case(self) -> HookedCase:
        """The case that the runner's report would have, if it had started at the top of the repository."""
        file, path, package = _located(self.file)
        (classname, name), *others = self._spellings(path, package)
        suite, by_go = JUnitSuite(file, (classname,), runner=self.runner), GO.owns(path)
        aliases = [JUnitCase(suite, *each, by_go=by_go) for each in others]
        aliases.append(JUnitCase(suite, classname, name, file.as_posix(), by_go=by_go))
        case = HookedCase(suite, classname, name, by_go=by_go, seconds=self.seconds, line=self, aliases=aliases)
        case.outcome, case.retried = self.attempts[-1], self.attempts[:-1].count("failed")
        case.message, case.text, case.variant = self.message, self.traceback or self.message, self.variant
        case.own = self.muted or case.outcome != "failed"
        if self.xfailed:
            case.outcome, case.xfailed, case.message = "skipped", True, MUTED if self.muted else ""
        return case

    def _spellings(self, path: str, package: str | None) -> Iterator[tuple[str, str]]:
        """Each classname and name that a report may give the test, since a ledger may have any of them."""
        steps = path.split("/")
        for ending in ("/".join(steps[start:]) for start in range(len(steps))):
            if self.runner == "pytest":
                classes = parse_id(f"{path}::{self.name}").names[:-1]
                module = PYTHON.stem(ending).replace("/", ".")
                yield ".".join((module, *classes)), self.name.split("::", len(classes))[-1]
            else:
                yield package or ending, self.name
        if is_script(path):
            yield (title := self.name.replace(" > ", " ")), title  # As jest-junit writes it.


@dataclass(slots=True, kw_only=True)
class HookedCase(JUnitCase):
    """A case that a hook saw from inside its runner. Its suite's `report` is the test's own file."""

    line: Line
    aliases: list[JUnitCase]
    """The other ways in which a report might spell it."""

    def id_from(self, folder: Path) -> str:
        return f"{relative(self.suite.report, folder.resolve())}::{self.line.name}"


@cache
def _located(written: str) -> tuple[Path, str, str | None]:
    """A file's real path, its path from the top of its repository, and its import path if it is Go's."""
    file = Path(written).resolve()
    root = top_of(file.parent) or Path(file.anchor)
    path = relative(file, root)
    return file, path, package_of(path, root) if GO.owns(path) else None


class Hooked:
    """All that the hooks of one run wrote in its folder."""

    def __init__(self, folder: Path) -> None:
        files = sorted(folder.glob("*.jsonl"))
        try:
            said = [json.loads(line) for file in files for line in file.read_bytes().splitlines()]
        except ValueError:
            raise GateError("a runner stopped before it had told of its tests", "see its output for why") from None
        self.reached_a_runner = bool(files)
        # The project's pytest may have a newer plugin, which writes more fields.
        tests = [{key: each[key] for key in Line._fields if key in each} for each in said if each.get("attempts")]
        self.lines = _with_reruns_joined([Line(**each) for each in tests])
        self.partial = {each["runner"] for each in said if each.get("partial")}
        self.by_folder = {each["runner"] for each in said if each.get("by_folder")}
        self.rechecks = [Recheck(*each["recheck"]) for each in said if "recheck" in each]
        self.remarks = list(dict.fromkeys(each["remark"] for each in said if "remark" in each))

    def as_report(self) -> JUnitReport:
        """For the store of runs, where a test that both passed and failed is one that passed on a retry."""
        cases: list[JUnitCase] = [
            replace(line.case(), outcome="passed", xfailed=False, own=True, retried=line.attempts.count("failed"))
            if "passed" in line.attempts
            else replace(line.case(), own=True)
            for line in self.lines
        ]
        once = uuid.uuid4().hex  # No other run is a copy of this one.
        return JUnitReport(Path(), [case for case in cases if case.ran], once, once)

    def split(self, reports: Sequence[Path], root: Path) -> tuple[list[Path], list[JUnitCase]]:
        """The reports of the runners that no hook reached, and from the others, the failures that no hook saw."""
        if not self.lines or not reports:
            return list(reports), []
        was_seen = _among(self.lines, root)
        was_seen_to_fail = _among([line for line in self.lines if "failed" in line.attempts], root)
        others, unseen = [], list[JUnitCase]()
        for report in reports:
            sample = list(islice((case for case in cases_of(report) if case.own), _SAMPLE))
            if 2 * sum(map(was_seen, sample)) > len(sample):
                failures = (case for case in cases_of(report) if case.outcome == "failed" and not case.inherited)
                unseen += [case for case in failures if not was_seen_to_fail(case)]
            else:
                others.append(report)
        return others, unseen


def _among(lines: Sequence[Line], root: Path) -> Callable[[JUnitCase], bool]:
    """A function that tells whether a reported case is one of these lines."""
    runners = {"", *(line.runner for line in lines)}
    matcher = Matcher((f"{relative(_located(line.file)[0], root)}::{line.name}" for line in lines), root, "")
    # A path that fits several of the lines' files is one of them, whichever it is.
    return lambda case: case.suite.runner in runners and bool(matcher.matches(case) or case.classname in matcher.doubts)


def _with_reruns_joined(lines: Sequence[Line]) -> list[Line]:
    joined: dict[object, Line] = {}
    for number, line in enumerate(lines):
        key = number if line.series is None else (line.file, line.name, line.series)
        if earlier := joined.pop(key, None):
            if earlier.attempts[-1] == "failed" and not earlier.muted:
                line = line._replace(attempts=[*earlier.attempts, *line.attempts], message=earlier.message)
            else:
                joined[number] = earlier
        joined[key] = line
    return list(joined.values())

"""A failure that CI saw: from a file that `pytest --quarantine-record` wrote, or from a JUnit report."""

from __future__ import annotations

import datetime
import json
from pathlib import Path
from typing import NamedTuple

from gate.errors import GateError
from gate.evidence.failure import Failure, failure_in
from gate.junit.matching import Matcher
from gate.junit.reader import cases_of
from gate.lab.conditions.condition import Condition
from gate.lab.conditions.startup import HashSeed, RandomSeed
from gate.lab.project import Project
from gate.secrets import stands_for
from gate.testid import covers, file_of
from gate.text import some

_MAX_BYTES = 64 << 20
_REMEDY = "give a JUnit report, or a file that `pytest --quarantine-record FILE` wrote"


class Recorded(NamedTuple):
    """One failure of a test. A JUnit report gives only `failure`, and a record gives the rest too."""

    test: str
    order: tuple[str, ...]
    """The tests that ran before it."""
    failure: Failure
    seeds: tuple[Condition, ...] = ()
    clock: str = ""
    zone: str = ""


def read_record(file: Path, test: str | None, project: Project | None = None) -> Recorded:
    """The first failure of a test, or of the only test that failed."""
    if file.suffix.lower() == ".xml":
        return _from_report(file, test, project)
    if file.stat().st_size > _MAX_BYTES:  # Unlike a report, a record is read whole.
        raise GateError(f"{file} is past the limit of 64 MiB", _REMEDY)
    try:
        saved = json.loads(file.read_bytes())
        failed = list(dict.fromkeys(str(failure["test"]) for failure in saved["failures"]))
        wanted = [each for each in failed if test is None or covers(test, each) or stands_for(each, test)]
        if not wanted or (test is None and len(wanted) > 1):
            cause = "failures of several tests" if wanted else f"no failure of {test or 'any test'}"
            raise GateError(f"{file} holds {cause}", f"name one of {some(failed)}" if failed else _REMEDY)
        failure = next(each for each in saved["failures"] if each["test"] == wanted[0])
        order = tuple(map(str, saved["orders"][failure["process"]][: failure["position"]]))
        given = (HashSeed, failure["seeds"].get("hash")), (RandomSeed, failure["seeds"].get("random"))
        seeds = tuple(kind(int(seed)) for kind, seed in given if seed is not None)
        clock = datetime.datetime.fromisoformat(failure["time"]).isoformat()
        if not (zone := str(failure["zone"])).isprintable():
            raise ValueError(f"the zone {zone!r}")
        identity = failure_in("\n".join(map(str, failure.get("output", ()))), file_of(wanted[0]))
        return Recorded(wanted[0], order, identity, seeds, clock, zone)
    except (ValueError, OverflowError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise GateError(f"{file} is not a record of failures: {error!r}", _REMEDY) from None


def _from_report(report: Path, test: str | None, project: Project | None) -> Recorded:
    if test is None or project is None:
        raise GateError(f"a report such as {report} does not spell out its tests' ids", "name the test")
    matcher = Matcher([test], project.root, project.folder)
    for case in cases_of(report, with_text=True):
        if (case.outcome == "failed" or case.xfailed) and matcher.matches(case):
            return Recorded(test, (), failure_in(f"{case.message}\n{case.text}", file_of(test), case.message))
    raise GateError(f"{report} holds no failure of {test}", "give the report of a run in which it failed")

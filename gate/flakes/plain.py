"""Runs from plain reports, with no store. Each report is one run, and all are taken to be of the same code and job."""

from __future__ import annotations

import datetime
from collections.abc import Iterable
from pathlib import Path

from gate.flakes.reports import read_report
from gate.flakes.run import ABSENT, Origin, Roster, Run
from gate.junit.reader import reports_in

_UNKNOWN = datetime.datetime.min.replace(tzinfo=datetime.timezone.utc)


def runs_in(paths: Iterable[Path], root: Path) -> list[Run]:
    """In the order given. A copy of a report is left out, if the time that both hold shows it to be one."""
    runs, seen, roster = [], set(), Roster(())
    for report in reports_in(paths):
        letters, failures, digest, stamp = read_report(report, root)
        if stamp and digest in seen:
            continue
        seen.add(digest)
        if letters.keys() - roster.keys:
            roster = Roster(tuple(letters))
        outcomes = "".join(letters.get(key, ABSENT) for key in roster.keys)
        runs.append(Run(Origin(_UNKNOWN, trunk=True), roster, (), outcomes, failures))
    return runs

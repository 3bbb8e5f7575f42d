"""The conditions of a flake, as `[quarantine.matrix]` records them and as trials repeat them."""

from __future__ import annotations

import datetime
from dataclasses import fields

from gate import stats
from gate.errors import GateError
from gate.lab.causes.catalog import CONDITIONS, cause_named, conditions_in
from gate.lab.conditions.condition import Conditions
from gate.lab.diagnose.diagnosis import Diagnosis
from gate.lab.failure import Failure
from gate.lab.place import Place
from gate.lab.session import Session
from gate.lab.trial import Trial
from gate.ledger import values
from gate.ledger.model import Entry
from gate.testid import file_of, parse_id
from gate.text import some

_KNOWN_KEYS = {
    *"date runs failures culprits upper_bound fork cells status reason failure failure_at".split(),
    *(field.name for kind in CONDITIONS for field in fields(kind)),
}


class UnknownCondition(GateError):
    pass


def matrix_table(found: Diagnosis, folder: str, today: datetime.date) -> dict[str, object]:
    trial, culprits = found.explanation.trial, found.explanation.culprits
    table: dict[str, object] = {"date": today, "runs": found.runs, "failures": found.failures}
    if culprits:
        table["culprits"] = [values.relative_id(each, folder) for each in culprits]
    if trial is None:
        table["upper_bound"] = round(stats.upper_bound(found.runs) + 0.00005, 4)
    else:
        table |= trial.conditions.as_table()
    if found.identity.type:
        table["failure"] = found.identity.type
    if found.identity.place:
        table["failure_at"] = str(found.identity.place)
    if not found.forked:
        table["fork"] = False
    return table | {"cells": {name: cell.status for name, cell in found.cells.items()}}


def conditions_of(entry: Entry) -> Conditions:
    """Raises GateError if the entry records one that cannot be repeated: without it, a flake would look fixed."""
    where = f"`[quarantine.matrix]` of {entry.spelled}"
    if unknown := [f"`{key}`" for key in entry.matrix if key not in _KNOWN_KEYS]:
        raise UnknownCondition(
            f"{where} records {some(unknown)}, which this gate does not know",
            "upgrade the gate, or correct the key if it is misspelt",
        )
    try:
        return conditions_in(entry.matrix)
    except ValueError as error:
        raise UnknownCondition(f"{where} cannot be repeated: {error}", "correct that value") from None


def failure_of(entry: Entry) -> Failure:
    """The failure for which the loan was taken, as far as it is recorded."""
    try:
        place = Place.parse(str(entry.matrix.get("failure_at", "")))
    except ValueError:
        place = None
    return Failure(str(entry.matrix.get("failure", "")), place)


def culprits_of(entry: Entry) -> tuple[str, ...]:
    try:
        return tuple(values.test_id(each, entry.folder) for each in values.texts(entry.matrix.get("culprits", [])))
    except values.Mistyped:
        return ()


def failing(session: Session, entry: Entry) -> Trial | None:
    """The trial in which the test failed. None if none is recorded, or if a culprit or a line is gone."""
    cause, conditions, culprits = cause_named(entry.attribution), conditions_of(entry), culprits_of(entry)
    if not conditions or (cause.needs_culprits and not culprits) or not _exist(session, culprits):
        return None
    if any(each.is_gone(session.source) for each in conditions):
        return None
    return cause.failing(session.alone(entry.test).under(*conditions), culprits)


def reliable(session: Session, entry: Entry) -> Trial:
    """The trial that keeps clear of the cause: alone, or for a brittle test after what it needs."""
    alone, cause, culprits = session.alone(entry.test), cause_named(entry.attribution), culprits_of(entry)
    clear = cause.clear(alone, culprits)
    return clear if clear == alone or _exist(session, culprits) else cause.clear(alone, ())


def failure_rate(entry: Entry) -> tuple[int, int] | None:
    """Failures and runs: the matrix's or the replays', whichever is the rarer."""
    rows = sorted(entry.replay, key=lambda row: row.date)
    if any(0 < row.failures < row.runs for row in rows):  # A spell of being broken says nothing of the flake.
        rows = [row for row in rows if row.failures < row.runs]
    while rows and not rows[-1].failures:  # These may be from after the fix.
        rows.pop()
    rates = [(sum(row.failures for row in rows), sum(row.runs for row in rows))] if rows else []
    match entry.matrix:
        case {"failures": int(failures), "runs": int(runs)} if 0 < failures <= runs:
            rates.append((failures, runs))
    return min(rates, key=lambda rate: rate[0] / rate[1], default=None)


def _exist(session: Session, culprits: tuple[str, ...]) -> bool:
    try:
        return all(
            (session.project.root / file_of(each)).is_file() and (not parse_id(each).names or session.require(each))
            for each in culprits
        )
    except GateError:
        return False

"""The conditions of a flake, as `[quarantine.matrix]` records them and as trials repeat them."""

from __future__ import annotations

import datetime
import itertools

from gate import stats
from gate.errors import GateError
from gate.lab.causes.moments import moments
from gate.lab.diagnose.diagnosis import Diagnosis
from gate.lab.session import Session
from gate.lab.trial import Pins, Trial
from gate.ledger import values
from gate.ledger.model import Entry, utc_today
from gate.testid import covers

WITH_CULPRITS = ("order", "external-state", "background-writer", "brittle")


def recorded(found: Diagnosis, folder: str, today: datetime.date) -> dict[str, object]:
    trial, cause = found.cause.trial, found.cause
    table: dict[str, object] = {"date": today, "runs": found.runs, "failures": found.failures}
    if cause.culprits:
        table["culprits"] = [values.relative_id(each, folder) for each in cause.culprits]
    if trial is None:
        table["upper_bound"] = round(stats.upper_bound(found.runs) + 0.00005, 4)
    else:
        table |= {key: value for key, value in trial.pins._asdict().items() if value is not None and value is not False}
    if not found.forked:
        table["fork"] = False
    return table | {"cells": {name: cell.status for name, cell in found.cells.items()}}


def culprits_of(entry: Entry) -> tuple[str, ...]:
    try:
        return tuple(values.test_id(each, entry.folder) for each in values.texts(entry.matrix.get("culprits", [])))
    except values.Mistyped:
        return ()


def failing(session: Session, entry: Entry) -> Trial | None:
    """The trial in which the test failed. None if none is recorded, or if a culprit is gone."""
    cause, pins, culprits = entry.attribution, pins_of(entry), culprits_of(entry)
    if pins is None or (cause in WITH_CULPRITS and not culprits) or not _exist(session, culprits):
        return None
    alone = session.alone(entry.test, pins)
    if cause == "brittle":
        return alone
    return _after(alone, culprits)._replace(
        times=2 if cause == "self-polluting" else 1, fresh=cause in ("clock", "random")
    )


def akin(session: Session, entry: Entry, cause: Trial) -> list[Trial]:
    """Other trials of the cause's kind. The matrix stops at the first polluter or moment, and there may be more."""
    if entry.attribution == "clock":
        return [
            cause._replace(
                pins=cause.pins._replace(
                    clock=each.instant, zone=each.zone, ticking=cause.pins.ticking or each.crossing
                )
            )
            for each in moments(utc_today())
        ]
    if entry.attribution not in WITH_CULPRITS or entry.attribution == "brittle":
        return []
    declared = session.collection(()).tests
    others = tuple(test for test in declared if not covers(entry.test, test))
    earlier = tuple(itertools.takewhile(lambda test: not covers(entry.test, test), declared))
    return [cause._replace(collect=(), before=order) for order in dict.fromkeys((earlier, others))]


def reliable(session: Session, entry: Entry) -> Trial:
    """The trial that keeps clear of the cause: alone, or for a brittle test after what it needs."""
    culprits = culprits_of(entry) if entry.attribution == "brittle" else ()
    return _after(session.alone(entry.test), culprits if _exist(session, culprits) else ())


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


def _after(alone: Trial, culprits: tuple[str, ...]) -> Trial:
    files = dict.fromkeys(each.partition("::")[0] for each in (*culprits, *alone.subjects))
    return alone._replace(collect=tuple(sorted(files)), before=tuple(each for each in culprits if "::" in each))


def _exist(session: Session, culprits: tuple[str, ...]) -> bool:
    try:
        return all(
            (session.project.root / each.partition("::")[0]).is_file() and ("::" not in each or session.require(each))
            for each in culprits
        )
    except GateError:
        return False


def pins_of(entry: Entry) -> Pins | None:
    match table := entry.matrix:
        case {"hash_seed": int(hashing), "random_seed": int(drawing)}:
            clock, zone = table.get("clock"), table.get("zone")
            try:
                instant = datetime.datetime.fromisoformat(str(clock)).isoformat() if clock else None
            except ValueError:
                return None
            return Pins(hashing % 2**32, drawing, instant, str(zone) if zone else None, table.get("ticking") is True)
    return None

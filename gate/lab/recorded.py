"""The conditions of a flake, as `[quarantine.matrix]` records them and as trials repeat them."""

from __future__ import annotations

import datetime
import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from gate.errors import GateError
from gate.evidence import stats
from gate.evidence.failure import Failure, Place
from gate.evidence.observation import Tally
from gate.lab.causes import CONDITIONS, cause_named, conditions_in
from gate.lab.conditions.condition import Conditions
from gate.lab.diagnose.diagnosis import Diagnosis
from gate.lab.runners.runner import UnknownTest
from gate.lab.session import Session
from gate.lab.trial import Trial
from gate.ledger import schema
from gate.ledger.model import Entry, Replay, relative_id
from gate.secrets import MARK
from gate.testid import file_of, function_of, parse_id
from gate.text import some

_KNOWN_KEYS = {
    *"alone date runs failures culprits upper_bound fork cells status reason failure failure_at scope".split(),
    "suspicion",
    *(field.name for kind in CONDITIONS for field in fields(kind)),
}


def matrix_table(found: Diagnosis, folder: str, today: datetime.date, scope: tuple[str, ...] = ()) -> dict[str, object]:
    """`scope` is relative to the root, and is written relative to `folder`, the ledger's.

    Of a suspicion, only the name is kept, beside the runs of the test alone.
    """
    trial, culprits = found.explanation.trial, found.explanation.culprits
    table: dict[str, object] = {"date": today, "runs": found.runs, "failures": found.failures}
    if scope:
        table["scope"] = list(scope)
    alone = found.cells["solo"]
    if found.suspicion:
        table |= {"runs": alone.runs, "failures": alone.failures, "suspicion": found.suspicion}
    elif trial is None:
        table["upper_bound"] = round(stats.upper_bound(found.runs) + 0.00005, 4)
    else:
        if culprits:
            table["culprits"] = list(culprits)
        table |= trial.conditions.as_table()
    if alone.runs:
        table["alone"] = {"runs": alone.runs, "failures": alone.failures}
    if found.identity.type:
        table["failure"] = found.identity.type
    if found.identity.place:
        table["failure_at"] = str(found.identity.place)
    if not found.forked:
        table["fork"] = False
    cells = {name: cell.status for name, cell in found.cells.items()}
    if cells.get(found.attribution) == "pass":  # Another cell found it, as `shuffle` finds `order`.
        del cells[found.attribution]
    return spelled_from(folder, table | {"cells": cells})


def spelled_from(folder: str, table: Mapping[str, Any]) -> dict[str, object]:
    """A table whose paths are from the repository's top, as a ledger in this folder writes it."""
    spelled = dict(table)
    if "scope" in table:
        spelled["scope"] = [posixpath.relpath(f"/{path}", f"/{folder}") for path in table["scope"]]
    if "culprits" in table:
        spelled["culprits"] = [relative_id(each, folder) for each in table["culprits"]]
    return spelled


def conditions_of(entry: Entry) -> Conditions:
    """Raises GateError if the entry records one that cannot be repeated: without it, a flake would look fixed."""
    where = f"`[quarantine.matrix]` of {entry.spelled}"
    if unknown := [f"`{key}`" for key in entry.matrix if key not in _KNOWN_KEYS]:
        raise GateError(
            f"{where} records {some(unknown)}, which this gate does not know",
            "upgrade the gate, or correct the key if it is misspelt",
        )
    try:
        return conditions_in(entry.matrix)
    except ValueError as error:
        raise GateError(f"{where} cannot be repeated: {error}", "correct that value") from None


def failure_of(entry: Entry) -> Failure:
    """The failure for which the loan was taken, as far as it is recorded."""
    try:
        place = Place.parse(str(entry.matrix.get("failure_at", "")))
    except ValueError:
        place = None
    return Failure(str(entry.matrix.get("failure", "")), place)


def culprits_of(entry: Entry) -> tuple[str, ...]:
    try:
        return tuple(schema.test_id(each, entry.folder) for each in schema.texts(entry.matrix.get("culprits", [])))
    except schema.Mistyped:
        return ()


def scope_of(entry: Entry, root: Path | None = None) -> tuple[str, ...]:
    """Where the other tests were when the loan was taken, relative to the root. Empty for the whole suite.

    Raises GateError for a path outside the repository, and with `root` for one that is gone: a search of the rest could
    miss the cause, and call the test fixed.
    """
    where = f"`scope` in `[quarantine.matrix]` of {entry.spelled}"
    remedy = "correct it, or remove it to use the whole suite; --scope overrides it for one run"
    try:
        paths = {path: schema.path_text(path) for path in schema.texts(entry.matrix.get("scope", []))}
    except schema.Mistyped as error:
        raise GateError(f"{where} {error.problem}", error.help) from None
    scope = []
    for written, path in paths.items():
        scope.append(posixpath.normpath(posixpath.join(entry.folder, path)))
        is_linked_out = root and not (root / scope[-1]).resolve().is_relative_to(root.resolve())
        if f"{scope[-1]}/".startswith(("../", "/")) or is_linked_out:
            raise GateError(f"{where} names {written}, which is outside the repository", remedy)
        if root and not (root / scope[-1]).exists():
            raise GateError(f"{where} names {written}, which does not exist", remedy)
    return tuple(scope)


def failing(session: Session, entry: Entry) -> Trial | None:
    """The trial in which the test failed. None if none is recorded, or if a culprit or a line is gone."""
    cause, conditions, culprits = cause_named(entry.attribution), conditions_of(entry), culprits_of(entry)
    is_recorded = conditions or (not session.usual and entry.matrix.get("failures"))  # Some runners have no seeds.
    if not is_recorded or (cause.needs_culprits and not culprits) or not _exist(session, culprits):
        return None
    if any(each.is_gone(session.source) for each in conditions):
        return None
    return cause.failing(session.alone(entry.test).under(*conditions), culprits)


def reliable(session: Session, entry: Entry) -> Trial:
    """The trial that keeps clear of the cause: alone, or for a brittle test after what it needs."""
    alone, cause, culprits = session.alone(entry.test), cause_named(entry.attribution), culprits_of(entry)
    clear = cause.clear(alone, culprits)
    return clear if clear == alone or _exist(session, culprits) else cause.clear(alone, ())


def failure_rate(entry: Entry) -> Tally:
    """How often the test failed: in the matrix or in the replays, whichever is the rarer. Empty if it never did."""
    rows = sorted(entry.replay, key=lambda row: row.date)
    if any(0 < row.failures < row.runs for row in rows):  # A spell of being broken says nothing of the flake.
        rows = [row for row in rows if row.failures < row.runs]
    while rows and not rows[-1].failures:  # These may be from after the fix.
        rows.pop()
    rates = [tally for tally in (_summed(rows), _tally_in(entry.matrix)) if tally.failures]
    return min(rates, key=lambda tally: tally.rate, default=Tally())


def best_record(entry: Entry) -> Tally:
    """The recorded runs in which the test passed most often: alone, under its cause, or in its replays."""
    tallies = _summed(entry.replay), _tally_in(entry.matrix), runs_alone(entry)
    return min(tallies, key=lambda tally: stats.interval(tally.failures, tally.runs)[1] if tally.runs else 1)


def runs_alone(entry: Entry) -> Tally:
    """The recorded runs of the test by itself, under the usual conditions."""
    return _tally_in(entry.matrix.get("alone"))


def _summed(rows: Sequence[Replay]) -> Tally:
    return Tally(sum(row.runs for row in rows), sum(row.failures for row in rows))


def _tally_in(table: object) -> Tally:
    match table:
        case {"failures": int(failures), "runs": int(runs)} if 0 <= failures <= runs:
            return Tally(runs, failures)
    return Tally()


def _exist(session: Session, culprits: tuple[str, ...]) -> bool:
    """False if one has been deleted. Raises GateError for one that is there, and cannot be run here."""
    for culprit in culprits:
        file = file_of(culprit)
        if not (session.project.root / file).is_file():
            return False
        try:
            if parse_id(culprit).names:
                # A masked culprit may have quite another id on this machine. A trial then runs all of its function.
                session.require(function_of(culprit) if MARK in culprit else culprit)
            elif not session.collection((file,)).tests:
                session.require(file)
        except UnknownTest:
            if parse_id(culprit).names:
                return False
    return True

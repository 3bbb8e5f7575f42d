"""Proves an entry's substitute, or one that is only proposed."""

from __future__ import annotations

import datetime
from dataclasses import replace
from pathlib import Path

from gate.errors import GateError
from gate.lab.budget import OutOfTime
from gate.lab.causes.catalog import cause_named
from gate.lab.causes.order import Brittle
from gate.lab.coverage.lines import Executed, executed_by
from gate.lab.session import Session, Settings
from gate.lab.substitutes.prove import MUTANTS, Proof, prove
from gate.ledger.disk import LedgerFile
from gate.ledger.editing import set_table
from gate.ledger.model import Entry
from gate.ledger.saving import save
from gate.ledger.values import relative_id, unlike_a_test
from gate.loans import recorded
from gate.loans.guards import files_of, guarded_code, parse_guards, proposed
from gate.loans.lookup import index_of, project_for
from gate.loans.validation import Sleepers
from gate.testid import is_pytests, overlaps


def why_unprovable(ledger_file: LedgerFile, entry: Entry) -> str | None:
    if other := next((test for test in entry.substitute if not is_pytests(test)), None):
        return f"the substitute {relative_id(other, entry.folder)} is not a pytest test"
    return "the guards cover no Python file" if entry.guards and not guarded_code(ledger_file, entry.guards) else None


def attempt_proof(ledger_file: LedgerFile, entry: Entry, settings: Settings, cwd: Path, most: int) -> Proof:
    """An entry with no guards yet is given those that its test executes."""
    if refused := plainly_weak(ledger_file, entry):
        return refused
    if why := why_unprovable(ledger_file, entry):
        raise GateError(why, "only pytest tests of Python code can be proven")
    if not entry.guards and not is_pytests(entry.test):
        raise GateError(f"the gate cannot run {entry.spelled}, which is not a pytest test", "give --guard")
    with session_for(ledger_file, entry, settings, cwd) as session:
        session.prepare(session.alone(*entry.substitute).collect)
        if entry.guards:
            return proof_of(session, ledger_file, entry, traced(session, entry), most)
        own = executed_by(session, session.alone(entry.test))
        return proof_of(
            session,
            ledger_file,
            replace(entry, guards=parse_guards(ledger_file, proposed(session, ledger_file, own))),
            own,
            most,
        )


def session_for(ledger_file: LedgerFile, entry: Entry, settings: Settings, cwd: Path) -> Session:
    lift = [entry.test] if is_pytests(entry.test) else []
    return Session(project_for(ledger_file, [*lift, *entry.substitute][0], cwd), settings, lift)


def traced(session: Session, entry: Entry) -> Executed | None:
    """None if the quarantined test cannot run here. The substitute can be proven without it."""
    try:
        return executed_by(session, recorded.reliable(session, entry)) if is_pytests(entry.test) else None
    except OutOfTime:
        raise
    except GateError:
        return None


def write_proof(ledger_file: LedgerFile, proof: Proof, today: datetime.date, *, dry_run: bool) -> list[str]:
    table = proof_table(proof, today)
    return save(
        ledger_file, lambda text, ledger: set_table(text, index_of(ledger, proof.test), "proof", table), dry_run=dry_run
    )


def proof_of(
    session: Session, ledger_file: LedgerFile, entry: Entry, own: Executed | None, most: int = MUTANTS
) -> Proof:
    if why := _shared_cause(session, entry):
        return Proof(entry.test, entry.substitute, 1, refusal=why)
    return prove(session, entry.test, own, entry.substitute, guarded_code(ledger_file, entry.guards), most)


def _shared_cause(session: Session, entry: Entry) -> str | None:
    """A substitute that fails wherever the quarantined test does is the same flake."""
    if not is_pytests(entry.test) or isinstance(cause_named(entry.attribution), Brittle):
        return None
    if (failing := recorded.failing(session, entry)) is None or session.runner.why_not(failing):
        return None
    standing = session.alone(*entry.substitute)
    trial = failing._replace(
        subjects=standing.subjects,
        collect=tuple(sorted({*failing.collect, *standing.collect})),
        before=tuple(test for test in failing.before if not any(overlaps(test, each) for each in entry.substitute)),
    )
    if (failure := session.run(trial).failure) is None or session.run(standing).failed:
        return None
    shown = session.project.shown(failure.test)
    return f"the substitute {shown} shares the cause of the flake ({entry.attribution}): {failure.message}"


def proof_table(proof: Proof, today: datetime.date) -> dict[str, object]:
    return {"status": "proven", "date": today, "mutants": len(proof.fates), "caught": proof.caught, "reason": None}


def plainly_weak(ledger_file: LedgerFile, entry: Entry) -> Proof | None:
    """The refusal of a substitute that `gate check` would not accept, whatever it catches."""
    sleepers = Sleepers(ledger_file, files_of(ledger_file))
    reasons = [] if entry.substitute else ["the entry names no substitute"]
    for test in entry.substitute:
        why = unlike_a_test(test) or ("is the quarantined test itself" if overlaps(test, entry.test) else None)
        if why := why or sleepers.why_asleep(test):
            reasons.append(f"the substitute {relative_id(test, entry.folder)} {why}")
    return Proof(entry.test, entry.substitute, 0, refusal=reasons[0]) if reasons else None

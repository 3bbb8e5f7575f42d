"""Proves an entry's substitute, or one that is only proposed."""

from __future__ import annotations

import datetime
from dataclasses import replace
from pathlib import Path

from gate.errors import GateError
from gate.lab.bench import Bench, Settings
from gate.lab.executed import Executed, executed_by
from gate.lab.proof import MUTANTS, Proof, prove, together
from gate.lab.worker import OutOfTime
from gate.ledger.disk import Book
from gate.ledger.editing import set_table
from gate.ledger.model import Entry
from gate.ledger.saving import save
from gate.ledger.values import relative_id, unlike_a_test
from gate.loans import conditions
from gate.loans.finding import index_of, project_for
from gate.loans.guarding import files_of, guarded_code, parsed, proposed
from gate.loans.vetting import Sleepers
from gate.source.ids import is_pytests, overlaps


def why_unprovable(book: Book, entry: Entry) -> str | None:
    if other := next((test for test in entry.substitute if not is_pytests(test)), None):
        return f"the substitute {relative_id(other, entry.folder)} is not a pytest test"
    return "the guards cover no Python file" if entry.guards and not guarded_code(book, entry.guards) else None


def attempt(book: Book, entry: Entry, settings: Settings, cwd: Path, most: int) -> Proof:
    """An entry with no guards yet is given those that its test executes."""
    if refused := plainly_weak(book, entry):
        return refused
    if why := why_unprovable(book, entry):
        raise GateError(why, "only pytest tests of Python code can be proven")
    if not entry.guards and not is_pytests(entry.test):
        raise GateError(f"the gate cannot run {entry.spelled}, which is not a pytest test", "give --guard")
    with bench_for(book, entry, settings, cwd) as bench:
        bench.prepare(together(bench, entry.substitute).collect)
        if entry.guards:
            return proof_of(bench, book, entry, traced(bench, entry), most)
        own = executed_by(bench, bench.alone(entry.test))
        return proof_of(bench, book, replace(entry, guards=parsed(book, proposed(bench, book, own))), own, most)


def bench_for(book: Book, entry: Entry, settings: Settings, cwd: Path) -> Bench:
    lift = [entry.test] if is_pytests(entry.test) else []
    return Bench(project_for(book, [*lift, *entry.substitute][0], cwd), settings, lift)


def traced(bench: Bench, entry: Entry) -> Executed | None:
    """None if the quarantined test cannot run here. The substitute can be proven without it."""
    try:
        return executed_by(bench, conditions.reliable(bench, entry)) if is_pytests(entry.test) else None
    except OutOfTime:
        raise
    except GateError:
        return None


def write(book: Book, proof: Proof, today: datetime.date, *, dry_run: bool) -> list[str]:
    table = recorded(proof, today)
    return save(
        book, lambda text, ledger: set_table(text, index_of(ledger, proof.test), "proof", table), dry_run=dry_run
    )


def proof_of(bench: Bench, book: Book, entry: Entry, own: Executed | None, most: int = MUTANTS) -> Proof:
    if why := _shared_cause(bench, entry):
        return Proof(entry.test, entry.substitute, 1, refusal=why)
    return prove(bench, entry.test, own, entry.substitute, guarded_code(book, entry.guards), most)


def _shared_cause(bench: Bench, entry: Entry) -> str | None:
    """A substitute that fails wherever the quarantined test does is the same flake."""
    if not is_pytests(entry.test) or entry.attribution == "brittle":
        return None
    if (failing := conditions.failing(bench, entry)) is None:
        return None
    standing = together(bench, entry.substitute)
    trial = failing._replace(
        subjects=standing.subjects,
        collect=tuple(sorted({*failing.collect, *standing.collect})),
        before=tuple(test for test in failing.before if not any(overlaps(test, each) for each in entry.substitute)),
    )
    if (failure := bench.run(trial).failure) is None or bench.run(standing).failed:
        return None
    shown = bench.project.shown(failure.test)
    return f"the substitute {shown} shares the cause of the flake ({entry.attribution}): {failure.message}"


def recorded(proof: Proof, today: datetime.date) -> dict[str, object]:
    return {"status": "proven", "date": today, "mutants": len(proof.fates), "caught": proof.caught, "reason": None}


def plainly_weak(book: Book, entry: Entry) -> Proof | None:
    """The refusal of a substitute that `gate check` would not accept, whatever it catches."""
    sleepers = Sleepers(book, files_of(book))
    reasons = [] if entry.substitute else ["the entry names no substitute"]
    for test in entry.substitute:
        why = unlike_a_test(test) or ("is the quarantined test itself" if overlaps(test, entry.test) else None)
        if why := why or sleepers.why_asleep(test):
            reasons.append(f"the substitute {relative_id(test, entry.folder)} {why}")
    return Proof(entry.test, entry.substitute, 0, refusal=reasons[0]) if reasons else None

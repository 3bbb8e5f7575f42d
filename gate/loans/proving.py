"""Proves an entry's substitute, or one that is only proposed."""

from __future__ import annotations

import datetime
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from gate.errors import GateError
from gate.lab.bench import Bench, Settings
from gate.lab.executed import definitions_in, executed_by, nothing_executed
from gate.lab.proof import MUTANTS, Proof, prove
from gate.ledger.disk import Book
from gate.ledger.editing import set_table
from gate.ledger.model import Entry
from gate.ledger.saving import save
from gate.ledger.values import relative_id, unlike_a_test
from gate.loans import conditions
from gate.loans.finding import index_of, is_pytests, project_for
from gate.loans.guarding import guarded_code, parsed, patterns
from gate.source.ids import overlaps


def why_unprovable(book: Book, entry: Entry) -> str | None:
    if other := next((test for test in entry.substitute if not is_pytests(test) and not unlike_a_test(test)), None):
        return f"the substitute {relative_id(other, entry.folder)} is not a pytest test"
    return None if guarded_code(book, entry.guards) else "the guards cover no Python file"


def attempt(book: Book, entry: Entry, settings: Settings, cwd: Path, most: int) -> Proof:
    """An entry with no guards yet is given those that its test executes."""
    if refusal := _plainly_weak(entry, entry.substitute):
        return Proof(entry.test, entry.substitute, 0, refusal=refusal)
    runnable = [test for test in (entry.test, *entry.substitute) if is_pytests(test)]
    if (entry.guards or not is_pytests(entry.test)) and (why := why_unprovable(book, entry)):
        raise GateError(why, "only pytest tests of Python code can be proven")
    with Bench(project_for(book, runnable[0], cwd), settings, [entry.test] * is_pytests(entry.test)) as bench:
        if not entry.guards:
            found = executed_by(bench, bench.alone(entry.test))
            if not (texts := patterns(book, definitions_in(bench, found.lines), whole_files=False)):
                raise nothing_executed(entry.spelled, found)
            entry = replace(entry, guards=parsed(book, texts))
        return proof_of(bench, book, entry, most)


def write(book: Book, proof: Proof, today: datetime.date, *, dry_run: bool) -> list[str]:
    table = recorded(proof, today)
    return save(
        book, lambda text, ledger: set_table(text, index_of(ledger, proof.test), "proof", table), dry_run=dry_run
    )


def proof_of(bench: Bench, book: Book, entry: Entry, most: int = MUTANTS) -> Proof:
    if refusal := _plainly_weak(entry, entry.substitute):
        return Proof(entry.test, entry.substitute, 0, refusal=refusal)
    try:
        sleeper = conditions.reliable(bench, entry) if is_pytests(entry.test) and bench.require(entry.test) else None
    except GateError:  # The substitute can be proven without it.
        sleeper = None
    if sleeper and bench.run(sleeper).failed is None:
        sleeper = None
    return prove(bench, entry.test, sleeper, entry.substitute, guarded_code(book, entry.guards), most)


def recorded(proof: Proof, today: datetime.date) -> dict[str, object]:
    return {"status": "proven", "date": today, "mutants": len(proof.fates), "caught": proof.caught, "reason": None}


def _plainly_weak(entry: Entry, substitute: Sequence[str]) -> str | None:
    for test in substitute:
        if why := unlike_a_test(test) or (overlaps(test, entry.test) and "is the quarantined test itself"):
            return f"the substitute {relative_id(test, entry.folder)} {why}"
    return None if substitute else "the entry names no substitute"

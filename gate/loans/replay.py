"""Reruns quarantined tests, and writes down what happened."""

from __future__ import annotations

import datetime
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gate.errors import GateError, Refusal
from gate.lab.diagnose.search import diagnose
from gate.lab.session import Settings
from gate.ledger.disk import LedgerFile, top_of
from gate.ledger.editing import add_replay
from gate.ledger.model import Entry
from gate.ledger.saving import save
from gate.loans import recorded
from gate.loans.evidence import Count, from_reports, mixture, session_for, tally, total_of
from gate.loans.lookup import index_of
from gate.vcs.repo import Repo

RUNS = 40


class Replayed(NamedTuple):
    """`error` is set, and nothing is written, if there is no evidence."""

    entry: Entry
    seen: Count
    diff: Sequence[str] = ()
    error: GateError | None = None


def replay_entries(
    ledger_file: LedgerFile,
    entries: Sequence[Entry],
    reports: Sequence[Path],
    runs: int | None,
    settings: Settings,
    cwd: Path,
    today: datetime.date,
    *,
    scope: tuple[str, ...],
    dry_run: bool,
) -> Iterator[Replayed]:
    """Each row is written as soon as it is known, so that a later failure loses none."""
    commit = top_of(ledger_file.root) and Repo(ledger_file.root).ask(
        "rev-parse", "--short", "--verify", "--quiet", "HEAD"
    )
    reported = from_reports(ledger_file, entries, reports) if reports else {}
    runs = runs or max(RUNS, ledger_file.ledger.policy.min_replay_runs)
    for entry in entries:
        try:
            seen = reported[entry.test] if reports else _here(ledger_file, entry, runs, settings, cwd, scope)
            if not seen.runs:
                remedy = "give the reports of a suite that runs it, and does not skip it"
                raise Refusal(f"{entry.spelled} ran in none of the reports", remedy)
            row = {"date": today, "commit": commit or "none", "runs": seen.runs, "failures": seen.failures}
            diff = _append(ledger_file, entry, row if reports else {**row, "seeds": [settings.seed]}, dry_run)
        except GateError as error:
            yield Replayed(entry, Count(), error=error)
        else:
            yield Replayed(entry, seen, diff)


def _append(ledger_file: LedgerFile, entry: Entry, row: dict[str, object], dry_run: bool) -> list[str]:
    return save(ledger_file, lambda text, ledger: add_replay(text, index_of(ledger, entry.test), row), dry_run=dry_run)


def _here(
    ledger_file: LedgerFile, entry: Entry, runs: int, settings: Settings, cwd: Path, scope: tuple[str, ...]
) -> Count:
    scope = scope or recorded.scope_of(entry, ledger_file.root)
    try:
        recorded.conditions_of(entry)
    except recorded.UnknownCondition:  # A replay only gathers evidence, so it looks for the cause anew.
        entry = replace(entry, matrix={})
    with session_for(ledger_file, entry, settings, cwd) as session:
        if cause := recorded.failing(session, entry):
            return tally(session, entry, mixture(session, entry, cause), runs)
        # Runs alone would call every victim of pollution fixed.
        found = diagnose(session, entry.test, scope=scope, runs=min(runs, RUNS))
        table = recorded.matrix_table(found, entry.folder, datetime.date.min, scope)
        entry = replace(entry, attribution=found.attribution, matrix=table)
        session = session.renewed()
        seen = tally(session, entry, mixture(session, entry, found.explanation.trial), runs)
    # A rare flake may have shown only in the matrix, and a test that was seen to fail does not look fixed.
    if not seen.failures and (searched := total_of(found)).failures:
        return searched._replace(runs=seen.runs + searched.runs)
    return seen

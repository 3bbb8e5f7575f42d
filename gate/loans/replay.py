"""Keeps a loan going: `gate replay` writes down how its test fares, and `gate extend` moves its expiry on that."""

from __future__ import annotations

import datetime
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gate.errors import GateError, Refusal
from gate.evidence.observation import Tally
from gate.lab.budget import OutOfTime
from gate.lab.diagnose.search import diagnose
from gate.lab.session import Session
from gate.lab.trial import Trial
from gate.ledger.disk import gate_command
from gate.ledger.editing import add_replay, set_expiry
from gate.ledger.model import EVIDENCE_DAYS, Entry, Replay
from gate.loans.history import CiCounts, ci_counts
from gate.loans.observing import (
    cause_here,
    clear_of_cause,
    from_reports,
    require_the_trees_code,
    session_for,
    total_of,
    under_cause,
)
from gate.loans.study import OpenLedger, Study
from gate.text import count

REPLAY_RUNS = 40


class Replayed(NamedTuple):
    """What came of one entry's replay. If there is no evidence, `error` says why, and nothing is written."""

    entry: Entry
    seen: Tally
    diff: Sequence[str] = ()
    error: GateError | None = None
    from_history: bool = False


def replay_entries(
    ledger: OpenLedger, entries: Sequence[Entry], reports: Sequence[Path], runs: int | None
) -> Iterator[Replayed]:
    """Replays each entry, and writes its row at once, so that a later failure loses none."""
    commit, runs = _head_of(ledger), runs or max(REPLAY_RUNS, ledger.policy.min_replay_runs)
    reported = from_reports(ledger, entries, reports) if reports else {}
    in_ci = {} if reports else ci_counts(ledger, entries)

    def replayed(entry: Entry) -> Replayed:
        if reports:
            seen, from_history = reported[entry.test], False
        else:
            seen, from_history = _here_or_in_ci(ledger, entry, runs, in_ci.get(entry.test))
        if not seen.runs:
            why = f"could not have flaked: {seen.missed}" if seen.missed else "ran in none of the reports"
            raise Refusal(f"{entry.spelled} {why}", "give the reports of a suite that runs it, and does not skip it")
        seeds = {} if reports or from_history else {"seeds": [ledger.settings.seed]}
        row = Replay(ledger.today, commit, seen.runs, seen.failures)._asdict() | seeds
        diff = ledger.edit(entry, lambda text, index: add_replay(text, index, row))
        return Replayed(entry, seen, diff, from_history=from_history)

    for entry in entries:
        try:
            yield replayed(entry)
        except GateError as error:
            yield Replayed(entry, Tally(), error=error)


def _head_of(ledger: OpenLedger) -> str:
    """The commit that a replay's row names."""
    commit = ledger.repo.ask("rev-parse", "--short", "--verify", "--quiet", "HEAD") if ledger.repo else None
    return commit or "none"


def _here_or_in_ci(ledger: OpenLedger, entry: Entry, runs: int, in_ci: CiCounts | None) -> tuple[Tally, bool]:
    """The count, and whether it is CI's. Clean runs here do not outweigh CI's failures."""
    recent = in_ci.recent(ledger.today) if in_ci else Tally()
    if in_ci and ledger.why_not_here(entry):
        if not recent.runs:
            cause = f"{entry.spelled} is in no recorded run{in_ci.after_the_fix} in the last {EVIDENCE_DAYS} days"
            raise Refusal(cause, "run `gate flakes --fetch`, or give CI's reports with --from")
        return recent, True
    require_the_trees_code(ledger, entry, "uninstall that copy")
    seen = _here(ledger.study(entry), runs)
    return (recent, True) if recent.failures and not seen.failures else (seen, False)


def _here(study: Study, runs: int) -> Tally:
    with session_for(study) as session:
        if cause := cause_here(session, study.entry):
            return _half_and_half(session, study.entry, cause, runs)
        # Runs alone would call every victim of pollution fixed.
        found = diagnose(session, study.entry.test, scope=study.scope, runs=min(runs, REPLAY_RUNS))
        seen = _half_and_half(session.renewed(), study.diagnosed(found).entry, found.explanation.trial, runs)
    # A rare flake may have shown only in the matrix, and a test that was seen to fail does not look fixed.
    if not seen.failures and (searched := total_of(found)).failures:
        return searched._replace(runs=seen.runs + searched.runs)
    return seen


def _half_and_half(session: Session, entry: Entry, cause: Trial | None, runs: int) -> Tally:
    """Half of the runs are under the cause, if one is known. The others tell a flaky test from a broken one."""
    forced = under_cause(session.within(session.budget.share(0.5)), entry, cause, (runs + 1) // 2) if cause else Tally()
    clear = clear_of_cause(session, entry, runs // 2 if cause else runs)
    if not (forced.runs if cause else clear.runs):
        raise OutOfTime
    return Tally(forced.runs + clear.runs, forced.failures + clear.failures, forced.message or clear.message)


def extend_entry(ledger: OpenLedger, entry: Entry, expires: datetime.date) -> tuple[Replay, list[str]]:
    """Moves an expiry. Returns the replay that backs this, and the diff."""
    policy, today = ledger.policy, ledger.today
    new_row = None if entry.fresh_replay(policy, today) else _row_from_ci(ledger, entry)
    if new_row:
        entry = replace(entry, replay=(*entry.replay, new_row))
    evidence = entry.fresh_replay(policy, today)
    if evidence is None and entry.looks_broken(today):
        raise Refusal(
            f"{entry.spelled} failed every run of its last replay, so it is broken and not flaky",
            f"fix the test or the code, and run {gate_command('release', entry.test)}",
        )
    if evidence is None:
        runs = count(policy.min_replay_runs, "run")
        reports = ", with --from and CI's reports," if ledger.why_not_here(entry) else ""
        raise Refusal(
            f"{entry.spelled} has no replay of {runs} or more in the last {EVIDENCE_DAYS} days",
            f"run {gate_command('replay', entry.test)}{reports} first",
        )

    def edit(text: str, index: int) -> str:
        return set_expiry(add_replay(text, index, new_row._asdict()) if new_row else text, index, expires)

    return evidence, ledger.edit(entry, edit)


def _row_from_ci(ledger: OpenLedger, entry: Entry) -> Replay | None:
    """A replay's row from the recorded runs. `gate check` reads no store, so the ledger must hold the evidence."""
    in_ci = ci_counts(ledger, [entry]).get(entry.test)
    if in_ci and (seen := in_ci.recent(ledger.today)).runs >= ledger.policy.min_replay_runs:
        return Replay(ledger.today, _head_of(ledger), seen.runs, seen.failures)
    return None

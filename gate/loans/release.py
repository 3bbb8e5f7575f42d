"""Removes an entry once its test is shown to be fixed."""

from __future__ import annotations

import datetime
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from gate.errors import Refusal
from gate.evidence.stats import runs_needed
from gate.lab import recorded
from gate.lab.session import Settings
from gate.ledger.disk import LedgerFile, save
from gate.ledger.editing import remove_entry
from gate.ledger.model import Entry
from gate.ledger.typed import gate_command
from gate.loans.ci_counts import ci_counts
from gate.loans.fixes import Beginning, may_hold_a_fix
from gate.loans.guards import files_of
from gate.loans.lookup import Roster, index_of
from gate.loans.observing import from_reports, require_the_trees_code, why_not_here
from gate.loans.release_trials import Trials, confidence, nothing_shows, require_clean
from gate.text import count


class Release(NamedTuple):
    runs: int
    summary: str
    diff: Sequence[str]
    warnings: Sequence[str]


def release_entry(
    ledger_file: LedgerFile,
    entry: Entry,
    reports: Sequence[Path],
    settings: Settings,
    cwd: Path,
    *,
    scope: tuple[str, ...],
    deleted: bool,
    unproven: bool,
    dry_run: bool,
) -> Release:
    found = Roster(ledger_file, files_of(ledger_file)).locate(entry.test, entry.folder)
    beginning, warnings = Beginning.of(ledger_file, entry), list[str]()
    began = beginning.date if beginning else entry.opened
    if deleted:
        if found.presence == "present" or found.tests:
            raise Refusal(f"{entry.spelled} is still in {found.path}", "delete the test first, or leave --deleted out")
        runs, summary = 0, "Its test is deleted. Its guards hold until this change has landed."
    elif found.presence == "absent":
        remedy = f"if it was renamed, correct the entry; else run {gate_command('release', entry.test, '--deleted')}"
        raise Refusal(f"{entry.spelled} does not exist, so it cannot be shown to be fixed", remedy)
    elif found.silencing_marks:
        mark = found.silencing_marks[0]
        cause = f"{entry.spelled} is still marked with {mark.text} ({found.path}:{mark.line})"
        left = (
            "its retries would hide the next flake" if mark.effect == "retry" else "the test would still verify nothing"
        )
        raise Refusal(cause, f"remove that mark and run this again, or {left} with no entry")
    elif beginning and (why := beginning.why_emptied()):
        raise Refusal(f"{entry.spelled} checks nothing now, so its passes show nothing: {why}", "put its checks back")
    elif beginning and not unproven and (why := beginning.why_optional()):
        cause = f"{entry.spelled} may now pass without checking, so its passes show nothing: {why}"
        raise Refusal(cause, "have it check in every run; if the condition is the fix, give --unproven")
    elif reports:
        runs, summary = _reported(ledger_file, entry, reports, began)
        # CI does not force a cause: a race may not strike for weeks, and a culprit may run in another process.
        if recorded.conditions_of(entry) and beginning and not unproven and not may_hold_a_fix(beginning.change, entry):
            raise nothing_shows(entry, beginning, "The runs in the reports may not have been under its recorded cause")
    elif (in_ci := ci_counts(ledger_file, [entry]).get(entry.test)) and why_not_here(ledger_file, entry):
        runs, summary = in_ci.shown_fixed(began)
    else:
        if not unproven:
            require_the_trees_code(ledger_file, entry, "give --unproven")
        trials = Trials(ledger_file, entry, settings, cwd, scope or recorded.scope_of(entry, ledger_file.root))
        ask_ci = partial(in_ci.shown_fixed, began) if in_ci and in_ci.has_failed and not unproven else None
        (runs, summary), warnings = trials.run(beginning, unproven=unproven, in_ci=ask_ci), trials.warnings
    diff = save(ledger_file, lambda text, ledger: remove_entry(text, index_of(ledger, entry.test)), dry_run=dry_run)
    return Release(runs, summary, diff, warnings)


def _reported(
    ledger_file: LedgerFile, entry: Entry, reports: Sequence[Path], began: datetime.date | None
) -> tuple[int, str]:
    seen, before = from_reports(ledger_file, [entry], reports, began)[entry.test], recorded.failure_rate(entry)
    # A rate that was measured here was measured with the cause forced, which CI's runs do not do.
    is_forced = recorded.conditions_of(entry) or "cells" in entry.matrix
    is_cis_rate = before.is_flaky and why_not_here(ledger_file, entry) and not is_forced
    needed = runs_needed(before, 1 if is_cis_rate else ledger_file.ledger.policy.min_replay_runs)
    after = "reports from after the fix"
    require_clean(entry, seen, needed, f"fix it, and give only {after}", f"give more {after}, in which it ran")
    return seen.runs, f"It passed {count(seen.runs, 'run')} in the reports. {confidence(entry, seen.runs)}"

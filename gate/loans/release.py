"""Removes an entry once its test is shown to be fixed."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from gate import stats
from gate.errors import GateError, Refusal
from gate.lab.budget import BUDGET_RAN_OUT
from gate.lab.causes.catalog import cause_named
from gate.lab.diagnose.diagnosis import Diagnosis
from gate.lab.diagnose.reproduce import with_command
from gate.lab.diagnose.search import RUNS, diagnose
from gate.lab.session import Session, Settings
from gate.lab.trial import Trial
from gate.ledger.disk import LedgerFile
from gate.ledger.editing import remove_entry
from gate.ledger.model import Entry
from gate.ledger.saving import save
from gate.loans import recorded
from gate.loans.evidence import Count, from_reports, mixture, session_for, tally, total_of, why_not_here
from gate.loans.guards import files_of
from gate.loans.lookup import index_of
from gate.loans.validation import Sleepers
from gate.text import command, count

_SIMILAR_SECONDS = 300


class Release(NamedTuple):
    runs: int
    summary: str
    diff: Sequence[str]


def release_entry(
    ledger_file: LedgerFile,
    entry: Entry,
    reports: Sequence[Path],
    settings: Settings,
    cwd: Path,
    *,
    deleted: bool,
    dry_run: bool,
) -> Release:
    found = Sleepers(ledger_file, files_of(ledger_file)).locate(entry.test, entry.folder)
    if deleted:
        if found.presence == "present" or found.tests:
            raise Refusal(f"{entry.spelled} is still in {found.path}", "delete the test first, or leave --deleted out")
        runs, summary = 0, "Its test is deleted. Its guards hold until this change has landed."
    elif found.presence == "absent":
        remedy = f"if it was renamed, correct the entry; else run {command('gate', 'release', entry.test, '--deleted')}"
        raise Refusal(f"{entry.spelled} does not exist, so it cannot be shown to be fixed", remedy)
    elif found.freezes:
        mark = found.freezes[0]
        cause = f"{entry.spelled} is still frozen by {mark.text} ({found.path}:{mark.line})"
        raise Refusal(cause, "remove that mark, or the test would sleep on with no entry")
    else:
        runs, summary = _reported(ledger_file, entry, reports) if reports else _tried(ledger_file, entry, settings, cwd)
    diff = save(ledger_file, lambda text, ledger: remove_entry(text, index_of(ledger, entry.test)), dry_run=dry_run)
    return Release(runs, summary, diff)


def _needed(entry: Entry, least: int) -> int:
    rate = recorded.failure_rate(entry)
    return max(stats.runs_to_see(rate[0] / rate[1]) if rate else 0, least, 1)


def _confidence(entry: Entry, runs: int) -> str:
    if rate := recorded.failure_rate(entry):
        needed = count(stats.runs_to_see(rate[0] / rate[1]), "run")
        return (
            f"It failed {rate[0]:,} of {rate[1]:,} recorded runs, a rate that {needed} would show with 95% confidence."
        )
    bound = stats.percent(stats.upper_bound(runs))
    return f"No failure rate is recorded; these runs put it below {bound} with 95% confidence."


def _require_clean(entry: Entry, seen: Count, needed: int, if_failing: str, if_short: str) -> None:
    if seen.failures:
        cause = f"{entry.spelled} still fails: {seen.failures:,} of {count(seen.runs, 'run')}"
        raise Refusal(f"{cause}\n{seen.message}", if_failing)
    if seen.runs < needed:
        cause = f"{count(seen.runs, 'clean run')} of {entry.spelled} cannot show that it is fixed: it takes {needed:,}"
        raise Refusal(f"{cause}\n{_confidence(entry, seen.runs)}", if_short)


def _reported(ledger_file: LedgerFile, entry: Entry, reports: Sequence[Path]) -> tuple[int, str]:
    seen, rate = from_reports(ledger_file, [entry], reports)[entry.test], recorded.failure_rate(entry)
    # A rate that was measured here was measured with the cause forced, which CI's runs do not do.
    is_cis_rate = rate and rate[0] < rate[1] and why_not_here(entry) and not recorded.conditions_of(entry)
    needed = _needed(entry, 1 if is_cis_rate else ledger_file.ledger.policy.min_replay_runs)
    after = "reports from after the fix"
    _require_clean(entry, seen, needed, f"fix it, and give only {after}", f"give more {after}, in which it ran")
    return seen.runs, f"It passed {count(seen.runs, 'run')} in the reports. {_confidence(entry, seen.runs)}"


def _tried(ledger_file: LedgerFile, entry: Entry, settings: Settings, cwd: Path) -> tuple[int, str]:
    needed = _needed(entry, cause_named(entry.attribution).runs_to_release)
    with session_for(ledger_file, entry, settings, cwd) as session:
        if cause := recorded.failing(session, entry):
            return _under_cause(session, entry, cause, needed)
        found = diagnose(session, entry.test, runs=max(needed, RUNS))
        return _under_matrix(entry, with_command(session, found, cwd), needed)


def _under_cause(session: Session, entry: Entry, cause: Trial, needed: int) -> tuple[int, str]:
    seen = tally(session, entry, mixture(session, entry, cause), 2 * needed, until_failure=True)
    _require_clean(entry, seen, 2 * needed, f"{command('gate', 'matrix', entry.test)} shows why", "raise --budget")
    how = f"{count(needed, 'run')} under its recorded cause ({entry.attribution}), and {needed:,} under new seeds"
    return seen.runs, f"It passed {how}. {_confidence(entry, seen.runs)}{_under_similar(session, entry, cause)}"


def _under_similar(session: Session, entry: Entry, cause: Trial) -> str:
    """The end of the summary. A suite that is too slow or cannot run here does not hold the release up."""
    kind = cause_named(entry.attribution).similar_trials
    session = session.within(session.budget.at_most(_SIMILAR_SECONDS))
    session.settings.progress(kind, 0, None)
    try:
        trials = cause_named(entry.attribution).similar(session, cause)
        failure = next((result.failure for _, result in session.each(trials) if result.failure), None)
    except GateError as error:
        return f" It was not tried {kind}: {str(error).splitlines()[0].rstrip(':')}."
    if failure:
        why = f"{entry.spelled} passes under its recorded cause, and still fails {kind}\n{failure.message}"
        raise Refusal(why, f"{command('gate', 'matrix', entry.test)} shows why")
    return f" It also passed {kind}." if trials else ""


def _under_matrix(entry: Entry, found: Diagnosis, needed: int) -> tuple[int, str]:
    seen = total_of(found)
    if found.explanation.trial or seen.failures:
        remedy = found.first_move + (f" To see it fail, run `{found.reproduce}`" if found.reproduce else "")
        raise Refusal(f"{entry.spelled} still fails ({found.attribution}). {found.explanation.summary}", remedy)
    untested = {name: cell.reason for name, cell in found.cells.items() if cell.status == "untested"}
    if cut := [name for name, reason in untested.items() if reason == BUDGET_RAN_OUT]:
        raise Refusal(f"the budget ran out before the matrix had tried {', '.join(cut)}", "raise --budget")
    _require_clean(entry, Count(found.runs), needed, "", "raise --budget")
    why = (
        "a recorded culprit is gone"
        if recorded.culprits_of(entry) and recorded.conditions_of(entry)
        else "no cause is recorded"
    )
    gaps = "".join(f" Its `{name}` cell is untested: {reason}." for name, reason in untested.items())
    return (
        seen.runs,
        f"It passed the whole matrix, {count(seen.runs, 'run')}, since {why}.{gaps} {_confidence(entry, found.runs)}",
    )

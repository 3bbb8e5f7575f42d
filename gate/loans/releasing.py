"""Removes an entry once its test is shown to be fixed."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from gate.errors import Refusal
from gate.lab import odds
from gate.lab.bench import Bench, Settings
from gate.lab.matrix import RUNS, diagnose
from gate.ledger.disk import Book
from gate.ledger.editing import remove_entry
from gate.ledger.model import Entry
from gate.ledger.saving import save
from gate.loans import conditions
from gate.loans.evidence import Count, from_reports, mixture, require_local, tally
from gate.loans.finding import index_of, project_for
from gate.loans.guarding import files_of
from gate.loans.vetting import Sleepers
from gate.text import command, count

_LEAST_RUNS = 20
# One seed that passes says little: the fix may only have changed which seeds fail.
_LEAST_BY_CAUSE = {"random": 100, "nondeterministic": 60}


class Release(NamedTuple):
    runs: int
    summary: str
    diff: Sequence[str]


def release(
    book: Book, entry: Entry, reports: Sequence[Path], settings: Settings, cwd: Path, *, deleted: bool, dry_run: bool
) -> Release:
    found = Sleepers(book, files_of(book)).locate(entry.test, entry.folder)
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
        runs, summary = _reported(book, entry, reports) if reports else _tried(book, entry, settings, cwd)
    diff = save(book, lambda text, ledger: remove_entry(text, index_of(ledger, entry.test)), dry_run=dry_run)
    return Release(runs, summary, diff)


def _needed(entry: Entry, least: int) -> int:
    rate = conditions.failure_rate(entry)
    return max(odds.runs_to_see(rate[0] / rate[1]) if rate else 0, least, 1)


def _confidence(entry: Entry, runs: int) -> str:
    if rate := conditions.failure_rate(entry):
        needed = count(odds.runs_to_see(rate[0] / rate[1]), "run")
        return (
            f"It failed {rate[0]:,} of {rate[1]:,} recorded runs, a rate that {needed} would show with 95% confidence."
        )
    bound = odds.percent(odds.upper_bound(runs))
    return f"No failure rate is recorded; these runs put it below {bound} with 95% confidence."


def _require_clean(entry: Entry, seen: Count, needed: int, remedy: str) -> None:
    if seen.failures:
        raise Refusal(
            f"{entry.spelled} still fails: {seen.failures:,} of {count(seen.runs, 'run')}\n{seen.message}",
            f"{command('gate', 'matrix', entry.test)} shows why",
        )
    if seen.runs < needed:
        cause = f"{count(seen.runs, 'clean run')} of {entry.spelled} cannot show that it is fixed: it takes {needed:,}"
        raise Refusal(f"{cause}\n{_confidence(entry, seen.runs)}", remedy)


def _reported(book: Book, entry: Entry, reports: Sequence[Path]) -> tuple[int, str]:
    seen = from_reports(book, [entry], reports)[entry.test]
    least = 1 if conditions.failure_rate(entry) else book.ledger.policy.min_replay_runs
    _require_clean(entry, seen, _needed(entry, least), "give more of CI's reports from after the fix")
    return seen.runs, f"It passed {count(seen.runs, 'run')} in the reports. {_confidence(entry, seen.runs)}"


def _tried(book: Book, entry: Entry, settings: Settings, cwd: Path) -> tuple[int, str]:
    require_local(entry)
    needed = _needed(entry, _LEAST_BY_CAUSE.get(entry.attribution, _LEAST_RUNS))
    with Bench(project_for(book, entry.test, cwd), settings, [entry.test]) as bench:
        bench.require(entry.test)
        if cause := conditions.failing(bench, entry):
            trials = list(mixture(bench, entry, cause, needed))
            if entry.attribution == "brittle":  # It must now pass without what it used to need.
                trials = [cause._replace(pins=trial.pins) for trial in trials]
            seen = tally(bench, entry, trials[::-1], until_failure=True)
            _require_clean(entry, seen, len(trials), "raise --budget")
            how = (
                f"{count(needed, 'run')} under its recorded cause ({entry.attribution}), and {needed:,} under new seeds"
            )
            return seen.runs, f"It passed {how}. {_confidence(entry, seen.runs)}"
        found = diagnose(bench, entry.test, cwd, runs=max(needed, RUNS))
    cells = found.cells.values()
    if found.cause.trial or any(cell.failures for cell in cells if cell.status != "untested"):
        remedy = found.first_move + (f" To see it fail, run `{found.reproduce}`" if found.reproduce else "")
        raise Refusal(f"{entry.spelled} still fails ({found.cause.attribution}). {found.cause.summary}", remedy)
    if cut := [name for name, cell in found.cells.items() if "budget" in cell.reason]:
        raise Refusal(f"the budget ran out before the matrix had tried {', '.join(cut)}", "raise --budget")
    _require_clean(entry, Count(found.runs), needed, "raise --budget")
    runs = sum(cell.runs for cell in cells)
    why = "a recorded culprit is gone" if conditions.culprits_of(entry) else "no cause is recorded"
    return runs, f"It passed the whole matrix, {count(runs, 'run')}, since {why}. {_confidence(entry, found.runs)}"

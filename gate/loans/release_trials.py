"""Runs a test here until it is shown to be fixed, or refuses its release."""

from __future__ import annotations

import datetime
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from gate.defaults import RUNS
from gate.errors import GateError, Refusal
from gate.evidence import stats
from gate.evidence.observation import Tally
from gate.lab import recorded
from gate.lab.causes import cause_named
from gate.lab.conditions.delay import Delay
from gate.lab.diagnose.diagnosis import Diagnosis
from gate.lab.diagnose.search import diagnose, with_command, with_own_file
from gate.lab.session import Session, Settings
from gate.lab.trial import Trial
from gate.lab.workspace.pool import Edits
from gate.ledger.disk import LedgerFile, relative
from gate.ledger.model import Entry
from gate.ledger.typed import gate_command
from gate.loans.fixes import Beginning, may_hold_a_fix
from gate.loans.observing import cause_here, clear_of_cause, is_of_any_long_pause, session_for, total_of, under_cause
from gate.text import count, quoted, some

_SIMILAR_SECONDS = 300


def confidence(entry: Entry, runs: int) -> str:
    if (before := recorded.failure_rate(entry)).failures:
        return f"Before, it failed {before.failures:,} of {count(before.runs, 'recorded run')}."
    return f"No failure rate is recorded. {stats.doubt_left(runs)}"


def require_clean(entry: Entry, seen: Tally, needed: int, if_failing: str, if_short: str) -> None:
    if seen.failures:
        cause = f"{entry.spelled} still fails: {seen.failures:,} of {count(seen.runs, 'run')}"
        raise Refusal(f"{cause}\n{seen.message}", if_failing)
    if seen.runs < needed:
        cause = f"{count(seen.runs, 'clean run')} of {entry.spelled} cannot show that it is fixed: it takes {needed:,}"
        why = f"Other runs do not count, since {seen.missed}." if seen.missed else confidence(entry, seen.runs)
        raise Refusal(f"{cause}\n{why}", if_short)


def nothing_shows(entry: Entry, beginning: Beginning, why: str) -> Refusal:
    return Refusal(
        f"nothing shows that {entry.spelled} is fixed\n{why}. The code of its file, its conftests and its guards"
        f" is as it was at {beginning.commit}, where the loan began.",
        "if the fix lies elsewhere, give --unproven",
    )


class Trials:
    """The trials of one release. `warnings` name the timeouts that a pause provokes, which do not hold it up."""

    def __init__(
        self,
        ledger_file: LedgerFile,
        entry: Entry,
        settings: Settings,
        cwd: Path,
        scope: tuple[str, ...] = (),
        edits: Edits | None = None,
    ) -> None:
        self._edits = edits
        self._ledger_file, self._entry, self._cwd, self._scope = ledger_file, entry, cwd, scope
        plan = recorded.conditions_of(entry).get(Delay)
        self._settings = settings._replace(max_delay=max(settings.max_delay, plan.total if plan else 0))
        self.warnings: list[str] = []

    def run(
        self, beginning: Beginning | None, *, unproven: bool, in_ci: Callable[[], tuple[int, str]] | None
    ) -> tuple[int, str]:
        """The number of runs, and what they showed. `in_ci` has the last word on a test that does not fail here."""
        if recorded.failure_rate(self._entry).failures and not in_ci:
            return self._now()
        if beginning and (found := self._failure_at(beginning)):
            table = recorded.matrix_table(found, self._entry.folder, datetime.date.min, self._scope)
            self._entry = replace(self._entry, attribution=found.attribution, matrix=table)
            runs, summary = self._now()
            return runs, f"Its failure was found at {beginning.commit}, where the loan began. {summary}"
        runs, summary = self._now()
        if in_ci:
            runs, summary = in_ci()
            return runs, f"It does not fail here, so the count is CI's. {summary}"
        unseen = "It was never seen to fail here" + f", even at {beginning and beginning.commit}" * bool(beginning)
        if beginning and not unproven and not may_hold_a_fix(beginning.change, self._entry):
            raise nothing_shows(
                self._entry, beginning, "It was never seen to fail here, so give CI's reports with --from"
            )
        return runs, f"{summary} {unseen}, so clean runs prove little."

    def _failure_at(self, beginning: Beginning) -> Diagnosis | None:
        if not (edits := beginning.edits):
            return None
        settings = self._settings._replace(budget=self._settings.budget / 2)
        try:
            with session_for(self._ledger_file, self._entry, settings, self._cwd, edits) as session:
                found = diagnose(session, self._entry.test, scope=self._scope, runs=RUNS)
        except GateError:  # The test cannot be run there with what is installed now.
            return None
        return found if found.explanation.trial else None

    def _now(self) -> tuple[int, str]:
        runs, summary = self._in_scope()
        if self._scope and "." not in self._scope:
            summary += f" The search for other tests kept to {some(self._scope)}."
        return runs, summary

    def _in_scope(self) -> tuple[int, str]:
        entry = self._entry
        least, before = cause_named(entry.attribution).runs_to_release, recorded.failure_rate(entry)
        with session_for(self._ledger_file, entry, self._settings, self._cwd, self._edits) as session:
            if failing := cause_here(session, entry):
                is_sure = before.rate == 1  # Under such a cause, a few runs say as much as many.
                done = self._under_cause(
                    session, failing, stats.runs_needed(before, session.scaled(least) if is_sure else least)
                )
            else:
                done = self._under_matrix(session, stats.runs_needed(before, least))
        if slow := [session.project.shown(test) for test, run in session.dropped.items() if run.outcome == "hang"]:
            cause = f"{some(slow)} did not finish, and may be a second culprit of {entry.spelled}"
            raise GateError(cause, "raise --timeout, or leave it out with --scope")
        return done

    def _ask_why(self) -> str:
        scope = (f"--scope={relative(self._ledger_file.root / path, self._cwd)}" for path in self._scope)
        return f"{gate_command('matrix', self._entry.test, *scope)} shows why"

    def _under_cause(self, session: Session, failing: Trial, needed: int) -> tuple[int, str]:
        entry = self._entry
        for observe in (partial(under_cause, session, entry, failing), partial(clear_of_cause, session, entry)):
            require_clean(entry, observe(needed, until_failure=True), needed, self._ask_why(), "raise --budget")
        clear = "under new seeds" if session.usual else "clear of it"
        how = f"{count(needed, 'run')} under its recorded cause ({entry.attribution}), and {needed:,} {clear}"
        more = [*self._under_similar(session, failing), *self._searched_again(session)]
        return 2 * needed, " ".join([f"It passed {how}.", confidence(entry, needed), *more])

    def _under_similar(self, session: Session, failing: Trial) -> Iterator[str]:
        """A suite that is too slow or cannot run here does not hold the release up."""
        entry, cause = self._entry, cause_named(self._entry.attribution)
        session = session.within(session.budget.at_most(_SIMILAR_SECONDS))
        session.settings.progress(cause.similar_trials, 0, None)
        try:
            trials = cause.similar(session, failing, with_own_file(self._scope, entry.test))
            failure = next((result.failure for _, result in session.each(trials) if result.failure), None)
        except GateError as error:
            yield f"It was not tried {cause.similar_trials}: {str(error).splitlines()[0].rstrip(':')}."
            return
        if failure:
            why = f"{entry.spelled} passes under its recorded cause, and still fails {cause.similar_trials}"
            raise Refusal(f"{why}\n{failure.message}", self._ask_why())
        if trials:
            yield f"It also passed {cause.similar_trials}."

    def _searched_again(self, session: Session) -> Iterator[str]:
        """A fix moves lines, and may only move the race with them."""
        if (cause := cause_named(self._entry.attribution)).searches_again:
            wanted = recorded.failure_of(self._entry)
            found = diagnose(session, self._entry.test, scope=self._scope, runs=RUNS, wanted=wanted, causes=[cause])
            self._require_nothing_found(session, found)
            yield "A new search did not provoke that failure."

    def _require_nothing_found(self, session: Session, found: Diagnosis) -> None:
        why = found.explanation
        if found.failure and is_of_any_long_pause(session, self._entry, why.trial, found.failure):
            self.warnings.append(f"A pause provokes another failure, {found.failure.identity}: {found.message}")
        elif why.trial or total_of(found).failures:
            reproduce = with_command(session, found, self._cwd).reproduce
            remedy = found.first_move + (f" To see it fail, run {quoted(reproduce)}" if reproduce else "")
            raise Refusal(f"{self._entry.spelled} still fails ({found.attribution}). {why.summary}", remedy)
        if cut := [name for name, cell in found.cells.items() if cell.is_cut_off]:
            raise Refusal(f"the budget ran out before the matrix had tried {', '.join(cut)}", "raise --budget")

    def _under_matrix(self, session: Session, needed: int) -> tuple[int, str]:
        entry, wanted = self._entry, recorded.failure_of(self._entry)
        found = diagnose(session, entry.test, scope=self._scope, runs=max(needed, RUNS), wanted=wanted)
        self._require_nothing_found(session, found)
        alone = found.cells["solo"].runs
        require_clean(entry, Tally(alone), needed, "", "raise --budget")
        why = "no cause is recorded"
        if recorded.conditions_of(entry) or recorded.culprits_of(entry):
            why = f"a recorded {'culprit' if recorded.culprits_of(entry) else 'line'} is gone"
        untested = {name: cell.reason for name, cell in found.cells.items() if cell.status == "untested"}
        gaps = "".join(f" Its `{name}` cell is untested: {reason}." for name, reason in untested.items())
        runs = total_of(found).runs
        return runs, f"It passed the whole matrix, {count(runs, 'run')}, since {why}.{gaps} {confidence(entry, alone)}"

"""Removes an entry once its test is shown to be fixed: by reports, by CI's recorded runs, or by trials here."""

from __future__ import annotations

import datetime
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from gate.defaults import RUNS
from gate.errors import GateError, Refusal
from gate.evidence.observation import Tally
from gate.evidence.stats import doubt_left, runs_needed
from gate.flakes.history import around_last_failure, tally_of
from gate.lab import recorded
from gate.lab.causes import cause_named
from gate.lab.conditions.delay import Delay
from gate.lab.diagnose.diagnosis import Diagnosis
from gate.lab.diagnose.search import diagnose, with_command
from gate.lab.session import Session
from gate.lab.trial import Trial, with_own_file
from gate.ledger.disk import from_here, gate_command
from gate.ledger.editing import remove_entry
from gate.ledger.model import Entry
from gate.loans.history import UNCOMMITTED, Beginning, CiCounts, ci_counts, may_hold_a_fix
from gate.loans.observing import (
    cause_here,
    clear_of_cause,
    from_reports,
    is_of_any_long_pause,
    require_the_trees_code,
    session_for,
    total_of,
    under_cause,
)
from gate.loans.research import headline
from gate.loans.study import OpenLedger, Study
from gate.text import count, quoted, some

_SIMILAR_SECONDS = 300


class Release(NamedTuple):
    """What showed a test to be fixed. `warnings` name the timeouts that a pause provokes, which do not hold it up."""

    runs: int
    summary: str
    warnings: Sequence[str] = ()
    diff: Sequence[str] = ()

    def saying(self, before: str = "", after: str = "") -> Release:
        """The same, with a sentence before or after its summary."""
        return self._replace(summary=f"{before} {self.summary} {after}".strip())


def release_entry(
    ledger: OpenLedger, entry: Entry, reports: Sequence[Path] = (), *, deleted: bool = False, unproven: bool = False
) -> Release:
    if deleted:
        found = ledger.suite.locate(entry.test, entry.folder)
        if found.presence == "present" or found.tests:
            raise Refusal(f"{entry.spelled} is still in {found.path}", "delete the test first, or leave --deleted out")
        release = Release(0, "Its test is deleted. Its guards hold until this change has landed.")
    else:
        release = _Claim(ledger, entry, Beginning.of(ledger, entry), unproven).shown(reports)
    return release._replace(diff=ledger.edit(entry, remove_entry))


class _Claim(NamedTuple):
    """The claim that an entry's test is fixed. Each method refuses it, unless what it looks at bears it out."""

    ledger: OpenLedger
    entry: Entry
    beginning: Beginning | None
    unproven: bool

    @property
    def began(self) -> datetime.date | None:
        return self.beginning.date if self.beginning else self.entry.opened

    def shown(self, reports: Sequence[Path]) -> Release:
        self._require_checks()
        if reports:
            return self._in_reports(reports)
        in_ci = ci_counts(self.ledger, [self.entry]).get(self.entry.test)
        if in_ci and self.ledger.why_not_here(self.entry):
            return self._in_ci(in_ci)
        return self._here(in_ci if in_ci and in_ci.before.failures and not self.unproven else None)

    def _require_checks(self) -> None:
        """Refuses a test that is gone, marked or emptied, since its passes show nothing."""
        entry, beginning = self.entry, self.beginning
        found = self.ledger.suite.locate(entry.test, entry.folder)
        if found.presence == "absent":
            deleted = gate_command("release", entry.test, "--deleted")
            remedy = f"if it was renamed, correct the entry; else run {deleted}"
            raise Refusal(f"{entry.spelled} does not exist, so it cannot be shown to be fixed", remedy)
        if mark := next(iter(found.silencing_marks), None):
            cause = f"{entry.spelled} is still marked with {mark.text} ({found.path}:{mark.line})"
            is_retry = mark.effect == "retry"
            left = "its retries would hide the next flake" if is_retry else "the test would still verify nothing"
            raise Refusal(cause, f"remove that mark and run this again, or {left} with no entry")
        if beginning and (why := beginning.why_emptied()):
            cause = f"{entry.spelled} checks nothing now, so its passes show nothing: {why}"
            raise Refusal(cause, "put its checks back")
        if beginning and not self.unproven and (why := beginning.why_optional()):
            cause = f"{entry.spelled} may now pass without checking, so its passes show nothing: {why}"
            raise Refusal(cause, "have it check in every run; if the condition is the fix, give --unproven")

    def _require_an_edit(self, doubt: str) -> None:
        """Refuses unless some edit looks like a fix. It is for where the clean runs leave a `doubt`."""
        if self.beginning and not self.unproven and not may_hold_a_fix(self.beginning.change, self.entry):
            raise Refusal(
                f"nothing shows that {self.entry.spelled} is fixed\n{doubt}. The code of its file, its conftests and"
                f" its guards is as it was at {self.beginning.commit}, where the loan began.",
                "if the fix lies elsewhere, give --unproven",
            )

    def _in_reports(self, reports: Sequence[Path]) -> Release:
        ledger, entry = self.ledger, self.entry
        seen, before = from_reports(ledger, [entry], reports, self.began)[entry.test], recorded.failure_rate(entry)
        # A rate that was measured here was measured with the cause forced, which CI's runs do not do.
        is_forced = recorded.conditions_of(entry) or "cells" in entry.matrix
        is_cis_rate = before.is_flaky and ledger.why_not_here(entry) and not is_forced
        needed = runs_needed(before, 1 if is_cis_rate else ledger.policy.min_replay_runs)
        after = "reports from after the fix"
        _require_clean(entry, seen, needed, f"fix it, and give only {after}", f"give more {after}, in which it ran")
        # CI does not force a cause: a race may not strike for weeks, and a culprit may run in another process.
        if recorded.conditions_of(entry):
            self._require_an_edit("The runs in the reports may not have been under its recorded cause")
        summary = f"It passed {count(seen.runs, 'run')} in the reports. {_confidence(entry, seen.runs)}"
        return Release(seen.runs, summary)

    def _in_ci(self, counts: CiCounts) -> Release:
        entry, began, after = self.entry, self.began, counts.after_the_fix
        before, seen = counts.before, tally_of(counts.since)
        least = runs_needed(before, self.ledger.policy.min_replay_runs)
        needed = runs_needed(recorded.failure_rate(entry), least)
        if seen.failures:
            needed = max(needed, runs_needed(before, unexplained=True))
        # It may have been fixed elsewhere, but no run of code on which it failed can show that.
        failing = {each.tree for each in counts.since if each.failed}
        later = [each for each in around_last_failure(counts.since)[1] if not began or each.origin.at.date() >= began]
        clean = sum(each.tree not in failing for each in later)
        passes = count(clean, "recorded run")
        rate = f"It failed {before.failures:,} of {count(before.runs, 'recorded run')} before." if before.runs else ""
        if clean >= needed:
            when = " after its last failure" if seen.failures else after
            return Release(clean, f"It passed {passes}{when}. {doubt_left(clean)} {rate}".rstrip())
        runs_here = not self.ledger.why_not_here(entry)
        other = "give --unproven to go by runs here" if runs_here else "give CI's reports with --from"
        fetch = f"and run `gate flakes --fetch`; or {other}"
        if seen.failures:
            cause = f"{entry.spelled} still fails: {seen.failures:,} of {count(seen.runs, 'recorded run')}{after}"
            more = f"It has passed {clean:,} on later code, and a fix elsewhere would take {needed:,} to show."
            raise Refusal(f"{cause}\n{more}", f"fix it, let CI run it, {fetch}")
        cause = f"{passes}{after} cannot show that {entry.spelled} is fixed: it takes {needed:,}"
        first = "commit the fix, " if counts.fix == UNCOMMITTED else ""
        raise Refusal(f"{cause}\n{rate}", f"{first}let CI run it more, {fetch}")

    def _here(self, failed_in_ci: CiCounts | None) -> Release:
        """Goes by trials here. If the test failed in CI and does not fail here, CI's runs have the last word."""
        if not self.unproven:
            require_the_trees_code(self.ledger, self.entry, "give --unproven")
        trials, beginning = Trials(self.ledger.study(self.entry)), self.beginning
        if recorded.failure_rate(self.entry).failures and not failed_in_ci:
            return trials.run()
        if beginning and trials.learn_cause_at(beginning):
            return trials.run().saying(f"Its failure was found at {beginning.commit}, where the loan began.")
        release = trials.run()
        if failed_in_ci:
            counted = self._in_ci(failed_in_ci)._replace(warnings=release.warnings)
            return counted.saying("It does not fail here, so the count is CI's.")
        self._require_an_edit("It was never seen to fail here, so give CI's reports with --from")
        even = f", even at {beginning.commit}" if beginning else ""
        return release.saying(after=f"It was never seen to fail here{even}, so clean runs prove little.")


class Trials:
    """The runs on this machine that show a test to be fixed: under its recorded cause, or else the whole matrix."""

    def __init__(self, study: Study) -> None:
        plan = recorded.conditions_of(study.entry).get(Delay)
        settings = study.settings._replace(max_delay=max(study.settings.max_delay, plan.total if plan else 0))
        self._study, self._scope = study._replace(settings=settings), study.scope
        self._warnings: list[str] = []

    @property
    def _entry(self) -> Entry:
        return self._study.entry

    def learn_cause_at(self, beginning: Beginning) -> bool:
        """Whether the test can be made to fail where its loan began. If so, that is the cause to run it under."""
        if not (edits := beginning.edits):
            return False
        settings = self._study.settings._replace(budget=self._study.settings.budget / 2)
        try:
            with session_for(self._study._replace(settings=settings, edits=edits)) as session:
                found = diagnose(session, self._entry.test, scope=self._scope, runs=RUNS)
        except GateError:  # The test cannot be run there with what is installed now.
            return False
        if found.explanation.trial:
            self._study = self._study.diagnosed(found)
        return bool(found.explanation.trial)

    def run(self) -> Release:
        """Raises Refusal if the test fails, or cannot be run often enough."""
        entry = self._entry
        least, before = cause_named(entry.attribution).runs_to_release, recorded.failure_rate(entry)
        with session_for(self._study) as session:
            if failing := cause_here(session, entry):
                if before.rate == 1:  # Under such a cause, a few runs say as much as many.
                    least = session.scaled(least)
                release = self._under_cause(session, failing, runs_needed(before, least))
            else:
                release = self._under_matrix(session, runs_needed(before, least))
        if slow := [session.project.shown(test) for test, run in session.dropped.items() if run.outcome == "hang"]:
            cause = f"{some(slow)} did not finish, and may be a second culprit of {entry.spelled}"
            raise GateError(cause, "raise --timeout, or leave it out with --scope")
        if self._scope and "." not in self._scope:
            release = release.saying(after=f"The search for other tests kept to {some(self._scope)}.")
        return release._replace(warnings=self._warnings)

    def _ask_why(self) -> str:
        scope = (f"--scope={from_here(path)}" for path in self._scope)
        return f"{gate_command('matrix', self._entry.test, *scope)} shows why"

    def _under_cause(self, session: Session, failing: Trial, needed: int) -> Release:
        entry = self._entry
        for observe in (partial(under_cause, session, entry, failing), partial(clear_of_cause, session, entry)):
            _require_clean(entry, observe(needed, until_failure=True), needed, self._ask_why(), "raise --budget")
        clear = "under new seeds" if session.usual else "clear of it"
        how = f"{count(needed, 'run')} under its recorded cause ({entry.attribution}), and {needed:,} {clear}"
        more = [*self._under_similar(session, failing), *self._searched_again(session)]
        return Release(2 * needed, " ".join([f"It passed {how}.", _confidence(entry, needed), *more]))

    def _under_similar(self, session: Session, failing: Trial) -> Iterator[str]:
        """Tries causes like the recorded one, such as another culprit. A suite that is too slow is passed over."""
        entry, cause = self._entry, cause_named(self._entry.attribution)
        session = session.within(session.budget.at_most(_SIMILAR_SECONDS))
        session.settings.progress(cause.similar_trials, 0, None)
        try:
            trials = cause.similar(session, failing, with_own_file(self._scope, entry.test))
            failure = next((result.failure for _, result in session.each(trials) if result.failure), None)
        except GateError as error:
            yield f"It was not tried {cause.similar_trials}: {headline(error)}."
            return
        if failure:
            why = f"{entry.spelled} passes under its recorded cause, and still fails {cause.similar_trials}"
            raise Refusal(f"{why}\n{failure.message}", self._ask_why())
        if trials:
            yield f"It also passed {cause.similar_trials}."

    def _searched_again(self, session: Session) -> Iterator[str]:
        """Searches for the cause anew: a fix moves lines, and may only move the race with them."""
        if (cause := cause_named(self._entry.attribution)).searches_again:
            wanted = recorded.failure_of(self._entry)
            found = diagnose(session, self._entry.test, scope=self._scope, runs=RUNS, wanted=wanted, causes=[cause])
            self._require_nothing_found(session, found)
            yield "A new search did not provoke that failure."

    def _require_nothing_found(self, session: Session, found: Diagnosis) -> None:
        why = found.explanation
        if found.failure and is_of_any_long_pause(session, self._entry, why.trial, found.failure):
            self._warnings.append(f"A pause provokes another failure, {found.failure.identity}: {found.message}")
        elif why.trial or total_of(found).failures:
            reproduce = with_command(session, found, Path.cwd()).reproduce
            remedy = found.first_move + (f" To see it fail, run {quoted(reproduce)}" if reproduce else "")
            raise Refusal(f"{self._entry.spelled} still fails ({found.attribution}). {why.summary}", remedy)
        if cut := [name for name, cell in found.cells.items() if cell.is_cut_off]:
            raise Refusal(f"the budget ran out before the matrix had tried {', '.join(cut)}", "raise --budget")

    def _under_matrix(self, session: Session, needed: int) -> Release:
        entry, wanted = self._entry, recorded.failure_of(self._entry)
        found = diagnose(session, entry.test, scope=self._scope, runs=max(needed, RUNS), wanted=wanted)
        self._require_nothing_found(session, found)
        alone = found.cells["solo"].runs
        _require_clean(entry, Tally(alone), needed, "", "raise --budget")
        why = "no cause is recorded"
        if recorded.conditions_of(entry) or recorded.culprits_of(entry):
            why = f"a recorded {'culprit' if recorded.culprits_of(entry) else 'line'} is gone"
        untested = {name: cell.reason for name, cell in found.cells.items() if cell.status == "untested"}
        gaps = "".join(f" Its `{name}` cell is untested: {reason}." for name, reason in untested.items())
        runs = total_of(found).runs
        passed = f"It passed the whole matrix, {count(runs, 'run')}, since {why}."
        return Release(runs, f"{passed}{gaps} {_confidence(entry, alone)}")


def _confidence(entry: Entry, runs: int) -> str:
    if (before := recorded.failure_rate(entry)).failures:
        return f"Before, it failed {before.failures:,} of {count(before.runs, 'recorded run')}."
    return f"No failure rate is recorded. {doubt_left(runs)}"


def _require_clean(entry: Entry, seen: Tally, needed: int, if_failing: str, if_short: str) -> None:
    if seen.failures:
        cause = f"{entry.spelled} still fails: {seen.failures:,} of {count(seen.runs, 'run')}"
        raise Refusal(f"{cause}\n{seen.message}", if_failing)
    if seen.runs < needed:
        cause = f"{count(seen.runs, 'clean run')} of {entry.spelled} cannot show that it is fixed: it takes {needed:,}"
        why = f"Other runs do not count, since {seen.missed}." if seen.missed else _confidence(entry, seen.runs)
        raise Refusal(f"{cause}\n{why}", if_short)

"""Tells a muted failure that is still the flake from one that a change has caused.

The test runs again in the lab, clear of its recorded cause. If it passes once, the failure was the flake. If not, it
runs by turns with and without the change, until one of these shows (`.` is a pass, `F` a failure):

    change   FFF.         FFFFFF        FFFFFFFFFF
    control  .F.          ......        FFFFFFFFFF
             the flake    a regression  broken, but not by this change
"""

from __future__ import annotations

import itertools
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from unittest.mock import patch

from gate.errors import GateError
from gate.evidence import stats
from gate.evidence.observation import Observation, Tally
from gate.lab import recorded
from gate.lab.budget import Budget, OutOfTime
from gate.lab.causes import cause_named
from gate.lab.project import Project
from gate.lab.runners.catalog import project_of
from gate.lab.session import Session, Settings
from gate.lab.shell import spelled
from gate.lab.trial import Trial
from gate.lab.workspace.pool import Edits, LabFolder
from gate.ledger.model import RunnerTable
from gate.muting.control import Control, controls
from gate.muting.terms import RECHECK_VARIABLE, Recheck
from gate.muting.verdict import MutedFailure
from gate.testid import file_of
from gate.text import count

_SLOWER_IN_THE_LAB = 3
_REPORT = ".gate-recheck.xml"


def recheck(failures: Sequence[MutedFailure], cwd: Path, seconds: float) -> list[Recheck]:
    """What each failure is, found within about so many seconds. One regression settles all of an entry's failures."""
    budget, found = Budget.of(seconds), list[Recheck]()
    settled: set[tuple[str, str]] = set()
    # Entries take turns, so that one with many failures does not use up the time of the others.
    turns: dict[str, Iterator[int]] = defaultdict(itertools.count)
    with LabFolder() as lab:
        for number, failure in enumerate(sorted(failures, key=lambda each: next(turns[each.entry.test])), 1):
            if (key := (failure.entry.ledger, failure.entry.test)) in settled:
                continue
            share = budget.left if number == len(failures) else budget.left / 2
            timeout = max(Settings().timeout, _SLOWER_IN_THE_LAB * failure.line.seconds)
            found.append(_recheck(failure, cwd, Settings(share, timeout, lab=lab)))
            if found[-1].status == "regression":
                settled.add(key)
    return found


def _recheck(failure: MutedFailure, cwd: Path, settings: Settings) -> Recheck:
    try:
        if settings.budget <= 0:
            raise OutOfTime
        with patch.dict(os.environ, failure.line.env):
            return _Case(failure, cwd, settings).judge()
    except OutOfTime:
        return failure.rechecked("unchecked", f"the time for rechecks ran out; raise {RECHECK_VARIABLE}")
    except (GateError, OSError) as error:
        return failure.rechecked("unchecked", " ".join(str(error).split()))


class _Case:
    """The reruns of one test."""

    def __init__(self, failure: MutedFailure, cwd: Path, settings: Settings) -> None:
        self._failure, self._cwd, self._settings = failure, cwd, settings
        self._budget = Budget.of(settings.budget)
        self._project = _project(failure, cwd)
        self._cause = cause_named(failure.entry.attribution)
        self._trials: list[Trial] = []
        """The ways to keep clear of the recorded cause: for a test that fails at midnight, other times of day."""
        self._command = ""
        self._changed = Tally()

    def judge(self) -> Recheck:
        with self._session() as session:
            session.require(self._failure.test)
            clear = recorded.reliable(session, self._failure.entry)._replace(subjects=(self._failure.test,))
            clear = self._cause.redrawn(clear, 1)
            self._trials = session.possible(self._cause.passing(clear)) or [clear]
            if flake := self._rerun(session, self._trials[0]):
                return flake
            self._command = self._spelled(session, self._trials[0])
        # That session's process is ended first, since two collections may both want one port.
        with self._session() as session:
            why = "no earlier commit could be had"
            for control in controls(self._failure.ledger, self._failure.entry):
                try:
                    return self._against(session, control)
                except OutOfTime:
                    raise
                except GateError as error:
                    why = f"{control.name}, is no control: {' '.join(str(error).split())}"
            return self._against_the_record(session, why)

    def _against(self, session: Session, control: Control) -> Recheck:
        """Raises GateError if the control cannot run the test."""
        before = Tally()
        with self._session(control.edits) as earlier:
            for trial in self._turns(session):
                if flake := self._rerun(session, trial):
                    return flake
                before = before.plus(_run(earlier, trial))
                if stats.outruns(before) or before.is_broken:
                    break
        passed = f"passed {before.runs - before.failures} of {before.runs} at {control.name}"
        if stats.outruns(before):
            return self._never_passed("regression", f", and {passed}")
        if not before.is_broken:
            return self._never_passed("unchecked", f", and {passed}, which is too few to tell")
        if why := control.why_unfaithful(self._project.root):
            raise GateError(why)
        if (builds := control.builds(self._project.root)) and not self._fails_alike(control, builds, before):
            raise GateError(f"the test needs files that git ignores, such as {builds[0]}, and that the change built")
        return self._never_passed("broken", f", and {passed}: an outage, or an older breakage")

    def _fails_alike(self, control: Control, without: Sequence[str], before: Tally) -> bool:
        """Whether the control fails in the same words, numbers apart, when these files are taken away."""
        with self._session({**dict.fromkeys(without), **control.edits}) as bare:
            try:
                message = _run(bare, self._trials[0]).message
            except OutOfTime:
                raise
            except GateError:
                return False
        return re.sub(r"\d+", "", message) == re.sub(r"\d+", "", before.message)

    def _against_the_record(self, session: Session, why_no_control: str) -> Recheck:
        record = recorded.best_record(self._failure.entry)
        needed = stats.failures_to_outweigh(record)
        for trial in self._turns(session):
            if self._changed.runs >= needed if needed else self._changed.is_broken:
                break
            if flake := self._rerun(session, trial):
                return flake
        if not needed:
            return self._never_passed("unchecked", f", its entry records too few passes, and {why_no_control}")
        passes = f"{record.runs - record.failures} passes in {record.runs}"
        return self._never_passed("regression", f", and its entry records {passes} ({why_no_control})")

    def _turns(self, session: Session) -> Iterator[Trial]:
        """Each has seeds of its own. Under fixed ones, an honest edit could lose every turn to one unlucky draw."""
        for turn in range(1, stats.MOST_FAILURES + 1):
            usual = session.runner.usual(self._settings.seed + self._changed.runs)
            trial = self._trials[turn % len(self._trials)].under(*usual).anew()
            yield self._cause.redrawn(trial, self._changed.runs + 1)

    def _rerun(self, session: Session, trial: Trial) -> Recheck | None:
        """Run the test once with the change. None if it fails again."""
        self._changed = self._changed.plus(seen := _run(session, trial))
        return None if seen.failed else self._failure.rechecked("flake", f"it passed on rerun {self._changed.runs}")

    def _never_passed(self, status: str, besides: str) -> Recheck:
        found = self._failure.rechecked(status, f"it failed all of {count(self._changed.runs, 'rerun')}{besides}")
        if status != "regression":
            return found
        return found._replace(
            message=self._changed.message, obligation=self._failure.entry.obligation, command=self._command
        )

    def _session(self, edits: Edits | None = None) -> Session:
        return Session(self._project, self._settings, [self._failure.test], edits).within(self._budget)

    def _spelled(self, session: Session, trial: Trial) -> str:
        folder = self._project.root / self._project.folder
        essential = trial.conditions.without(*map(type, session.usual))
        steps = next(session.runner.commands(trial, essential, trial.before, session.collection), None)
        return spelled(steps, 1, None if folder == self._cwd else os.path.relpath(folder, self._cwd)) if steps else ""


def _project(failure: MutedFailure, cwd: Path) -> Project:
    """Unless the ledger says how to run the test, it starts where and how its runner did."""
    file, line = failure.ledger.root / file_of(failure.test), failure.line
    if not file.is_file():
        raise GateError("the gate cannot run it, since its id names no file")
    project = project_of(file, cwd)._replace(words=tuple(line.words))
    if project.table or not Path(line.folder).is_relative_to(project.root):
        return project
    folder = "".join(f"{part}/" for part in Path(line.folder).relative_to(project.root).parts)
    table = RunnerTable((), project.words, _REPORT, folder, 0, {line.junit_variable: _REPORT})
    return project._replace(folder=folder, table=table if line.junit_variable else None)


def _run(session: Session, trial: Trial) -> Observation:
    return next(session.repeat([trial], "recheck", 1))[2]

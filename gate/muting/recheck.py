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
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

from gate.errors import GateError
from gate.evidence import stats
from gate.evidence.observation import Observation, Tally
from gate.lab import recorded
from gate.lab.budget import Budget, OutOfTime
from gate.lab.causes import HASH_SEED, cause_named
from gate.lab.project import Project
from gate.lab.repeating import repeat
from gate.lab.runners.catalog import project_of
from gate.lab.runners.runner import literal
from gate.lab.session import Session, Settings
from gate.lab.shell import spelled
from gate.lab.trial import Trial
from gate.lab.workspace.pool import LabFolder
from gate.ledger.model import RunnerTable
from gate.muting.control import Control, controls
from gate.muting.terms import RECHECK_VARIABLE, MutedFailure, Recheck
from gate.testid import file_of
from gate.text import count

_SLOWER_IN_THE_LAB = 3


def recheck(failures: Sequence[MutedFailure], cwd: Path, seconds: float) -> list[Recheck]:
    """What each failure is, found within about so many seconds. One regression settles all of an entry's failures."""
    budget, found = Budget.of(seconds), list[Recheck]()
    settled: set[tuple[str, str]] = set()
    with LabFolder() as lab:
        for number, failure in enumerate(_by_turns(failures), 1):
            if (key := (failure.entry.ledger, failure.entry.test)) in settled:
                continue
            share = budget.left if number == len(failures) else budget.left / 2
            timeout = max(Settings().timeout, _SLOWER_IN_THE_LAB * failure.seconds)
            found.append(_recheck(failure, cwd, Settings(share, timeout, lab=lab)))
            if found[-1].status == "regression":
                settled.add(key)
    return found


def _by_turns(failures: Sequence[MutedFailure]) -> list[MutedFailure]:
    """So that an entry with many failures does not use up the time of the others."""
    places: dict[str, Iterator[int]] = defaultdict(itertools.count)
    return sorted(failures, key=lambda failure: next(places[failure.entry.test]))


def _recheck(failure: MutedFailure, cwd: Path, settings: Settings) -> Recheck:
    try:
        if settings.budget <= 0:
            raise OutOfTime
        with patch.dict(os.environ, failure.env):
            if cause_named(failure.entry.attribution) is HASH_SEED:  # tox draws one for each run, and this one failed.
                os.environ.pop("PYTHONHASHSEED", None)
            return Recheck(failure.shown, *_Case(failure, cwd, settings).judge())
    except OutOfTime:
        return failure.unchecked(f"the time for rechecks ran out; raise {RECHECK_VARIABLE}")
    except (GateError, OSError) as error:
        return failure.unchecked(" ".join(str(error).split()))


class _Case:
    """The runs of one test. `judge` gives the fields of a `Recheck`, after its `test`."""

    def __init__(self, failure: MutedFailure, cwd: Path, settings: Settings) -> None:
        self._failure, self._cwd, self._settings = failure, cwd, settings
        self._budget = Budget.of(settings.budget)
        self._project = _project(failure, cwd)
        self._trials: list[Trial] = []
        self._command = ""
        self._changed = Tally()

    def judge(self) -> tuple[str, ...]:
        with ExitStack() as stack:
            session = self._session(stack)
            session.require(self._failure.test)
            self._trials = _clear_trials(session, self._failure)
            if self._passes(session, self._trials[0]):
                return self._flake()
            self._command = self._spelled(session, self._trials[0])
        # That session's process is ended first, since two collections may both want one port.
        with ExitStack() as stack:
            session, why = self._session(stack), "no earlier commit could be had"
            for control in controls(self._failure.ledger, self._failure.entry):
                try:
                    return self._against(session, control)
                except OutOfTime:
                    raise
                except GateError as error:
                    why = f"{control.name}, is no control: {' '.join(str(error).split())}"
            return self._against_the_record(session, why)

    def _against(self, session: Session, control: Control) -> tuple[str, ...]:
        """Raises GateError if the control cannot run the test."""
        before = Tally()
        with ExitStack() as stack:
            earlier = self._session(stack, control)
            for trial in self._turns(session):
                if self._passes(session, trial):
                    return self._flake()
                before = before.plus(_run(earlier, trial))
                if stats.outruns(before) or before.is_broken:
                    break
        passed = f"passed {before.runs - before.failures} of {before.runs} at {control.name}"
        if stats.outruns(before):
            return self._regression(passed)
        if not before.is_broken:
            return "unchecked", f"{self._failed()}, and {passed}, which is too few to tell"
        if why := control.why_unfaithful(self._project.root):
            raise GateError(why)
        if (builds := control.builds(self._project.root)) and not self._fails_alike(control, builds, before):
            raise GateError(f"the test needs files that git ignores, such as {builds[0]}, and that the change built")
        return "broken", f"{self._failed()}, and {passed}: an outage, or an older breakage"

    def _fails_alike(self, control: Control, without: Sequence[str], before: Tally) -> bool:
        """Whether the control fails in the same words, numbers apart, when these files are taken away."""
        with ExitStack() as stack:
            bare = self._session(stack, control._replace(edits={**dict.fromkeys(without), **control.edits}))
            try:
                message = _run(bare, self._trials[0]).message
            except OutOfTime:
                raise
            except GateError:
                return False
        return re.sub(r"\d+", "", message) == re.sub(r"\d+", "", before.message)

    def _against_the_record(self, session: Session, why_no_control: str) -> tuple[str, ...]:
        record = recorded.best_record(self._failure.entry)
        needed = stats.failures_to_outweigh(record)
        for trial in self._turns(session):
            if self._changed.runs >= needed if needed else self._changed.is_broken:
                break
            if self._passes(session, trial):
                return self._flake()
        if not needed:
            return "unchecked", f"{self._failed()}, its entry records too few passes, and {why_no_control}"
        passes = record.runs - record.failures
        return self._regression(f"its entry records {passes} passes in {record.runs} ({why_no_control})")

    def _turns(self, session: Session) -> Iterator[Trial]:
        """Each has seeds of its own. Under fixed ones, an honest edit could lose every turn to one unlucky draw."""
        for turn in range(stats.MOST_FAILURES):
            seed = self._settings.seed + self._changed.runs
            yield self._trials[(turn + 1) % len(self._trials)].under(*session.runner.usual(seed)).anew()

    def _passes(self, session: Session, trial: Trial) -> bool:
        self._changed = self._changed.plus(seen := _run(session, trial))
        return not seen.failed

    def _flake(self) -> tuple[str, ...]:
        return "flake", f"it passed on rerun {self._changed.runs}"

    def _failed(self) -> str:
        return f"it failed all of {count(self._changed.runs, 'rerun')}"

    def _regression(self, otherwise: str) -> tuple[str, ...]:
        why = f"{self._failed()}, and {otherwise}"
        return "regression", why, self._changed.message, self._failure.entry.obligation, self._command

    def _session(self, stack: ExitStack, control: Control | None = None) -> Session:
        session = Session(self._project, self._settings, [self._failure.test], control.edits if control else None)
        return stack.enter_context(session).within(self._budget)

    def _spelled(self, session: Session, trial: Trial) -> str:
        folder = self._project.root / self._project.folder
        essential = trial.conditions.without(*map(type, session.usual))
        steps = next(session.runner.commands(trial, essential, trial.before, session.collection), None)
        return spelled(steps, 1, None if folder == self._cwd else os.path.relpath(folder, self._cwd)) if steps else ""


def _project(failure: MutedFailure, cwd: Path) -> Project:
    file = failure.ledger.root / file_of(failure.test)
    if not file.is_file():
        raise GateError("the gate cannot run it, since its id names no file")
    project = project_of(file, cwd)._replace(words=failure.words)
    if failure.folder and failure.folder.is_relative_to(project.root) and not project.table:
        parts = failure.folder.relative_to(project.root).parts
        project = project._replace(folder="".join(f"{part}/" for part in parts))
        if failure.words[:1] == ("playwright",):
            return project._replace(table=_playwright(failure, project.folder))
    return project


def _playwright(failure: MutedFailure, folder: str) -> RunnerTable:
    """Its hook gives the program, settings and project. It empties its output folder, so that is not the user's."""
    report = os.environ["PLAYWRIGHT_JUNIT_OUTPUT_FILE"] = ".gate-recheck.xml"  # `_recheck` restores the variables.
    only = (f"/{literal(file_of(failure.test))}$", "--grep={pattern}", "--retries=0", "--reporter=list,junit")
    return RunnerTable((), ("node", *failure.words[1:], *only, "--output=.gate-recheck"), report, folder, 0)


def _clear_trials(session: Session, failure: MutedFailure) -> list[Trial]:
    """The ways to keep clear of the recorded cause: for a test that fails at midnight, other times of day."""
    clear = recorded.reliable(session, failure.entry)._replace(subjects=(failure.test,))
    return session.possible(cause_named(failure.entry.attribution).passing(clear)) or [clear]


def _run(session: Session, trial: Trial) -> Observation:
    return next(repeat(session, [trial], "recheck", 1))[2]

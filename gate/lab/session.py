"""A lab session: it runs trials of one project's tests, in copies of the working tree and within a budget."""

from __future__ import annotations

import copy
import itertools
import math
import sys
import textwrap
import time
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from gate.defaults import MAX_DELAY, TIMEOUT
from gate.errors import GateError
from gate.evidence.observation import Observation
from gate.lab.budget import Budget, OutOfTime, Pace
from gate.lab.conditions.condition import Condition, Conditions
from gate.lab.project import Project
from gate.lab.runners.catalog import runner_for
from gate.lab.runners.runner import CannotRun, Runner, UnknownTest, meant_by
from gate.lab.shell import Step
from gate.lab.trial import Collection, Result, Run, Trial, files_of
from gate.lab.workspace.confinement import NeedsToWrite, refusals_in
from gate.lab.workspace.pool import Edits, LabFolder, Workspaces
from gate.testid import covers, file_of, function_of, is_covered
from gate.text import some

# Told the stage, the steps done in it, and how many there may be.
Progress = Callable[[str, int, "int | None"], None]


class Unsteady(Exception):
    """A test did not pass on the true code. The text is a clause, such as "test_a failed on run 2 of 10"."""


class Settings(NamedTuple):
    """The options of a command that runs tests, such as --budget and --jobs, and where it reports."""

    budget: float = math.inf
    timeout: float = TIMEOUT
    """Seconds for one test."""
    jobs: int = 1
    seed: int = 1
    fork: bool = sys.platform != "darwin"
    """On macOS a fork can crash once the system's libraries are in use."""
    share: tuple[Path, ...] = ()
    progress: Progress = lambda stage, done, total: None
    warn: Callable[[str], None] = lambda sentence: None
    log: Callable[[str], None] | None = None
    """With `--debug`, it is given the text of each trial."""
    max_delay: float = MAX_DELAY
    """The seconds that the pauses of one run may add up to."""
    patience: float = math.inf
    """The seconds that the user expects to wait. A search with no lead ends sooner than the budget would end it."""
    lab: LabFolder | None = None
    """The command's, so that all its sessions start from one snapshot. Without it, a session makes its own."""


class Session:
    """Runs trials of one project's tests, each in a fresh copy of the working tree.

        with Session(project, Settings(), [test]) as session:
            failed = session.run(session.alone(test)).failed

    `tests` are those under study: their skips, xfails and retries are lifted, and the first decides the runner. If
    there are none, `file` decides it. `edits` put a patch in the copies.

    `within` and `under` give a view with another budget or other usual conditions. Views share everything else.
    """

    def __init__(
        self,
        project: Project,
        settings: Settings,
        tests: Sequence[str] = (),
        edits: Edits | None = None,
        runner: Runner | None = None,
        *,
        file: str = "",
    ) -> None:
        self._workspaces, self._edits = Workspaces(project, settings.lab or LabFolder(), settings.share), edits
        self.project, self.settings, self.outside = project, settings, self._workspaces.outside
        self.runner = runner or runner_for(self._workspaces, tests, file)
        self.tests = tuple(tests)
        self.runner.forks &= settings.fork
        self.budget = Budget.of(settings.budget)
        self.usual = self.runner.usual(settings.seed)
        self.dropped: dict[str, Run] = {}
        """Tests that hung or crashed, and are left out of later trials."""
        self._interrupts = self._workspaces.interrupts
        self._pace = Pace(settings.timeout, settings.budget)
        self._unstable: set[str] = set()
        self._tried: set[str] = set()
        self._failed_commands: dict[str, Result] = {}
        self._collections: dict[tuple[str, ...], Collection] = {}

    def __enter__(self) -> Session:
        with ExitStack() as stack:
            stack.enter_context(self._interrupts.caught())
            if not self.settings.lab:
                stack.enter_context(self._workspaces.lab)
            stack.callback(self._close)
            self._workspaces.open(self._edits, self.settings.warn)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _close(self) -> None:
        with self._interrupts.held():
            self.runner.close(self._pace.limits(Budget()))
            for sentence in self.outside.news(self.project.shown):
                self.settings.warn(sentence)
            self._workspaces.close()

    def within(self, budget: Budget) -> Session:
        view = copy.copy(self)
        view.budget = budget
        return view

    def renewed(self) -> Session:
        """A view with the whole budget again, for a command of several steps."""
        return self.within(Budget.of(self.settings.budget))

    def under(self, *conditions: Condition) -> Session:
        view = copy.copy(self)
        view.usual = self.usual.plus(*conditions)
        return view

    def scaled(self, runs: int) -> int:
        """How many runs to make: `runs` where they are cheap, and a third of that where each starts a process."""
        return runs if self.runner.can.run_cheaply else max(runs // 3, min(runs, 3))

    def possible(self, trials: Iterable[Trial]) -> list[Trial]:
        return [trial for trial in trials if not self.runner.why_not(trial)]

    def stop_forking(self) -> None:
        """From now on each trial collects for itself."""
        self.runner.forks = False

    def source(self, path: str) -> bytes:
        """A file as the trials' copies have it."""
        return self._workspaces.read(path)

    def stable(self, test: str) -> str:
        """An id that means the same in every process."""
        return function_of(test) if test in self._unstable else test

    def alone(self, *tests: str) -> Trial:
        """The trial of these tests and no others, under the usual conditions."""
        return Trial(tests, files_of(tests), conditions=self.usual)

    def prepare(self, paths: tuple[str, ...] | None = None) -> None:
        """Get ready, in the background, to collect these paths; or with None, for trials in new processes."""
        self.runner.prepare(paths, self.usual)

    def collection(self, paths: tuple[str, ...]) -> Collection:
        if paths not in self._collections:
            with self._interrupts.held(), self._blaming_the_lab(self._workspaces.confined):
                self._collections[paths] = self.runner.collect(paths, self.usual, self._pace.limits(self.budget))
        return self._collections[paths]

    def has_collected(self, paths: tuple[str, ...], tests: Sequence[str]) -> bool:
        found = self._collections.get(paths, Collection()).tests
        return all(meant_by(test, found) for test in tests)

    def require(self, test: str) -> list[str]:
        """The collected tests that an id stands for. Says why if there is none."""
        found, shown = self.within(Budget()).collection((file_of(test),)), self.project.shown(test)
        known = [*found.tests, *found.unselected]
        if tests := meant_by(test, known):
            if not self.runner.can.watch and tests[0] not in known:
                self._try(test)
            return tests
        if found.is_open:
            self._try(test)
            return [test]
        for error in found.errors.values():
            with self._blaming_the_lab(self._workspaces.confined):
                raise GateError(f"{shown} cannot be collected:\n{error}", "mend that first")
        for reason in found.skipped.values():
            raise skipped_here(shown, reason)
        from difflib import get_close_matches

        likely = [self.project.shown(each) for each in get_close_matches(test, known, 3, 0.8)]
        remedy = f"did you mean {some(likely)}?" if likely else f"{self.runner.name} finds no such test there"
        raise UnknownTest(f"unknown test {shown}", remedy)

    def _try(self, test: str) -> None:
        """Run a test that the runner cannot list, to learn that it exists. Raises UnknownTest if it does not."""
        if test not in self._tried:
            self.within(Budget()).run(self.alone(test))
            self._tried.add(test)

    def run(self, trial: Trial) -> Result:
        with self._interrupts.held():
            return self._run(trial, 0)

    def each(self, trials: Iterable[Trial]) -> Iterator[tuple[Trial, Result]]:
        """Run trials `jobs` at a time, for as long as the caller keeps asking."""
        pending = iter(trials)
        while batch := list(itertools.islice(pending, self.settings.jobs)):
            if len(batch) == 1:
                yield batch[0], self.run(batch[0])
                continue
            from concurrent.futures import ThreadPoolExecutor, wait

            with self._interrupts.held(), ThreadPoolExecutor(len(batch)) as pool:
                running = [pool.submit(self._run, trial, lane) for lane, trial in enumerate(batch)]
                while wait(running, 0.1).not_done:  # Windows delivers no Ctrl-C during a wait without end.
                    pass
            yield from zip(batch, (each.result() for each in running), strict=True)

    def commands(
        self, trial: Trial, culprits: Sequence[str], kept: Container[type[Condition]] = ()
    ) -> Iterator[list[Step]]:
        """Ways to spell a trial, the plainest first. They may leave out a default condition, unless its kind is `kept`.

        Seeds that came from a record are no defaults, and may be a part of the cause.
        """
        default = self.runner.usual(self.settings.seed)
        essential = Conditions(each for each in trial.conditions if each not in default or type(each) in kept)
        return self.runner.commands(trial, essential, culprits, self.collection)

    def prepare_command(self, trial: Trial, culprits: Sequence[str]) -> None:
        """Get ready, in the background, to run the plainest command for a trial."""
        if steps := next(self.commands(trial, culprits), None):
            self.runner.prepare_command(steps, trial.subjects)

    def command_fails(self, trial: Trial, culprits: Sequence[str]) -> bool:
        """Whether the plainest command for a trial fails at its first try."""
        steps = next(self.commands(trial, culprits), None)
        return bool(steps and self.run_command(steps, 1, trial).failed)

    def run_command(self, steps: Sequence[Step], tries: int, trial: Trial) -> Result:
        """Run a command as a user would. It confirms an answer, so it may run a little past the budget.

        One that has failed already is not run again.
        """
        if (key := repr((steps, trial.subjects))) in self._failed_commands:
            return self._failed_commands[key]
        limits, started = self._pace.limits(self.budget, trial), time.monotonic()
        try:
            with self._interrupts.held():
                extended = limits._replace(budget=Budget.of(max(self.budget.left, 2 * limits.test + 5)))
                result = self.runner.run_command(steps, tries, trial.subjects, extended)
        except OutOfTime:
            return Result()
        if result.failed and tries == 1:
            self._failed_commands[key] = result
        if self.settings.log:
            text = _described(trial, result, time.monotonic() - started)
            self.settings.log(f"{text}\n  as the command: {[list(step.argv) for step in steps]}")
        return result

    def observed(self, trial: Trial, result: Result) -> Observation | None:
        """The observation that a trial amounts to. None if the test did not run."""
        if result.failed is None:
            return None
        message = result.failure.message if result.failure else ""
        return Observation(result.failed, message, missed=self._missed(trial, result))

    def repeat(self, trials: Iterable[Trial], stage: str, total: int) -> Iterator[tuple[Trial, Result, Observation]]:
        """Like `each`, with each trial's observation. Raises GateError if the test is skipped, or cannot be run."""
        for done, (trial, result) in enumerate(self.each(trials), 1):
            self.settings.progress(stage, done, total)
            if seen := self.observed(trial, result):
                yield trial, result, seen
                continue
            shown = some([self.project.shown(test) for test in trial.subjects])
            if result.runs:
                raise skipped_here(shown, result.runs[0].message)
            raise GateError(f"{shown} could not be run", f"make {self.runner.name} run it here first")

    def require_steady(self, trials: Sequence[Trial], *, may_skip_some: bool = False) -> None:
        """Raises Unsteady unless the test passes in each trial.

        With `may_skip_some`, an id that stands for several tests needs only one that is not skipped.
        """
        for done, (trial, result) in enumerate(self.each(trials), 1):
            self.settings.progress("checking that it is stable", done, len(trials))
            if failure := result.failure:
                shown = self.project.shown(failure.test)
                raise Unsteady(f"{shown} failed on run {done} of {len(trials)}: {failure.message}")
            passed = [run.test for run in result.runs if run.outcome == "passed"] if may_skip_some else []
            excused = [wide for wide in trial.subjects if any(covers(wide, test) for test in passed)]
            for run in result.runs:
                if run.outcome == "skipped" and not is_covered(run.test, excused):
                    raise Unsteady(f"{self.project.shown(run.test)} is skipped or xfailed: {run.message}")
            if not self.observed(trial, result):
                raise Unsteady("did not run")

    def _missed(self, trial: Trial, result: Result) -> str:
        """How a trial fell short: a test that had to come first did not pass, or a condition was idle."""
        dropped = [self.dropped[test] for test in trial.before if test in self.dropped]
        fates = {run.test: run.message for run in dropped}
        for test, outcome in result.seen.unpassed.items():
            fates[test] = "is skipped here" if outcome == "skipped" else "fails here"
        for test, fate in fates.items():
            return f"{self.project.shown(test)} has to run first, and {fate}"
        return next(iter(result.seen.idle), "")

    def _run(self, trial: Trial, lane: int) -> Result:
        if why := self.runner.why_not(trial):
            raise CannotRun(why)
        if trial.mutant or self._workspaces.confined:
            trial = trial._replace(confined=True)
        while True:
            if self.budget.is_spent or self._interrupts.asked:
                raise OutOfTime
            if self.dropped:
                trial = trial._replace(before=tuple(test for test in trial.before if test not in self.dropped))
            started = time.monotonic()
            with self._blaming_the_lab(trial.confined and not trial.mutant):
                result = self.runner.run(trial, self.usual, lane, self._pace.limits(self.budget, trial))
            seconds = time.monotonic() - started
            self._pace.learn(trial, result, seconds)
            self._unstable.update(result.seen.unstable)
            if self.settings.log:
                self.settings.log(_described(trial, result, seconds))
            if failure := result.failure:
                said = "\n".join((failure.message, failure.detail, failure.output, result.output))
                self._workspaces.lab.require_room(said)
                refused = result.seen.refused
                # Python's own writes are seen. A test that starts no program only speaks of permissions.
                if trial.confined and (result.seen.spawned or not self.runner.can.watch):
                    refused |= self._refusals_in(said)
                if refused and not trial.mutant:
                    raise NeedsToWrite(self.project.shown(failure.test), sorted(refused))
                result = result._replace(seen=result.seen._replace(refused=refused))
            if result.seen.displaced:
                self.stop_forking()
            lost = [test for test in trial.before if result.lost_to and covers(test, result.lost_to.test)]
            # A test that waits for a stifled thread is not at fault.
            if result.lost_to is None or not lost or trial.stifle:
                return result
            self.dropped[lost[0]] = result.lost_to

    @contextmanager
    def _blaming_the_lab(self, is_confined: bool) -> Iterator[None]:
        """Replace a runner's error with its real cause, if the disk is full or the lab refused the runner's writes."""
        try:
            yield
        except GateError as error:
            self._workspaces.lab.require_room(str(error))
            if is_confined and (refused := self._refusals_in(str(error))):
                raise NeedsToWrite(self.runner.name, sorted(refused)) from None
            raise

    def _refusals_in(self, output: str) -> set[str]:
        return refusals_in(output, self.project.root / self.project.folder, self._workspaces.lab.path)


def skipped_here(test: str, reason: str) -> GateError:
    return GateError(f"{test} is deliberately skipped here: {reason}", "run this where the test can run")


def _described(trial: Trial, result: Result, seconds: float) -> str:
    """The text that `--debug` logs for a trial. It holds no environment variable but those that the lab sets."""
    blank = Trial((), ())
    how = {name: value for name, value in trial._asdict().items() if value != getattr(blank, name)}
    how |= {"conditions": trial.conditions.as_table(), "mutant": trial.mutant and trial.mutant[0]}
    lines = [f"trial, {seconds:.3f} s", *(f"  {name}: {value}" for name, value in how.items() if value)]
    for run in filter(None, (result.lost_to, *result.runs)):
        lines.append(f"  {run.outcome}: {run.test} {run.message}".rstrip())
        lines += [_quoted(text) for text in (run.detail, run.output) if text.strip()]
    return "\n".join([*lines, "  output:", _quoted(result.output)] if result.output.strip() else lines)


def _quoted(text: str) -> str:
    return textwrap.indent(text.strip("\n"), "    | ", lambda line: True)

"""The trial engine: it runs trials in copies of the working tree, by forking where that gives the same answer."""

from __future__ import annotations

import itertools
import math
import os
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from gate.errors import GateError
from gate.lab.processes import Interrupts
from gate.lab.project import Project, require_lab
from gate.lab.runners.pytest.process import Limits, OutOfTime, PytestProcess
from gate.lab.runners.pytest.runner import Station, Step
from gate.lab.trial import Collection, Pins, Result, Trial
from gate.lab.workspace.copy import Workspace, remove_tree
from gate.lab.workspace.layout import survey, with_edits
from gate.lab.workspace.outside import Outside
from gate.testid import covers, function_of
from gate.text import some

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

# Told the stage, the steps done in it, and how many there may be.
Progress = Callable[[str, int, "int | None"], None]


class Settings(NamedTuple):
    budget: float = math.inf
    timeout: float = 20
    """Seconds for one test."""
    jobs: int = 1
    seed: int = 1
    fork: bool = True
    share: tuple[Path, ...] = ()
    progress: Progress = lambda stage, done, total: None
    warn: Callable[[str], None] = lambda sentence: None


class Session:
    """Use it in a `with` block. `lift` are the tests whose freezes are lifted, and `edits` alter every copy."""

    def __init__(
        self,
        project: Project,
        settings: Settings,
        lift: Sequence[str] = (),
        edits: Mapping[str, tuple[str, bytes] | None] | None = None,
    ) -> None:
        require_lab()
        self.project, self.settings = project, settings
        given = os.environ.get("PYTHONHASHSEED", "")
        self.fixed_hash_seed = int(given) if given.isdecimal() else None
        """Where the environment sets one, real runs have no other."""
        seed = settings.seed % 2**32
        self.pins = Pins(seed if self.fixed_hash_seed is None else self.fixed_hash_seed, seed)
        self.outside = Outside()
        self._interrupts = Interrupts()
        self._unstable: set[str] = set()
        self._has_hung: set[tuple[str, ...]] = set()
        self.deadline = time.monotonic() + settings.budget
        self.dropped: dict[str, str] = {}
        """Tests that hung or crashed, and are left out of later trials."""
        self._lift, self._edits = tuple(lift), edits or {}
        self._stations: dict[object, Station] = {}
        self._numbers = itertools.count()
        self._slowest: dict[tuple[str, ...], float] = {}
        self._collections: dict[tuple[str, ...], Collection] = {}
        self._observed = 0.0
        self._pool: ThreadPoolExecutor | None = None

    def __enter__(self) -> Session:
        with ExitStack() as stack:
            stack.enter_context(self._interrupts.caught())
            self._home = Path(tempfile.mkdtemp(prefix="gate-")).resolve()
            stack.callback(self._close)
            self._layout = survey(self.project.root, self.settings.share, self._home)
            if self._edits:
                self._layout = with_edits(self._layout, self.project.root, self._edits, self._home / "edits")
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def _close(self) -> None:
        with self._interrupts.held():
            if self._pool:
                self._pool.shutdown()
            for station in self._stations.values():
                station.end_input()
            for station in self._stations.values():
                station.close(self._limits(()))
            for sentence in self.outside.news(self.project.shown):
                self.settings.warn(sentence)
            remove_tree(self._home)

    def renew_budget(self) -> None:
        """For a command of several steps, of which the first may use all that it is given."""
        self.deadline = time.monotonic() + self.settings.budget

    def stop_forking(self) -> None:
        """From now on each trial collects for itself."""
        self.settings = self.settings._replace(fork=False)

    def stable(self, test: str) -> str:
        """An id that means the same in every process."""
        return function_of(test) if test in self._unstable else test

    def alone(self, test: str, pins: Pins | None = None) -> Trial:
        return Trial((test,), (test.partition("::")[0],), pins=pins or self.pins)

    def prepare(self, collect: tuple[str, ...]) -> None:
        """Have pytest imported in the background. Two collections never overlap, as no two real runs would."""
        self._server(collect, 0).warm()

    def warm(self) -> None:
        """Get ready, in the background, for trials that need a new pytest."""
        self._station(0).warm()

    def collection(self, collect: tuple[str, ...]) -> Collection:
        if collect not in self._collections:
            with self._interrupts.held():
                self._collections[collect] = self._server(collect, 0).collection(collect, self._limits(()))
        return self._collections[collect]

    def require(self, test: str) -> list[str]:
        """The collected tests that an id stands for. Says why if there is none."""
        file, shown = test.partition("::")[0], self.project.shown(test)
        with self._interrupts.held():
            found = self._server((file,), 0).collection((file,), self._limits(())._replace(deadline=math.inf))
        self._collections[file,] = found
        known = [*found.tests, *found.unselected]
        if tests := [each for each in known if covers(test, each)]:
            return tests
        for error in found.errors.values():
            raise GateError(f"{shown} cannot be collected:\n{error}", "mend that first")
        for reason in found.skipped.values():
            raise skipped_here(shown, reason)
        from difflib import get_close_matches

        likely = [self.project.shown(each) for each in get_close_matches(test, known, 3, 0.8)]
        raise GateError(
            f"unknown test {shown}", f"did you mean {some(likely)}?" if likely else "pytest finds no such test there"
        )

    def run(self, trial: Trial) -> Result:
        with self._interrupts.held():
            return self._run(trial, 0)

    def _run(self, trial: Trial, lane: int) -> Result:
        while True:
            if time.monotonic() >= self.deadline or self._interrupts.asked:
                raise OutOfTime
            if self.dropped:
                trial = trial._replace(before=tuple(test for test in trial.before if test not in self.dropped))
            started = time.monotonic()
            result = self._attempt(trial, lane)
            self._unstable.update(result.seen.unstable)
            if result.seen.displaced:
                self.stop_forking()
            if result.failure and result.failure.outcome == "hang":
                self._has_hung.add(trial.subjects)
            if trial.observe:
                self._observed = time.monotonic() - started
            if result.failed is False:
                self._slowest[trial.subjects] = max(result.seconds, self._slowest.get(trial.subjects, 0))
            # A test that waits for a stifled thread is not at fault.
            lost = [test for test in trial.before if result.lost_to and covers(test, result.lost_to.test)]
            if result.lost_to is None or not lost or trial.stifle:
                return result
            self.dropped[lost[0]] = result.lost_to.message

    def each(self, trials: Iterable[Trial]) -> Iterator[tuple[Trial, Result]]:
        """Run trials `jobs` at a time, for as long as the caller keeps asking."""
        pending = iter(trials)
        while batch := list(itertools.islice(pending, self.settings.jobs)):
            if len(batch) == 1:
                yield batch[0], self.run(batch[0])
                continue
            from concurrent.futures import ThreadPoolExecutor, wait

            self._pool = self._pool or ThreadPoolExecutor(self.settings.jobs)
            with self._interrupts.held():
                running = [self._pool.submit(self._run, trial, lane) for lane, trial in enumerate(batch)]
                while wait(running, 0.1).not_done:
                    pass
            yield from zip(batch, (each.result() for each in running), strict=True)

    def command(self, steps: Sequence[Step], tries: int, subjects: tuple[str, ...]) -> Result:
        """An answer that was found must be confirmed, so this may run a little past the budget."""
        limits = self._limits(subjects)
        deadline = max(limits.deadline, time.monotonic() + 2 * limits.test + 5)
        try:
            with self._interrupts.held():
                return self._station(0).command(steps, tries, subjects, limits._replace(deadline=deadline))
        except OutOfTime:
            return Result()

    def _attempt(self, trial: Trial, lane: int) -> Result:
        expects_hang = bool(trial.mutant or trial.stifle or (trial.pins.clock and not trial.pins.ticking))
        limits = self._limits(trial.subjects, expects_hang, slowed=trial.cover or trial.observe)
        if trial.stifle:
            limits = limits._replace(test=min(limits.test, 2 + 5 * self._observed))
        needs_own = trial.fresh or trial.isolate or trial.cover or trial.pins.hash_seed != self.pins.hash_seed
        if self.settings.fork and not needs_own:
            station = self._server(trial.collect, lane)
            station.collection(trial.collect, limits)
            if station.forks:
                return station.fork(trial, limits)
        return self._station(lane).fresh(trial, limits)

    def _limits(self, subjects: tuple[str, ...], expects_hang: bool = False, *, slowed: bool = False) -> Limits:
        """It takes the user's whole timeout to show that a test hangs. After that, its usual time shows it sooner."""
        timeout = subject = self.settings.timeout
        if subjects in self._slowest and not slowed and (expects_hang or subjects in self._has_hung):
            subject = min(timeout, 5 + 20 * self._slowest[subjects])
        other = min(timeout, max(self.settings.budget / 4, 1))
        return Limits(6 * timeout + 30, other, subject, timeout, self.deadline)

    def _server(self, collect: tuple[str, ...], lane: int) -> Station:
        return self._station((collect, lane, self.pins.hash_seed))

    def _station(self, key: object) -> Station:
        if key not in self._stations:
            workspace = Workspace(self._home / str(next(self._numbers)), self.project.root, self._layout)
            self._stations[key] = Station(workspace, self._start, self._lift, self.pins, self.settings.fork)
        return self._stations[key]

    def _start(self, workspace: Workspace, env: Mapping[str, str], argv: Sequence[str]) -> PytestProcess:
        return PytestProcess(self.project, workspace, self.outside, self._interrupts, env, argv)


def skipped_here(test: str, reason: str) -> GateError:
    return GateError(f"{test} is deliberately skipped here: {reason}", "run this where the test can run")

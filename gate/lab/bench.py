"""The trial engine: it runs trials in copies of the working tree, by forking where that gives the same answer."""

from __future__ import annotations

import itertools
import math
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from gate.errors import GateError
from gate.lab.layout import survey, with_edits
from gate.lab.leftovers import Journal
from gate.lab.project import Project, require_lab
from gate.lab.sandbox import Sandbox, remove_tree
from gate.lab.station import Limits, Station
from gate.lab.trial import Collection, Pins, Result, Trial
from gate.lab.worker import OutOfTime
from gate.source.ids import covers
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


class Bench:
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
        self.pins = Pins(settings.seed % 2**32, settings.seed % 2**32)
        self.journal = Journal(project.root)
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

    def __enter__(self) -> Bench:
        self._home = Path(tempfile.mkdtemp(prefix="gate-")).resolve()
        main = threading.current_thread() is threading.main_thread()
        ending = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if main and hasattr(signal, name)]
        self._handlers = {each: signal.signal(each, lambda number, _: sys.exit(128 + number)) for each in ending}
        try:
            self._layout = survey(self.project.root, self.settings.share, self._home)
            if self._edits:
                self._layout = with_edits(self._layout, self.project.root, self._edits, self._home / "edits")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for number in (*self._handlers, signal.SIGINT) if self._handlers else ():  # A second one must not stop this.
            self._handlers.setdefault(number, signal.signal(number, signal.SIG_IGN))
        self.deadline = -math.inf
        try:
            self._close_stations()
            if self._pool:  # A trial on another thread may have been about to start a process.
                self._pool.shutdown(cancel_futures=True)
                self._close_stations()
            self.journal.close()
            remove_tree(self._home)
        finally:
            for number, handler in self._handlers.items():
                signal.signal(number, handler)

    def renew_budget(self) -> None:
        """For a command of several steps, of which the first may use all that it is given."""
        self.deadline = time.monotonic() + self.settings.budget

    def stop_forking(self) -> None:
        """From now on each trial collects for itself."""
        self.settings = self.settings._replace(fork=False)

    def _close_stations(self) -> None:
        for station in list(self._stations.values()):
            station.close()

    def alone(self, test: str, pins: Pins | None = None) -> Trial:
        return Trial((test,), (test.partition("::")[0],), pins=pins or self.pins)

    def prepare(self, collect: tuple[str, ...]) -> None:
        """Start collecting in the background."""
        self._server(collect, 0)

    def warm(self) -> None:
        """Get ready, in the background, for trials that need a new pytest."""
        self._station(0).warm()

    def collection(self, collect: tuple[str, ...]) -> Collection:
        if collect not in self._collections:
            self._collections[collect] = self._server(collect, 0).collection(self._limits(()))
        return self._collections[collect]

    def require(self, test: str) -> list[str]:
        """The collected tests that an id stands for. Says why if there is none."""
        file, shown = test.partition("::")[0], self.project.shown(test)
        found = self._server((file,), 0).collection(self._limits(())._replace(deadline=math.inf))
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
        try:
            return self._run(trial, 0)
        finally:
            self.journal.undo()

    def _run(self, trial: Trial, lane: int) -> Result:
        while True:
            if time.monotonic() >= self.deadline:
                raise OutOfTime
            if self.dropped:
                trial = trial._replace(before=tuple(test for test in trial.before if test not in self.dropped))
            started = time.monotonic()
            result = self._attempt(trial, lane)
            if trial.observe:
                self._observed = time.monotonic() - started
            if result.failed is False:
                self._slowest[trial.subjects] = max(result.seconds, self._slowest.get(trial.subjects, 0))
            # A test that waits for a stifled thread is not at fault.
            if result.lost_to is None or result.lost_to.test not in trial.before or trial.stifle:
                return result
            self.dropped[result.lost_to.test] = result.lost_to.message

    def each(self, trials: Iterable[Trial]) -> Iterator[tuple[Trial, Result]]:
        """Run trials `jobs` at a time, for as long as the caller keeps asking."""
        pending = iter(trials)
        while batch := list(itertools.islice(pending, self.settings.jobs)):
            if len(batch) == 1:
                yield batch[0], self.run(batch[0])
                continue
            from concurrent.futures import ThreadPoolExecutor, wait

            self._pool = self._pool or ThreadPoolExecutor(self.settings.jobs)
            running = [self._pool.submit(self._run, trial, lane) for lane, trial in enumerate(batch)]
            wait(running)
            self.journal.undo()
            yield from zip(batch, (each.result() for each in running), strict=True)

    def anticipate(self, command: str, subjects: tuple[str, ...]) -> None:
        self._station(0).anticipate(command, subjects)

    def shell(self, command: str, subjects: tuple[str, ...]) -> Result:
        """An answer that was found must be confirmed, so this may run a little past the budget."""
        limits = self._limits(subjects)
        deadline = max(limits.deadline, time.monotonic() + 2 * limits.test + 5)
        try:
            return self._station(0).shell(command, subjects, limits._replace(deadline=deadline))
        except OutOfTime:
            return Result()
        finally:
            self.journal.undo()

    def _attempt(self, trial: Trial, lane: int) -> Result:
        limits = self._limits(trial.subjects, trial.cover or trial.observe)
        if trial.stifle:
            limits = limits._replace(test=min(limits.test, 2 + 5 * self._observed))
        needs_own = trial.fresh or trial.isolate or trial.cover or trial.pins.hash_seed != self.pins.hash_seed
        if self.settings.fork and not needs_own:
            station = self._server(trial.collect, lane)
            station.collection(limits)
            if station.forks:
                return station.fork(trial, limits)
        return self._station(lane).fresh(trial, limits)

    def _limits(self, subjects: tuple[str, ...], slowed: bool = False) -> Limits:
        test = min(self.settings.timeout, max(self.settings.budget / 4, 1))
        # Once a test has been seen to pass, a hang shows sooner.
        subject = min(test, 5 + 20 * self._slowest[subjects]) if subjects in self._slowest and not slowed else test
        return Limits(6 * self.settings.timeout + 30, test, subject, self.deadline)

    def _server(self, collect: tuple[str, ...], lane: int) -> Station:
        station = self._station((collect, lane, self.pins.hash_seed))
        if not station.serving:
            station.serve(collect, self.pins)
        return station

    def _station(self, key: object) -> Station:
        if key not in self._stations:
            sandbox = Sandbox(self._home / str(next(self._numbers)), self.project.root, self._layout)
            spawning = self.pins if self.settings.fork else None
            self._stations[key] = Station(self.project, sandbox, self.journal, self._lift, spawning)
        return self._stations[key]


def skipped_here(test: str, reason: str) -> GateError:
    return GateError(f"{test} is deliberately skipped here: {reason}", "run this where the test can run")

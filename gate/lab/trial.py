"""One run of some tests in one process, and what came of it."""

from __future__ import annotations

import random
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from gate.evidence.failure import Failure, Place
from gate.lab.conditions.condition import Condition, Conditions
from gate.lab.conditions.delay import Pause
from gate.lab.conditions.startup import Shuffle
from gate.testid import file_of, is_under, parse_id

Ids = tuple[str, ...]


class Trial(NamedTuple):
    """An order to a runner: collect the paths in `collect`, run the tests in `before`, and then the `subjects`.

    `Trial(("a.py::test_x",), ("a.py", "b.py"), before=("b.py::test_y",))` asks whether `test_y` breaks `test_x`. Only
    the subjects' outcomes count, and a subject may be a whole function, class or file. An empty `collect` means all.
    """

    subjects: tuple[str, ...]
    collect: tuple[str, ...]
    before: tuple[str, ...] = ()
    conditions: Conditions = Conditions()
    times: int = 1
    """How often the subjects run in that one process."""
    fresh: bool = False
    """It collects for itself, in a new process, and is no fork of an earlier collection."""
    isolate: bool = False
    """`before` runs in a process of its own: a fork, unless the trial is `fresh`."""
    observe: bool = False
    """Report what `before` changes, and stop there. With no `before`, report what the subjects depend on."""
    put_back: tuple[str, ...] = ()
    """The names of the changes that are undone once `before` has run."""
    stifle: tuple[int, ...] = ()
    """The threads that do nothing, by the order in which `before` starts them."""
    cover: bool = False
    """Report the lines that each test executes."""
    mutant: tuple[str, str] | None = None
    """A file, and the source that takes its place."""
    confined: bool = False
    """It may write only to its copy. A session sees to that for a mutant, a lifted skip and a patch."""
    halt: bool = False
    """The threads that `before` leaves are stopped where they are."""
    within: float | None = None
    """No test of `before` starts after so many seconds."""
    among: tuple[str, ...] = ()
    """These run in the subjects' process too, before or after them as the runner likes."""
    together: bool = False
    """So do all the tests under `collect` that can share that process."""

    def anew(self) -> Trial:
        """The same trial in a new process. With no `before`, that collects only the subjects' files."""
        return self._replace(fresh=True, collect=self.collect if self.before else files_of(self.subjects))

    def under(self, *conditions: Condition | None) -> Trial:
        return self._replace(conditions=self.conditions.plus(*conditions))

    def shuffles(self, count: int, seed: int) -> list[Trial]:
        """The same trial under each of `count` seeds of the runner's own shuffle."""
        return [self.under(Shuffle(each)) for each in random.Random(seed).sample(range(1, 100_000), min(count, 10_000))]

    def after(self, culprits: tuple[str, ...]) -> Trial:
        """The same trial, after these tests. A culprit that is a whole file is only collected."""
        files = sorted({file_of(each) for each in (*culprits, *self.subjects)})
        return self._replace(collect=tuple(files), before=tuple(each for each in culprits if parse_id(each).names))


def files_of(tests: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(file_of, tests)))


def with_own_file(scope: Ids, *tests: str) -> Ids:
    """The scope, with the tests' own files added if it lacks them: a test has to be collected with the others."""
    lacking = [file for file in files_of(tests) if scope and not any(is_under(file, path) for path in scope)]
    return (*scope, *lacking)


class Run(NamedTuple):
    """How one test ended in a trial: `outcome` is passed, skipped, or one of FAILURES.

    An `assertion` is a check of the test's own that failed. An `assert` in the code under test gives an `error`.
    """

    test: str
    outcome: str
    message: str = ""
    detail: str = ""
    output: str = ""
    identity: Failure = Failure()


FAILURES = ("assertion", "error", "crash", "hang")


class Visit(NamedTuple):
    """The first time that a thread came to a place where it could be paused. The test's own thread is number 0."""

    pause: Pause
    thread: int
    visits: int
    """How often any thread came there in all."""


class ResourceUse(NamedTuple):
    """A test's use of a port or a path."""

    alters: bool
    uses: int
    place: Place


class Opened(NamedTuple):
    """A file of the project that was opened for reading. `test` is empty if a module was being imported."""

    test: str
    path: str
    callers: tuple[Place, ...]
    """The project's lines that led to it."""


class Change(NamedTuple):
    """One piece of shared state that a test changed. It reads as `shop.Till.rate goes from 1 to 5`.

    That one is an `attribute` with the module `shop`, the path `.Till` and the key `rate`. The other kinds are a
    container's `contents`, a function's `cache`, an environment `variable`, a wide `fixture`, a `file`, and a `setting`
    such as the working folder, whose path is its getter and whose key is its setter.
    """

    kind: str
    name: str
    how: str
    module: str = ""
    path: str = ""
    key: str = ""
    was: str = ""
    """The name of its type before the change. It is empty if there was no such thing."""
    file: str = ""
    """The project's file that holds the module or the fixture."""

    def __str__(self) -> str:
        return f"{self.name} {self.how}"


class Seen(NamedTuple):
    """What was noticed during a trial, beside the outcomes."""

    clocks: tuple[str, ...] = ()
    """What the tests used that has a clock of its own, such as "SQLite"."""
    spawned: bool = True
    """It may have started a process. A trial that dies cannot say."""
    displaced: bool = False
    """The tests moved or removed something outside their copy, and had not put it back by the end."""
    refused: frozenset[str] = frozenset()
    """The real folders that a confined trial tried to write to."""
    unstable: tuple[str, ...] = ()
    """Ids whose parameter is new in each process, such as a UUID. The whole function was run for each."""
    unpassed: Mapping[str, str] = {}
    """The outcome of each test of `before` that was skipped or failed, and so may not have done its harm."""
    idle: tuple[str, ...] = ()
    """For each condition that took no effect, and for a retry that could not be lifted, why."""
    earlier: tuple[str, ...] = ()
    """Where the runner chose the order: the other tests that ran before the subjects."""
    beside: tuple[str, ...] = ()
    """Those, and the ones that ran later."""
    places: tuple[Place, ...] = ()
    """Where a condition made a difference."""
    claims: Mapping[str, Mapping[str, ResourceUse]] = {}
    """By test, and then by port or path."""

    # With `observe`:
    changes: tuple[Change, ...] = ()
    """What the tests of `before` changed."""
    threads: Mapping[int, str] = {}
    """The names of the threads that `before` left running, by the order in which it started them."""
    uses: Mapping[str, tuple[Place, ...]] = {}
    """By kind: clock, zone, timer, file times, listing, locale, random, task, socket; and such as "clock at import"."""
    waits: Mapping[Place, tuple[float, bool]] = {}
    """For how many seconds, and whether it sleeps for all of them. If not, it is a timeout."""
    visits: tuple[Visit, ...] = ()
    read: frozenset[str] = frozenset()
    """The paths that it looked at. A folder that it listed ends in a separator."""

    # With `cover`:
    lines: Mapping[str, Mapping[str, set[int]]] = {}
    """The lines that were executed, by test and then by file."""
    loaded: tuple[str, ...] = ()
    """The files that ran at all, if only by being imported."""
    opened: tuple[Opened, ...] = ()

    @property
    def reaches_out(self) -> bool:
        """Whether the observed tests changed a file, or used a port or another program."""
        alters = any(use.alters for claims in self.claims.values() for use in claims.values())
        return alters or bool(self.clocks) or any(change.kind == "file" for change in self.changes)

    @property
    def is_concurrent(self) -> bool:
        """Whether a watched test used a thread, a task, a process or a connection."""
        others = any(visit.thread or visit.pause.kind in ("thread", "process") for visit in self.visits)
        return others or "task" in self.uses or "socket" in self.uses


class Result(NamedTuple):
    """What came of a trial. `runs` are the subjects' alone."""

    runs: tuple[Run, ...] = ()
    lost_to: Run | None = None
    """The earlier test that hung or crashed, so that no subject ran."""
    seconds: float = 0
    seen: Seen = Seen()
    output: str = ""
    """What the runner's process printed."""

    @property
    def failure(self) -> Run | None:
        return next((run for run in self.runs if run.outcome in FAILURES), None)

    @property
    def failed(self) -> bool | None:
        """None if the trial says nothing about its subjects."""
        return True if self.failure else False if any(run.outcome == "passed" for run in self.runs) else None


class Collection(NamedTuple):
    """The tests that a runner found under some paths. `errors` and `skipped` say, by file, why it found none there."""

    tests: tuple[str, ...] = ()
    unselected: tuple[str, ...] = ()
    errors: Mapping[str, str] = {}
    skipped: Mapping[str, str] = {}
    flags: tuple[str, ...] = ()
    """What keeps a plain pytest from reordering, retrying or muting the tests."""
    lifted: bool = False
    """A test under study has a skip, an xfail or a retry, which its trials ignore."""
    unskipped: bool = False
    """A test would not have run but for what was lifted."""
    marked_elsewhere: tuple[str, ...] = ()
    """The tests under study whose skip or xfail has a condition that is false here."""
    forks: bool = False
    files: tuple[str, ...] = ()
    reorders: bool = False
    """A plain pytest would take its order from the cache of earlier runs."""
    libraries: tuple[str, ...] = ()
    """Modules that every pytest of this project imports as it starts, and that a later one may import beforehand."""
    is_open: bool = False
    """The runner cannot list tests, so only a run tells whether one exists."""

"""What the lab asks of a test runner. The search, the statistics and the loans know nothing else about one.

To add a runner, write a package with a `Preset`, which spells the runner's command and reads its report, and a
`Family`, which goes in the catalog. `OneShot` makes a `Runner` of any preset. Only pytest has a `Runner` of its own.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from gate.errors import GateError
from gate.lab.budget import Limits
from gate.lab.conditions.clock import Zone
from gate.lab.conditions.condition import Condition, Conditions
from gate.lab.conditions.startup import Load, Locale, Repeats
from gate.lab.project import Project
from gate.lab.shell import Step
from gate.lab.trial import Collection, Result, Run, Trial
from gate.languages.catalog import Language
from gate.testid import covers, is_pytests, parse_id

if TYPE_CHECKING:
    from gate.languages.model import Mark, Outline

TRIPPED = b"'gate check --wake is making sure that this file is loaded'"
Collections = Callable[[tuple[str, ...]], Collection]
JOINT = re.compile("::| [>\u203a] ")
"""What runners put between the titles of a test and of the blocks around it."""


class CannotRun(GateError):
    """This runner, or this machine, cannot run such a trial. The cell that wanted it is untested."""


class UnknownTest(GateError):
    """The runner has no test of that name, or did not come to run it."""


class Abilities(NamedTuple):
    """What a runner can do. Ask this, as `session.runner.can.watch`, and never which runner it is."""

    vary: Callable[[type[Condition]], bool]
    """Whether it can run a trial under this kind of condition."""
    watch: bool = False
    """The lab's code runs in the tests' process: it picks their order, and sees their state, threads and writes."""
    run_cheaply: bool = False
    """A trial is a fork. If not, each starts a process, and the lab makes do with fewer."""
    trace: bool = False
    """It tells which lines a test executes, and runs mutants of them."""
    repeat: bool = False
    """One process can run a test several times."""
    mix: bool = False
    """It runs a test `among` or `together` with others, in an order of its own choosing."""


def varying(*kinds: type[Condition]) -> Callable[[type[Condition]], bool]:
    """A preset's `vary`: these kinds, and those that `OneShot` can put any program under."""
    return lambda kind: issubclass(kind, (Load, Zone, Locale, *kinds))


class Runner(Protocol):
    """Runs the trials of one session.

    `usual` are the conditions that most of them share, so that a runner can keep a process ready under those.
    """

    name: str
    can: Abilities
    forks: bool
    """Whether trials share one collection. The lab turns it off where that changes their outcome."""

    def usual(self, seed: int) -> Conditions:
        """What every trial holds still, such as Python's two seeds."""
        return Conditions()

    def prepare(self, paths: tuple[str, ...] | None, usual: Conditions) -> None:
        """Get ready, in the background, to collect these paths; or with None, for trials in new processes."""
        return

    def collect(self, paths: tuple[str, ...], usual: Conditions, limits: Limits) -> Collection:
        """The tests under these paths, or all of them."""

    def why_not(self, trial: Trial) -> str | None:
        """Why it cannot run this trial. None if it can."""
        if (trial.cover or trial.mutant) and not self.can.trace:
            return f"{self.name} gives no coverage"
        if (trial.together or trial.among) and not self.can.mix:
            return f"{self.name} runs one test at a time"
        if (trial.observe or trial.halt or trial.stifle or trial.put_back) and not self.can.watch:
            return f"the gate cannot look inside {self.name}"
        if (trial.times > 1 or trial.conditions.get(Repeats)) and not self.can.repeat:
            return f"{self.name} cannot run a test twice in one process"
        for each in trial.conditions:
            if not self.can.vary(type(each)):
                return f"{self.name} has no setting for `{next(iter(each.as_table()))}`"
        return None

    def run(self, trial: Trial, usual: Conditions, lane: int, limits: Limits) -> Result:
        """Trials in different lanes may run at the same time."""

    def commands(
        self, trial: Trial, essential: Conditions, culprits: Sequence[str], collections: Collections
    ) -> Iterator[list[Step]]:
        """Ways to spell the trial, the plainest first. Of its conditions, only the `essential` have to be kept."""

    def prepare_command(self, steps: Sequence[Step], subjects: Sequence[str]) -> None:
        """Get ready, in the background, to run this command."""
        return

    def run_command(self, steps: Sequence[Step], tries: int, subjects: Sequence[str], limits: Limits) -> Result:
        """Run a command as a user would, up to `tries` times, until a subject fails."""

    def close(self, limits: Limits) -> None:
        """End every process that it started."""


def meant_by(typed: str, collected: Sequence[str]) -> list[str]:
    """The collected tests that an id stands for. A subtest that only a run can show stands for itself.

    An id has several spellings, since runners join titles with a space, an arrow, `::` or a slash.
    """
    if typed in collected:
        return [typed]
    if (inside := [test for test in collected if covers(typed, test)]) or is_pytests(typed):
        return inside
    file, _, title = typed.partition("::")
    subtest = f"{file}::" + re.sub(r"\s", "_", title.replace("::", "/"))
    if any(subtest.startswith(f"{test}/") and covers(test, subtest) for test in collected):
        return [subtest]
    chains = {test: JOINT.split(test.partition("::")[2]) for test in collected if test.startswith(f"{file}::")}
    wanted = _flat(JOINT.split(title))

    def having(part: slice) -> list[str]:
        return [test for test, chain in chains.items() if _flat(chain[part]) == wanted]

    # The whole chain, or its outer blocks; or else its end, which is all that some reports give.
    depths = range(1, max(map(len, chains.values()), default=0) + 1)
    found = {test for depth in depths for test in having(slice(depth))}
    found = found or {test for depth in depths for test in having(slice(depth, None))}
    return [test for test in chains if test in found]


def literal(text: str) -> str:
    """A regex for this very text. `re.escape` would also escape spaces, which other languages' regexes may refuse."""
    return re.sub(r"[\\^$.*+?()[\]{}|]", r"\\\g<0>", text)


def _flat(titles: Sequence[str]) -> str:
    return " ".join(" ".join(titles).split())


class ProcessJob(NamedTuple):
    """What one process of a runner has to do: run these tests, or subtests, so many times under these conditions.

    The tests only filter. Their order is the runner's own, unless a `Shuffle` is among the conditions.
    """

    tests: tuple[str, ...]
    conditions: Conditions = Conditions()
    times: int = 1


class Ended(NamedTuple):
    """How a program ended. Paths into the copy are left as they were printed."""

    code: int
    stdout: str
    stderr: str

    @property
    def complaint(self) -> str:
        """The end of what it printed, for an error message."""
        return (self.stderr.strip() or self.stdout.strip())[-4000:]


class Site(NamedTuple):
    """Where a preset works. `tree` is a copy of the project, and programs start in `tree / folder`.

    Ids and paths are relative to `tree`. `scratch` is for reports, and is emptied before each run. `cache` lasts for
    the session.
    """

    tree: Path
    folder: str
    scratch: Path
    cache: Path
    run: Callable[[Step], Ended]
    """Runs a program within the session's limits."""
    edits: int = 0
    """A number that differs with the files that were replaced in the copy, as by a mutant."""


class Preset(Protocol):
    """All that is special about a runner that starts a process for each trial: its command, report and coverage.

    It is built from the `Project`, and raises GateError with the install line if its program is missing.
    """

    name: str
    can: Abilities

    @property
    def caches(self) -> tuple[str, ...]:
        """The folders outside the copy that the runner itself has to write to."""
        return ()

    def group(self, file: str) -> str:
        """What shares a process with a test file: the file itself, or its package."""
        return file

    def collect(self, site: Site, paths: tuple[str, ...]) -> Collection:
        """The `tests` and `files` under these files and folders, or all, in the order in which they would run.

        An id is `cart.test.ts::cart > adds`. Subtests that only a run shows are left out.
        A file that does not load or compile is among the `errors`.
        """

    def lifted(self, path: str, content: bytes, tests: Sequence[str]) -> str | None:
        """A file without the skips, xfails and retries of these tests of it, line for line. None if they have none."""

    def command(self, job: ProcessJob) -> Step:
        """As a user would type it in the project's folder, with no retries and no cached results."""

    def watched(self, site: Site, step: Step, *, cover: bool) -> Step:
        """A `command`, with what makes it report to `outcomes` and, with `cover`, to `lines`."""

    def warm(self, step: Step) -> tuple[Step, Sequence[str]] | None:
        """A program that can do one `watched` step after another, and the arguments that ask it for this one.

        It reads them as a line of JSON, and then writes the exit code to the file that `GATE_LAB_DONE` names. The tests
        must get a new process or thread each time, and see the files as they are then.
        """
        return None

    def outcomes(self, site: Site, ended: Ended) -> list[Run]:
        """A run for each test and subtest each time, in the order in which they ran. Those filtered out may be missing.

        A failed check is an `assertion`, an exception an `error`, and what ends the process a `crash`. If the code does
        not load or compile, there are no runs. Raises CannotRun if the conditions cannot be had.
        """

    def require_coverage(self) -> None:
        """Raises GateError with the install line if coverage takes a package that is missing."""
        return

    def lines(self, site: Site) -> Mapping[str, set[int]]:
        """The lines that the last run executed, by file. A file that was only loaded has none."""
        return {}


class Harness(NamedTuple):
    """The files that decide how a test runs, as opposed to the code that it tests. The patterns are regexes.

    `gate check --wake` takes these from the target branch, so that a change cannot choose how it is judged.
    """

    settings: str
    """The names of the files that the runner reads unasked."""
    folders: tuple[str, ...] = ()
    """The names of the folders that only tests use, such as `__mocks__`."""
    helper: bytes | None = None
    """What gives away a source file that belongs to the tests, such as an import of the runner."""
    loads: Callable[[str, str], Iterable[str]] = lambda path, text: ()
    """Given a file of settings, the set-up files that it may name, from its own folder."""


class Family(NamedTuple):
    """The runners of one language, as far as they are known before any is started."""

    names: tuple[str, ...]
    language: Language | None
    harness: Harness
    start: Callable[[Path, Path], Path | None] = lambda file, top: None
    """Given a test file and the topmost folder, where the runner starts, if not at the language's manifest."""
    preset: Callable[[Project, str], Preset | None] = lambda project, file: None
    """The preset for a test file. None if it has another runner."""
    hook: Callable[[Path, Step], dict[str, str]] = lambda folder, command: {}
    """Given the folder and the command of `gate run`, the variables that bring a muting hook into these runners."""
    tripwire: Callable[[bytes], bytes] = lambda content: b"throw new Error(%s);\n" % TRIPPED
    """Given a source file, one that fails whatever loads or compiles it."""


def silencing_marks(language: Language, path: str, outline: Outline, tests: Sequence[str]) -> list[Mark]:
    """The marks that a preset has to lift from these tests of a file. An id may stand for the whole file."""
    marks: list[Mark] = []
    for _, names, params in map(parse_id, tests):
        found = [language.parser.find(path, outline, names, params, None)] if names else outline.tests.values()
        marks += [mark for each in found for mark in each.marks if mark.silences]
    return marks

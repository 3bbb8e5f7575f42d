"""The project's own code that tests execute, and the constants and data files that this code reads.

A `survey` of the other tests shows which of it only the flaky test checks, and who might stand in for that test.
"""

from __future__ import annotations

import random
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from gate.errors import GateError
from gate.evidence.failure import Place
from gate.lab.budget import Budget, by_turns
from gate.lab.causes import reseeded
from gate.lab.runners.runner import CannotRun
from gate.lab.session import Session, skipped_here
from gate.lab.trial import Opened, Result, Run, Trial
from gate.languages.catalog import is_compiled
from gate.languages.constants import constants_read
from gate.languages.mutants import by_definition, can_trace
from gate.selection.suite import is_test_file
from gate.testid import covers, file_of, function_of, is_covered, is_pytests
from gate.text import count

Lines = dict[str, set[int]]
_OTHERS = {"site-packages", "node_modules", "vendor", "_vendor", "vendored", "third_party"}
_TRIES = 3
_AT_A_TIME = 8
"""Tests of one file run together, since they share the fixtures that take longest."""


class Executed(NamedTuple):
    """What one test executes."""

    lines: Lines
    loaded: frozenset[str]
    """The project's files that ran at all. None of them is behind a link to the user's own tree."""
    failure: Run | None
    """Set if the test failed each time, and so may have stopped early."""
    opened: tuple[Opened, ...] = ()
    """The data files that the project's code read, in the test or on import."""


def lines_by_test(result: Result) -> dict[str, Lines]:
    return {
        test: {path: set(lines) for path, lines in files.items() if _is_code(path) and not covers(path, test)}
        for test, files in result.seen.lines.items()
    }


def data_read(result: Result) -> list[Opened]:
    """The files that the project's code read. Fixtures are left out, and so is what a test reads for itself."""
    return [each for each in result.seen.opened if _is_own(each.path) and any(_is_code(at.path) for at in each.callers)]


def merged(parts: Iterable[Lines]) -> Lines:
    whole: Lines = {}
    for part in parts:
        for path, lines in part.items():
            whole.setdefault(path, set()).update(lines)
    return dict(sorted(whole.items()))


def executed_by(session: Session, trial: Trial) -> Executed:
    """Runs a test under coverage. A run that fails may stop early, so others follow it under other seeds."""
    if why := session.runner.why_not(trial._replace(cover=True)):
        raise CannotRun(why, "name the guards and the substitute by hand, with `gate add --guard --substitute`")
    for test in () if session.has_collected(trial.collect, trial.subjects) else trial.subjects:
        session.require(test)
    session.settings.progress("tracing", 0, None)
    parts: list[Lines] = []
    loaded: set[str] = set()
    opened: list[Opened] = []
    for attempt in range(_TRIES):
        result = session.run(reseeded(trial, attempt, hashing=attempt == _TRIES - 1)._replace(cover=True))
        if result.failed is None and result.runs:
            raise skipped_here(session.project.shown(result.runs[0].test), result.runs[0].message)
        by_test = lines_by_test(result)
        parts += [lines for test, lines in by_test.items() if is_covered(test, trial.subjects)]
        loaded.update(filter(_is_code, result.seen.loaded))
        opened += [each for each in data_read(result) if not each.test or is_covered(each.test, trial.subjects)]
        if not result.failure or result.failure.outcome == "hang":
            break
    return Executed(merged(parts), frozenset(loaded), result.failure, tuple(opened))


def read_by(
    session: Session, definitions: Mapping[str, Sequence[str]], own: Executed, files: Sequence[str]
) -> dict[str, list[str]]:
    """The definitions, the constants that they read from other files, and as `*` the data that constants come from."""
    # The coverage of a compiled language does not list a file that has only constants.
    code = [path for path in files if path in own.loaded or (is_compiled(path) and _is_code(path))]
    inputs = constants_read(definitions, code, session.source)
    found = {path: list(names) for path, names in definitions.items()}
    for path, name in inputs:
        if name not in found.setdefault(path, []):
            found[path].append(name)
    loading = {Place(path, line) for (path, _), each in inputs.items() for line in each.loading}
    data = [each.path for each in own.opened if not each.test and not loading.isdisjoint(each.callers)]
    return found | {path: ["*"] for path in data}


def definitions_in(session: Session, lines: Lines) -> dict[str, list[str]]:
    names = {path: list(lines_of_definitions(session, path, lines[path])) for path in lines}
    return {path: found for path, found in names.items() if found}


def lines_of_definitions(session: Session, path: str, lines: set[int]) -> dict[str, set[int]]:
    """The executed lines by definition. There are none for a file that the test wrote for itself."""
    content = session.source(path)
    return by_definition(path, content, lines) if content else {}


def nothing_executed(test: str, found: Executed) -> GateError:
    why = f"; it failed with {found.failure.message}" if found.failure else ""
    remedy = "if it imports a built copy, point the runner at the sources"
    if is_pytests(test):
        remedy = "if it imports an installed copy, install the project with `pip install -e .`"
    return GateError(f"{test} executed none of the project's own code{why}", f"{remedy}; else name the guards by hand")


def _is_code(path: str) -> bool:
    return can_trace(path) and _is_own(path)


def _is_own(path: str) -> bool:
    return not is_test_file(path) and _OTHERS.isdisjoint(path.split("/"))


class Survey(NamedTuple):
    """What the other tests execute. `reach` has the lines of each verifying test that ran, of a `total` in the scope.

    A function's parameters count as one test, except those of the flaky function.
    """

    reach: dict[str, Lines]
    total: int
    readers: Mapping[str, int] = {}
    """For each data file, how many of those functions read it."""


def survey(
    session: Session, test: str, scope: tuple[str, ...], is_verifying: Callable[[str], bool], seconds: float
) -> Survey:
    """One run under coverage. No test starts after so many `seconds`, so a slow suite is only sampled."""

    def unit(each: str) -> str:
        return each if covers(function_of(each), test) else function_of(each)

    own = session.require(test)

    def is_own(each: str) -> bool:
        return covers(test, each) or any(covers(each, it) for it in own)

    session.settings.progress("tracing the suite", 0, None)
    cases: dict[str, list[str]] = defaultdict(list)
    declared = session.collection(scope).tests
    for each in declared:
        if not is_own(each):
            cases[unit(each)].append(each)
    at = next((at for at, each in enumerate(declared) if is_own(each)), 0)
    place = {each: abs(number - at) for number, each in enumerate(declared)}
    units = sample_order(sorted(cases, key=lambda each: place[cases[each][0]]), file_of(test), session.settings.seed)
    # Each function has one case run before any has two.
    order = tuple(by_turns(cases[each] for each in units))
    parts: dict[str, list[Lines]] = defaultdict(list)
    reads: set[tuple[str, str]] = set()
    missed: set[str] = set()
    if order:
        allowed = Budget.of(seconds)
        result = session.run(Trial((), scope, order, session.usual, cover=True, within=seconds))
        for each, lines in lines_by_test(result).items():
            parts[unit(each)].append(lines)
        if allowed.is_spent or result.lost_to:  # A test that is skipped has no lines either, but it had its turn.
            missed = cases.keys() - parts.keys() - set(map(unit, result.seen.unpassed))
        reads = {(unit(each.test), each.path) for each in data_read(result) if each.test}
    reach = {each: merged(lines) for each, lines in parts.items() if is_verifying(each)}
    by_function = {(function_of(each), path) for each, path in reads if each in reach}
    return Survey(reach, len(reach) + len(missed), Counter(path for _, path in by_function))


def sample_order(nearest_first: Sequence[str], file: str, seed: int) -> list[str]:
    """By turns: the test's nearest neighbours, and some tests of a file picked at random."""
    by_file: dict[str, list[str]] = defaultdict(list)
    for each in nearest_first:
        by_file[file_of(each)].append(each)
    near, others = _batches(by_file.pop(file, [])), [_batches(tests) for tests in by_file.values()]
    random.Random(seed).shuffle(others)
    return [each for batch in by_turns([near, by_turns(others)]) for each in batch]


def _batches(tests: list[str]) -> list[list[str]]:
    return [tests[at : at + _AT_A_TIME] for at in range(0, len(tests), _AT_A_TIME)]


class Subject(NamedTuple):
    """Tells which definitions a test seems to be about, from the name of its `file` and the `words` of its code."""

    file: str
    words: Collection[str]

    def signs(self, path: str, definition: str) -> int:
        """One if the test names the definition, and one if the files go together, as `test_tls.py` and `tls.py` do."""
        stem = re.escape(PurePosixPath(path).stem.strip("_"))
        is_its_file = re.search(rf"(^|[_.]){stem}([_.]|$)", PurePosixPath(self.file).stem)
        return bool(is_its_file) + (definition.rpartition(".")[2] in self.words)


_FEWEST_MANY = 3
_SHARE_OF_MANY = 0.2
_TOO_MANY_GUARDS = 15


class Shared(NamedTuple):
    """A definition that needs no guard: so many other `tests` execute each line of it that the flaky test does.

    A data file that so many tests read is one too, and has no `name`.
    """

    path: str
    name: str
    tests: int

    @property
    def reason(self) -> str:
        return f"it is also {'executed' if self.name else 'read'} by {count(self.tests, 'other test')}"


def split(
    session: Session, subject: Subject, own: Lines, data: Sequence[str], others: Survey
) -> tuple[dict[str, list[str]], list[Shared]]:
    """Splits the definitions that a test executes into those to guard, of which there is always one, and the shared.

    Where that leaves too many guards, fewer other tests are enough to leave out code that the test is not about.
    What no other test executes is never left out. The `data` files that it reads are split likewise.
    """
    by_function: dict[str, set[tuple[str, int]]] = defaultdict(set)
    for other, lines in others.reach.items():
        by_function[function_of(other)] |= {(path, line) for path in own for line in own[path] & lines.get(path, set())}
    callers = Counter(line for lines in by_function.values() for line in lines)
    every = [
        Shared(path, name, min(callers[path, line] for line in lines))
        for path in own
        for name, lines in lines_of_definitions(session, path, own[path]).items()
    ]
    many = max(_FEWEST_MANY, int(_SHARE_OF_MANY * len(by_function)) + 1, min(each.tests for each in every) + 1)
    kept = [each for each in every if each.tests < many]
    for enough in range(many - 1, 0, -1):
        fewer = [each for each in kept if each.tests < enough or subject.signs(each.path, each.name)]
        kept = fewer if len(kept) > _TOO_MANY_GUARDS and fewer else kept
    files = [Shared(path, "", others.readers.get(path, 0)) for path in data]
    kept += [each for each in files if each.tests < many]
    particular: dict[str, list[str]] = defaultdict(list)
    for each in kept:
        particular[each.path].append(each.name or "*")
    return dict(particular), [each for each in (*every, *files) if each not in kept]

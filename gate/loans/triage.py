"""`gate triage`: runs the marked tests that no ledger covers, and says of each whether it still needs its mark."""

from __future__ import annotations

import itertools
import random
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from gate.errors import GateError
from gate.evidence.observation import Observation, Tally
from gate.evidence.stats import LEAST
from gate.lab.budget import BUDGET_RAN_OUT, Budget, OutOfTime, by_turns
from gate.lab.causes import reseeded
from gate.lab.project import Project
from gate.lab.runners.catalog import preset_for, project_of
from gate.lab.runners.runner import meant_by
from gate.lab.session import Session, Settings
from gate.lab.trial import FAILURES, Collection, Result, Trial, with_own_file
from gate.lab.workspace.confinement import NeedsToWrite
from gate.languages.marks import other_platform
from gate.ledger.disk import relative
from gate.ledger.model import Listing, Record
from gate.ledger.revisions import LedgerReader, ledgers_on_disk
from gate.report.old_marks import MarkedTest, marked_without_entry
from gate.testid import enclosing, file_of, function_of, is_under, overlaps, with_head
from gate.text import count
from gate.vcs.repo import Repo

RUNS = 60
"""Enough passes to put a failure rate under 5%."""
_MAY_DO_HARM = "one of its skips does not say that it is flaky, so it may be skipped because running it does harm"
_LEAST_FOR_A_RUN = 2.0
_LEAST_TO_COLLECT = 10.0
_RUNS_OF_A_FLAKE = 10
"""Once a case has both passed and failed, more runs only sharpen its rate."""
_MOST_HANGS = 2
_SHUFFLES = 5
_PROCESSES = 5
"""What is settled when a process starts, such as a hash seed, takes this many values. Each costs a collection."""
_FOR_RUNS_ALONE = 2 / 3
"""The part of the budget that repeated runs may use, while the run after the other tests is still to come."""

Outcome = Literal["passes", "flaky", "broken", "untested"]


class Triaged(NamedTuple):
    """What became of a marked test, or of one of its cases if they differ. Ids are from the repository's top."""

    test: str
    marked: MarkedTest
    outcome: Outcome
    runs: int = 0
    """Alone. For a test of several cases, those of the case that says least."""
    failures: int = 0
    reason: str = ""
    """The first failure, or why it is untested."""
    obstacle: str | None = None
    """If it is untested: unnamed, confined, budget, platform, runner, retry, skipped, deselected or collection."""
    in_company: bool = False
    """It was also run after the other tests."""


@dataclass(eq=False)
class Case:
    """One thing that the runner can run, such as one parameter of a test, and what has come of it so far."""

    test: str
    collect: tuple[str, ...] = ()
    siblings: int = 1
    """How many cases share one marked test's part of the time."""
    is_marked_elsewhere: bool = False
    """The condition of its mark is false here."""
    alone: Tally = field(default_factory=Tally)
    in_company: Tally = field(default_factory=Tally)
    """Its runs after the other tests."""
    hangs: int = 0
    has_crashed: bool = False
    seconds: float = 0
    obstacle: tuple[str, str] | None = None
    """Why it cannot run: a key, and the runner's words."""

    def wants_more(self, runs: int) -> bool:
        enough = min(runs, _RUNS_OF_A_FLAKE) if self.alone.is_flaky else runs
        return not self.obstacle and 0 < self.alone.runs < enough and self.hangs < _MOST_HANGS

    def count(self, result: Result, seen: Observation | None) -> None:
        """Takes in one trial of the case alone."""
        if seen is None:
            self.obstacle = ("skipped", result.runs[0].message) if result.runs else ("collection", "it did not start")
            return
        self.alone = self.alone.plus(seen)
        if not seen.counts:
            self.obstacle = ("retry", seen.missed)
        self.hangs += any(run.outcome == "hang" for run in result.runs)
        self.has_crashed |= any(run.outcome == "crash" for run in result.runs)


def triage(
    repo: Repo, reader: LedgerReader, paths: Sequence[str], scope: Sequence[str], runs: int, settings: Settings
) -> tuple[list[Triaged], BaseException | None]:
    """The results; and if Ctrl-C or a signal ended the runs, its exception, to raise once they have been shown.

    `paths` and `scope` are as typed. With no scope, the other tests are those under `paths`.
    """
    budget, cwd = Budget.of(settings.budget), Path.cwd().resolve()
    paths, scope = ([_from_top(repo, path, cwd) for path in typed] for typed in (paths, scope))
    ledgers = ledgers_on_disk(repo, reader, required=False)
    records: list[Record] = [record for ledger in ledgers for record in (*ledger.entries, *ledger.exemptions)]
    marked_tests = [
        marked
        for marked in marked_without_entry(repo, records)
        if not paths or any(is_under(marked.path, path) or overlaps(path, marked.test) for path in paths)
    ]
    # A class or a block does not name the tests in it.
    named = {function_of(path) for path in paths if path != file_of(path)}
    unnamed = [each for each in marked_tests if function_of(each.test) not in named]
    # Running a Go test runs its subtests, with their skips lifted.
    harmful = {test for each in unnamed if each.is_held_back for test in (each.test, *enclosing(each.test))}
    held = {each for each in unnamed if each.test in harmful}
    found = [_untested(each, "unnamed", _MAY_DO_HARM) for each in marked_tests if each in held]
    projects: dict[tuple[Project, str], list[MarkedTest]] = {}
    for path, of_file in itertools.groupby((each for each in marked_tests if each not in held), lambda each: each.path):
        own = list(of_file)
        try:
            project = project_of(repo.root / path, cwd)
            preset = preset_for(project, path)
        except GateError as error:
            found += (_untested(marked, "runner", f"{error}; {error.help}") for marked in own)
        else:
            projects.setdefault((project, preset.name if preset else ""), []).extend(own)
    waiting = sum(map(len, projects.values()))
    cases = {marked.test: [Case(marked.test)] for marked in itertools.chain(*projects.values())}
    interrupt = None
    try:
        for (project, _), own in projects.items():
            tests, others = [each.test for each in own], _within(project, scope or list(map(file_of, paths)))
            with Session(project, settings, list(dict.fromkeys(map(function_of, tests)))) as session:
                share = session.within(budget.share(len(tests) / waiting))
                _Rota(share, Listing(records), cases).run(tests, runs, others)
            waiting -= len(tests)
    except (KeyboardInterrupt, SystemExit) as error:
        interrupt = error
    why_unrun = "the triage was interrupted" if interrupt else BUDGET_RAN_OUT
    for marked in itertools.chain(*projects.values()):
        found += _judged(marked, cases[marked.test], why_unrun)
    return sorted(found, key=lambda each: (each.marked.path, each.marked.line)), interrupt


def _from_top(repo: Repo, typed: str, cwd: Path) -> str:
    """A folder, a file or a test's id, as typed in `cwd`."""
    path = (cwd / file_of(typed)).resolve()
    if not path.exists():
        raise GateError(f"there is no {file_of(typed)}", "name a folder, a file or a test")
    if not path.is_relative_to(repo.root):
        raise GateError(f"{file_of(typed)} is outside the repository {repo.root}", "name a path inside it")
    return with_head(typed, relative(path, repo.root))


def _within(project: Project, paths: Sequence[str]) -> tuple[str, ...]:
    """The paths in a project's folder. None stands for its whole suite, as does a path that holds the folder."""
    folder = project.folder.rstrip("/") or "."
    if any(is_under(folder, path) for path in paths):
        return ()
    return tuple(dict.fromkeys(path for path in paths if is_under(path, folder)))


def _judged(marked: MarkedTest, cases: Sequence[Case], why_unrun: str) -> Iterator[Triaged]:
    """One result if the cases agree. A parameter that always fails beside one that passes is no flake."""
    results = [_judged_case(marked, case, why_unrun) for case in cases]
    if len({(each.outcome, each.obstacle) for each in results}) == 1:
        least = min(results, key=lambda each: each.runs)
        yield least._replace(test=marked.test, in_company=all(each.in_company for each in results))
    else:
        yield from results


def _judged_case(marked: MarkedTest, case: Case, why_unrun: str) -> Triaged:
    alone, in_company = case.alone, case.in_company

    def result(outcome: Outcome, reason: str = "", obstacle: str | None = None) -> Triaged:
        return Triaged(case.test, marked, outcome, alone.runs, alone.failures, reason, obstacle, bool(in_company.runs))

    if case.obstacle and case.obstacle[0] == "confined":
        return result("untested", case.obstacle[1], "confined")
    if alone.is_flaky or (alone.failures and alone.missed):
        return result("flaky", alone.message)
    if alone.failures and in_company.failures < in_company.runs:
        return result("flaky", f"it passes only after other tests; alone: {alone.message}")
    if alone.failures:
        return result("broken", alone.message)
    if in_company.failures:
        return result("flaky", f"it fails after other tests: {in_company.message}")
    if case.obstacle:
        key, said = case.obstacle
        start = {"skipped": "it is skipped for another reason: ", "collection": "it cannot be collected: "}
        return result("untested", start.get(key, "") + _last_line(said), key)
    passes = count(alone.runs, "pass", "passes")
    if where := other_platform(marked.conditions) or ("only elsewhere" if case.is_marked_elsewhere else ""):
        return result("untested", f"its mark holds {where}, so {passes} here cannot clear it", "platform")
    if alone.runs < LEAST:
        reason = f"{passes} cannot clear its mark, which takes {LEAST}" if alone.runs else why_unrun
        return result("untested", reason, "budget")
    return result("passes")


def _untested(marked: MarkedTest, obstacle: str, reason: str) -> Triaged:
    return Triaged(marked.test, marked, "untested", reason=reason, obstacle=obstacle)


class _Rota:
    """Runs many marked tests in one session, and shares its budget out among them. `listed` cases are left alone.

    The order is: collect; one run of every case; more runs, for whichever case has had the least time; and the cases
    together after the suite's other tests.

    Each test's cases are put in `by_test` before they run, so the caller has the runs so far after an interruption.
    """

    def __init__(self, session: Session, listed: Listing[Record], by_test: dict[str, list[Case]]) -> None:
        self._session, self._listed, self._by_test = session, listed, by_test
        self._chance = random.Random(session.settings.seed)
        self._collecting = 0.0
        self._marked: set[str] = set()

    def run(self, tests: Sequence[str], runs: int, scope: tuple[str, ...]) -> None:
        found = dict(self._collected(tuple(dict.fromkeys(map(file_of, tests)))))
        by_test = {test: self._cases(test, *found[file_of(test)]) for test in tests}
        self._by_test.update(by_test)
        # The first case of every test comes before the second of any.
        cases = by_turns(by_test.values())
        budget = self._session.budget
        self._first_runs(cases, budget, self._session.settings.jobs)
        self._first_runs(cases, budget.share(0.5) if any(case.alone.runs for case in cases) else budget)
        self._more_runs(cases, runs, budget.share(_FOR_RUNS_ALONE))
        self._in_company(cases, scope)
        self._first_runs(cases, budget)
        self._more_runs(cases, runs, budget)

    def _collected(
        self, files: tuple[str, ...]
    ) -> Iterator[tuple[str, tuple[tuple[str, ...], Collection | GateError]]]:
        """Each file, with the files that it was collected among. One that ends a collection is found by halving."""
        session, started = self._session, time.monotonic()
        session.settings.progress("collecting", 0, None)
        try:
            if session.budget.is_spent:
                raise OutOfTime
            found = session.within(_part(session.budget, 1 / 4, _LEAST_TO_COLLECT)).collection(files)
        except GateError as error:
            if len(files) == 1:
                yield files[0], (files, error)
            else:
                yield from self._collected(files[: len(files) // 2])
                yield from self._collected(files[len(files) // 2 :])
            return
        self._collecting = max(self._collecting, time.monotonic() - started)
        # A file may fail only beside another, as when two have one name.
        failed = tuple(file for file in files if file in found.errors)
        again = failed if failed != files else ()
        yield from ((file, (files, found)) for file in files if file not in again)
        if again:
            yield from self._collected(again)

    def _cases(self, test: str, files: tuple[str, ...], found: Collection | GateError) -> list[Case]:
        if isinstance(found, OutOfTime):
            return [Case(test)]
        if isinstance(found, GateError):
            return [Case(test, obstacle=_obstacle(found))]
        known = [*found.tests, *found.unselected]
        # The source may spell a parameter otherwise than the runner does.
        own = [test] if found.is_open else meant_by(test, known) or meant_by(function_of(test), known)
        if not own:
            return [Case(test, obstacle=self._why_absent(file_of(test), found))]
        own = [each for each in own if each not in self._marked and not self._listed.covering(each)]
        self._marked.update(own)
        collect = files if found.forks else (file_of(test),)
        left_out = dict.fromkeys(found.unselected, ("deselected", "the project's settings leave it out"))
        return [
            Case(each, collect, len(own), each in found.marked_elsewhere, obstacle=left_out.get(each)) for each in own
        ]

    def _why_absent(self, file: str, found: Collection) -> tuple[str, str]:
        for key, reasons in (("collection", found.errors), ("skipped", found.skipped)):
            for path, reason in reasons.items():
                if is_under(file, path):
                    return key, reason
        return "collection", f"{self._session.runner.name} finds no such test"

    def _first_runs(self, cases: Sequence[Case], budget: Budget, at_once: int = 1) -> None:
        """A case that outlasts its part of the budget is cut short, so that it cannot starve those after it."""
        waiting = [case for case in cases if case.collect and not case.alone.runs and not case.obstacle]
        for at in range(0, len(waiting), at_once):
            self._session.settings.progress("first runs", at, len(waiting))
            # The sweep over all the cases keeps a part back for their further runs.
            parts = (len(waiting) - at) / at_once + (len(waiting) == len(cases) > 1)
            self._run(waiting[at : at + at_once], _part(budget, 1 / parts, _LEAST_FOR_A_RUN + self._collecting))

    def _more_runs(self, cases: Sequence[Case], runs: int, budget: Budget) -> None:
        settings = self._session.settings
        while (waiting := [case for case in cases if case.wants_more(runs)]) and not budget.is_spent:
            settings.progress("more runs", len(cases) - len(waiting), len(cases))
            waiting.sort(key=lambda case: case.seconds * case.siblings)
            batch = [case for case in waiting if _process_of(case) == _process_of(waiting[0])][: settings.jobs]
            self._run(batch, budget)

    def _run(self, batch: Sequence[Case], budget: Budget) -> None:
        """One run of each case, at the same time."""
        if budget.is_spent:
            return
        session = self._session.within(budget)
        session = session.under(*session.runner.usual(session.settings.seed + _process_of(batch[0])))
        trials = [self._trial(session, case) for case in batch]
        started = time.monotonic()
        try:
            for case, (trial, result) in zip(batch, session.each(trials), strict=True):
                case.count(result, session.observed(trial, result))
        except OutOfTime:
            pass
        except GateError as error:
            if len(batch) == 1:
                batch[0].obstacle = _obstacle(error)
            else:
                for case in batch:
                    self._run([case], budget)
        for case in batch:
            case.seconds += time.monotonic() - started

    def _trial(self, session: Session, case: Case) -> Trial:
        trial = session.alone(case.test)
        if session.runner.forks:
            trial = trial._replace(collect=case.collect)
        return reseeded(trial, self._chance.randrange(1, 2**31), hashing=False)

    def _in_company(self, cases: Sequence[Case], scope: tuple[str, ...]) -> None:
        """Runs the cases that were steady alone after the other tests: in their order, and then in reverse.

        Those that pass go first, so that what a broken one leaves behind cannot fail them.
        """
        session = self._session
        ended = [case for case in cases if case.alone.runs and not case.hangs and not case.has_crashed]
        passing = [case for case in ended if not case.alone.failures]
        failing = [case for case in ended if case.alone.failures == case.alone.runs and not case.obstacle]
        steady = {case.test: case for case in (*passing, *failing)}
        if not steady or session.budget.is_spent:
            return
        session.settings.progress("after the other tests", 0, None)
        collect = with_own_file(scope, *steady)
        try:
            for trial in self._orders(Trial(tuple(steady), collect, (), session.usual), collect[len(scope) :]):
                for run in session.run(trial).runs:
                    if run.test in steady and run.outcome != "skipped":
                        case = steady[run.test]
                        case.in_company = case.in_company.plus(Observation(run.outcome in FAILURES, run.message))
        except OutOfTime:
            if not any(case.in_company.runs for case in steady.values()):
                session.settings.warn("The budget left no time to run the other tests first. Narrow them with --scope.")
        except GateError as error:
            session.settings.warn(f"The other tests were not run: {_last_line(str(error))}")

    def _orders(self, cases: Trial, outside: Sequence[str]) -> list[Trial]:
        """`outside` are the cases' files that are not in the scope. A runner that takes no order gets seeds."""
        session = self._session
        if not session.runner.can.watch:
            whole = cases._replace(together=True)
            return session.possible([whole, *whole.shuffles(_SHUFFLES, session.settings.seed)])
        declared = session.collection(cases.collect).tests
        others = tuple(test for test in declared if test not in self._marked and file_of(test) not in outside)
        return [cases._replace(before=before) for before in dict.fromkeys((others, others[::-1]))]


def _last_line(text: str) -> str:
    """Of a traceback, that is the error."""
    return text.strip().rpartition("\n")[2].removeprefix("E ").strip()


def _obstacle(error: GateError) -> tuple[str, str]:
    return ("confined", f"{error}; {error.help}") if isinstance(error, NeedsToWrite) else ("collection", str(error))


def _process_of(case: Case) -> int:
    return case.alone.runs // 2 % _PROCESSES


def _part(budget: Budget, part: float, least: float) -> Budget:
    return budget.at_most(max(budget.left * part, least))

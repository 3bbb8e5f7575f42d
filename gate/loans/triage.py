"""`gate triage`: runs the marked tests that no ledger covers, and says of each whether it still needs its mark."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

from gate.errors import GateError
from gate.evidence.stats import LEAST
from gate.lab.budget import BUDGET_RAN_OUT, Budget
from gate.lab.project import Project
from gate.lab.runners.catalog import preset_for, project_of
from gate.lab.session import Session, Settings
from gate.languages.marks import other_platform
from gate.ledger.disk import relative
from gate.ledger.model import Record
from gate.ledger.policy import Listing
from gate.ledger.revisions import LedgerReader, ledgers_on_disk
from gate.loans.triage_runs import Case, Rota, last_line
from gate.report.old_marks import MarkedTest, marked_without_entry
from gate.testid import enclosing, file_of, function_of, is_under, overlaps, with_head
from gate.text import count
from gate.vcs.repo import Repo

RUNS = 60
"""Enough passes to put a failure rate under 5%."""
_MAY_DO_HARM = "one of its skips does not say that it is flaky, so it may be skipped because running it does harm"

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


def triage(
    repo: Repo,
    reader: LedgerReader,
    paths: Sequence[str],
    scope: Sequence[str],
    runs: int,
    settings: Settings,
    cwd: Path,
) -> tuple[list[Triaged], BaseException | None]:
    """The results; and if Ctrl-C or a signal ended the runs, its exception, to raise once they have been shown.

    `paths` and `scope` are from the repository's top. With no scope, the other tests are those under `paths`.
    """
    budget = Budget.of(settings.budget)
    ledgers = ledgers_on_disk(repo, reader, required=False)
    records: list[Record] = [record for ledger in ledgers for record in (*ledger.entries, *ledger.exemptions)]
    listed = Listing(records)
    marked_tests = [
        marked
        for marked in marked_without_entry(repo, records)
        if not paths or any(is_under(marked.path, path) or overlaps(path, marked.test) for path in paths)
    ]
    named = [path for path in paths if path != file_of(path)]
    unnamed = [each for each in marked_tests if not any(_names(test, each) for test in named)]
    # Running a Go test runs its subtests, with their skips lifted.
    harmful = {test for each in unnamed if each.is_held_back for test in (each.test, *enclosing(each.test))}
    held = {each for each in unnamed if each.test in harmful}
    found = [_untested(each.test, each, "unnamed", _MAY_DO_HARM) for each in marked_tests if each in held]
    projects: dict[tuple[Project, str], list[MarkedTest]] = {}
    for path, group in itertools.groupby(
        (each for each in marked_tests if each not in held), lambda marked: marked.path
    ):
        own = list(group)
        try:
            project = project_of(repo.root / path, cwd)
            preset = preset_for(project, path)
        except GateError as error:
            found += (_untested(marked.test, marked, "runner", f"{error}; {error.help}") for marked in own)
        else:
            projects.setdefault((project, preset.name if preset else ""), []).extend(own)
    waiting = sum(map(len, projects.values()))
    cases = {marked.test: [Case(marked.test)] for own in projects.values() for marked in own}
    interrupt = None
    try:
        for (project, _), own in projects.items():
            others = _within(project, scope or [file_of(path) for path in paths])
            with Session(project, settings, list(dict.fromkeys(function_of(each.test) for each in own))) as session:
                share = session.within(budget.share(len(own) / waiting))
                rota = Rota(share, lambda test: bool(listed.covering(test)), cases)
                rota.run([marked.test for marked in own], runs, others)
            waiting -= len(own)
    except (KeyboardInterrupt, SystemExit) as error:
        interrupt = error
    why_unrun = "the triage was interrupted" if interrupt else BUDGET_RAN_OUT
    for marked in itertools.chain(*projects.values()):
        found += _judged(marked, cases[marked.test], why_unrun)
    return sorted(found, key=lambda each: (each.marked.path, each.marked.line)), interrupt


def from_top(repo: Repo, typed: str, cwd: Path) -> str:
    """A folder, a file or a test's id, as typed in `cwd`."""
    path = (cwd / file_of(typed)).resolve()
    if not path.exists():
        raise GateError(f"there is no {file_of(typed)}", "name a folder, a file or a test")
    if not path.is_relative_to(repo.root):
        raise GateError(f"{file_of(typed)} is outside the repository {repo.root}", "name a path inside it")
    return with_head(typed, relative(path, repo.root))


def _names(typed: str, marked: MarkedTest) -> bool:
    """A class or a block does not name the tests in it."""
    return function_of(typed) == function_of(marked.test)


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
        return result("untested", start.get(key, "") + last_line(said), key)
    passes = count(alone.runs, "pass", "passes")
    if where := other_platform(marked.conditions) or ("only elsewhere" if case.is_marked_elsewhere else ""):
        return result("untested", f"its mark holds {where}, so {passes} here cannot clear it", "platform")
    if alone.runs < LEAST:
        reason = f"{passes} cannot clear its mark, which takes {LEAST}" if alone.runs else why_unrun
        return result("untested", reason, "budget")
    return result("passes")


def _untested(test: str, marked: MarkedTest, obstacle: str, reason: str) -> Triaged:
    return Triaged(test, marked, "untested", reason=reason, obstacle=obstacle)

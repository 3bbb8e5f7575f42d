"""`gate matrix --changed`: runs the tests that a change adds or edits, and words what it sees as findings."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from gate.errors import GateError
from gate.findings import Finding, Severity
from gate.lab.budget import Budget
from gate.lab.causes import BROKEN, TIMING
from gate.lab.diagnose.diagnosis import Diagnosis
from gate.lab.diagnose.screening import Screening
from gate.lab.project import Project
from gate.lab.runners.catalog import family_of, project_of
from gate.lab.session import Session, Settings
from gate.lab.trial import with_own_file
from gate.lab.workspace.pool import Edits
from gate.rules.rule import RuleContext
from gate.testid import covers, file_of, is_pytests
from gate.text import some

_LONG_PAUSE = 0.1


def screen(
    settings: Settings, context: RuleContext, tests: Mapping[str, int], scope: tuple[str, ...], edits: Edits | None
) -> tuple[list[Finding], int]:
    """The findings on `tests`, which are given with their lines, and how many of those tests were run."""

    def finding(rule: str, severity: Severity, test: str, message: str, help: str, *rows: tuple[str, str]) -> Finding:
        path, line = file_of(test), next((line for each, line in tests.items() if covers(each, test)), None)
        return Finding(rule, severity, test, path, line, message, help, context.ledger_above(path) or "", rows)

    root, budget, left = context.change.head.repo.root, Budget.of(settings.budget), len(tests)
    groups: dict[tuple[Project, object], list[str]] = defaultdict(list)
    for test in tests:
        groups[project_of(root / file_of(test), Path.cwd()), family_of(file_of(test))].append(test)
    new_files = set(map(file_of, tests)) - context.change.base.files.keys()
    findings, ran, untested = [], set[str](), defaultdict[tuple[str, str], list[str]](list)
    for (project, _), own in groups.items():
        turn, left = budget.share(len(own) / left), left - len(own)
        with ExitStack() as stack:
            try:
                session = stack.enter_context(Session(project, settings, (), edits, file=file_of(own[0]))).within(turn)
            except GateError as error:
                if is_pytests(own[0]):  # Any other test may belong to a runner that the gate does not know.
                    raise
                untested[str(error), error.help] += own
                continue
            others = with_own_file(scope, *own)
            subjects = list(_subjects(session, context, own, untested))
            screening = Screening(session, subjects, others, context.listed.covering)
            screening.run()
        ran |= {test for test in own if any(covers(test, each) for each in screening.ran)}
        for test, found in screening.found.items():
            blamed = [each for each in (test, *found.explanation.culprits) if any(covers(one, each) for one in own)]
            # An older test may also be broken by importing a file, and the change is blamed only if that file is new.
            blamed += [each for each in found.explanation.culprits if each in new_files]
            rule, severity, message, help = _judged(found, project.shown(test), bool(blamed))
            rows = (("failure", found.message), ("reproduce", found.reproduce or ""))
            findings.append(finding(rule, severity, [*blamed, test][0], message, help, *(r for r in rows if r[1])))
        for test, reasons in screening.untested.items():
            for (reason, remedy), cells in reasons.items():
                what = f" before {', '.join(cells)}" if cells and test in screening.ran else ""
                untested[reason + what, remedy].append(test)
    for (reason, remedy), some_tests in untested.items():
        message = f"{some(some_tests)} could not be vetted in full: {' '.join(reason.split())}"
        findings.append(finding("untested", "warning", some_tests[0], message, remedy))
    return sorted(findings, key=lambda each: each.severity != "error"), len(ran)


def _subjects(
    session: Session, context: RuleContext, tests: Sequence[str], untested: dict[tuple[str, str], list[str]]
) -> Iterator[str]:
    """The ids to run. The cases of a test share one, unless the ledger lists some of them or settings deselect some."""
    for test in tests:
        try:
            unselected = session.collection((file_of(test),)).unselected
            cases = session.require(test)
        except GateError as error:
            untested[str(error), error.help].append(test)
            continue
        wanted = [case for case in cases if case not in unselected and not context.listed.covering(case)]
        if all(case in unselected for case in cases):
            untested["the runner's settings deselect it", "name it to `gate matrix`"].append(test)
        yield from [test] if wanted == cases and covers(test, cases[0]) else wanted


def _judged(found: Diagnosis, test: str, is_blamed: bool) -> tuple[str, Severity, str, str]:
    """The rule, severity, message and help of a finding. Only a failure that a command repeats is an error."""
    why = found.explanation
    if why.cause is BROKEN:
        return "failing-test", "note", f"{test} failed in every run", "make it pass"
    if not (found.confirmed and found.reproduce and is_blamed):
        return "new-flake", "warning", f"{test} may be flaky. {found.summary}", "name it to `gate matrix`"
    is_roomy = why.cause is TIMING and (why.margin or 0) >= _LONG_PAUSE and not why.outlasts_a_sleep
    if is_roomy and not found.cells["solo"].failures:
        return "tight-timeout", "warning", f"{test} may fail on a slow machine. {why.summary}", found.first_move
    return "new-flake", "error", f"{test} is flaky ({found.attribution}). {why.summary}", found.first_move

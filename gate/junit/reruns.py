"""Tells the attempts of one test from other cases of the same name. Each runner writes a rerun in its own way:

Surefire, nextest      one case, with an element inside for each failed attempt
gotestsum, Gradle      a case for each attempt
pytest                 a case for each attempt, and the failed ones look like passes
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from gate.junit.cases import JVM_CLASS, JUnitCase, JUnitSuite

_METHOD = re.compile(r"\w+(\(\))?")
_NO_FUNCTION = re.compile(r"\[|[^(\[]* ")


def attempts(cases: Sequence[JUnitCase], *, by_pytest: bool = False) -> Iterator[JUnitCase]:
    """From the cases of one name in one report, a case for each time that the test ran, with its true outcome.

    A test that failed twice and then passed gives three. Say `by_pytest` if you know it: not every report does.
    """
    by_suite: dict[JUnitSuite | None, list[JUnitCase]] = defaultdict(list)
    for case in cases:
        by_suite[None if case.has_only_a_title else case.suite].append(case)
    for own in by_suite.values():
        last = own[-1]
        if _may_be_namesakes(own):
            own = [max(own, key=lambda case: (case.failed, case.retried))]
        elif len(own) > 1 and own[-2].outcome == "failed" and not last.own:
            own = own[:-1]  # A failure and its teardown's error are one attempt.
        hides_reruns = last.suite.may_hide_reruns and (by_pytest or last.suite.by_pytest)
        for case in own[-1:] if hides_reruns else own:
            if earlier := case.retried + (len(own) - 1 if hides_reruns else 0):
                yield from [case if case.failed else replace(case, outcome="failed", message="")] * earlier
            yield replace(case, outcome="passed", message="") if case.passed_at_last and case.failed else case


def flaked(cases: Sequence[JUnitCase]) -> bool:
    """Whether the cases of one name in one report show that one test both failed and passed."""
    if _may_be_namesakes(cases):  # One of them may always fail, and the other never.
        return any(flaked([case]) for case in cases) and all(case.passed_at_last for case in cases if case.failed)
    return len({attempt.failed for attempt in attempts(cases)}) > 1


def _may_be_namesakes(cases: Sequence[JUnitCase]) -> bool:
    """Two tests can share a name that is prose, as in JavaScript and RSpec, or only a parameter, as on the JVM."""
    case = cases[0]
    if len(cases) == 1 or case.suite.by_pytest:
        return False
    if any(each.variant != case.variant for each in cases):
        return True
    return case.is_prose or case.file.endswith("_spec.rb") or bool(_NO_FUNCTION.match(case.name))


def is_gradles(case: JUnitCase) -> bool:
    """Whether a second case of this name would be a rerun. Two methods' parameters can both be named `[1] a`."""
    if case.suite.runner or case.suite.names[-1:] != (case.classname,):
        return False
    is_jvm = "." in case.classname or case.name.endswith("()")
    return is_jvm and bool(JVM_CLASS.fullmatch(case.classname) and _METHOD.fullmatch(case.name))


def joined(cases: Sequence[JUnitCase]) -> Iterator[JUnitCase]:
    """The cases of one report, less the failed attempts that a pass made good. That pass counts them in `retried`."""
    by_name = defaultdict(list)
    for case in cases:
        by_name[case.suite, case.classname, case.name].append(case)
    go_ran_once = _ran_once(case for case in cases if case.by_go)
    dropped: set[int] = set()
    for *earlier, last in by_name.values():
        failed = [case for case in earlier if case.outcome == "failed"]
        was_rerun = go_ran_once if last.by_go else len(failed) == len(earlier)
        # Gradle runs a class again whose set-up failed. Nothing makes good the Go tests that a panic left out.
        if was_rerun and last.outcome == "passed" and all(case.own or not case.by_go for case in failed):
            last.retried += sum(not case.subtest_failed for case in failed)
            dropped.update(map(id, failed))
    return (case for case in cases if id(case) not in dropped)


def _ran_once(cases: Iterable[JUnitCase]) -> bool:
    """`go test -count=2` writes a failure and a pass just as a rerun does, but it writes every other test twice too.

    It runs an Example only once.
    """
    tests = (case for case in cases if case.name.startswith("Test") and "/" not in case.name)
    return 1 in Counter((case.suite, case.name) for case in tests).values()

"""Joins the attempts of a test that passed on a rerun, where the runner writes a case for each: gotestsum, Gradle."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from gate.junit.cases import JUnitCase

_METHOD = re.compile(r"\w+(\(\))?")
_CLASS = re.compile(r"([\w$]+\.)*[A-Z][\w$]*")


def is_gradles(case: JUnitCase) -> bool:
    """Whether a second case of this name would be a rerun. Two methods' parameters can both be named `[1] a`."""
    if case.suite.runner or case.suite.names[-1:] != (case.classname,):
        return False
    is_jvm = "." in case.classname or case.name.endswith("()")
    return is_jvm and bool(_CLASS.fullmatch(case.classname) and _METHOD.fullmatch(case.name))


def joined(cases: Sequence[JUnitCase]) -> Iterator[JUnitCase]:
    """The cases of one report, less the failed attempts that a pass made good. That pass counts them in `retried`."""
    attempts = defaultdict(list)
    for case in cases:
        attempts[case.suite, case.classname, case.name].append(case)
    go_ran_once = _ran_once(case for case in cases if case.by_go)
    dropped: set[int] = set()
    for *earlier, last in attempts.values():
        failed = [case for case in earlier if case.outcome == "failed"]
        was_rerun = go_ran_once if last.by_go else len(failed) == len(earlier)
        if was_rerun and last.outcome == "passed" and all(case.own for case in failed):
            last.retried += len(failed)
            dropped.update(map(id, failed))
    return (case for case in cases if id(case) not in dropped)


def _ran_once(cases: Iterable[JUnitCase]) -> bool:
    """`go test -count=2` writes a failure and a pass just as a rerun does, but it writes every other test twice too."""
    return 1 in Counter((case.suite, case.name) for case in cases if "/" not in case.name).values()

"""The definitions that are particular to a test. Code that many awake tests execute too is still verified."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import NamedTuple

from gate.lab.coverage.lines import Lines, lines_of_definitions
from gate.lab.coverage.subject import Subject
from gate.lab.coverage.survey import Survey
from gate.lab.session import Session
from gate.testid import function_of
from gate.text import count

_FEWEST_MANY = 3
_SHARE_OF_MANY = 0.2
_TOO_MANY_GUARDS = 15


class Shared(NamedTuple):
    """A definition of which each line that the test executes is also executed by so many other `tests`, or more."""

    path: str
    name: str
    tests: int

    @property
    def reason(self) -> str:
        return f"it is also executed by {count(self.tests, 'awake test')}"


def split(session: Session, subject: Subject, own: Lines, others: Survey) -> tuple[dict[str, list[str]], list[Shared]]:
    """The particular definitions by file, of which there is always one, and the shared.

    Where that makes too many, fewer other tests are enough to leave out code that the test is not about. What no other
    test executes is never left out.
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
    particular: dict[str, list[str]] = defaultdict(list)
    for each in kept:
        particular[each.path].append(each.name)
    return dict(particular), [each for each in every if each not in kept]

"""The definitions that are particular to a test. Code that many awake tests execute too is still verified."""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import NamedTuple

from gate.lab.coverage.lines import Lines, definitions_in, lines_of_definitions
from gate.lab.coverage.survey import Survey
from gate.lab.session import Session
from gate.testid import function_of
from gate.text import count

_FEWEST_MANY = 3
_SHARE_OF_MANY = 0.2


class Shared(NamedTuple):
    """A definition of which each line that the test executes is also executed by so many other `tests`, or more."""

    path: str
    name: str
    tests: int

    @property
    def reason(self) -> str:
        return f"it is also executed by {count(self.tests, 'awake test')}"


def split(session: Session, own: Lines, others: Survey) -> tuple[dict[str, list[str]], list[Shared]]:
    """The particular definitions by file, of which there is always one, and the shared."""
    by_function: dict[str, set[tuple[str, int]]] = defaultdict(set)
    for test, lines in others.reach.items():
        by_function[function_of(test)] |= {(path, line) for path in own for line in own[path] & lines.get(path, set())}
    callers = Counter(line for lines in by_function.values() for line in lines)
    every = [
        Shared(path, name, min(callers[path, line] for line in lines))
        for path in definitions_in(session, own)
        for name, lines in lines_of_definitions(session, path, own[path]).items()
    ]
    many = max(_FEWEST_MANY, _SHARE_OF_MANY * len(by_function), min((each.tests + 1 for each in every), default=0))
    particular: dict[str, list[str]] = defaultdict(list)
    for each in every:
        if each.tests < many:
            particular[each.path].append(each.name)
    return dict(particular), [each for each in every if each.tests >= many]

"""What the other tests execute. It shows which code only the flaky test checks, and who might stand in for it."""

from __future__ import annotations

import itertools
import random
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from gate.lab.coverage.lines import Lines, lines_by_test, merged
from gate.lab.session import Session
from gate.lab.trial import Trial
from gate.testid import covers, file_of, function_of

_AT_A_TIME = 8
"""Tests of one file run together, since they share the fixtures that take longest."""


class Survey(NamedTuple):
    """`reach` has the lines of each awake test function that ran, of a `total` in the scope.

    Another parameter of the flaky function stands by itself.
    """

    reach: dict[str, Lines]
    total: int


def survey(
    session: Session, test: str, scope: tuple[str, ...], is_awake: Callable[[str], bool], seconds: float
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
    units = _sampled(sorted(cases, key=lambda each: place[cases[each][0]]), file_of(test), session.settings.seed)
    # Each function has one case run before any has two.
    order = tuple(filter(None, itertools.chain(*itertools.zip_longest(*(cases[each] for each in units)))))
    parts: dict[str, list[Lines]] = defaultdict(list)
    if order:
        result = session.run(Trial((), scope, order, session.usual, cover=True, within=seconds))
        for each, lines in lines_by_test(result).items():
            parts[unit(each)].append(lines)
    reach = {each: merged(lines) for each, lines in parts.items() if is_awake(each)}
    return Survey(reach, len(cases) - len(parts) + len(reach))


def _sampled(nearest_first: Sequence[str], file: str, seed: int) -> list[str]:
    """By turns: the test's nearest neighbours, and some tests of a file picked at random."""
    by_file: dict[str, list[str]] = defaultdict(list)
    for each in nearest_first:
        by_file[file_of(each)].append(each)
    near, others = _batches(by_file.pop(file, [])), [_batches(tests) for tests in by_file.values()]
    random.Random(seed).shuffle(others)
    far = filter(None, itertools.chain(*itertools.zip_longest(*others)))
    return [each for batch in itertools.chain(*itertools.zip_longest(near, far)) for each in batch or ()]


def _batches(tests: list[str]) -> list[list[str]]:
    return [tests[at : at + _AT_A_TIME] for at in range(0, len(tests), _AT_A_TIME)]

"""Existing tests that could stand in for a flaky one, ranked by the mutants that they catch."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from gate.lab.budget import OutOfTime
from gate.lab.coverage.lines import Lines, lines_by_test, merged
from gate.lab.session import Session
from gate.lab.substitutes.prove import MUTANTS, Guarded, Unsteady, chosen, fate_under, is_reached, steadiness
from gate.lab.trial import Trial
from gate.source.languages.python.mutants import Mutant
from gate.testid import covers, function_of

_TRIED = 12
_STEADY_RUNS = 8


class Candidate(NamedTuple):
    """`shared` is how many of the flaky test's lines it executes."""

    test: str
    caught: int
    shared: int


class Ranking(NamedTuple):
    candidates: list[Candidate]
    mutants: int
    lines: int
    notes: list[str]


def survey(session: Session, test: str, scope: tuple[str, ...]) -> dict[str, Lines]:
    """What each other test function executes, from one run of the scope."""
    session.settings.progress("tracing the suite", 0, None)
    others = tuple(each for each in session.collection(scope).tests if not covers(test, each))
    parts: dict[str, list[Lines]] = defaultdict(list)
    for each, lines in lines_by_test(session.run(Trial((), scope, others, session.usual, cover=True))).items():
        function = function_of(each)
        # Another parameter of the flaky function stands by itself.
        parts[each if covers(function, test) else function].append(lines)
    return {each: merged(lines) for each, lines in parts.items()}


def rank(
    session: Session, reach: dict[str, Lines], own: Lines, guarded: Guarded, is_awake: Callable[[str], bool]
) -> Ranking:
    shared = {
        test: sum(len(lines & own.get(path, set())) for path, lines in files.items()) for test, files in reach.items()
    }
    # Of two tests that share as much, the one that executes less else is more likely to be about that code.
    likely = sorted(filter(shared.get, shared), key=lambda test: (-shared[test], sum(map(len, reach[test].values()))))
    swappable = (mutant for mutant in chosen(session, guarded, own, own, own) if not mutant.at_import)
    mutants = list(itertools.islice(swappable, MUTANTS))
    candidates, notes = [], []
    hanging: set[Mutant] = set()
    tried = list(itertools.islice(filter(is_awake, likely), _TRIED))
    for done, test in enumerate(tried):
        session.settings.progress("candidates", done, len(tried))
        try:
            reached = [mutant for mutant in mutants if mutant not in hanging and is_reached(mutant, reach[test])]
            caught = _catches(session, test, reached, hanging)
            candidates.append(Candidate(test, caught, shared[test]))
        except Unsteady as error:
            notes.append(f"Not stable: {error}")
        except OutOfTime:
            notes.append("The budget ran out before every candidate was tried.")
            break
    if len(likely) > len(tried) == _TRIED:
        notes.append(f"Tried the {_TRIED} that share the most code, of {len(likely):,}.")
    candidates.sort(key=lambda each: (-each.caught, -each.shared))
    return Ranking(candidates, len(mutants), sum(map(len, own.values())), notes)


def _catches(session: Session, test: str, mutants: Sequence[Mutant], hanging: set[Mutant]) -> int:
    """A hang costs seconds, so that mutant joins `hanging` and is not tried again."""
    trial, caught = session.alone(test), 0
    if unsteady := steadiness(session, trial, _STEADY_RUNS, 0, may_skip_some=True)[1]:
        raise Unsteady(unsteady)
    for mutant in mutants:
        fate = fate_under(session, trial, mutant, confirm=not caught)
        caught += fate == "caught"
        if fate == "hung":
            hanging.add(mutant)
    return caught

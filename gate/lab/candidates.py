"""Existing tests that could stand in for a flaky one, ranked by the mutants that they catch."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from gate.lab.bench import Bench
from gate.lab.executed import Lines, lines_by_test, merged
from gate.lab.proof import MUTANTS, Guarded, chosen, fate_under, is_reached, steadiness
from gate.lab.trial import Trial
from gate.lab.worker import OutOfTime
from gate.source.ids import covers, enclosing, split_id

_TRIED = 12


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


def survey(bench: Bench, test: str, scope: tuple[str, ...]) -> dict[str, Lines]:
    """What each other test function executes, from one run of the scope with the flaky test last."""
    bench.settings.progress("tracing the suite", 0, None)
    file = test.partition("::")[0]
    scope = scope and (*scope, *[file] * all(not f"{file}/".startswith(f"{path}/") for path in scope))
    others = tuple(each for each in bench.collection(scope).tests if not covers(test, each))
    result = bench.run(Trial((test,), scope, others, bench.pins, cover=True))
    parts: dict[str, list[Lines]] = defaultdict(list)
    for each, lines in lines_by_test(result).items():
        function = list(enclosing(each))[split_id(each)[2] is not None]
        if not covers(test, each):
            parts[each if covers(function, test) else function].append(lines)
    return {each: merged(lines) for each, lines in parts.items()}


def rank(
    bench: Bench, reach: dict[str, Lines], own: Lines, guarded: Guarded, is_awake: Callable[[str], bool]
) -> Ranking:
    shared = {
        test: sum(len(lines & own.get(path, set())) for path, lines in files.items()) for test, files in reach.items()
    }
    # Of two tests that share as much, the one that executes less else is more likely to be about that code.
    likely = sorted(filter(shared.get, shared), key=lambda test: (-shared[test], sum(map(len, reach[test].values()))))
    mutants = [mutant for mutant in itertools.islice(chosen(bench, guarded, own, own), MUTANTS) if not mutant.at_import]
    candidates, notes = [], []
    tried = list(itertools.islice(filter(is_awake, likely), _TRIED))
    try:
        for done, test in enumerate(tried):
            trial = bench.alone(test)
            if unsteady := steadiness(bench, trial, 8, 0)[1]:
                notes.append(f"Not stable: {unsteady}")
                continue
            bench.settings.progress("candidates", done, len(tried))
            fates = [fate_under(bench, trial, mutant) for mutant in mutants if is_reached(mutant, reach[test])]
            candidates.append(Candidate(test, fates.count("caught"), shared[test]))
    except OutOfTime:
        notes.append("The budget ran out before every candidate was tried.")
    if len(likely) > len(tried) == _TRIED:
        notes.append(f"Tried the {_TRIED} that share the most code, of {len(likely):,}.")
    candidates.sort(key=lambda each: (-each.caught, -each.shared))
    return Ranking(candidates, len(mutants), sum(map(len, own.values())), notes)

"""Ranks the tests that could be a substitute, by the mutants that they catch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from gate.lab.budget import Budget, OutOfTime
from gate.lab.causes import reseeded
from gate.lab.session import Session, Unsteady
from gate.lab.substitutes.coverage import Lines, Survey
from gate.lab.substitutes.mutation import (
    Fates,
    is_reached,
)
from gate.lab.trial import Trial
from gate.lab.workspace.confinement import NeedsToWrite
from gate.languages.mutants import Mutant
from gate.testid import function_of

_TRIED = 12
_FOR_ANY = 0.2
"""While none has caught a mutant, more are tried, for this share of the time that the user is prepared to wait."""
_SIBLINGS = 3
_CANDIDATE_RUNS = 8


class Candidate(NamedTuple):
    """A test, how many mutants it has `caught`, and how many of the flaky test's lines it executes too."""

    test: str
    caught: int
    shared: int


class Ranking(NamedTuple):
    """The candidates, best first, of so many `mutants` and `lines`. None of them catches the `uncaught`."""

    candidates: list[Candidate]
    mutants: int
    lines: int
    notes: list[str]
    uncaught: Sequence[Mutant] = ()
    cut_short: str = ""
    """How far the search got, if it left tests out: "it looked at 6 of 62 other tests"."""


def rank(
    session: Session,
    others: Survey,
    own: Lines,
    mutants: Sequence[Mutant],
    trial_of: Callable[[str], Trial],
    fates: Fates,
    *,
    hurry: Budget | None = None,
) -> Ranking:
    """Tries the `mutants` on the other tests that execute the flaky test's `own` lines.

    `trial_of` raises Unsteady for a test that cannot stand in. With `hurry`, only the best candidate is wanted: the
    search ends at one that catches all, or when that time is up and one has caught any. Whether that one is stable is
    then left to its proof.
    """
    reach = others.reach
    shared = {test: sum(len(own[path] & reach[test].get(path, set())) for path in own) for test in reach}
    # A constant is read wherever its module is used.
    reached = {test: [each for each in mutants if each.at_import or is_reached(each, reach[test])] for test in reach}
    # Of two tests that share as much, the one that executes less else is more likely to be about that code.
    likely = sorted(
        filter(shared.get, shared),
        key=lambda test: (-len(reached[test]), -shared[test], sum(map(len, reach[test].values())), test),
    )
    # Other parameters of the flaky function may flake as it does, and there may be dozens.
    siblings = [test for test in likely if function_of(test) != test]
    likely = [test for test in likely if test not in siblings[_SIBLINGS:]]
    likely.sort(key=lambda test: (-len(reached[test]), test in siblings))
    candidates, notes = list[Candidate](), list[str]()
    limits = [f"looked at {len(reach):,} of {others.total:,} other tests"] if len(reach) < others.total else []
    caught: set[Mutant] = set()
    hanging: set[Mutant] = set()  # A hang costs seconds, so such a mutant is not tried again.
    for_any = hurry or Budget.of(session.settings.patience * _FOR_ANY)
    for done, test in enumerate(likely):
        best = max((each.caught for each in candidates), default=0)
        if hurry and (best >= len(reached[test]) or (best and hurry.is_spent)):
            break
        if len(candidates) >= _TRIED and (best or for_any.is_spent):
            if best:
                notes.append(f"Tried the {done:,} that share the most code, of {len(likely):,}.")
            else:
                limits.append(f"tried {done:,} of {len(likely):,} candidates")
            break
        session.settings.progress("candidates", done, max(min(len(likely), _TRIED), done + 1))
        try:
            trial = trial_of(test)
            runs = 1 if hurry else session.scaled(_CANDIDATE_RUNS)
            session.require_steady([reseeded(trial, step) for step in range(runs)], may_skip_some=True)
            found = {each: fates.under(session, trial, each) for each in reached[test] if each not in hanging}
        except Unsteady as error:
            notes.append(f"Not stable: {error}")
            continue
        except NeedsToWrite as error:
            notes.append(f"Left out ({error}; {error.help}).")
            continue
        except OutOfTime:
            limits.append(f"had tried {done:,} of {len(likely):,} candidates when the budget ran out")
            break
        hanging.update(each for each, fate in found.items() if fate == "hung")
        caught.update(each for each, fate in found.items() if fate == "caught")
        candidates.append(Candidate(test, list(found.values()).count("caught"), shared[test]))
    candidates.sort(key=lambda each: (-each.caught, each.test in siblings, -each.shared))
    uncaught = [each for each in mutants if each not in caught]
    cut_short = f"it {', and '.join(limits)}" if limits else ""
    return Ranking(candidates, len(mutants), sum(map(len, own.values())), notes, uncaught, cut_short)

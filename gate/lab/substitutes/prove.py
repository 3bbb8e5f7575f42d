"""Holds substitutes to the mutants: it proves one that the user names, and ranks the tests that could be one.

A proof shows that the substitute passes repeatedly, and turns red on bugs that the quarantined test would have caught.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from gate.errors import GateError
from gate.lab.budget import Budget, OutOfTime
from gate.lab.causes import reseeded
from gate.lab.session import Session, Unsteady
from gate.lab.substitutes.coverage import Lines, Survey, definitions_in, executed_by
from gate.lab.substitutes.mutation import Checked, Fates, Guarded, is_reached
from gate.lab.trial import Trial, with_own_file
from gate.lab.workspace.confinement import NeedsToWrite
from gate.languages.mutants import Mutant, is_among
from gate.ledger.model import proof_status
from gate.testid import covers, function_of, overlaps
from gate.text import count

_STEADY_RUNS = 10
_LEAST_RUNS = 5
_NEW_PROCESSES = 2
_TRIED = 12
_FOR_ANY = 0.2
"""While none has caught a mutant, more are tried, for this share of the time that the user is prepared to wait."""
_SIBLINGS = 3
_CANDIDATE_RUNS = 8


class Fate(NamedTuple):
    """What became of a mutant under the `substitute`: caught, survived, crashed or hung."""

    mutant: Mutant
    substitute: str


class Proof(NamedTuple):
    """How a substitute did. `fates` are of the mutants that the quarantined test catches, of so many `tried`."""

    test: str
    substitute: tuple[str, ...]
    runs: int = 0
    fates: tuple[Fate, ...] = ()
    refusal: str | None = None
    tried: int | None = None
    note: str | None = None

    @property
    def caught(self) -> int:
        return sum(fate.substitute == "caught" for fate in self.fates)

    @property
    def status(self) -> str:
        return "refused" if self.refusal else proof_status(self.caught, len(self.fates))


class NothingToProve(GateError):
    """No substitute could be proven, however good."""

    def __init__(self, checked: Checked) -> None:
        remedy = "run this where it passes" if checked.obstacle else "guard the code that decides the test's result too"
        super().__init__(str(checked.why_none), f"{remedy}, or leave the entry unproven")


def prove(
    session: Session, test: str, standing: Trial, guarded: Guarded, find_checked: Callable[[], Checked], fates: Fates
) -> Proof:
    """`standing` is the substitute's trial. The mutants are looked for only once it has shown itself stable."""
    runs = max(session.scaled(_STEADY_RUNS), _LEAST_RUNS)
    trials = [reseeded(standing, step) for step in range(runs - _NEW_PROCESSES)]
    trials += [reseeded(standing, step + 1, hashing=True).anew() for step in range(_NEW_PROCESSES)]
    proof = Proof(test, standing.subjects)
    try:
        session.require_steady(trials, may_skip_some=True)
        proof, checked = proof._replace(runs=runs), find_checked()
        if checked.why_none:
            raise NothingToProve(checked)
        while True:
            found = tuple(Fate(mutant, fates.under(session, standing, mutant)) for mutant in checked.mutants)
            caught, total = sum(fate.substitute == "caught" for fate in found), len(found) + checked.left
            # It is settled once the verdict is the same whether the substitute catches all that are left, or none.
            if not checked.further or proof_status(caught, total) == proof_status(caught + checked.left, total):
                break
            checked = checked.further()
    except Unsteady as error:
        return proof._replace(refusal=f"the substitute {error}")
    proof = proof._replace(fates=found, tried=checked.tried)
    if proof.caught:
        return proof
    if not _executes(session, standing, guarded):
        return proof._replace(refusal="the substitute executes none of the guarded code")
    which = f"the {count(len(found), 'mutant')} that the quarantined test catches"
    return proof._replace(refusal=f"the substitute cannot fail: its assertions caught none of {which}")


def _executes(session: Session, trial: Trial, guarded: Guarded) -> bool:
    executed = definitions_in(session, executed_by(session, trial).lines)
    return any(name == "*" or is_among(name, guarded[path]) for path in guarded for name in executed.get(path, ()))


def passes_in_suite(session: Session, alone: Trial, scope: tuple[str, ...], left_out: str, seconds: float) -> bool:
    """Runs a test after those under `scope` that come before it, but for the test `left_out`.

    Raises Unsteady if it fails there. False if its turn did not come within so many seconds.
    """
    trial = alone._replace(collect=with_own_file(scope, *alone.subjects))
    session.settings.progress("after the other tests", 0, None)
    try:
        if session.runner.can.mix:
            result = session.within(session.budget.at_most(seconds)).run(trial._replace(together=True))
        else:
            result = session.run(trial._replace(before=_earlier(session, trial, left_out), within=seconds))
    except GateError:
        return False
    if failure := result.failure:
        raise Unsteady(f"{session.project.shown(failure.test)} fails after the other tests: {failure.message}")
    return result.failed is False


def _earlier(session: Session, trial: Trial, left_out: str) -> tuple[str, ...]:
    """The other tests that a full run has run by the time that it comes to the last of the subjects."""

    def is_other(test: str) -> bool:
        return not any(overlaps(test, subject) for subject in trial.subjects)

    backwards = itertools.dropwhile(is_other, reversed(session.collection(trial.collect).tests))
    return tuple(test for test in backwards if is_other(test) and not (left_out and covers(left_out, test)))[::-1]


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

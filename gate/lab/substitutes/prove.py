"""Proves a substitute: it passes repeatedly, and catches the mutants that the quarantined test does."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import NamedTuple

from gate.errors import GateError
from gate.lab.causes import reseeded
from gate.lab.session import Session, Unsteady
from gate.lab.substitutes.coverage import definitions_in, executed_by
from gate.lab.substitutes.mutation import (
    Checked,
    Fates,
    Guarded,
)
from gate.lab.trial import Trial, with_own_file
from gate.languages.mutants import Mutant, is_among
from gate.ledger.model import proof_status
from gate.testid import covers, overlaps
from gate.text import count

_STEADY_RUNS = 10
_LEAST_RUNS = 5
_NEW_PROCESSES = 2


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
    ran = definitions_in(session, executed_by(session, standing).lines)
    if not any(name == "*" or is_among(name, guarded[path]) for path in guarded for name in ran.get(path, ())):
        return proof._replace(refusal="the substitute executes none of the guarded code")
    which = f"the {count(len(found), 'mutant')} that the quarantined test catches"
    return proof._replace(refusal=f"the substitute cannot fail: its assertions caught none of {which}")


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

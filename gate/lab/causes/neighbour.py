"""A test that shares a port or a path with another, and fails when the two run at the same time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from gate.lab.budget import BUDGET_RAN_OUT
from gate.lab.causes.cause import Cause, Explanation
from gate.lab.conditions.neighbour import Neighbour
from gate.lab.diagnose.experiment import Experiment
from gate.lab.session import Session
from gate.lab.trial import Claim, Trial
from gate.testid import covers

_MOST_PAIRS = 4
_MOST_STOPS = 5


class NeighbourCause(Cause):
    name = cell = "neighbour"
    first_move = "Give each test its own: port 0 lets the system choose a free one, and tmp_path is a private folder."
    conditions = (Neighbour,)
    needs_culprits = True
    runs_to_release = 5  # The two are made to meet, so every run fails until they no longer can.
    similar_trials = "with the two tests meeting at other moments"

    def applies(self, experiment: Experiment) -> bool:
        return not experiment.turned

    def search(self, experiment: Experiment) -> Explanation | None:
        experiment.later(lambda: self._search(experiment))  # By then the other tests have run, and shown what they use.
        return None

    def _search(self, experiment: Experiment) -> Explanation | None:
        with experiment.cell(self.cell, 0.5):
            experiment.require(experiment.usual.under(Neighbour("", "", 0, 0)))
            pairs = [] if experiment.usually_fails else list(_pairs(experiment))
            if not pairs:
                experiment.pass_over(self.cell, "no other test was seen to use a port or a path that it uses")
            order, cell = experiment.cells["order"], experiment.cells[self.cell]  # Passing over makes a new cell.
            if order.reason == BUDGET_RAN_OUT:
                cell.leave_untested(BUDGET_RAN_OUT)
            elif order.runs and not order.complete:
                cell.leave_untested("not all the other tests were run")
            for other, shared, ours, theirs in pairs[:_MOST_PAIRS]:
                plan = Neighbour(other, shared, 0, experiment.session.settings.max_delay)
                if trial := experiment.first_to_fail(
                    _meetings(experiment.usual, plan, ours.uses, theirs.uses), self.cell
                ):
                    summary = f"It fails while {experiment.session.project.shown(other)} runs too: both use {shared}."
                    places = tuple(dict.fromkeys((ours.place, theirs.place)))
                    return Explanation(self, summary, trial, (other,), places=places)
        return None

    def failing(self, alone: Trial, culprits: tuple[str, ...]) -> Trial:
        plan = alone.conditions.get(Neighbour)
        return alone.under(plan and replace(plan, neighbour=culprits[0]))

    def similar(self, session: Session, failing: Trial, scope: tuple[str, ...]) -> list[Trial]:
        plan = failing.conditions.get(Neighbour)
        return _meetings(failing, plan, _MOST_STOPS, _MOST_STOPS) if plan else []


def _pairs(experiment: Experiment) -> Iterator[tuple[str, str, Claim, Claim]]:
    """One other test for each port or path, and for each line that uses it."""
    own = {
        name: claim
        for test, claims in experiment.claims.items()
        if covers(experiment.test, test)
        for name, claim in claims.items()
    }
    seen = set()
    for other, claims in list(experiment.claims.items()):
        for name in sorted(own.keys() & claims.keys()) if not covers(experiment.test, other) else ():
            if (own[name].alters or claims[name].alters) and (name, claims[name].place) not in seen:
                seen.add((name, claims[name].place))
                yield experiment.session.stable(other), name, own[name], claims[name]


def _meetings(alone: Trial, plan: Neighbour, our_uses: int, their_uses: int) -> list[Trial]:
    ours, theirs = (range(1, min(2 * uses, _MOST_STOPS + 1)) for uses in (our_uses, their_uses))
    return [alone.under(replace(plan, stops_at=at)) for at in sorted([*(-at for at in theirs), *ours], key=abs)]

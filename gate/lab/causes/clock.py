"""A test that fails at some dates, times of day or time zones."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterator, Sequence

from gate.lab.causes.cause import Cause, Explanation
from gate.lab.causes.moments import Moment, moments
from gate.lab.conditions.clock import Clock, Zone
from gate.lab.diagnose.experiment import Experiment
from gate.lab.session import Session
from gate.lab.trial import Trial
from gate.ledger.model import utc_today
from gate.text import some


class ClockCause(Cause):
    name = "clock"
    first_move = "Check whether the code is right at that moment. If it is, freeze the time and zone in the test."
    cell = "clock"
    conditions = (Clock, Zone)
    similar_trials = "at other moments"

    def applies(self, experiment: Experiment) -> bool:
        return True

    def search(self, experiment: Experiment) -> Explanation | None:
        """It takes one frozen moment that always fails and one that always passes. Freezing alone can break a test."""
        with experiment.cell(self.cell, 0.6) as cell:
            wanted, recorded = list(moments(utc_today())), experiment.recorded
            experiment.require(_at(experiment.usual, wanted[0], False))
            if recorded and recorded.clock:
                wanted.insert(1, Moment("the moment of the recorded failure", recorded.clock, recorded.zone or "UTC"))
            seen = experiment.observed()
            others = experiment.reached | ({"the times of files"} if seen.file_times else set())
            alone = experiment.usual._replace(fresh=seen.clock_at_import)
            if found := self._among(experiment, alone, wanted, wary=bool(others) and not experiment.usually_fails):
                return found
            if others:
                cell.leave_untested(f"it uses {some(sorted(others))}, whose clock cannot be frozen")
            elif cell.runs and not experiment.usually_fails and cell.failures == cell.runs:
                cell.leave_untested("it fails under every frozen clock, so freezing tells nothing")
            elif why := Zone("UTC").why_not_here():
                cell.leave_untested(why)
        return None

    def _among(self, experiment: Experiment, alone: Trial, wanted: Sequence[Moment], wary: bool) -> Explanation | None:
        """If `wary`, the test also meets a clock that runs on, and may fail only because ours is far from that one."""
        # A test that waits for time to pass needs a clock that runs.
        stopped = experiment.run(_at(alone, wanted[0], False))
        hung = experiment.last.failure is not None and experiment.last.failure.outcome == "hang"
        ticking = bool(stopped) and (hung or experiment.run(_at(alone, wanted[0], True)) is False)
        named = {_at(alone, moment, ticking): moment for moment in _possible(wanted)}
        seen: dict[bool, list[Trial]] = {True: [], False: []}
        for done, (trial, result) in enumerate(experiment.session.each(named), 1):
            experiment.session.settings.progress(self.cell, done, len(named))
            if (failed := experiment.count(trial, result, self.cell)) is not None:
                seen[failed].append(trial)
            for failing, passing in itertools.product(seen[True], seen[False]):
                bad, good = named[failing], named[passing]
                if wary and not _is_nearer(bad, good):
                    continue
                with experiment.following_a_lead():
                    odd, other = (passing, failing) if experiment.usually_fails else (failing, passing)
                    if not experiment.differs(odd, self.cell, other, always=True):
                        return None
                summary = f"It fails at {bad.name} ({bad.instant}, {bad.zone}), and passes at {good.name}."
                return Explanation(self, summary, failing, passing=passing)
        return None

    def failing(self, alone: Trial, culprits: tuple[str, ...]) -> Trial:
        return alone.after(culprits)._replace(fresh=True)  # A module may read the clock as it is imported.

    def similar(self, session: Session, failing: Trial) -> list[Trial]:
        clock = failing.conditions.get(Clock)
        return [_at(failing, moment, bool(clock and clock.ticking)) for moment in _possible(moments(utc_today()))]

    def passing(self, alone: Trial) -> Iterator[Trial]:
        return (_at(alone._replace(fresh=True), moment, False) for moment in _possible(moments(utc_today())))


def _at(trial: Trial, moment: Moment, ticking: bool) -> Trial:
    zone = Zone(moment.zone)
    return trial.under(Clock(moment.instant, ticking or moment.crossing), None if zone.why_not_here() else zone)


def _possible(wanted: Sequence[Moment] | Iterator[Moment]) -> list[Moment]:
    """A system that cannot change its zone still tries the moments that are about the date."""
    return [moment for moment in wanted if moment.zone == "UTC" or not Zone(moment.zone).why_not_here()]


def _is_nearer(one: Moment, other: Moment) -> bool:
    """Whether one moment lies between the present and the other."""
    ours, theirs = (Clock(each.instant).timestamp - time.time() for each in (one, other))
    return 0 < ours <= theirs or theirs <= ours < 0

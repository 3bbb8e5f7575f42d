"""A test that fails at some dates, times of day or time zones."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterator, Sequence

from gate.lab.causes.cause import Cause, Explanation
from gate.lab.causes.moments import Moment, moments
from gate.lab.conditions.clock import Clock, Zone
from gate.lab.conditions.fine_clock import CoarseClock, SecondEnds
from gate.lab.diagnose.experiment import Experiment
from gate.lab.session import Session
from gate.lab.trial import Trial
from gate.ledger.model import utc_today
from gate.text import some

_STEP = 0.004
"""Finer than on Windows, so that a test which sleeps a little to get a new reading is left alone."""
# At any time, the date in one of the two farthest zones is not UTC's.
_ZONES = ("UTC", "Pacific/Kiritimati", "Pacific/Pago_Pago", "Asia/Kathmandu", "America/New_York")
_READINGS = 4
_MOST_PLACES = 10


class ClockCause(Cause):
    name = "clock"
    first_move = "Check whether the code is right at that moment. If it is, freeze the time and zone in the test."
    cell = "clock"
    conditions = (Clock, Zone, CoarseClock, SecondEnds)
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
            uses = experiment.observed().uses
            others = experiment.reached | ({"the times of files"} if "file times" in uses else set())
            alone = experiment.usual._replace(fresh="clock at import" in uses)
            if "clock" not in uses and "zone" not in uses:  # Native code may still read it.
                wanted = list({moment.zone: moment for moment in wanted[::-1]}.values())[::-1]
                wanted.sort(key=lambda moment: moment.zone != "UTC")
                cell.reason = "it was not seen to read the date, so one moment was tried in each zone"
            wary = bool(others) and not experiment.usually_fails
            if found := self._fine(experiment) or self._among(experiment, alone, wanted, wary):
                return found._replace(
                    places=(*uses.get("clock", ()), *uses.get("zone", ()), *found.places)[:_MOST_PLACES]
                )
            if others:
                cell.leave_untested(f"it uses {some(sorted(others))}, whose clock cannot be frozen")
            elif not experiment.usually_fails and _always_fails_frozen(experiment):
                cell.leave_untested("it fails under every frozen clock, so freezing tells nothing")
            elif why := Zone("UTC").why_not_here():
                cell.leave_untested(why)
        return None

    def _fine(self, experiment: Experiment) -> Explanation | None:
        """A clock that tells the true time, but is coarse or about to pass into the next second."""
        uses, usual = experiment.observed().uses, experiment.usual
        if experiment.usually_fails or not ("clock" in uses or "timer" in uses):
            return None
        coarse, *endings = _fine_trials(usual)
        if self._fails_more(experiment, coarse, usual):
            summary = f"It fails under a coarse clock, where readings within {_STEP * 1000:g} ms are the same."
            move = "Do not count on two readings of the clock to differ: add a counter, or use a unique id."
            return Explanation(self, summary, coarse, places=uses.get("timer", ()), first_move=move)
        for readings, ending in enumerate(endings if "clock" in uses else (), 1):
            control = usual.under(SecondEnds(readings, mid_second=True))
            if self._fails_more(experiment, ending, control):
                move = "Read the clock once and pass that on, or freeze it in the test."
                return Explanation(
                    self, "It fails if a second ends between two readings of the clock.", ending, first_move=move
                )
        return None

    def _fails_more(self, experiment: Experiment, trial: Trial, control: Trial) -> bool:
        """Each of these clocks gives chance another try, so a test that also fails by itself has to show it twice."""
        if not experiment.first_to_fail([trial], self.cell, control):
            return False
        if experiment.is_steady and not any(experiment.outcomes[control]):
            return True
        with experiment.following_a_lead():
            return experiment.differs(trial, self.cell, control)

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

    def similar(self, session: Session, failing: Trial, scope: tuple[str, ...]) -> list[Trial]:
        if not session.sees_inside:
            return list(in_zones(failing))
        if (clock := failing.conditions.get(Clock)) is None:
            return _fine_trials(failing._replace(conditions=failing.conditions.without(CoarseClock, SecondEnds)))
        return [_at(failing, moment, clock.ticking) for moment in _possible(moments(utc_today()))]

    def passing(self, alone: Trial) -> Iterator[Trial]:
        yield from (_at(alone._replace(fresh=True), moment, False) for moment in _possible(moments(utc_today())))
        yield alone  # It may need a clock that runs.
        yield from in_zones(alone)


def in_zones(alone: Trial) -> Iterator[Trial]:
    return (alone.under(Zone(name)) for name in _ZONES)


def _fine_trials(alone: Trial) -> list[Trial]:
    return [alone.under(CoarseClock(_STEP)), *(alone.under(SecondEnds(n)) for n in range(1, _READINGS + 1))]


def _always_fails_frozen(experiment: Experiment) -> bool:
    frozen = [seen for trial, seen in experiment.outcomes.items() if trial.conditions.get(Clock)]
    return any(frozen) and all(map(all, frozen))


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

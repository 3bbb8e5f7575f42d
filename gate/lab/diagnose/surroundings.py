"""The searches that vary what is around the test: listings, garbage, locale, load, neighbours and the clock."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import nullcontext

from gate.errors import GateError
from gate.lab.budget import OutOfTime
from gate.lab.causes import CLOCK, GARBAGE, LOAD, LOCALE, MAP_ORDER, NEIGHBOUR, RACE, Cause
from gate.lab.conditions.clock import FINE_CLOCKS, Clock, Moment, SecondEnds, Zone, moments
from gate.lab.conditions.neighbour import Neighbour
from gate.lab.conditions.startup import Locale, Processors, RaceDetector
from gate.lab.diagnose.diagnosis import Explanation
from gate.lab.diagnose.experiment import MOST_PLACES, Experiment
from gate.lab.runners.runner import CannotRun
from gate.lab.trial import ResourceUse, Trial
from gate.ledger.model import utc_today
from gate.testid import covers
from gate.text import some

_MOST_PAIRS = 4


def among_variants(cause: Cause, experiment: Experiment) -> Explanation | None:
    """The search for any cause that has a `summary`: it tries the cause's variants, one after another."""
    with experiment.cell(cause.cell, 0.3) as cell:
        at_import, places = cause.at_import, experiment.uses(cause.cell)
        if cause.unused:
            if not places:
                cell.pass_over(cause.unused)
                return None
            at_import = f"{cause.cell} at import" in experiment.observed().uses
        trials = experiment.session.possible(cause.varied(experiment.usual._replace(fresh=at_import)))
        if found := experiment.contrast(trials, cause.cell):
            return Explanation(cause, cause.summary, found.failing, passing=found.passing, places=places)
    return None


def garbage(experiment: Experiment) -> Explanation | None:
    early, never = GARBAGE.varied(experiment.usual)
    with experiment.cell(GARBAGE.cell, 0.3):
        if found := experiment.contrast([never, early], GARBAGE.cell):
            when = "is collected early" if found.failing == early else "is not collected in time"
            places = tuple(dict.fromkeys(experiment.session.run(early).seen.places))
            return Explanation(GARBAGE, f"It fails if garbage {when}.", found.failing, places=places[:5])
    return None


def locales(experiment: Experiment) -> Explanation | None:
    with experiment.cell("locale", 0.3) as cell:
        is_watched = experiment.session.runner.can.watch
        places = experiment.uses("locale") if is_watched else ()
        if is_watched and not places:
            cell.pass_over("it uses no locale or default encoding")
            return None
        trials = experiment.session.possible(LOCALE.varied(experiment.usual))
        if len(trials) < len(LOCALE.variants):
            cell.reason = f"{len(trials)} of the {len(LOCALE.variants)} locales are installed"
        try:
            found = experiment.contrast(trials, "locale")
        except OutOfTime:
            raise
        except GateError as error:
            raise CannotRun("the tests cannot be collected under another locale") from error
        if found and (locale := found.failing.conditions.get(Locale)):
            ascii = ", where the default encoding is ASCII" if is_watched and locale.locale == "C" else ""
            summary = f"It fails under the locale {locale.locale}{ascii}."
            move = "" if is_watched else "Name the locale wherever the code formats, parses or sorts."
            return Explanation(LOCALE, summary, found.failing, passing=found.passing, places=places, first_move=move)
    return None


def map_orders(experiment: Experiment) -> Explanation | None:
    """Looks for an order of maps that always fails and one that always passes. A race would still give both."""
    # A Go test that fails at times by itself is a lead: this is the likeliest cause, and its first build is slow.
    with experiment.cell(MAP_ORDER.cell, 0.6), nullcontext() if experiment.is_steady else experiment.following_a_lead():
        if found := experiment.contrast(MAP_ORDER.varied(experiment.usual), MAP_ORDER.cell):
            summary = "It fails or passes with the order in which Go ranges over a map."
            return Explanation(MAP_ORDER, summary, found.failing, passing=found.passing)
    return None


def race_detector(experiment: Experiment) -> Explanation | None:
    trial = experiment.usual.under(RaceDetector(True))
    with experiment.cell("race", 0.6):
        if experiment.first_to_fail([trial, trial], "race"):
            return Explanation(RACE, "It fails under the race detector.", trial)
    return None


def under_load(experiment: Experiment) -> Explanation | None:
    with experiment.cell("load", 0.6):
        if trial := experiment.first_to_fail(experiment.session.possible(LOAD.varied(experiment.usual)), "load"):
            threads = trial.conditions.get(Processors)
            how = f"with GOMAXPROCS={threads.gomaxprocs}" if threads else "while other processes keep every core busy"
            return Explanation(LOAD, f"It fails more often {how}.", trial)
    return None


def neighbours(experiment: Experiment) -> Explanation | None:
    """Runs the test at the same time as each other test that was seen to use one of its ports or paths."""
    with experiment.cell("neighbour", 0.5) as cell:
        order, pairs = experiment.cells["order"], [] if experiment.usually_fails else list(_pairs(experiment))
        if order.is_cut_off:
            cell.cut_off()
        elif order.runs and not order.complete:
            cell.leave_untested("not all the other tests were run")
        elif experiment.usually_fails:
            cell.pass_over("it fails without a neighbour")
        elif not pairs:
            cell.pass_over("no other test was seen to use a port or a path that it uses")
        for other, shared, ours, theirs in pairs[:_MOST_PAIRS]:
            plans = Neighbour(other, shared, 0, experiment.session.settings.max_delay).meetings(ours.uses, theirs.uses)
            if trial := experiment.first_to_fail([experiment.usual.under(plan) for plan in plans], "neighbour"):
                summary = f"It fails while {experiment.session.project.shown(other)} runs too: both use {shared}."
                places = tuple(dict.fromkeys((ours.place, theirs.place)))
                return Explanation(NEIGHBOUR, summary, trial, (other,), places=places)
    return None


def _pairs(experiment: Experiment) -> Iterator[tuple[str, str, ResourceUse, ResourceUse]]:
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


def at_moments(experiment: Experiment) -> Explanation | None:
    """Looks for a frozen moment that always fails and one that always passes, as freezing alone can break a test."""
    with experiment.cell(CLOCK.cell, 0.6) as cell:
        wanted, recorded = list(moments(utc_today())), experiment.recorded
        if why := experiment.session.runner.why_not(experiment.usual.under(*wanted[0].held(False))):
            raise CannotRun(why)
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
        if found := _fine(experiment) or _at_one_of(experiment, alone, wanted, wary):
            return found._replace(places=(*uses.get("clock", ()), *uses.get("zone", ()), *found.places)[:MOST_PLACES])
        frozen = [seen for trial, seen in experiment.outcomes.items() if trial.conditions.get(Clock)]
        if others:
            cell.leave_untested(f"it uses {some(sorted(others))}, whose clock cannot be frozen")
        elif not experiment.usually_fails and any(frozen) and all(map(all, frozen)):
            cell.leave_untested("it fails under every frozen clock, so freezing tells nothing")
        elif why := Zone("UTC").why_not_here():
            cell.leave_untested(why)
    return None


def in_zones(experiment: Experiment) -> Explanation | None:
    """Varies only the zone, for a runner whose clock cannot be set."""
    with experiment.cell(CLOCK.cell, 0.4) as cell:
        cell.reason = "only zones were tried, at the present time"
        found = experiment.contrast(CLOCK.varied(experiment.usual), CLOCK.cell)
        if found and (bad := found.failing.conditions.get(Zone)) and (good := found.passing.conditions.get(Zone)):
            summary = f"It fails in the zone {bad.zone}, and passes in {good.zone}."
            return Explanation(CLOCK, summary, found.failing, passing=found.passing)
    return None


def _fine(experiment: Experiment) -> Explanation | None:
    """Tries clocks that tell the true time, but are coarse or about to pass into the next second."""
    uses, usual = experiment.observed().uses, experiment.usual
    if experiment.usually_fails or not ("clock" in uses or "timer" in uses):
        return None
    coarse, *endings = map(usual.under, FINE_CLOCKS)
    if _fails_more(experiment, coarse, usual):
        step = FINE_CLOCKS[0].clock_step
        summary = f"It fails under a coarse clock, where readings within {step * 1000:g} ms are the same."
        move = "Do not count on two readings of the clock to differ: add a counter, or use a unique id."
        return Explanation(CLOCK, summary, coarse, places=uses.get("timer", ()), first_move=move)
    for readings, ending in enumerate(endings if "clock" in uses else (), 1):
        control = usual.under(SecondEnds(readings, mid_second=True))
        if _fails_more(experiment, ending, control):
            move = "Read the clock once and pass that on, or freeze it in the test."
            return Explanation(
                CLOCK, "It fails if a second ends between two readings of the clock.", ending, first_move=move
            )
    return None


def _fails_more(experiment: Experiment, trial: Trial, control: Trial) -> bool:
    """Each of these clocks gives chance another try, so a test that also fails by itself has to show it twice."""
    if not experiment.first_to_fail([trial], CLOCK.cell, control):
        return False
    if experiment.is_steady and not any(experiment.outcomes[control]):
        return True
    with experiment.following_a_lead():
        return experiment.differs(trial, CLOCK.cell, control)


def _at_one_of(experiment: Experiment, alone: Trial, wanted: Sequence[Moment], wary: bool) -> Explanation | None:
    """Finds a moment that fails and one that passes.

    If `wary`, the test also meets a clock that we cannot freeze, and may fail only because ours is far from that one.
    A failure then counts only if a moment that is further off passes.
    """
    # A test that waits for time to pass needs a clock that runs.
    stopped = experiment.run(alone.under(*wanted[0].held(False)))
    hung = experiment.last.failure is not None and experiment.last.failure.outcome == "hang"
    ticking = bool(stopped) and (hung or experiment.run(alone.under(*wanted[0].held(True))) is False)
    named = {alone.under(*moment.held(ticking)): moment for moment in wanted if moment.is_possible}
    found = experiment.contrast(
        list(named), CLOCK.cell, lambda failing, passing: not wary or _is_nearer(named[failing], named[passing])
    )
    if not found:
        return None
    bad, good = named[found.failing], named[found.passing]
    summary = f"It fails at {bad.name} ({bad.instant}, {bad.zone}), and passes at {good.name}."
    return Explanation(CLOCK, summary, found.failing, passing=found.passing)


def _is_nearer(one: Moment, other: Moment) -> bool:
    """Whether one moment lies between the present and the other."""
    ours, theirs = (Clock(each.instant).timestamp - time.time() for each in (one, other))
    return 0 < ours <= theirs or theirs <= ours < 0

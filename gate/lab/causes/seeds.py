"""The `repeat`, `seed` and `clock` cells: the test alone, with one input varied at a time."""

from __future__ import annotations

import datetime
import itertools
import random
import time
from collections.abc import Iterable
from importlib.util import find_spec

from gate.lab.causes.moments import Moment, moments
from gate.lab.diagnose.diagnosis import Cause
from gate.lab.diagnose.experiment import Experiment
from gate.lab.trial import Pins, Trial
from gate.ledger.model import utc_today
from gate.text import some

_NEW_LOOK = 20


def repeat(experiment: Experiment) -> Cause | None:
    twice = experiment.usual._replace(times=2)
    with experiment.cell("repeat", 0.3):
        if experiment.is_odd(twice, "repeat") and not experiment.usually_fails:
            with experiment.following_a_lead():
                if experiment.differs(twice, "repeat") and experiment.is_steady:
                    return Cause("self-polluting", "It passes once, and fails on its second run in one process.", twice)
    return None


def seed(experiment: Experiment) -> tuple[Cause, Trial] | None:
    """The cause, and a trial that passes."""
    usual, chance = experiment.usual, random.Random(experiment.session.settings.seed)
    seeds = [chance.randrange(1, 2**32) for _ in range(experiment.runs)]
    # These need a new process each: the hash seed is fixed at start, and a module may draw numbers as it is imported.
    dear = seeds[: max(3, experiment.runs // 5)]

    def drawing(number: int, fresh: bool = False) -> Trial:
        return usual._replace(pins=usual.pins._replace(random_seed=number), fresh=fresh)

    def hashing(number: int) -> Trial:
        return usual._replace(pins=usual.pins._replace(hash_seed=number))

    trials = [
        *map(drawing, seeds[:20]),
        *map(hashing, dear if experiment.session.fixed_hash_seed is None else ()),
        *(drawing(n, True) for n in dear[::2]),
        *map(drawing, seeds[20:]),
    ]
    with experiment.cell("seed", 0.5) as cell:
        if experiment.session.fixed_hash_seed is not None:
            cell.reason = "no other hash seed was tried, since PYTHONHASHSEED is set"
        for odd in experiment.odd_among(trials, "seed", len(trials)):
            hashed = odd.pins.hash_seed != usual.pins.hash_seed
            # A new process is itself a difference, so it is compared with another new process.
            like = usual._replace(fresh=True) if hashed or odd.fresh else usual
            with experiment.following_a_lead():
                if experiment.differs(odd, "seed", like, always=True):
                    failing, passing = (usual, odd) if experiment.usually_fails else (odd, usual)
                    name, at = ("hash", 0) if hashed else ("random", 1)
                    summary = f"It fails with {name} seed {failing.pins[at]}, and passes with {passing.pins[at]}."
                    return Cause("hash-seed" if hashed else "random", summary, failing), passing
            is_mixed = len(set(experiment.outcomes[odd])) > 1
            if is_mixed and like != usual and experiment.is_steady:
                # New processes disagree where forks do not, so chance may be settled at import.
                experiment.session.stop_forking()
                next(experiment.repeat_alone(_NEW_LOOK), None)
            if is_mixed or not experiment.is_steady:
                break
    return None


def clock(experiment: Experiment, recorded: Pins | None) -> tuple[Cause, Trial] | None:
    """It takes one frozen moment that always fails and one that always passes. Freezing alone can break a test."""
    with experiment.cell("clock", 0.6) as cell:
        if find_spec("time_machine") is None:
            cell.complete, cell.reason = False, "time-machine is not installed; it comes with the extra [lab]"
            return None
        probe = experiment.session.run(experiment.usual._replace(fresh=True, observe=True))
        fresh = bool(probe.seen.clock_at_import)
        wanted = list(moments(utc_today()))
        if recorded and recorded.clock:
            wanted.insert(1, Moment("the moment of the recorded failure", recorded.clock, recorded.zone or "UTC"))
        others = experiment.reached | ({"the times of files"} if probe.seen.file_times else set())
        found = _among(experiment, wanted, fresh, wary=bool(others) and not experiment.usually_fails)
        if found is None and others:
            cell.complete, cell.reason = False, f"it uses {some(sorted(others))}, whose clock cannot be frozen"
        elif found is None and cell.runs and not experiment.usually_fails and cell.failures == cell.runs:
            cell.complete, cell.reason = False, "it fails under every frozen clock, so freezing tells nothing"
        return found
    return None


def _among(experiment: Experiment, wanted: Iterable[Moment], fresh: bool, wary: bool) -> tuple[Cause, Trial] | None:
    """If `wary`, the test also meets a clock that runs on, and may fail only because ours is far from that one."""

    def at(moment: Moment, ticking: bool) -> Trial:
        pins = experiment.usual.pins._replace(
            clock=moment.instant, zone=moment.zone, ticking=ticking or moment.crossing
        )
        return experiment.usual._replace(pins=pins, fresh=fresh)

    first, *rest = wanted
    # A test that waits for time to pass needs a clock that runs.
    stopped = experiment.run(at(first, False))
    hung = experiment.last.failure is not None and experiment.last.failure.outcome == "hang"
    ticking = bool(stopped) and (hung or experiment.run(at(first, True)) is False)
    named = {at(moment, ticking): moment for moment in (first, *rest)}
    seen: dict[bool, list[Trial]] = {True: [], False: []}
    for done, (trial, result) in enumerate(experiment.session.each(named), 1):
        experiment.session.settings.progress("clock", done, len(named))
        if (failed := experiment.count(trial, result, "clock")) is not None:
            seen[failed].append(trial)
        for failing, passing in itertools.product(seen[True], seen[False]):
            if wary and not _is_nearer(named[failing], named[passing]):
                continue
            with experiment.following_a_lead():
                odd, other = (passing, failing) if experiment.usually_fails else (failing, passing)
                if not experiment.differs(odd, "clock", other, always=True):
                    return None
            bad, good = named[failing], named[passing]
            summary = f"It fails at {bad.name} ({bad.instant}, {bad.zone}), and passes at {good.name}."
            return Cause("clock", summary, failing), passing
    return None


def _is_nearer(one: Moment, other: Moment) -> bool:
    """Whether one moment lies between the present and the other."""
    ours, theirs = (datetime.datetime.fromisoformat(each.instant).timestamp() - time.time() for each in (one, other))
    return 0 < ours <= theirs or theirs <= ours < 0

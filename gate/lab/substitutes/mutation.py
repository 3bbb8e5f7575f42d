"""Runs tests on mutants, to find the bugs that each would catch.

A mutant is the guarded code with one small bug put in. Those that the quarantined test catches are the bugs that could
ship unnoticed while it is quarantined.
"""

from __future__ import annotations

import math
import random
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from gate.errors import GateError
from gate.evidence.observation import Observation, Tally
from gate.lab.budget import Budget, OutOfTime, by_turns
from gate.lab.session import Session, Unsteady
from gate.lab.substitutes.coverage import Executed, Lines, Subject
from gate.lab.trial import Result, Run, Trial
from gate.lab.workspace.confinement import NeedsToWrite
from gate.languages.mutants import Mutant, mutants_of
from gate.text import count, some

MUTANTS = 30
_PERSISTENCE = 5
"""So many times the usual number are tried before we say that a test catches none."""
_LOOKS = 3
_DOUBT = 0.001
_BEFORE_CONSTANTS, _CONSTANTS = 15, 3

# Each file's guarded definitions, where `*` is all of them.
Guarded = Mapping[str, Sequence[str]]


class Passing(NamedTuple):
    """A trial in which the quarantined test passes, and how often it fails there all the same."""

    trial: Trial
    rate: float

    @property
    def repeats(self) -> int:
        """How many times in a row it has to fail on a mutant, for chance to be no likely explanation."""
        return max(math.ceil(math.log(_DOUBT, self.rate)), 2) if self.rate else 2


class Checked(NamedTuple):
    """The `mutants` that the quarantined test catches, of so many that were `tried`."""

    mutants: tuple[Mutant, ...] = ()
    tried: int = 0
    obstacle: str = ""
    """Why none could be tried, as in "it is skipped"."""
    left: int = 0
    """How many more are worth trying, if a proof is still open."""
    further: Callable[[], Checked] | None = None
    """Tries the next of those."""

    @property
    def why_none(self) -> str | None:
        """Why there is no mutant for a substitute to catch."""
        if self.obstacle:
            return f"the quarantined test cannot show which bugs it would catch: {self.obstacle}"
        if not self.tried:
            return "the guarded code that the quarantined test executes has nothing to mutate"
        tried = count(self.tried, "mutant")
        return None if self.mutants else f"the quarantined test catches nothing: none of {tried} of the guarded code"


def where_it_passes(session: Session, trials: Iterable[Trial], alone: Tally) -> Passing | None:
    """The first trial that passes every time, or else the one that fails least. None if it fails in every run.

    A few passes do not outweigh the record of its runs `alone`, if that shows it failing at times. Raises GateError if
    the test is skipped.
    """
    best: Passing | None = None
    known = alone.failures / (alone.runs + _LOOKS) if alone.is_flaky else 0
    for trial in trials:
        runs = session.repeat([trial] * _LOOKS, "first runs", _LOOKS)
        tally = Tally.of(Observation(seen.failed) for _, _, seen in runs)  # A pass counts, whatever ran first.
        if not tally.failures:
            return Passing(trial, max(known, best.rate / 2 if best else 0))
        rate = max(known, (tally.failures + 1) / (tally.runs + 2))
        if tally.is_flaky and (best is None or rate < best.rate):
            best = Passing(trial, rate)
    return best


class Fates:
    """What became of each mutant under each test: caught, survived, crashed or hung. No pair is run twice.

    A mutant runs confined, and so does its control: the same trial on the true code.
    """

    def __init__(self) -> None:
        self._known: dict[tuple[tuple[str, ...], Mutant], str] = {}
        self._has_caught: set[tuple[str, ...]] = set()
        self._controls: dict[Trial, Result] = {}

    def under(self, session: Session, trial: Trial, mutant: Mutant) -> str:
        """A mutant's fate under a substitute. Its first catch has to repeat, with a pass on the true code after it."""
        if (key := (trial.subjects, mutant)) not in self._known:
            is_first = trial.subjects not in self._has_caught
            fate = self._known[key] = self.of(session, trial, mutant, 3 if is_first else 1)
            if fate == "caught" and is_first:
                if failure := _control(session, trial.anew() if mutant.at_import else trial, 3).failure:
                    raise Unsteady(f"{session.project.shown(failure.test)} failed with no mutant: {failure.message}")
                self._has_caught.add(trial.subjects)
        return self._known[key]

    def of(self, session: Session, trial: Trial, mutant: Mutant, times: int) -> str:
        """A mutant's fate. It is caught if an assertion fails so many `times` in a row: anyone notices a crash."""
        trial = trial.anew() if mutant.at_import else trial
        result = _mutated(session, trial, mutant)
        if not result.runs and not trial.fresh:  # It does not fit the loaded code.
            result = _mutated(session, trial := trial.anew(), mutant)
        if result.runs and not result.failure:
            return "survived"
        # No other run comes between these, or a test that fails by turns could fail in each.
        repeats = _asserts(result) and all(_asserts(_mutated(session, trial, mutant)) for _ in range(times - 1))
        if trial not in self._controls:
            self._controls[trial] = _control(session, trial, max(times, 3))
        if not _asserts(result) or result.seen.refused - self._controls[trial].seen.refused:
            return "hung" if any(run.outcome == "hang" for run in result.runs) else "crashed"
        return "caught" if repeats else "survived"


def caught_by(session: Session, passing: Passing, mutants: Sequence[Mutant], most: int, hurry: Budget) -> Checked:
    """Tries `most` mutants, and up to as many again in the definitions where the test has caught one.

    Once `hurry` is spent, half as many will do. Where each run starts a process, the second lot is `left` for later.
    """
    waiting, caught, fates = list(mutants), list[Mutant](), Fates()
    hangs = Counter[tuple[str, str]]()

    def go_on(least: int) -> Checked:
        while True:
            tried, promising = len(mutants) - len(waiting), set(map(_home, caught))
            found = Checked(tuple(sorted(caught, key=lambda each: (each.path, each.line))), tried)
            has_enough = bool(caught) and tried >= (most / 2 if hurry.is_spent else most)
            leads = [each for each in waiting if _home(each) in promising and not each.at_import]
            left = min(len(leads if has_enough else waiting), most * (2 if caught else _PERSISTENCE) - tried)
            if left <= 0:
                return found
            if has_enough and tried >= least and not session.runner.can.run_cheaply:
                return found._replace(left=left, further=cache(lambda: go_on(len(mutants) - len(waiting) + 1)))
            # A hang costs seconds, so a definition that has had two waits for the others.
            hanging = {home for home, times in hangs.items() if times > 1} - promising
            mutant = leads[0] if has_enough else min(waiting, key=lambda each: _home(each) in hanging)
            session.settings.progress("mutants", tried, max(min(most, len(mutants)), tried + 1))
            try:
                fate = fates.of(session, passing.trial, mutant, passing.repeats)
            except OutOfTime:
                if caught:
                    return found
                raise
            waiting.remove(mutant)
            if fate == "caught":
                caught.append(mutant)
            hangs[_home(mutant)] += fate == "hung"

    return go_on(0)


def _home(mutant: Mutant) -> tuple[str, str]:
    return mutant.path, mutant.definition


def _control(session: Session, trial: Trial, times: int) -> Result:
    """A confined run on the true code. If so many fail, and a free run passes, a mutant can show nothing."""
    confined = trial._replace(confined=True)
    result = session.run(confined)
    if result.failure and all(session.run(confined).failure for _ in range(times)) and not session.run(trial).failure:
        raise NeedsToWrite(some([session.project.shown(test) for test in trial.subjects]), ())
    return result


def _mutated(session: Session, trial: Trial, mutant: Mutant) -> Result:
    try:
        return session.run(trial._replace(mutant=(mutant.path, mutant.source)))
    except OutOfTime:
        raise
    except GateError:  # It does not compile, or it broke what the runner loads before any test.
        return Result((Run(trial.subjects[0], "error"),))


def _asserts(result: Result) -> bool:
    return any(run.outcome == "assertion" for run in result.runs)


def mutants_for(session: Session, guarded: Guarded, executed: Executed, subject: Subject) -> list[Mutant]:
    """The mutants of the guarded lines that a test executes, and of the constants that those read.

    There are usually far more than there is time for, so those to try first come first.
    """
    every = fairly(
        mutant
        for path, names in guarded.items()
        if path in executed.loaded
        for mutant in mutants_of(path, session.source(path), names, executed.lines.get(path, ()))
    )
    turns = Counter[tuple[str, str]]()

    def due(mutant: Mutant) -> float:
        """A definition that the test is about has its turn three or five times as often."""
        turns[home := _home(mutant)] += 1
        return turns[home] / (1 + 2 * subject.signs(*home))

    every.sort(key=due)
    lines = [mutant for mutant in every if is_reached(mutant, executed.lines)]
    constants = [mutant for mutant in every if not is_reached(mutant, executed.lines)]
    constants.sort(key=lambda mutant: mutant.path not in executed.lines)  # A file that is only imported matters least.
    # A constant needs a new process, so few come early.
    return [*lines[:_BEFORE_CONSTANTS], *constants[:_CONSTANTS], *lines[_BEFORE_CONSTANTS:], *constants[_CONSTANTS:]]


def is_reached(mutant: Mutant, reach: Lines) -> bool:
    return not reach.get(mutant.path, set()).isdisjoint(mutant.lines)


def fairly(mutants: Iterable[Mutant]) -> list[Mutant]:
    """Definitions take turns, and so do the kinds within each, so that the first few are a fair sample."""
    groups: dict[tuple[str, str], dict[str, list[Mutant]]] = defaultdict(lambda: defaultdict(list))
    for mutant in mutants:
        groups[_home(mutant)][mutant.kind].append(mutant)
    chance = random.Random(0)

    def mixed(parts: list[list[Mutant]]) -> list[Mutant]:
        chance.shuffle(parts)  # There may be more parts than mutants to try, and the last file deserves its share.
        return by_turns(parts)

    return mixed([mixed(list(kinds.values())) for kinds in groups.values()])

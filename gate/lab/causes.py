"""The reasons why a test flakes, as data: each one's name, its remedy, and the trials that repeat or avoid it.

`diagnose/` finds a test's cause. Replay, release, prove and wake look it up here, by an entry's `attribution`.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from gate.lab.conditions.clock import FINE_CLOCKS, ZONES, Clock, CoarseClock, SecondEnds, Zone, moments
from gate.lab.conditions.condition import Condition, Conditions
from gate.lab.conditions.delay import Delay
from gate.lab.conditions.interpreter import Garbage, ListingOrder
from gate.lab.conditions.neighbour import Neighbour
from gate.lab.conditions.startup import (
    LOCALES,
    HashSeed,
    Load,
    Locale,
    MapOrder,
    Processors,
    RaceDetector,
    RandomSeed,
    Repeats,
    Shuffle,
    fixed_hash_seed,
)
from gate.lab.trial import Trial
from gate.ledger.model import utc_today
from gate.testid import covers

if TYPE_CHECKING:
    from gate.lab.session import Session

_SHUFFLES = 6
_SEEDS_TO_WAKE = 12


@dataclass(frozen=True, eq=False)
class Cause:
    """One reason why a test flakes. Most need only these fields, and the subclasses below build other trials."""

    name: str = ""
    """The `attribution` of an entry."""
    first_move: str = ""
    """What to try first, towards a fix."""
    cell: str = "solo"
    """The row of the matrix in which its trials count."""
    conditions: tuple[type[Condition], ...] = ()
    """The kinds that it varies. Listing them here is what lets a ledger and a command hold them."""
    variants: tuple[Condition, ...] = ()
    """The values that are worth trying, such as six locales. A fixed test passes under all of them."""
    summary: str = ""
    """What the matrix says if one variant always fails and another always passes. Such a cause needs no search."""
    unused: str = ""
    """If a watched run shows whether the test uses what is varied: what the matrix says of a test that does not."""
    similar_trials: str = ""
    """What `similar` tries, in words that can follow "It also passed"."""
    at_import: bool = False
    """A module may meet it as it is imported, so its trials take a new process."""
    needs_culprits: bool = False
    runs_to_release: int = 20
    searches_again: bool = False
    """Whether a release repeats the search too, because a fix may only move the failure."""

    def failing(self, alone: Trial, culprits: tuple[str, ...]) -> Trial:
        """The trial that repeats a recorded failure. `alone` is the test under the recorded conditions."""
        return self._anew(alone.after(culprits))

    def varied(self, trial: Trial) -> list[Trial]:
        """The trial under each of the variants, in place of any that it has."""
        plain = trial._replace(conditions=trial.conditions.without(*map(type, self.variants)))
        return [plain.under(each) for each in self.variants]

    def similar(self, session: Session, failing: Trial, scope: tuple[str, ...]) -> list[Trial]:
        """More trials that a fixed test passes. The search stops at the first that fails, and there may be others."""
        return session.possible(self.varied(failing))

    def clear(self, alone: Trial, culprits: tuple[str, ...]) -> Trial:
        """The trial that keeps clear of this cause. `alone` is the test under the usual conditions."""
        return alone

    def passing(self, alone: Trial) -> Iterator[Trial]:
        """If `clear` passes only by luck: trials of which `--wake` takes the first that passes without the change."""
        yield from self.varied(self._anew(alone))

    def redrawn(self, trial: Trial, step: int) -> Trial:
        """The trial with this cause's seed, if it has one, so many steps on. tox may have fixed the one that fails."""
        return _stepped(trial, step, self.conditions)

    def _anew(self, trial: Trial) -> Trial:
        return trial._replace(fresh=True) if self.at_import else trial


class _Pollution(Cause):
    def similar(self, session: Session, failing: Trial, scope: tuple[str, ...]) -> list[Trial]:
        if not session.runner.can.watch:  # The runner picks the order.
            whole = failing._replace(collect=scope, before=(), together=True)
            return [whole._replace(conditions=session.usual), *whole.shuffles(_SHUFFLES, session.settings.seed)]
        declared, test = session.collection(scope).tests, failing.subjects[0]
        others = tuple(each for each in declared if not covers(test, each))
        earlier = tuple(itertools.takewhile(lambda each: not covers(test, each), declared))
        # A culprit may leave both state in its process, and a file that only the next process reads.
        same = failing._replace(isolate=False, fresh=False)
        other_way = same if failing.isolate else failing._replace(isolate=True, fresh=True)
        suite = [same._replace(collect=scope, before=order) for order in dict.fromkeys((earlier, others))]
        if others:
            suite.append(failing._replace(collect=scope, before=others, isolate=True, fresh=True))
        return [other_way, *suite] if failing.before else suite


class _ExternalState(_Pollution):
    def failing(self, alone: Trial, culprits: tuple[str, ...]) -> Trial:
        trial = alone.after(culprits)
        return trial._replace(isolate=True, fresh=True) if trial.before else trial


class _Brittle(Cause):
    def failing(self, alone: Trial, culprits: tuple[str, ...]) -> Trial:
        return alone

    def clear(self, alone: Trial, culprits: tuple[str, ...]) -> Trial:
        return alone.after(culprits)


class _Parallel(Cause):
    def failing(self, alone: Trial, culprits: tuple[str, ...]) -> Trial:
        return alone._replace(among=culprits)


class _Shuffled(Cause):
    def similar(self, session: Session, failing: Trial, scope: tuple[str, ...]) -> list[Trial]:
        return failing.shuffles(_SHUFFLES, session.settings.seed)


class _SelfPolluting(Cause):
    def failing(self, alone: Trial, culprits: tuple[str, ...]) -> Trial:
        return alone._replace(times=2)


class _Seeded(Cause):
    def passing(self, alone: Trial) -> Iterator[Trial]:
        """A module may draw numbers as it is imported, so another seed takes a new process."""
        yield alone
        for step in range(1, _SEEDS_TO_WAKE):
            yield self.redrawn(alone, step)._replace(fresh=True)


class _Loaded(Cause):
    def passing(self, alone: Trial) -> Iterator[Trial]:
        yield from ()  # No load is safer than none.


class _Clocked(Cause):
    def similar(self, session: Session, failing: Trial, scope: tuple[str, ...]) -> list[Trial]:
        if not session.runner.can.vary(Clock):
            return self.varied(failing)
        if (clock := failing.conditions.get(Clock)) is None:
            plain = failing._replace(conditions=failing.conditions.without(CoarseClock, SecondEnds))
            return [plain.under(each) for each in FINE_CLOCKS]
        return [failing.under(*each.held(clock.ticking)) for each in moments(utc_today()) if each.is_possible]

    def passing(self, alone: Trial) -> Iterator[Trial]:
        yield from (self._anew(alone).under(*each.held(False)) for each in moments(utc_today()) if each.is_possible)
        yield alone  # It may need a clock that runs.
        yield from self.varied(alone)


class _Neighboured(Cause):
    def failing(self, alone: Trial, culprits: tuple[str, ...]) -> Trial:
        plan = alone.conditions.get(Neighbour)
        return alone.under(plan and replace(plan, neighbour=culprits[0]))

    def similar(self, session: Session, failing: Trial, scope: tuple[str, ...]) -> list[Trial]:
        plan = failing.conditions.get(Neighbour)
        return [failing.under(each) for each in plan.meetings()] if plan else []


ORDER = _Pollution(
    "order",
    "Make the culprit put back what it changes, with monkeypatch or a fixture that restores it.",
    cell="order",
    needs_culprits=True,
    similar_trials="after other tests, in their process or the next",
)
BACKGROUND_WRITER = replace(
    ORDER,
    name="background-writer",
    first_move="Make the culprit stop and join its thread before it ends, in a fixture's teardown.",
)
EXTERNAL_STATE = _ExternalState(
    "external-state",
    "Give the culprit a folder of its own (tmp_path), or a transaction that is rolled back.",
    cell="isolate",
    needs_culprits=True,
    similar_trials=ORDER.similar_trials,
)
BRITTLE = _Brittle(
    "brittle",
    "Move the set-up that the test borrows from the culprit into a fixture, and use it in both.",
    cell="order",
    needs_culprits=True,
)
PARALLEL = _Parallel(
    "parallel",
    "Give each of these tests state of its own, or stop them running at the same time.",
    cell="order",
    conditions=(Shuffle,),
    needs_culprits=True,
    runs_to_release=60,
)
SHUFFLE = _Shuffled(
    "shuffle",
    "Make each of these tests set up what it needs, and put back what it changes.",
    cell="shuffle",
    similar_trials="under other shuffle seeds",
)
SELF_POLLUTING = _SelfPolluting(
    "self-polluting", "Make the test undo what it does, or start from new state in a fixture.", cell="repeat"
)
RANDOM = _Seeded(
    "random",
    "Run the failing seed to see whether the code or the test is wrong for that input, then seed the test.",
    cell="seed",
    conditions=(RandomSeed,),
    at_import=True,
    runs_to_release=100,  # One seed that passes says little: the fix may only have changed which seeds fail.
)
HASH_SEED = _Seeded(
    "hash-seed",
    "Sort, or compare as sets, wherever the test or the code relies on the order of a set.",
    cell="seed",
    conditions=(HashSeed,),
)
LISTING_ORDER = Cause(
    "listing-order",
    "Sort the listing. No file system promises an order.",
    cell="listing",
    conditions=(ListingOrder,),
    variants=tuple(map(ListingOrder, range(10))),
    summary="It fails or passes with the order in which the file system lists a folder.",
    unused="it lists no folder",
    similar_trials="with folders listed in other orders",
    at_import=True,
)
MAP_ORDER = Cause(
    "map-order",
    "Sort the keys, or compare without order, wherever the test or the code ranges over a map. Go promises no order.",
    cell="map",
    conditions=(MapOrder,),
    variants=tuple(map(MapOrder, range(8))),
    similar_trials="with maps in other orders",
)
TIMING = Cause(
    "timing", "Wait on an event that says that the work is done.", "timing", conditions=(Delay,), searches_again=True
)
GARBAGE = Cause(
    "gc",
    "Keep a reference to what must live, and close or `gc.collect()` what must go.",
    cell="gc",
    conditions=(Garbage,),
    variants=(Garbage("early"), Garbage("never")),
    similar_trials="with garbage collected early, and never",
)
CLOCK = _Clocked(
    "clock",
    "Check whether the code is right at that moment. If it is, freeze the time and zone in the test.",
    cell="clock",
    conditions=(Clock, Zone, CoarseClock, SecondEnds),
    variants=ZONES,
    similar_trials="at other moments",
    at_import=True,
)
LOCALE = Cause(
    "locale",
    'Name the encoding, as in `open(path, encoding="utf-8")`, and format without the locale.',
    cell="locale",
    conditions=(Locale,),
    variants=LOCALES,
    similar_trials="under other locales",
)
RACE = Cause(
    "race", "Guard the variable that the detector names with a mutex or a channel.", "race", conditions=(RaceDetector,)
)
LOAD = _Loaded(
    "load",
    "Wait for the event itself and not for a length of time, and do not count on which task runs first.",
    cell="load",
    conditions=(Load, Processors, Repeats),
    variants=(Processors(1), Processors(16), Load(2), Load(4)),
    similar_trials="under other loads",
    runs_to_release=30,
)
NEIGHBOUR = _Neighboured(
    "neighbour",
    "Give each test its own: port 0 lets the system choose a free one, and tmp_path is a private folder.",
    cell="neighbour",
    conditions=(Neighbour,),
    similar_trials="with the two tests meeting at other moments",
    needs_culprits=True,
    runs_to_release=5,  # The two are made to meet, so every run fails until they no longer can.
)
NONDETERMINISTIC = Cause(
    "nondeterministic",
    "Replace sleeps and timing assumptions with waits on events, and seed any other randomness.",
    runs_to_release=60,
)
BROKEN = Cause("broken", "Fix the test or delete it. A quarantine would only hide the failure.")
UNREPRODUCED = Cause(
    "unreproduced", "Run CI with `--quarantine-record FILE`, and give the next failure to `gate matrix --from FILE`."
)
UNCONFIRMED = replace(NONDETERMINISTIC, name="unconfirmed", first_move=UNREPRODUCED.first_move)
"""Stands in for a cause that is only a suspicion."""

CAUSES = tuple(each for each in globals().values() if isinstance(each, Cause))
CONDITIONS = tuple(dict.fromkeys(kind for cause in CAUSES for kind in cause.conditions))


def cause_named(attribution: str) -> Cause:
    """An entry's attribution is free text. One that names no cause gets the defaults."""
    return next((cause for cause in CAUSES if cause.name == attribution), Cause())


def conditions_in(table: Mapping[str, object]) -> Conditions:
    """The conditions that a `[quarantine.matrix]` records. Raises ValueError for a value that none can have."""
    return Conditions(filter(None, (kind.from_table(table) for kind in CONDITIONS)))


def reseeded(trial: Trial, step: int, *, hashing: bool = False) -> Trial:
    """The trial under the random seed so many steps on. With `hashing`, under another hash seed too, if that varies."""
    return _stepped(trial, step, (RandomSeed, HashSeed) if hashing and not fixed_hash_seed() else (RandomSeed,))


def _stepped(trial: Trial, step: int, kinds: tuple[type[Condition], ...]) -> Trial:
    seeds = [each for each in trial.conditions if isinstance(each, RandomSeed | HashSeed)]
    return trial.under(*(type(each)(each.seed + step) for each in seeds if type(each) in kinds))

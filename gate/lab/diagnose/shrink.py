"""Shrinking: from many tests, files, pauses or changes that together make a test fail, to the fewest that do."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

from gate.evidence import stats
from gate.lab.budget import OutOfTime
from gate.lab.diagnose.experiment import Experiment
from gate.lab.runners.runner import CannotRun
from gate.lab.session import Session
from gate.lab.trial import Change, Ids, Run, Trial

_MOST_ALONE = 12
_ROUNDS = 2
T = TypeVar("T")
Effect = Callable[[tuple[T, ...]], bool]


def fewest(
    experiment: Experiment, make: Callable[[Ids], Trial], items: Ids, cell: str | None, control: Trial | None = None
) -> Trial | None:
    """The trial that `make` builds of the fewest of these tests or files, and that still gives the odd outcome.

    None if that outcome was chance: the trial is no more often odd than the `control`, by default the test alone.
    """
    steps, tries, was_steady = itertools.count(1), 1, experiment.is_steady
    if experiment.odd_rate > 0.7:
        return None
    # A test that is sometimes odd alone has to be odd several times running before that means anything.
    streak = min(math.ceil(math.log(0.01) / math.log(experiment.odd_rate)), 12) if experiment.odd_rate else 1

    def effect(some_of_them: Ids) -> bool:
        experiment.session.settings.progress("shrinking", next(steps), None)
        return any(all(experiment.is_odd(make(some_of_them)) for _ in range(streak)) for _ in range(tries))

    if streak > 1 and not effect(items):
        return None
    guess, known = bisect(items, effect)
    if (guess == known or effect(guess)) and experiment.differs(make(guess), cell, control):
        return make(guess)
    if len(items) < 2 or (was_steady and not experiment.is_steady):
        return None
    # The bet is lost, so check the premise before searching in earnest.
    repeats = [experiment.is_odd(make(items), cell) for _ in range(4)]
    if not any(repeats):
        return None
    tries = 1 if all(repeats) else min(stats.runs_to_see(sum(repeats) / len(repeats)), 8)
    least = make(minimise(known if effect(known) else items, effect))
    return least if experiment.differs(least, cell, control) else None


def state_that_matters(
    session: Session, trial: Trial, alone: Run | None = None, changes: Sequence[Change] | None = None
) -> tuple[Change, ...]:
    """The fewest of the changes that `trial.before` makes which, put back, let the test do what it does alone.

    `alone` is its failure, if it fails alone. `changes` save a trial, if they were observed already.
    The answer is empty if nothing could be shown to matter, as for state in native code.
    """

    def is_as_alone(some: tuple[Change, ...]) -> bool:
        # An empty name puts nothing back, but the snapshot is still taken.
        result = session.run(trial._replace(put_back=tuple(each.name for each in some) or ("",)))
        if alone:  # Putting back can break a test in a new way, which shows nothing.
            return bool(result.failure and result.failure.identity == alone.identity)
        return result.failed is False

    with suppress(OutOfTime, CannotRun):
        if changes is None:
            changes = session.run(trial._replace(observe=True, isolate=False)).seen.changes
        if (found := tuple(changes)) and is_as_alone(found):
            found = minimise(found, is_as_alone)
        else:
            found = next(((each,) for each in changes[:_MOST_ALONE] if is_as_alone((each,))), ())
        if found and all(not is_as_alone(()) and is_as_alone(found) for _ in range(_ROUNDS)):
            return found
    return ()


def bisect(items: tuple[T, ...], effect: Effect[T]) -> tuple[tuple[T, ...], tuple[T, ...]]:
    """Bets that one item is enough, and tries one half only. Gives that guess, and the last list seen to work."""
    known = items
    while len(items) > 1:
        early, late = items[: len(items) // 2], items[len(items) // 2 :]
        if effect(late):
            known = items = late
        else:
            items = early
    return items, known


def minimise(items: tuple[T, ...], effect: Effect[T]) -> tuple[T, ...]:
    """Delta debugging. No item of the answer can be left out, even where one item undoes another's work."""
    tried: dict[tuple[T, ...], bool] = {}
    parts = 2
    while len(items) > 1:
        cuts = [len(items) * part // parts for part in range(parts + 1)]
        spans = list(itertools.pairwise(cuts))[::-1]
        pieces = [items[start:end] for start, end in spans]
        for candidate in (*pieces, *(items[:start] + items[end:] for start, end in spans)):
            if candidate not in tried:
                tried[candidate] = effect(candidate)
            if tried[candidate]:
                items, parts = candidate, 2 if candidate in pieces else max(parts - 1, 2)
                break
        else:
            if parts >= len(items):
                break
            parts = min(parts * 2, len(items))
    return items

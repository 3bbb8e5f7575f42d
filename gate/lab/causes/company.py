"""The search for culprits under a runner that takes only a filter and a seed, and shares a process within a file.

It runs the test together with all its fellows, in their own order and then shuffled. A filter keeps the order that a
seed gives, so the tests that ran first can be halved under that seed.
"""

from __future__ import annotations

from collections.abc import Callable

from gate.lab.causes.cause import Cause, Explanation
from gate.lab.causes.order import Brittle, Order
from gate.lab.conditions.scheduling import Shuffle
from gate.lab.diagnose.experiment import Experiment
from gate.lab.diagnose.shrink import bisect, minimise
from gate.lab.session import Session
from gate.lab.trial import Trial

Ids = tuple[str, ...]
_FIRST_SHUFFLES = 5
_PUT_BACK = "Make the culprit put back what it changes, in `afterEach` or `t.Cleanup`."
_OWN_SET_UP = "Move the set-up that the test borrows from the culprit into a helper, and call it in both."


class Parallel(Cause):
    """It fails beside other tests that run at the same time. Its search also finds `order` and `brittle`."""

    name = "parallel"
    first_move = "Give each of these tests state of its own, or stop them running at the same time."
    cell = "order"
    looks_inside = False
    conditions = (Shuffle,)
    needs_culprits = True
    runs_to_release = 60

    def search(self, experiment: Experiment) -> Explanation | None:
        whole = experiment.usual._replace(collect=experiment.scope, together=True)
        if why := experiment.session.runner.why_not(whole):
            experiment.cells[Shuffled.cell].leave_untested(why)
        with experiment.cell(self.cell, 0.6):
            experiment.require(whole)
            if experiment.is_odd(whole, self.cell):
                return _explained(experiment, whole, self.cell)
            if not experiment.last.seen.beside and len(experiment.last.runs) < 2:
                for name in (self.cell, Shuffled.cell):
                    experiment.cells[name].leave_untested("no other test shares its process")
        return None

    def failing(self, alone: Trial, culprits: Ids) -> Trial:
        return alone._replace(among=culprits)


class Shuffled(Cause):
    """An id that stands for several tests, of which one fails under some seeds of the runner's shuffle."""

    name = cell = "shuffle"
    first_move = "Make each of these tests set up what it needs, and put back what it changes."
    looks_inside = False
    similar_trials = "under other shuffle seeds"

    def applies(self, experiment: Experiment) -> bool:
        return experiment.is_steady and not experiment.cells[self.cell].reason

    def search(self, experiment: Experiment) -> Explanation | None:
        whole = experiment.usual._replace(collect=experiment.scope, together=True)
        trials = whole.shuffles(max(_FIRST_SHUFFLES, experiment.runs // 8), experiment.session.settings.seed)
        experiment.later(lambda: self._among(experiment, trials[_FIRST_SHUFFLES:]))
        return self._among(experiment, trials[:_FIRST_SHUFFLES])

    def _among(self, experiment: Experiment, trials: list[Trial]) -> Explanation | None:
        with experiment.cell(self.cell, 0.6):
            for trial in experiment.odd_among(trials, self.cell, len(trials)):
                if (found := _explained(experiment, trial, self.cell)) or not experiment.is_steady:
                    return found
        return None

    def similar(self, session: Session, failing: Trial, scope: Ids) -> list[Trial]:
        return failing.shuffles(_FIRST_SHUFFLES, session.settings.seed)


def _explained(experiment: Experiment, whole: Trial, cell: str) -> Explanation | None:
    """`whole` has just given the odd outcome."""
    seen, alone = experiment.last.seen, experiment.usual._replace(conditions=whole.conditions)
    with experiment.following_a_lead():
        trial = _shrunk(experiment, lambda tests: alone._replace(among=tests), seen.earlier, cell)
        if trial is None and experiment.is_steady and seen.beside != seen.earlier:
            trial = _shrunk(experiment, lambda tests: alone._replace(among=tests), seen.beside, cell)
        if trial is None or not experiment.is_steady:
            return None
        culprits, is_first = trial.among, set(trial.among) <= set(seen.earlier)
        shown = " and ".join(map(experiment.session.project.shown, culprits))
        shuffle = trial.conditions.get(Shuffle)
        if experiment.usually_fails:
            summary = f"It fails alone, and passes after {shown or 'its own tests are shuffled'}."
            return Explanation(Brittle(), summary, experiment.usual, culprits, first_move=_OWN_SET_UP)
        if shuffle and not culprits:
            return Explanation(Shuffled(), f"It fails when it is shuffled with the seed {shuffle.shuffle}.", trial)
        if is_first and all(experiment.outcomes[trial]):
            return Explanation(
                Order(), f"It passes alone, and fails after {shown}.", trial, culprits, first_move=_PUT_BACK
            )
        return Explanation(Parallel(), f"It passes alone, and fails in one process with {shown}.", trial, culprits)


def _shrunk(experiment: Experiment, make: Callable[[Ids], Trial], tests: Ids, cell: str) -> Trial | None:
    """The fewest tests that keep the odd outcome, if that is more than chance."""
    if make(tests) == experiment.usual:
        experiment.run(experiment.usual, "solo")
        return None

    def effect(some: Ids, tries: int = 1) -> bool:
        experiment.session.settings.progress("shrinking", len(some), None)
        return any(experiment.is_odd(make(some)) for _ in range(tries))

    guess, known = bisect(tests, effect)
    is_group = len(experiment.last.runs) > 1 and make(()) != experiment.usual
    if is_group and effect(()):
        guess = known = ()
    if (guess == known or effect(guess)) and experiment.differs(make(guess), cell):
        return make(guess)
    if len(tests) < 2 or not experiment.is_steady or not effect(tests, 3):
        return None
    least = make(minimise(tests, lambda some: effect(some, 2)))
    return least if experiment.differs(least, cell) else None

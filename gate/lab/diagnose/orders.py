"""The searches for other tests that change this one's outcome, by running before it or in its process.

Under pytest the lab picks the order: see `after_others`. Vitest, Jest and Go take only a filter and a seed, and pick
the order themselves: see `together` and `shuffled`.
"""

from __future__ import annotations

import itertools
import math
import random
import re
import time
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial

from gate.lab.budget import Budget, OutOfTime
from gate.lab.causes import BACKGROUND_WRITER, BRITTLE, EXTERNAL_STATE, ORDER, PARALLEL, SHUFFLE
from gate.lab.conditions.startup import Shuffle
from gate.lab.diagnose.diagnosis import Cell, Explanation
from gate.lab.diagnose.experiment import Experiment
from gate.lab.diagnose.shrink import fewest, state_that_matters
from gate.lab.runners.runner import meant_by
from gate.lab.trial import Ids, Seen, Trial, files_of
from gate.secrets import MARK
from gate.testid import covers, file_of, function_of
from gate.text import count, some

_SWEEP_SECONDS = 30
QUICK_SECONDS = 5
_PIECES = 8
_TURN = 0.15
_CONTROLS = 6
_FIRST_SHUFFLES = 5
_PUT_BACK = "Make the culprit put back what it changes, in `afterEach` or `t.Cleanup`."
_OWN_SET_UP = "Move the set-up that the test borrows from the culprit into a helper, and call it in both."


def after_others(experiment: Experiment) -> Explanation | None:
    """Finds `order`, `brittle`, `background-writer` and `external-state`, with their culprits."""
    orders = _Orders(experiment)
    return orders.likely() or orders.cut_short()


def in_a_new_process(experiment: Experiment) -> Explanation | None:
    return _Orders(experiment).isolate()


class _Orders:
    """Runs the test after ever more orders of the others, and cuts the first that gives the odd outcome down."""

    def __init__(self, experiment: Experiment) -> None:
        self.experiment, self._scope = experiment, experiment.scope
        self._file = file_of(experiment.test)
        self._tried: set[Trial] = set()
        self._lead: Trial | None = None
        """An order that gave the odd outcome again and again, when the budget ended its search."""

    @cached_property
    def _others(self) -> Ids:
        tests = self.experiment.session.collection(self._scope).tests
        return tuple(test for test in tests if not covers(self.experiment.test, test))

    @cached_property
    def _files(self) -> Ids:
        return tuple(file for file in self.experiment.session.collection(self._scope).files if file != self._file)

    def likely(self) -> Explanation | None:
        """Tries the likely orders and then the shuffles. In a slow suite, those wait until the other cells are done."""
        experiment = self.experiment
        with experiment.cell("order", 0.6, anew=True) as cell:
            experiment.session.settings.progress("collecting", 0, None)
            found = experiment.session.collection(self._scope)
            if found.errors:
                experiment.notes.append(f"Left out, because it cannot be collected: {some(list(found.errors))}.")
            if not self._others and not self._files:
                self._has_no_others(cell)
                return None
            started = time.monotonic()
            likely = deque(self._likely(found.tests, found.unselected))
            turn = experiment.session.budget.share(_TURN)
            explanation = self._first_among(self._during(turn, likely))
            if explanation or not cell.complete:
                return explanation
            left = itertools.chain(likely, self._unlikely())
            if time.monotonic() - started < QUICK_SECONDS or not experiment.is_steady:
                return self._first_among(left)
            experiment.later(lambda: self._rest(left) or self.cut_short())
            cell.reason = "the verdict was settled before any shuffle"
        return None

    def _during(self, turn: Budget, orders: deque[Trial]) -> Iterator[Trial]:
        """For a test with threads or tasks, a race is as likely as a polluter, so a slow suite takes turns with it.

        The orders that would not fit the turn, at the pace so far, are left where they are.
        """
        pace = 0.0
        while orders:
            if pace * len(orders[0].before) > turn.left and self.experiment.observed().is_concurrent:
                return
            started = time.monotonic()
            yield (trial := orders.popleft())
            pace = (time.monotonic() - started) / len(trial.before) if trial.before else 0

    def _rest(self, orders: Iterator[Trial]) -> Explanation | None:
        with self.experiment.cell("order", 0.6, anew=True):
            return self._first_among(orders)
        return None

    def cut_short(self) -> Explanation | None:
        if self._lead is None:
            return None
        rest = "but the budget ran out before the culprit was found; raise --budget"
        if self.experiment.usually_fails:
            return Explanation(BRITTLE, f"It fails alone and passes after other tests, {rest}.", self.experiment.usual)
        return Explanation(ORDER, f"It passes alone and fails after other tests, {rest}.", self._lead)

    def _has_no_others(self, cell: Cell) -> None:
        """Others may lie outside a scope that the user chose, or in a file that cannot be collected."""
        if self._scope or self.experiment.session.collection(self._scope).errors:
            cell.leave_untested("there is no other test in the scope")
        else:
            cell.pass_over("there is no other test")

    def _first_among(self, orders: Iterator[Trial]) -> Explanation | None:
        experiment = self.experiment
        was_steady = experiment.is_steady
        for trial in experiment.odd_among(orders, "order"):
            with experiment.following_a_lead():
                if explanation := self._explain(trial):
                    return explanation
            if was_steady and not experiment.is_steady:
                experiment.cells["order"].leave_untested()  # It takes more runs alone to tell what a failure means.
                break
        return None

    def isolate(self) -> Explanation | None:
        """With no failure in one process, there can still be a file that the test's module reads as it is imported."""
        experiment = self.experiment
        with experiment.cell("isolate", 0.3) as cell:
            if not self._others:
                self._has_no_others(cell)
            elif experiment.is_odd(whole := self._after(self._others)._replace(isolate=True, fresh=True), "isolate"):
                with experiment.following_a_lead():
                    if experiment.is_odd(experiment.usual._replace(fresh=True)):
                        return None
                    trial = fewest(experiment, lambda tests: whole._replace(before=tests), whole.before, "isolate")
                    return _named(experiment, trial) if trial and experiment.is_steady else None
        return None

    def _after(self, tests: Sequence[str]) -> Trial:
        return self.experiment.usual._replace(collect=self._scope, before=tuple(tests), fresh=False)

    def _untried(self, orders: Iterable[Sequence[str]]) -> Iterator[Trial]:
        for order in orders:
            if (trial := self._after(order)) not in self._tried:
                self._tried.add(trial)
                yield trial

    def _likely(self, declared: Ids, unselected: Ids) -> Iterator[Trial]:
        """The orders that most often show a polluter, the likeliest first."""
        experiment, others = self.experiment, self._others
        known = {*declared, *unselected}
        order = experiment.recorded.order if experiment.recorded else ()
        order = tuple(each for test in order for each in (meant_by(test, list(known)) if MARK in test else [test]))
        recorded = [test for test in order if test in known and not covers(experiment.test, test)]
        earlier = list(itertools.takewhile(lambda test: not covers(experiment.test, test), declared))
        # One polluter is the usual case. Pieces find it in half a run of the suite, and leave little to shrink.
        size = math.ceil(len(others) / _PIECES)
        pieces = [others[at : at + size] for at in range(0, len(others), size)] if size >= _PIECES else []
        passed = math.ceil(len(earlier) / size) if pieces else 0
        suspects = [earlier[-_PIECES:], self._most_alike()] if size > 2 * _PIECES else []
        likely = [recorded, *suspects, *pieces[:passed][::-1], *pieces[passed:], earlier]
        if not pieces:
            likely.append(others)
        return self._untried([(), *likely])

    def _most_alike(self) -> Ids:
        """The tests whose text has the rarest words in common with this one's, such as a setting's name. Best last."""
        words: dict[tuple[str, str], set[str]] = {}
        for file in (self._file, *self._files):
            _, *parts = re.split(r"def (test\w*)", self.experiment.session.source(file).decode(errors="replace"))
            for name, text in zip(parts[::2], parts[1::2], strict=True):
                words.setdefault((file, name), set()).update(re.findall(r"\w+", text))

        def function(test: str) -> tuple[str, str]:
            return file_of(test), function_of(test).rpartition("::")[2]

        own, uses = words.get(function(self.experiment.test), set()), Counter(itertools.chain(*words.values()))
        likeness = {key: math.fsum(1 / uses[word] for word in own & theirs) for key, theirs in words.items()}
        alike = {key: test for test in self._others if likeness.get(key := function(test))}
        return tuple(alike[key] for key in sorted(alike, key=likeness.__getitem__)[-_PIECES:])

    def _unlikely(self) -> Iterator[Trial]:
        experiment, others = self.experiment, self._others
        chance = random.Random(experiment.session.settings.seed)
        shuffles = (chance.sample(others, len(others)) for _ in range(max(2, experiment.runs // 10)))
        yield from self._untried(itertools.chain((others, others[::-1]), shuffles))
        if not experiment.is_steady:
            return
        # Where many tests clean up after a polluter, a shuffle seldom puts it last. Neighbours are the first suspects.
        sweep = experiment.session.budget.share(0.5).at_most(_SWEEP_SECONDS)
        for done, test in enumerate(sorted(others, key=lambda test: file_of(test) != self._file)):
            if sweep.is_spent:
                tests = count(len(others), "test")
                experiment.cells["order"].reason = f"{done:,} of {tests} were also tried one by one"
                return
            yield from self._untried([[test]])

    def _explain(self, whole: Trial) -> Explanation | None:
        experiment = self.experiment
        was_steady = experiment.is_steady
        if was_steady and experiment.is_odd(experiment.usual, "solo"):
            return None
        try:
            trial = fewest(experiment, self._after, whole.before, "order")
            if trial is None or (was_steady and not experiment.is_steady):
                return None
            if trial.before and was_steady and not experiment.usually_fails:
                found = _named(experiment, trial)
                if not (found and found.trial):
                    return found
                # The command has to be run anyway. If it fails, no other file's import plays a part.
                least = self._importing(found.trial, ())
                if experiment.session.command_fails(least, found.culprits):
                    experiment.failures[least] = experiment.failures[trial]
                    return found._replace(trial=least)
            trial = self._fewest_imports(trial)
            # Forks of one collection agree on whatever was left to chance at import, so only new processes can tell.
            if not trial.before and not experiment.differs(
                trial._replace(fresh=True), "order", experiment.usual._replace(fresh=True)
            ):
                experiment.session.stop_forking()
                return None
            return _named(experiment, trial)
        except OutOfTime:
            odd = sum(
                seen.count(not experiment.usually_fails) for each, seen in experiment.outcomes.items() if each.before
            )
            self._lead = whole if odd >= 3 and experiment.is_steady else None
            raise

    def _importing(self, trial: Trial, extra: Ids) -> Trial:
        """The trial in a new process, which imports only its tests' files and the `extra` ones."""
        chosen = {self._file, *files_of(trial.before), *extra}
        declared = self.experiment.session.collection(self._scope).files
        return trial._replace(collect=tuple(file for file in declared if file in chosen), fresh=True)

    def _fewest_imports(self, trial: Trial) -> Trial:
        """Cuts down the files that are imported: so far the whole scope was, and an import can be the cause."""
        experiment, importing = self.experiment, partial(self._importing, trial)
        if experiment.is_odd_at_times(importing(()), trial):
            return importing(())
        extra = tuple(file for file in self._files if file not in files_of(trial.before))
        if not extra or not experiment.is_odd_at_times(importing(extra), trial):
            return trial  # Some conftest.py or plugin that only the whole scope loads.
        return fewest(experiment, importing, extra, None, importing(())) or importing(())


def _named(experiment: Experiment, trial: Trial) -> Explanation | None:
    """Names the cause, given the smallest trial that has the odd outcome. None if that turns out to be chance."""
    own = {file_of(test) for test in (experiment.test, *trial.before)}
    files = [file for file in trial.collect if file not in own] if trial.fresh and not trial.isolate else []
    forked = trial._replace(collect=experiment.scope, fresh=False)
    trial = trial._replace(before=tuple(dict.fromkeys(map(experiment.session.stable, trial.before))))
    if trial not in experiment.outcomes:
        experiment.run(trial)
    culprits = (*files, *trial.before)
    if not experiment.usually_fails:
        experiment.session.prepare_command(trial, culprits)
    shown = [f"importing {experiment.session.project.shown(file)}" for file in files]
    after = " and ".join([*shown, *map(experiment.session.project.shown, trial.before)]) or "collecting the whole scope"
    seen = experiment.session.run(forked._replace(observe=True, isolate=False)).seen if trial.before else Seen()
    if trial.before and not seen.changes and not seen.threads and _differs_in_new_processes(experiment):
        return None

    def with_state(found: Explanation) -> Explanation:
        if not experiment.is_steady:  # A pass might be luck.
            return found
        alone = experiment.failures.get(experiment.usual)
        return found.through(
            state_that_matters(experiment.session, trial if trial.isolate else forked, alone, seen.changes)
        )

    if experiment.usually_fails:
        summary = f"It fails alone, and passes after {after}."
        return with_state(Explanation(BRITTLE, summary, experiment.usual, culprits))
    if (threads := seen.threads) and not trial.isolate:
        left = f"the thread {some(list(threads.values()))} is left running"
        if _needs_threads(experiment, forked, tuple(threads), len(seen.unpassed)):
            summary = f"It passes alone, and fails while a thread that {after} left behind is running."
            return Explanation(BACKGROUND_WRITER, summary, trial, culprits, (left,))
    isolated = trial._replace(isolate=True, fresh=True)
    # Two forks cost far less than two pytests, but have imported everything, and so miss a file that an import reads.
    first_try = isolated if seen.reaches_out else forked._replace(isolate=True)
    with experiment.cell("isolate") as cell:
        if not trial.before:
            cell.leave_untested("no test has to run first")
        elif trial.isolate or (
            experiment.is_odd(first_try, "isolate")
            and experiment.differs(isolated, "isolate", always=experiment.is_steady)
        ):
            summary = f"It passes alone, and fails after {after}, even in a new process."
            return with_state(Explanation(EXTERNAL_STATE, summary, trial, culprits))
    return with_state(Explanation(ORDER, f"It passes alone, and fails after {after}.", trial, culprits))


def _needs_threads(experiment: Experiment, trial: Trial, threads: tuple[int, ...], unpassed: int) -> bool:
    """Whether the test passes with the threads halted, or else with them doing nothing from the start."""
    halted = trial._replace(halt=True)
    if not experiment.session.runner.why_not(halted) and not experiment.is_odd_at_times(halted, trial):
        return True
    stifled = trial._replace(stifle=threads)
    # A culprit that cannot do without its thread never gets as far as polluting, and that shows nothing.
    if experiment.run(stifled) is None or len(experiment.last.seen.unpassed) > unpassed:
        return False
    return not experiment.is_odd_at_times(stifled, trial)


def _differs_in_new_processes(experiment: Experiment) -> bool:
    """A suspect that changes nothing that we can see may only have moved the addresses that forks share."""
    if not experiment.is_steady or not experiment.session.runner.forks:
        return False
    return any(experiment.is_odd(experiment.usual._replace(fresh=True)) for _ in range(_CONTROLS))


def together(experiment: Experiment) -> Explanation | None:
    """Finds `order`, `brittle` and `parallel`, in the runner's own order."""
    whole = experiment.usual._replace(collect=experiment.scope, together=True)
    with experiment.cell("order", 0.6) as cell:
        if experiment.is_odd(whole, "order"):
            return _beside_whom(experiment, whole, "order")
        if not experiment.last.seen.beside and len(experiment.last.runs) < 2:
            for each in (cell, experiment.cells["shuffle"]):
                each.pass_over("no other test shares its process")
    return None


def shuffled(experiment: Experiment) -> Explanation | None:
    """Finds the same under seeds of the runner's shuffle; and `shuffle`, for an id that stands for several tests."""
    whole = experiment.usual._replace(collect=experiment.scope, together=True)
    trials = whole.shuffles(max(_FIRST_SHUFFLES, experiment.runs // 8), experiment.session.settings.seed)
    experiment.later(lambda: _first_shuffle(experiment, trials[_FIRST_SHUFFLES:]))
    return _first_shuffle(experiment, trials[:_FIRST_SHUFFLES])


def _first_shuffle(experiment: Experiment, trials: list[Trial]) -> Explanation | None:
    with experiment.cell(SHUFFLE.cell, 0.6):
        for trial in experiment.odd_among(trials, SHUFFLE.cell, len(trials)):
            if (found := _beside_whom(experiment, trial, SHUFFLE.cell)) or not experiment.is_steady:
                return found
    return None


def _beside_whom(experiment: Experiment, whole: Trial, cell: str) -> Explanation | None:
    """Names the culprits among the tests that shared the process of `whole`, which has just given the odd outcome."""
    seen, alone = experiment.last.seen, experiment.usual._replace(conditions=whole.conditions)
    with experiment.following_a_lead():
        trial = _fewest_beside(experiment, alone, seen.earlier, cell)
        if trial is None and experiment.is_steady and seen.beside != seen.earlier:
            trial = _fewest_beside(experiment, alone, seen.beside, cell)
        if trial is None or not experiment.is_steady:
            return None
        culprits, is_first = trial.among, set(trial.among) <= set(seen.earlier)
        shown = " and ".join(map(experiment.session.project.shown, culprits))
        shuffle = trial.conditions.get(Shuffle)
        if experiment.usually_fails:
            summary = f"It fails alone, and passes after {shown or 'its own tests are shuffled'}."
            return Explanation(BRITTLE, summary, experiment.usual, culprits, first_move=_OWN_SET_UP)
        if shuffle and not culprits:
            return Explanation(SHUFFLE, f"It fails when it is shuffled with the seed {shuffle.shuffle}.", trial)
        if is_first and all(experiment.outcomes[trial]):
            return Explanation(
                ORDER, f"It passes alone, and fails after {shown}.", trial, culprits, first_move=_PUT_BACK
            )
        return Explanation(PARALLEL, f"It passes alone, and fails in one process with {shown}.", trial, culprits)


def _fewest_beside(experiment: Experiment, alone: Trial, tests: Ids, cell: str) -> Trial | None:
    if not tests and alone == experiment.usual:  # Nothing sets this run apart, so the test may be odd by itself.
        experiment.run(alone, "solo")
        return None
    is_group = len(experiment.last.runs) > 1 and alone != experiment.usual
    suspects = () if is_group and experiment.is_odd(alone) else tests
    return fewest(experiment, lambda some: alone._replace(among=some), suspects, cell)

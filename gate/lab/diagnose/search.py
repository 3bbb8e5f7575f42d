"""Why a test is flaky. The searches take turns, the cheap and likely first, until one explains it."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from gate.defaults import RUNS
from gate.evidence import stats
from gate.evidence.failure import Failure
from gate.lab.causes import BROKEN, CAUSES, NONDETERMINISTIC, SELF_POLLUTING, SHUFFLE, Cause
from gate.lab.conditions.clock import Zone
from gate.lab.conditions.condition import Condition
from gate.lab.conditions.startup import Load, Locale, MapOrder, RaceDetector, RandomSeed, Repeats
from gate.lab.diagnose import chance, orders, surroundings, timing
from gate.lab.diagnose.diagnosis import Diagnosis, Explanation
from gate.lab.diagnose.experiment import Experiment, ForksMislead
from gate.lab.diagnose.record import Recorded
from gate.lab.diagnose.unexplained import unexplained, why_it_turned
from gate.lab.session import Session, skipped_here
from gate.lab.shell import spelled
from gate.lab.trial import Trial, with_own_file
from gate.ledger import disk
from gate.testid import covers, file_of

_LONGEST_COMMAND = 100_000
_MOST_TRIES = 300
_TRIES_IF_LUCKY = 5
_WATCHED, _MIXED = {"observe": True}, {"together": True}


def _has_not_turned(experiment: Experiment) -> bool:
    return not experiment.turned


def _can_pass(experiment: Experiment) -> bool:
    return not experiment.usually_fails


def _has_passed_twice(experiment: Experiment) -> bool:
    return experiment.is_steady and _can_pass(experiment) and experiment.cells["repeat"].complete


class Search(NamedTuple):
    """One way to look for a cause. `look` runs trials that count in `cell`, and explains the test if it can."""

    cell: str
    look: Callable[[Experiment], Explanation | None]
    needs: Condition | Mapping[str, Any] = _WATCHED
    """A condition, or fields of a `Trial`, that the runner has to support. If it does not, the cell is untested."""
    when: Callable[[Experiment], bool] = lambda it: it.is_steady
    """Whether it is worth a turn. By default, only while the test alone has given the same outcome every time."""
    instead_of: str = ""
    """It is used only where the runner cannot run the search of this cell, which comes earlier in the list."""
    is_late: bool = False
    """It waits until every other search has had its first turn."""


SEARCHES = (
    Search("order", orders.after_others, when=lambda it: not (it.turned or it.cells["order"].complete)),
    Search("isolate", orders.in_a_new_process, is_late=True),
    Search("order", orders.together, _MIXED, instead_of="order"),
    Search("shuffle", orders.shuffled, _MIXED, lambda it: it.is_steady and it.cells["shuffle"].applies, "order"),
    Search("repeat", chance.twice_in_one_process, {"times": 2}),
    Search("seed", chance.random_seeds),
    *(
        Search(cause.cell, partial(surroundings.among_variants, cause), when=_has_not_turned)
        for cause in CAUSES
        if cause.summary
    ),
    Search("timing", timing.with_pauses, when=_has_not_turned),
    Search("gc", surroundings.garbage, when=_has_not_turned),  # Collecting early also makes a test late.
    Search("clock", surroundings.at_moments, when=lambda it: True),
    Search("clock", surroundings.in_zones, Zone("UTC"), instead_of="clock"),
    Search("locale", surroundings.locales, Locale("C")),
    Search("map", surroundings.map_orders, MapOrder(0), lambda it: True, instead_of="timing"),
    Search("race", surroundings.race_detector, RaceDetector(True), _can_pass, instead_of="timing"),
    Search("load", surroundings.under_load, Load(2), _can_pass, instead_of="timing"),
    Search("repeat", chance.in_batches, Repeats(2), _has_passed_twice, instead_of="timing"),
    Search("seed", chance.hash_seeds),
    Search("neighbour", surroundings.neighbours, when=_has_not_turned, is_late=True),  # The others have run by then.
)
CELLS = tuple(dict.fromkeys(("solo", *(search.cell for search in SEARCHES if not search.instead_of))))
"""The rows of the matrix under a runner that can run every search."""


def diagnose(
    session: Session,
    test: str,
    *,
    scope: tuple[str, ...] = (),
    runs: int = RUNS,
    recorded: Recorded | None = None,
    wanted: Failure | None = None,
    causes: Sequence[Cause] = CAUSES,
    seconds: float = math.inf,
) -> Diagnosis:
    """Find why a test is flaky.

    A failure other than the `wanted`, or the `recorded`, is the answer only if that one is not found.
    Only the cells of these `causes` are searched. After so many `seconds` it only follows the leads that it has.
    """
    session.settings.progress("collecting", 0, None)
    file, scope = file_of(test), with_own_file(scope, test)
    if recorded and session.runner.can.vary(RandomSeed):  # The failure may take its order and its seeds together.
        session = session.under(*recorded.seeds)
    session.prepare((file,))
    session.prepare(scope)
    tests = session.require(test)
    _refuse_exempt(session, test)
    session.prepare()

    def study(subject: str, is_group: bool) -> tuple[Experiment, Explanation]:
        searches, gaps = _plan(session, session.alone(subject))
        cells = ["solo", *(search.cell for search in searches), *gaps]
        experiment = Experiment(
            session, subject, cells, runs, scope, recorded, recorded.failure if recorded else wanted
        )
        for name, why in gaps.items():
            experiment.cells[name].leave_untested(why)
        try:
            experiment.first_look(seconds)
            if is_group and experiment.usually_fails:
                return experiment, Explanation(BROKEN, "", experiment.usual)
            asked = {cause.cell for cause in causes}
            return experiment, _explained(experiment, [search for search in searches if search.cell in asked])
        except ForksMislead:  # They are off now, so this happens once.
            return study(subject, is_group)

    experiment, found = study(test, len(tests) > 1)
    # An id that stands for several tests is narrowed to the one that fails, as its fellows may be the culprits.
    failure = experiment.failures.get(found.trial) if found.trial else None
    if len(tests) > 1 and failure and found.cause in (BROKEN, SELF_POLLUTING, SHUFFLE):
        experiment, found = study(session.stable(failure.test), False)
        shown = session.project.shown(failure.test)
        return _conclusion(experiment, test, found, f"Of its {len(tests)} tests, the one that fails is {shown}.")
    return _conclusion(experiment, test, found)


def _refuse_exempt(session: Session, test: str) -> None:
    """Raises GateError if the ledger says that the test's skip is deliberate, though it seems to silence a flake."""
    file = file_of(test)
    if session.collection((file,)).lifted and (ledger := disk.nearest((session.project.root / file).parent)):
        for exemption in disk.load(ledger).ledger.exemptions:
            if exemption.test and covers(exemption.test, test):
                raise skipped_here(session.project.shown(test), f"the ledger exempts it: {exemption.reason}")


def _plan(session: Session, alone: Trial) -> tuple[list[Search], dict[str, str]]:
    """The searches that the runner can run, and why not for each cell that is left without one."""
    possible, gaps = [], dict[str, str]()
    for search in SEARCHES:
        if search.instead_of and search.instead_of not in gaps:
            continue
        sample = alone.under(search.needs) if isinstance(search.needs, Condition) else alone._replace(**search.needs)
        if why := session.runner.why_not(sample):
            gaps[search.cell] = why
        else:
            possible.append(search)
    filled = {search.cell for search in possible}
    return possible, {cell: why for cell, why in gaps.items() if cell not in filled}


def _explained(experiment: Experiment, searches: Sequence[Search]) -> Explanation:
    other = None
    for found in filter(None, _findings(experiment, searches)):
        if experiment.is_wanted(experiment.failures.get(found.trial or experiment.usual)):
            return _or_a_culprit(experiment, found)
        other = other or found
    return other or unexplained(experiment)


def _findings(experiment: Experiment, searches: Sequence[Search]) -> Iterator[Explanation | None]:
    for step in _steps(experiment, searches):
        if not experiment.is_steady:
            break
        yield step()
    if experiment.is_steady:
        # A test that fails nine times in ten is still a flake, so `broken` needs these runs too.
        with experiment.cell("solo", anew=True) as cell:
            next(experiment.repeat_alone(experiment.runs - cell.runs), None)
    if not experiment.is_steady:
        experiment.look_closer()
        orders_last = sorted(searches, key=lambda search: search.cell == "order")
        yield from (step() for step in _steps(experiment, orders_last))
        yield why_it_turned(experiment) if experiment.turned else None


def _steps(experiment: Experiment, searches: Sequence[Search]) -> Iterator[Callable[[], Explanation | None]]:
    for search in (search for search in searches if search.when(experiment)):
        if search.is_late:
            experiment.later(partial(search.look, experiment))
        else:
            yield partial(search.look, experiment)
    yield from experiment.take_put_off()


def _or_a_culprit(experiment: Experiment, found: Explanation) -> Explanation:
    """Searches the orders again, from a trial that passes: while the test failed anyway, no polluter could show."""
    if not (found.passing and experiment.usually_fails and experiment.session.runner.can.watch):
        return found
    experiment.start_from(found.passing)
    return orders.after_others(experiment) or found


def _conclusion(experiment: Experiment, test: str, found: Explanation, *first_notes: str) -> Diagnosis:
    session, trial = experiment.session, found.trial
    for name, cell in experiment.cells.items():
        if cell.status == "pass" and name == found.cause.name:
            cell.reason = cell.reason or "the failure showed in another cell"
        elif cell.status == "untested" and cell.complete:
            cell.reason = cell.tally.missed or cell.reason or "the test was skipped there"
        elif cell.status == "untested" and not cell.reason:
            cell.reason = "not needed for the verdict"
    seen = experiment.outcomes[trial or experiment.usual]
    if trial and trial.before:  # The search ran the same tests with the whole scope imported.
        seen = [
            failed
            for like, outcomes in experiment.outcomes.items()
            if like._replace(collect=trial.collect, fresh=trial.fresh) == trial
            for failed in outcomes
        ]
    notes = [
        *first_notes,
        *experiment.notes,
        *(f"Left out {session.project.shown(other)}: {run.message}." for other, run in session.dropped.items()),
        *session.outside.news(session.project.shown),
    ]
    failure = experiment.failures.get(trial) if trial else None
    if failure and not experiment.is_wanted(failure):
        notes.insert(
            0, f"This is not the failure that was seen: it is {failure.identity}, and that was {experiment.wanted}."
        )
    identity = failure.identity if failure and experiment.is_wanted(failure) else experiment.wanted or Failure()
    may_be_brittle = found.cause is BROKEN and experiment.cells["order"].status == "untested"
    return Diagnosis(
        test,
        found._replace(places=tuple(place.quoted(session.source) for place in found.places)),
        experiment.cells,
        len(seen),
        sum(seen),
        failure,
        identity.quoted(session.source),
        tuple(dict.fromkeys(notes)),
        session.runner.forks,
        confirmed=failure is not None and not may_be_brittle,
    )


def with_command(session: Session, found: Diagnosis, cwd: Path) -> Diagnosis:
    """Adds the plainest shell command that was run and failed. If none fails, the cause is only a suspicion.

    A test that fails only at times gets a loop. For a rare flake that takes many new processes, so only some callers
    ask.
    """
    why, runner = found.explanation, session.runner
    if why.trial is None:
        return found
    session.settings.progress("confirming", 0, None)
    rate = found.failures / max(found.runs, 1)
    loops = [1, _TRIES_IF_LUCKY]  # A few trials that all failed do not show that every run does.
    if rate < 1 or why.cause is NONDETERMINISTIC:
        loops = [min(4 * stats.runs_to_see(max(rate, 0.01)), _MOST_TRIES)]
    folder = session.project.root / session.project.folder
    is_marked = not runner.can.watch and session.collection((file_of(found.test),)).lifted
    for tries in loops[:1] if is_marked else loops:
        for steps in session.commands(why.trial, why.culprits, why.cause.conditions):
            command = spelled(steps, tries, None if folder == cwd else os.path.relpath(folder, cwd))
            if len(command) < _LONGEST_COMMAND and session.run_command(steps, tries, why.trial).failed:
                return replace(found, reproduce=command)
    note = f"No command is given, because none failed again in a new {runner.name}."
    if is_marked:
        note = f"No command is given, because {runner.name} would heed the test's mark. Take that off first."
    # `nondeterministic` claims no more than the runs that were seen.
    stands = is_marked or why.cause is NONDETERMINISTIC
    return replace(found, notes=(note, *found.notes), confirmed=found.confirmed and stands)

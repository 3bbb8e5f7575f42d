"""Why a test is flaky. The cells run in the order of what they tell, and stop once the verdict is settled."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gate import stats
from gate.errors import GateError
from gate.lab.causes import seeds
from gate.lab.causes.order import Ordering
from gate.lab.diagnose.diagnosis import Cause, Cell, Diagnosis
from gate.lab.diagnose.experiment import Experiment
from gate.lab.diagnose.record import Recorded
from gate.lab.diagnose.reproduce import confirmed_command
from gate.lab.runners.pytest.process import OutOfTime
from gate.lab.session import Session, skipped_here
from gate.lab.trial import Seen, Trial
from gate.ledger import disk
from gate.testid import covers
from gate.text import count, some

RUNS = 100
_FIRST_LOOK = 10
_HANGS = 3
_FOR_GOOD = 30
"""So many like outcomes after a change are not luck."""


def diagnose(
    session: Session,
    test: str,
    *,
    scope: tuple[str, ...] = (),
    runs: int = RUNS,
    recorded: Recorded | None = None,
) -> Diagnosis:
    session.settings.progress("collecting", 0, None)
    file = test.partition("::")[0]
    if scope and not any(f"{file}/".startswith(f"{path}/") or path == "." for path in scope):
        scope = (*scope, file)
    if recorded:  # The failure may take its order and its seeds together.
        session.pins = recorded.pins(session.pins)._replace(clock=None, zone=None)
    session.prepare((file,))
    session.prepare(scope)
    tests = session.require(test)
    _refuse_exempt(session, test)
    session.warm()
    experiment = Experiment(session, test, runs)
    _first_look(experiment)
    cause = (
        Cause("broken", "", experiment.usual)
        if len(tests) > 1 and experiment.usually_fails
        else _cause(experiment, scope, recorded)
    )
    # An id that stands for several tests is narrowed to the one that fails, as its fellows may be the culprits.
    failure = experiment.failures.get(cause.trial) if cause.trial else None
    if len(tests) > 1 and failure and cause.attribution in ("broken", "self-polluting"):
        experiment = Experiment(session, session.stable(failure.test), runs)
        experiment.notes.append(
            f"Of its {len(tests)} tests, the one that fails is {session.project.shown(failure.test)}."
        )
        _first_look(experiment)
        cause = _cause(experiment, scope, recorded)
    return _conclusion(experiment, test, cause)


def with_command(session: Session, found: Diagnosis, cwd: Path) -> Diagnosis:
    """Adds the command that reproduces it. For a rare flake that takes many new processes, so only some callers ask."""
    if found.cause.trial is None:
        return found
    session.settings.progress("confirming", 0, None)
    if command := confirmed_command(session, found.cause, cwd, found.failures / found.runs):
        return replace(found, reproduce=command)
    return replace(found, notes=("No command is given, because none failed again in a new pytest.", *found.notes))


def _refuse_exempt(session: Session, test: str) -> None:
    """The ledger may say that a skip which looks like a freeze is deliberate."""
    file = test.partition("::")[0]
    if session.collection((file,)).lifted and (ledger := disk.nearest((session.project.root / file).parent)):
        for exemption in disk.load(ledger).ledger.exemptions:
            if exemption.test and covers(exemption.test, test):
                raise skipped_here(session.project.shown(test), f"the ledger exempts it: {exemption.reason}")


def _cause(experiment: Experiment, scope: tuple[str, ...], recorded: Recorded | None) -> Cause:
    ordering = Ordering(experiment, scope, recorded.order if recorded else ())

    def clock() -> tuple[Cause, Trial] | None:
        return seeds.clock(experiment, recorded.pins(experiment.usual.pins) if recorded else None)

    def settle(found: tuple[Cause, Trial] | None) -> Cause | None:
        if found and experiment.usually_fails:
            # No polluter could show while the test failed anyway, and a cause with a culprit wins.
            experiment.usual, experiment.usually_fails = found[1], False
            experiment.session.pins = experiment.session.pins._replace(hash_seed=found[1].pins.hash_seed)
            # What was pinned at import is not pinned in a fork.
            if found[1].fresh:
                experiment.session.stop_forking()
            experiment.cells["order"] = Cell()
            return ordering.order() or found[0]
        return found[0] if found else None

    steps: list[Callable[[], Cause | None]] = [
        ordering.order,
        lambda: seeds.repeat(experiment),
        lambda: settle(seeds.seed(experiment)),
        lambda: settle(clock()),
        ordering.order_further,
        ordering.isolate,
        lambda: _more_alone(experiment),
    ]
    for step in steps:
        if not experiment.is_steady:
            break
        if cause := step() or _cut_short(experiment, ordering):
            return cause
    if experiment.is_steady:
        return _no_cause(experiment)
    with suppress(OutOfTime):
        if experiment.undo_ageing():
            return _cause(experiment, scope, recorded)
    return _unsteady(experiment, ordering, clock)


def _first_look(experiment: Experiment) -> None:
    shown = experiment.session.project.shown(experiment.test)
    deadline, experiment.session.deadline = (
        experiment.session.deadline,
        math.inf,
    )  # One run is owed, whatever the budget.
    failed = experiment.run(experiment.usual, "solo")
    experiment.session.deadline = deadline
    if failed is None and experiment.last.runs:
        raise skipped_here(shown, experiment.last.runs[0].message)
    if failed is None:
        raise GateError(f"{shown} could not be run", "make `python -m pytest` run it here first")
    hangs = [experiment.last.failure]

    def always_hangs() -> bool:
        return all(run and run.outcome == "hang" for run in hangs)

    with experiment.cell("solo", 0.3) as cell:
        while len(hangs) < _HANGS and always_hangs():
            experiment.run(experiment.usual, "solo")
            hangs.append(experiment.last.failure)
        if not always_hangs():
            list(experiment.repeat_alone(min(_FIRST_LOOK, experiment.runs) - cell.runs))
    if (hang := hangs[-1]) and always_hangs():
        raise GateError(f"{shown} hangs whenever it runs alone: {hang.message}", "if it is only slow, raise --timeout")
    experiment.usually_fails = experiment.is_steady and failed


def _more_alone(experiment: Experiment) -> None:
    with experiment.cell("solo") as cell:
        cell.reason = ""
        # A test that fails nine times in ten is still a flake, so `broken` needs these runs too.
        next(experiment.repeat_alone(experiment.runs - cell.runs), None)


def _cut_short(experiment: Experiment, ordering: Ordering) -> Cause | None:
    if ordering.lead is None:
        return None
    rest = "but the budget ran out before the culprit was found; raise --budget"
    if experiment.usually_fails:
        return Cause("brittle", f"It fails alone and passes after other tests, {rest}.", experiment.usual)
    return Cause("order", f"It passes alone and fails after other tests, {rest}.", ordering.lead)


def _unsteady(experiment: Experiment, ordering: Ordering, clock: Callable[[], tuple[Cause, Trial] | None]) -> Cause:
    """The test alone gives both outcomes, with its seeds pinned. That leaves the clock, and what is outside."""
    experiment.usually_fails = False
    seen = experiment.outcomes[experiment.usual]
    after_others, turned = bool(experiment.cells["order"].runs), False
    with experiment.cell("solo", 0.3) as cell:
        list(experiment.repeat_alone(max(min(experiment.runs, 40) - cell.runs, _FIRST_LOOK)))
        turned = experiment.has_turned(_FOR_GOOD)
    cell.complete = True
    if found := clock():
        return found[0]
    if turned and seen[-1]:
        return _left_outside(experiment, after_others)
    if turned:
        setter = "another test" if after_others else "its own first run"
        summary = f"It failed at first, and has passed ever since: it needs what {setter} left outside the tree."
        return Cause("brittle", summary, experiment.usual)
    if not experiment.cells["order"].complete and (cause := ordering.order()):
        return cause
    rate = f"{count(sum(seen), 'time')} in {len(seen)}"
    summary = f"It fails {rate} alone, with its seeds pinned: a race, timing or unseeded randomness."
    return Cause("nondeterministic", summary, experiment.usual)


def _changers(experiment: Experiment) -> dict[str, list[str]]:
    """The tests that left something changed outside their copy which this test looks at, with those paths."""
    seen = Seen()
    with suppress(OutOfTime):
        seen = experiment.session.run(experiment.usual._replace(fresh=True, observe=True)).seen
    return experiment.session.outside.changers_of(seen.read, seen.listed)


def _left_outside(experiment: Experiment, after_others: bool) -> Cause:
    """The lab resets nothing outside its copies, so there is no second try: only the writes can name a culprit."""
    found = _changers(experiment)
    others = {test: paths for test, paths in found.items() if test and not covers(experiment.test, test)}
    paths = list(dict.fromkeys(path for paths in (others or found).values() for path in paths))
    changes = tuple(f"{path} is written or removed" for path in paths[:5])
    where = f", in {some(paths)}" if paths else ""
    experiment.notes.append(
        f"That state is still there{where}. The gate cannot reset it: do so before you run the test again."
    )
    if not after_others:
        summary = "It passed, and has failed ever since: it changes state outside the tree."
        return Cause("self-polluting", summary, experiment.usual, (), changes)
    if not others:
        summary = "It passed until other tests ran, and has failed since: they change state outside the tree."
        return Cause("external-state", summary, experiment.usual)
    culprits = tuple(map(experiment.session.stable, others))
    files = tuple(sorted({test.partition("::")[0] for test in (*culprits, experiment.test)}))
    trial = experiment.usual._replace(before=culprits, collect=files, isolate=True)
    experiment.outcomes[trial], experiment.failures[trial] = (
        experiment.outcomes[experiment.usual][-1:],
        experiment.failures[experiment.usual],
    )
    who = some([experiment.session.project.shown(test) for test in culprits])
    summary = f"It passed until {who} wrote {some(paths)}, which it reads, and has failed since."
    return Cause("external-state", summary, trial, culprits, changes)


def _no_cause(experiment: Experiment) -> Cause:
    mixed = [trial for trial, seen in experiment.outcomes.items() if len(set(seen)) > 1 and not trial.pins.clock]
    if mixed:
        trial = min(mixed, key=lambda trial: len(trial.before))
        seen, where = experiment.outcomes[trial], "after other tests" if trial.before else "alone"
        rate = f"{count(sum(seen), 'time')} in {len(seen)}"
        summary = f"It fails {rate} {where}, with the same inputs each time: a race or timing."
        return Cause("nondeterministic", summary, trial)
    runs = sum(cell.runs for cell in experiment.cells.values())
    untested = [name for name, cell in experiment.cells.items() if cell.reason == "the budget ran out"]
    caveat = f" The budget cut off {some(untested, 6)}." if untested else ""
    if experiment.usually_fails:
        if paths := [path for paths in _changers(experiment).values() for path in paths]:
            caveat += f" But tests write {some(paths)}, which it reads: an earlier run may have left that behind."
        return Cause(
            "broken", f"It failed in each of {count(runs, 'run')}. That is not a flake.{caveat}", experiment.usual
        )
    alone = len(experiment.outcomes[experiment.usual])
    lead = any(any(seen) for trial, seen in experiment.outcomes.items() if not trial.pins.clock)
    start = "It failed, but not often enough to show why." if lead else f"It never failed in {count(runs, 'run')}."
    rate = stats.percent(stats.upper_bound(alone))
    bound = f"Alone, its failure rate is below {rate} with 95% confidence ({count(alone, 'run')})."
    return Cause("unreproduced", f"{start} {bound}{caveat}", None)


def _conclusion(experiment: Experiment, test: str, cause: Cause) -> Diagnosis:
    session, trial = experiment.session, cause.trial
    for cell in experiment.cells.values():
        if cell.status == "untested" and not cell.reason:
            cell.reason = "the test was skipped there" if cell.complete else "the verdict was settled without it"
    seen = experiment.outcomes[trial or experiment.usual]
    if trial and trial.before:  # The search ran the same tests with the whole scope imported.
        alike = [
            like for like in experiment.outcomes if like._replace(collect=trial.collect, fresh=trial.fresh) == trial
        ]
        seen = [each for like in alike for each in experiment.outcomes[like]]
    experiment.notes += [f"Left out {session.project.shown(other)}: {why}." for other, why in session.dropped.items()]
    experiment.notes += session.outside.news(session.project.shown)
    failure = experiment.failures.get(trial) if trial else None
    message, detail = (failure.message, failure.detail) if failure else ("", "")
    return Diagnosis(
        test,
        cause,
        experiment.cells,
        len(seen),
        sum(seen),
        message,
        detail,
        tuple(dict.fromkeys(experiment.notes)),
        session.settings.fork,
    )

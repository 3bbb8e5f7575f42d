"""Why a test is flaky. The cells run in the order of what they tell, and stop once the verdict is settled."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from gate.errors import GateError
from gate.lab import inputs, odds
from gate.lab.bench import Bench, skipped_here
from gate.lab.diagnosis import Cause, Cell, Diagnosis
from gate.lab.ordering import Ordering
from gate.lab.record import Recorded
from gate.lab.reproduce import confirmed_command
from gate.lab.study import Study
from gate.lab.trial import Seen, Trial
from gate.lab.worker import OutOfTime
from gate.ledger import disk
from gate.source.ids import covers
from gate.text import count, some

RUNS = 100
_FIRST_LOOK = 10
_HANGS = 3
_FOR_GOOD = 30
"""So many like outcomes after a change are not luck."""


def diagnose(
    bench: Bench,
    test: str,
    *,
    scope: tuple[str, ...] = (),
    runs: int = RUNS,
    recorded: Recorded | None = None,
) -> Diagnosis:
    bench.settings.progress("collecting", 0, None)
    file = test.partition("::")[0]
    if scope and not any(f"{file}/".startswith(f"{path}/") or path == "." for path in scope):
        scope = (*scope, file)
    if recorded:  # The failure may take its order and its seeds together.
        bench.pins = recorded.pins(bench.pins)._replace(clock=None, zone=None)
    bench.prepare((file,))
    bench.prepare(scope)
    tests = bench.require(test)
    _refuse_exempt(bench, test)
    bench.warm()
    study = Study(bench, test, runs)
    _first_look(study)
    cause = (
        Cause("broken", "", study.usual) if len(tests) > 1 and study.usually_fails else _cause(study, scope, recorded)
    )
    # An id that stands for several tests is narrowed to the one that fails, as its fellows may be the culprits.
    failure = study.failures.get(cause.trial) if cause.trial else None
    if len(tests) > 1 and failure and cause.attribution in ("broken", "self-polluting"):
        study = Study(bench, bench.stable(failure.test), runs)
        study.notes.append(f"Of its {len(tests)} tests, the one that fails is {bench.project.shown(failure.test)}.")
        _first_look(study)
        cause = _cause(study, scope, recorded)
    return _conclusion(study, test, cause)


def with_command(bench: Bench, found: Diagnosis, cwd: Path) -> Diagnosis:
    """Adds the command that reproduces it. For a rare flake that takes many new processes, so only some callers ask."""
    if found.cause.trial is None:
        return found
    bench.settings.progress("confirming", 0, None)
    if command := confirmed_command(bench, found.cause, cwd, found.failures / found.runs):
        return replace(found, reproduce=command)
    return replace(found, notes=("No command is given, because none failed again in a new pytest.", *found.notes))


def _refuse_exempt(bench: Bench, test: str) -> None:
    """The ledger may say that a skip which looks like a freeze is deliberate."""
    file = test.partition("::")[0]
    if bench.collection((file,)).lifted and (ledger := disk.nearest((bench.project.root / file).parent)):
        for exemption in disk.load(ledger).ledger.exemptions:
            if exemption.test and covers(exemption.test, test):
                raise skipped_here(bench.project.shown(test), f"the ledger exempts it: {exemption.reason}")


def _cause(study: Study, scope: tuple[str, ...], recorded: Recorded | None) -> Cause:
    ordering = Ordering(study, scope, recorded.order if recorded else ())

    def clock() -> tuple[Cause, Trial] | None:
        return inputs.clock(study, recorded.pins(study.usual.pins) if recorded else None)

    def settle(found: tuple[Cause, Trial] | None) -> Cause | None:
        if found and study.usually_fails:
            # No polluter could show while the test failed anyway, and a cause with a culprit wins.
            study.usual, study.usually_fails = found[1], False
            study.bench.pins = study.bench.pins._replace(hash_seed=found[1].pins.hash_seed)
            # What was pinned at import is not pinned in a fork.
            if found[1].fresh:
                study.bench.stop_forking()
            study.cells["order"] = Cell()
            return ordering.order() or found[0]
        return found[0] if found else None

    steps: list[Callable[[], Cause | None]] = [
        ordering.order,
        lambda: inputs.repeat(study),
        lambda: settle(inputs.seed(study)),
        lambda: settle(clock()),
        ordering.order_further,
        ordering.isolate,
        lambda: _more_alone(study),
    ]
    for step in steps:
        if not study.is_steady:
            break
        if cause := step() or _cut_short(study, ordering):
            return cause
    if study.is_steady:
        return _no_cause(study)
    with suppress(OutOfTime):
        if study.undo_ageing():
            return _cause(study, scope, recorded)
    return _unsteady(study, ordering, clock)


def _first_look(study: Study) -> None:
    shown = study.bench.project.shown(study.test)
    deadline, study.bench.deadline = study.bench.deadline, math.inf  # One run is owed, whatever the budget.
    failed = study.run(study.usual, "solo")
    study.bench.deadline = deadline
    if failed is None and study.last.runs:
        raise skipped_here(shown, study.last.runs[0].message)
    if failed is None:
        raise GateError(f"{shown} could not be run", "make `python -m pytest` run it here first")
    hangs = [study.last.failure]

    def always_hangs() -> bool:
        return all(run and run.outcome == "hang" for run in hangs)

    with study.cell("solo", 0.3) as cell:
        while len(hangs) < _HANGS and always_hangs():
            study.run(study.usual, "solo")
            hangs.append(study.last.failure)
        if not always_hangs():
            list(study.repeat_alone(min(_FIRST_LOOK, study.runs) - cell.runs))
    if (hang := hangs[-1]) and always_hangs():
        raise GateError(f"{shown} hangs whenever it runs alone: {hang.message}", "if it is only slow, raise --timeout")
    study.usually_fails = study.is_steady and failed


def _more_alone(study: Study) -> None:
    with study.cell("solo") as cell:
        cell.reason = ""
        # A test that fails nine times in ten is still a flake, so `broken` needs these runs too.
        next(study.repeat_alone(study.runs - cell.runs), None)


def _cut_short(study: Study, ordering: Ordering) -> Cause | None:
    if ordering.lead is None:
        return None
    rest = "but the budget ran out before the culprit was found; raise --budget"
    if study.usually_fails:
        return Cause("brittle", f"It fails alone and passes after other tests, {rest}.", study.usual)
    return Cause("order", f"It passes alone and fails after other tests, {rest}.", ordering.lead)


def _unsteady(study: Study, ordering: Ordering, clock: Callable[[], tuple[Cause, Trial] | None]) -> Cause:
    """The test alone gives both outcomes, with its seeds pinned. That leaves the clock, and what is outside."""
    study.usually_fails = False
    seen = study.outcomes[study.usual]
    after_others, turned = bool(study.cells["order"].runs), False
    with study.cell("solo", 0.3) as cell:
        list(study.repeat_alone(max(min(study.runs, 40) - cell.runs, _FIRST_LOOK)))
        turned = study.has_turned(_FOR_GOOD)
    cell.complete = True
    if found := clock():
        return found[0]
    if turned and seen[-1]:
        return _left_outside(study, after_others)
    if turned:
        setter = "another test" if after_others else "its own first run"
        summary = f"It failed at first, and has passed ever since: it needs what {setter} left outside the tree."
        return Cause("brittle", summary, study.usual)
    if not study.cells["order"].complete and (cause := ordering.order()):
        return cause
    rate = f"{count(sum(seen), 'time')} in {len(seen)}"
    summary = f"It fails {rate} alone, with its seeds pinned: a race, timing or unseeded randomness."
    return Cause("nondeterministic", summary, study.usual)


def _changers(study: Study) -> dict[str, list[str]]:
    """The tests that left something changed outside their copy which this test looks at, with those paths."""
    seen = Seen()
    with suppress(OutOfTime):
        seen = study.bench.run(study.usual._replace(fresh=True, observe=True)).seen
    return study.bench.outside.changers_of(seen.read, seen.listed)


def _left_outside(study: Study, after_others: bool) -> Cause:
    """The lab resets nothing outside its copies, so there is no second try: only the writes can name a culprit."""
    found = _changers(study)
    others = {test: paths for test, paths in found.items() if test and not covers(study.test, test)}
    paths = list(dict.fromkeys(path for paths in (others or found).values() for path in paths))
    changes = tuple(f"{path} is written or removed" for path in paths[:5])
    where = f", in {some(paths)}" if paths else ""
    study.notes.append(
        f"That state is still there{where}. The gate cannot reset it: do so before you run the test again."
    )
    if not after_others:
        summary = "It passed, and has failed ever since: it changes state outside the tree."
        return Cause("self-polluting", summary, study.usual, (), changes)
    if not others:
        summary = "It passed until other tests ran, and has failed since: they change state outside the tree."
        return Cause("external-state", summary, study.usual)
    culprits = tuple(map(study.bench.stable, others))
    files = tuple(sorted({test.partition("::")[0] for test in (*culprits, study.test)}))
    trial = study.usual._replace(before=culprits, collect=files, isolate=True)
    study.outcomes[trial], study.failures[trial] = study.outcomes[study.usual][-1:], study.failures[study.usual]
    who = some([study.bench.project.shown(test) for test in culprits])
    summary = f"It passed until {who} wrote {some(paths)}, which it reads, and has failed since."
    return Cause("external-state", summary, trial, culprits, changes)


def _no_cause(study: Study) -> Cause:
    mixed = [trial for trial, seen in study.outcomes.items() if len(set(seen)) > 1 and not trial.pins.clock]
    if mixed:
        trial = min(mixed, key=lambda trial: len(trial.before))
        seen, where = study.outcomes[trial], "after other tests" if trial.before else "alone"
        rate = f"{count(sum(seen), 'time')} in {len(seen)}"
        summary = f"It fails {rate} {where}, with the same inputs each time: a race or timing."
        return Cause("nondeterministic", summary, trial)
    runs = sum(cell.runs for cell in study.cells.values())
    untested = [name for name, cell in study.cells.items() if cell.reason == "the budget ran out"]
    caveat = f" The budget cut off {some(untested, 6)}." if untested else ""
    if study.usually_fails:
        if paths := [path for paths in _changers(study).values() for path in paths]:
            caveat += f" But tests write {some(paths)}, which it reads: an earlier run may have left that behind."
        return Cause("broken", f"It failed in each of {count(runs, 'run')}. That is not a flake.{caveat}", study.usual)
    alone = len(study.outcomes[study.usual])
    lead = any(any(seen) for trial, seen in study.outcomes.items() if not trial.pins.clock)
    start = "It failed, but not often enough to show why." if lead else f"It never failed in {count(runs, 'run')}."
    rate = odds.percent(odds.upper_bound(alone))
    bound = f"Alone, its failure rate is below {rate} with 95% confidence ({count(alone, 'run')})."
    return Cause("unreproduced", f"{start} {bound}{caveat}", None)


def _conclusion(study: Study, test: str, cause: Cause) -> Diagnosis:
    bench, trial = study.bench, cause.trial
    for cell in study.cells.values():
        if cell.status == "untested" and not cell.reason:
            cell.reason = "the test was skipped there" if cell.complete else "the verdict was settled without it"
    seen = study.outcomes[trial or study.usual]
    if trial and trial.before:  # The search ran the same tests with the whole scope imported.
        alike = [like for like in study.outcomes if like._replace(collect=trial.collect, fresh=trial.fresh) == trial]
        seen = [each for like in alike for each in study.outcomes[like]]
    study.notes += [f"Left out {bench.project.shown(other)}: {why}." for other, why in bench.dropped.items()]
    study.notes += bench.outside.news(bench.project.shown)
    failure = study.failures.get(trial) if trial else None
    message, detail = (failure.message, failure.detail) if failure else ("", "")
    return Diagnosis(
        test,
        cause,
        study.cells,
        len(seen),
        sum(seen),
        message,
        detail,
        tuple(dict.fromkeys(study.notes)),
        bench.settings.fork,
    )

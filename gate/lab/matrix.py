"""Why a test is flaky. The cells run in the order of what they tell, and stop once the verdict is settled."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from pathlib import Path

from gate.errors import GateError
from gate.lab import inputs, odds
from gate.lab.bench import Bench, skipped_here
from gate.lab.diagnosis import Cause, Diagnosis
from gate.lab.ordering import Ordering
from gate.lab.record import Recorded
from gate.lab.reproduce import confirmed_command
from gate.lab.study import Study
from gate.lab.trial import Trial
from gate.text import count, some

RUNS = 100
_FIRST_LOOK = 10
_HANGS = 3


def diagnose(
    bench: Bench,
    test: str,
    cwd: Path,
    *,
    scope: tuple[str, ...] = (),
    runs: int = RUNS,
    recorded: Recorded | None = None,
) -> Diagnosis:
    bench.settings.progress("collecting", 0, None)
    file = test.partition("::")[0]
    if scope and not any(f"{file}/".startswith(f"{path}/") or path == "." for path in scope):
        scope = (*scope, file)
    bench.prepare((file,))
    bench.prepare(scope)
    tests = bench.require(test)
    bench.warm(3)
    study = Study(bench, tests[0] if len(tests) == 1 else test, runs)
    cause = _cause(study, scope, recorded)
    # An id that stands for several tests is narrowed to the one that fails, as its fellows may be the culprits.
    failure = study.failures.get(cause.trial) if cause.trial else None
    if len(tests) > 1 and failure and cause.attribution in ("broken", "brittle"):
        study = Study(bench, failure.test, runs)
        study.notes.append(f"Of its {len(tests)} tests, the one that fails is {bench.project.shown(failure.test)}.")
        cause = _cause(study, scope, recorded)
    return _conclusion(study, test, cause, cwd)


def _cause(study: Study, scope: tuple[str, ...], recorded: Recorded | None) -> Cause:
    _first_look(study)
    ordering, pins = (
        Ordering(study, scope, recorded.order if recorded else ()),
        recorded and recorded.pins(study.usual.pins),
    )

    def varying(cell: Callable[..., tuple[Cause, Trial] | None]) -> Cause | None:
        found = cell(study, pins)
        if found and study.usually_fails:
            # No polluter could show while the test failed anyway, and a cause with a culprit wins.
            study.usual, study.usually_fails = found[1], False
            return ordering.order() or found[0]
        return found[0] if found else None

    steps: list[Callable[[], Cause | None]] = [
        ordering.order,
        lambda: inputs.repeat(study),
        lambda: varying(inputs.seed),
        lambda: varying(inputs.clock),
        ordering.isolate,
        lambda: _more_alone(study),
    ]
    for step in steps:
        if not study.is_steady:
            break
        if cause := step() or _cut_short(study, ordering):
            return cause
    if not study.is_steady:
        return _unsteady(study, ordering, lambda: inputs.clock(study, pins))
    return _no_cause(study)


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
    with study.cell("solo", 0.3) as cell:
        while cell.runs < _HANGS and all(run and run.outcome == "hang" for run in hangs):
            study.run(study.usual, "solo")
            hangs.append(study.last.failure)
        if not all(run and run.outcome == "hang" for run in hangs):
            wanted = min(_FIRST_LOOK, study.runs) - cell.runs
            list(study.odd_among(itertools.repeat(study.usual, wanted), "solo", wanted))
    if (hang := hangs[-1]) and all(run and run.outcome == "hang" for run in hangs):
        raise GateError(f"{shown} hangs whenever it runs alone: {hang.message}", "if it is only slow, raise --timeout")
    study.usually_fails = study.is_steady and failed
    if not study.is_steady and not failed:
        study.undo_leak()


def _more_alone(study: Study) -> None:
    with study.cell("solo") as cell:
        wanted = 0 if study.usually_fails else max(study.runs - cell.runs, 0)
        cell.reason = ""
        next(study.odd_among(itertools.repeat(study.usual, wanted), "solo", wanted), None)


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
    with study.cell("solo", 0.3) as cell:
        wanted = max(min(study.runs, 40) - cell.runs, _FIRST_LOOK)
        list(study.odd_among(itertools.repeat(study.usual, wanted), "solo", wanted))
    cell.complete = True
    if found := clock():
        return found[0]
    settled = len(list(itertools.takewhile(seen[-1].__eq__, reversed(seen))))
    if (
        settled >= 20
        and len(set(seen[:-settled])) == 1
        and seen[-1]
        and all(study.run(study.usual, "solo") for _ in range(5))
    ):
        study.notes.append("That state is still there. Reset it before you run the test again.")
        if not study.cells["order"].runs:
            return Cause(
                "self-polluting",
                "It passed, and has failed ever since: it changes state outside the tree.",
                study.usual,
            )
        summary = "It passed until other tests ran, and has failed since: they change state outside the tree."
        return Cause("external-state", summary, study.usual)
    if not study.cells["order"].complete and (cause := ordering.order()):
        return cause
    summary = f"It fails {sum(seen)} times in {len(seen)} alone, with its seeds pinned: a race, timing or unseeded randomness."
    return Cause("nondeterministic", summary, study.usual)


def _no_cause(study: Study) -> Cause:
    mixed = [trial for trial, seen in study.outcomes.items() if len(set(seen)) > 1 and not trial.pins.clock]
    if mixed:
        trial = min(mixed, key=lambda trial: len(trial.before))
        seen, where = study.outcomes[trial], "after other tests" if trial.before else "alone"
        summary = (
            f"It fails {sum(seen)} times in {len(seen)} {where}, with the same inputs each time: a race or timing."
        )
        return Cause("nondeterministic", summary, trial)
    runs = sum(cell.runs for cell in study.cells.values())
    untested = [name for name, cell in study.cells.items() if cell.reason == "the budget ran out"]
    caveat = f" The budget cut off {some(untested, 6)}." if untested else ""
    if study.usually_fails:
        return Cause("broken", f"It failed in each of {count(runs, 'run')}. That is not a flake.{caveat}", study.usual)
    alone = len(study.outcomes[study.usual])
    lead = any(any(seen) for trial, seen in study.outcomes.items() if not trial.pins.clock)
    start = "It failed, but not often enough to show why." if lead else f"It never failed in {count(runs, 'run')}."
    rate = odds.percent(odds.upper_bound(alone))
    bound = f"Alone, its failure rate is below {rate} with 95% confidence ({count(alone, 'run')})."
    return Cause("unreproduced", f"{start} {bound}{caveat}", None)


def _conclusion(study: Study, test: str, cause: Cause, cwd: Path) -> Diagnosis:
    bench, trial = study.bench, cause.trial
    for cell in study.cells.values():
        if cell.status == "untested" and not cell.reason:
            cell.reason = "the test was skipped there" if cell.complete else "the verdict was settled without it"
    seen = study.outcomes[trial or study.usual]
    if trial and trial.before:  # The search ran the same tests with the whole scope imported.
        seen = [
            each
            for like, all_seen in study.outcomes.items()
            if like.before == trial.before and not (like.isolate or like.stifle)
            for each in all_seen
        ] or seen
    command = None
    if trial:
        bench.settings.progress("confirming", 0, None)
        command = confirmed_command(bench, cause, cwd, sum(seen) / len(seen))
        if command is None:
            study.notes.append("No command is given, because none failed again in a new pytest.")
    study.notes += [f"Left out {bench.project.shown(other)}: {why}." for other, why in bench.dropped.items()]
    failure = study.failures.get(trial) if trial else None
    message, detail = (failure.message, failure.detail) if failure else ("", "")
    return Diagnosis(
        test, cause, study.cells, len(seen), sum(seen), command, message, detail, tuple(dict.fromkeys(study.notes))
    )

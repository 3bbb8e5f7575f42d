"""By what means the culprits act: the process's state, a thread, or something that outlasts the process."""

from __future__ import annotations

import os

from gate.lab.diagnose.diagnosis import Cause
from gate.lab.diagnose.experiment import Experiment
from gate.lab.trial import Seen, Trial
from gate.text import some

_CONTROLS = 6


def named(experiment: Experiment, trial: Trial, scope: tuple[str, ...]) -> Cause | None:
    """`trial` is the smallest that gives the odd outcome. None if that turns out to be chance."""
    own = {test.partition("::")[0] for test in (experiment.test, *trial.before)}
    files = [file for file in trial.collect if file not in own] if trial.fresh and not trial.isolate else []
    forked = trial._replace(collect=scope, fresh=False)
    trial = trial._replace(before=tuple(dict.fromkeys(map(experiment.session.stable, trial.before))))
    if trial not in experiment.outcomes:
        experiment.run(trial)
    culprits = (*files, *trial.before)
    shown = [f"importing {experiment.session.project.shown(file)}" for file in files]
    after = " and ".join([*shown, *map(experiment.session.project.shown, trial.before)]) or "collecting the whole scope"
    seen = experiment.session.run(forked._replace(observe=True, isolate=False)).seen if trial.before else Seen()
    changes = [
        *seen.changes,
        *(f"the file {name} is written or removed" for name in seen.files[:5]),
    ]
    if trial.before and not changes and not seen.threads and _differs_in_new_processes(experiment):
        return None
    if experiment.usually_fails:
        return Cause(
            "brittle", f"It fails alone, and passes after {after}.", experiment.usual, culprits, tuple(changes)
        )
    if (threads := seen.threads) and not trial.isolate:
        changes.insert(0, f"the thread {some(list(threads.values()))} is left running")
        if _needs_threads(experiment, forked, tuple(threads), seen.failed_before):
            summary = f"It passes alone, and fails while a thread that {after} left behind is running."
            return Cause("background-writer", summary, trial, culprits, tuple(changes))
    isolated = trial._replace(isolate=True)
    with experiment.cell("isolate") as cell:
        if not trial.before:
            cell.complete, cell.reason = False, "no test has to run first"
        elif trial.isolate or (
            experiment.is_odd(isolated, "isolate")
            and experiment.differs(isolated, "isolate", always=experiment.is_steady)
        ):
            summary = f"It passes alone, and fails after {after}, even in a new process."
            return Cause("external-state", summary, trial, culprits, tuple(changes))
    return Cause("order", f"It passes alone, and fails after {after}.", trial, culprits, tuple(changes))


def _needs_threads(experiment: Experiment, trial: Trial, threads: tuple[int, ...], failed_before: int) -> bool:
    """Whether the test passes with the threads halted, or else with them doing nothing from the start."""
    if hasattr(os, "fork") and not experiment.is_odd_at_times(trial._replace(halt=True), trial):
        return True
    stifled = trial._replace(stifle=threads)
    # A culprit that cannot do without its thread never gets as far as polluting, and that shows nothing.
    if experiment.run(stifled) is None or experiment.last.seen.failed_before > failed_before:
        return False
    return not experiment.is_odd_at_times(stifled, trial)


def _differs_in_new_processes(experiment: Experiment) -> bool:
    """A suspect that changes nothing that we can see may only have moved the addresses that forks share."""
    if not experiment.is_steady or not experiment.session.settings.fork:
        return False
    return any(experiment.is_odd(experiment.usual._replace(fresh=True)) for _ in range(_CONTROLS))

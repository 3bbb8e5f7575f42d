"""A shell command that makes the test fail. One is given only after it has been run, and has failed."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from gate import stats
from gate.lab.diagnose.diagnosis import Cause
from gate.lab.runners.pytest.runner import Step
from gate.lab.session import Session
from gate.lab.trial import Trial
from gate.ledger import disk

_LONGEST = 100_000
_MOST_TRIES = 300


def confirmed_command(session: Session, cause: Cause, cwd: Path, rate: float) -> str | None:
    """The plainest command that works. A test that fails only at times gets a loop."""
    trial = cause.trial
    assert trial is not None
    folder = session.project.root / session.project.folder
    tries = 1
    if rate < 1 or cause.attribution == "nondeterministic":
        tries = min(4 * stats.runs_to_see(max(rate, 0.01)), _MOST_TRIES)
    for steps in _commands(session, trial, cause):
        command = "; ".join(map(_spelled, steps))
        if tries > 1:
            command = f"(for i in $(seq {tries}); do {command} || exit; done)"
        if len(command) < _LONGEST and session.command(steps, tries, trial.subjects).failed:
            return command if folder == cwd else f"cd {shlex.quote(_path(os.path.relpath(folder, cwd)))} && {command}"
    return None


def _spelled(step: Step) -> str:
    variables = [f"{name}={shlex.quote(value)}" for name, value in step.variables.items()]
    return " ".join([*variables, shlex.join([_python(), "-m", "pytest", *step.arguments])])


def _commands(session: Session, trial: Trial, cause: Cause) -> Iterator[list[Step]]:
    found, pins, shown = session.collection(session.alone(trial.subjects[0]).collect), trial.pins, session.project.shown
    tests = [*trial.before, *trial.subjects]
    imported = [shown(file) for file in trial.collect if file in cause.culprits]
    before, subject = [shown(test) for test in tests[:-1]], shown(tests[-1])
    hashing = {"PYTHONHASHSEED": str(pins.hash_seed)}
    zone = {"TZ": pins.zone} if pins.zone else {}

    def joined(
        variables: dict[str, str], flags: Sequence[str], first_flags: Sequence[str], files: Sequence[str]
    ) -> list[Step]:
        def one(flags: Sequence[str], ids: Sequence[str]) -> Step:
            return Step(variables, [*flags, *map(_path, ids)])

        if trial.isolate:
            return [one(first_flags, before), one(flags, [subject])]
        return [one(flags, [*files, *before, subject])]

    needs_pins = pins.clock or trial.times > 1 or cause.attribution == "random"
    is_alone = trial.collect == session.alone(tests[-1]).collect
    has_suspects = bool(is_alone or before or imported)
    if has_suspects and not (needs_pins or found.lifted or (found.reorders and before)):
        has_ledger = disk.nearest((session.project.root / tests[-1].partition("::")[0]).parent)
        neutral = [flag for flag in found.flags if has_ledger or flag != "--no-quarantine"]
        flags = [*neutral, *(f"--deselect={file}" for file in imported)]
        # Seeds that came from a record, or from the search, may be a part of the cause.
        hashed = cause.attribution == "hash-seed" or pins.hash_seed != session.settings.seed % 2**32
        yield joined(hashing if hashed else {}, flags, neutral, imported)
    first_flags = ["-p", "gate.lab.pin", f"--pin-random={pins.random_seed}"]
    first_flags += [f"--pin-clock={pins.clock}"] * bool(pins.clock) + ["--pin-ticking"] * pins.ticking
    flags = [*first_flags, *[f"--pin-times={trial.times}"] * (trial.times > 1)]
    if has_suspects:
        yield joined(hashing | zone, flags, first_flags, imported)
    if not is_alone and not trial.isolate:  # The order of the imports may matter.
        files = trial.collect or session.collection(()).files
        yield joined(hashing | zone, flags, first_flags, [shown(file) for file in files])


def _path(path: str) -> str:
    return f"./{path}" if path.startswith(("-", "@")) else path


def _python() -> str:
    """`python`, if that is this interpreter."""
    found = shutil.which("python")
    same = (
        found and os.path.dirname(found) == os.path.dirname(sys.executable) and os.path.samefile(found, sys.executable)
    )
    return "python" if same else sys.executable

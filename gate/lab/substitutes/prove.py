"""The negative check: a substitute must pass repeatedly, and turn red when the guarded code is wrong."""

from __future__ import annotations

import itertools
import random
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from gate.errors import GateError
from gate.lab.budget import OutOfTime
from gate.lab.causes.seeds import reseeded
from gate.lab.coverage.lines import Executed, Lines, definitions_in, executed_by, merged
from gate.lab.session import Session
from gate.lab.trial import Trial
from gate.source.languages.python.mutants import Mutant, mutants_of
from gate.source.languages.python.spans import is_among
from gate.testid import covers
from gate.text import count

MUTANTS = 30
_STEADY_RUNS = 10
_NEW_PROCESSES = 2
_AT_IMPORT = 3
_PERSISTENCE = 5

# Each file's guarded definitions, where `*` is all of them.
Guarded = Mapping[str, Sequence[str]]


class Fate(NamedTuple):
    """Each is caught, survived, crashed or hung. `test` is None where the quarantined test cannot tell."""

    mutant: Mutant
    substitute: str
    test: str | None


class Proof(NamedTuple):
    test: str
    substitute: tuple[str, ...]
    runs: int
    fates: tuple[Fate, ...] = ()
    refusal: str | None = None

    @property
    def caught(self) -> int:
        return sum(fate.substitute == "caught" for fate in self.fates)


class Unsteady(Exception):
    """A test failed with no mutant. The text is a clause about it."""


def prove(
    session: Session, test: str, own: Executed | None, substitute: Sequence[str], guarded: Guarded, most: int
) -> Proof:
    """`own` is what the quarantined test executes where it is reliable, or None if it cannot run here."""
    standing = session.alone(*substitute)
    for each in substitute:
        session.require(each)
    runs, unsteady = steadiness(session, standing, _STEADY_RUNS, _NEW_PROCESSES, may_skip_some=True)
    proof = Proof(test, tuple(substitute), runs)
    if unsteady:
        return proof._replace(refusal=f"the substitute {unsteady}")
    reach = executed_by(session, standing)
    executed = merged([reach.lines, own.lines if own else {}])
    mutants = list(chosen(session, guarded, reach.loaded.union(own.loaded if own else ()), executed, reach.lines))
    is_near = any(
        name == "*" or is_among(name, guarded[path])
        for path, names in definitions_in(session, reach.lines).items()
        if path in guarded
        for name in names
    )
    if is_near and not mutants:
        raise GateError(
            "the guarded code that the tests execute has nothing to mutate",
            "guard the code that decides the result too, or give `gate add` --no-prove",
        )
    sleeper = own.trial if own and not own.failure and not steadiness(session, own.trial, 3, 0, vary=False)[1] else None
    try:
        fates = _fates(session, standing, sleeper, mutants, most)
    except Unsteady as error:
        return proof._replace(refusal=f"the substitute {error}")
    proof = proof._replace(fates=tuple(sorted(fates, key=lambda fate: (fate.mutant.path, fate.mutant.line))))
    if proof.caught:
        return proof
    if not is_near:
        return proof._replace(refusal="the substitute executes none of the guarded code")
    tried = count(len(fates), "mutant")
    return proof._replace(refusal=f"the substitute cannot fail: its assertions caught none of {tried}")


def _fates(
    session: Session, standing: Trial, sleeper: Trial | None, mutants: Sequence[Mutant], most: int
) -> list[Fate]:
    """Before refusing, it tries well past the usual number."""
    fates: list[Fate] = []
    caught = False
    try:
        for done, mutant in enumerate(mutants[: _PERSISTENCE * most]):
            if caught and done >= most:
                break
            session.settings.progress("mutants", done, max(min(most, len(mutants)), done + 1))
            fate = fate_under(session, standing, mutant, confirm=not caught)
            # A hang costs seconds, and the quarantined test would most likely share it.
            theirs = fate_under(session, sleeper, mutant) if sleeper and fate != "hung" else None
            fates.append(Fate(mutant, fate, theirs))
            caught |= fate == "caught"
    except OutOfTime:
        if not caught:
            raise
    return fates


def steadiness(
    session: Session, trial: Trial, runs: int, new_processes: int, *, vary: bool = True, may_skip_some: bool = False
) -> tuple[int, str | None]:
    """How many times it ran, and the end of a sentence if it did not always pass.

    With `may_skip_some`, a subject that stands for several tests needs only one that is not skipped.
    """
    trials = [reseeded(trial, n * vary) for n in range(runs - new_processes)]
    trials += [reseeded(trial, n + 1, hashing=True)._replace(fresh=True) for n in range(new_processes)]
    for done, (_, result) in enumerate(session.each(trials), 1):
        session.settings.progress("steadiness", done, runs)
        if failure := result.failure:
            return done, f"{session.project.shown(failure.test)} failed on run {done} of {runs}: {failure.message}"
        passed = [run.test for run in result.runs if run.outcome == "passed"] if may_skip_some else []
        excused = [wide for wide in trial.subjects if any(covers(wide, test) for test in passed)]
        for run in result.runs:
            if run.outcome == "skipped" and not any(covers(wide, run.test) for wide in excused):
                return done, f"{session.project.shown(run.test)} is skipped or xfailed: {run.message}"
        if result.failed is None:
            return done, "did not run"
    return runs, None


def fate_under(session: Session, trial: Trial, mutant: Mutant, *, confirm: bool = False) -> str:
    """Any caller notices a crash, so only a failed assertion counts.

    A flaky test also fails assertions. A confirmed catch is one of three in a row, with a pass on the true code after.
    """
    mutated = trial._replace(mutant=(mutant.path, mutant.source), fresh=mutant.at_import)
    outcomes = _outcomes(session, mutated)
    if not outcomes and not mutated.fresh:  # It does not fit the loaded code.
        mutated = mutated._replace(fresh=True)
        outcomes = _outcomes(session, mutated)
    if "assertion" not in outcomes:
        crashed = not outcomes or outcomes & {"error", "crash"}
        return "hung" if "hang" in outcomes else "crashed" if crashed else "survived"
    if confirm:
        if not all("assertion" in _outcomes(session, mutated) for _ in range(2)):
            return "survived"
        if failure := session.run(mutated._replace(mutant=None)).failure:
            raise Unsteady(f"{session.project.shown(failure.test)} failed with no mutant: {failure.message}")
    return "caught"


def _outcomes(session: Session, mutated: Trial) -> set[str]:
    try:
        return {run.outcome for run in session.run(mutated).runs}
    except OutOfTime:
        raise
    except GateError:  # It broke what a conftest.py imports, so pytest did not start.
        return {"error"}


def is_reached(mutant: Mutant, reach: Lines) -> bool:
    return not reach.get(mutant.path, set()).isdisjoint(mutant.lines)


def fairly(mutants: Iterable[Mutant]) -> list[Mutant]:
    """Definitions take turns, and so do the kinds within each, so that the first few are a fair sample."""
    groups: dict[tuple[str, str], dict[str, list[Mutant]]] = defaultdict(lambda: defaultdict(list))
    for mutant in mutants:
        groups[mutant.path, mutant.definition][mutant.kind].append(mutant)
    chance = random.Random(0)

    def by_turns(parts: list[list[Mutant]]) -> list[Mutant]:
        chance.shuffle(parts)  # There may be more parts than mutants to try, and the last file deserves its share.
        return list(filter(None, itertools.chain.from_iterable(itertools.zip_longest(*parts))))

    return by_turns([by_turns(list(kinds.values())) for kinds in groups.values()])


def chosen(
    session: Session, guarded: Guarded, loaded: Collection[str], executed: Lines, preferred: Lines
) -> Iterator[Mutant]:
    every = [
        mutant
        for path, names in guarded.items()
        if path in loaded
        for mutant in mutants_of(path, (session.project.root / path).read_bytes(), names, executed.get(path, ()))
    ]
    reached: list[Mutant] = []
    constants: list[Mutant] = []
    missed: list[Mutant] = []
    for mutant in fairly(every):
        (reached if is_reached(mutant, preferred) else constants if mutant.at_import else missed).append(mutant)
    constants.sort(key=lambda mutant: mutant.path not in executed)  # A file that is only imported matters least.
    # A constant needs a new process, so few come early. What the substitute does not reach is shown too.
    shares = (reached, MUTANTS // 2), (constants, _AT_IMPORT), (missed, MUTANTS // 6)
    for kind, share in shares:
        yield from kind[:share]
    for kind, share in shares:
        yield from kind[share:]

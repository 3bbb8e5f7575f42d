"""The negative check: a substitute must pass repeatedly, and turn red when the guarded code is wrong."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from gate.errors import GateError
from gate.lab.bench import Bench
from gate.lab.executed import Lines, executed_by, merged
from gate.lab.trial import Trial
from gate.lab.worker import OutOfTime
from gate.source.mutants import Mutant, mutants_of
from gate.source.syntax import parse
from gate.text import count

MUTANTS = 30
_STEADY_RUNS = 10
_NEW_PROCESSES = 2
_AT_IMPORT = 3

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


def together(bench: Bench, tests: Sequence[str]) -> Trial:
    return Trial(tuple(tests), tuple(dict.fromkeys(test.partition("::")[0] for test in tests)), pins=bench.pins)


def prove(
    bench: Bench, test: str, sleeper: Trial | None, substitute: Sequence[str], guarded: Guarded, most: int
) -> Proof:
    """`sleeper` runs the quarantined test where it is reliable. It is None for a test that cannot run here."""
    standing = together(bench, substitute)
    for each in substitute:
        bench.require(each)
    runs, unsteady = steadiness(bench, standing, _STEADY_RUNS, _NEW_PROCESSES)
    if unsteady:
        return Proof(test, tuple(substitute), runs, refusal=f"the substitute {unsteady}")
    reach = executed_by(bench, standing).lines
    theirs = executed_by(bench, sleeper).lines if sleeper else {}
    mutants = list(chosen(bench, guarded, merged([reach, theirs]), reach))
    if not mutants and any(path in reach for path in guarded):
        raise GateError("the guarded code that the tests execute has nothing to mutate", "check the entry's guards")
    if sleeper and steadiness(bench, sleeper, 3, 0, vary=False)[1]:
        sleeper = None
    fates: list[Fate] = []
    for mutant in mutants:
        # Before refusing, try well past the usual number.
        if len(fates) >= most and (any(fate.substitute == "caught" for fate in fates) or len(fates) >= 5 * most):
            break
        bench.settings.progress("mutants", len(fates), max(min(most, len(mutants)), len(fates) + 1))
        try:
            if found := fate_under(bench, standing, mutant):
                fates.append(Fate(mutant, found, fate_under(bench, sleeper, mutant) if sleeper else None))
        except OutOfTime:
            if all(fate.substitute != "caught" for fate in fates):
                raise
            break
    proof = Proof(
        test, tuple(substitute), runs, tuple(sorted(fates, key=lambda fate: (fate.mutant.path, fate.mutant.line)))
    )
    if proof.caught:
        return proof
    if not any(is_reached(mutant, reach) for mutant in mutants):
        return proof._replace(refusal="the substitute executes none of the guarded code")
    return proof._replace(
        refusal=f"the substitute cannot fail: its assertions caught none of {count(len(fates), 'mutant')}"
    )


def steadiness(
    bench: Bench, trial: Trial, runs: int, new_processes: int, *, vary: bool = True
) -> tuple[int, str | None]:
    """How many times it ran, and the end of a sentence if it did not always pass."""
    pins = trial.pins
    varied = [pins._replace(random_seed=pins.random_seed + n * vary) for n in range(runs - new_processes)]
    varied += [pins._replace(hash_seed=(pins.hash_seed + n + 1) % 2**32) for n in range(new_processes)]
    for done, (_, result) in enumerate(bench.each(trial._replace(pins=each) for each in varied), 1):
        bench.settings.progress("steadiness", done, runs)
        if failure := result.failure:
            return done, f"{bench.project.shown(failure.test)} failed on run {done} of {runs}: {failure.message}"
        if skipped := next((run for run in result.runs if run.outcome == "skipped"), None):
            return done, f"{bench.project.shown(skipped.test)} is skipped or xfailed: {skipped.message}"
        if result.failed is None:
            return done, "did not run"
    return runs, None


def fate_under(bench: Bench, trial: Trial, mutant: Mutant) -> str | None:
    """Any caller notices a crash, so only a failed assertion counts, and only if it fails twice."""
    if not parse(mutant.source.encode())[1]:
        return None
    mutated = trial._replace(mutant=(mutant.path, mutant.source), fresh=mutant.at_import)
    outcomes = {run.outcome for run in bench.run(mutated).runs}
    if "assertion" in outcomes:
        return "caught" if any(run.outcome == "assertion" for run in bench.run(mutated).runs) else "survived"
    if not outcomes:  # It broke an import, or does not fit the loaded code.
        return "crashed" if mutant.at_import else None
    return "hung" if "hang" in outcomes else "crashed" if outcomes & {"error", "crash"} else "survived"


def is_reached(mutant: Mutant, reach: Lines) -> bool:
    return mutant.at_import or not reach.get(mutant.path, set()).isdisjoint(mutant.lines)


def chosen(bench: Bench, guarded: Guarded, executed: Lines, preferred: Lines) -> Iterator[Mutant]:
    """Definitions and kinds take turns, so that the first few are a fair sample."""
    groups: dict[object, list[Mutant]] = defaultdict(list)
    for path, names in guarded.items():
        if path in executed or len(guarded) <= MUTANTS:
            content = (bench.project.root / path).read_bytes()
            for mutant in mutants_of(path, content, names, executed.get(path, ())):
                groups[None if mutant.at_import else (path, mutant.definition, mutant.kind)].append(mutant)
    constants = groups.pop(None, [])
    turns = [mutant for turn in itertools.zip_longest(*groups.values()) for mutant in turn if mutant]
    reached = [mutant for mutant in turns if is_reached(mutant, preferred)]
    yield from reached[: MUTANTS // 2]
    yield from constants[:_AT_IMPORT]  # Each needs a new process.
    # What only the quarantined test reaches is what the substitute misses, so it gets a place too.
    others = [mutant for mutant in turns if not is_reached(mutant, preferred)]
    yield from others[: MUTANTS // 6]
    yield from (*reached[MUTANTS // 2 :], *constants[_AT_IMPORT:] * (not turns), *others[MUTANTS // 6 :])

"""The searches that give chance another try: other seeds, a second run, and batches of runs."""

from __future__ import annotations

import random
from collections.abc import Sequence

from gate.lab.causes import HASH_SEED, NONDETERMINISTIC, RANDOM, SELF_POLLUTING, Cause, reseeded
from gate.lab.conditions.startup import HashSeed, RandomSeed, Repeats, fixed_hash_seed
from gate.lab.diagnose.diagnosis import Explanation
from gate.lab.diagnose.experiment import Experiment
from gate.lab.diagnose.shrink import state_that_matters
from gate.lab.trial import Trial

_FIRST_SEEDS = 20
_BEFORE_A_RACE = 8
_NEW_LOOK = 20
_BATCH_SECONDS = 2.0
_BATCHES = (10, 100, 1000)


def random_seeds(experiment: Experiment) -> Explanation | None:
    trials = _trials(experiment, RandomSeed)
    at_import = [trial._replace(fresh=True) for trial in trials[: _new_processes(experiment) : 2]]
    first, rest = trials[:_FIRST_SEEDS], [*at_import, *trials[_FIRST_SEEDS:]]
    with experiment.cell(RANDOM.cell):
        if "random" not in experiment.observed().uses:  # Native code may still draw some.
            first, rest = [], [*first, *at_import[:1]]
        elif experiment.observed().is_concurrent:  # A race is likelier than a rare seed.
            first, rest = first[:_BEFORE_A_RACE], [*first[_BEFORE_A_RACE:], *rest]
    experiment.later(lambda: _among(experiment, RANDOM, rest))
    if not first:
        experiment.cells[RANDOM.cell].leave_untested()
        return None
    return _among(experiment, RANDOM, first)


def hash_seeds(experiment: Experiment) -> Explanation | None:
    if fixed_hash_seed():
        if not experiment.cells["seed"].is_cut_off:
            experiment.cells["seed"].reason = "no other hash seed was tried, since PYTHONHASHSEED is set"
        return None
    return _among(experiment, HASH_SEED, _trials(experiment, HashSeed)[: _new_processes(experiment)])


def _trials(experiment: Experiment, kind: type[RandomSeed | HashSeed]) -> list[Trial]:
    chance = random.Random(experiment.session.settings.seed)
    return [experiment.usual.under(kind(chance.randrange(1, 2**32))) for _ in range(experiment.runs)]


def _among(experiment: Experiment, cause: Cause, trials: Sequence[Trial]) -> Explanation | None:
    usual = experiment.usual
    with experiment.cell(cause.cell, 0.4):
        for odd in experiment.odd_among(trials, cause.cell, len(trials)):
            # A new process is itself a difference, so it is compared with another new process.
            like = usual._replace(fresh=True) if odd.fresh or cause is HASH_SEED else usual
            with experiment.following_a_lead():
                if experiment.differs(odd, cause.cell, like, always=True):
                    failing, passing = (usual, odd) if experiment.usually_fails else (odd, usual)
                    called = "hash seed" if cause is HASH_SEED else "random seed"
                    bad, good = _seed_of(failing, cause), _seed_of(passing, cause)
                    summary = f"It fails with {called} {bad}, and passes with {good}."
                    return Explanation(cause, summary, failing, passing=passing)
            is_mixed = len(set(experiment.outcomes[odd])) > 1
            if is_mixed and like != usual and experiment.is_steady:
                # New processes disagree where forks do not, so chance may be settled at import.
                experiment.session.stop_forking()
                next(experiment.repeat_alone(_NEW_LOOK), None)
            if is_mixed or not experiment.is_steady:
                break
    return None


def _seed_of(trial: Trial, cause: Cause) -> int:
    seed = trial.conditions.get(HashSeed) if cause is HASH_SEED else trial.conditions.get(RandomSeed)
    return seed.seed if seed else 0


def _new_processes(experiment: Experiment) -> int:
    return max(3, experiment.runs // 5)


def twice_in_one_process(experiment: Experiment) -> Explanation | None:
    twice = experiment.usual._replace(times=2)
    with experiment.cell("repeat", 0.3):
        if experiment.is_odd(twice, "repeat") and not experiment.usually_fails:
            with experiment.following_a_lead():
                if experiment.differs(twice, "repeat") and experiment.is_steady and _any_seed(experiment, twice):
                    summary = "It passes once, and fails on its second run in one process."
                    again = experiment.usual._replace(before=twice.subjects)
                    state = state_that_matters(experiment.session, again)
                    return Explanation(SELF_POLLUTING, summary, twice).through(state)
    return None


def _any_seed(experiment: Experiment, twice: Trial) -> bool:
    """Whether the second run fails under other seeds too. If not, it only drew unlucky numbers."""
    if not twice.conditions.get(RandomSeed):  # No seed is pinned, so each of the runs so far drew its own.
        return all(experiment.outcomes[twice])
    results = [experiment.session.run(reseeded(twice, step)) for step in range(1, 8)]
    return sum(bool(result.failed) and result.runs[0].outcome == "passed" for result in results) >= 6


def in_batches(experiment: Experiment) -> Explanation | None:
    """Finds a rare `nondeterministic` failure, where many runs in one process cost little more than one."""
    with experiment.cell("repeat", 0.5) as cell:
        for repeats in _BATCHES:
            if experiment.is_odd(trial := experiment.usual.under(Repeats(repeats)), "repeat"):
                runs = experiment.last.runs
                failures = len(runs) - sum(run.outcome == "passed" for run in runs)
                rate = "It fails" if failures > repeats else f"It failed {failures:,} of {repeats:,} runs"
                summary = f"{rate} in one process, with the same inputs: a race, timing or randomness."
                return Explanation(NONDETERMINISTIC, summary, trial)
            cell.reason = f"it was also run {repeats:,} times in one process"
            if experiment.last.seconds > _BATCH_SECONDS or repeats >= 10 * experiment.runs:
                break
    return None

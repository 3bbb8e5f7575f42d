"""A test that fails for some random numbers, or for some orders of a set."""

from __future__ import annotations

import random
from collections.abc import Iterator, Sequence

from gate.lab.causes.cause import Cause, Explanation
from gate.lab.conditions.seeds import HashSeed, RandomSeed, fixed_hash_seed
from gate.lab.diagnose.experiment import Experiment
from gate.lab.diagnose.pauses import is_concurrent
from gate.lab.trial import Trial

_FIRST_SEEDS = 20
_BEFORE_A_RACE = 8
_NEW_LOOK = 20
_SEEDS_TO_WAKE = 12


class _SeedCause(Cause):
    cell = "seed"
    kind: type[RandomSeed | HashSeed]
    called: str

    def applies(self, experiment: Experiment) -> bool:
        return experiment.is_steady and experiment.usual.conditions.get(self.kind) is not None

    def passing(self, alone: Trial) -> Iterator[Trial]:
        """A module may draw numbers as it is imported, so another seed takes a new process."""
        yield alone
        for n in range(1, _SEEDS_TO_WAKE):
            yield alone.under(self.kind(self._seed_of(alone) + n))._replace(fresh=True)

    def _seed_of(self, trial: Trial) -> int:
        seed = trial.conditions.get(self.kind)
        return seed.seed if seed else 0

    def _trials(self, experiment: Experiment) -> list[Trial]:
        chance = random.Random(experiment.session.settings.seed)
        return [experiment.usual.under(self.kind(chance.randrange(1, 2**32))) for _ in range(experiment.runs)]

    def _among(self, experiment: Experiment, trials: Sequence[Trial]) -> Explanation | None:
        usual = experiment.usual
        with experiment.cell(self.cell, 0.4):
            for odd in experiment.odd_among(trials, self.cell, len(trials)):
                # A new process is itself a difference, so it is compared with another new process.
                like = usual._replace(fresh=True) if odd.fresh or self.kind.needs_new_process else usual
                with experiment.following_a_lead():
                    if experiment.differs(odd, self.cell, like, always=True):
                        failing, passing = (usual, odd) if experiment.usually_fails else (odd, usual)
                        bad, good = self._seed_of(failing), self._seed_of(passing)
                        summary = f"It fails with {self.called} {bad}, and passes with {good}."
                        return Explanation(self, summary, failing, passing=passing)
                is_mixed = len(set(experiment.outcomes[odd])) > 1
                if is_mixed and like != usual and experiment.is_steady:
                    # New processes disagree where forks do not, so chance may be settled at import.
                    experiment.session.stop_forking()
                    next(experiment.repeat_alone(_NEW_LOOK), None)
                if is_mixed or not experiment.is_steady:
                    break
        return None


class Random(_SeedCause):
    name = "random"
    first_move = "Run the failing seed to see whether the code or the test is wrong for that input, then seed the test."
    conditions = (RandomSeed,)
    kind, called = RandomSeed, "random seed"
    runs_to_release = 100  # One seed that passes says little: the fix may only have changed which seeds fail.

    def search(self, experiment: Experiment) -> Explanation | None:
        trials = self._trials(experiment)
        at_import = [trial._replace(fresh=True) for trial in trials[: _new_processes(experiment) : 2]]
        first, rest = trials[:_FIRST_SEEDS], [*at_import, *trials[_FIRST_SEEDS:]]
        with experiment.cell(self.cell):
            if "random" not in experiment.observed().uses:  # Native code may still draw some.
                first, rest = [], [*first, *at_import[:1]]
            elif is_concurrent(experiment.observed()):  # A race is likelier than a rare seed.
                first, rest = first[:_BEFORE_A_RACE], [*first[_BEFORE_A_RACE:], *rest]
        experiment.later(lambda: self._among(experiment, rest))
        if not first:
            experiment.cells[self.cell].complete = False
            return None
        return self._among(experiment, first)

    def failing(self, alone: Trial, culprits: tuple[str, ...]) -> Trial:
        return alone.after(culprits)._replace(fresh=True)


class HashOrder(_SeedCause):
    name = "hash-seed"
    first_move = "Sort, or compare as sets, wherever the test or the code relies on the order of a set."
    conditions = (HashSeed,)
    kind, called = HashSeed, "hash seed"

    def search(self, experiment: Experiment) -> Explanation | None:
        if fixed_hash_seed():
            cell = experiment.cells[self.cell]
            cell.reason = cell.reason or "no other hash seed was tried, since PYTHONHASHSEED is set"
            return None
        return self._among(experiment, self._trials(experiment)[: _new_processes(experiment)])


def reseeded(trial: Trial, step: int, *, hashing: bool = False) -> Trial:
    """The trial under the random seed so many steps on. With `hashing`, under another hash seed too, if that varies."""
    kinds = (RandomSeed, HashSeed) if hashing and not fixed_hash_seed() else (RandomSeed,)
    return trial.under(*(type(each)(each.seed + step) for each in trial.conditions if isinstance(each, kinds)))


def _new_processes(experiment: Experiment) -> int:
    return max(3, experiment.runs // 5)

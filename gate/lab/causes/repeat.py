"""A test that spoils its own second run."""

from __future__ import annotations

from gate.lab.causes.cause import Cause, Explanation
from gate.lab.causes.seeds import reseeded
from gate.lab.diagnose.experiment import Experiment
from gate.lab.trial import Trial


class SelfPolluting(Cause):
    name = "self-polluting"
    first_move = "Make the test undo what it does, or start from new state in a fixture."
    cell = "repeat"
    looks_inside = None

    def search(self, experiment: Experiment) -> Explanation | None:
        twice = self.failing(experiment.usual, ())
        with experiment.cell(self.cell, 0.3):
            if experiment.is_odd(twice, self.cell) and not experiment.usually_fails:
                with experiment.following_a_lead():
                    if experiment.differs(twice, self.cell) and experiment.is_steady and _any_seed(experiment, twice):
                        return Explanation(self, "It passes once, and fails on its second run in one process.", twice)
        return None

    def failing(self, alone: Trial, culprits: tuple[str, ...]) -> Trial:
        return alone._replace(times=2)


def _any_seed(experiment: Experiment, twice: Trial) -> bool:
    """The second run draws other random numbers, which may be all that is wrong with it."""
    if not experiment.session.sees_inside:  # No seed is pinned, so each of the runs so far drew its own.
        return all(experiment.outcomes[twice])
    results = [experiment.session.run(reseeded(twice, step)) for step in range(1, 8)]
    return sum(bool(result.failed) and result.runs[0].outcome == "passed" for result in results) >= 6

"""What can be varied from outside a runner's process: the time zone, the load and the build."""

from __future__ import annotations

from collections.abc import Iterator

from gate.lab.causes.cause import Cause, Explanation
from gate.lab.causes.clock import ClockCause, in_zones
from gate.lab.causes.unexplained import Nondeterministic
from gate.lab.conditions.clock import Zone
from gate.lab.conditions.scheduling import Load, Processors, RaceDetector, Repeats
from gate.lab.diagnose.experiment import Experiment
from gate.lab.session import Session
from gate.lab.trial import Trial

_BATCH_SECONDS = 2.0
_BATCHES = (10, 100, 1000)


class Zones(Cause):
    """It finds the cause `clock`, where the clock itself cannot be set."""

    cell = "clock"
    looks_inside = False

    def search(self, experiment: Experiment) -> Explanation | None:
        with experiment.cell(self.cell, 0.4) as cell:
            cell.reason = "only zones were tried, at the present time"
            found = experiment.contrast(list(in_zones(experiment.usual)), self.cell)
            if found and (bad := found.failing.conditions.get(Zone)) and (good := found.passing.conditions.get(Zone)):
                summary = f"It fails in the zone {bad.zone}, and passes in {good.zone}."
                return Explanation(ClockCause(), summary, found.failing, passing=found.passing)
        return None


class Race(Cause):
    name = cell = "race"
    first_move = "Guard the variable that the detector names with a mutex or a channel."
    looks_inside = False
    conditions = (RaceDetector,)

    def applies(self, experiment: Experiment) -> bool:
        return not experiment.usually_fails

    def search(self, experiment: Experiment) -> Explanation | None:
        trial = experiment.usual.under(RaceDetector(True))
        if experiment.session.runner.why_not(trial):
            experiment.cells[self.cell].leave_untested(f"{experiment.session.runner.name} has no race detector")
            return None
        with experiment.cell(self.cell, 0.6):
            if experiment.first_to_fail([trial, trial], self.cell):
                return Explanation(self, "It fails under the race detector.", trial)
        return None


class UnderLoad(Cause):
    name = cell = "load"
    first_move = "Wait for the event itself and not for a length of time, and do not count on which task runs first."
    looks_inside = False
    conditions = (Load, Processors, Repeats)
    runs_to_release = 30
    similar_trials = "under other loads"

    def applies(self, experiment: Experiment) -> bool:
        return not experiment.usually_fails

    def search(self, experiment: Experiment) -> Explanation | None:
        with experiment.cell(self.cell, 0.6):
            if trial := experiment.first_to_fail(self.similar(experiment.session, experiment.usual, ()), self.cell):
                count = trial.conditions.get(Processors)
                how = f"with GOMAXPROCS={count.gomaxprocs}" if count else "while other processes keep every core busy"
                return Explanation(self, f"It fails more often {how}.", trial)
        return None

    def similar(self, session: Session, failing: Trial, scope: tuple[str, ...]) -> list[Trial]:
        alone = failing._replace(conditions=failing.conditions.without(Load, Processors))
        return session.possible(map(alone.under, (Processors(1), Processors(16), Load(2), Load(4))))


class Batches(Cause):
    """It finds a rare `nondeterministic` failure, where many runs in one process cost little more than one."""

    cell = "repeat"
    looks_inside = False

    def applies(self, experiment: Experiment) -> bool:
        return experiment.is_steady and not experiment.usually_fails and experiment.cells[self.cell].complete

    def search(self, experiment: Experiment) -> Explanation | None:
        with experiment.cell(self.cell, 0.5):
            for repeats, trial in self._growing(experiment):
                if experiment.is_odd(trial, self.cell):
                    runs = experiment.last.runs
                    failures = len(runs) - sum(run.outcome == "passed" for run in runs)
                    rate = "It fails" if failures > repeats else f"It failed {failures:,} of {repeats:,} runs"
                    summary = f"{rate} in one process, with the same inputs: a race, timing or randomness."
                    return Explanation(Nondeterministic(), summary, trial)
        return None

    def _growing(self, experiment: Experiment) -> Iterator[tuple[int, Trial]]:
        """Each batch is ten times the last, for as long as that took little time."""
        for repeats in _BATCHES:
            yield repeats, experiment.usual.under(Repeats(repeats))
            experiment.cells[self.cell].reason = f"it was also run {repeats:,} times in one process"
            if experiment.last.seconds > _BATCH_SECONDS or repeats >= 10 * experiment.runs:
                return

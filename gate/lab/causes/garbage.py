"""A test that relies on when garbage is collected."""

from __future__ import annotations

from collections.abc import Iterator

from gate.lab.causes.cause import Cause, Explanation
from gate.lab.conditions.garbage import Garbage
from gate.lab.diagnose.experiment import Experiment
from gate.lab.trial import Trial

_EARLY, _NEVER = Garbage("early"), Garbage("never")


class GarbageCause(Cause):
    name = cell = "gc"
    first_move = "Keep a reference to what must live, and close or `gc.collect()` what must go."
    conditions = (Garbage,)

    def applies(self, experiment: Experiment) -> bool:
        return not experiment.turned

    def search(self, experiment: Experiment) -> Explanation | None:
        early, never = self.passing(experiment.usual)
        with experiment.cell(self.cell, 0.3):
            if found := experiment.contrast([never, early], self.cell):
                when = "is collected early" if found.failing == early else "is not collected in time"
                places = tuple(dict.fromkeys(experiment.session.run(early).seen.places))
                return Explanation(self, f"It fails if garbage {when}.", found.failing, places=places[:5])
        return None

    def passing(self, alone: Trial) -> Iterator[Trial]:
        return map(alone.under, (_EARLY, _NEVER))

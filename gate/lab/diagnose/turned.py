"""State outside the tree: it outlasts every trial, so a test that reads it may change its outcome for good."""

from __future__ import annotations

from contextlib import suppress

from gate.lab.budget import OutOfTime
from gate.lab.causes.cause import Explanation
from gate.lab.causes.order import Brittle, ExternalState
from gate.lab.causes.repeat import SelfPolluting
from gate.lab.diagnose.experiment import Experiment
from gate.lab.trial import Seen
from gate.testid import covers
from gate.text import some


def changers(experiment: Experiment) -> dict[str, list[str]]:
    """The tests that left something changed outside their copy which this test looks at, with those paths."""
    seen = Seen()
    if not experiment.session.sees_inside:
        return {}
    with suppress(OutOfTime):
        seen = experiment.observed(again=True)
    return experiment.session.outside.changers_of(seen.read, seen.listed)


def why_it_turned(experiment: Experiment) -> Explanation | None:
    """The lab resets nothing outside its copies, so there is no second try: only the writes can name a culprit."""
    usual, after_others = experiment.usual, bool(experiment.cells["order"].runs)
    if not experiment.outcomes[usual][-1]:
        if sum(experiment.outcomes[usual]) < 3 and not changers(experiment):
            return None  # A rare flake, which happened to strike first.
        setter = "another test" if after_others else "its own first run"
        summary = f"It failed at first, and has passed ever since: it needs what {setter} left outside the tree."
        return Explanation(Brittle(), summary, usual)
    found = changers(experiment)
    others = {test: paths for test, paths in found.items() if test and not covers(experiment.test, test)}
    paths = list(dict.fromkeys(path for paths in (others or found).values() for path in paths))
    changes = tuple(f"{path} is written or removed" for path in paths[:5])
    where = f", in {some(paths)}" if paths else ""
    experiment.notes.append(
        f"That state is still there{where}. The gate cannot reset it: do so before you run the test again."
    )
    if not after_others:
        summary = "It passed, and has failed ever since: it changes state outside the tree."
        return Explanation(SelfPolluting(), summary, usual, (), changes)
    if not others:
        summary = "It passed until other tests ran, and has failed since: they change state outside the tree."
        return Explanation(ExternalState(), summary, usual)
    culprits = tuple(map(experiment.session.stable, others))
    trial = usual.after(culprits)._replace(isolate=True)
    experiment.outcomes[trial], experiment.failures[trial] = [True], experiment.failures[usual]
    who = some([experiment.session.project.shown(test) for test in culprits])
    summary = f"It passed until {who} wrote {some(paths)}, which it reads, and has failed since."
    return Explanation(ExternalState(), summary, trial, culprits, changes)

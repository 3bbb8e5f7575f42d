"""The verdicts that are left when no search explains the test, drawn from the runs so far."""

from __future__ import annotations

from contextlib import suppress

from gate.evidence import stats
from gate.lab.budget import OutOfTime
from gate.lab.causes import BRITTLE, BROKEN, EXTERNAL_STATE, NONDETERMINISTIC, SELF_POLLUTING, UNREPRODUCED
from gate.lab.conditions.startup import Load, Processors, Shuffle
from gate.lab.diagnose.diagnosis import Explanation
from gate.lab.diagnose.experiment import Experiment
from gate.lab.trial import Seen, Trial
from gate.testid import covers
from gate.text import count, some


def unexplained(experiment: Experiment) -> Explanation:
    """`nondeterministic` if one trial gave both outcomes, and otherwise `broken` or `unreproduced`."""
    if not experiment.is_steady:
        pinned = ", with its seeds pinned" if experiment.usual.conditions else ""
        summary = f"{_rate(experiment, experiment.usual)} alone{pinned}"
        return Explanation(NONDETERMINISTIC, f"{summary}: a race, timing or unseeded randomness.", experiment.usual)
    # A condition such as a frozen clock can break a test by itself.
    kinds = set(map(type, experiment.usual.conditions))
    kinds |= {Shuffle, Load, Processors}
    natural = {trial: seen for trial, seen in experiment.outcomes.items() if set(map(type, trial.conditions)) <= kinds}
    if mixed := [trial for trial, seen in natural.items() if len(set(seen)) > 1]:
        trial = min(mixed, key=lambda trial: (trial.together, len(trial.before)))
        where = "beside other tests" if trial.among or trial.together else "alone"
        summary = f"{_rate(experiment, trial)} {'after other tests' if trial.before else where}"
        summary += ", with the same inputs each time: a race or timing."
        return Explanation(NONDETERMINISTIC, summary, trial, trial.among)
    total = sum(cell.runs for cell in experiment.cells.values())
    failures, runs = sum(cell.failures for cell in experiment.cells.values()), count(total, "run")
    untested = [name for name, cell in experiment.cells.items() if cell.is_cut_off]
    caveat = f" The budget cut off {some(untested, len(untested))}." if untested else ""
    if experiment.usually_fails:
        start = f"It failed in each of {runs}" if failures == total else f"It failed in {failures:,} of {runs}"
        if paths := [path for paths in _changers(experiment).values() for path in paths]:
            caveat += f" But tests write {some(paths)}, which it reads: an earlier run may have left that behind."
        if (order := experiment.cells["order"]).status == "untested":
            summary = f"{start}, but it may only need another test to run first.{caveat}"
            move = f"See whether it passes in a run of the whole suite. The order cell is untested: {order.reason}."
            return Explanation(BROKEN, summary, experiment.usual, first_move=move)
        verdict = "That is not a flake." if failures == total else "No pass could be traced to a cause."
        return Explanation(BROKEN, f"{start}. {verdict}{caveat}", experiment.usual)
    alone, has_failed = len(experiment.outcomes[experiment.usual]), any(map(any, natural.values()))
    has_failed |= any(cell.failures for cell in experiment.cells.values() if cell.is_cut_off)
    start = f"It never failed in {runs}."
    if has_failed:
        start = "It failed, but not often enough to show why."
    elif failures:
        start = f"It failed in {failures:,} of {runs}, but only under conditions that proved no cause."
    bound = f"It ran alone {count(alone, 'time')}. {stats.doubt_left(alone)}"
    can_record = experiment.session.runner.can.watch
    move = "" if can_record else "Run this again where it fails, with a larger --runs and --budget."
    return Explanation(UNREPRODUCED, f"{start} {bound}{caveat}", None, first_move=move)


def _rate(experiment: Experiment, trial: Trial) -> str:
    seen = experiment.outcomes[trial]
    return f"It fails {count(sum(seen), 'time')} in {len(seen)}"


def why_it_turned(experiment: Experiment) -> Explanation | None:
    """Explains a test that changed its outcome for good, through state outside the tree.

    The lab resets nothing outside its copies, so there is no second try: only the writes can name a culprit.
    """
    usual, after_others = experiment.usual, bool(experiment.cells["order"].runs)
    if not experiment.outcomes[usual][-1]:
        if sum(experiment.outcomes[usual]) < 3 and not _changers(experiment):
            return None  # A rare flake, which happened to strike first.
        setter = "another test" if after_others else "its own first run"
        summary = f"It failed at first, and has passed ever since: it needs what {setter} left outside the tree."
        return Explanation(BRITTLE, summary, usual)
    found = _changers(experiment)
    others = {test: paths for test, paths in found.items() if test and not covers(experiment.test, test)}
    paths = list(dict.fromkeys(path for paths in (others or found).values() for path in paths))
    changes = tuple(f"{path} is written or removed" for path in paths[:5])
    where = f", in {some(paths)}" if paths else ""
    note = f"That state is still there{where}. The gate cannot reset it: do so before you run the test again."
    experiment.notes.append(note)
    if not after_others:
        summary = "It passed, and has failed ever since: it changes state outside the tree."
        return Explanation(SELF_POLLUTING, summary, usual, (), changes)
    if not others:
        summary = "It passed until other tests ran, and has failed since: they change state outside the tree."
        return Explanation(EXTERNAL_STATE, summary, usual)
    culprits = tuple(map(experiment.session.stable, others))
    trial = usual.after(culprits)._replace(isolate=True, fresh=True)
    with suppress(OutOfTime):
        experiment.run(trial, "isolate")
    who = some([experiment.session.project.shown(test) for test in culprits])
    summary = f"It passed until {who} wrote {some(paths)}, which it reads, and has failed since."
    return Explanation(EXTERNAL_STATE, summary, trial, culprits, changes)


def _changers(experiment: Experiment) -> dict[str, list[str]]:
    """The tests that left something changed outside their copy which this test looks at, with those paths."""
    seen = Seen()
    if not experiment.session.runner.can.watch:
        return {}
    with suppress(OutOfTime):
        seen = experiment.observed(again=True)
    return experiment.session.outside.changers_of(seen.read)

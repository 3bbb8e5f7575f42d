"""The search for a race or a timeout: a test that fails if some part of it is late.

One watched run shows where the test can be paused. A timeout needs a long pause, and any line of a long stretch will
do, so long pauses are spread out. A race needs the right line, and a short pause will do, so short pauses try every
line, many at a time.
"""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TypeVar

from gate.evidence.failure import Failure, Place
from gate.lab.budget import OutOfTime, by_turns
from gate.lab.causes import TIMING
from gate.lab.conditions.delay import Delay, Pause
from gate.lab.diagnose.diagnosis import Explanation
from gate.lab.diagnose.experiment import Experiment
from gate.lab.diagnose.shrink import minimise
from gate.lab.project import Project
from gate.lab.trial import Seen, Trial, Visit
from gate.selection.suite import is_test_file
from gate.text import count

_FOR_AN_ASSERTION = 30
"""More trials once an error is provoked. A check that fails says more than a timeout that gives way."""
_LEADS = 3
_UNCONFIRMED = "It failed under a pause, but the budget ran out before that was confirmed: raise --budget."
_SHORTEST = 0.001
_WHAT = {"line": "{}", "call": "a call at {}", "thread": "the thread from {}", "process": "the process from {}"}
T = TypeVar("T")
_SHORT, _JITTER = 0.02, 0.002
_LONG_FIRST = 8
"""So many single pauses come before any group: a group that fails takes many more runs to cut down."""


def with_pauses(experiment: Experiment) -> Explanation | None:
    with experiment.cell(TIMING.cell) as cell:
        if experiment.usually_fails or experiment.odd_rate > 0.8:
            cell.leave_untested("it fails without a pause")
        elif experiment.observed().is_concurrent:
            return _search(experiment)
        else:  # It can only be a clock that it reads, and the `clock` cell says more about that.
            cell.leave_untested()
            experiment.later(lambda: _search(experiment))
    return None


def _search(experiment: Experiment) -> Explanation | None:
    settings, usual = experiment.session.settings, experiment.usual
    others: dict[Failure, list[Trial]] = {}
    best: Trial | None = None
    with experiment.cell(TIMING.cell, 0.7) as cell:
        plans = delays(experiment.observed(), settings.max_delay, experiment.runs, random.Random(settings.seed))
        if not plans:
            cell.pass_over("it uses no thread, task, process or clock")
        done = 0
        while plans and not best:
            settings.progress(TIMING.cell, done, done + len(plans))
            plan, done = plans.pop(0), done + 1
            if not experiment.run(trial := usual.under(plan), TIMING.cell):
                continue
            failure = experiment.failures[trial]
            if experiment.is_wanted(failure) and (experiment.wanted or failure.outcome == "assertion"):
                best = _confirmed(experiment, trial)
                continue
            if not others:  # Something waits with a timeout, and single long pauses show what else does.
                plans.sort(key=lambda each: len(each.pauses) > 1)
                plans = plans if experiment.wanted else plans[:_FOR_AN_ASSERTION]
            others.setdefault(failure.identity, []).append(trial)
    with suppress(OutOfTime):
        leads = (trial for trials in others.values() for trial in trials[:_LEADS])
        best = best or next(filter(None, (_confirmed(experiment, trial) for trial in leads)), None)
    if best is None:
        if experiment.cells[TIMING.cell].failures and experiment.is_steady and experiment.session.budget.is_spent:
            experiment.notes.append(_UNCONFIRMED)
        return None
    return _explained(experiment, best)


def _confirmed(experiment: Experiment, trial: Trial) -> Trial | None:
    """The failing trial with as few pauses as will do, spelt to survive edits. None if it failed by chance."""
    identity = experiment.failures[trial].identity
    with experiment.following_a_lead():
        trial = _in_one_pause(experiment, trial, identity)
    plan = _plan_of(trial)

    def under(*pauses: Pause) -> Trial:
        return trial.under(delay(plan.delay, *pauses))

    with experiment.following_a_lead():
        if not _fails_alike(experiment, trial, identity):
            return None
        least = minimise(tuple(plan.pauses), lambda some: _fails_alike(experiment, under(*some), identity))
        quoted = [pause._replace(place=pause.place.quoted(experiment.session.source)) for pause in least]
        # A longer pause leaves less to chance.
        roomy = min(10 * plan.delay, experiment.session.settings.max_delay / len(quoted))
        for found in dict.fromkeys((trial.under(delay(max(roomy, plan.delay), *quoted)), under(*quoted))):
            if _fails_alike(experiment, found, identity) and experiment.differs(found, TIMING.cell):
                return found
    return None


def _explained(experiment: Experiment, trial: Trial) -> Explanation:
    plan, seen = _plan_of(trial), experiment.observed()
    pauses = list(dict.fromkeys(plan.pauses))
    margin, stretch = plan.delay, list[Place]()
    with suppress(OutOfTime):
        margin = _margin(experiment, trial)
        if len(pauses) == 1:
            stretch = _stretch(experiment, trial, pauses[0], min(plan.delay, 2 * margin + 0.02))
    shortest = margin * plan.pauses.count(pauses[0])
    wait = _overrun(shortest, seen)
    return Explanation(
        TIMING,
        _summary(pauses, shortest, stretch, seen, experiment.session.project),
        trial,
        places=tuple(dict.fromkeys((*(pause.place._replace(text="") for pause in pauses), *stretch))),
        margin=shortest,
        first_move=_first_move(pauses, shortest, seen),
        outlasts_a_sleep=wait is not None and seen.waits[wait][1],
    )


def _plan_of(trial: Trial) -> Delay:
    plan = trial.conditions.get(Delay)
    assert plan
    return plan


def _in_one_pause(experiment: Experiment, trial: Trial, identity: Failure) -> Trial:
    """Many short pauses may only have added up. If so, one long pause does the same, and there is nothing to shrink."""
    pauses, most = _plan_of(trial).pauses, experiment.session.settings.max_delay
    single = (trial.under(delay(most, pause)) for pause in pauses[: _LEADS * 2] if len(pauses) > _LEADS * 2)
    return next((each for each in single if _fails_alike(experiment, each, identity, tries=1)), trial)


def _fails_alike(experiment: Experiment, trial: Trial, identity: Failure, tries: int = 2) -> bool:
    """Whether the trial gives this failure again. A test that also fails by itself has to give it on every try."""
    experiment.session.settings.progress("narrowing", 0, None)
    alike = (bool(experiment.run(trial)) and experiment.failures[trial].identity == identity for _ in range(tries))
    return any(alike) if experiment.is_steady else all(alike)


def _margin(experiment: Experiment, trial: Trial) -> float:
    """The shortest pause that gives the same failure, to within a fifth."""
    plan, identity = _plan_of(trial), experiment.failures[trial].identity
    passes, fails = _SHORTEST / 1.2, plan.delay
    while fails > passes * 1.21 and fails > _SHORTEST:
        middle = max(round((passes * fails) ** 0.5, 3), _SHORTEST)
        if not passes < middle < fails:
            break
        if _fails_alike(experiment, trial.under(delay(middle, *plan.pauses)), identity, tries=1):
            fails = middle
        else:
            passes = middle
    return fails


def _stretch(experiment: Experiment, trial: Trial, pause: Pause, seconds: float) -> list[Place]:
    """Lines of the same thread, ever further to each side, at which a pause gives the same failure."""
    visits, identity = experiment.observed().visits, experiment.failures[trial].identity
    here = [visit for visit in visits if visit.pause.place[:2] == pause.place[:2]]
    first = next((visit for visit in here if visit.pause.kind == "line"), None)
    line_up = [visit for visit in visits if first and visit.thread == first.thread and visit.pause.kind == "line"]
    found = []
    for side in (1, -1) if first else ():
        for distance in (1, 2, 3, 6, 12, 25, 50, 100):
            if not 0 <= (at := line_up.index(first) + side * distance) < len(line_up):  # type: ignore[arg-type]
                break
            if not _fails_alike(experiment, trial.under(delay(seconds, line_up[at].pause)), identity, tries=1):
                break
            found.append(line_up[at].pause.place)
    return found


def _summary(pauses: Sequence[Pause], margin: float, stretch: Sequence[Place], seen: Seen, project: Project) -> str:
    def shown(place: Place) -> str:
        return f"{project.shown(place.path)}:{place.line}"

    late = [_WHAT[pause.kind].format(shown(pause.place)) for pause in pauses]
    text = f"It fails if {late[0]} is {_length(margin)} late"
    if late[1:]:
        text += f", and {' and '.join(late[1:4])} too"
    if late[4:]:
        text += f", with {len(late) - 4} more"
    if wait := _overrun(margin, seen):
        seconds, is_sleep = seen.waits[wait]
        who = "the test" if is_test_file(wait.path) else "the code"
        text += f"; {who} {'waits' if is_sleep else 'allows'} {_length(seconds)} at {shown(wait)}"
    if stretch:
        text += f". A pause at {count(len(stretch), 'other line')} around it did the same"
    return f"{text}."


def _first_move(pauses: Sequence[Pause], margin: float, seen: Seen) -> str:
    wait, place = _overrun(margin, seen), pauses[0].place
    threads = {visit.thread for visit in seen.visits if visit.pause.place[:2] == place[:2]}
    readings = (*seen.uses.get("timer", ()), *seen.uses.get("clock", ()))
    if wait and seen.waits[wait][1]:
        return "Replace the sleep with a wait on an event, a join or an await that ends when the work is done."
    if wait:
        return "Make the timeout generous: it costs nothing while the test passes."
    if not seen.is_concurrent or any(is_test_file(each.path) for each in readings):
        return "Drop the wall-time bound. Count the work, wait for the result, or give the code a clock that you set."
    if len(threads) > 1:
        return "Several threads run this line: take a lock around all that they read and then write."
    return "Wait on an event, and set it only after the work is done."


def _overrun(margin: float, seen: Seen) -> Place | None:
    """The wait that is about as long as the shortest pause that fails."""
    near = [place for place, (seconds, _) in seen.waits.items() if seconds and 0.6 < margin / seconds < 1.6]
    return min(near, key=lambda place: abs(seen.waits[place][0] - margin), default=None)


def _length(seconds: float) -> str:
    return f"{float(f'{seconds * 1000:.2g}'):g} ms"


def delay(seconds: float, *pauses: Pause) -> Delay:
    """A delay at these pauses. The seconds are rounded down, so that shares of a limit stay within it."""
    return Delay(math.floor(round(seconds * 1e4, 6)) / 1e4, tuple(map(str, pauses)))


def delays(seen: Seen, most: float, runs: int, chance: random.Random) -> list[Delay]:
    """The delays worth trying, the likeliest first. The pauses of each add up to `most` seconds or less."""
    if not seen.is_concurrent:  # Only what reads a clock can tell that it is late.
        readings = {*seen.uses.get("timer", ()), *seen.uses.get("clock", ())}
        visits = [visit for visit in seen.visits if visit.pause.place in readings]
        return [delay(most, pause) for pause in _pauses(visits[::-1])[: max(runs // 4, 6)]]
    tries = max(runs * 2 // 5, 12)
    long = [delay(most, pause) for pause in _for_long(seen.visits)[:tries]]
    is_threaded = any(visit.thread for visit in seen.visits)
    short = _in_groups(_pauses(seen.visits), min(_SHORT, most), most, 2 * tries, chance) if is_threaded else []
    jitter = list(itertools.islice(_jitter(_pauses(seen.visits), most, chance), tries if is_threaded else tries // 4))
    rest = by_turns([long[_LONG_FIRST:], short[::2], short[1::2], jitter])
    return list(dict.fromkeys((*long[:_LONG_FIRST], *_late_together(seen.visits, most), *rest)))


def _pauses(visits: Sequence[Visit]) -> list[Pause]:
    """Each thread's first visit to a place, and then the last visit of all."""
    lasts = (visit.pause._replace(visit=visit.visits) for visit in visits)
    return list(dict.fromkeys((*(visit.pause for visit in visits), *lasts)))


def _for_long(visits: Sequence[Visit]) -> list[Pause]:
    lines = [visit for visit in visits if visit.pause.kind == "line"]
    starts = [visit for visit in visits if visit.pause.kind in ("thread", "process")]
    groups: dict[tuple[bool, bool], list[Visit]] = {}
    for visit in lines:
        groups.setdefault((not visit.thread, is_test_file(visit.pause.place.path)), []).append(visit)
    spread = [_pauses(_spread(groups[key])) for key in sorted(groups)]
    return list(dict.fromkeys(by_turns([*spread, _pauses(starts)])))


def _late_together(visits: Sequence[Visit], most: float) -> list[Delay]:
    """Where one worker covers for another, only a late start of both shows. The first two, the last two, and all."""
    starts = [visit for visit in visits if visit.pause.kind in ("thread", "process")]
    every = [visit.pause._replace(visit=nth) for visit in starts for nth in range(visit.pause.visit, visit.visits + 1)]
    every = list(dict.fromkeys(every))[: int(most / _SHORT)]
    return [delay(most / len(some), *some) for some in (every[:2], every[-2:], every) if len(some) > 1]


def _spread(items: Sequence[T]) -> list[T]:
    """The last, the middle, the quarters and so on, so that the first few already reach every long stretch."""
    order = sorted(range(len(items)), key=lambda at: f"{at:032b}"[::-1])
    return [items[-1 - at] for at in order]


def _in_groups(pauses: list[Pause], seconds: float, most: float, runs: int, chance: random.Random) -> list[Delay]:
    size = min(-(-len(pauses) // runs), int(most / seconds))
    pauses = chance.sample(pauses, len(pauses)) if size > 1 else pauses
    return [delay(seconds, *pauses[at : at + size]) for at in range(0, len(pauses), size)][:runs]


def _jitter(pauses: list[Pause], most: float, chance: random.Random) -> Iterator[Delay]:
    """By turns: a few pauses of different lengths, and tiny ones at a third of all places."""
    while pauses:
        few = chance.sample(pauses, min(chance.randint(2, 4), len(pauses)))
        yield delay(min(_SHORT / 2, most / 10), *(pause for times, pause in enumerate(few, 1) for _ in range(times)))
        tiny = min(_JITTER, most)
        yield delay(tiny, *chance.sample(pauses, min(len(pauses) // 3 + 1, int(most / tiny))))

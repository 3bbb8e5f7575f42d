"""One job's runs as a table: a row for each run, and a column of outcomes for each test.

The rows are grouped by branch and are in the order of the branch's commits, whenever they ran. Were they in the order
of time, a late rerun of an old, broken commit would look like a new failure.
"""

from __future__ import annotations

import datetime
import re
import statistics
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from operator import itemgetter
from typing import NamedTuple, TypeVar

from gate.errors import GateError
from gate.flakes.run import ABSENT, FAILED, PASSED, RETRIED, SuiteRun

K = TypeVar("K")
T = TypeVar("T")

MAX_CELLS = 250_000_000

# In a tiny suite, a few flakes and a regression are "most of it".
_FEWEST_IN_MOST, _FEWEST_IN_ALL = 5, 3
# A service that is down fails only the tests that use it: many tests, and many more than usual.
_SURGE_TESTS, _SURGE_SHARE, _SURGE_FACTOR = 20, 0.1, 5
_LASTING_COMMITS = 3
# Where the reports do not show the shards, so many failures to connect show that a service was down.
_FEWEST_CUT_OFF, _CUT_OFF = 10, re.compile("Connect|OperationalError")


class Branch(NamedTuple):
    """The rows from `start` up to `stop`."""

    name: str
    trunk: bool
    start: int
    stop: int


class Job:
    """One CI job's runs, less its outages: runs or shards in which so many tests failed that the machine is to blame.

    `trees` has an id for each run, which is equal for runs of the same code. `tree_of` has those of the known commits.
    """

    def __init__(self, name: str, runs: Sequence[SuiteRun], tree_of: Mapping[str, str]) -> None:
        self.name, self.outages = name, 0
        self.runs: list[SuiteRun] = []
        self.branch_at: list[Branch] = []
        usual = statistics.median_low(map(_red, runs))
        for (branch, trunk), own in _grouped(runs, lambda run: (run.origin.branch, run.origin.trunk)).items():
            kept = self._without_outages(list(_in_commit_order(own)), trunk, usual)
            self.branch_at += [Branch(branch, trunk, len(self.runs), len(self.runs) + len(kept))] * len(kept)
            self.runs += _without_other_legs(kept)
        self.trees = [run.origin.tree or tree_of.get(run.origin.commit, run.origin.commit) for run in self.runs]
        self.rows_of_tree = _grouped(range(len(self.runs)), self.trees.__getitem__)
        self.times = [run.origin.at for run in self.runs]
        self.oldest_first = sorted(range(len(self.runs)), key=self.times.__getitem__)
        self._rows_of_roster = _grouped(range(len(self.runs)), lambda row: self.runs[row].roster)
        self.keys = set[str]().union(*(each.keys for each in self._rows_of_roster), *(run.extra for run in self.runs))

    def _without_outages(self, runs: Sequence[SuiteRun], trunk: bool, usual: int) -> list[SuiteRun]:
        """Counts the outages among one branch's runs, and leaves them out. In a `usual` run, so many tests fail."""
        outages = {run for run in runs if _is_outage(run, usual)}
        last = list(takewhile(outages.__contains__, reversed(runs)))
        if trunk and len({run.origin.commit for run in last}) >= _LASTING_COMMITS:
            outages.difference_update(last)  # What has not ended may be a commit's doing.
        kept = [run for run in runs if run not in outages]
        lasting = _lasting(kept) if trunk else set()
        lost = [_lost(run) - lasting for run in kept]
        self.outages += len(outages) + sum(map(bool, lost))
        return list(map(SuiteRun.without, kept, lost))

    def rows_after(self, time: datetime.datetime) -> list[int]:
        return self.oldest_first[bisect_right(self.oldest_first, time, key=self.times.__getitem__) :]

    def columns(self, keys: Iterable[str]) -> dict[str, str]:
        """For each of the tests that ran in this job, its outcome in each run."""
        places = {key: place for place, key in enumerate(self.keys.intersection(keys))}
        if len(places) * len(self.runs) > MAX_CELLS:
            cause = f"the job {self.name} has more than {MAX_CELLS:,} outcomes of tests that have failed"
            raise GateError(cause, "look at fewer runs, with `gate flakes --days N`")
        if not places:
            return {}
        width = len(places)
        table = bytearray(width * len(self.runs))
        for roster, rows in self._rows_of_roster.items():
            indexes = {key: index for index, key in enumerate(roster.keys)}
            pick = itemgetter(*(indexes.get(key, -1) for key in places), -1)  # One item alone would give no tuple.
            for row in rows:
                outcomes = (self.runs[row].outcomes + ABSENT).encode()
                table[row * width : (row + 1) * width] = bytes(pick(outcomes))[:-1]
                for index, key in enumerate(self.runs[row].extra, len(roster.keys)):
                    if key in places:
                        table[row * width + places[key]] = outcomes[index]
        return {key: table[place::width].decode() for key, place in places.items()}


def jobs_of(runs: Sequence[SuiteRun]) -> list[Job]:
    """Group runs, given oldest first, by job. Where all are of one branch, that is taken for the trunk."""
    trees = {run.origin.commit: run.origin.tree for run in runs if run.origin.tree and run.origin.committed}
    names = {run.origin.branch for run in runs if not run.origin.is_edited}
    if len(names) == 1 and all(names):
        runs = [replace(run, origin=replace(run.origin, trunk=not run.origin.is_edited)) for run in runs]
    by_job = _grouped(runs, lambda run: run.origin.job)
    return [Job(name, by_job[name], trees) for name in sorted(by_job)]


def _grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def _red(run: SuiteRun) -> int:
    return run.outcomes.count(FAILED) + run.outcomes.count(RETRIED)


def _is_outage(run: SuiteRun, usual: int) -> bool:
    red, ran = _red(run), len(run.outcomes) - run.outcomes.count(ABSENT)
    if _is_most(red, ran) or run.outcomes.count(FAILED) == ran >= _FEWEST_IN_ALL:
        return True
    return red >= max(_SURGE_TESTS, _SURGE_SHARE * ran, _SURGE_FACTOR * usual)


def _is_most(red: int, ran: int) -> bool:
    return red > ran / 2 and red >= _FEWEST_IN_MOST


def lost_in(shards: Iterable[Collection[str]], letters: Mapping[str, str]) -> tuple[str, ...]:
    """The keys of the shards in which most tests failed. A report of reruns repeats another's keys, and is no shard."""
    seen, lost = set[str](), list[str]()
    for shard in sorted(shards, key=len, reverse=True):
        own = set(shard) - seen
        seen |= own
        red = [key for key in own if letters[key] in (FAILED, RETRIED)]
        # On the JVM each class has a report, and a few tests whose shared set-up flakes are worth listing.
        is_small_class = len(own) < _FEWEST_CUT_OFF and len({key.split("\t")[1] for key in own}) == 1
        if _is_most(len(red), len(own)) and len(own) < len(letters) and not is_small_class:
            lost += own
    return tuple(sorted(lost))


def _lost(run: SuiteRun) -> set[str]:
    """The tests whose outcomes say nothing of them, since the part of the run that held them was down."""
    cut_off = [key for key, failure in run.failures.items() if _CUT_OFF.search(failure.type)]
    return {*run.lost, *(cut_off if len(cut_off) >= _FEWEST_CUT_OFF else ())}


def _lasting(runs: Sequence[SuiteRun]) -> set[str]:
    """The tests that were lost at each of a trunk's last commits. That is a breakage, and no outage."""
    commits = list(dict.fromkeys(run.origin.commit for run in runs))[-_LASTING_COMMITS:]
    if len(commits) < _LASTING_COMMITS:
        return set()
    lost = [set[str]().union(*(_lost(run) for run in runs if run.origin.commit == commit)) for commit in commits]
    return set.intersection(*lost)


def _without_other_legs(runs: Sequence[SuiteRun]) -> list[SuiteRun]:
    """Leave out a test's passes in one leg of a matrix where it failed in another, as one on MySQL and one on SQLite.

    Legs may share a job's name, and the pass would then look like a retry of the failure.
    """
    kept = {}
    started = (run for run in runs if run.origin.attempt)
    for legs in _grouped(started, lambda run: (run.origin.attempt, run.origin.commit)).values():
        failed = {run: keys for run in legs if (keys := set(run.failed()))}
        for run in legs:
            own = run.origin.leg
            if others := [other for other in failed if other is not run and not (own and own == other.origin.leg)]:
                letters = run.letters()
                kept[run] = run.without({key for each in others for key in failed[each] if letters.get(key) == PASSED})
    return [kept.get(run, run) for run in runs]


def _in_commit_order(runs: Sequence[SuiteRun]) -> Iterator[SuiteRun]:
    """The runs by their commits' dates, or as they ran if a date is unknown. A parent comes before its child."""
    by_commit = _grouped(runs, lambda run: run.origin.commit)
    dates = {commit: max(run.origin.committed for run in own) for commit, own in by_commit.items()}
    for commit in sorted(dates, key=dates.__getitem__) if all(dates.values()) else dates:
        line = []
        while commit in by_commit:
            line.append(by_commit.pop(commit))
            commit = max(run.origin.parent for run in line[-1])
        for own in reversed(line):
            yield from own

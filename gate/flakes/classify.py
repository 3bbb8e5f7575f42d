"""Tells a flaky test from one that a commit broke, by the pattern of its failures.

A regression fails every run until it is fixed, and fails in every job. A flake fails once, here and there:

    ....FFFFFF..........    a regression, later fixed
    ..F......F....F...F.    a flake

A streak of failures that is short enough to be chance is a *blip*.
"""

from __future__ import annotations

import datetime
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from operator import itemgetter
from typing import Literal, NamedTuple

from gate.evidence.failure import Failure
from gate.evidence.observation import Tally
from gate.evidence.stats import runs_needed
from gate.flakes.jobs import Branch, Job
from gate.flakes.run import ABSENT, FAILED, MUTED, PASSED, RETRIED, XFAILED, Origin, failures_in
from gate.text import count

Status = Literal["flaky", "broken", "suspect", "healed"]

_STRIP = 30
_BLIPS = 3
# So many returns to green are no series of regressions, even if no failure stood alone.
_MANY_BLIPS = 6
_BLIP_CHANCE = 0.05
_BROKEN_CHANCE = 0.001
_GONE_AFTER_COMMITS = 3
_HARD = FAILED + MUTED + XFAILED
_A_RUN = re.compile(f"[^{ABSENT}]")
_STREAK = re.compile(f"[{_HARD}](?:{ABSENT}*[{_HARD}])*")


@dataclass(frozen=True)
class Assessment:
    """What the history says of one test. `status` is None if it never failed, or if commits explain its failures."""

    key: str
    status: Status | None
    evidence: str
    runs: int
    failures: int
    spoiled: int
    """The runs that it turned red: its failures, less those that were retried or muted."""
    jobs: dict[str, Tally]
    recent: str
    last_ran: datetime.datetime
    last_failed: datetime.datetime | None
    since: str | None
    """The commit since which it is broken."""
    failure: Failure
    """How it most often fails, leaving regressions aside."""
    failed_at: str
    """A commit at which it failed in that way."""
    link: str
    """The page of the latest CI run in which it failed, leaving regressions aside."""


class _Streak(NamedTuple):
    """Failures in a row on one branch, with the `tree` and `origin` of the first. It `recovered` if a pass followed."""

    branch: Branch
    rows: list[int]
    tree: str
    origin: Origin
    recovered: bool
    is_short: bool
    """Whether a flake that fails as often as the test does elsewhere could well fail so many times in a row."""


class _Column:
    """One test's outcomes in one job."""

    def __init__(self, job: Job, letters: str) -> None:
        self.job, self.letters = job, letters
        self.failed = failures_in(letters)
        self.tally = Tally(len(letters) - letters.count(ABSENT), len(self.failed))
        self.mixed = {tree for tree in {job.trees[row] for row in self.failed} if self.on(tree) & {PASSED, RETRIED}}
        """The trees on which it both failed and passed."""
        self.streaks = list(self._streaks())
        self.blips = [each for each in self.streaks if each.branch.trunk and each.recovered and each.is_short]

    def _streaks(self) -> Iterator[_Streak]:
        end = 0
        for start in self.failed:
            if start >= end:
                branch = self.job.branch_at[start]
                if found := _STREAK.match(self.letters, start, branch.stop):
                    end = found.end()
                    rows = [row for row in range(start, end) if self.letters[row] != ABSENT]
                    recovered = bool(_A_RUN.search(self.letters, end, branch.stop))
                    rate = (self.tally.failures - len(rows)) / max(self.tally.runs - len(rows), 1)
                    is_short = rate ** (len(rows) - 1) >= _BLIP_CHANCE
                    yield _Streak(branch, rows, self.job.trees[start], self.job.runs[start].origin, recovered, is_short)

    def on(self, tree: str) -> set[str]:
        return {self.letters[row] for row in self.job.rows_of_tree.get(tree, ())} - {ABSENT}

    def by_chance(self) -> list[int]:
        """The rows of the failures that are no part of a regression."""
        lasting = {row for streak in self.streaks if not streak.is_short for row in streak.rows}
        return [row for row in self.failed if row not in lasting or self.job.trees[row] in self.mixed]


def assess(
    jobs: Sequence[Job],
    keys: Collection[str] | None = None,
    *,
    ordered: bool = True,
    loaned: datetime.date | None = None,
) -> list[Assessment]:
    """Assess the given tests, or all that ever failed. Runs that are not `ordered` cannot show a break or a cure.

    For tests that were `loaned` on some day, only the runs since then can show a cure.
    """
    if keys is None:
        keys = {key for job in jobs for run in job.runs for key in run.failed()}
    tables = [(job, job.columns(keys)) for job in jobs]
    found = []
    for key in sorted(keys):
        if columns := [_Column(job, table[key]) for job, table in tables if table.get(key, "").strip(ABSENT)]:
            found.append(_assessment(key, columns, ordered, loaned))
    return found


def _assessment(key: str, columns: Sequence[_Column], ordered: bool, loaned: datetime.date | None) -> Assessment:
    failing = [column for column in columns if column.failed]
    status, evidence, since = _verdict(columns, ordered, loaned)
    only_xfailed = all(column.letters.count(XFAILED) == len(column.failed) for column in failing)
    if only_xfailed and status in ("broken", "suspect"):
        status, evidence, since = None, "It fails as its xfail mark expects.", None
    failed = [column.job.runs[row] for column in failing for row in column.failed]
    by_chance = [column.job.runs[row] for column in failing for row in column.by_chance()]
    described = [run for run in by_chance or failed if key in run.failures]
    times = Counter(run.failures[key] for run in described)
    typical = max(described, key=lambda run: (times[run.failures[key]], run.origin.at), default=None)
    links = [(run.origin.at, run.origin.link) for run in by_chance or failed if run.origin.link]
    recent = _latest(failing, _STRIP) if status else []
    return Assessment(
        key,
        status,
        evidence,
        runs=sum(column.tally.runs for column in columns),
        failures=len(failed),
        spoiled=sum(column.letters.count(FAILED) for column in failing),
        jobs={column.job.name: column.tally for column in columns},
        recent="".join(letter for _, letter in recent),
        last_failed=max((run.origin.at for run in failed), default=None),
        since=since,
        last_ran=_latest(columns, 1)[0][0],
        failure=typical.failures[key] if typical else Failure(),
        failed_at=typical.origin.commit if typical else "",
        link=max(links)[1] if links else "",
    )


def _verdict(
    columns: Sequence[_Column], ordered: bool, loaned: datetime.date | None
) -> tuple[Status | None, str, str | None]:
    flaking, evidence = _flaking(columns)
    for column in columns:
        if (ordered or not column.mixed) and (streak := _unbroken_streak(column)):
            commit, times = streak.origin.commit, len(streak.rows)
            where = f" of {column.job.name} on {streak.branch.name or 'the trunk'} since {commit[:7]}" if commit else ""
            also = f" It has flaked too. {evidence}" if flaking else ""
            return "broken", f"It has failed every run{where}, {times:,} in a row.{also}", commit or None
    if flaking:
        clean, needed = _clean_runs(flaking, loaned)
        if ordered and clean >= needed:
            evidence = f"It has passed {clean:,} runs since it last flaked, and its rate asks for {needed:,}."
            return "healed", evidence, None
        return "flaky", evidence, None
    short = [streak for column in columns for streak in column.streaks if streak.is_short]
    if any(streak.branch.trunk for streak in short) or len({streak.branch.name for streak in short}) > 1:
        return "suspect", "It has not failed often enough to tell a flake from a commit that broke it.", None
    if any(column.failed for column in columns):
        return None, "Each failure was on one branch, or lasted until a commit fixed it.", None
    return None, "It has never failed.", None


def _flaking(columns: Sequence[_Column]) -> tuple[list[_Column], str]:
    """The jobs in which the test is shown to flake, and the evidence."""
    if mixed := [column for column in columns if column.mixed]:
        first = mixed[0]
        runs = (first.job.runs[row] for row in first.failed if first.job.trees[row] in first.mixed)
        origin = max(runs, key=lambda run: run.origin.at).origin
        if not origin.commit:
            return mixed, "It both passed and failed in these reports."
        others = len({tree for column in mixed for tree in column.mixed}) - 1
        more = f", and on {count(others, 'other tree')}" if others else ""
        flaking = [column for column in columns if column.mixed or _blips(column, columns)]
        return flaking, f"It passed and failed on the tree of {origin.commit[:7]} in {origin.job}{more}."
    blips = {column: found for column in columns if (found := _blips(column, columns))}
    # Two trunks, or two jobs, may have met the same bad commit.
    trees = {streak.tree for found in blips.values() for streak in found}
    lone = {streak.tree for found in blips.values() for streak in found if len(streak.rows) == 1}
    evidence = f"It failed and recovered {len(trees):,} times on the trunk"
    if len(trees) >= _MANY_BLIPS or (len(trees) >= _BLIPS and len(lone) >= _BLIPS - 1):
        return list(blips), f"{evidence}."
    if len(lone) == _BLIPS - 1:
        if any(column.on(tree) == {PASSED} for tree in lone for column in columns):
            return list(blips), f"{evidence}, while another job passed."
        if branches := _other_branches(columns):
            return list(blips), f"{evidence}, and failed once on {count(len(branches), 'branch', 'branches')}."
    return [], ""


def _blips(column: _Column, columns: Sequence[_Column]) -> list[_Streak]:
    """The short streaks on a trunk, less those on a commit that failed in every job."""
    found = []
    for streak in column.blips:
        elsewhere = [seen for other in columns if other is not column and (seen := other.on(streak.tree))]
        if not elsewhere or any(PASSED in seen for seen in elsewhere):
            found.append(streak)
    return found


def _other_branches(columns: Sequence[_Column]) -> set[str]:
    """The branches on which it failed just once, and not on code that failed on the trunk too."""
    streaks = [(column, streak) for column in columns for streak in column.streaks]
    on_trunk = [(column, row) for column, streak in streaks if streak.branch.trunk for row in streak.rows]
    bad = {each for column, row in on_trunk for each in (column.job.trees[row], column.job.runs[row].origin.commit)}
    once = [streak for _, streak in streaks if not streak.branch.trunk and len(streak.rows) == 1]
    return {each.branch.name for each in once if bad.isdisjoint((each.tree, each.origin.parent))}


def _unbroken_streak(column: _Column) -> _Streak | None:
    """The failures with which a trunk ends, if they are too many for the test's own flakiness."""
    for streak in column.streaks:
        if not streak.branch.trunk or streak.recovered or len(streak.rows) < 2:
            continue
        later = {run.origin.commit for run in column.job.runs[streak.rows[-1] + 1 : streak.branch.stop]}
        if len(later) > _GONE_AFTER_COMMITS:  # It was deleted, renamed or skipped.
            continue
        length, own = len(streak.rows), set(streak.rows)
        # A branch that starts from a broken trunk fails too, which says nothing of the test's flakiness.
        others = [row for each in column.blips for row in each.rows]
        flakes = {*others, *(row for row in column.failed if column.job.trees[row] in column.mixed)}
        passes = column.letters.count(PASSED, streak.branch.start, streak.branch.stop)
        rate = (len(flakes - own) + 1) / (len(flakes - own) + passes + 2)
        if not flakes or rate**length < _BROKEN_CHANCE:
            return streak
    return None


def _clean_runs(flaking: Iterable[_Column], loaned: datetime.date | None) -> tuple[int, int]:
    """How many runs it has passed since it last flaked and was loaned, and how many show that it has stopped."""
    times = {column: [column.job.times[row] for row in column.by_chance()] for column in flaking}
    last = max(at for own in times.values() for at in own)
    clean = [each.job.times[row] for each in times for row in each.job.rows_after(last) if each.letters[row] == PASSED]
    failures = sum(map(len, times.values()))
    before = sum(column.letters.count(PASSED) for column in times) - len(clean) + failures
    needed = runs_needed(Tally(before, failures), unexplained=True)
    return sum(not loaned or at.date() >= loaned for at in clean), needed


def _latest(columns: Iterable[_Column], most: int) -> list[tuple[datetime.datetime, str]]:
    """The times and outcomes of the test's last runs, oldest first."""
    latest = []
    for column in columns:
        letters, times = column.letters, column.job.times
        ran = (row for row in reversed(column.job.oldest_first) if letters[row] != ABSENT)
        latest += [(times[row], letters[row]) for row in islice(ran, most)][::-1]
    return sorted(latest, key=itemgetter(0))[-most:]

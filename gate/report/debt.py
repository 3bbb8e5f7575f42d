"""The state of the ledgers: what is quarantined, on what terms, and what that has cost so far."""

from __future__ import annotations

import datetime
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from gate.ledger.guards import PathIndex
from gate.ledger.model import NAME, Entry, Exemption, Fault, Ledger
from gate.ledger.revisions import LedgerReader, ledgers_on_disk, pair
from gate.report.audit import GuardHistory
from gate.report.flakes import FromHistory, from_history
from gate.report.old_marks import OldMark, marked_without_entry, oldest_first
from gate.report.owners import Owners
from gate.testid import overlaps, parse_id
from gate.vcs.change import Tree, tree_at
from gate.vcs.log import Commit, first_parents
from gate.vcs.repo import Repo


@dataclass
class Age:
    """An entry's history. `born` is the commit that added it, if it has been committed."""

    born: Commit | None = None
    extensions: int = 0
    opened: datetime.date | None = None
    released: datetime.date | None = None
    previous: Age | None = None
    """The same test's loan before this one, if it was released at most `max_days` before this one began."""

    @property
    def began(self) -> datetime.date | None:
        return self.opened or (self.born.date if self.born else None)

    def days_quarantined(self, today: datetime.date) -> int | None:
        """Over this loan and the previous ones. The days between them do not count."""
        earlier = self.previous.days_quarantined(today) if self.previous else None
        if not self.began:
            return earlier
        return max(((self.released or today) - self.began).days, 0) + (earlier or 0)


def _ages_of(
    repo: Repo, reader: LedgerReader, entries: Sequence[Entry], today: datetime.date, max_days: int
) -> list[Age]:
    """Follows each entry back, through renames and moves, to the version of the ledgers that lacks it.

    It goes on for `max_days` more, to find an earlier loan of the same test.
    """
    ages = [Age(opened=entry.opened) for entry in entries]
    commits = first_parents(repo, None, None, [f":(literal){path}" for path in reader.named] or [f":(glob)**/{NAME}"])
    if not commits:
        return ages
    files = tree_at(repo, commits[-1].id).files
    versions = {path: files[path] for path in reader.among(files)}
    followed, newer = dict(enumerate(ages)), entries
    begun: list[tuple[str, Age]] = []
    day = today  # when `newer` was written
    for commit in reversed(commits):
        ledgers = [reader.read(Tree(repo, versions), path) for path in versions]
        if all(isinstance(ledger, Ledger) for ledger in ledgers):  # A version that does not parse ended no loan.
            older = [entry for ledger in ledgers if isinstance(ledger, Ledger) for entry in ledger.entries]
            kept = pair(newer, older)
            pairs = {now: was for now, was in kept.items() if now in followed}
            begun += [(newer[now].test, age) for now, age in followed.items() if now not in pairs]
            for now, was in pairs.items():
                before, after = older[was].expires, newer[now].expires
                followed[now].extensions += bool(before and after and after > before)
                followed[now].born = commit
            followed = {was: followed[now] for now, was in pairs.items()}
            begun = [(test, age) for test, age in begun if ((age.began or today) - day).days <= max_days]
            for was in sorted(set(range(len(older))) - set(kept.values())):
                for test, age in begun:
                    if not age.previous and overlaps(test, older[was].test):
                        age.previous = followed.setdefault(was, Age(commit, opened=older[was].opened, released=day))
            begun = [(test, age) for test, age in begun if not age.previous]
            newer, day = older, commit.date
        if not followed and not begun:
            break
        edits = {path: commit.versions(path)[0] for path in reader.among(commit.rows)}
        versions = {path: version for path, version in (versions | edits).items() if version}
    return ages


class Debt(NamedTuple):
    """One entry in the report. `unverified` are the commits that touched its guards while it held, latest first."""

    entry: Entry
    owner: str
    opened: datetime.date | None
    days_quarantined: int | None
    days_left: int | None
    extensions: int
    unverified: Sequence[Commit]


class Report(NamedTuple):
    today: datetime.date
    ledgers: Sequence[str]
    debts: Sequence[Debt]
    exemptions: Sequence[Exemption]
    old_marks: Sequence[OldMark]
    faults: Sequence[tuple[str, Fault]]
    shallow: bool
    history: FromHistory | None = None


def report(repo: Repo, reader: LedgerReader, today: datetime.date) -> Report:
    """Report on the ledgers in the working tree. Entries are in the order in which they expire."""
    ledgers = ledgers_on_disk(repo, reader)
    entries = [entry for ledger in ledgers for entry in ledger.entries]
    exemptions = [exemption for ledger in ledgers for exemption in ledger.exemptions]
    ages = _ages_of(repo, reader, entries, today, max((ledger.policy.max_days for ledger in ledgers), default=0))
    paths = repo.fields("ls-files", "-z")
    owners, files = Owners(repo.root), PathIndex(paths)
    debts = []
    for entry, age, commits in zip(entries, ages, _unverified_commits(repo, reader, entries, ages), strict=True):
        owner = entry.owner or owners.of(parse_id(entry.test).file, sorted(files.guarded(entry.guards))[:100])
        opened, days = age.began, age.days_quarantined(today)
        debts.append(Debt(entry, owner, opened, days, entry.days_left(today), age.extensions, commits[::-1]))
    faults = []
    for ledger in ledgers:
        own = [*(each.faults_under(ledger.policy) for each in ledger.entries), *(e.faults for e in ledger.exemptions)]
        faults += [(ledger.path, fault) for fault in chain(ledger.faults, *own)]
    debts.sort(key=lambda debt: debt.entry.expires or datetime.date.min)
    old_marks = oldest_first(repo, marked_without_entry(repo, [*entries, *exemptions]), today)
    history = from_history(repo, ledgers, paths, today)
    return Report(today, [each.path for each in ledgers], debts, exemptions, old_marks, faults, repo.shallow, history)


def _unverified_commits(
    repo: Repo, reader: LedgerReader, entries: Sequence[Entry], ages: Sequence[Age]
) -> list[list[Commit]]:
    """For each entry, the commits that touched its present guards during the loan.

    The loan starts at the commit that added the entry, or on the day after `opened` if that is earlier.
    """
    born = {age.born.id for age in ages if age.born}
    line = repo.text("rev-list", "--first-parent", "HEAD", "--").split() if born else []
    depth = max((number for number, commit in enumerate(line, 1) if commit in born), default=0)
    earliest = min((entry.opened for entry in entries if entry.opened), default=None)
    commits = max(first_parents(repo, depth, None), first_parents(repo, None, earliest) if earliest else [], key=len)
    places = {commit.id: at for at, commit in enumerate(commits)}
    starts = [places.get(age.born.id, 0) if age.born else len(commits) for age in ages]
    numbers = {id(entry): number for number, entry in enumerate(entries)}
    history = GuardHistory(repo, commits, entries, reader.is_ledger)
    found: list[list[Commit]] = [[] for _ in entries]
    for at, commit in enumerate(commits):
        for entry in history.touched(commit):
            if at >= starts[numbers[id(entry)]] or (entry.opened and commit.date > entry.opened):
                found[numbers[id(entry)]].append(commit)
    return found

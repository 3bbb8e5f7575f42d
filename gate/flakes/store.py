"""The git ref that holds the recorded runs, and how it is read, changed and shared.

It points to one commit with no parent, so a run that is dropped leaves no history behind. The commit's tree has the
files `version` and `keep-days`, and a folder for each day with that day's runs and the rosters that they use. Those
never change, so two stores are merged by taking the files of both.
"""

from __future__ import annotations

import datetime
import hashlib
import os
import random
import re
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from types import MappingProxyType
from typing import NamedTuple

from gate.errors import GateError
from gate.flakes.run import REF, Damaged, Roster, SuiteRun, decode_roster, decode_run, encode_roster, encode_run
from gate.forges.catalog import current_forge
from gate.text import count
from gate.vcs.refs import Refs, without_login
from gate.vcs.repo import GitFailed, Repo

KEEP_DAYS = 90
FOR_EVER = datetime.date.max.toordinal()
VERSION = 2
MAX_FILES = 200_000
MAX_FILE_BYTES = 32 << 20
MAX_READ_BYTES = 256 << 20

_DAY = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
_FILE = re.compile(r"[0-9a-f]{20}\.(run|tests)")
_FOLDER_MODE, _FILE_MODES = b"40000", (b"100644", b"100755")
# With a fixed author and date, the same runs always make the same commit.
_HEADER = "committer quarantine-gate <gate@example.invalid> 1000000000 +0000\ndata 14\nRecorded runs\n"
_LOCKED_TRIES = 5
_AT_ONCE = 20
_RECENT_RUNS = 200  # A new run shares the roster of one of these, if any fits.
# A partial clone's filter would leave each run to be fetched by itself.
_FETCH = "--quiet --no-tags --no-write-fetch-head --no-recurse-submodules --no-auto-gc --no-filter --refmap=".split()
_PUSH = "--quiet --no-verify --no-follow-tags --no-signed --recurse-submodules=no".split()
# git leaves out the files that the remote has only if a parent commit has them, or if the clone seems shallow.
_AS_IF_SHALLOW = {"GIT_SHALLOW_FILE": os.devnull}
_MAX_TRIES = 200
_REFUSALS = 3
_LONGEST_WAIT = 5.0

Files = Mapping[str, str | bytes]
"""Runs and rosters by `day/name`: the id of each one's object, or its content if it is yet to be written."""


class Retention(NamedTuple):
    """For how many days the store keeps a run."""

    days: int = KEEP_DAYS
    changes: int = 0
    """How often it has been set. That tells a newer setting from a stale one, with no clock."""

    def set_to(self, days: int | None) -> Retention:
        if days is None or (self.changes and min(days, FOR_EVER) == self.days):
            return self
        return Retention(min(days, FOR_EVER), self.changes + 1)


def days_before(end: datetime.date, days: int) -> str:
    return datetime.date.fromordinal(max(end.toordinal() - days, 1)).isoformat()


class Store(NamedTuple):
    """What one commit of the ref holds."""

    files: Files = MappingProxyType({})
    retention: Retention = Retention()
    unknown: Mapping[str, str] = MappingProxyType({})
    """What someone else put there, which is passed on unread: the mode and id of each path."""

    def with_those_of(self, remote: Store) -> Store:
        """The two merged. The retention is the remote's, unless this clone's is longer and at least as new."""
        ours, theirs = self.retention, remote.retention
        retention = ours if ours.days > theirs.days and ours.changes >= theirs.changes else theirs
        return Store({**self.files, **remote.files}, retention, {**self.unknown, **remote.unknown})


def tip_of(repo: Repo) -> str | None:
    return repo.ask("rev-parse", "--verify", "--quiet", REF)


def at(repo: Repo, commit: str | None, where: str = "this clone") -> Store:
    """The store in a commit. Anything else, or a newer format, is an error, so that it is never overwritten."""
    if commit is None:
        return Store()
    remedy = f"if nothing needs it, delete {REF} there; the next `gate record` starts a new store"
    foreign = GateError(f"{REF} in {where} is not a store of runs", remedy)
    head = re.match(rb"tree ([0-9a-f]{40,64})\n", repo.objects.read(commit, MAX_FILE_BYTES) or b"")
    if not head or repo.objects.commit(commit) != commit:
        raise foreign
    too_large = GateError(f"{REF} in {where} is past the limit of {MAX_FILES:,} files", remedy)
    room = MAX_FILES

    def listing(tree: str) -> Iterator[tuple[bytes, str, str]]:
        nonlocal room
        content = repo.objects.read(tree, MAX_FILE_BYTES)
        if content is None:
            raise too_large
        entry, start = re.compile(rb"(\d+) ([^\0]*)\0(.{%d})" % (len(tree) // 2), re.DOTALL), 0
        while found := entry.match(content, start):
            start, room = found.end(), room - 1
            if room < 0:
                raise too_large
            yield found[1], found[2].decode("latin-1"), found[3].hex()

    top = {name: (mode, oid) for mode, name, oid in listing(head[1].decode())}
    stated, kept = (
        repo.objects.read(top.pop(name)[1], 20) if name in top else b"" for name in ("version", "keep-days")
    )
    if not (stated and stated.strip().isdigit() and int(stated)):
        raise foreign
    if int(stated) > VERSION:
        cause = f"the store of runs in {where} has format version {int(stated)}, and this gate knows only {VERSION}"
        raise GateError(cause, "upgrade quarantine-gate; the store was left as it is")
    files, unknown = {}, {}
    for day, (kind, tree) in top.items():
        if kind != _FOLDER_MODE or not _DAY.fullmatch(day):
            unknown[day] = f"{kind.decode()} {tree}"
            continue
        for mode, name, oid in listing(tree):
            if mode in _FILE_MODES and _FILE.fullmatch(name):
                files[f"{day}/{name}"] = oid
            else:
                unknown[f"{day}/{name}"] = f"{mode.decode()} {oid}"
    # Version 1 does not say how long it was told to keep its runs.
    numbers = re.fullmatch(rb"([1-9]\d*) (\d+)\s*", kept or b"")
    return Store(files, Retention(*map(int, numbers.groups())) if numbers else Retention(FOR_EVER), unknown)


def here(repo: Repo) -> Store:
    return at(repo, tip_of(repo))


def read(repo: Repo, files: Files, most: int = MAX_FILES) -> tuple[list[SuiteRun], list[str]]:
    """The `most` newest runs, oldest first, and warnings. A damaged run is left out, or it would stop every job."""
    rosters: dict[str | bytes, Roster | None] = {}
    room = MAX_READ_BYTES

    def content(source: str | bytes) -> bytes:
        nonlocal room
        found = repo.objects.read(source, MAX_FILE_BYTES) if isinstance(source, str) else source
        room -= MAX_FILE_BYTES if found is None else len(found)  # git unpacks it all the same
        if found is None:
            raise Damaged
        return found

    def roster_in(day: str, name: str) -> Roster:
        source = files[f"{day}/{name}"]
        if source not in rosters:
            rosters[source] = None
            rosters[source] = decode_roster(content(source))
        if (roster := rosters[source]) is None:
            raise Damaged
        return roster

    # Two clones may each have recorded one report, on different days.
    paths = {path.partition("/")[2]: path for path in sorted(files, reverse=True) if path.endswith(".run")}
    runs, damaged, warnings = [], 0, []
    newest_first = sorted(paths.values(), reverse=True)[:most]
    for number, path in enumerate(newest_first):
        if number % _AT_ONCE == 0:
            sources = (files[each] for each in newest_first[number : number + _AT_ONCE])
            repo.objects.prefetch(source for source in sources if isinstance(source, str))
        if room <= 0:
            left = count(len(paths) - number, "older run")
            warnings.append(f"left out {left}, past the limit of {MAX_READ_BYTES >> 20} MiB; lower --keep-days")
            break
        try:
            runs.append(decode_run(content(files[path]), partial(roster_in, day_of(path))))
        except Damaged:
            damaged += 1
    if damaged:
        warnings.append(f"left out {count(damaged, 'damaged or oversized run')} of {REF}")
    return sorted(runs, key=lambda run: run.origin.at), warnings


def day_of(path: str) -> str:
    return path.partition("/")[0]


def run_file(identity: str) -> str:
    return f"{hashlib.sha256(identity.encode('utf-8', 'backslashreplace')).hexdigest()[:20]}.run"


def files_for(run: SuiteRun, name: str) -> Files:
    roster, day = encode_roster(run.roster), run.origin.at.date().isoformat()
    roster_file = f"{hashlib.sha256(roster).hexdigest()[:20]}.tests"
    content = encode_run(run, roster_file)
    if max(len(roster), len(content)) > MAX_FILE_BYTES:
        cause = f"the names of this run's tests are past the limit of {MAX_FILE_BYTES >> 20} MiB"
        raise GateError(cause, "record each part of the suite as a job of its own")
    return {f"{day}/{roster_file}": roster, f"{day}/{name}": content}


def since(files: Files, day: str) -> Files:
    """The files of that day and later. Where even those are too many, the oldest days go."""
    paths = sorted((path for path in files if path >= day), reverse=True)
    most = MAX_FILES // 2  # Folders count towards the limit too.
    if len(paths) > most:
        paths = [path for path in paths if day_of(path) > day_of(paths[most])]
    return {path: files[path] for path in paths}


def runs_among(files: Files) -> set[str]:
    return {path.partition("/")[2] for path in files if path.endswith(".run")}


def update(repo: Repo, change: Callable[[Store], Store]) -> str:
    """Change this clone's store, and return its commit. If another process gets in first, the change is made anew."""
    stalls = 0
    while True:
        old = tip_of(repo)
        new = write(repo, change(at(repo, old)))
        try:
            repo.run("update-ref", "--no-deref", REF, new, old or "")
        except GitFailed:
            stalls += tip_of(repo) == old
            if stalls == _LOCKED_TRIES:
                raise
        else:
            return new


def write(repo: Repo, store: Store) -> str:
    """Make a store's commit. No ref moves: the draft's is reset before git would write it."""
    stream = [f"commit {REF}-draft\nmark :1\n{_HEADER}".encode()]
    for path, entry in store.unknown.items():
        quoted = "".join(f"\\{ord(letter):03o}" for letter in path)
        stream.append(f'M {entry} "{quoted}"\n'.encode())
    settings: Files = {"version": b"%d\n" % VERSION, "keep-days": b"%d %d\n" % store.retention}
    for path, source in {**settings, **store.files}.items():
        if isinstance(source, str):
            stream.append(f"M 100644 {source} {path}\n".encode())
        else:
            stream.append(f"M 100644 inline {path}\ndata {len(source)}\n".encode() + source + b"\n")
    stream.append(f"\nget-mark :1\nreset {REF}-draft\n\ndone\n".encode())
    return repo.run("fast-import", "--quiet", "--done", stdin=b"".join(stream)).strip()


class NotPushed(GateError):
    """The remote could be read, and did not take a push."""


class Keeper:
    """Makes one command's changes to the store, and counts the runs that they drop. `keep_days` sets the retention."""

    def __init__(self, repo: Repo, remote: str | None, today: datetime.date, keep_days: int | None = None) -> None:
        self.repo, self.remote, self.keep_days = repo, remote or Refs(repo).remote, keep_days
        self.today = min(today, _date_of_checkout(repo))
        self.dropped: set[str] = set()
        self._days = 0
        if forge := current_forge(os.environ):
            repo.set_environment(forge.credentials())

    @property
    def warnings(self) -> list[str]:
        limits = f"{count(self._days, 'day')} old, or past its limit of files; see --keep-days"
        return [f"the store dropped {count(len(self.dropped), 'run')} more than {limits}"] if self.dropped else []

    def _change(self, change: Callable[[Store], Store], spare_from: str = "9") -> str:
        """Change this clone's store, drop the old runs of days before `spare_from`, and return the commit."""
        dropped: set[str] = set()

        def pruned(before: Store) -> Store:
            nonlocal dropped
            files, retention, unknown = change(before)
            retention = retention.set_to(self.keep_days)
            end = self.today  # Days are counted back from the newest run, so an idle project keeps its history.
            with suppress(ValueError):
                end = min(end, datetime.date.fromisoformat(day_of(max(files))))
            kept = since(files, min(days_before(end, retention.days), spare_from))
            dropped, self._days = runs_among(files) - runs_among(kept), retention.days
            return Store(kept, retention, unknown)

        commit = update(self.repo, pruned)
        self.dropped |= dropped
        return commit

    def add(self, name: str, run_after: Callable[[Sequence[SuiteRun]], SuiteRun]) -> bool:
        """Add a run, which is made from the recent ones, and tell whether the store has gained it."""
        is_new = True

        def with_run(stored: Store) -> Store:
            nonlocal is_new
            if not (is_new := name not in runs_among(stored.files)):
                return stored
            recent, _ = read(self.repo, stored.files, _RECENT_RUNS)
            return stored._replace(files={**stored.files, **files_for(run_after(recent), name)})

        self._change(with_run)
        return is_new and name not in self.dropped

    def fetch(self) -> None:
        """Merge the remote's runs into this clone's. An old run goes only once the remote has dropped it too."""
        _, theirs = self._download()
        if theirs.files:
            self._change(lambda ours: ours.with_those_of(theirs), day_of(min(theirs.files)))

    def push(self) -> bool:
        """Merge, push, and start again for as long as other jobs get in first. False if there is no store anywhere.

        A push replaces the remote's commit only if that is the one that was merged.
        """
        repo, refusals, lost_to, said = self.repo, 0, None, ""
        for attempt in range(_MAX_TRIES):
            began = time.monotonic()
            tip, theirs = self._download()
            # A push that failed though the remote has not moved was refused, or met a lock that is about to be lifted.
            refusals = refusals + 1 if attempt and tip == lost_to else 0
            if refusals == _REFUSALS:
                break
            if not (tip or tip_of(repo)):
                return False
            commit = self._change(partial(Store.with_those_of, remote=theirs) if tip else lambda ours: ours)
            if commit == tip:
                return True
            lease, env = f"--force-with-lease={REF}:{tip or ''}", None if repo.shallow else _AS_IF_SHALLOW
            try:
                repo.run("push", *_PUSH, lease, "--", self.remote, f"{commit}:{REF}", env=env)
            except GitFailed as error:
                lost_to, said = tip, error.stderr
            else:
                return True
            # Jobs that wait for different times stop colliding.
            time.sleep(random.uniform(0, min((time.monotonic() - began) * (attempt + 1), _LONGEST_WAIT)))
        raise NotPushed(f"{without_login(self.remote)} did not take the push: {' '.join(said.split())}")

    def _download(self) -> tuple[str | None, Store]:
        """The remote's commit and store. It is asked for by id, so no ref points to it before it has been checked."""
        shown = without_login(self.remote)
        try:
            tip = self._remote_tip()
            while tip and tip != tip_of(self.repo):
                try:
                    self.repo.run("fetch", *_FETCH, "--", self.remote, tip)
                    break
                except GitFailed:
                    asked, tip = tip, self._remote_tip()  # A server may refuse a commit that has just been replaced.
                    if tip == asked:
                        raise
        except GitFailed as error:
            cause = f"cannot fetch the recorded runs from {shown}: {error.stderr.strip()}"
            raise GateError(cause, "check --remote, and that the job's token may read the repository") from error
        return tip, at(self.repo, tip, shown)

    def _remote_tip(self) -> str | None:
        rows = (line.partition("\t") for line in self.repo.run("ls-remote", "--", self.remote, REF).split("\n"))
        return next((commit for commit, _, ref in rows if ref == REF), None)


def _date_of_checkout(repo: Repo) -> datetime.date:
    """The date of HEAD or its parent, whichever is older: the job may have made HEAD itself.

    No later date is used to drop old runs, so a job whose clock is years ahead cannot empty the store.
    """
    dates = repo.run("rev-list", "--timestamp", "--first-parent", "-2", "--ignore-missing", "HEAD", "--").splitlines()
    days = min((int(line.split()[0]) for line in dates), default=0) // 86_400
    return datetime.date.fromordinal(min(datetime.date(1970, 1, 1).toordinal() + days, FOR_EVER))

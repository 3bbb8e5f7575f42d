"""Changing, fetching and pushing the store. A push replaces the remote's commit only if that is the one merged."""

from __future__ import annotations

import datetime
import os
import random
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from gate.errors import GateError
from gate.flakes import store
from gate.flakes.run import REF
from gate.flakes.store import FOR_EVER, Store, days_before
from gate.forges.catalog import current_forge
from gate.text import count
from gate.vcs.refs import Refs, without_login
from gate.vcs.repo import GitFailed, Repo

# A partial clone's filter would leave each run to be fetched by itself.
_FETCH = "--quiet --no-tags --no-write-fetch-head --no-recurse-submodules --no-auto-gc --no-filter --refmap=".split()
_PUSH = "--quiet --no-verify --no-follow-tags --no-signed --recurse-submodules=no".split()
# git leaves out the files that the remote has only if a parent commit has them, or if the clone seems shallow.
_AS_IF_SHALLOW = {"GIT_SHALLOW_FILE": os.devnull}
_MAX_TRIES = 200
_REFUSALS = 3
_LONGEST_WAIT = 5.0


class NotPushed(GateError):
    pass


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

    def change(self, change: Callable[[Store], Store], spare_from: str = "9") -> str:
        """Change this clone's store, drop the old runs of days before `spare_from`, and return the commit."""
        dropped: set[str] = set()

        def pruned(before: Store) -> Store:
            nonlocal dropped
            files, retention, unknown = change(before)
            retention = retention.set_to(self.keep_days)
            end = self.today  # Days are counted back from the newest run, so an idle project keeps its history.
            with suppress(ValueError):
                end = min(end, datetime.date.fromisoformat(store.day_of(max(files))))
            kept = store.since(files, min(days_before(end, retention.days), spare_from))
            dropped, self._days = store.runs_among(files) - store.runs_among(kept), retention.days
            return Store(kept, retention, unknown)

        commit = store.update(self.repo, pruned)
        self.dropped |= dropped
        return commit

    def fetch(self) -> None:
        """Merge the remote's runs into this clone's. An old run goes only once the remote has dropped it too."""
        _, theirs = _download(self.repo, self.remote)
        if theirs.files:
            self.change(lambda ours: ours.with_those_of(theirs), store.day_of(min(theirs.files)))

    def push(self) -> bool:
        """Merge, push, and start again for as long as other jobs get in first. False if there is no store anywhere."""
        repo, refusals, lost_to, said = self.repo, 0, None, ""
        for attempt in range(_MAX_TRIES):
            began = time.monotonic()
            tip, theirs = _download(repo, self.remote)
            # A push that failed though the remote has not moved was refused, or met a lock that is about to be lifted.
            refusals = refusals + 1 if attempt and tip == lost_to else 0
            if refusals == _REFUSALS:
                break
            if not (tip or store.tip_of(repo)):
                return False
            commit = self.change(partial(Store.with_those_of, remote=theirs) if tip else lambda ours: ours)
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


def _date_of_checkout(repo: Repo) -> datetime.date:
    """The date of HEAD or its parent, whichever is older: the job may have made HEAD itself.

    No later date is used to drop old runs, so a job whose clock is years ahead cannot empty the store.
    """
    dates = repo.run("rev-list", "--timestamp", "--first-parent", "-2", "--ignore-missing", "HEAD", "--").splitlines()
    days = min((int(line.split()[0]) for line in dates), default=0) // 86_400
    return datetime.date.fromordinal(min(datetime.date(1970, 1, 1).toordinal() + days, FOR_EVER))


def _download(repo: Repo, remote: str) -> tuple[str | None, Store]:
    """The remote's commit and its files. It is asked for by id, so no ref points to it before it has been checked."""
    tip = _remote_tip(repo, remote)
    while tip and tip != store.tip_of(repo):
        try:
            repo.run("fetch", *_FETCH, "--", remote, tip)
            break
        except GitFailed as error:
            asked, tip = tip, _remote_tip(repo, remote)  # A server may refuse a commit that has just been replaced.
            if tip == asked:
                raise _unreachable(remote, error) from error
    return tip, store.at(repo, tip, without_login(remote))


def _unreachable(remote: str, error: GitFailed) -> GateError:
    cause = f"cannot fetch the recorded runs from {without_login(remote)}: {error.stderr.strip()}"
    return GateError(cause, "check --remote, and that the job's token may read the repository")


def _remote_tip(repo: Repo, remote: str) -> str | None:
    try:
        listing = repo.run("ls-remote", "--", remote, REF)
    except GitFailed as error:
        raise _unreachable(remote, error) from error
    rows = (line.partition("\t") for line in listing.split("\n"))
    return next((commit for commit, _, ref in rows if ref == REF), None)

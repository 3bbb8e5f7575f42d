"""Fetching and pushing the store. A push replaces the remote's commit only if that is still the one that was merged."""

from __future__ import annotations

import datetime
import random
import time

from gate.errors import GateError
from gate.flakes import REF, store
from gate.flakes.store import Listing
from gate.vcs.refs import without_login
from gate.vcs.repo import GitFailed, Repo

# A partial clone's filter would leave each run to be fetched by itself.
_FETCH = "--quiet --no-tags --no-write-fetch-head --no-recurse-submodules --no-auto-gc --no-filter --refmap=".split()
_PUSH = "--quiet --no-verify --no-follow-tags --no-signed --recurse-submodules=no".split()
_MAX_TRIES = 200
_REFUSALS = 3
_LONGEST_WAIT = 5.0


class Unreachable(GateError):
    def __init__(self, remote: str, error: GitFailed) -> None:
        cause = f"cannot fetch the recorded runs from {without_login(remote)}: {error.stderr.strip()}"
        super().__init__(cause, "check --remote, and that the job's token may read the repository")


class NotPushed(GateError):
    pass


def fetch(repo: Repo, remote: str, today: datetime.date) -> None:
    """Merge the remote's runs into this clone's. An old run goes only once the remote has dropped it too."""
    _, theirs = _download(repo, remote)

    def merged(ours: Listing) -> Listing:
        files = {**ours, **theirs}
        return store.since(files, min(store.first_day_kept(files, today, store.KEEP_DAYS), store.day_of(min(theirs))))

    if theirs:
        store.update(repo, merged)


def push(repo: Repo, remote: str, today: datetime.date, keep_days: int) -> bool:
    """Merge, push, and start again for as long as other jobs get in first. False if there are no runs anywhere."""
    refusals, lost_to, said = 0, None, ""
    for attempt in range(_MAX_TRIES):
        began = time.monotonic()
        tip, theirs = _download(repo, remote)
        # A push that failed though the remote has not moved was refused, or met a lock that is about to be lifted.
        refusals = refusals + 1 if attempt and tip == lost_to else 0
        if refusals == _REFUSALS:
            break
        if not (tip or store.tip_of(repo)):
            return False
        commit = _merge(repo, theirs, today, keep_days)
        if commit == tip:
            return True
        try:
            repo.run("push", *_PUSH, f"--force-with-lease={REF}:{tip or ''}", "--", remote, f"{commit}:{REF}")
        except GitFailed as error:
            lost_to, said = tip, error.stderr
        else:
            return True
        # Jobs that wait for different times stop colliding.
        time.sleep(random.uniform(0, min((time.monotonic() - began) * (attempt + 1), _LONGEST_WAIT)))
    raise NotPushed(f"{without_login(remote)} did not take the push: {' '.join(said.split())}")


def _merge(repo: Repo, theirs: Listing, today: datetime.date, keep_days: int) -> str:
    def merged(ours: Listing) -> Listing:
        files = {**ours, **theirs}
        return store.since(files, store.first_day_kept(files, today, keep_days))

    return store.update(repo, merged)


def _download(repo: Repo, remote: str) -> tuple[str | None, Listing]:
    """The remote's commit and its files. It is asked for by id, so no ref points to it before it has been checked."""
    tip = _remote_tip(repo, remote)
    while tip and tip != store.tip_of(repo):
        try:
            repo.run("fetch", *_FETCH, "--", remote, tip)
            break
        except GitFailed as error:
            asked, tip = tip, _remote_tip(repo, remote)  # A server may refuse a commit that has just been replaced.
            if tip == asked:
                raise Unreachable(remote, error) from error
    return tip, store.files_at(repo, tip, without_login(remote))


def _remote_tip(repo: Repo, remote: str) -> str | None:
    try:
        listing = repo.run("ls-remote", "--", remote, REF)
    except GitFailed as error:
        raise Unreachable(remote, error) from error
    rows = (line.partition("\t") for line in listing.split("\n"))
    return next((commit for commit, _, ref in rows if ref == REF), None)

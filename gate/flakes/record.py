"""Adds a run to the store, with where and when it took place, and shares it."""

from __future__ import annotations

import datetime
import hashlib
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from gate.errors import GateError
from gate.flakes import exchange, store
from gate.flakes.reports import Outcomes, read_outcomes
from gate.flakes.run import COMMIT, EDITED, MAX_TEXT, PASSED, Origin, laid_out, plain_link
from gate.forges.catalog import current_forge
from gate.forges.forge import RunFacts
from gate.junit.reader import JUnitReport, reports_in
from gate.ledger.revisions import ledgers_on_disk
from gate.secrets import mask
from gate.vcs.refs import HEADS, USUAL_DEFAULTS, Refs
from gate.vcs.repo import Repo

_MAX_COMMIT_BYTES = 1 << 20
_OTHER_DEFAULTS = ("trunk", "develop")
"""For a clone that does not know its default branch."""
_PLATFORMS = {"win32": "windows|win32|win64|win", "darwin": "macos|darwin|osx|mac", "linux": "linux|ubuntu"}
_RECENT_RUNS = 200
"""A new run shares the roster of one of these, if any fits."""


class Given(NamedTuple):
    """What the user said about a run."""

    commit: str | None = None
    branch: str | None = None
    job: str | None = None
    at: datetime.datetime | None = None
    platform: str | None = None


def _origin(repo: Repo, reports: Sequence[Path], given: Given, facts: RunFacts, today: datetime.date) -> Origin:
    """Where and when the run took place: by the user's word, or else by the CI's, or else by the checkout's."""
    refs = Refs(repo)
    named = given.commit or facts.commit
    found = refs.find(named or "HEAD")
    commit = found.commit if found else (named or "").lower()
    if not COMMIT.fullmatch(commit):
        cause = f"{named} is no commit of this clone, and no commit's id" if named else "the repository has no commit"
        raise GateError(cause, "give the id of the commit that was tested with --commit")
    tree, parent, committed = _headers(repo, commit) if found else ("", "", 0)

    default = refs.branches(refs.remote).default
    branch = given.branch or facts.branch or repo.ask("symbolic-ref", "--quiet", "HEAD") or ""
    branch = branch.removeprefix(HEADS)
    if not branch and found and default and repo.ask("merge-base", commit, default.commit) == commit:
        branch = default.branch
    names = (facts.trunk, *USUAL_DEFAULTS, *([default.branch] if default else _OTHER_DEFAULTS))
    trunks = [pattern for ledger in ledgers_on_disk(repo, required=False) for pattern in ledger.policy.trunks]
    trunk = not facts.is_fork and (branch in names or any(fnmatchcase(branch, pattern) for pattern in trunks))

    # Failing, editing and passing is a fix, not a flake. In CI the edits are the build's own, such as a version stamp.
    if not named and (edits := _edits(repo, reports)):
        tree = hashlib.sha256(ascii((tree, edits)).encode()).hexdigest()
        branch, trunk, committed = branch + EDITED, False, 0

    job = given.job or facts.job or "default"
    platform = given.platform or _platform_in(job)
    if max(map(len, (branch, job, platform))) > MAX_TEXT:
        raise GateError(f"the name of a branch, job or platform may have {MAX_TEXT} characters", "give a shorter one")
    now = datetime.datetime.combine(today, datetime.datetime.now(datetime.timezone.utc).timetz())
    branch, job, platform = map(mask, (branch, job, platform))
    attempt, leg = (mask(text or "")[-MAX_TEXT:] for text in (facts.attempt, facts.leg))
    link = plain_link(mask(facts.link or ""))
    return Origin(given.at or now, commit, branch, job, trunk, platform, tree, parent, committed, attempt, leg, link)


def _edits(repo: Repo, reports: Sequence[Path]) -> dict[str, str]:
    """The tracked files that differ from HEAD, with a digest of each. A report that is tracked is no edit."""
    own = {report.resolve() for report in reports_in(reports)}
    changed = repo.fields("diff", "--name-only", "-z", "--no-renames", "--no-relative", "HEAD", "--")
    files = {path: repo.root / path for path in changed if repo.root / path not in own}
    return {
        path: hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else "" for path, file in files.items()
    }


def _headers(repo: Repo, commit: str) -> tuple[str, str, int]:
    """A commit's tree, first parent and date. The object names the parent even where a shallow clone hides it."""
    headers = (repo.objects.read(commit, _MAX_COMMIT_BYTES) or b"").partition(b"\n\n")[0].decode("latin-1")
    patterns = (r"^tree (\w+)$", r"^parent (\w+)$", r"^committer .*> (\d{1,18}) \S+$")
    tree, parent, date = (found[1] if (found := re.search(each, headers, re.MULTILINE)) else "" for each in patterns)
    return tree, parent, int(date or 0)


def _platform_in(job: str) -> str:
    """The platform that a job's name gives, or else this one. One job often records the reports of others."""
    named = [name for name, words in _PLATFORMS.items() if re.search(f"(?<![a-z])({words})(?![a-z])", job.lower())]
    return named[0] if len(named) == 1 else sys.platform


class NotShared(GateError):
    """A job that the forge would let push has shared nothing."""


class Recording(NamedTuple):
    """What `gate record` did. `origin` is None if there were no reports, and the store was only fetched or pushed."""

    origin: Origin | None = None
    tests: int = 0
    failures: int = 0
    new: bool = False
    pushed: bool = False
    dropped: int = 0
    warnings: Sequence[str] = ()


def record_run(
    folder: Path,
    reports: Sequence[Path],
    given: Given,
    today: datetime.date,
    *,
    fetch: bool = False,
    push: bool = False,
    remote: str | None = None,
    keep_days: int | None = None,
    seen: Sequence[JUnitReport] = (),
) -> Recording:
    """Add the run that wrote these reports to the store of the repository around `folder`, and share it if asked.

    `seen` is what the hooks of `gate run` saw of the same run.
    """
    repo, forge = Repo(folder), current_forge(os.environ)
    facts = forge.facts() if forge else RunFacts()
    keeper, warnings = exchange.Keeper(repo, remote, today, keep_days), []
    done = Recording()
    outcomes = read_outcomes(reports, repo.root, seen) if reports or seen else None
    origin = _origin(repo, reports, given, facts, today) if outcomes else None
    pushes = push and not facts.is_fork
    unfetched = None
    if fetch or (pushes and outcomes):  # The run can then share a roster with earlier ones.
        try:
            keeper.fetch()
        except GateError as error:
            unfetched = error  # It waits until the run is safe in this clone.
    if outcomes and origin:
        new = _add(keeper, origin, outcomes, store.run_file(_identity(origin, outcomes, given)))
        failures = sum(letter != PASSED for letter in outcomes.letters.values())
        done = Recording(origin, len(outcomes.letters), failures, new)
    if unfetched and not pushes:  # A push fetches again.
        raise unfetched
    if pushes:
        try:
            done = done._replace(pushed=keeper.push())
        except GateError as error:
            if forge:  # It is no fork's job, and nobody reads the log of one that passed.
                remedy = f"{forge.push_access}; or {error.help or 'leave out --push'}"
                raise NotShared(f"the runs were not shared: {error}", remedy) from error
            if not isinstance(error, exchange.NotPushed):
                raise
            warnings.append(f"cannot push the runs, as is usual in a fork's job or with a read-only token: {error}")
    elif push:
        warnings.append("a fork's job cannot push, so the run is recorded only in this clone")
    return done._replace(dropped=len(keeper.dropped), warnings=[*keeper.warnings, *warnings])


def _identity(origin: Origin, outcomes: Outcomes, given: Given) -> str:
    """A text that is equal for a run that is recorded twice. `--at` tells apart two reports that hold no time."""
    when = given.at.isoformat() if given.at and not outcomes.is_dated else ""
    return "\n".join((outcomes.digest, origin.commit, origin.branch, origin.job, when))


def _add(keeper: exchange.Keeper, origin: Origin, outcomes: Outcomes, name: str) -> bool:
    """Whether the store has gained the run."""
    new = True

    def with_run(stored: store.Store) -> store.Store:
        nonlocal new
        if not (new := name not in store.runs_among(stored.files)):
            return stored
        recent = store.read(keeper.repo, stored.files, _RECENT_RUNS).runs
        run = replace(laid_out(origin, outcomes.letters, outcomes.failures, recent), lost=outcomes.lost)
        return stored._replace(files={**stored.files, **store.files_for(run, name)})

    keeper.change(with_run)
    return new and name not in keeper.dropped

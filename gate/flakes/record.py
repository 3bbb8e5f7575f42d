"""Adds a run to the store, and shares it."""

from __future__ import annotations

import datetime
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gate.flakes import encoding, exchange, store
from gate.flakes.origins import Given, origin_of
from gate.flakes.reports import Outcomes, read_outcomes
from gate.flakes.run import PASSED, Origin
from gate.forges import RunFacts
from gate.text import count
from gate.vcs.repo import Repo

_RECENT_RUNS = 200
"""A new run shares the roster of one of these, if any fits."""


class Sharing(NamedTuple):
    remote: str
    fetch: bool = False
    push: bool = False


class Recording(NamedTuple):
    origin: Origin | None
    """None if there were no reports, and the store was only exchanged."""
    tests: int
    failures: int
    new: bool
    pushed: bool
    warnings: Sequence[str]


def record_run(
    repo: Repo,
    reports: Sequence[Path],
    given: Given,
    facts: RunFacts,
    trunks: Sequence[str],
    sharing: Sharing,
    now: datetime.datetime,
    keep_days: int,
) -> Recording:
    today, warnings = now.date(), []
    done = Recording(None, 0, 0, False, False, ())
    outcomes = read_outcomes(reports, repo.root) if reports else None
    origin = origin_of(repo, reports, given, facts, trunks, now) if reports else None
    pushes = sharing.push and not facts.is_fork
    if sharing.fetch:
        exchange.fetch(repo, sharing.remote, today)
    elif pushes and reports:
        with suppress(exchange.Unreachable):  # The push says so, once the run is safe in this clone.
            exchange.fetch(repo, sharing.remote, today)  # The run can then share a roster with earlier ones.
    if outcomes and origin:
        new, kept = _add(repo, origin, outcomes, _identity(origin, outcomes, given), today, keep_days)
        failures = sum(letter != PASSED for letter in outcomes.letters.values())
        done = Recording(origin, len(outcomes.letters), failures, new and kept, False, ())
        if not kept:
            warnings.append(f"the run is more than {count(keep_days, 'day')} old, so it was dropped; see --keep-days")
    if pushes:
        try:
            done = done._replace(pushed=exchange.push(repo, sharing.remote, today, keep_days))
        except exchange.NotPushed as error:
            warnings.append(f"cannot push the runs, as is usual in a fork's job or with a read-only token: {error}")
    elif sharing.push:
        warnings.append("a fork's job cannot push, so the run is recorded only in this clone")
    return done._replace(warnings=warnings)


def _identity(origin: Origin, outcomes: Outcomes, given: Given) -> str:
    """Equal for a report that is recorded again. Two runs can write the same report only if it holds no time."""
    when = given.at.isoformat() if given.at and not outcomes.stamp else ""
    return "\n".join((outcomes.digest, origin.commit, origin.branch, origin.job, when))


def _add(
    repo: Repo, origin: Origin, outcomes: Outcomes, identity: str, today: datetime.date, keep_days: int
) -> tuple[bool, bool]:
    """Whether the run is new, and whether it is in the store now."""
    name, new = store.run_file(identity), True

    def holds(files: store.Files) -> bool:
        return any(path.endswith(name) for path in files)

    def with_run(stored: store.Listing) -> store.Files:
        nonlocal new
        files: store.Files = stored
        if new := not holds(stored):
            recent = store.read(repo, stored, _RECENT_RUNS).runs
            run = encoding.laid_out(origin, outcomes.letters, outcomes.failures, recent)
            files = {**stored, **store.files_for(run, name)}
        return store.since(files, store.first_day_kept(files, today, keep_days))

    kept = holds(store.files_at(repo, store.update(repo, with_run)))
    return new, kept

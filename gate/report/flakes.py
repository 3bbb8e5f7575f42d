"""The ranking of flaky and broken tests, each with its owner, its loan and what to do next."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from gate.flakes.classify import Assessment, assess
from gate.flakes.jobs import jobs_of
from gate.flakes.keys import Speller, covered
from gate.flakes.run import Run
from gate.ledger.disk import relative
from gate.ledger.model import Entry, Ledger, folder_of
from gate.report.owners import Owners
from gate.testid import file_of, is_pytests, parse_id, with_head

STATUSES = ("flaky", "broken", "suspect", "healed")


class Flake(NamedTuple):
    """`test` is relative to the root. `next` is a command for the current folder, and is empty if there is none."""

    test: str
    seen: Assessment
    owner: str
    entry: Entry | None
    next: str


class Ranking(NamedTuple):
    runs: int
    jobs: Sequence[str]
    outages: int
    flakes: Sequence[Flake]
    warnings: Sequence[str]


class Checkout(NamedTuple):
    root: Path
    cwd: Path
    paths: Sequence[str]
    ledgers: Sequence[Ledger]


def rank(runs: Sequence[Run], checkout: Checkout, warnings: Sequence[str] = (), *, ordered: bool = True) -> Ranking:
    """By status, and then by the runs that each test spoiled."""
    jobs = jobs_of(runs)
    found = [each for each in assess(jobs, ordered=ordered) if each.status]
    found.sort(key=lambda each: (STATUSES.index(each.status or ""), -each.spoiled, -each.failures))
    entries: dict[str, Entry] = {}
    for ledger in checkout.ledgers:
        listed = {entry.test: entry for entry in sorted(ledger.entries, key=lambda entry: len(entry.test))}
        for test, keys in covered([each.key for each in found], listed, checkout.root, folder_of(ledger.path)).items():
            entries.update(dict.fromkeys(keys, listed[test]))
    speller, owners, flakes = Speller(checkout.paths), Owners(checkout.root), []
    for each in found:
        test, entry = speller.id_of(each.key), entries.get(each.key)
        owner = (entry.owner if entry else "") or owners.of(parse_id(test).file, ())
        flakes.append(Flake(test, each, owner, entry, shlex.join(_next(test, each, entry, checkout))))
    return Ranking(len(runs), [job.name for job in jobs], sum(job.outages for job in jobs), flakes, warnings)


def _next(test: str, seen: Assessment, entry: Entry | None, checkout: Checkout) -> tuple[str, ...]:
    if seen.since:
        return "git", "show", "--stat", seen.since[:12]
    if seen.status == "healed":
        return ("gate", "release", *_typed(entry.test, checkout)) if entry else ()
    if entry and seen.status != "broken":
        return "gate", "replay", *_typed(entry.test, checkout)
    if is_pytests(test):
        return "gate", "matrix", *_typed(test, checkout)
    return ("gate", "add", *_typed(test, checkout)) if seen.status == "flaky" else ()


def _typed(test: str, checkout: Checkout) -> tuple[str, ...]:
    if parse_id(test).file:
        test = with_head(test, relative(checkout.root / file_of(test), checkout.cwd))
    return ("--", test) if test.startswith("-") else (test,)

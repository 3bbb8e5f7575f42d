"""What the recorded runs say of the project: its flaky and broken tests, ranked, and the loans that look healed."""

from __future__ import annotations

import datetime
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gate.errors import GateError
from gate.evidence.observation import Tally
from gate.evidence.stats import runs_needed
from gate.flakes.classify import Assessment, assess
from gate.flakes.history import around_last_failure, history_in
from gate.flakes.jobs import jobs_of
from gate.flakes.run import SuiteRun
from gate.junit.keys import Speller, covered, variant_of
from gate.ledger import disk
from gate.ledger.disk import gate_words
from gate.ledger.model import EVIDENCE_DAYS, NAME, Entry, Ledger, folder_of
from gate.ledger.revisions import ledgers_on_disk
from gate.muting.control import began_on
from gate.report.owners import Owners
from gate.testid import is_pytests, parse_id
from gate.vcs.repo import Repo

STATUSES = ("flaky", "broken", "suspect", "healed")
_UNSEEN = Tally(runs=20, failures=1)
"""A test with no recorded failure looks healed once its runs rule this rate out."""


class Flake(NamedTuple):
    """A test in the ranking, by its id from the root. `next` is the command to run next, if there is one."""

    test: str
    seen: Assessment
    owner: str
    entry: Entry | None
    next: str


class FlakeRanking(NamedTuple):
    runs: int
    jobs: Sequence[str]
    outages: int
    flakes: Sequence[Flake]
    warnings: Sequence[str]


class Checkout(NamedTuple):
    """The files and ledgers by which a report's names become test ids. Commands are spelt for use in `cwd`."""

    root: Path
    cwd: Path
    paths: Sequence[str]
    ledgers: Sequence[Ledger]

    @classmethod
    def around(cls, cwd: Path, repo: Repo | None = None) -> Checkout:
        """The repository around a folder or, where there is none, the folder itself."""
        if not (repo or disk.top_of(cwd)):
            paths = list(disk.files_below(cwd))
            return cls(cwd, cwd, paths, [disk.load(cwd / NAME).ledger] if NAME in paths else [])
        repo = repo or Repo(cwd)
        paths = repo.fields("ls-files", "-z", "--cached", "--others", "--exclude-standard", "--deduplicate")
        return cls(repo.root, cwd, paths, ledgers_on_disk(repo, required=False))


def rank(
    runs: Sequence[SuiteRun], checkout: Checkout, warnings: Sequence[str] = (), *, ordered: bool = True
) -> FlakeRanking:
    """Rank the tests that flake or are broken: by status, and then by how many runs each turned red."""
    jobs = jobs_of(runs)
    found = [each for each in assess(jobs, ordered=ordered) if each.status]
    entries: dict[str, Entry] = {}
    for ledger in checkout.ledgers:
        listed = {entry.test: entry for entry in sorted(ledger.entries, key=lambda entry: len(entry.test))}
        for test, keys in covered([each.key for each in found], listed, checkout.root, folder_of(ledger.path)).items():
            entries.update(dict.fromkeys(keys, listed[test]))
    for place, each in enumerate(found):
        if each.status == "healed" and each.key in entries:
            (found[place],) = assess(jobs, [each.key], loaned=began_on(Repo(checkout.root), entries[each.key]))
    found.sort(key=lambda each: (STATUSES.index(each.status or ""), -each.spoiled, -each.failures))
    speller, owners, flakes = Speller(checkout.paths), Owners(checkout.root), []
    for each in found:
        test, entry = speller.id_of(each.key), entries.get(each.key)
        if variant := variant_of(each.key):
            each = replace(each, evidence=f"In {variant}: {each.evidence}")
        owner = (entry.owner if entry else "") or owners.of(parse_id(test).file, ())
        flakes.append(Flake(test, each, owner, entry, shlex.join(_next(test, each, entry, checkout))))
    return FlakeRanking(len(runs), [job.name for job in jobs], sum(job.outages for job in jobs), flakes, warnings)


def _next(test: str, seen: Assessment, entry: Entry | None, checkout: Checkout) -> tuple[str, ...]:
    if seen.since:
        return "git", "show", "--stat", seen.since[:12]
    if seen.status == "healed":
        verb = "release" if entry else ""
    elif entry and seen.status != "broken":
        verb = "replay"
    else:
        verb = "matrix" if is_pytests(test) else "add" if seen.status == "flaky" else ""
    test = entry.test if entry and verb in ("release", "replay") else test
    return gate_words(verb, test, root=checkout.root, folder=disk.relative(checkout.cwd, checkout.root)) if verb else ()


class FromHistory(NamedTuple):
    """The flakes that have no loan, and the entries that look healed, each with its number of clean runs."""

    unlisted: Sequence[Flake] = ()
    healed: Sequence[tuple[Entry, int]] = ()
    warnings: Sequence[str] = ()


def from_history(
    repo: Repo, ledgers: Sequence[Ledger], paths: Sequence[str], today: datetime.date
) -> FromHistory | None:
    """What the store says, or None if there is none. A test that has not run lately is left out: it may be gone."""
    try:
        if (history := history_in(repo.root)) is None:
            return None
        ranking = rank(history.runs, Checkout(repo.root, repo.root, paths, ledgers))
        sightings = [(ledger, history.sightings(ledger.entries)) for ledger in ledgers]
    except GateError as error:
        return FromHistory(warnings=[f"{error}; {error.help}"])

    def is_recent(at: datetime.datetime) -> bool:
        return (today - at.date()).days <= EVIDENCE_DAYS

    current = [flake for flake in ranking.flakes if is_recent(flake.seen.last_ran)]
    # Clean runs on the trunk make a loan look healed, unless the ranking, which sees every branch, says otherwise.
    unwell = [flake.entry for flake in current if flake.entry and flake.seen.status in ("flaky", "broken")]
    healed = []
    for ledger, found in sightings:
        for entry in ledger.entries:
            on_trunk = [each for each in found[entry.test] if each.origin.trunk or each.retried]
            before, clean = around_last_failure(on_trunk)
            needed = runs_needed(before, unexplained=True) if before.failures else runs_needed(_UNSEEN)
            if len(clean) >= needed and (began := began_on(repo, entry)):
                clean = [each for each in clean if each.origin.at.date() >= began]
            if len(clean) >= needed and is_recent(clean[-1].origin.at) and entry not in unwell:
                healed.append((entry, len(clean)))
    unlisted = [flake for flake in current if flake.seen.status == "flaky" and not flake.entry]
    return FromHistory(unlisted, healed, history.warnings)

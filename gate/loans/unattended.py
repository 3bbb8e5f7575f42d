"""Chooses which loans to take and which to end, with nobody at the keyboard.

The recorded runs and the replays only name candidates. Each then goes through `gate add` or `gate release` as if a
person had named it, and a refusal is noted before the next is tried.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from gate.errors import GateError, Refusal
from gate.ledger.disk import load
from gate.ledger.model import MAX_BYTES
from gate.ledger.reading import read_ledger
from gate.loans.add import Loan, Request, take_loan
from gate.loans.release import Release, release_entry
from gate.loans.study import OpenLedger, Options, ledger_file_for
from gate.report.flakes import Checkout, Flake, FromHistory, from_history
from gate.secrets import mask
from gate.testid import covers, parse_id
from gate.text import sentence
from gate.vcs.repo import Repo

DRAFT = "Draft: "
"""It starts an obligation that no person wrote. As part of the text, it shows wherever the obligation does."""
_LONGEST_DRAFT = 300


class Attempt(NamedTuple):
    """What came of one candidate: a loan, a release, or the reason for neither."""

    test: str
    ledger: str
    outcome: Loan | Release | GateError
    flake: Flake | None = None


def take_flakiest(most: int, request: Request, options: Options) -> Iterator[Attempt]:
    """Tries the unlisted flakes, worst first, until `most` have a loan."""
    repo = Repo(Path.cwd())
    flakes = _history(repo, Checkout.around(Path.cwd(), repo), options).unlisted
    unfit = {flake.test: f"Not {flake.test}: it flakes in the recorded runs." for flake in flakes}
    taken = Counter[str]()
    for flake in flakes:
        ledger = OpenLedger(ledger_file_for(flake.test, repo.root, None, may_be_new=True), options)
        try:
            _require_eligible(repo, ledger, flake, unwritten=taken[ledger.path] if options.dry_run else 0)
            obligation, owner = draft_obligation(ledger, flake.test), request.owner or flake.owner or None
            loan = take_loan(ledger, flake.test, request._replace(obligation=obligation, owner=owner), unfit=unfit)
        except GateError as error:
            yield Attempt(flake.test, ledger.path, error, flake)
            continue
        yield Attempt(flake.test, ledger.path, loan, flake)
        taken[ledger.path] += 1
        if taken.total() == most:
            return


def release_healed(options: Options) -> Iterator[Attempt]:
    """Tries to release each entry whose last replay had no failure, or that looks healed in the recorded runs."""
    repo = Repo(Path.cwd())
    checkout = Checkout.around(Path.cwd(), repo)
    healed = [entry for entry, _ in _history(repo, checkout, options).healed]
    for entry in (entry for ledger in checkout.ledgers for entry in ledger.entries if entry.test):
        if entry in healed or (entry.replay and not entry.replay[-1].failures):
            ledger = OpenLedger(load(repo.root / entry.ledger), options)
            try:
                yield Attempt(entry.test, entry.ledger, release_entry(ledger, entry))
            except GateError as error:
                yield Attempt(entry.test, entry.ledger, error)


def _history(repo: Repo, checkout: Checkout, options: Options) -> FromHistory:
    found = from_history(repo, checkout.ledgers, checkout.paths, options.today)
    found = found or FromHistory(warnings=["no runs are recorded here; `gate flakes --fetch` gets CI's"])
    for warning in found.warnings:
        options.settings.warn(warning)
    return found


def _require_eligible(repo: Repo, ledger: OpenLedger, flake: Flake, unwritten: int) -> None:
    """`unwritten` counts the loans of a dry run, which the ledger does not show."""
    if len(ledger.file.ledger.entries) + unwritten >= ledger.policy.max_entries:
        raise Refusal(f"{ledger.path} is full: `max_entries` is {ledger.policy.max_entries}", "release an entry first")
    if why := ledger.support_for(flake.test).untraced:
        raise Refusal(f"no substitute can be proven: {why}", "name the test to `gate add`, with its terms")
    # A test that was fixed and released still ranks as flaky, until it has passed for long enough.
    failed = int((flake.seen.last_failed or flake.seen.last_ran).timestamp())
    edits = repo.text("rev-list", f"--max-age={failed}", "HEAD", "--", f":(literal){ledger.path}")
    for revision in ("HEAD", *(f"{commit}^" for commit in edits.split())):
        blob = repo.ask("rev-parse", "--verify", "--quiet", f"{revision}:{ledger.path}")
        earlier = read_ledger((repo.objects.read(blob, MAX_BYTES) if blob else None) or b"", ledger.path)
        if any(entry.test and covers(entry.test, flake.test) for entry in earlier.entries):
            raise Refusal("it was released after its last recorded failure", "it is tried again if it fails again")


def draft_obligation(ledger: OpenLedger, test: str) -> str:
    """The first paragraph of the test's docstring or comment, or else its title: `test_late_fee` gives "Late fee"."""
    found, parts = ledger.suite.locate(test).tests, parse_id(test)
    paragraph = re.split(r"\n\s*\n", found[0].doc().strip())[0] if found else ""
    words = " ".join((paragraph or " ".join(map(_in_words, parts.names)) or test).split())
    words = words[:1].upper() + words[1:] + (f" ({parts.params})" if parts.params else "")
    return DRAFT + sentence(mask(words)[:_LONGEST_DRAFT])


def _in_words(name: str) -> str:
    if " " in name:  # A title is prose already.
        return name.replace(" > ", " ")
    name = re.sub(r"^[Tt]est(?![a-z])", "", name)
    return re.sub(r"[_/]|(?<=[a-z\d])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name).lower()

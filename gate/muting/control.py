"""Finds a control: an earlier commit on which a quarantined test ought to pass, if a change is what broke it."""

from __future__ import annotations

import datetime
import os
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from gate.errors import GateError
from gate.forges.catalog import current_forge
from gate.lab.python import python_for
from gate.lab.workspace.pool import Edits, needs_a_build
from gate.languages.catalog import JAVASCRIPT, PYTHON
from gate.ledger.disk import LedgerFile, top_of
from gate.ledger.model import Entry
from gate.ledger.reading import read_ledger
from gate.ledger.revisions import LedgerReader
from gate.vcs.change import WORKTREE, Range, edits_for, read_change, tree_at
from gate.vcs.log import first_parents
from gate.vcs.ranges import Targets, local_range
from gate.vcs.refs import Fetcher, Refs, Tip
from gate.vcs.repo import Repo

_NEVER_WAIT = {"GIT_TERMINAL_PROMPT": "0", "GIT_HTTP_LOW_SPEED_LIMIT": "1", "GIT_HTTP_LOW_SPEED_TIME": "30"}


class Control(NamedTuple):
    name: str
    """Such as "1a2b3c4, the merge base"."""
    edits: Edits
    """What turns the working tree into that commit's."""
    is_the_changes: bool = False
    """The branch itself made that commit, as when it takes the loan or renames the test."""

    def builds(self, root: Path) -> list[str]:
        """The scripts that git ignores, as in `dist/`, if the change edits any that they may have been built from."""
        if not any(map(JAVASCRIPT.owns, self.edits)):
            return []
        ignored = Repo(root).run("ls-files", "-zoi", "--exclude-standard", "--", ":(exclude,glob)**/node_modules/**")
        return list(filter(JAVASCRIPT.owns, ignored.split("\0")))

    def why_unfaithful(self, root: Path) -> str | None:
        """Why a copy with these edits may still run the change's code. Its failures then show nothing."""
        if self.is_the_changes:
            return "it is a part of this change"
        for path in self.edits:
            if needs_a_build(path):
                return f"{path} differs there, and has to be built or installed"
            if PYTHON.owns(path) and python_for(root, root).has_copy(root, path):
                return f"the tests may import an installed copy of {path}"
        return None


def controls(ledger_file: LedgerFile, entry: Entry) -> Iterator[Control]:
    """The merge base, unless this is a trunk; and then the commit where the loan began. It fetches what is missing."""
    if not top_of(ledger_file.root):
        return
    is_new = False  # Whether the entry is missing from the control before this one, the merge base.
    forge = current_forge(os.environ)
    for name, find in (("the merge base", _merge_base), ("where the loan began", _fetched_start)):
        try:
            repo = Repo(ledger_file.root)
            repo.set_environment({**_NEVER_WAIT, **(forge.credentials() if forge else {})})
            if not (commit := find(repo, ledger_file, entry)):
                continue
            change = read_change(repo, Range(commit, commit, WORKTREE, ""))
            edits = edits_for(change, change.base)
        except GateError:
            continue
        yield Control(f"{commit[:7]}, {name}", edits, is_new)
        is_new = not _lists(repo, commit, entry)


def _merge_base(repo: Repo, ledger_file: LedgerFile, entry: Entry) -> str | None:
    """None on a trunk. There the commit before is no control, or a regression would be red for one push only."""
    if forge := current_forge(os.environ):
        facts = forge.facts()
        trunks = (facts.trunk or "", *ledger_file.ledger.policy.trunks)
        if any(fnmatchcase(facts.branch or "", each) for each in trunks):
            return None
        return next((each.base for each in forge.ranges(repo, LedgerReader(), None)), None)
    refs, branch = Refs(repo), repo.ask("symbolic-ref", "--quiet", "--short", "HEAD")
    fetcher, head = Fetcher(repo, ""), refs.revision("HEAD")
    targets = Targets(fetcher, fetcher.branches_now("") if repo.shallow else refs.branches(refs.remote), LedgerReader())
    if not head or (branch and targets.is_trunk(branch)):
        return None
    if repo.shallow:
        base = fetcher.merge_base(targets.nearest([head.commit]), [head.commit])
    else:
        base = local_range(repo, LedgerReader(), base=None, head=None, staged=False).base
    return None if base == head.commit and not branch else base


def _fetched_start(repo: Repo, ledger_file: LedgerFile, entry: Entry) -> str | None:
    head, fetcher = repo.text("rev-parse", "--verify", "HEAD"), Fetcher(repo, "")
    while any(_lists(repo, oldest, entry) for oldest in repo.cut_off([head])):
        fetcher.deepen(Tip("HEAD", head), [])
    return loan_start(repo, entry).commit


class Start(NamedTuple):
    """Where and when a loan began. Each is None if it cannot be told."""

    commit: str | None
    date: datetime.date | None


def loan_start(repo: Repo, entry: Entry) -> Start:
    """The commit that added an entry, as far back as the clone goes. For one that is not committed, HEAD."""
    head = repo.ask("rev-parse", "--verify", "--quiet", "HEAD")
    start = Start(head, entry.opened)
    for commit in reversed(first_parents(repo, None, None, [f":(literal){entry.ledger}"]) if head else []):
        if not _lists(repo, commit.id, entry):
            break
        # A shallow clone's oldest commit, which shows no parent, may be far too new.
        start = Start(commit.id, entry.opened or (commit.date if commit.parent else None))
    return start


def began_on(repo: Repo, entry: Entry) -> datetime.date | None:
    """Earlier runs cannot show that a test is fixed. The history is read only if the entry does not tell."""
    return entry.opened or loan_start(repo, entry).date


def _lists(repo: Repo, commit: str, entry: Entry) -> bool:
    try:
        ledger = read_ledger(tree_at(repo, commit).read(entry.ledger) or b"", entry.ledger)
    except GateError:
        return False
    return any(each.test == entry.test for each in ledger.entries)

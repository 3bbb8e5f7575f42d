"""Finds a control: an earlier commit on which a quarantined test ought to pass, if a change is what broke it."""

from __future__ import annotations

import datetime
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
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
from gate.vcs.ancestry import Fetcher
from gate.vcs.change import WORKTREE, Range, edits_for, read_change
from gate.vcs.log import Commit, first_parents
from gate.vcs.ranges import Targets, local_range
from gate.vcs.refs import Refs, Tip
from gate.vcs.repo import Repo
from gate.vcs.tree import tree_at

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
            if PYTHON.owns(path) and _is_installed(root, path):
                return f"the tests may import an installed copy of {path}"
        return None


def controls(ledger_file: LedgerFile, entry: Entry) -> Iterator[Control]:
    """The merge base, unless this is a trunk; and then the commit where the loan began. It fetches what is missing."""
    if not top_of(ledger_file.root):
        return
    finders: dict[str, Callable[[Repo], str | None]] = {
        "the merge base": lambda repo: _merge_base(repo, ledger_file),
        "where the loan began": lambda repo: _beginning(repo, entry),
    }
    is_new = False  # Whether the entry is missing from the control before this one, the merge base.
    for name, find in finders.items():
        try:
            repo = Repo(ledger_file.root)
            repo.set_environment(_NEVER_WAIT)
            if not (commit := find(repo)):
                continue
            change = read_change(repo, Range(commit, commit, WORKTREE, ""))
            edits = edits_for(change, change.base)
        except GateError:
            continue
        yield Control(f"{commit[:7]}, {name}", edits, is_new)
        is_new = not _lists(repo, commit, entry)


def first_listing(repo: Repo, entry: Entry) -> Commit | None:
    """The commit that added an entry, as far back as the clone goes. None if it is not committed."""
    first = None
    for commit in reversed(first_parents(repo, None, None, [f":(literal){entry.ledger}"])):
        if not _lists(repo, commit.id, entry):
            break
        first = commit
    return first


def began_on(repo: Repo, entry: Entry) -> datetime.date | None:
    """The day on which a loan began, if its entry or the history tells. Earlier runs cannot show that it is fixed."""
    if entry.opened or not repo.ask("rev-parse", "--verify", "--quiet", "HEAD"):
        return entry.opened
    commit = first_listing(repo, entry)
    return commit.date if commit and commit.parent else None  # A shallow clone's oldest commit may be far too new.


def _merge_base(repo: Repo, ledger_file: LedgerFile) -> str | None:
    """None on a trunk. There the commit before is no control, or a regression would be red for one push only."""
    if forge := current_forge(os.environ):
        # It comes first, since it also gives git the job's credentials.
        ranges, facts = forge.ranges(repo, LedgerReader(), None), forge.facts()
        trunks = (facts.trunk or "", *ledger_file.ledger.policy.trunks)
        return None if any(fnmatchcase(facts.branch or "", each) for each in trunks) else ranges[0].base
    refs, branch = Refs(repo), repo.ask("symbolic-ref", "--quiet", "--short", "HEAD")
    fetcher, head = Fetcher(refs, ""), refs.revision("HEAD")
    targets = Targets(fetcher, fetcher.branches("") if repo.shallow else refs.branches(refs.remote), LedgerReader())
    if not head or (branch and targets.is_trunk(branch)):
        return None
    if repo.shallow:
        base = fetcher.merge_base(targets.nearest([head.commit]), [head.commit])
    else:
        base = local_range(repo, LedgerReader(), base=None, head=None, staged=False).base
    return None if base == head.commit and not branch else base


def _beginning(repo: Repo, entry: Entry) -> str | None:
    head = repo.run("rev-parse", "--verify", "HEAD").strip()
    fetcher = Fetcher(Refs(repo), "")
    if forge := current_forge(os.environ):
        with suppress(GateError):  # This is for the job's credentials.
            forge.ranges(repo, LedgerReader(), None)
    while any(_lists(repo, oldest, entry) for oldest in fetcher.cut_off([head])):
        fetcher.deepen(Tip("HEAD", head), [])
    first = first_listing(repo, entry)
    return first.id if first else head


def _lists(repo: Repo, commit: str, entry: Entry) -> bool:
    try:
        ledger = read_ledger(tree_at(repo, commit).read(entry.ledger) or b"", entry.ledger)
    except GateError:
        return False
    return any(each.test == entry.test for each in ledger.entries)


def _is_installed(root: Path, path: str) -> bool:
    """Whether site-packages holds this very module, as it does under tox: `shop/tax.py` for `src/shop/tax.py`."""
    parts = path.split("/")
    copies = (Path(folder, *parts[start:]) for folder in python_for(root, root).sites for start in range(len(parts)))
    source = (root / path).read_bytes() if (root / path).is_file() else b""
    return bool(source) and any(copy.is_file() and copy.read_bytes() == source for copy in copies)

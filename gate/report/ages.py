"""When each entry was written and how often it was extended, from the ledgers' own history."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from gate.ledger.model import NAME, Entry, Ledger
from gate.ledger.revisions import LedgerReader
from gate.rules.context.record_pairs import pair
from gate.vcs.log import Commit, first_parents
from gate.vcs.repo import Repo
from gate.vcs.tree import Tree, tree_at


@dataclass
class Age:
    """An entry's history. `born` is the commit that added it, if it has been committed."""

    born: Commit | None = None
    extensions: int = 0


def ages_of(repo: Repo, reader: LedgerReader, entries: Sequence[Entry]) -> list[Age]:
    """Follows each entry back, through renames and moves, to the version of the ledgers that lacks it."""
    ages = [Age() for _ in entries]
    commits = first_parents(repo, None, None, [f":(literal){path}" for path in reader.named] or [f":(glob)**/{NAME}"])
    if not commits:
        return ages
    files = tree_at(repo, commits[-1].id).files
    versions = {path: files[path] for path in reader.among(files)}
    followed, newer = dict(enumerate(ages)), entries
    for commit in reversed(commits):
        ledgers = [reader.read(Tree(repo, versions), path) for path in versions]
        if all(isinstance(ledger, Ledger) for ledger in ledgers):  # A version that does not parse ended no loan.
            older = [entry for ledger in ledgers if isinstance(ledger, Ledger) for entry in ledger.entries]
            pairs = {now: was for now, was in pair(newer, older).items() if now in followed}
            for now, was in pairs.items():
                before, after = older[was].expires, newer[now].expires
                followed[now].extensions += bool(before and after and after > before)
                followed[now].born = commit
            followed, newer = {was: followed[now] for now, was in pairs.items()}, older
        if not followed:
            break
        edits = {path: commit.versions(path)[0] for path in reader.among(commit.rows)}
        versions = {path: version for path, version in (versions | edits).items() if version}
    return ages

"""The freezes in the source that no ledger knows of."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gate.ledger.model import Record
from gate.rules.context.awake import Listing
from gate.rules.context.new_marks import Marking
from gate.source.suite import Suite
from gate.vcs.change import WORKTREE, Range, read_change
from gate.vcs.repo import Repo


class Freeze(NamedTuple):
    test: str
    path: str
    line: int
    mark: str


def unlisted_freezes(repo: Repo, records: Sequence[Record]) -> Iterator[Freeze]:
    """The unlisted freezes in the working tree, with ids relative to its top."""
    tree = read_change(repo, Range(None, None, WORKTREE, "")).head
    suite, listed = Suite(tree), Listing(records)
    # Only the source can tell which test another runner's id, or a parameter's, stands for.
    named = [suite.locate(record.test, record.folder) for record in records if record.test]
    known = {(found.path, test.names, mark) for found in named for test in found.tests for mark in found.marks}
    paths = sorted(filter(suite.may_hold_tests, tree.files))
    tree.prefetch(paths)
    for path in paths:
        for test in suite.markable(path):
            found = {Marking(path, test, mark, False).test: mark for mark in reversed(test.freezes)}
            for name, mark in found.items():
                if not listed.covering(name) and (path, test.names, mark) not in known:
                    yield Freeze(name, path, mark.line, mark.text)

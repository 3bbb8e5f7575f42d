"""Old marks: the skips, xfails and retries in the source that no ledger knows of."""

from __future__ import annotations

import datetime
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from gate.languages.marks import says_flaky
from gate.languages.model import Mark
from gate.ledger.model import Listing, Record
from gate.report.owners import Owners
from gate.rules.unlisted_freeze import Marking
from gate.selection.suite import Suite
from gate.vcs.change import WORKTREE, Range, read_change
from gate.vcs.log import Blame, Written
from gate.vcs.repo import Repo

_LONGEST = 200
_COMMENT = r"(?:^|\s)(?:#|//)\s+(?!noqa|type:|pragma|eslint)(.+)"


class MarkedTest(NamedTuple):
    test: str
    path: str
    line: int
    mark: str
    kind: str
    """skip, xfail or retry."""
    reason: str
    conditions: tuple[str, ...]
    """Those of the test's marks that hold only at times, spelt as in `Mark.key`."""
    is_held_back: bool = False
    """A mark keeps it from running and does not say that it is flaky. Running it may do harm."""


class OldMark(NamedTuple):
    marked: MarkedTest
    written: Written
    days: int | None
    """Since it was written. In a shallow clone that may be only the least."""
    owner: str


def marked_without_entry(repo: Repo, records: Sequence[Record]) -> Iterator[MarkedTest]:
    """The marked tests in the working tree that no record covers, with ids relative to its top."""
    tree = read_change(repo, Range(None, None, WORKTREE, "")).head
    suite, listed = Suite(tree), Listing(records)
    # Only the source can tell which test another runner's id, or a parameter's, stands for.
    named = [suite.locate(record.test, record.folder) for record in records if record.test]
    known = {(found.path, test.names, mark) for found in named for test in found.tests for mark in found.marks}
    paths = sorted(filter(suite.may_hold_tests, tree.files))
    tree.prefetch(paths)
    for path in paths:
        lines: list[bytes] = []
        for test in suite.markable(path):
            found = {Marking(path, test, mark, False).test: mark for mark in reversed(test.silencing_marks)}
            for name, mark in found.items():
                if not listed.covering(name) and (path, test.names, mark) not in known:
                    lines = lines or (tree.read(path) or b"").splitlines()
                    own = [each for each in test.silencing_marks if each.param in (None, mark.param)]
                    conditions = tuple(each.key for each in own if each.effect == "sometimes")
                    kind = mark.key.partition(" ")[0]
                    stopping = (each for each in test.silencing_marks if each.stops and not each.flaky)
                    held = any(not says_flaky(reason_of(each, lines)) for each in stopping)
                    yield MarkedTest(name, path, mark.line, mark.text, kind, reason_of(mark, lines), conditions, held)


def oldest_first(repo: Repo, marked_tests: Iterable[MarkedTest], today: datetime.date) -> list[OldMark]:
    """Each marked test with its age and its owner: by CODEOWNERS, or else whoever wrote the mark."""
    blame, owners, marks = Blame(repo), Owners(repo.root), []
    for path, group in itertools.groupby(marked_tests, lambda marked: marked.path):
        own = list(group)
        lines, owner = blame.of(path, (marked.line for marked in own)), owners.of(path, ())
        for marked in own:
            written = lines[marked.line]
            days = max((today - written.date).days, 0) if written.date else None
            marks.append(OldMark(marked, written, days, owner or written.author))
    return sorted(marks, key=lambda mark: (mark.written.date or datetime.date.max, not mark.written.or_earlier))


def reason_of(mark: Mark, lines: Sequence[bytes]) -> str:
    """The mark's own reason, or else a comment beside it or just above it. `lines` are those of its file."""
    above, own = (each.decode("utf-8-sig", "replace") for each in [b"", b"", *lines[: mark.line]][-2:])
    comment = re.search(_COMMENT, own) or re.match(_COMMENT, above.strip())
    reason = " ".join((mark.reason or (comment[1] if comment else "")).split())
    return reason if len(reason) <= _LONGEST else reason[: _LONGEST - 1] + "…"

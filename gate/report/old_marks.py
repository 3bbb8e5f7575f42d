"""Old marks: the skips, xfails and retries in the source that no ledger knows of."""

from __future__ import annotations

import ast
import datetime
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from gate.languages.catalog import PYTHON
from gate.languages.marks import says_flaky
from gate.languages.model import Mark
from gate.languages.python.syntax import parse
from gate.ledger.model import Listing, Record
from gate.report.owners import Owners
from gate.rules.unlisted_freeze import Marking
from gate.selection.suite import Suite
from gate.vcs.change import WORKTREE, Range, read_change
from gate.vcs.log import Blame, Written
from gate.vcs.repo import Repo

_LONGEST = 200
_COMMENT = r"(?:^|\s)(?:#|//)\s+(?!noqa|type:|pragma|eslint)(.+)"
_TEXT = r"""(["'`])((?:\\.|(?!\1).)*)\1"""
# Elsewhere a mark's first text is a title, as in `it.skip("adds up")`, or the name of a variable.
_TAKES_A_REASON = r"(?:\.Skipf?\(|@(?:Disabled|Ignore)\(|ignore\s*=|[rR]eason\s*=)\s*"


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
        reasons = None
        for test in suite.markable(path):
            found = {Marking(path, test, mark, False).test: mark for mark in reversed(test.silencing_marks)}
            for name, mark in found.items():
                if not listed.covering(name) and (path, test.names, mark) not in known:
                    reasons = reasons or Reasons(path, tree.read(path) or b"")
                    own = [each for each in test.silencing_marks if each.param in (None, mark.param)]
                    conditions = tuple(each.key for each in own if each.effect == "sometimes")
                    kind = mark.key.partition(" ")[0]
                    held = any(_holds_back(each, reasons) for each in test.silencing_marks)
                    yield MarkedTest(name, path, mark.line, mark.text, kind, reasons.at(mark.line), conditions, held)


def _holds_back(mark: Mark, reasons: Reasons) -> bool:
    stops_the_test = mark.key.startswith("skip") or mark.text.endswith("()") or reasons.forbids_running(mark.line)
    return stops_the_test and not mark.flaky and not says_flaky(reasons.at(mark.line))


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


class Reasons:
    """The reasons in one file: a mark's own argument, or else a comment beside it or just above it."""

    def __init__(self, path: str, content: bytes) -> None:
        self._is_python, self._content = PYTHON.owns(path), content
        self._lines = [line.decode("utf-8-sig", "replace") for line in content.splitlines()]

    def at(self, line: int) -> str:
        above, own = (["", "", *self._lines[:line]])[-2:]
        if self._is_python:
            given = self._in_python(line)
        else:
            found = re.search(_TAKES_A_REASON + _TEXT, own)
            given = found[2] if found else ""
        comment = re.search(_COMMENT, own) or re.match(_COMMENT, above.strip())
        reason = " ".join((given or (comment[1] if comment else "")).split())
        return reason if len(reason) <= _LONGEST else reason[: _LONGEST - 1] + "…"

    def forbids_running(self, line: int) -> bool:
        """Whether the mark is pytest's `xfail(run=False)`."""
        calls = self._calls if self._is_python else []
        return any(keyword.arg == "run" for call in calls if call.lineno == line for keyword in call.keywords)

    @cached_property
    def _tree(self) -> ast.Module:
        return parse(self._content)[0]

    @cached_property
    def _calls(self) -> list[ast.Call]:
        return [node for node in ast.walk(self._tree) if isinstance(node, ast.Call)]

    def _in_python(self, line: int) -> str:
        for call in (call for call in self._calls if call.lineno == line):
            name = getattr(call.func, "attr", None) or getattr(call.func, "id", "")
            given = [keyword.value for keyword in call.keywords if keyword.arg in ("reason", "msg")]
            # The first argument of these is a condition, even if it is a text.
            is_conditional = name.lower() in ("skipif", "skipunless") or ast.unparse(call.func).endswith("mark.xfail")
            if re.search("skip|xfail", name, re.IGNORECASE):
                given += call.args[1:] if is_conditional else call.args
            if text := next(filter(None, map(self._text, given)), ""):
                return text
        return ""

    def _text(self, node: ast.expr) -> str:
        match node:
            case ast.Constant(str(text)):
                return text
            case ast.JoinedStr(parts):
                return "".join(self._text(part) or "…" for part in parts)
            case ast.Name(name):
                for statement in self._tree.body:
                    match statement:
                        case ast.Assign([ast.Name(target)], ast.Constant(str(text))) if target == name:
                            return text
        return ""

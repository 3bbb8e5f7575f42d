"""Marks the collected tests that a ledger lists, and labels their reports and those of their substitutes."""

from __future__ import annotations

import os
import re
import sys
import traceback
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from gate.errors import GateError
from gate.ledger import disk
from gate.ledger.model import Entry, Policy, folder_of, protecting, relative_id, utc_today
from gate.muting.pytest_plugin.choice import Choice
from gate.muting.pytest_plugin.outcome import Listener
from gate.muting.terms import in_force, mutes_nothing
from gate.secrets import MARK
from gate.testid import (
    covers,
    enclosing,
    escaped_id,
    file_of,
    is_pytests,
    is_source_path,
    names_of,
    overlaps,
    parse_id,
    with_head,
)
from gate.text import MUTED, some, time_left

_LABELS = pytest.StashKey[dict[str, Any]]()
_MUTED = pytest.StashKey[bool]()
_OWN = pytest.StashKey[list[BaseException]]()
Collected = tuple[pytest.Collector, Sequence[pytest.Item | pytest.Collector]]
"""A file or a class, and what is directly in it before any selection."""


class _Loan(NamedTuple):
    entry: Entry
    policy: Policy
    ledger: Path
    root: Path


class Muting:
    """Opens the ledger nearest to each test file, and applies its entries. `notices` are warnings for the summary."""

    def __init__(self, config: pytest.Config, named: Path | None, listener: Listener) -> None:
        self._config = config
        self._named = named  # By `gate run --ledger`, in place of the nearest.
        self._choice = Choice(config)
        self._today = utc_today()
        self.notices: dict[str, None] = {}
        self._ledgers: dict[Path, Path | None] = {}
        self._listener = listener
        self._watching: Listener | _Labelling | None = listener
        self._opened: set[Path] = set()
        self._quarantined: list[tuple[pytest.Item, _Loan]] = []
        # By file, and then by the id as the ledger's model has it.
        self._listed: dict[Path, dict[str, _Loan]] = defaultdict(dict)
        self._standing_in: dict[Path, dict[str, list[Entry]]] = defaultdict(lambda: defaultdict(list))

    def apply(self, files: Mapping[Path, Sequence[pytest.Item]]) -> None:
        ledgers = {path: self._open_nearest(path.parent) for path in files}
        for path, items in files.items():
            listed = {test: loan for test, loan in self._listed.get(path, {}).items() if loan.ledger == ledgers[path]}
            standing_in = self._standing_in.get(path, {})
            for file in {file_of(test) for test in (*listed, *standing_in)}:
                named = tuple(test for test in (*listed, *standing_in) if test.startswith(file))
                masked = [test for test in named if MARK in test]
                for item in items:
                    test = escaped_id(f"{file}::{names_of(item)}")
                    if (aliases := [each for each in masked if covers(each, test)]) or test.startswith(named):
                        self._mark(item, test, aliases, listed, standing_in)
        if not self._config.pluginmanager.is_registered(self):
            self._config.pluginmanager.register(self, "quarantine-muting")

    def _mark(
        self,
        item: pytest.Item,
        test: str,
        aliases: Sequence[str],
        listed: Mapping[str, _Loan],
        standing_in: Mapping[str, list[Entry]],
    ) -> None:
        ids = list(dict.fromkeys((*aliases, *enclosing(test))))
        loan = next((listed[each] for each in ids if each in listed), None)
        if loan and not protecting(loan.policy, loan.entry.folder, test):
            entry = loan.entry
            self._quarantined.append((item, loan))
            left = time_left(entry.days_left(self._today))
            reason = f"{MUTED}: {entry.attribution}, {left}"
            item.stash.setdefault(_LABELS, {})["quarantine_loan"] = [entry.spelled, left]
            if entry.action == "skip":
                item.add_marker(pytest.mark.skip(reason=reason))
            elif entry.action == "mute":
                item.add_marker(pytest.mark.xfail(reason=reason, strict=False), append=False)
                item.stash[_MUTED] = True
                item.stash[_LABELS]["quarantine_muted"] = [str(loan.ledger), entry.spelled, test]
                _watch_finalizers(item)
        if owed := [entry for each in ids for entry in standing_in.get(each, ())]:
            labels = [[relative_id(test, entry.folder), entry.spelled] for entry in owed]
            item.stash.setdefault(_LABELS, {})["quarantine_stands_in"] = labels

    def note_needs(self, by_file: Mapping[Path, Sequence[Collected]]) -> None:
        """Label each listed test with its substitutes, and with whether this run owes it each of them."""

        @cache
        def is_owed(root: Path, test: str) -> bool:
            path = root / file_of(test)
            if not os.path.isfile(path):
                return not _is_another_runners(root, test)
            if _why_unmatched(test, by_file.get(path, ())):
                return True
            return (is_pytests(test) or path in by_file) and not self._choice.leaves_out(path, test)

        for item, (entry, _, _, root) in self._quarantined:
            needs = [[relative_id(test, entry.folder), is_owed(root, test)] for test in entry.substitute]
            item.stash[_LABELS]["quarantine_needs"] = needs

    def note_unmatched(self, by_file: Mapping[Path, Sequence[Collected]]) -> None:
        for path, listed in self._listed.items():
            for test, loan in listed.items():
                if why := _why_unmatched(test, by_file.get(path, ())):
                    self.notices[mutes_nothing(loan.entry, why)] = None

    def substitutes_in(self, collector: pytest.Collector) -> list[list[str]]:
        """The substitutes that were skipped with a class, file or folder, unless the user may have left them out."""
        self._open_nearest(collector.path if collector.path.is_dir() else collector.path.parent)
        inside = f"::{names_of(collector)}" if isinstance(collector, pytest.Class) else ""
        return [
            [relative_id(test, entry.folder), entry.spelled]
            for path, tests in self._standing_in.items()
            if collector.path in (path, *path.parents)
            for test, entries in tests.items()
            if overlaps(file_of(test) + inside, test)
            and not self._choice.leaves_out(path, test, was_skipped_whole=True)
            for entry in entries
        ]

    def _open_nearest(self, folder: Path) -> Path | None:
        if folder not in self._ledgers:
            self._ledgers[folder] = file = self._named or disk.nearest(folder)
            if file and file not in self._opened:
                self._opened.add(file)
                try:
                    self._index(disk.load(file))
                except (GateError, OSError) as error:
                    self.notices[f"nothing is muted: {error}"] = None
        return self._ledgers[folder]

    def _index(self, ledger_file: disk.LedgerFile) -> None:
        ledger = ledger_file.ledger
        respelled = tuple(
            replace(
                entry,
                test=escaped_id(_by_path(ledger_file, entry.test)),
                substitute=tuple(escaped_id(_by_path(ledger_file, test)) for test in entry.substitute),
            )
            for entry in ledger.entries
        )
        ledger_file = ledger_file._replace(ledger=replace(ledger, entries=respelled))
        entries, warnings = in_force(ledger_file, self._today, sys.platform, alone=bool(self._named))
        self.notices.update(dict.fromkeys(warnings))
        for entry in entries:
            loan = _Loan(entry, ledger.policy, ledger_file.file, ledger_file.root)
            self._listed[ledger_file.root / file_of(entry.test)][entry.test] = loan
            for test in entry.substitute:
                self._standing_in[ledger_file.root / file_of(test)][test].append(entry)

    @pytest.hookimpl(tryfirst=True)  # Being registered last, it comes before any plugin that takes a test over.
    def pytest_runtest_protocol(self, item: pytest.Item) -> None:
        # Seeing the three reports of every other test would be most of what the plugin costs.
        # A process that runs no test, such as xdist's controller, never comes here, and keeps its listener.
        if self._watching:
            self._config.pluginmanager.unregister(self._watching)
        self._watching = _Labelling(item, self._listener) if _LABELS in item.stash else None
        if self._watching:
            self._config.pluginmanager.register(self._watching, "quarantine-labels")


def _by_path(ledger_file: disk.LedgerFile, test: str) -> str:
    """A ledger may spell a pytest test as its JUnit report does, `tests.test_a::test_b`."""
    parsed = parse_id(test)
    parts = parsed.head.split(".") if parsed.file is None and "/" not in parsed.head else []
    for length in range(len(parts), 0, -1):
        path = f"{folder_of(ledger_file.ledger.path)}{'/'.join(parts[:length])}.py"
        if os.path.isfile(ledger_file.root / path):
            return with_head(test, "::".join((path, *parts[length:])))
    return test


def _is_another_runners(root: Path, test: str) -> bool:
    """Whether an id that is no file's names a class or package that exists, as `shop.OrdersTest::sums` may."""
    last = re.split(r"[./]", file_of(test).partition("$")[0])[-1]
    others = (Path(file) for file in disk.files_below(root) if is_source_path(file) and not is_pytests(file))
    return not parse_id(test).file and any(last in (file.stem, file.parent.name) for file in others)


class _Labelling:
    """Copies one test's labels onto its reports, and unmutes an error that is a shared fixture's."""

    def __init__(self, item: pytest.Item, listener: Listener) -> None:
        self._item, self._listener = item, listener

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """pytest-forked makes the report of a crash by itself, past the hook below."""
        if report.nodeid == self._item.nodeid:
            report.__dict__.update(self._item.stash[_LABELS])
        self._listener.note(report)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        raised = call.excinfo  # For a unittest class, pytest is about to put another error in its place.
        outcome = yield
        if _LABELS in item.stash:
            report, labels = outcome.get_result(), item.stash[_LABELS]
            report.__dict__.update(labels)
            muted = _MUTED in item.stash and hasattr(report, "wasxfail")
            if muted and raised and _is_shared(item, call.when, raised.value):
                report.outcome = "failed"
                del report.wasxfail
                if raised is not call.excinfo:
                    report.longrepr = item.repr_failure(raised)


def _watch_finalizers(item: pytest.Item) -> None:
    """Note what the test's own finalizers raise. Those of its function-scoped fixtures are among them."""
    errors = item.stash.setdefault(_OWN, [])
    add = item.addfinalizer

    def add_watched(fin: Callable[[], object]) -> None:
        def watched() -> None:
            try:
                fin()
            except BaseException as error:
                errors.append(error)
                raise

        add(watched)

    item.addfinalizer = add_watched  # type: ignore[method-assign]


def _is_shared(item: pytest.Item, when: str | None, error: BaseException) -> bool:
    """Whether an error is that of a fixture which the muted test shares with others.

    Such a fixture is torn down beside whichever test comes last, and an xfail mark on that test would hide its error.
    """
    if when == "teardown":
        if any(error is own for own in item.stash.get(_OWN, ())):
            return False
        grouped = getattr(error, "exceptions", ())
        return not grouped or any(_is_shared(item, when, each) for each in grouped)
    # A parametrized fixture is torn down while the first test that needs its next value is set up.
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__) if frame.f_code.co_name == "finish")
    return when == "setup" and any(type(frame.f_locals.get("self")).__name__ == "FixtureDef" for frame in frames)


def _why_unmatched(test: str, collected: Iterable[Collected]) -> str | None:
    """Why an id names none of the tests collected from its file. A class that pytest did not open may hold anything."""
    file = file_of(test)
    children: dict[str, list[str]] = defaultdict(list)
    for collector, nodes in collected:
        parent = file if isinstance(collector, pytest.File) else f"{file}::{names_of(collector)}"
        if test.startswith(f"{parent}::"):
            children[parent] += [node.name for node in nodes]
    for parent, names in children.items():
        if not any(overlaps(escaped_id(f"{parent}::{name}"), test) for name in names):
            function = test.removeprefix(f"{parent}::").partition("[")[0]
            alike = [name for name in names if name.partition("[")[0] == function]
            return "pytest collected no such test" + (f", only {some(alike)}" if alike else "")
    return None

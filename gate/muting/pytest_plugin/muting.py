"""Applies the ledger to the collected tests: marks those that it lists, and works out which substitutes they are owed.

What the end of the run needs to know goes on a test's reports, as the dict `quarantine`:

    loan        the test of its entry, and the time that is left
    needs       each of that entry's substitutes, and whether this run has to run it
    muted       what a recheck needs to find the entry and the test
    stands_in   for each entry whose substitute it is: its own id, and that entry's test
"""

from __future__ import annotations

import os
import re
import sys
import traceback
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from gate.errors import GateError
from gate.ledger import disk
from gate.ledger.model import Entry, folder_of, protecting, relative_id, utc_today
from gate.muting.terms import in_force, is_shard, mutes_nothing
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
from gate.text import MUTED, time_left

_LABELS = pytest.StashKey[dict[str, Any]]()
_OWN = pytest.StashKey[list[BaseException]]()
Note = Callable[[pytest.TestReport], None]
# pytest-shard, pytest-split, pytest-test-groups, pytest-testmon and pytest-picked.
_PICKS_SOME = re.compile(r"--([\w-]*shard|splits|test-group|testmon|picked)")
Collected = tuple[pytest.Collector, Sequence[pytest.Item | pytest.Collector]]
"""A file or a class, and what is directly in it before any selection."""


class _Loan(NamedTuple):
    entry: Entry
    ledger: disk.LedgerFile


class Muting:
    """Opens the ledger nearest to each test file, and applies its entries. `notices` are warnings for the summary.

    `note`, if there is one, is given the reports of the labelled tests.
    """

    def __init__(self, config: pytest.Config, named: Path | None, note: Note | None) -> None:
        self._config = config
        self._named = named  # By `gate run --ledger`, in place of the nearest.
        self._choice = Choice(config)
        self._today = utc_today()
        self.notices: dict[str, None] = {}
        self._nearest, self._open = cache(disk.nearest), cache(self._index)
        self.labels: dict[tuple[str, str], dict[str, Any]] = {}  # By id and file: ids outside the rootdir may clash.
        self._labelling, self._is_labelling = _Labelling(note or self.label), False
        # By file, and then by the id as the ledger's model has it.
        self._listed: dict[Path, dict[str, _Loan]] = defaultdict(dict)
        self._standing_in: dict[Path, dict[str, list[Entry]]] = defaultdict(lambda: defaultdict(list))

    def apply(self, files: Mapping[Path, Sequence[pytest.Item]], collected: Mapping[Path, Sequence[Collected]]) -> None:
        @cache
        def is_owed(root: Path, test: str) -> bool:
            path = root / file_of(test)
            if not os.path.isfile(path):
                return not _is_another_runners(root, test)
            if _why_unmatched(test, collected.get(path, ())):
                return True
            return (is_pytests(test) or path in collected) and not self._choice.leaves_out(path, test)

        ledgers = {path: self._open_nearest(path.parent) for path in files}
        for path, items in files.items():
            listed, standing_in = self._listed.get(path, {}), self._standing_in.get(path, {})
            for item, test, ids in _named(items, [*listed, *standing_in]):
                loans = (listed[each] for each in ids if each in listed and listed[each].ledger.file == ledgers[path])
                if (loan := next(loans, None)) and not protecting(loan.ledger.ledger.policy, loan.entry.folder, test):
                    self._mark(item, test, loan, is_owed)
                if entries := [entry for each in ids for entry in standing_in.get(each, ())]:
                    stands_in = [[relative_id(test, entry.folder), entry.spelled] for entry in entries]
                    item.stash.setdefault(_LABELS, {})["stands_in"] = stands_in
                if _LABELS in item.stash:
                    self.labels[item.nodeid, item.location[0]] = item.stash[_LABELS]
        for path, listed in self._listed.items():
            for test, loan in listed.items():
                if why := _why_unmatched(test, collected.get(path, ())):
                    self.notices[mutes_nothing(loan.entry, why)] = None

    def _mark(self, item: pytest.Item, test: str, loan: _Loan, is_owed: Callable[[Path, str], bool]) -> None:
        (entry, ledger), labels = loan, item.stash.setdefault(_LABELS, {})
        left = time_left(entry.days_left(self._today))
        labels["loan"] = [entry.spelled, left]
        labels["needs"] = [[relative_id(each, entry.folder), is_owed(ledger.root, each)] for each in entry.substitute]
        reason = f"{MUTED}: {entry.attribution}, {left}"
        if entry.action == "skip":
            item.add_marker(pytest.mark.skip(reason=reason))
        elif entry.action == "mute":
            item.add_marker(pytest.mark.xfail(reason=reason, strict=False), append=False)
            labels["muted"] = [str(ledger.file), entry.spelled, test]
            _watch_finalizers(item)

    def substitutes_in(self, collector: pytest.Collector) -> list[tuple[str, str]]:
        """The substitutes that were skipped with a class, file or folder, unless the user may have left them out."""
        self._open_nearest(collector.path if collector.path.is_dir() else collector.path.parent)
        inside = f"::{names_of(collector)}" if isinstance(collector, pytest.Class) else ""
        return [
            (relative_id(test, entry.folder), entry.spelled)
            for path, tests in self._standing_in.items()
            if collector.path in (path, *path.parents)
            for test, entries in tests.items()
            if overlaps(file_of(test) + inside, test)
            and not self._choice.leaves_out(path, test, was_skipped_whole=True)
            for entry in entries
        ]

    def _open_nearest(self, folder: Path) -> Path | None:
        if file := self._named or self._nearest(folder):
            self._open(file)
        return file

    def _index(self, file: Path) -> None:
        try:
            ledger_file = disk.load(file)
        except (GateError, OSError) as error:
            self.notices[f"nothing is muted: {error}"] = None
            return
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
            self._listed[ledger_file.root / file_of(entry.test)][entry.test] = _Loan(entry, ledger_file)
            for test in entry.substitute:
                self._standing_in[ledger_file.root / file_of(test)][test].append(entry)

    def label(self, report: pytest.TestReport) -> None:
        """For a report that was made past `_Labelling`, as pytest-forked makes that of a crash."""
        if labels := self.labels.get((report.nodeid, report.location[0])):
            report.__dict__["quarantine"] = labels

    @pytest.hookimpl(tryfirst=True)  # Being registered last, it comes before any plugin that takes a test over.
    def pytest_runtest_protocol(self, item: pytest.Item) -> None:
        if (_LABELS in item.stash) != self._is_labelling:
            self._is_labelling = not self._is_labelling
            if self._is_labelling:
                self._config.pluginmanager.register(self._labelling, "quarantine-labels")
            else:
                self._config.pluginmanager.unregister(self._labelling)


def _named(items: Sequence[pytest.Item], named: Sequence[str]) -> Iterator[tuple[pytest.Item, str, list[str]]]:
    """The tests of one file that some ids may name, each with its own id and those that cover it, narrowest first."""
    starts, masked = tuple(named), [test for test in named if MARK in test]
    for file in set(map(file_of, named)):
        for item in items:
            test = escaped_id(f"{file}::{names_of(item)}")
            if (aliases := [each for each in masked if covers(each, test)]) or test.startswith(starts):
                yield item, test, list(dict.fromkeys((*aliases, *enclosing(test))))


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


class Choice:
    """Which tests the user chose for this run. A substitute that they left out is not missed, but any other is.

    Only the command line counts. What `addopts`, `testpaths` or a hook leaves out is left out of every run.
    """

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._words = [str(word) for word in config.invocation_params.args]
        option = config.option
        everywhere = [*self._words, *config.getini("addopts"), *os.environ.get("PYTEST_ADDOPTS", "").split()]
        self._is_some = (
            is_shard(os.environ)
            or any(map(_PICKS_SOME.match, everywhere))
            or any(getattr(option, name, False) for name in ("lf", "stepwise"))
            or any(map(self._is_typed, (option.keyword, *(option.ignore_glob or ()))))
        )
        self._names_tests = any(map(self._is_typed, option.file_or_dir))

    def _is_typed(self, value: str) -> bool:
        return bool(value) and any(word.endswith(value) or word.startswith("@") for word in self._words)

    @property
    def is_partial(self) -> bool:
        """Whether the command line may have left out any test at all."""
        option = self._config.option
        values = (option.markexpr, *(option.deselect or ()), *(option.ignore or ()))
        is_below = self._config.invocation_params.dir != self._config.rootpath
        return self._is_some or self._names_tests or is_below or any(map(self._is_typed, values))

    def leaves_out(self, path: Path, test: str, *, was_skipped_whole: bool = False) -> bool:
        """Whether it may have left out this test of this file. In a file that was skipped whole, no marks are seen."""
        config, started_in = self._config, self._config.invocation_params.dir
        marks = config.option.markexpr
        if self._is_some or (self._is_typed(marks) and not (was_skipped_whole and marks.startswith("not "))):
            return True
        node = with_head(test, disk.relative(path, config.rootpath))
        if node.startswith(tuple(filter(self._is_typed, config.option.deselect or ()))):
            return True

        def reaches(given: str) -> bool:
            return Path(os.path.abspath(started_in / file_of(given))) in (path, *path.parents)

        if any(map(reaches, filter(self._is_typed, config.option.ignore or ()))):
            return True
        # With no path, pytest takes the folder that it started in. Under --pyargs, the arguments are no paths.
        is_by_path = config.args == [str(started_in)] or self._names_tests
        if not is_by_path or (was_skipped_whole and config.option.pyargs):
            return False
        return not any(reaches(given) and overlaps(with_head(given, file_of(test)), test) for given in config.args)


class _Labelling:
    """While a labelled test runs, copies its labels onto its reports, and unmutes an error of a shared fixture."""

    def __init__(self, note: Note) -> None:
        self._note = note

    @pytest.hookimpl(tryfirst=True)  # It has to come before xdist sends the report away.
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._note(report)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        raised = call.excinfo  # For a unittest class, pytest is about to put another error in its place.
        outcome = yield
        if _LABELS in item.stash:
            report, labels = outcome.get_result(), item.stash[_LABELS]
            report.quarantine = labels
            muted = "muted" in labels and hasattr(report, "wasxfail")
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
            return "pytest collected no such test"
    return None

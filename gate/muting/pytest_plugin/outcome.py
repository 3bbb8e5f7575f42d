"""How a pytest run ends under the ledger: its summary, its exit code, and notes in its JUnit report.

Every pytest run loads this file, so the rest of the gate is imported only once a ledger has been found.
"""

from __future__ import annotations

import os
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from itertools import chain, groupby
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from gate.muting.pytest_plugin.muting import Collected, Muting
    from gate.muting.pytest_plugin.rechecking import Muted
    from gate.muting.terms import Recheck

_GREEN = (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
_FINISHED = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED)
_REGRESSED = pytest.StashKey[str]()
RECHECKS = pytest.StashKey["list[Recheck]"]()
REMARKS = pytest.StashKey[list[str]]()
# A test has several reports, and the word that comes last here is its outcome.
_WORDS = ("unfinished", "passed", "skipped", "failed", "failed (not muted)")


class Listener:
    """Passes each report on. It is a plugin of its own, so that `Muting` can take it off for unlabelled tests."""

    def __init__(self, note: Callable[[pytest.TestReport], None]) -> None:
        self.note = note

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.note(report)


class RunSummary:
    """Has the listed tests muted, prints the `quarantine` section, and fails a run that lacks a substitute.

    The summary is made from the tests' reports alone, since xdist's controller collects no tests.
    """

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._muting: Muting | None = None
        self._has_ledger: dict[Path, bool] = {}
        self._notices: dict[str, None] | None = None  # None where there is no ledger
        self._quarantined: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
        self._loans: dict[str, tuple[str, str]] = {}
        self._unverified: dict[tuple[str, str, str], None] = {}  # The substitute, what became of it, and its test.
        self._skipped: list[pytest.Collector] = []
        self._collected: dict[Path, list[Collected]] = defaultdict(list)
        self._needed: dict[tuple[str, str], bool] = {}  # By substitute and test: whether this run had to run it.
        self._stood_in: dict[str, set[str]] = defaultdict(set)
        self._environ = dict(os.environ)  # A test may leave it changed.
        self._muted: dict[Muted, float] = {}
        self._rechecks: list[Recheck] = []
        self._listener = Listener(self._note)
        config.pluginmanager.register(self._listener, "quarantine-reports")

    def _muting_at(self, path: Path) -> Muting | None:
        named = self._environ.get("GATE_RUN_LEDGER")
        if self._muting is None and (named or self._is_below_a_ledger(path if path.is_dir() else path.parent)):
            from gate.muting.pytest_plugin.muting import Muting

            self._muting = Muting(self._config, Path(named) if named else None, self._listener)
            self._notices = self._muting.notices
        return self._muting

    def _is_below_a_ledger(self, folder: Path) -> bool:
        if folder not in self._has_ledger:
            is_top = folder == folder.parent or (folder / ".git").exists()
            here = (folder / "quarantine.toml").is_file()
            self._has_ledger[folder] = here or (not is_top and self._is_below_a_ledger(folder.parent))
        return self._has_ledger[folder]

    @pytest.hookimpl(hookwrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if report.skipped:
            self._skipped.append(collector)
        elif report.passed and isinstance(collector, (pytest.File, pytest.Class)):
            self._collected[collector.path].append((collector, report.result))

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        files: dict[Path, list[pytest.Item]] = defaultdict(list)
        for path, neighbours in groupby(items, attrgetter("path")):  # Hashing each item's path would show.
            files[path] += neighbours
        for path in files:
            if muting := self._muting_at(path):
                muting.apply(files)
                # --last-failed hides tests as they are collected.
                collected = {} if self._config.getoption("lf", False) else self._collected
                muting.note_unmatched(collected)
                muting.note_needs(collected)
                break
        # Only now is every ledger open that may have a substitute there.
        for collector in self._skipped:
            if muting := self._muting_at(collector.path):
                self._note_unverified(muting.substitutes_in(collector), "skipped at collection")

    def _note(self, report: pytest.TestReport) -> None:
        for substitute, test in report.__dict__.get("quarantine_stands_in", ()):
            self._stood_in[test].add(substitute)
        if report.outcome == "passed" and "quarantine_loan" not in report.__dict__:
            return
        test, xfailed, skipped = report.nodeid, hasattr(report, "wasxfail"), _is_skip(report)
        if skipped:
            self._note_unverified(getattr(report, "quarantine_stands_in", ()), "xfailed" if xfailed else "skipped")
        if skipped and xfailed and (muted := getattr(report, "quarantine_muted", None)):
            self._muted[tuple(muted)] = max(report.duration, self._muted.get(tuple(muted), 0))
        if loan := getattr(report, "quarantine_loan", None):
            self._loans[test] = tuple(loan)
            for substitute, is_owed in getattr(report, "quarantine_needs", ()) if skipped else ():
                self._needed[substitute, loan[0]] = is_owed
        if test in self._loans:  # The report of a worker's crash has no label.
            outcomes = self._quarantined[self._loans[test]]
            outcomes[test] = max(outcomes.get(test, _WORDS[0]), _word(report, skipped), key=_WORDS.index)

    def _note_unverified(self, pairs: Iterable[Sequence[str]], how: str) -> None:
        for substitute, test in pairs:
            self._unverified[substitute, f"was {how}", test] = None

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if said := getattr(node, "workeroutput", {}).get("quarantine"):
            self._notices = (self._notices or {}) | said["notices"]
            self._unverified |= said["unverified"]

    @pytest.hookimpl(tryfirst=True)  # Being registered last, it comes before the report's notes.
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if hasattr(self._config, "workeroutput"):
            if self._notices is not None:
                self._config.workeroutput["quarantine"] = {"notices": self._notices, "unverified": self._unverified}
            return
        if self._needed and session.exitstatus in _FINISHED and not (session.shouldfail or session.shouldstop):
            self._note_missing()
        if self._muted and session.exitstatus in _FINISHED and self._runs_tests():
            self._recheck()
        self._config.stash[RECHECKS] = self._rechecks
        self._config.stash[REMARKS] = [*self._missing_substitutes(), *(self._notices or ())]
        is_refused = self._unverified or _REGRESSED in self._config.stash
        if is_refused and session.exitstatus in _GREEN and self._runs_tests():
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
            if self._config.getoption("no_summary", True):  # A red run must still say why.
                print("", *self._errors(), sep="\n", file=sys.stderr)

    def _note_missing(self) -> None:
        """A listed test that failed or was skipped needs its substitutes to have run."""
        from gate.muting.terms import NEVER_RAN, not_seen
        from gate.testid import covers

        skipped = {(substitute, test) for substitute, _, test in self._unverified}
        for (substitute, test), is_owed in self._needed.items():
            if (substitute, test) in skipped or any(covers(substitute, ran) for ran in self._stood_in[test]):
                continue
            if is_owed:
                self._unverified[substitute, NEVER_RAN, test] = None
            else:
                self._notices = (self._notices or {}) | {not_seen(substitute, test): None}

    def _recheck(self) -> None:
        from gate.muting.pytest_plugin.rechecking import options_in, rechecked

        started = self._config.invocation_params
        options = options_in(started.args, self._config.getoption("file_or_dir"), started.dir)
        self._rechecks = rechecked(self._muted, started.dir, options, self._environ)
        if broken := [each.test for each in self._rechecks if each.status == "regression"]:
            self._config.stash[_REGRESSED] = f"this change broke {', '.join(broken)}"

    def _runs_tests(self) -> bool:
        listings = ("collectonly", "setuponly", "showfixtures", "show_fixtures_per_test")
        return not any(self._config.getoption(name, False) for name in listings)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if not self._runs_tests() or (self._notices is None and not self._quarantined and not self._unverified):
            return
        if self._config.pluginmanager.has_plugin("quarantine-lines"):  # `gate run` sums up all its runners at the end.
            return
        from gate.muting.terms import headcount
        from gate.text import printable

        quarantined = {test for outcomes in self._quarantined.values() for test in outcomes}
        tests, idle = set(quarantined), set()
        for report in chain(*terminalreporter.stats.values()):
            if isinstance(report, pytest.TestReport) and (report.outcome != "passed" or report.when == "setup"):
                tests.add(report.nodeid)
                if _is_skip(report) and report.nodeid not in quarantined:
                    idle.add(report.nodeid)
        terminalreporter.section("quarantine")
        terminalreporter.line(headcount(len(tests), len(quarantined), len(idle), "skipped or xfailed"))
        for (test, left), outcomes in sorted(self._quarantined.items()):
            times = Counter(outcomes.values())
            words = ", ".join(f"{n} {word}" if len(outcomes) > 1 else word for word, n in sorted(times.items()))
            terminalreporter.line(printable(f"  {words}: {test} ({left})"), yellow=True)
        for line in (line for each in self._rechecks if each.status != "regression" for line in each.lines):
            terminalreporter.line(printable(line), yellow=True)
        for notice in self._notices or ():
            terminalreporter.line(printable(f"warning: {notice}"), yellow=True)
        for error in self._errors():
            terminalreporter.line(error, red=True, bold=True)

    def _missing_substitutes(self) -> Iterator[str]:
        for each in self._unverified:
            from gate.muting.terms import no_stand_in  # A run with no ledger does not load it.

            yield no_stand_in(*each)

    def _errors(self) -> list[str]:
        from gate.text import printable

        errors = [f"error: {each}" for each in self._missing_substitutes()]
        errors += [line for each in self._rechecks if each.status == "regression" for line in each.lines]
        return list(map(printable, errors))


def _is_skip(report: pytest.TestReport) -> bool:
    """A skipped subtest, whose report is of a subclass, skips no test."""
    return report.outcome == "skipped" and (hasattr(report, "wasxfail") or type(report) is pytest.TestReport)


def _word(report: pytest.TestReport, skipped: bool) -> str:
    if report.failed:
        return "failed (not muted)"
    if skipped:
        return "failed" if hasattr(report, "wasxfail") else "skipped"
    return "passed" if report.when == "call" and report.passed and type(report) is pytest.TestReport else "unfinished"


class ReportNotes:
    """Adds to pytest's JUnit report what its cases do not show, such as that the run stopped early."""

    def __init__(self) -> None:
        self._tests: set[str] = set()
        self._failures = 0
        self._interrupted = self._reran = False

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._failures += report.failed

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._tests.add(report.nodeid)
        self._failures += report.failed
        self._reran |= report.outcome not in ("passed", "failed", "skipped")

    def pytest_keyboard_interrupt(self) -> None:  # `pytest.exit` comes here too, whatever code it asks for.
        self._interrupted = True

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        from gate.junit.cases import RERUNS, UNFINISHED

        for writer in session.config.pluginmanager.get_plugins():
            if type(writer).__name__ == "LogXML" and hasattr(writer, "add_global_property"):
                if why := self._why_unfinished(session):
                    writer.add_global_property(UNFINISHED, why)
                if self._reran:
                    writer.add_global_property(RERUNS, "true")

    def _why_unfinished(self, session: pytest.Session) -> str | None:
        stopped = session.shouldfail or session.shouldstop
        if stopped and len(self._tests) < session.testscollected:
            return f"the run was interrupted before its last test: {stopped}"
        if self._interrupted or session.exitstatus not in _FINISHED:
            return "the run was interrupted"
        if session.config.getoption("setuponly", False):
            return "the run only set its tests up"
        if session.testsfailed > self._failures:
            return "a plugin failed the run outside any test, as a coverage threshold does"
        return session.config.stash.get(_REGRESSED, None)

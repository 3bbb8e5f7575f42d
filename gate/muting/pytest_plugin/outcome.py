"""How a pytest run ends under the ledger: its summary, its exit code, notes in its report, and lines for `gate run`.

Every pytest run loads this file, so the rest of the gate is imported only once a ledger has been found.
"""

from __future__ import annotations

import json
import os
import sys
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Generator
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
_FINISHED = (*_GREEN, pytest.ExitCode.TESTS_FAILED)
# A test has several reports, and the word that comes last here is its outcome.
_WORDS = ("unfinished", "passed", "skipped", "xfailed", "failed")
_IDLE = ("skipped", "xfailed")
_IN_SUMMARY = {"xfailed": "failed", "failed": "failed (not muted)"}
_AS_ATTEMPT = {"xfailed": "failed", "unfinished": "skipped"}


class Listener:
    """Passes each report on. It is a plugin of its own, so that it can be taken off."""

    def __init__(self, note: Callable[[pytest.TestReport], None]) -> None:
        self.note = note

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.note(report)


class Outcome:
    """Has the listed tests muted, prints the `quarantine` section, and fails a run that lacks a substitute.

    It judges by the tests' reports alone, since xdist's controller collects no tests. Hearing the three reports of
    every test would be most of what the plugin costs, so where it can, it hears only those that `Muting` has labelled.
    """

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._environ = dict(os.environ)  # A test may leave it changed.
        self._is_off = config.getoption("no_quarantine")
        self._muting: Muting | None = None
        self._has_ledger: dict[Path, bool] = {}
        self._skipped: list[pytest.Collector] = []
        self._collected: dict[Path, list[Collected]] = defaultdict(list)
        self._notices: dict[str, None] | None = None  # None where there is no ledger
        self._words: dict[str, str] = {}
        self._loans: dict[str, tuple[str, str]] = {}
        self._needed: dict[tuple[str, str], bool] = {}  # By substitute and test: whether this run had to run it.
        self._stood_in: dict[str, set[str]] = defaultdict(set)
        self._unverified: dict[tuple[str, str], str] = {}  # By substitute and test: what became of the substitute.
        self._muted: dict[Muted, float] = {}
        self._rechecks: list[Recheck] = []
        self._failures = 0
        self._interrupted = self._reran = False
        self._hears_all = True
        self._needs_all = bool(config.getoption("xmlpath", None))
        config.pluginmanager.register(Listener(self._note), "quarantine-reports")

    def _muting_at(self, path: Path) -> Muting | None:
        if self._muting is None and not self._is_off:
            named = self._environ.get("GATE_RUN_LEDGER")
            if named or self._is_below_a_ledger(path if path.is_dir() else path.parent):
                from gate.muting.pytest_plugin.muting import Muting

                note = None if self._hears_all else self._note
                self._muting = Muting(self._config, Path(named) if named else None, note)
                self._notices = self._muting.notices
                self._config.pluginmanager.register(self._muting, "quarantine-muting")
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
        terminal = self._config.pluginmanager.get_plugin("terminalreporter")
        if self._hears_all and not self._needs_all and hasattr(terminal, "stats"):  # `_catch_up` needs those.
            self._config.pluginmanager.unregister(name="quarantine-reports")
            self._hears_all = False
        files: dict[Path, list[pytest.Item]] = defaultdict(list)
        for path, neighbours in groupby(items, attrgetter("path")):  # Hashing each item's path would show.
            files[path] += neighbours
        if muting := next(filter(None, map(self._muting_at, files)), None):
            # --last-failed hides tests as they are collected.
            muting.apply(files, {} if self._config.getoption("lf", False) else self._collected)
        # Only now is every ledger open that may have a substitute there.
        for collector in self._skipped:
            if muting := self._muting_at(collector.path):
                self._unverified |= dict.fromkeys(muting.substitutes_in(collector), "was skipped at collection")

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._failures += report.failed

    def _note(self, report: pytest.TestReport) -> None:
        test, word = report.nodeid, _word(report)
        worst = self._words.setdefault(test, "unfinished")
        if word not in _WORDS:  # A plugin's own, such as "rerun".
            self._reran = True
        elif word != "unfinished":
            self._words[test] = max(word, worst, key=_WORDS.index)
            self._failures += word == "failed"
        if self._muting:
            self._muting.label(report)
        if labels := report.__dict__.get("quarantine"):
            self._note_labels(labels, report, word)

    def _note_labels(self, labels: dict[str, Any], report: pytest.TestReport, word: str) -> None:
        for substitute, test in labels.get("stands_in", ()):
            self._stood_in[test].add(substitute)
            if word in _IDLE:
                self._unverified[substitute, test] = f"was {word}"
        if "loan" in labels:
            test, _ = self._loans[report.nodeid] = tuple(labels["loan"])
            if word in _IDLE:
                self._needed |= {(substitute, test): is_owed for substitute, is_owed in labels["needs"]}
        if "muted" in labels and word == "xfailed":
            muted = tuple(labels["muted"])
            self._muted[muted] = max(report.duration, self._muted.get(muted, 0))

    def pytest_keyboard_interrupt(self) -> None:  # `pytest.exit` comes here too, whatever code it asks for.
        self._interrupted = True

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        if said := getattr(node, "workeroutput", {}).get("quarantine"):
            self._notices = (self._notices or {}) | said["notices"]
            self._unverified |= said["unverified"]

    @pytest.hookimpl(tryfirst=True)  # It has to come before pytest writes its report.
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if hasattr(self._config, "workeroutput"):
            if self._notices is not None:
                self._config.workeroutput["quarantine"] = {"notices": self._notices, "unverified": self._unverified}
            return
        if self._muting and not self._hears_all:
            self._catch_up(self._muting)
        if self._needed and session.exitstatus in _FINISHED and not (session.shouldfail or session.shouldstop):
            self._note_missing()
        if self._muted and session.exitstatus in _FINISHED and self._runs_tests():
            from gate.muting.pytest_plugin.rechecking import rechecked

            self._rechecks = rechecked(self._muted, self._config, self._environ)
        if (self._unverified or self._regressions()) and session.exitstatus in _GREEN and self._runs_tests():
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
            if self._config.getoption("no_summary", True):  # A red run must still say why.
                print("", *self._errors(), sep="\n", file=sys.stderr)
        if self._config.getoption("xmlpath", None):
            self._add_to_report(session)

    def _catch_up(self, muting: Muting) -> None:
        """A plugin that runs tests in its own way may report one outside its turn, when nothing here listens."""
        if missed := {test for test, _ in muting.labels if self._words.get(test, "unfinished") == "unfinished"}:
            terminal: Any = self._config.pluginmanager.get_plugin("terminalreporter")
            for report in chain(*terminal.stats.values()):
                if isinstance(report, pytest.TestReport) and report.nodeid in missed:
                    self._note(report)

    def _note_missing(self) -> None:
        """A listed test that failed or was skipped needs its substitutes to have run."""
        from gate.muting.terms import NEVER_RAN, not_seen
        from gate.testid import covers

        for (substitute, test), is_owed in self._needed.items():
            if (substitute, test) in self._unverified or any(covers(substitute, ran) for ran in self._stood_in[test]):
                continue
            if is_owed:
                self._unverified[substitute, test] = NEVER_RAN
            else:
                self._notices = (self._notices or {}) | {not_seen(substitute, test): None}

    def _add_to_report(self, session: pytest.Session) -> None:
        """Add to pytest's JUnit report what its cases do not show, such as that the run stopped early."""
        from gate.junit.cases import RERUNS, UNFINISHED

        for writer in self._config.pluginmanager.get_plugins():
            if type(writer).__name__ == "LogXML" and hasattr(writer, "add_global_property"):
                if why := self._why_unfinished(session):
                    writer.add_global_property(UNFINISHED, why)
                if self._reran:
                    writer.add_global_property(RERUNS, "true")

    def _why_unfinished(self, session: pytest.Session) -> str | None:
        stopped = session.shouldfail or session.shouldstop
        if stopped and len(self._words) < session.testscollected:
            return f"the run was interrupted before its last test: {stopped}"
        if self._interrupted or session.exitstatus not in _FINISHED:
            return "the run was interrupted"
        if self._config.getoption("setuponly", False):
            return "the run only set its tests up"
        if session.testsfailed > self._failures:
            return "a plugin failed the run outside any test, as a coverage threshold does"
        broken = [each.test for each in self._regressions()]
        return f"this change broke {', '.join(broken)}" if broken else None

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if not self._runs_tests() or (self._notices is None and not self._loans and not self._unverified):
            return
        from gate.muting.terms import headcount
        from gate.text import printable

        tests, idle = set(self._loans), set()
        # The kind with no name has the setups and teardowns that passed.
        for report in chain(*(reports for kind, reports in terminalreporter.stats.items() if kind)):
            if isinstance(report, pytest.TestReport):
                tests.add(report.nodeid)
                if report.outcome == "skipped" and _word(report) in _IDLE and report.nodeid not in self._loans:
                    idle.add(report.nodeid)
        terminalreporter.section("quarantine")
        terminalreporter.line(headcount(len(tests), len(self._loans), len(idle), "skipped or xfailed"))
        by_loan: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        for test, loan in self._loans.items():
            by_loan[loan][_IN_SUMMARY.get(self._words[test], self._words[test])] += 1
        lines = []
        for (test, left), times in sorted(by_loan.items()):
            words = ", ".join(f"{n} {word}" if times.total() > 1 else word for word, n in sorted(times.items()))
            lines.append(f"  {words}: {test} ({left})")
        lines += [line for each in self._rechecks if each.status != "regression" for line in each.lines]
        for line in (*lines, *(f"warning: {notice}" for notice in self._notices or ())):
            terminalreporter.line(printable(line), yellow=True)
        for error in self._errors():
            terminalreporter.line(error, red=True, bold=True)

    def _runs_tests(self) -> bool:
        listings = ("collectonly", "setuponly", "showfixtures", "show_fixtures_per_test")
        return not any(self._config.getoption(name, False) for name in listings)

    def _regressions(self) -> list[Recheck]:
        return [each for each in self._rechecks if each.status == "regression"]

    def _missing_substitutes(self) -> list[str]:
        from gate.muting.terms import no_stand_in

        return [no_stand_in(substitute, how, test) for (substitute, test), how in self._unverified.items()]

    def _errors(self) -> list[str]:
        from gate.text import printable

        errors = [f"error: {each}" for each in self._missing_substitutes()]
        return [printable(line) for line in errors + [line for each in self._regressions() for line in each.lines]]


def _word(report: pytest.TestReport) -> str:
    """What one report says of its test. A subtest's, which is of a subclass, tells only of a failure."""
    if report.outcome == "skipped" and hasattr(report, "wasxfail"):
        return "skipped" if report.wasxfail.startswith("[NOTRUN]") else "xfailed"
    if report.outcome == "passed" and report.when != "call":
        return "unfinished"
    if type(report) is not pytest.TestReport and report.outcome in ("passed", "skipped"):
        return "unfinished"
    return report.outcome


class Naming:
    """Under `gate run`, puts each test's file and name on its reports, in the process that runs it."""

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, None]:
        from gate.testid import names_of

        (yield).get_result().quarantine_name = [str(item.path), names_of(item)]


class HookedOutcome(Outcome, Naming):
    """Under `gate run`, writes down what became of each test, in the form that `gate.muting.hooks` reads."""

    def __init__(self, config: pytest.Config) -> None:
        super().__init__(config)
        self._needs_all = True
        self._folder = os.environ.pop("GATE_RUN")  # A test that starts a runner of its own is left alone.
        self._file = Path(self._folder, f"{uuid.uuid4().hex}.jsonl")
        self._lines: dict[str, dict[str, Any]] = {}

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["GATE_RUN"] = True

    def pytest_collection(self) -> None:
        self._file.write_text("{", "utf-8")  # If the process dies, `gate run` finds its record cut off.

    def _note(self, report: pytest.TestReport) -> None:
        super()._note(report)
        if (test := report.nodeid) not in self._lines:
            path, _, name = test.partition("::")  # The report of a worker's crash has no name on it.
            file, name = getattr(report, "quarantine_name", (str(self._config.rootpath / path), name))
            self._lines[test] = {"runner": "pytest", "file": file, "name": name, "attempts": [], "seconds": 0}
        line, word = self._lines[test], _word(report)
        line["seconds"] += report.duration
        if word not in _WORDS:
            line["attempts"].append("failed")
        elif word in ("failed", "xfailed"):
            line["traceback"] = report.longreprtext
            line["message"] = getattr(getattr(report.longrepr, "reprcrash", None), "message", report.longreprtext)
            line["muted"] = self._words[test] == "xfailed" and "muted" in getattr(report, "quarantine", ())

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        from gate.muting.pytest_plugin.muting import Choice

        super().pytest_sessionfinish(session)
        for test, word in self._words.items():
            self._lines[test]["attempts"].append(_AS_ATTEMPT.get(word, word))
            self._lines[test]["xfailed"] = word == "xfailed"
        said = [*self._lines.values(), {"runner": "pytest", "partial": Choice(self._config).is_partial}]
        said += [{"recheck": each} for each in self._rechecks]
        said += [{"remark": each} for each in (*self._missing_substitutes(), *(self._notices or ()))]
        self._file.write_text("".join(f"{json.dumps(line)}\n" for line in said), "utf-8")

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        """`gate run` sums up all its runners at the end."""

    def pytest_unconfigure(self) -> None:
        os.environ["GATE_RUN"] = self._folder

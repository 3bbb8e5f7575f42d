"""The run's summary and exit code. It works from reports alone, since xdist's controller collects nothing."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from gate.text import count, printable

if TYPE_CHECKING:
    from gate.pytest_plugin.muting import Muting

_GREEN = (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)


class Outcome:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._muting: Muting | None = None
        self._has_ledger: dict[Path, bool] = {}
        self._notices: dict[str, None] | None = None  # None where there is no ledger
        self._tests: set[str] = set()
        self._idle: set[str] = set()
        self._quarantined: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
        self._unverified: dict[str, None] = {}

    def _muting_at(self, path: Path) -> Muting | None:
        if self._muting is None and self._is_below_a_ledger(path if path.is_dir() else path.parent):
            from gate.pytest_plugin.muting import Muting

            self._muting = Muting(self._config)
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
        if report.skipped and (muting := self._muting_at(collector.path)):
            report.quarantine_stands_in = muting.substitutes_in(collector)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        files: dict[Path, list[pytest.Item]] = defaultdict(list)
        for item in items:
            files[item.path].append(item)
        for path in files:
            if muting := self._muting_at(path):
                muting.apply(files)
                break

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._note_unverified(report, "skipped with its file")

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._tests.add(report.nodeid)
        # A skipped subtest, whose report is of a subclass, skips no test.
        if report.outcome == "skipped" and (type(report) is pytest.TestReport or hasattr(report, "wasxfail")):
            self._idle.add(report.nodeid)
            self._note_unverified(report, "xfailed" if hasattr(report, "wasxfail") else "skipped")
        if "quarantine_loan" in report.__dict__:
            outcomes = self._quarantined[tuple(report.quarantine_loan)]  # type: ignore[attr-defined,unused-ignore]
            if outcomes.get(report.nodeid, "passed") == "passed" or report.failed:
                outcomes[report.nodeid] = _word(report)

    def _note_unverified(self, report: pytest.TestReport | pytest.CollectReport, how: str) -> None:
        for substitute, test in getattr(report, "quarantine_stands_in", ()):
            self._unverified[f"the substitute {substitute} was {how}, so nothing stands in for {test}"] = None

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        notices = getattr(node, "workeroutput", {}).get("quarantine")
        if notices is not None:
            self._notices = (self._notices or {}) | dict.fromkeys(notices)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if hasattr(self._config, "workeroutput"):
            self._config.workeroutput["quarantine"] = None if self._notices is None else list(self._notices)
        elif self._unverified and session.exitstatus in _GREEN and not self._config.option.collectonly:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._config.option.collectonly or (
            self._notices is None and not self._quarantined and not self._unverified
        ):
            return
        asleep = {test for outcomes in self._quarantined.values() for test in outcomes}
        idle = len(self._idle - asleep)
        tally = f"{count(len(self._tests), 'test')}, {len(self._tests) - len(asleep) - idle:,} verifying"
        terminalreporter.section("quarantine")
        terminalreporter.line(
            f"{tally}, {len(asleep):,} quarantined" + (f", {idle:,} skipped or xfailed" if idle else "")
        )
        for (test, left), outcomes in sorted(self._quarantined.items()):
            times = Counter(outcomes.values())
            words = ", ".join(f"{n} {word}" if len(outcomes) > 1 else word for word, n in sorted(times.items()))
            terminalreporter.line(printable(f"  {words}: {test} ({left})"), yellow=True)
        for notice in self._notices or ():
            terminalreporter.line(printable(f"warning: {notice}"), yellow=True)
        for fault in self._unverified:
            terminalreporter.line(printable(f"error: {fault}"), red=True, bold=True)


def _word(report: pytest.TestReport) -> str:
    if report.failed:
        return "failed (not muted)"
    if report.skipped:
        return "failed" if hasattr(report, "wasxfail") else "skipped"
    return "passed"

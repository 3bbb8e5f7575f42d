"""Runs one trial's tests in order, and tells how its subjects did."""

from __future__ import annotations

import os
import re
import traceback
from collections.abc import Generator
from contextlib import suppress
from types import CodeType
from typing import Any

import pytest

from gate.lab.inside import confine
from gate.lab.inside.channel import TREE, local, tell
from gate.lab.inside.forking import halt_threads, shift_addresses
from gate.lab.inside.steadying import Steadying
from gate.lab.trial import Run, Trial
from gate.source.ids import covers


class Runner:
    """`only` is the trial of a process that has just one, whose collection is observed or traced too."""

    def __init__(self, steadying: Steadying, only: Trial | None) -> None:
        self._steadying = steadying
        self._observer: Any = None
        self._tracer: Any = None
        self._swapper: Any = None
        if only and only.observe:
            self._observe().watch_imports()
        if only and only.cover:
            from gate.lab.inside.tracing import Tracer

            self._tracer = Tracer()

    def _observe(self) -> Any:
        from gate.lab.inside.observing import Observer

        self._observer = self._observer or Observer()
        return self._observer

    def before_fork(self, trial: Trial) -> None:
        """What every fork would otherwise do anew."""
        if trial.pins.clock:
            import time_machine  # noqa: F401
        if trial.mutant and self._swapper is None:
            from gate.lab.inside.swapping import Swapper

            self._swapper = Swapper()

    def run(self, session: pytest.Session, trial: Trial) -> None:
        items = self._steadying.items
        before = [(test, False) for test in trial.before if test in items]
        subjects = [(test, True) for wide in trial.subjects for test in self._under(wide)]
        if trial.mutant and self._swapper and not self._swapper.swap(*trial.mutant):
            return
        confine.begin_trial()
        self._steadying.pin(trial.pins)
        observer = self._observe() if trial.observe or trial.stifle else None
        if observer:
            observer.begin(trial.stifle)
        judge = _Judge(trial)
        session.config.pluginmanager.register(judge)
        skipped = []
        order = [*before, *subjects * trial.times]
        for at, (test, is_subject) in enumerate(order):
            if observer and at == len(before):
                tell("facts", {**observer.end(), "failed_before": judge.other_failures})
            if trial.halt and at == len(before):
                halt_threads()
            item = items[test]
            following: Any = items[order[at + 1][0]] if at + 1 < len(order) else item
            tell("start", test, is_subject)
            judge.begin(is_subject)
            if self._tracer:
                self._tracer.switch(test)
            # With its parent as the next item, only its own fixtures end: a shared one's error is not the test's.
            item.config.hook.pytest_runtest_protocol(
                item=item, nextitem=item.parent if following is item else following
            )
            if is_subject:
                tell("run", *judge.verdict(test))
            elif judge.was_skipped:
                skipped.append(test)
        with suppress(BaseException):
            session._setupstate.teardown_exact(None)
        if self._tracer:
            tell("facts", self._tracer.finish())
        if observer:
            tell("facts", observer.finish())
        spawned = confine.SUBPROCESS in confine.reached
        tell("facts", {"reached": sorted(confine.reached), "spawned": spawned, "skipped_before": skipped})

    def _under(self, wide: str) -> list[str]:
        items = self._steadying.items
        return [wide] if wide in items else [test for test in items if covers(wide, test)]


class _Judge:
    """Sees every report of a subject, those of its subtests included."""

    def __init__(self, trial: Trial) -> None:
        self._mutated = str(TREE / trial.mutant[0]) if trial.mutant else None
        self._test_files = {str(TREE / test.partition("::")[0]) for test in trial.subjects}
        self._watching = False
        self.other_failures = 0
        self.was_skipped = False
        self._found: tuple[str, str, str] | None = None

    def begin(self, watching: bool) -> None:
        self._watching, self._found, self.was_skipped = watching, None, False

    def verdict(self, test: str) -> Run:
        return Run(test, *self._found) if self._found else Run(test, "passed")

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self) -> None:
        if self._watching:  # Setting the test up has freed the same places in every fork.
            shift_addresses()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        report = (yield).get_result()
        self.other_failures += report.failed and not self._watching
        self.was_skipped |= report.skipped and not hasattr(report, "wasxfail")
        if not self._watching or report.passed or (self._found and self._found[0] != "skipped"):
            return
        if report.failed:
            checked = call.when == "call" and call.excinfo and self._is_a_check(call.excinfo.value)
            message = call.excinfo.exconly() if call.excinfo else report.longreprtext
            first = local(message).strip().partition("\n")[0][:300]
            self._found = "assertion" if checked else "error", first, local(report.longreprtext[-4000:])
        elif call.when != "teardown":
            reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else getattr(report, "wasxfail", "")
            self._found = "skipped", reason.removeprefix("Skipped: "), ""

    def _is_a_check(self, error: BaseException) -> bool:
        if inner := getattr(error, "exceptions", None):
            return any(map(self._is_a_check, inner))
        frames = [frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)]
        if any(code.co_filename == self._mutated for code in frames):
            return False
        if isinstance(error, pytest.fail.Exception):  # In an `except`, it only reports a crash.
            return error.__context__ is None or isinstance(error.__context__, AssertionError)
        if isinstance(error, AssertionError):
            return not any(code.co_filename not in self._test_files and _is_under_test(code) for code in frames[-1:])
        return type(error).__name__ == "DocTestFailure"


def _is_under_test(code: CodeType) -> bool:
    """An `assert` in the project's own code trips for any caller. Helpers that it offers to tests are told by name."""
    if not code.co_filename.startswith(str(TREE)):
        return False
    path = os.path.relpath(code.co_filename, TREE).replace(os.sep, "/")
    return not re.search(r"(\b|_)(conf)?test|site-packages", path) and not re.match("_*assert", code.co_name)

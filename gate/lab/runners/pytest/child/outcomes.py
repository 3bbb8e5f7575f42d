"""pytest plugins that follow a test: how far it has got, and the one outcome that its reports amount to.

A trial registers `Phases` and `Judge`. To confirm a command, a plain pytest loads this whole module as a plugin.
"""

from __future__ import annotations

import atexit
import dis
import gc
import os
import re
import sys
import traceback
from collections.abc import Generator
from subprocess import CalledProcessError
from types import CodeType
from typing import Any

import pytest

from gate.evidence.failure import Failure, Place
from gate.lab.conditions.frames import ProjectFrames
from gate.lab.runners.pytest.child.channel import (
    TREE,
    import_from_the_copy,
    is_told_to_stop,
    leave,
    local,
    shift_addresses,
    tell,
    wait_for_go,
)
from gate.lab.runners.pytest.child.controls import id_of
from gate.lab.runners.pytest.child.effects import Writes
from gate.lab.runners.pytest.messages import Began, Phase
from gate.lab.trial import Run, Trial
from gate.secrets import mask
from gate.testid import covers, file_of

Outcome = tuple[str, str, str, Failure]


class Phases:
    """Tells the gate how far a test has got, so that it interrupts no fixture that is about to clean up."""

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        tell(Phase("call"))
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self) -> Generator[None, None, None]:
        tell(Phase("teardown"))
        yield

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_sessionfinish(self) -> Generator[None, None, None]:
        tell(Phase("ending"))
        yield


class Judge:
    """The first failure among the reports of a test counts, those of its subtests and of any retry included."""

    def __init__(self, trial: Trial) -> None:
        self._mutated = str(TREE / trial.mutant[0]) if trial.mutant else None
        self._test_files = {str(TREE / file_of(test)) for test in trial.subjects}
        self._frames = ProjectFrames(TREE)
        self._is_subject = False
        self._found: Outcome | None = None
        self._output = ""

    def begin(self, is_subject: bool) -> None:
        self._is_subject, self._found = is_subject, None

    def verdict(self, test: str) -> Run:
        outcome, message, detail, identity = self._found or ("passed", "", "", Failure())
        return Run(test, outcome, message, detail, self._output if self._is_subject else "", identity)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self) -> None:
        if self._is_subject:  # Setting the test up has freed the same places in every fork.
            shift_addresses()

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
        report = (yield).get_result()
        if not report.passed:
            # The report carries it, since under pytest-forked only reports come back from the process of the test.
            report.gate_outcome = self._outcome(report, call.excinfo)
            self.pytest_runtest_logreport(report)

    def pytest_runtest_logreport(self, report: Any) -> None:
        if self._is_subject:
            self._output = local("".join(f"{title}:\n{text}" for title, text in report.sections)[-4000:])
        if not report.passed and (self._found is None or self._found[0] == "skipped"):
            self._found = vars(report).get("gate_outcome") or self._outcome(report, None) or self._found

    def _outcome(self, report: Any, raised: pytest.ExceptionInfo[BaseException] | None) -> Outcome | None:
        if report.failed and not self._is_subject:
            return "error", "", "", Failure()
        if report.failed:
            checked = report.when == "call" and raised and self._is_a_check(raised.value)
            message = _said(raised) if raised else report.longreprtext
            first = local(mask(message)).strip().partition("\n")[0][:300]
            identity = self._identity(raised.value) if raised else Failure()
            detail = report.longreprtext + _programs_words(raised.value if raised else None)
            return "assertion" if checked else "error", first, local(mask(detail)[-4000:]), identity
        if report.when == "teardown" or (hasattr(report, "wasxfail") and not self._is_subject) or not report.skipped:
            return None
        reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else getattr(report, "wasxfail", "")
        return "skipped", reason.removeprefix("Skipped: "), "", Failure()

    def _identity(self, error: BaseException) -> Failure:
        error = _innermost(error)
        frames = traceback.walk_tb(error.__traceback__)
        places = [(self._frames.path_of(frame.f_code.co_filename), line) for frame, line in frames]
        own = [Place(path, line) for path, line in places if path and str(TREE / path) in self._test_files]
        return Failure(type(error).__name__, own[-1] if own else None)

    def _is_a_check(self, error: BaseException) -> bool:
        if inner := getattr(error, "exceptions", None):
            return any(map(self._is_a_check, inner))
        frames = [frame.f_code for frame, _ in traceback.walk_tb(error.__traceback__)]
        if isinstance(error, AssertionError) and not _ends_in_a_raise(error):
            return True
        if isinstance(error, AssertionError) and frames[-1].co_filename in self._test_files:
            return True  # Even in a callback that the mutated code called.
        if any(code.co_filename == self._mutated for code in frames):
            return False
        if isinstance(error, pytest.fail.Exception):  # In an `except`, it only reports a crash.
            return error.__context__ is None or isinstance(error.__context__, AssertionError)
        if isinstance(error, AssertionError):
            return not _is_under_test(frames[-1])
        return type(error).__name__ == "DocTestFailure"


def _innermost(error: BaseException) -> BaseException:
    """An exception group only says that some task failed. Its first member says how."""
    while type(error).__name__.endswith("ExceptionGroup") and getattr(error, "exceptions", None):
        error = error.exceptions[0]  # type: ignore[attr-defined]
    return error


def _ends_in_a_raise(error: BaseException) -> bool:
    """False if the traceback has lost the frame that raised, as Python 3.11 can in an asyncio task."""
    entry = error.__traceback__
    while entry and entry.tb_next:
        entry = entry.tb_next
    return entry is not None and dis.opname[entry.tb_frame.f_code.co_code[entry.tb_lasti]] == "RAISE_VARARGS"


def _said(raised: pytest.ExceptionInfo[BaseException]) -> str:
    error = _innermost(raised.value)
    return raised.exconly() if error is raised.value else f"{type(error).__name__}: {error}"


def _programs_words(error: BaseException | None) -> str:
    """What a program that failed wrote to a captured standard error. A traceback leaves that out."""
    said = error.stderr if isinstance(error, CalledProcessError) else None
    return f"\n{os.fsdecode(said)}" if isinstance(said, str | bytes) else ""


def _is_under_test(code: CodeType) -> bool:
    """An `assert` in the project's own code trips for any caller. Helpers that it offers to tests are told by name."""
    if not code.co_filename.startswith(str(TREE)):
        return False
    path = os.path.relpath(code.co_filename, TREE).replace(os.sep, "/")
    return not re.search(r"(\b|_)(conf)?test|site-packages", path) and not re.match("_*assert", code.co_name)


class PlainRun:
    """Tells the gate how the subjects do in a plain pytest, and changes nothing about the run."""

    def __init__(self) -> None:
        self._subjects = os.environ["GATE_LAB_SUBJECTS"].split("\n")
        self._writes = Writes()
        self._outcomes: set[str] = set()
        self._is_subject = False

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, None]:
        test = self._writes.test = id_of(item, TREE)
        outcomes = self._outcomes = set()
        self._is_subject = any(covers(subject, test) for subject in self._subjects)
        tell(Began(test, self._is_subject))
        if (yield).excinfo is None:
            self._writes.end_test()
            tell(Run(test, "error" if "failed" in outcomes else "skipped" if "skipped" in outcomes else "passed"))
        if is_told_to_stop():
            item.session.shouldstop = "the gate stopped the run"

    def pytest_runtest_logreport(self, report: Any) -> None:
        self._outcomes.add(report.outcome)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self) -> None:
        """pytest ends by collecting garbage again and again. Once, as Python exits, is enough."""
        gc.freeze()

    @pytest.hookimpl(trylast=True)
    def pytest_unconfigure(self) -> None:
        atexit.register(self._exit)  # The last to be registered is the first to run.

    def _exit(self) -> None:
        """After a subject's failure no later process reads the copy, so only a write outside needs a proper end."""
        atexit.unregister(self._exit)
        if self._is_subject and "failed" in self._outcomes and not self._writes.any:
            leave(properly=False)
        gc.unfreeze()


def pytest_addoption(pluginmanager: pytest.PytestPluginManager) -> None:
    """pytest calls this as it loads the module. A test that starts a pytest of its own must not hand the module on."""
    if others := os.environ.pop("PYTEST_PLUGINS").removesuffix(__name__).rstrip(","):
        os.environ["PYTEST_PLUGINS"] = others
    wait_for_go(sys.stdin.buffer)
    import_from_the_copy()
    pluginmanager.register(PlainRun())
    pluginmanager.register(Phases())

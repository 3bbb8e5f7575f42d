"""Tells the gate how the subjects do in a plain pytest, and changes nothing about the run."""

from __future__ import annotations

import os
from collections.abc import Generator
from typing import Any

import pytest

from gate.lab.inside.channel import TREE, tell
from gate.lab.inside.confine import confine
from gate.lab.inside.steadying import id_of
from gate.source.ids import covers

_SUBJECTS = os.environ["GATE_LAB_SUBJECTS"].split("\n")
# A test that starts a pytest of its own must not hand us on.
os.environ["PYTEST_PLUGINS"] = os.environ["PYTEST_PLUGINS"].removesuffix(__name__).rstrip(",")
if not os.environ["PYTEST_PLUGINS"]:
    del os.environ["PYTEST_PLUGINS"]
if folder := os.environ.pop("GATE_LAB_WAIT", None):
    # It was started early, and none of the project's code may run until the other trials are over.
    if not os.read(0, 1):
        os._exit(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.chdir(folder)
confine()
_outcomes: list[str] = []
_failed: list[str] = []


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, None, None]:
    test = id_of(item, TREE)
    is_subject = any(covers(subject, test) for subject in _SUBJECTS)
    _outcomes.clear()
    tell("start", test, is_subject)
    yield
    if is_subject:
        _failed.extend(outcome for outcome in _outcomes if outcome == "failed")
        tell("run", test, "error" if "failed" in _outcomes else "skipped" if "skipped" in _outcomes else "passed")


def pytest_runtest_logreport(report: Any) -> None:
    _outcomes.append(report.outcome)


def pytest_unconfigure() -> None:
    # After a pass the command may go on to another pytest.
    if _failed:
        tell("finished")

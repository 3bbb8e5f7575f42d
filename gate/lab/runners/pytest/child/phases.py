"""Tells the gate how far a test has got, so that it interrupts no fixture that is about to clean up."""

from __future__ import annotations

from collections.abc import Generator

import pytest

from gate.lab.runners.pytest.child.channel import tell
from gate.lab.runners.pytest.messages import Phase


@pytest.hookimpl(hookwrapper=True, trylast=True)
def pytest_runtest_call() -> Generator[None, None, None]:
    tell(Phase("call"))
    yield


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_teardown() -> Generator[None, None, None]:
    tell(Phase("teardown"))
    yield


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_sessionfinish() -> Generator[None, None, None]:
    tell(Phase("ending"))
    yield

"""Applies the ledger inside a pytest run. pytest loads this everywhere, so the rest is imported only when needed."""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # A recheck loads this package in the gate's own Python, which has no pytest.
    import pytest


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("quarantine", "quarantine-gate")
    group.addoption("--no-quarantine", action="store_true", help="Ignore quarantine.toml: every failure fails the run.")
    group.addoption(
        "--quarantine-record",
        metavar="FILE",
        help="Save each failure's order, seeds, zone and output, for `gate matrix --from FILE`.",
    )


def pytest_configure(config: pytest.Config) -> None:
    import pytest

    is_worker = hasattr(config, "workerinput")
    version = tuple(map(int, re.findall(r"\d+", pytest.__version__)[:2]))
    if version and version < (7, 4):
        if not is_worker:  # Not a Python warning, which `-W error` would turn into a crash.
            needed = f"quarantine-gate needs pytest 7.4 or later, and this is {pytest.__version__}"
            print(f"warning: {needed}, so nothing is muted or recorded; upgrade pytest", file=sys.stderr)
        return
    from gate.muting.pytest_plugin.outcome import HookedOutcome, Naming, Outcome

    outcome = HookedOutcome if os.environ.get("GATE_RUN") and not is_worker else Outcome
    config.pluginmanager.register(outcome(config), "quarantine-outcome")
    if "GATE_RUN" in getattr(config, "workerinput", ()):
        config.pluginmanager.register(Naming(), "quarantine-names")
    if file := config.getoption("quarantine_record"):
        from gate.muting.pytest_plugin.recorder import FailureRecorder

        config.pluginmanager.register(
            FailureRecorder(config, Path(config.invocation_params.dir, file)), "quarantine-recorder"
        )

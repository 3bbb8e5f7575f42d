"""Applies the ledger inside a pytest run. pytest loads this everywhere, so the rest is imported only when needed."""

from __future__ import annotations

from pathlib import Path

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
    if not config.getoption("no_quarantine"):
        from gate.pytest_plugin.outcome import Outcome

        config.pluginmanager.register(Outcome(config), "quarantine-outcome")
    if file := config.getoption("quarantine_record"):
        from gate.pytest_plugin.recorder import Recorder

        config.pluginmanager.register(Recorder(config, Path(config.invocation_params.dir, file)), "quarantine-recorder")

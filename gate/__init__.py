"""quarantine-gate refuses patches that hide behind a quarantined test.

The names below are the public API. Every submodule is private.

PYTEST_DONT_REWRITE: pytest would otherwise warn whenever this package is imported before it starts.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gate.errors import GateError
    from gate.findings import Finding, Verdict
    from gate.judge import check
    from gate.otel import record_traces

__all__ = ["Finding", "GateError", "Verdict", "check", "record_traces"]

# Loaded on use, because every pytest run and every command imports this package.
_HOMES = {
    "Finding": "findings",
    "GateError": "errors",
    "Verdict": "findings",
    "check": "judge",
    "record_traces": "otel",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'gate' has no attribute {name!r}")
    return getattr(import_module(f"gate.{_HOMES[name]}"), name)

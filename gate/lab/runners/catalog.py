"""The runners, and which one a test belongs to."""

from __future__ import annotations

from collections.abc import Sequence

from gate.lab.runners.pytest.runner import Pytest
from gate.lab.runners.runner import Runner
from gate.lab.workspace.pool import Workspaces


def runner_for(workspaces: Workspaces, tests: Sequence[str]) -> Runner:
    """`tests` are those under study, whose freezes the runner lifts."""
    return Pytest(workspaces, tests)

"""The runners, and which one a test belongs to."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from gate.lab.project import Project
from gate.lab.runners.go.preset import go_for
from gate.lab.runners.javascript.presets import vitest_or_jest
from gate.lab.runners.one_shot import OneShot
from gate.lab.runners.preset import Preset
from gate.lab.runners.pytest.runner import Pytest
from gate.lab.runners.runner import Runner
from gate.lab.workspace.pool import Workspaces
from gate.testid import file_of

# Each is given a project and a test file in it, and gives None if that file is not its own.
PRESETS: tuple[Callable[[Project, str], Preset | None], ...] = (go_for, vitest_or_jest)


def runner_for(workspaces: Workspaces, tests: Sequence[str]) -> Runner:
    """`tests` are those under study, whose freezes the runner lifts."""
    found = (find(workspaces.project, file_of(test)) for test in tests[:1] for find in PRESETS)
    preset = next(filter(None, found), None)
    return OneShot(workspaces, preset, tests) if preset else Pytest(workspaces, tests)

"""Runs trials under Vitest and Jest. This file holds what the catalog knows of them before any test runs."""

from __future__ import annotations

import json
from pathlib import Path

from gate.lab.project import Project
from gate.lab.runners.javascript.package import runner_of
from gate.lab.runners.runner import Family, Harness, Preset
from gate.lab.shell import Step
from gate.languages import catalog
from gate.selection.javascript import set_up_files

_SETTINGS = r"""(?x) package\.json | [jt]sconfig.*\.json | \.(babelrc|swcrc|mocharc|npmrc|env)(\..*)? | setupTests\..*
    | (vite|vitest|jest|babel|playwright)([.-].*)?[.-](config|setup|workspace|preset)\..* | .*\.snap"""
_HELPER = rb"""(?mx) (from|require\() \s* ['"](vitest|@jest/globals|node:test)['"]
    | ^\s* (expect\.extend|jest\.mock) \("""


def vitest_or_jest(project: Project, file: str) -> Preset | None:
    from gate.lab.runners.javascript.presets import Jest, Vitest  # Only a project that needs them waits.

    found = runner_of(project.root / file, project.root)
    return {"vitest": Vitest, "jest": Jest}[found[0]](project) if found else None


def _start(file: Path, top: Path) -> Path | None:
    """In a workspace, that may be above the nearest package."""
    found = runner_of(file, top)
    return found[1] if found else None


def _loads(path: str, text: str) -> list[str]:
    return [name + ending for name in set_up_files(path, text) for ending in ("", *catalog.JAVASCRIPT.extensions)]


def _hook(folder: Path, command: Step) -> dict[str, str]:
    """Node loads `preload.cjs` before any program, also through npm or make. It knows Playwright too."""
    preload = json.dumps(str(Path(__file__).resolve().parent / "hook" / "preload.cjs"), ensure_ascii=False)
    return {"NODE_OPTIONS": f"{command.variables.get('NODE_OPTIONS', '')} --require {preload}".lstrip()}


JAVASCRIPT = Family(
    names=("Vitest", "Jest"),
    language=catalog.JAVASCRIPT,
    harness=Harness(_SETTINGS, ("__mocks__", "__tests__"), _HELPER, _loads),
    start=_start,
    preset=vitest_or_jest,
    hook=_hook,
)

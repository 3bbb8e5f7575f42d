"""Runs trials under Vitest and Jest.

This file holds what is known before any test runs: a test's runner, where that starts, and where it is installed.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from gate.errors import GateError
from gate.lab.project import Project
from gate.lab.runners.runner import Family, Harness, Preset
from gate.lab.shell import Step
from gate.languages import catalog
from gate.selection import javascript as config
from gate.selection.commands import commands_in
from gate.selection.javascript import set_up_files

_SETTINGS = r"""(?x) package\.json | [jt]sconfig.*\.json | \.(babelrc|swcrc|mocharc|npmrc|env)(\..*)? | setupTests\..*
    | (vite|vitest|jest|babel|playwright)([.-].*)?[.-](config|setup|workspace|preset)\..* | .*\.snap"""
_HELPER = rb"""(?mx) (from|require\() \s* ['"](vitest|@jest/globals|node:test)['"]
    | ^\s* (expect\.extend|jest\.mock) \("""
_RUNNERS = ("vitest", "jest")
_MANAGERS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "package-lock.json": "npm"}


class PackageScript(NamedTuple):
    """How `package.json` starts the runner: `TZ=UTC jest --config ci.js` has one variable, and then three words."""

    variables: dict[str, str]
    words: list[str]

    def options(self) -> Iterator[tuple[str, str]]:
        """Each word, with what its value would be."""
        for word, following in zip(self.words, [*self.words[1:], ""], strict=False):
            name, has_value, value = word.partition("=")
            yield name, value if has_value else following


def runner_of(file: Path, root: Path) -> tuple[str, Path] | None:
    """`vitest` or `jest`, and the folder to start it in. None if the test is another runner's.

    That folder is the nearest with the runner's settings or a script for it. Failing that, it is the nearest that
    depends on the runner. What the test imports decides between the two.
    """
    imported = config.imported_runner(_text(file))
    wanted = [name for name in _RUNNERS if not imported or name in imported]
    above = [folder for folder in file.parents if folder.is_relative_to(root)]
    for shows in (_starts, _depends_on):
        if found := next(((name, folder) for folder in above for name in wanted if shows(folder, name)), None):
            return found
    packages = [folder for folder in above if (folder / "package.json").is_file()]
    return (wanted[0], packages[0]) if imported and wanted and packages else None


def _starts(folder: Path, runner: str) -> bool:
    files = (file for file in folder.glob("*") if config.is_main(file.name))
    return bool(script(folder, runner).words) or any(
        config.runner_set_up_by(file.name, _text(file)) == runner for file in files
    )


def _depends_on(folder: Path, runner: str) -> bool:
    return any(runner in _table(folder, key) for key in ("devDependencies", "dependencies"))


def script(folder: Path, runner: str) -> PackageScript:
    """The part of the `test` script that starts the runner, or else that of the first script which does."""
    scripts = _table(folder, "scripts")
    for name in sorted(scripts, key=lambda name: (name != "test", not name.startswith("test"))):
        for words in commands_in(scripts[name]) if runner in scripts[name] else ():
            if any(re.fullmatch(rf"(\S*/)?{runner}(\.m?js)?", word) for word in words):
                settings = [word for word in words if re.fullmatch(r"[A-Z_][A-Z\d_]*=[^$`]*", word)]
                variables = dict(word.split("=", 1) for word in settings)
                return PackageScript(variables, [word for word in words if word not in settings])
    return PackageScript({}, [])


def installed(package: str, folder: Path) -> Path | None:
    """Where Node finds a package from this folder."""
    places = (above / "node_modules" / package for above in (folder, *folder.parents))
    return next((place for place in places if (place / "package.json").is_file()), None)


def not_installed(package: str, folder: Path, version: str = "") -> GateError:
    """With the line that installs it, for the project's own package manager."""
    above = (folder, *folder.parents)
    if any((each / ".pnp.cjs").is_file() for each in above):
        return GateError(
            f"{folder} uses Yarn's Plug'n'Play, and the gate looks for {package} in node_modules",
            "set `nodeLinker: node-modules` in .yarnrc.yml, or give the ledger a [[runner]] table",
        )
    manager = next((name for each in above for lock, name in _MANAGERS.items() if (each / lock).is_file()), "npm")
    line = f"{manager} install"
    if not any(_depends_on(each, package) for each in above):
        at_top = manager == "pnpm" and (folder / "pnpm-workspace.yaml").is_file()
        line = f"{manager} add -D {'-w ' if at_top else ''}{package}{f'@{version}' if version else ''}"
    return GateError(f"{package} is not installed for {folder}", f"run `{line}` there")


def manifest(folder: Path) -> dict[str, object]:
    """Its `package.json`, or nothing if it has none."""
    file = folder / "package.json"
    try:
        return config.manifest(_text(file))
    except ValueError as error:
        raise GateError(f"{file} is not JSON: {error}", "mend that first") from None


def _table(folder: Path, key: str) -> dict[str, str]:
    return config.table_in(manifest(folder), key)


def _text(file: Path) -> str:
    try:
        return file.read_text("utf-8-sig", "replace")
    except OSError:
        return ""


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

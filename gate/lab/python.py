"""The Python that runs a project's tests. It is often not the gate's own, and may be of another version."""

from __future__ import annotations

import filecmp
import os
import shutil
import subprocess
import sys
from ast import literal_eval
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from gate import visitor
from gate.errors import GateError
from gate.lab.shell import Step

REMEDY = "activate the tests' environment, or name its Python with --python"
_SECONDS = 60
_SOURCES = ("src", "lib")
_DESCRIBE = """
import sys
sys.path = [each for each in sys.path if each]
import site
from importlib.util import find_spec
origins = [getattr(find_spec(name), "origin", None) or "" for name in ("pytest", "gate")]
sites = site.getsitepackages() + [site.getusersitepackages()] * bool(site.ENABLE_USER_SITE)
print("\\n" + ascii((sys.executable, sys.version_info[:2], sys.prefix, tuple(sys.path), tuple(sites), *origins)))
"""


class Python(NamedTuple):
    """What an interpreter says of itself. `pytest` and `gate` are the files of those packages there, or empty."""

    executable: str
    version: tuple[int, int]
    prefix: str
    path: tuple[str, ...]
    sites: tuple[str, ...]
    pytest: str
    gate: str

    @property
    def is_own(self) -> bool:
        return self.prefix == sys.prefix

    @property
    def typed(self) -> str:
        """Its name in a printed command: `python`, if that is this interpreter."""
        found = shutil.which("python") or ""
        is_beside = os.path.dirname(found) == os.path.dirname(self.executable)
        return "python" if is_beside and os.path.samefile(found, self.executable) else self.executable

    def with_gate(self, module: str) -> Step:
        """Like `python -m module`, in a process that can import the gate."""
        if self.is_own:
            return Step({}, (self.executable, "-m", module))
        return Step(visitor.libraries(), (self.executable, str(visitor.SCRIPT), module))

    def require_pytest(self) -> None:
        if self.version < (3, 10):
            raise GateError(f"the gate runs tests under Python 3.10 or later, and {self.executable} is older", REMEDY)
        if not self.pytest:
            raise GateError(f"this command runs your tests, and {self.executable} has no pytest", REMEDY)
        if self.gate and not Path(self.gate).with_name("muting").is_dir():
            raise GateError(f"{self.gate} takes the name of the gate's package", "run the tests by a [[runner]] table")

    def installed_copies(self, *folders: Path) -> dict[Path, bool]:
        """The packages in `src/` that are also installed, as by `pip install .`, and whether each copy is the same."""
        homes = [folder / name for folder in folders for name in _SOURCES if str(folder / name) not in self.path]
        return {
            file.parent: _holds_all_of(file.parent, copy)
            for home in homes
            for file in home.glob("*/__init__.py")
            for site in self.sites
            if (copy := Path(site, file.parent.name)).joinpath(file.name).is_file()
        }

    def outdated_copy(self, root: Path, path: str) -> Path | None:
        """The installed file that an import finds in place of this one, as for `src/shop/tax.py`, if the two differ."""
        file, top = root / path, (root / path).parent
        while top != root and (top / "__init__.py").is_file():
            top = top.parent
        homes = [home for home in file.parents if home.name in _SOURCES or home == top != file.parent]
        homes = [home for home in homes if root in home.parents and str(home) not in self.path]
        return next((copy for copy in self._copies(file, homes) if not filecmp.cmp(file, copy, False)), None)

    def has_copy(self, root: Path, path: str) -> bool:
        """Whether this very module is installed, as it is under tox: `shop/tax.py` for `src/shop/tax.py`."""
        file, homes = root / path, [root / home for home in Path(path).parents]
        return any(file.stat().st_size and filecmp.cmp(file, copy, False) for copy in self._copies(file, homes))

    def _copies(self, file: Path, homes: list[Path]) -> Iterator[Path]:
        """The installed files that are imported by the name which this one has from any of these folders."""
        copies = (Path(site, file.relative_to(home)) for home in homes for site in self.sites)
        return (copy for copy in copies if copy.is_file() and file.is_file())


def python_for(root: Path, start: Path) -> Python:
    """The one that the user names, or else the first to have pytest, or else the likeliest. Tests start in `start`."""
    paths = os.environ.get("PYTHONPATH", "")
    if named := os.environ.get(visitor.PYTHON_VARIABLE):
        if found := _described(_in_environment(named) if os.path.isdir(named) else named, paths):
            return found
        raise GateError(f"{named} is not a Python that runs", "give --python an interpreter, or its environment")
    tried = []
    for found in filter(None, (_described(each, paths) for each in _candidates(root, start))):
        if found.pytest:
            return found
        tried.append(found)
    return tried[0]


def _candidates(root: Path, start: Path) -> Iterator[str]:
    active = [os.environ.get("VIRTUAL_ENV")]
    if os.environ.get("CONDA_DEFAULT_ENV") != "base":  # conda activates that one in every shell.
        active.append(os.environ.get("CONDA_PREFIX"))
    nearby = [str(folder / ".venv") for folder in (start, *start.parents) if folder.is_relative_to(root)]
    yield from map(_in_environment, filter(None, (*active, *nearby)))
    yield sys.executable
    yield from filter(None, map(shutil.which, ("python", "python3")))  # As in CI, where there may be no environment.


def _in_environment(folder: str) -> str:
    places = [os.path.join(folder, name) for name in ("bin/python", "Scripts/python.exe", "python.exe")]
    return next(filter(os.path.isfile, places), places[0])


@cache
def _described(executable: str, paths: str) -> Python | None:
    with suppress(OSError, subprocess.SubprocessError, ValueError, SyntaxError, TypeError, IndexError):
        env = os.environ | {"PYTHONPATH": paths}
        said = subprocess.run([executable, "-c", _DESCRIBE], input=b"", capture_output=True, env=env, timeout=_SECONDS)
        return Python(*literal_eval(said.stdout.decode("ascii", "replace").splitlines()[-1]))
    return None


@cache
def can_import(python: Python, library: str) -> bool:
    """Whether a trial can: the project has it, or the gate's copy is not compiled for another version."""
    env, argv = python.with_gate(__name__)
    return not subprocess.run([*argv, library], input=b"", capture_output=True, env={**os.environ, **env}).returncode


def _holds_all_of(package: Path, copy: Path) -> bool:
    names = [file.relative_to(copy) for file in copy.rglob("*") if file.is_file() and "__pycache__" not in file.parts]
    return all((package / name).is_file() and filecmp.cmp(package / name, copy / name, False) for name in names)


if __name__ == "__main__":  # `can_import` runs this in the project's Python.
    visitor.share(sys.argv[1])
    import_module(sys.argv[1])

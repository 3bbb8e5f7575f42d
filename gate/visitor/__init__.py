"""Lets parts of the gate run inside a project's Python, where the gate is not installed and nothing may be.

`path/gate_visitor.py` makes the package `gate` importable there, and nothing else. The lab starts it as a script.
`gate run` puts its folder on PYTHONPATH, where pytest and tox take it for an installed plugin.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

SCRIPT = Path(__file__).with_name("path") / "gate_visitor.py"
PYTHON_VARIABLE = "GATE_TEST_PYTHON"
"""Holds what `--python` names."""
_BESIDE_THE_GATE = str(Path(__file__).parents[2])
_PYTHON, _LIBRARIES = "GATE_OWN_PYTHON", "GATE_OWN_LIBRARIES"
_BORROWED = ("coverage", "landlock", "pathspec", "psutil", "time_machine", "tomli")

IS_VISITING = hasattr(sys.modules["gate"], "is_visiting")
OWN_PYTHON = os.environ.get(_PYTHON, sys.executable) if IS_VISITING else sys.executable
_folders = os.environ.get(_LIBRARIES, _BESIDE_THE_GATE).split(os.pathsep)
_hidden: dict[str, ModuleType] = {}


def libraries() -> dict[str, str]:
    """The variable that tells a visitor where the gate's libraries are. There is none if they are beside the gate."""
    found = {str(Path(spec.origin).parents[1]) for spec in map(find_spec, _BORROWED) if spec and spec.origin}
    return {} if found == {_BESIDE_THE_GATE} else {_LIBRARIES: os.pathsep.join(sorted(found))}


def variables(environ: Mapping[str, str]) -> dict[str, str]:
    """The variables that bring the plugin into each pytest of a command."""
    paths = filter(None, (environ.get("PYTHONPATH"), str(SCRIPT.parent)))
    return {"PYTHONPATH": os.pathsep.join(paths), _PYTHON: sys.executable, **libraries()}


@contextmanager
def our_own(library: str) -> Iterator[None]:
    """Within this, `import library` gives the gate's copy. Outside it the project has its own version, or none.

    with our_own("tomli"):
        import tomli
    """
    if not IS_VISITING:
        yield
        return
    theirs, finder = _unload(library, sys.modules), _Lender(library)
    sys.modules.update(_unload(library, _hidden))
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        _hidden.update(_unload(library, sys.modules))
        sys.modules.update(theirs)


def share(library: str) -> None:
    """Lend a library of which a process can have only one copy, unless the project has it."""
    if IS_VISITING and not find_spec(library):
        sys.meta_path.append(_Lender(library))


def _unload(library: str, modules: dict[str, ModuleType]) -> dict[str, ModuleType]:
    return {name: modules.pop(name) for name in list(modules) if name.partition(".")[0] == library}


class _Lender:
    """Finds one library among the gate's, and its compiled half, such as `_time_machine` or tomli's `…__mypyc`."""

    def __init__(self, library: str) -> None:
        self._names = library, f"_{library}"

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name.partition(".")[0] in self._names or name.endswith("__mypyc"):
            return PathFinder.find_spec(name, path or _folders)
        return None

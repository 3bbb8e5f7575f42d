"""Which lines each test executes, by coverage.py, in this process and in the Python processes that it starts."""

from __future__ import annotations

import os
import sys
from collections import defaultdict
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

import coverage

_IMPORTING = "import"
_STARTER = """\
import importlib.machinery, importlib.util, os, sys
try:
    from gate.lab.inside.tracing import follow
except ImportError:
    pass  # This interpreter is not the tests' own.
else:
    follow()
_here = os.path.dirname(__file__)
_hidden = importlib.machinery.PathFinder.find_spec("sitecustomize", [path for path in sys.path if path != _here])
if _hidden:
    _hidden.loader.exec_module(importlib.util.module_from_spec(_hidden))
"""
_SETTINGS = """\
[run]
parallel = true
sigterm = true
patch = _exit
core = ctrace
disable_warnings = no-data-collected, already-imported, no-ctracer
"""


def _folder() -> Path:
    return Path(os.environ["GATE_LAB_HOME"], "tmp", "gate-coverage")


def _start() -> coverage.Coverage:
    """What runs while a module is imported goes to a context of its own: being imported is not being tested."""
    tree = os.environ["GATE_LAB_TREE"]
    measure = coverage.Coverage(
        data_file=str(_folder() / "data"),
        config_file=str(_folder() / "settings"),
        include=[f"{tree}/*"],
        auto_data=True,
    )
    execute, depth = SourceFileLoader.exec_module, [0]

    def importing(loader: SourceFileLoader, module: ModuleType) -> None:
        if not loader.path.startswith(tree):
            return execute(loader, module)
        depth[0] += 1
        measure.switch_context(_IMPORTING)
        try:
            return execute(loader, module)
        finally:
            depth[0] -= 1
            if not depth[0]:
                measure.switch_context(os.environ.get("GATE_LAB_TEST", _IMPORTING))

    setattr(SourceFileLoader, "exec_module", importing)  # noqa: B010
    measure.start()
    measure.switch_context(os.environ.get("GATE_LAB_TEST", _IMPORTING))
    return measure


def follow() -> None:
    """Called as a test's subprocess starts."""
    if _folder().is_dir() and "gate.lab.inside.main" not in sys.orig_argv:
        _start()


class Tracer:
    def __init__(self) -> None:
        _folder().mkdir(exist_ok=True)
        (_folder() / "settings").write_text(_SETTINGS)
        (_folder() / "sitecustomize.py").write_text(_STARTER)
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, (str(_folder()), os.environ.get("PYTHONPATH"))))
        os.environ["GATE_LAB_TEST"] = _IMPORTING
        self._tests: list[str] = []
        self._measure = _start()

    def switch(self, test: str) -> None:
        # A number, since an id can be too long or too odd for a variable.
        os.environ["GATE_LAB_TEST"] = context = str(len(self._tests))
        self._tests.append(test)
        self._measure.switch_context(context)

    def finish(self) -> dict[str, object]:
        self._measure.stop()
        self._measure.save()
        tree = os.environ["GATE_LAB_TREE"]
        lines: dict[str, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
        for file in _folder().glob("data.*"):
            data = coverage.CoverageData(str(file))
            try:
                data.read()
                for path in data.measured_files():
                    name = Path(os.path.relpath(path, tree)).as_posix()
                    for line, contexts in data.contexts_by_lineno(path).items():
                        for context in filter(str.isdecimal, contexts):
                            lines[self._tests[int(context)]][name].add(line)
            except coverage.CoverageException:  # Its process is still writing it, or was killed.
                continue
        return {"lines": {test: {path: sorted(each) for path, each in files.items()} for test, files in lines.items()}}

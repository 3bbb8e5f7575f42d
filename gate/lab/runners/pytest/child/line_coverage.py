"""Which lines each test executes and which files it reads, in this process and in the Python ones that it starts."""

from __future__ import annotations

import os
import subprocess
import sys
import traceback
from ast import literal_eval
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from io import FileIO
from pathlib import Path
from types import ModuleType
from typing import Any

from gate.evidence.failure import Place
from gate.lab.conditions.frames import ProjectFrames, listen, loaded_modules
from gate.lab.trial import Opened, Seen
from gate.languages.catalog import PYTHON
from gate.visitor import IS_VISITING, SCRIPT, our_own

with our_own("coverage"):
    import coverage

_IMPORTING = "import"
_POSITION_OF_ENV = 11
_VISIT = f"import runpy; runpy.run_path({str(SCRIPT)!a})['visit']()" if IS_VISITING else "pass"
_STARTER = f"""\
import importlib.machinery, importlib.util, os, sys
try:
    if sys.version_info < (3, 10):
        raise ImportError
    {_VISIT}
    from gate.lab.runners.pytest.child.line_coverage import follow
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


class _Measure:
    """Runs coverage.py in one process. Importing a module is not testing it, so that has a context of its own."""

    def __init__(self, test: str) -> None:
        # A test may clear the environment, so what is needed of it is read now.
        self._place = {name: os.environ[name] for name in ("GATE_LAB_HOME", "GATE_LAB_TREE")}
        self._folder, self.tree = _folder(), os.environ["GATE_LAB_TREE"]
        self._test, self._imports = test, 0
        os.environ.pop("COVERAGE_CORE", None)  # Not every core has contexts.
        self._place |= {name: value for name, value in os.environ.items() if name.startswith("GATE_OWN_")}
        self.coverage = coverage.Coverage(
            data_file=str(self._folder / "data"),
            config_file=str(self._folder / "settings"),
            include=[f"{os.path.dirname(self.tree)}/*"],  # The tree's own name may look like a pattern.
            auto_data=True,
        )
        self._watch_imports()
        self._watch_subprocesses()
        self._watch_reads()
        with our_own("coverage"):  # It imports more of itself.
            self.coverage.start()
        self.switch(test)

    def switch(self, test: str) -> None:
        os.environ["GATE_LAB_TEST"] = self._test = test
        self.coverage.switch_context(test)

    def _watch_imports(self) -> None:
        execute = SourceFileLoader.exec_module

        def importing(loader: SourceFileLoader, module: ModuleType) -> None:
            if self._test == _IMPORTING or not loader.path.startswith(self.tree):
                return execute(loader, module)
            self._imports += 1
            if self._imports == 1:
                self.coverage.switch_context(_IMPORTING)
            try:
                return execute(loader, module)
            finally:
                self._imports -= 1
                if not self._imports:
                    self.coverage.switch_context(self._test)

        setattr(SourceFileLoader, "exec_module", importing)  # noqa: B010

    def _watch_reads(self) -> None:
        """Every process adds its reads to one file, a line for each."""
        frames, known = ProjectFrames(Path(self.tree)), set[str]()

        def note(path: str) -> None:
            if not path.startswith(self.tree + os.sep) or PYTHON.owns(path) or "__pycache__" in path:
                return
            stack = [(frames.path_of(frame.f_code.co_filename), line) for frame, line in traceback.walk_stack(None)]
            context = _IMPORTING if self._imports else self._test
            row = ascii((context, path[len(self.tree) + 1 :], [each for each in stack if each[0]]))
            if row not in known:
                known.add(row)
                with FileIO(self._folder / "opened", "a") as log:
                    log.write(f"{row}\n".encode())

        def opening(event: str, arguments: tuple[Any, ...]) -> None:
            if event != "open" or not arguments[2] & (os.O_WRONLY | os.O_TRUNC):
                with suppress(Exception):  # The test's own call will say what is wrong, or it has mocked what we use.
                    note(os.path.realpath(os.fsdecode(arguments[0])))

        listen(("open", "sqlite3.connect"), opening)

    def _watch_subprocesses(self) -> None:
        """Tests often give a subprocess an environment, or a PYTHONPATH, of their own."""
        start = subprocess.Popen.__init__

        def starting(process: Any, *arguments: Any, **options: Any) -> None:
            if len(arguments) < _POSITION_OF_ENV:
                given = os.environ if options.get("env") is None else options["env"]
                options["env"] = self.followed({os.fsdecode(name): os.fsdecode(given[name]) for name in given})
            start(process, *arguments, **options)

        setattr(subprocess.Popen, "__init__", starting)  # noqa: B010

    def followed(self, env: dict[str, str]) -> dict[str, str]:
        paths = [str(self._folder), *filter(None, env.get("PYTHONPATH", "").split(os.pathsep))]
        return env | self._place | {"GATE_LAB_TEST": self._test, "PYTHONPATH": os.pathsep.join(dict.fromkeys(paths))}


def _folder() -> Path:
    return Path(os.environ["GATE_LAB_HOME"], "tmp", "gate-coverage")


def _real(file: object) -> str:
    return os.path.realpath(file) if isinstance(file, str) and "site-packages" not in file else ""


def follow() -> None:
    """Called as a test's subprocess starts."""
    is_a_trial = "gate.lab.runners.pytest.child.main" in sys.orig_argv
    if "GATE_LAB_HOME" in os.environ and _folder().is_dir() and not is_a_trial:
        _Measure(os.environ.get("GATE_LAB_TEST", _IMPORTING))


class Tracer:
    """Gathers the lines of each test, from this process and from those that the test starts."""

    def __init__(self) -> None:
        self._folder = _folder()
        self._folder.mkdir(exist_ok=True)
        (self._folder / "settings").write_text(_SETTINGS)
        (self._folder / "sitecustomize.py").write_text(_STARTER)
        (self._folder / "opened").write_text("")
        self._tests: list[str] = []
        self._measure = _Measure(_IMPORTING)
        os.environ.update(self._measure.followed(dict(os.environ)))  # For multiprocessing and os.system.

    def switch(self, test: str) -> None:
        # A number, since an id can be too long or too odd for a variable.
        self._measure.switch(str(len(self._tests)))
        self._tests.append(test)

    def finish(self, seen: Seen) -> Seen:
        self._measure.coverage.stop()
        self._measure.coverage.save()
        lines: dict[str, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
        modules = [vars(each).get("__file__") for each in loaded_modules().values()]
        tree = self._measure.tree + os.sep
        loaded = {Path(file[len(tree) :]).as_posix() for file in map(_real, modules) if file.startswith(tree)}
        for file in self._folder.glob("data.*"):
            data = coverage.CoverageData(str(file))
            try:
                data.read()
                for path in data.measured_files():
                    name = Path(os.path.relpath(path, self._measure.tree)).as_posix()
                    loaded.add(name)
                    for line, contexts in data.contexts_by_lineno(path).items():
                        for context in filter(str.isdecimal, contexts):
                            lines[self._tests[int(context)]][name].add(line)
            except coverage.CoverageException:  # Its process is still writing it, or was killed.
                continue
        by_test = {test: dict(files) for test, files in lines.items()}
        return seen._replace(lines=by_test, loaded=tuple(sorted(loaded)), opened=tuple(self._opened()))

    def _opened(self) -> Iterator[Opened]:
        for row in (self._folder / "opened").read_text().split("\n")[:-1]:
            context, path, callers = literal_eval(row)
            test = self._tests[int(context)] if context.isdecimal() else ""
            yield Opened(test, Path(path).as_posix(), tuple(Place(*each) for each in callers))

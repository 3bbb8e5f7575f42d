"""Hands out the copies of the working tree in which trials run, and removes them afterwards.

A command has one `LabFolder`, with one snapshot of the tree. Each of its sessions has `Workspaces`, whose every `Lane`
is a copy of that snapshot. So a file that the user saves meanwhile changes no verdict.
"""

from __future__ import annotations

import errno
import itertools
import os
import posixpath
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path

from gate import visitor
from gate.forges.catalog import TOKEN_VARIABLES
from gate.lab.project import Project
from gate.lab.python import Python, python_for
from gate.lab.trial import Trial
from gate.lab.workspace.confinement import CONFINED, WRITABLE, Outside, has_landlock
from gate.lab.workspace.copy import Layout, Workspace, create, entries, is_file, remove_tree, walk
from gate.lab.workspace.layout import sealed, survey, with_edits, without_links
from gate.lab.workspace.processes import MARKER, Interrupts, kill_strays
from gate.languages.catalog import PYTHON

# For each path, a git mode and the content that it gets in every copy. None deletes it.
Edits = Mapping[str, tuple[str, bytes] | None]
_BUILT = re.compile(
    r"""(?x) \.(c|cc|cpp|cxx|cu|h|hpp|pyx|pxd|pxi|f|f90|proto|lock)$ | (package-lock\.json | pnpm-lock\.yaml)$
    | (^|/) (setup\.py | Pipfile | Cargo\.toml | CMakeLists\.txt | meson\.build
      | (requirements|constraints).*\.(txt|in))$"""
)
_GIT_PLACES = (
    "DIR WORK_TREE INDEX_FILE COMMON_DIR OBJECT_DIRECTORY ALTERNATE_OBJECT_DIRECTORIES PREFIX NAMESPACE".split()
)
_OF_THE_OUTER_RUN = ("PYTEST_CURRENT_TEST", visitor.PYTHON_VARIABLE, "GATE_RUN", "GATE_RUN_LEDGER")
_NOT_FOR_TESTS = {*(f"GIT_{name}" for name in _GIT_PLACES), *TOKEN_VARIABLES, *_OF_THE_OUTER_RUN}
_VISITOR = str(visitor.SCRIPT.parent)
_PREFIX = "gate-lab-"
_MOST_OUTPUT = 20_000
_FULL = 1 << 20
_NEARLY_FULL = 1 << 30


class LabFolder(ExitStack):
    """The temporary folder of one command. It is made when first needed, and removed as the `with` block ends."""

    def __init__(self) -> None:
        super().__init__()
        self._numbers = itertools.count()
        self._snapshots: dict[Path, Layout] = {}

    @cached_property
    def path(self) -> Path:
        from filelock import FileLock

        path = Path(tempfile.mkdtemp(prefix=_PREFIX)).resolve()
        self.callback(_remove, path)
        self.enter_context(FileLock(path / "lock"))
        (path / "snapshots").mkdir()
        return path

    def new_place(self) -> Path:
        return self.path / str(next(self._numbers))

    def snapshot(self, root: Path, shared: Sequence[Path]) -> Layout:
        """The tree as it was when this was first asked."""
        if root not in self._snapshots:
            (home := self.path / "snapshots" / str(len(self._snapshots))).mkdir()
            layout: Layout = {}
            for name, (kind, source) in survey(root, shared, self.path, home / "history").items():
                with suppress(FileNotFoundError):  # The user has deleted it meanwhile.
                    if kind != "link":
                        create(f"{home}/{name}", kind, source)
                    layout[name] = kind, f"{home}/{name}" if kind == "file" else source
            self._snapshots[root] = layout
        return self._snapshots[root]

    def require_room(self, failure: str) -> None:
        """Raises OSError if a test may have failed only because the disk is full."""
        says_so = "ENOSPC" in failure or os.strerror(errno.ENOSPC).lower() in failure.lower()
        if shutil.disk_usage(self.path).free < (_NEARLY_FULL if says_so else _FULL):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self.path.parent))


def remove_abandoned(outside: Outside) -> None:
    """Remove the folders of commands that were killed. What their tests put in a copy may be a user's, and stays."""
    from filelock import FileLock

    for item in entries(os.path.realpath(tempfile.gettempdir())):
        lab = Path(item.path)
        # One with no `snapshots` has yet to take its lock.
        if item.name.startswith(_PREFIX) and not item.is_symlink() and os.path.isdir(lab / "snapshots"):
            with suppress(OSError):  # Its command is still running, or is another user's.
                if sys.platform != "win32" and item.stat().st_uid != os.getuid():
                    continue
                with FileLock(lab / "lock", timeout=0):
                    _keep_what_tests_wrote(lab, outside)
                _remove(lab)


def _keep_what_tests_wrote(lab: Path, outside: Outside) -> None:
    copied = {name for home in (lab / "snapshots").iterdir() for name, _ in walk(home)}
    for home in (Path(item.path) for item in entries(str(lab)) if item.name.isdigit()):
        kill_strays(home)
        outside.keep(home, [name for name, status in walk(home) if is_file(status) and name not in copied])


def _remove(lab: Path) -> None:
    remove_tree(lab)
    if sys.pycache_prefix:  # Python has kept the copies' bytecode there.
        remove_tree(bytecode_folder(lab))


def bytecode_folder(folder: Path) -> Path:
    """Where Python keeps the bytecode of a folder's modules, if PYTHONPYCACHEPREFIX is set."""
    return Path(sys.pycache_prefix or "", *folder.parts[1:])


class Workspaces:
    """What a runner needs to run tests safely: copies of the tree, the record of writes outside them, and Ctrl-C."""

    def __init__(self, project: Project, lab: LabFolder, shared: Sequence[Path]) -> None:
        self.project, self.lab, self.shared = project, lab, shared
        self.outside = Outside()
        self.interrupts = Interrupts()
        self.confined = False
        """Whether every trial is: the copies hold a patch, or a skip has been lifted."""
        self.layout: Layout = {}
        self.edited: Collection[str] = ()
        self._places: list[Path] = []

    @cached_property
    def python(self) -> Python:
        return python_for(self.project.root, self.project.root / self.project.folder)

    @cached_property
    def installed(self) -> dict[Path, bool]:
        return self.python.installed_copies(self.project.root, self.project.root / self.project.folder)

    def open(self, edits: Edits | None, warn: Callable[[str], None]) -> None:
        """Take the snapshot. `edits` put a patch in the copies, and are empty if that patch is checked out."""
        remove_abandoned(self.outside)
        for package in (package for package, is_same in self.installed.items() if not is_same):
            warn(
                f"{self.python.executable} has an installed copy of {package.name} that differs from this tree's. If"
                " the tests import it, the gate sees none of their code: install the project with `pip install -e`."
            )
        layout = self.lab.snapshot(self.project.root, self.shared)
        if edits is not None:
            layout, self.confined = with_edits(layout, self.project.root, edits, self.new_place()), True
        self.layout, self.edited = without_links(layout, self.project.root, self.new_place(), warn), set(edits or ())

    def read(self, path: str) -> bytes:
        """A file as the copies have it, or nothing. One that is reached through a link has no copy."""
        parts = [self.project.root.name, *path.split("/")]
        for depth in range(1, len(parts) + 1):
            kind, source = self.layout.get("/".join(["tree", *parts[:depth]]), ("", ""))
            if kind == "link" and os.path.isfile(self.project.root / path):
                return (self.project.root / path).read_bytes()
        return Path(source).read_bytes() if kind == "file" else b""

    def close(self) -> None:
        for place in self._places:
            remove_tree(place)

    def new_place(self) -> Path:
        self._places.append(place := self.lab.new_place())  # Another lane's thread may append meanwhile.
        return place


class Lane(Workspace):
    """A copy of the tree in which one of a session's trials runs at a time. Each kind of runner has a subclass."""

    def __init__(self, workspaces: Workspaces) -> None:
        super().__init__(workspaces.new_place(), workspaces.project.root, workspaces.layout)
        self.workspaces, self.is_confined = workspaces, False
        self.folder = self.tree / workspaces.project.folder
        """Where the runner starts."""
        self.writable = [os.path.realpath(path) for path in (self.home, *workspaces.shared)]
        """Where a confined trial may write."""
        if sys.pycache_prefix:
            self._lend_bytecode()

    def reset(self, trial: Trial | None = None, layout: Layout | None = None) -> None:
        """Put the copy back as it was made, or as `layout` has it, and then write the trial's mutant in it."""
        layout = layout or self.pristine
        self.is_confined = self.workspaces.confined or bool(trial and trial.confined)
        self.restore(sealed(layout, self.workspaces.shared) if self.is_confined and not has_landlock() else layout)
        if trial and trial.mutant:
            self.overwrite(*trial.mutant)

    def shown(self, output: str) -> str:
        """The end of what a program printed, without the copy's own place in it."""
        return output[-_MOST_OUTPUT:].replace(f"{self.tree}{os.sep}", "").strip()

    def environment(self) -> dict[str, str]:
        """The variables of a process that runs tests here. Paths into the original lead to the copy instead."""
        root, python = self.workspaces.project.root, self.workspaces.python

        def moved(path: str) -> str:
            inside = Path(path).is_relative_to(root) and not Path(path).is_relative_to(python.prefix)
            return str(self.tree / Path(path).relative_to(root)) if inside and os.path.isabs(path) else path

        env = {
            name: os.pathsep.join(map(moved, value.split(os.pathsep))) if str(root) in value else value
            for name, value in os.environ.items()
            if name not in _NOT_FOR_TESTS and not name.startswith("PYTEST_XDIST_")
        }
        # An editable install names the original, and a test's own subprocesses must import the copy too. So must tests
        # whose installed copy is the same as the tree.
        same = [str(package.parent) for package, is_same in self.workspaces.installed.items() if is_same]
        own = [moved(path) for path in (*python.path, *same) if moved(path) != path and "site-packages" not in path]
        given = [path for path in env.pop("PYTHONPATH", "").split(os.pathsep) if path != moved(_VISITOR)]
        if paths := os.pathsep.join(dict.fromkeys((*given, *own) if any(given) else own)):
            env["PYTHONPATH"] = paths
        if not python.is_own:  # As if its environment were active.
            env["PATH"] = os.pathsep.join(filter(None, (os.path.dirname(python.executable), env.get("PATH"))))
            env |= visitor.libraries()
        env |= dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(self.home / "tmp"))
        env |= {MARKER: str(self.home), "GATE_LAB_ORIGIN": str(root), "GATE_LAB_TREE": str(self.tree)}
        return env | {WRITABLE: os.pathsep.join(self.writable), CONFINED: "1" if self.workspaces.confined else ""}

    def _lend_bytecode(self) -> None:
        """Copy the bytecode that PYTHONPYCACHEPREFIX keeps for the original, or the copy would compile every file."""
        modules = {name.removeprefix(f"tree/{self.tree.name}/") for name in self.pristine if PYTHON.owns(name)}
        unedited = modules.difference(self.workspaces.edited)
        for folder in set(map(posixpath.dirname, unedited)):
            place = bytecode_folder(self.tree / folder)
            for item in entries(str(bytecode_folder(self.workspaces.project.root / folder))):
                if posixpath.join(folder, PYTHON.file(item.name.partition(".")[0])) in unedited and item.is_file():
                    with suppress(OSError):  # It is only a cache, and may be read-only.
                        place.mkdir(parents=True, exist_ok=True)
                        shutil.copyfile(item.path, place / item.name)


def needs_a_build(path: str) -> bool:
    """Whether an edit to this file, such as C source or a lockfile, does nothing until it is built or installed."""
    return _BUILT.search(path) is not None

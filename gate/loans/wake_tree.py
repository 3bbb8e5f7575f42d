"""The tree in which a woken test runs: the code as the merge would have it, and the tests as the target has them."""

from __future__ import annotations

import posixpath
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from gate.errors import GateError
from gate.lab.project import Project, project_of
from gate.ledger.model import folder_of
from gate.source.suite import is_test_file
from gate.testid import file_of
from gate.vcs.change import WORKTREE, Change
from gate.vcs.tree import SUBMODULE, Tree
from gate.vcs.worktree import working_tree

# Each path's git mode and content, or None where it is deleted.
Edits = dict[str, "tuple[str, bytes] | None"]

# What pytest or Python reads unasked.
_SETTINGS = re.compile(
    r"\.?pytest\.(ini|toml)|pyproject\.toml|tox\.ini|setup\.cfg|(pytest|sitecustomize|usercustomize)\.py|entry_points\.txt"
)
_TEST_FOLDER = re.compile(r"(.*/)?([^/]*[_-])?(tests?|testing|checks|specs?)([_-][^/]*)?/")
_DATA = re.compile(r"(^|/)(test_[^/]*|_*(fixtures?|golden|goldens|expected|snapshots?|cassettes|baselines?)_*)/")
_USES_PYTEST = re.compile(rb"^((import|from) _?pytest\b|def pytest_)", re.MULTILINE)
# A change to these has no effect until something is built or installed.
_BUILT = re.compile(
    r"""(?x) \.(c|cc|cpp|cxx|cu|h|hpp|pyx|pxd|pxi|rs|go|java|kt|f|f90|proto|ts|tsx|lock)$
    | (^|/) (setup\.py | Pipfile | Cargo\.toml | CMakeLists\.txt | meson\.build
      | (requirements|constraints).*\.(txt|in))$"""
)


def judged_tree(change: Change, test: str, touched: Sequence[str]) -> Tree:
    """The change chooses neither the test nor the settings and fixtures that run it."""
    own = file_of(test)
    folder, beside = _TEST_FOLDER.match(own), folder_of(own)
    if any(path.startswith(beside) for path in touched):  # The test sits among the code.
        beside = ""

    def is_harness(path: str) -> bool:
        if path == own or is_test_file(path) or _SETTINGS.fullmatch(posixpath.basename(path)):
            return True
        if path in touched:  # The entry says that it is code, whatever it looks like.
            return False
        is_plugin = path.endswith(".py") and _USES_PYTEST.search(change.target.read(path) or b"")
        is_data = not path.endswith(".py") and (_DATA.search(path) or (beside and path.startswith(beside)))
        return bool(is_plugin or is_data or (folder and path.startswith(folder[0])))

    for path in touched:
        if is_harness(path):
            raise GateError(f"{path} is part of the tests or their settings, which are run as the target has them")
        if _BUILT.search(path) or _is_submodule(path, change.merged, change.target):
            raise GateError(f"{path} has to be built or installed, so the test might run its old version")
    return change.merged.taking(list(filter(is_harness, change.paths)), change.target)


def project_in(tree: Tree, test: str) -> Project:
    """Where pytest would start if that tree were checked out. Only the names of the files above the test decide."""
    file = PurePosixPath(file_of(test))
    if str(file) not in tree.files:
        raise GateError(f"the target has no file {file}")
    above = {str(folder) for folder in file.parents}
    with tempfile.TemporaryDirectory(prefix="gate-") as temporary:
        top = Path(temporary)
        (top / file).parent.mkdir(parents=True, exist_ok=True)
        for path in (".git", *(path for path in tree.files if (posixpath.dirname(path) or ".") in above)):
            (top / path).touch()
        return Project(tree.repo.root, project_of(top / file, top).folder)


def edits_for(change: Change, wanted: Tree, touched: Sequence[str]) -> Edits:
    """What turns a copy of the working tree into that tree. Ignored files, such as builds, stay."""
    assert change.range.base is not None
    on_disk = change.range.head == WORKTREE
    here = change.head if on_disk else working_tree(change.head.repo, change.range.base, change.target)
    paths = {path for path in {*here.files, *wanted.files} if here.files.get(path) != wanted.files.get(path)}
    if not on_disk:  # git does not report an edit to a file that is marked `assume-unchanged`.
        paths.update(touched)
    return {
        path: (wanted.files[path][:6], wanted.read(path) or b"") if path in wanted.files else None
        for path in sorted(paths)
        if not _is_submodule(path, here, wanted)
    }


def unlike_the_disk(root: Path, edits: Edits, touched: Sequence[str]) -> list[str]:
    """The touched files whose judged version is not the one that is checked out."""

    def on_disk(path: str) -> list[bytes] | None:
        return (root / path).read_bytes().splitlines() if (root / path).is_file() else None

    judged = {path: version and version[1].splitlines() for path, version in edits.items() if path in touched}
    return [path for path in judged if judged[path] != on_disk(path)]


def units(change: Change, touched: Sequence[str]) -> dict[str, list[str]]:
    """The packages and lone modules that hold the touched paths, each with its Python files."""
    files, found = change.merged.files, {}
    for path in touched:
        packages = [str(folder) for folder in PurePosixPath(path).parents if f"{folder}/__init__.py" in files]
        if packages:
            name = f"{packages[-1]}/"
        elif not path.endswith(".py"):
            continue
        elif path in files and path in change.target.files:
            name = path
        elif not (name := folder_of(path)):  # What is new or gone need not be loaded, but its folder must.
            continue
        if name not in found:
            found[name] = [
                each for each in files if each.startswith(name) and each.endswith(".py") and not is_test_file(each)
            ]
    return {name: inside for name, inside in found.items() if inside}


def _is_submodule(path: str, *trees: Tree) -> bool:
    return any(tree.files.get(path, "").startswith(SUBMODULE) for tree in trees)

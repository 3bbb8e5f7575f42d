"""How the store names a test, and how that name maps to the ids that users and ledgers write.

A key is what a report says, with tabs between the runner, the classname, the file and the title. Where two packages
have the path that a report gives, the key also has the folder of the one that holds the report.
"""

from __future__ import annotations

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from gate.junit.cases import JUnitCase, JUnitSuite
from gate.junit.matching import Matcher, reported_file
from gate.languages.catalog import PYTHON
from gate.ledger.disk import files_below, relative
from gate.testid import folders_of, is_source_path

PARTS = 4


def key_of(case: JUnitCase, root: Path) -> str:
    runner = "go" if case.by_go else "pytest" if case.suite.by_pytest else ""
    # pytest names the file only in its older format, and a change of format should not start a new history.
    file = "" if runner == "pytest" else case.file.replace("\\", "/").removeprefix(f"{root.as_posix()}/")
    classname = case.owner
    if runner == "pytest":
        module = PYTHON.file(re.sub(r"(\.[A-Z]\w*)+$", "", classname).replace(".", "/"))
        classname = _package(module, case.suite.report, root).replace("/", ".") + classname
    elif package := _package(reported_file(case), case.suite.report, root):
        file = package + reported_file(case)
    runner += f" {case.variant}" if case.variant else ""
    return "\t".join((*(part.replace("\t", " ") for part in (runner, classname, file)), case.title))


def variant_of(key: str) -> str:
    """Playwright's project, such as `webkit`, which follows the runner. Each has a history of its own."""
    return key.partition("\t")[0].partition(" ")[2]


@lru_cache(4096)
def _package(given: str, report: Path, root: Path) -> str:
    """The folder, such as `web/`, from which a report's path starts. Empty unless the path fits several files."""
    if not given or os.path.isabs(given):
        return ""
    folders = folders_of(relative(report.resolve(), root.resolve()))
    folder = next((each for each in folders if os.path.isfile(root / each / given)), "")
    return folder if folder and sum(f"/{path}".endswith(f"/{given}") for path in _sources(root)) > 1 else ""


@lru_cache(1)
def _sources(root: Path) -> list[str]:
    return list(filter(is_source_path, files_below(root)))


def _case_of(key: str, report: Path = Path()) -> JUnitCase:
    runner, classname, file, title = key.split("\t", PARTS - 1)
    runner = runner.partition(" ")[0]
    return JUnitCase(JUnitSuite(report, runner=runner), classname, title, file, by_go=runner == "go")


def reported_id(key: str) -> str:
    """The id that `gate results` shows."""
    return _case_of(key).id


def covered(keys: Iterable[str], tests: Iterable[str], root: Path, folder: str) -> dict[str, list[str]]:
    """For each of the ids, which are relative to `root`, the keys that it covers. `folder` is their ledger's."""
    found: dict[str, list[str]] = {test: [] for test in tests}
    matcher, report = Matcher(found, root, folder), root / folder / "report.xml"
    for key in keys if found else ():
        for match in matcher.matches(_case_of(key, report)):
            found[match.test].append(key)
    return found


class Speller:
    """Spells keys as test ids. `paths` are the project's files, among which a dotted classname is looked for."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._by_stem = defaultdict(list)
        for path in paths:
            if is_source_path(path):
                self._by_stem[posixpath.splitext(posixpath.basename(path))[0]].append(path)

    def id_of(self, key: str) -> str:
        case = _case_of(key)
        steps = case.classname.split(".")
        for length in range(len(steps), 0, -1):
            if path := self._only(PYTHON.file("/".join(steps[:length]))):
                return "::".join((path, *steps[length:], case.name))
        if case.is_prose and (path := self._only(case.file or case.classname)):
            return f"{path}::{case.name}"
        return case.id

    def _only(self, ending: str) -> str | None:
        """The file that has this path or, since a runner may start in a folder, the only one whose path ends so."""
        namesakes = self._by_stem.get(posixpath.splitext(posixpath.basename(ending))[0], ())
        fitting = [path for path in namesakes if f"/{path}".endswith(f"/{ending}")]
        if ending in fitting:
            return ending
        return fitting[0] if len(fitting) == 1 else None

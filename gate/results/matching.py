"""Which of the ledger's ids a reported case falls under. A report seldom names files, so ids are mapped to cases."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from gate.results.junit import Case
from gate.source.ids import is_source_path, split_id

_BY_CLASS = (".py", ".java", ".kt", ".scala", ".groovy")
_SEPARATOR = re.compile(" [>\u203a] |::")


class Match(NamedTuple):
    test: str
    by_title: bool
    """The report names no file, so another file's test of the same title would match too."""


class _Wanted(NamedTuple):
    test: str
    titles: tuple[str, ...]
    """What is left of the id once the case's classname or file is accounted for."""
    by_title: bool = False


class Matcher:
    """Ids are relative to `root`. `folder` is the ledger's, where a runner is likely to have been started."""

    def __init__(self, tests: Iterable[str], root: Path, folder: str) -> None:
        self._ids = {test: split_id(test) for test in tests if test}
        self._spellings = {path: list(_spellings(path, root, folder)) for path, _, _ in self._ids.values() if path}
        self._wanted = lru_cache(4096)(self._wanted_in)

    def matches(self, case: Case) -> list[Match]:
        wanted = self._wanted(case.classname, case.file.replace("\\", "/"))
        return [Match(each.test, each.by_title) for each in wanted if _is_named(case, each)]

    def _wanted_in(self, classname: str, file: str) -> list[_Wanted]:
        found = []
        for test, (path, names, params) in self._ids.items():
            if params is not None:
                names = (*names[:-1], f"{names[-1]}[{params}]")
            if path is None:
                if test == classname or test.startswith(f"{classname}::") or classname.startswith(f"{test}$"):
                    found.append(_Wanted(test, (test[len(classname) + 2 :],) if test[len(classname) :] else ()))
            elif path.endswith(_BY_CLASS):
                found += self._in_class(test, path, names, classname)
            elif is_source_path(place := file or classname.replace("\\", "/")) and " " not in place.rpartition("/")[2]:
                place = place.removeprefix("./")
                if place in self._spellings[path] or (re.match("/|.:|file:", place) and place.endswith(f"/{path}")):
                    found.append(_Wanted(test, names))
            elif names and (
                not path.endswith(".go") or f"/{classname}".endswith(posixpath.dirname(f"/{path}").rstrip("/"))
            ):
                found.append(_Wanted(test, names, by_title=True))
        return found

    def _in_class(self, test: str, path: str, names: tuple[str, ...], classname: str) -> Iterator[_Wanted]:
        for spelling in self._spellings[path]:
            module = posixpath.splitext(spelling)[0].replace("/", ".")
            if classname == module or classname.startswith((f"{module}.", f"{module}$")):
                classes = tuple(filter(None, re.split(r"[.$]", classname[len(module) :])))
                own = names[1:] if not path.endswith(".py") and names[:1] == (module.rpartition(".")[2],) else names
                if own[: len(classes)] == classes[: len(own)]:
                    yield _Wanted(test, own[len(classes) :])
                return


def _spellings(path: str, root: Path, folder: str) -> Iterator[str]:
    """The path from each folder that a runner may have taken for its root, unless that names another file."""
    steps = path.split("/")
    for start in range(len(steps)):
        short = "/".join(steps[start:])
        if path == folder + short or not start or not any((root / at / short).exists() for at in ("", folder)):
            yield short


def _is_named(case: Case, wanted: _Wanted) -> bool:
    if not wanted.titles:
        return True
    title = " ".join(_SEPARATOR.split("::".join(wanted.titles)))
    # node gives the describe blocks as suites, and the other runners put them in the name.
    chains = [case.name, *(" > ".join((*case.suite.names[at:], case.name)) for at in range(len(case.suite.names)))]
    for chain in chains if wanted.by_title or not case.classname.count(".") else chains[:1]:
        parts = _SEPARATOR.split(chain)
        for end in range(len(parts), 0, -1):
            name = " ".join(parts[:end])
            # What follows may be parameters, a Go subtest, Java's argument types or an xdist group.
            if name.startswith(title) and re.fullmatch(
                r"(?:\([\w\s,.\[\]<>]*\))?(?:\[.*\])?(?:@\S+)?|/\S+", name[len(title) :], re.DOTALL
            ):
                return True
    return False

"""The tests that Maven's Surefire and Gradle's `test` task exclude. Profiles and other tasks exclude none."""

from __future__ import annotations

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple

from gate.languages.catalog import JVM
from gate.languages.model import Declared
from gate.selection.settings import JVM_FILES, Exclusion, Selector, glob_matches, line_of
from gate.testid import folders_of

_EXCLUDE = r"""\b(exclude|excludeTestsMatching)[ (]+((?:["'][^"'\n]+["'][, ]*)+)"""
_TEST_TASK = r"""(?m)^(?:(?:tasks\.)?test|tasks\.(?:named|withType)\W+(?:Test\W+)?[tT]est\b[^{\n]*)\s*\{"""


class _Pattern(NamedTuple):
    text: str
    line: int
    by_name: bool  # it is for `package.Class.method`, and not for a file


def without_comments(path: str, text: str) -> str:
    """A build file with its lines where they were, and without a pom's profiles, which apply only on request."""
    unread = r"(?s)<!--.*?-->|<profiles>.*?</profiles>" if path.endswith(".xml") else r"(?ms)^\s*(//[^\n]*|/\*.*?\*/)"
    return re.sub(unread, lambda found: "\n" * found[0].count("\n"), text)


class Jvm(Selector):
    EXTENSIONS = JVM.extensions

    def terms(self, folder: str) -> object:
        return [each.text for name in JVM_FILES for each in _excludes(folder + name, self._read(folder + name))]

    def _patterns(self, path: str, *, by_name: bool) -> Iterator[tuple[_Pattern, Exclusion]]:
        for settings in (folder + name for folder in folders_of(path) for name in JVM_FILES):
            for each in _excludes(settings, self._read(settings)):
                # Failsafe, a profile or another task may run what this one leaves to it.
                elsewhere = re.search(rf"include\w*\W+{re.escape(each.text.lstrip('*/.'))}", self._read(settings))
                if each.by_name == by_name and not elsewhere:
                    yield each, Exclusion(settings, each.line, f"exclude {each.text}")

    def file(self, path: str) -> Exclusion | None:
        stem = _class_path(path)
        if stem.endswith(("IT", "ITCase")):  # Failsafe runs these.
            return None
        for pattern, found in self._patterns(path, by_name=False):
            glob = re.sub(r"\.(?:java|class|kt|\*)$", "", pattern.text)
            if found.path.endswith(".xml"):
                glob = f"**/{glob.replace('.', '/')}"
            if glob_matches(glob, stem, found.path):
                return found
        return None

    def filters(self, path: str) -> object:
        return [pattern.text for pattern, _ in self._patterns(path, by_name=True)]

    def test(self, path: str, test: Declared) -> Iterator[Exclusion]:
        whole = _class_path(path).replace("/", ".")
        classes = (whole, whole.rpartition(".")[2])
        for pattern, found in self._patterns(path, by_name=True):
            if any(fnmatchcase(each + end, pattern.text) for each in classes for end in ("", f".{test.names[-1]}")):
                yield found


@lru_cache(maxsize=1024)
def _excludes(path: str, text: str) -> list[_Pattern]:
    return list(_in_pom(text) if path.endswith(".xml") else _in_gradle(path, text))


def _in_pom(text: str) -> Iterator[_Pattern]:
    """Maven refuses to start on a file that does not parse, so such a file excludes nothing."""
    if "exclude" not in text:
        return
    from defusedxml import ElementTree

    try:
        project = ElementTree.fromstring(text.lstrip())
    except (ElementTree.ParseError, ValueError):
        return
    for plugin in project.iterfind("{*}build//{*}plugin"):
        if plugin.findtext("{*}artifactId", "").strip() == "maven-surefire-plugin":
            for exclude in plugin.iterfind(".//{*}exclude"):
                for pattern in re.findall(r"[^\s,]+", exclude.text or ""):
                    yield _Pattern(pattern, line_of(text, "<excludes", pattern), by_name=False)


def _in_gradle(path: str, text: str) -> Iterator[_Pattern]:
    """Groovy and Kotlin spell these calls alike, so both are searched as text."""
    text = without_comments(path, text)
    for task in re.finditer(_TEST_TASK, text):
        for call in re.compile(_EXCLUDE).finditer(text, task.end(), _block_end(text, task.end())):
            for pattern in re.findall(r"""[^\s,"']+""", call[2]):
                yield _Pattern(pattern, text.count("\n", 0, call.start()) + 1, by_name=call[1] != "exclude")


def _class_path(path: str) -> str:
    return re.sub(r"^(?:.*/)?src/\w+/(?:java|kotlin)/|\.\w+$", "", path)


def _block_end(text: str, start: int) -> int:
    depth = 1
    for brace in re.compile("[{}]").finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return brace.start()
    return len(text)

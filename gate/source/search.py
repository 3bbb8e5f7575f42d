"""Matches the ids in other runners' reports to files and to the tests in them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache

from gate.source.outline import Names, Outline

_FILES_INDEXED = 256


class Paths:
    """The files of a revision, by their names and, for Go, by their folders' names."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._named: dict[str, list[str]] = defaultdict(list)
        self._packages: dict[str, list[str]] = defaultdict(list)
        for path in paths:
            folder, _, name = path.rpartition("/")
            self._named[name].append(path)
            if name.endswith("_test.go"):
                self._packages[folder].append(path)
        self._packages_by_ending: dict[str, list[str]] = defaultdict(list)
        for package in self._packages:
            for ending in _endings(package):
                self._packages_by_ending[ending].append(package)

    def ending(self, suffix: str, folder: str) -> list[str]:
        named = self._named.get(suffix.rpartition("/")[2], ())
        return [path for path in named if f"/{path}".endswith(f"/{suffix}") and _is_under(path, folder)]

    def of_class(self, names: Names, folder: str) -> Iterator[tuple[list[str], Names]]:
        """Files that may hold `classname::name`, likeliest first, with the names to look for in them."""
        classname, *rest = names
        parts = classname.split(".")
        for length in range(len(parts), 0, -1):
            yield self.ending("/".join(parts[:length]) + ".py", folder), (*parts[length:], *rest)
        *package, classes = parts
        outer = classes.partition("$")[0]
        # Kotlin's folders need not follow its packages.
        for suffix in ("/".join([*package, outer]) + ".java", "/".join([*package, outer]) + ".kt", f"{outer}.kt"):
            yield self.ending(suffix, folder), (*classes.split("$"), *rest)
        if rest:
            yield self._package(classname, folder), tuple(rest)
            for module in reversed(names[:-1]):
                yield self.ending(f"{module}.rs", folder) + self.ending(f"{module}/mod.rs", folder), tuple(rest)
            yield self.ending("src/lib.rs", folder) + self.ending("src/main.rs", folder), tuple(rest)

    def _package(self, name: str, folder: str) -> list[str]:
        """The test files of the Go package whose folder has the longest ending in common with its import path."""
        for ending in _endings(name):
            if packages := [each for each in self._packages_by_ending.get(ending, ()) if _is_under(f"{each}/", folder)]:
                return [path for package in packages for path in self._packages[package]]
        return self._packages.get(folder, [])


class Words:
    """Files by the words in them, so that a name is not searched for in every file."""

    def __init__(self, contents: Iterable[tuple[str, bytes]]) -> None:
        self._all: set[str] = set()
        self._paths: dict[str, set[str]] = defaultdict(set)
        for path, content in contents:
            self._all.add(path)
            text = content.decode(errors="replace")
            # The second pattern finds the word that follows an escape, such as `two` in "one\\ntwo".
            for word in {*re.findall(r"\w+", text), *re.findall(r"\\\w(\w+)", text)}:
                self._paths[word].add(path)

    def holding(self, text: str) -> list[str]:
        """The files that have every word of a text."""
        sets = [self._paths.get(word, set()) for word in re.findall(r"\w+", text)]
        return sorted(min(sets, key=len, default=self._all).intersection(*sets))


def _endings(path: str) -> list[str]:
    """`a/b/c`, `b/c` and `c`."""
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def matching(path: str, outline: Outline, names: Names, param: str | None) -> tuple[list[Names], bool]:
    """The tests or groups that a runner would report under these names, and whether that is certain."""
    if path.endswith(".rs"):  # The id has the modules of the file too.
        for start in range(len(names)):
            if names[start:] in outline.groups or names[start:] in outline.tests:
                return [names[start:]], True
    title = _flat(names)
    if path.endswith(".go"):
        return _longest_start(title.replace("/", " "), _go_titles(outline))
    whole, tails = _titles(outline)
    for wanted in (f"{title}[{param}]" if param is not None else title, title, re.sub(r"\s*\(.*", "", title)):
        if found := whole.get(wanted) or tails.get(wanted):
            return found, True
    return [each for each in outline.tests if _fills(each, title)], False


@lru_cache(maxsize=_FILES_INDEXED)
def _titles(outline: Outline) -> tuple[dict[str, list[Names]], dict[str, list[Names]]]:
    """Some runners give the whole chain of describe blocks, and some only its tail. This has the tests by each."""
    whole, tails = defaultdict(list), defaultdict(list)
    for names in (*outline.groups, *outline.tests):
        whole[_flat(names)].append(names)
        for start in range(1, len(names)):
            tails[_flat(names[start:])].append(names)
    return whole, tails


@lru_cache(maxsize=_FILES_INDEXED)
def _go_titles(outline: Outline) -> dict[str, Names]:
    declared = sorted((*outline.groups, *outline.tests), key=len)
    return {" ".join(name.replace(" ", "_") for name in each).replace("/", " "): each for each in declared}


def _longest_start(title: str, titles: dict[str, Names]) -> tuple[list[Names], bool]:
    """A subtest of a table has no declaration of its own, so the test that runs it stands for it."""
    start = title
    while start and start not in titles:
        start = start.rpartition(" ")[0]
    return ([titles[start]], start == title) if start in titles else ([], False)


def _flat(names: Names) -> str:
    return " ".join(re.sub(" [>\u203a] ", " ", " ".join(names)).split())


def _fills(names: Names, title: str) -> bool:
    """Whether a title is what a template such as `adds %i and $b` may become."""
    for start in range(len(names)):
        first, *parts = re.split(r"%[psdifjo#]|\$\{[^}]*\}|\$[\w.]+", _flat(names[start:]))
        if parts and "".join([first, *parts]).strip() and title.startswith(first) and title.endswith(parts[-1]):
            return all(part in title for part in parts)
    return False


def _is_under(path: str, folder: str) -> bool:
    return not folder or path.startswith(f"{folder}/")

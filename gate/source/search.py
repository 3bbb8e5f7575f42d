"""Matches the ids in other runners' reports to files and to the tests in them."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from gate.source.outline import Names, Outline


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

        def shared(package: str) -> int:
            return len(posixpath.commonprefix([package.split("/")[::-1], name.split("/")[::-1]]))

        packages = [package for package in self._packages if _is_under(f"{package}/", folder)]
        best = max(map(shared, packages), default=0)
        chosen = [package for package in packages if (shared(package) == best if best else package == folder)]
        return [path for package in chosen for path in self._packages[package]]


def matching(path: str, outline: Outline, names: Names, param: str | None) -> tuple[list[Names], bool]:
    """The tests or groups that a runner would report under these names, and whether that is certain."""
    declared = [*outline.groups, *outline.tests]
    if path.endswith(".rs"):  # The id has the modules of the file too.
        declared_tails = [each for each in declared if names[-len(each) :] == each]
        if declared_tails:
            return [max(declared_tails, key=len)], True
    title = _flat(names)
    if path.endswith(".go"):
        title = title.replace("/", " ")
        declared_titles = {
            each: " ".join(name.replace(" ", "_") for name in each).replace("/", " ") for each in declared
        }
        return _longest_start(title, declared_titles)
    for wanted in (f"{title}[{param}]" if param is not None else title, title, re.sub(r"\s*\(.*", "", title)):
        # Some runners give the whole chain of describe blocks, and some the title alone.
        found = [each for each in declared if _flat(each) == wanted]
        found = found or [each for each in declared if any(_flat(each[at:]) == wanted for at in range(len(each)))]
        if found:
            return found, True
    return [each for each in outline.tests if _fills(each, title)], False


def _longest_start(title: str, titles: dict[Names, str]) -> tuple[list[Names], bool]:
    """A subtest of a table has no declaration of its own, so the test that runs it stands for it."""
    starts = [each for each, spelt in titles.items() if f"{title} ".startswith(f"{spelt} ")]
    longest = sorted(starts, key=len)[-1:]
    return longest, any(titles[each] == title for each in longest)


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

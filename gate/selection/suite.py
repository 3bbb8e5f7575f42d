"""The tests of one revision: which of them a file holds, what an id names, and which the runners leave out."""

from __future__ import annotations

import functools
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from gate.errors import TooLarge, reading
from gate.languages.catalog import GO, GO_TEST_NAME, JAVASCRIPT, JVM, PYTHON, RUST, is_go_test, language_of
from gate.languages.model import MAX_SOURCE_BYTES, Declared, Files, Located, Names, Outline
from gate.selection.pytest import Pytest
from gate.selection.settings import Exclusion, Selector, glob_matches, grouped
from gate.testid import folders_of, is_under, split_id

if TYPE_CHECKING:
    from gate.languages.checks import Bodies
    from gate.selection.commands import Invocation

_TEST_FOLDERS = frozenset(("test", "tests", "__tests__", "__snapshots__", "__mocks__", "testdata", "e2e"))
_compiled = functools.cache(re.compile)  # A change may have 10,000 paths, and the cache in `re` is slower.
_DOCUMENTS = (".md", ".rst", ".txt")
_GO_MODULE = r'(?m)^\s*module\s+"?([^\s"]+)'
_TEST_SIGN = rb"def\s+test|Test|#\[[\w:(]*test|(?<![.\w])[xf]?(?:it|test|describe|suite|specify)\s*[.(]"


def is_test_file(path: str) -> bool:
    """Whether a path is, by the usual conventions, a test or something that only tests use."""
    *folders, name = path.split("/")
    if not _TEST_FOLDERS.isdisjoint(folders):
        return True
    # Below the top, a Python package may be called `spec` and hold ordinary code.
    if "spec" in folders and (folders[0] == "spec" or not PYTHON.owns(name) or PYTHON.stem(name).endswith("_spec")):
        return True
    language = language_of(name)
    return language is not None and _compiled(language.test_file, re.DOTALL).fullmatch(name) is not None


def scan(path: str, content: bytes) -> tuple[Declared, ...]:
    """The tests in a file. There are none in a language that we do not read."""
    return tuple(_outline(path, content).tests.values())


def _outline(path: str, content: bytes | None) -> Outline:
    language = language_of(path)
    with reading(path):
        return language.parser.outline(path, content) if language and content is not None else Outline(exact=False)


class Suite:
    """The tests of one revision. Suites that share a `cache` read each content once."""

    def __init__(self, tree: Files, cache: dict[Any, Any] | None = None) -> None:
        self._tree, self.files = tree, tree.files
        self._cache: dict[tuple[str, str], Outline] = {} if cache is None else cache
        self.locate, self.bodies = functools.cache(self._locate), functools.cache(self._bodies)
        self.text, self.exclusion = functools.cache(self._text), functools.cache(self._exclusion)
        self.pytest = Pytest(self.files, self.text)

    def may_hold_tests(self, path: str) -> bool:
        """Whether a runner may look for tests in a file of this name, by default or by a `python_files` setting."""
        if not (language := language_of(path)):
            return False
        return language.tests_beside_code or is_test_file(path) or (language is PYTHON and self.pytest.names_file(path))

    def tests(self, path: str) -> tuple[Declared, ...]:
        outline = self._outline(path)
        return (*outline.tests.values(), *self.pytest.chosen(path, outline.helpers.values()))

    def _bodies(self, path: str) -> Bodies:
        """The code of a file's tests. It keeps the file's syntax tree, so ask only about files that a change edits."""
        from gate.languages.checks import Bodies

        language, content = language_of(path), self._code(path)
        with reading(path):
            found = language.parser.bodies(path, content, self.pytest) if language and content else None
        return found or Bodies(exact=content is not None or path not in self.files)

    def unparsed(self, path: str) -> int | None:
        """The first line of a file that does not parse. Tests and marks near it may have been missed."""
        return self._outline(path).unparsed

    def markable(self, path: str) -> tuple[Declared, ...]:
        """What a skip mark may sit on: each test, and each class that has none of its own but may inherit some."""
        outline, tests = self._outline(path), self.tests(path)
        filled = {test.names[:length] for test in tests for length in range(len(test.names))}
        heirs = [names for names in outline.groups if names in outline.open and names not in filled]
        return (*tests, *(Declared(names, outline.groups[names], outline.open[names]) for names in heirs))

    @cached_property
    def selectors(self) -> tuple[Selector, ...]:
        """The reader of each language's settings. To add one, list it here."""
        from gate.selection import javascript, jvm  # Most checks change no settings, and need not load these.

        return self.pytest, javascript.JavaScript(self.files, self.text), jvm.Jvm(self.files, self.text)

    def selector(self, path: str) -> Selector:
        return next((each for each in self.selectors if path.endswith(each.EXTENSIONS)), Selector({}, self.text))

    def _exclusion(self, path: str) -> Exclusion | None:
        """The setting that leaves out a whole file, unless a command of the project names it or its folder."""
        found = self.selector(path).file(path)
        if found and found.within:
            places = (path, *(folder[:-1] for folder in folders_of(path)))
            inside = [place for place in places if is_under(place, found.within)]
            if any(glob_matches(glob, place, source) for glob, source in self._given.items() for place in inside):
                return None
        return found

    def exclusions(self, path: str, test: Declared) -> list[Exclusion]:
        """The setting that leaves out the whole test, or else one for each parameter that is left out."""
        if found := self.exclusion(path):
            return [found]
        by_name = list(self.selector(path).test(path, test))
        whole = next((each for each in by_name if each.param is None), None)
        return [whole] if whole else by_name

    @cached_property
    def runs(self) -> list[Invocation]:
        """Each command of the project that runs tests, or the gate."""
        from gate.selection.tasks import runs_of_project

        return runs_of_project(self.files, self.text)

    @cached_property
    def _given(self) -> dict[str, str]:
        from gate.selection.tasks import paths_given_to_pytest

        return paths_given_to_pytest(self.files, self.text)

    def _locate(self, test_id: str, folder: str = "") -> Located:
        """Finds a test by its id. A path starts at the root; a `classname::name` is looked for under `folder`."""
        path, names, param = split_id(test_id)
        folder = folder.rstrip("/")
        if path is not None and path in self.files:
            return self._in_file(path, names, param)
        if re.match(r"[\w/.-]*/test_\w+::(\w+::)*test_", test_id):  # It is a pytest id without its `.py`.
            return Located("absent")
        if path is None:
            return self._in_class(names, param, folder)
        if any(parent[:-1] in self.files for parent in folders_of(path)):
            return Located("unsure")  # It is in a submodule, or behind a link.
        if PYTHON.owns(path):
            return Located("absent")
        # Other runners give paths from their own root, and a Go package may be called `nats.go`.
        short = path.removeprefix(f"{folder}/")
        if paths := self._ending(short, folder):
            return self._in_any(paths, names, param)
        if GO.owns(path) and not is_go_test(path):
            return self._in_class((short, *names), param, folder)
        return Located("absent")

    def _read(self, path: str) -> bytes | None:
        with suppress(TooLarge):  # The revision's own limit is a wider one.
            content = self._tree.read(path) if path in self.files else None
            if len(content or b"") <= MAX_SOURCE_BYTES:
                return content
        raise TooLarge(path, f"is larger than {MAX_SOURCE_BYTES >> 20} MiB")

    def _text(self, path: str) -> str:
        return re.sub(r"\r\n?", "\n", (self._read(path) or b"").decode("utf-8-sig", "replace"))

    def _code(self, path: str) -> bytes | None:
        """A file's content, to be parsed. None for another language, or a huge file with no sign of a test."""
        if language_of(path) is None:
            return None
        try:
            return self._read(path)
        except TooLarge:
            if is_test_file(posixpath.basename(path)) or re.search(_TEST_SIGN, self._tree.read(path) or b""):
                raise
            return None

    def _searched(self, path: str) -> bytes:
        """A file's content, to be searched. A file that is too large counts as empty, and the search ends "unsure"."""
        with suppress(TooLarge):
            return self._tree.read(path) or b""
        return b""

    def _outline(self, path: str) -> Outline:
        key = (self.files.get(path, ""), posixpath.splitext(path)[1])
        if key not in self._cache:
            self._cache[key] = _outline(path, self._code(path))
        return self._cache[key]

    def _in_class(self, names: Names, param: str | None, folder: str) -> Located:
        """Finds an id that names no file, such as `com.shop.TaxTest::adds` or `example.com/shop::TestAdds`."""
        is_import_path = "/" in names[0] or names[0] in self._go_modules
        is_go = is_import_path and names[1:] and re.match(GO_TEST_NAME, names[1])
        if is_go and (package := self._go_package(names[0], folder)) is not None:
            return self._in_any(package, names[1:], param)
        nearest = Located("unsure")
        for paths, inner in self._files_of_class(names, folder):
            found = _merged([self._in_file(path, inner, param) for path in paths])
            if found.tests or found.marks:
                return found
            if paths and JVM.owns(paths[0]) and all(self._outline(p).under(inner[:1]) for p in paths):
                return self._in_any(paths, inner, param)
            if not nearest.path and len(paths) == 1 and not RUST.owns(paths[0]):
                nearest = found
        return nearest if nearest.path or not names[1:] else self._by_title(names, param, folder)

    def _files_of_class(self, names: Names, folder: str) -> Iterator[tuple[list[str], Names]]:
        """Files that may hold `classname::name`, likeliest first, with the names to look for in them."""
        classname, *rest = names
        parts = classname.split(".")
        for length in range(len(parts), 0, -1):
            yield self._ending(PYTHON.file("/".join(parts[:length])), folder), (*parts[length:], *rest)
        *package, classes = parts
        outer = classes.partition("$")[0]
        # Kotlin's folders need not follow its packages.
        java, kotlin = JVM.extensions
        for suffix in ("/".join([*package, outer]) + java, "/".join([*package, outer]) + kotlin, outer + kotlin):
            yield self._ending(suffix, folder), (*classes.split("$"), *rest)
        if rest:
            yield self._go_package(classname, folder) or self._go_tests.get(folder, []), tuple(rest)
            modules = [(module, f"{module}/mod") for module in reversed(names[:-1])]
            for stems in (*modules, ("src/lib", "src/main")):
                yield [path for stem in stems for path in self._ending(RUST.file(stem), folder)], tuple(rest)

    def _ending(self, suffix: str, folder: str) -> list[str]:
        """The files in a folder whose paths end like this."""
        named = self._by_name.get(posixpath.basename(suffix), ())
        return [path for path in named if f"/{path}".endswith(f"/{suffix}") and is_under(path, folder)]

    def _go_package(self, name: str, folder: str) -> list[str] | None:
        """The test files of the Go package with this import path. None if no folder is known to be that package."""
        modules = [module for module in self._go_modules if is_under(name, module)]
        if module := max(modules, key=len, default=None):
            packages = [(root + name.removeprefix(module)).strip("/") for root in self._go_modules[module]]
            return [path for package in packages for path in self._go_tests.get(package, ())]
        for above in reversed(folders_of(name)):  # `a/b/c` may be the folder `a/b/c`, `b/c` or `c`.
            ending = "/" + name.removeprefix(above)
            if packages := [each for each in self._go_tests if f"/{each}".endswith(ending) and is_under(each, folder)]:
                return [path for package in packages for path in self._go_tests[package]]
        return None

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        return grouped((path.rpartition("/")[2], path) for path in self.files)

    @cached_property
    def _go_tests(self) -> dict[str, list[str]]:
        return grouped((posixpath.dirname(path), path) for path in self.files if is_go_test(path))

    @cached_property
    def _go_modules(self) -> dict[str, list[str]]:
        """The folders that hold a `go.mod`, by the module that it names."""
        modules = {path: re.search(_GO_MODULE, self.text(path)) for path in self._by_name.get(GO.manifest, ())}
        return grouped((module[1], posixpath.dirname(path)) for path, module in modules.items() if module)

    def _in_any(self, paths: list[str], names: Names, param: str | None) -> Located:
        """Like `_in_file`, for a test that must be in one of these files."""
        found = [self._in_file(path, names, param) for path in paths]
        return Located("absent") if all(each.presence == "absent" for each in found) else _merged(found)

    @cached_property
    def _scripts(self) -> Words:
        paths = (path for path in self.files if JAVASCRIPT.owns(path) and is_test_file(path))
        return Words((path, self._searched(path)) for path in paths)

    def _by_title(self, names: Names, param: str | None, folder: str) -> Located:
        """Finds a JavaScript test by its title. The classnames of Jest, Mocha and node:test name no file."""
        paths = [path for path in self._scripts.holding(names[-1]) if is_under(path, folder)]
        for wanted in (names, names[1:]):
            if found := [each for path in paths if (each := self._in_file(path, wanted, param)).tests]:
                return _merged(found)
        return Located("unsure")

    def _in_file(self, path: str, names: Names, param: str | None) -> Located:
        language, outline = language_of(path), self._outline(path)
        if language is None:
            has_examples = not path.endswith(_DOCUMENTS) or re.search(rb">>>|```", self._searched(path) or b">>>")
            return Located("unsure" if names or has_examples else "absent", path)
        if names or PYTHON.owns(path):
            found = language.parser.find(path, outline, names, param, self.pytest)
        else:
            found = outline.located("present", path, [()])
        return found._replace(unparsed=outline.unparsed) if outline.unparsed else found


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


def _merged(found: list[Located]) -> Located:
    """What several files say of one id. If more than one has the test, a mark in any of them counts."""
    likely = [each for each in found if each.tests] or (found if len(found) == 1 else [])
    if len(likely) == 1 and likely[0].presence != "absent":
        return likely[0]
    first = max(likely, key=lambda each: len(each.silencing_marks), default=Located("unsure"))
    marks = tuple(mark for each in likely for mark in each.marks)
    return Located("unsure", first.path, first.line, marks, tuple(test for each in likely for test in each.tests))

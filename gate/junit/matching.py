"""Which of the ledger's ids a reported case falls under. A report seldom names files, so ids are mapped to cases.

A runner decorates a test's name, and an id may leave the decoration out:

    [webkit] till > opens      till > opens      till
    rounds(int)[2]             rounds(int)       rounds
    test_pays[eur]@db          test_pays[eur]    test_pays
    TestPay/eur                TestPay

JUnit 5 may replace a method's name altogether. The failure's stack, or else the source, then tells the method.
"""

from __future__ import annotations

import posixpath
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from difflib import get_close_matches
from functools import cached_property, lru_cache
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from gate.junit.cases import JUnitCase
from gate.junit.go import GO_TEST, package_of
from gate.languages.catalog import GO, JVM, PYTHON, RUST
from gate.ledger.disk import files_below, relative
from gate.secrets import MARK, mask, stands_for
from gate.testid import escaped_id, file_of, is_source_path, parse_id, split_id

_BY_CLASS = (*PYTHON.extensions, *JVM.extensions, ".scala", ".groovy")
_QUALIFIED = re.compile(r"[\w$]+(\.[\w$]+)+")
_JS_TEST_FILE = re.compile(r"[._-](test|spec)\.\w+$|/__tests__/")
_SEPARATOR = re.compile(" [>\u203a] |::")
# A name, and what may follow it: Java's argument types, then parameters and their text, then an xdist group.
_DECORATED = re.compile(r"(((.+?)(?:[({][\w\s,.\[\]<>$]*[)}])?)(?:\[.*\]|(?<=[)}]) ?\[\d+\] .*)?)(?:@\S+)?", re.DOTALL)
_STRING = r'"((?:\\.|[^"\\])*)"'
_ANNOTATED = re.compile(
    r'((?:@[\w.]+(?:\((?:"(?:\\.|[^"\\])*"|[^()"]|\([^()]*\))*\))?\s+)+)(?:[\w<>]+\s+)+(\w+|`[^`]+`)\s*\('
)
_ALIKE = 0.85
_TEMPLATES = {"ParameterizedTest": "[{index}] {arguments}", "RepeatedTest": "repetition {current} of {total}"}


class Match(NamedTuple):
    """A ledger's id that covers a reported case."""

    test: str
    title: str = ""
    """What is left of the id once the case's classname or file is accounted for."""
    by_title: bool = False
    """The report names no file, so another file's test of the same title would match too."""

    def place_of(self, case: JUnitCase) -> Hashable:
        """The widest part of the case's report that is sure to come from one file."""
        if not case.suite.names:
            return object()
        return case.suite if self.test == f"{case.classname}::{case.name}" else case.suite.outermost


class Matcher:
    """Finds the ids, relative to `root`, that cover a case. The runner probably started in the ledger's `folder`."""

    def __init__(self, tests: Iterable[str], root: Path, folder: str) -> None:
        self._by_class: dict[str, list[str]] = defaultdict(list)
        self._by_path: dict[str, dict[str, tuple[str, ...]]] = defaultdict(dict)
        for test in dict.fromkeys(filter(None, tests)):
            path, names, params = split_id(test)
            if path is None:
                self._by_class[_outer_class(test)].append(test)
            else:
                self._by_path[path][test] = names if params is None else (*names[:-1], f"{names[-1]}[{params}]")
        self.doubts: dict[str, list[str]] = {}
        """The paths that reports gave and that fit several files."""
        self._root, self._folder = root, folder
        self._packages = {path: package_of(path, root) for path in self._by_path if GO.owns(path)}
        self._displayed = lru_cache(4096)(self._display_names)
        self._in_files = lru_cache(4096)(self._wanted_in_files)

    def matches(self, case: JUnitCase) -> list[Match]:
        if not case.classname and case.message == "collection skipped":  # pytest skipped a whole module
            return [Match(test) for test in self._in_module(case)]
        owner = "" if case.has_no_class else case.classname
        wanted = (*self._in_classes(case), *self._in_files(owner, reported_file(case), case.suite.report))
        if wanted and not case.method and case.may_be_displayed:
            fitting = {method for method, shown in self._displayed(case.classname) if shown.fullmatch(case.name)}
            case.method = fitting.pop() if len(fitting) == 1 else ""
        found = [each for each in wanted if _is_titled(case, each)]
        return list(self._by_stack(case, found)) if case.frames else found

    def _display_names(self, classname: str) -> list[tuple[str, re.Pattern[str]]]:
        """The methods of each file that may hold a JVM class, and how they are shown."""
        endings = tuple(f"/{_outer_class(classname).replace('.', '/')}{each}" for each in JVM.extensions)
        files = (self._root / path for path in self._jvm_files if f"/{path}".endswith(endings))
        return [
            each for file in files if file.is_file() for each in _display_names_in(file.read_text("utf-8", "replace"))
        ]

    @cached_property
    def _jvm_files(self) -> list[str]:
        return list(filter(JVM.owns, files_below(self._root)))

    def _by_stack(self, case: JUnitCase, matches: list[Match]) -> Iterator[Match]:
        """Where two files have one title and the report names neither, a failure's stack tells whose it is."""
        for match in matches:
            path = parse_id(match.test).file
            if not path or not match.by_title:
                yield match
                continue
            own = {file for file in case.frames if self._means(file, case.suite.report, path)}
            others = [file for file in case.frames if _JS_TEST_FILE.search(file) and file not in own]
            # A file of the same name may be this one, seen from inside a container.
            if own or not others or any(posixpath.basename(file) == posixpath.basename(path) for file in others):
                yield match._replace(by_title=not own or bool(others))

    def _in_classes(self, case: JUnitCase) -> Iterator[Match]:
        """The `classname::name` ids that may cover the case."""
        for classname in {case.classname, case.owner}:
            for test in self._by_class.get(_outer_class(classname), ()):
                if test.startswith(f"{classname}::"):
                    yield Match(test, test[len(classname) + 2 :], case.has_no_class)
                elif f"{classname}$".startswith(f"{test}$") and not (case.by_node and classname == case.owner):
                    yield Match(test, "", case.has_no_class)

    def _wanted_in_files(self, classname: str, file: str, report: Path) -> list[Match]:
        """The `path::name` ids that may cover the cases of one class and file."""
        found: list[Match] = []
        for path, tests in self._by_path.items():
            if path.endswith(_BY_CLASS):
                classes = self._classes_in(path, classname, report)
                found += [] if classes is None else _below(path, classes, tests)
            elif file and self._means(file, report, path):
                found += [Match(test, "::".join(names)) for test, names in tests.items()]
            elif package := self._packages.get(path):
                if f"/{package}".endswith(f"/{classname}"):  # Some reporters cut the import path short.
                    short = classname != package
                    found += [Match(test, "::".join(names), short) for test, names in tests.items() if names]
            elif not file and _may_hold(path, classname):
                for test, names in tests.items():
                    found += [Match(test, title, True) for title in _titles(path, names)]
        return found

    def _classes_in(self, path: str, classname: str, report: Path) -> tuple[str, ...] | None:
        """What follows the file in a dotted classname, if the classname starts with that file."""
        steps = path.split("/")
        for given in ("/".join(steps[start:]) for start in range(len(steps))):
            module = posixpath.splitext(given)[0].replace("/", ".")
            if classname == module or classname.startswith((f"{module}.", f"{module}$")):
                classes = tuple(filter(None, re.split(r"[.$]", classname[len(module) :])))
                return classes if self._means(given, report, path) else None
        return None

    def _means(self, given: str, report: Path, path: str) -> bool:
        """Whether the report means `path`, and no other file, when it says `given`.

        That starts from the runner's root, which no report names.
        """
        if not f"/{path}".endswith(f"/{given}") and not given.endswith(f"/{path}"):
            return False
        others = self._namesakes[posixpath.basename(path)]
        if re.match("/|.:|file:", given):
            return path == max((other for other in others if given.endswith(f"/{other}")), key=len, default=None)
        beside = relative(report.resolve().parent, self._root.resolve()).split("/")

        def likelihood(file: str) -> tuple[int, bool, bool]:
            # A runner writes its report below its root, and is most often started by the ledger or at the top.
            base = file.removesuffix(given)
            shared = takewhile(bool, map(str.__eq__, base.split("/"), beside))
            return sum(shared), base.startswith(self._folder), base in ("", self._folder)

        fitting = {file: likelihood(file) for file in others if f"/{file}".endswith(f"/{given}")}
        best = sorted(file for file in fitting if fitting[file] == max(fitting.values()))
        if path in best and len(best) > 1:
            self.doubts[given] = best
        return best == [path]

    @cached_property
    def _namesakes(self) -> dict[str, set[str]]:
        found = defaultdict(set)
        for path in (*self._by_path, *files_below(self._root, set(map(posixpath.basename, self._by_path)))):
            found[posixpath.basename(path)].add(path)
        return found

    def _in_module(self, case: JUnitCase) -> Iterator[str]:
        for path, tests in self._by_path.items():
            if self._classes_in(path, case.name, case.suite.report) == ():
                yield from tests
        yield from self._by_class.get(case.name, ())


def spellings(case: JUnitCase, listed: str) -> set[str]:
    """The ids that a user might write for a case: by its classname and, if the id `listed` has a file, by that."""
    name = case.method or re.sub(r"^(\w+)[({].*", r"\1", case.name)
    found = {case.id, f"{case.classname}::{name}"}
    if path := parse_id(listed).file:
        classes = re.split(r"[.$]", case.classname)
        for title in (name, case.title, case.title.replace(" > ", "::")):
            found |= {"::".join((path, *classes[start:], title)) for start in range(len(classes) + 1)}
    return found


def _below(path: str, classes: tuple[str, ...], tests: dict[str, tuple[str, ...]]) -> Iterator[Match]:
    for test, names in tests.items():
        # On the JVM the file is the outer class, which an id may or may not repeat.
        own = names[1:] if not PYTHON.owns(path) and names[:1] == (Path(path).stem,) else names
        # `orders.test_api` is a module in a folder called orders, and no class of orders.py.
        in_package = not own and classes and classes[0][0].islower()
        if own[: len(classes)] == classes[: len(own)] and not in_package:
            yield Match(test, "::".join(own[len(classes) :]))


def _outer_class(classname: str) -> str:
    return file_of(classname).partition("$")[0]


def _titles(path: str, names: tuple[str, ...]) -> set[str]:
    """The titles that a report may give a test. For nextest, `src/orders.rs::settles` is `orders::tests::settles`."""
    if not names:
        return set()
    if not RUST.owns(path):
        return {"::".join(names)}
    _, in_source, inside = RUST.stem(f"/{path}").rpartition("/src/")
    module = [part for part in inside.split("/") if in_source and part not in ("lib", "main", "mod")]
    return {"::".join((*start, *names)) for start in ((), module, (*module, "tests"))}


def reported_file(case: JUnitCase) -> str:
    """The case's file, if the report names it.

    Vitest and Playwright give the file as the classname, where others may give a title such as `reads a.js`.
    """
    name = case.classname
    is_file = not case.file and is_source_path(name) and (name in case.suite.names or name != case.name)
    return (name if is_file else case.file).replace("\\", "/").removeprefix("./")


def _may_hold(path: str, classname: str) -> bool:
    """Whether a case that names no file could come from this one."""
    if GO.owns(path):
        return f"/{classname}".endswith(posixpath.dirname(f"/{path}").rstrip("/"))
    return not _QUALIFIED.fullmatch(classname) or Path(path).stem in classname.split(".")


def _is_titled(case: JUnitCase, wanted: Match) -> bool:
    """Whether the case has the wanted title, or is one of its parameters or subtests."""
    if not wanted.title or wanted.test == f"{case.classname}::{case.name}":
        return True
    # A masked name comes from the store of runs, and an id that was written by hand may not be masked.
    titles = {wanted.title, mask(wanted.title)} if MARK in case.name else {wanted.title}
    return any(_is_same(case, title, name) for title in titles for name in _plain_names(case))


def _is_same(case: JUnitCase, title: str, name: str) -> bool:
    if case.by_go:  # Go writes a space in a subtest's name as an underscore.
        title = title.replace(" ", "_")
    if MARK in title and stands_for(_flat(title), _flat(name)):
        return True
    if "[" in title and not case.is_prose:  # Parameters are compared to the letter.
        return escaped_id(f"::{name}") == escaped_id(f"::{title}")
    return _flat(name) == _flat(title)


def _plain_names(case: JUnitCase) -> Iterator[str]:
    """The case's own name, and each plainer or wider one that covers it."""
    if case.by_go or ("/" in case.name and GO_TEST.fullmatch(case.name) and not case.is_prose):
        yield from _widening(case.name.split("/"), "/")
    elif case.is_prose:  # Brackets mean nothing there. An id may stop at a describe block.
        for title in (case.title,) if case.by_node else (case.title, case.name):
            yield from _widening(_SEPARATOR.split(title), " ")
    else:
        yield from filter(None, (case.name, case.title, case.method))
        if decorated := _DECORATED.fullmatch(case.name):
            yield from decorated.groups()
        if case.suite.runner == "mocha" and not case.name.endswith(case.classname):  # Its own reporter, xunit.
            yield f"{case.classname} {case.name}"


def _widening(parts: list[str], joint: str) -> Iterator[str]:
    return (joint.join(parts[:end]) for end in range(len(parts), 0, -1))


def _flat(title: str) -> str:
    """Jest joins describe blocks with spaces, so titles are compared that way."""
    return _SEPARATOR.sub(" ", title)


def _display_names_in(source: str) -> Iterator[tuple[str, re.Pattern[str]]]:
    """Each annotated method of a Java or Kotlin file, with a pattern for the names under which JUnit 5 shows it."""
    for marks, name in _ANNOTATED.findall(source):
        method = name.strip("`")
        shown = re.escape(_string_after(r"@DisplayName\(\s*(?:value\s*=)?", marks) or method)
        pattern = rf"{shown}(\(.*\))?"
        if kind := next((each for each in _TEMPLATES if f"@{each}" in marks), None):
            template = _string_after(rf'@{kind}\([^)"]*\bname\s*=', marks) or _TEMPLATES[kind]
            words = re.split(r"\{\w+\}", template.replace("''", "'").replace("{displayName}", "\0"))
            each_run = ".*".join(map(re.escape, words)).replace("\0", shown)
            # Surefire puts the method first, and Gradle does not. A template such as `{0}` alone would fit any name.
            pattern = f"({pattern} ?(\\[\\d+\\] ?)?){'?' if any(map(str.strip, words)) else ''}{each_run}"
        yield method, re.compile(pattern, re.DOTALL)


def _string_after(start: str, marks: str) -> str:
    found = re.search(rf"{start}\s*{_STRING}", marks)
    return re.sub(r"\\(.)", r"\1", found[1]) if found else ""


def named_like(test: str, reported: Iterable[str]) -> list[str]:
    """The reported ids that a user may have meant by `test`.

    They have the words of its name, or else are in its file or class, and have nearly its name or only a parameter's.
    """
    wanted = parse_id(test)
    if not wanted.names or not (name := _words(_SEPARATOR.split(wanted.name)[-1])).strip():
        return []
    home = Path(wanted.head).stem if wanted.file else wanted.head
    found = []
    for other in reported:
        head, _, title = other.partition("::")
        may_be_home = home in head or head in ("test", title)  # Node's and Jest's classnames tell no file.
        if name in _words(title) or (may_be_home and _is_near(name, title)):
            found.append(other)
    return found


def _is_near(name: str, title: str) -> bool:
    own = _words(_SEPARATOR.split(title)[-1].partition("[")[0])
    return title.startswith("[") or bool(get_close_matches(name, [own], cutoff=_ALIKE))


@lru_cache(4096)
def _words(name: str) -> str:
    """`settlesTwice`, `settles_twice` and `Settles twice` are all ` settles twice `."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
    return f" {' '.join(words).lower()} "

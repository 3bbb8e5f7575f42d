"""What reading a source file gives, in any language: its tests, their marks, and changes to its definitions."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest
from typing import Any, Literal, NamedTuple, Protocol

from gate.secrets import stands_for

Effect = Literal["always", "retry", "sometimes"]
Presence = Literal["present", "unsure", "absent"]
Names = tuple[str, ...]  # a test or a definition, after the classes or groups that hold it
Stream = Iterable[tuple[object, int]]  # code without its layout and comments, piece by piece, each with its line or 0

MAX_SOURCE_BYTES = 1 << 20  # of a file that is parsed


class Files(Protocol):
    """One revision of a repository."""

    @property
    def files(self) -> Mapping[str, str]:
        """Each root-relative path, and an id that changes with its content."""

    def read(self, path: str) -> bytes | None:
        """The content, or None if there is none. Raises GateError for a file too large to read."""


class Mark(NamedTuple):
    """A skip, an expected failure or a retry."""

    silences: bool  # whether it silences a test that should run; False for a deliberate one, such as "not on Windows"
    effect: Effect
    line: int
    text: str  # a short spelling, for messages
    key: str  # survives reformatting, import aliases and rewording; unique to its `param`
    param: str | None = None  # the one parameter it covers: its pytest id, or `<its values>` if that cannot be told
    flaky: bool = False  # it retries, or gives flakiness as its reason
    when: str = ""  # its kind and condition, whatever its reason: `skip if os.name == 'nt'`
    reason: str = ""  # the text that it gives as its reason, with `…` for what is computed
    stops: bool = False  # where it holds, the test does not run to its end


@dataclass(frozen=True)
class Declared:
    """One test, with its own marks and those it inherits."""

    names: tuple[str, ...]  # its classes or describe blocks, then its name
    line: int
    marks: tuple[Mark, ...] = ()
    params: tuple[str, ...] = ()  # spelt as in `Mark.param`; stacked parametrizations are listed, not multiplied
    # Its code, without name, marks, comments, docstring or layout. Most runs never ask, so it is read on demand.
    tokens: Callable[[], tuple[str, ...]] = field(default=tuple, compare=False, repr=False)
    node: Any = field(default=None, compare=False, repr=False)  # only in the languages that tree-sitter reads
    doc: Callable[[], str] = field(default=str, compare=False, repr=False)  # its docstring, or the comment above it

    @property
    def silencing_marks(self) -> tuple[Mark, ...]:
        return tuple(mark for mark in self.marks if mark.silences)

    def unmasked(self, param: str | None) -> str | None:
        """A parameter's id as the source spells it. The ledger may have masked a password in it."""
        if param is None or param in self.params:
            return param
        return next((each for each in self.params if stands_for(param, each)), param)

    def marks_of(self, param: str | None) -> list[Mark]:
        """The marks of `test[param]`: all but those known to be on another parameter."""
        wanted = self.unmasked(param)

        def applies(marked: str | None) -> bool:
            if wanted is None or marked is None or marked == wanted:
                return True
            # An id that is not listed may be that of stacked parameters, or one that cannot be told.
            return wanted not in self.params and (marked.startswith("<") or f"-{marked}-" in f"-{wanted}-")

        return [mark for mark in self.marks if applies(mark.param)]


class Located(NamedTuple):
    """What a test id names in one revision: one test, or all those of a class or a file."""

    presence: Presence
    path: str | None = None
    line: int | None = None
    marks: tuple[Mark, ...] = ()
    tests: tuple[Declared, ...] = ()
    unparsed: int | None = None  # the first line of `path` that does not parse

    @property
    def silencing_marks(self) -> tuple[Mark, ...]:
        return tuple(mark for mark in self.marks if mark.silences)

    @property
    def body(self) -> list[tuple[str, ...]]:
        """The code of the tests, whatever their order, to tell whether it was edited."""
        return sorted(test.tokens() for test in self.tests)


class Outline:
    """The tests that one file declares. A reader fills it in before any search, since searches build indexes."""

    def __init__(self, exact: bool = True) -> None:
        self.tests: dict[Names, Declared] = {}
        self.helpers: dict[Names, Declared] = {}  # functions that only a setting would make tests
        self.groups: dict[Names, int] = {}  # classes and describe blocks, with their lines
        self.doubtful: set[Names] = set()  # classes that may not be collected, such as mixins
        self.open: dict[Names, tuple[Mark, ...]] = {}  # what may hold tests that do not show, with the marks on them
        self.stems: set[Names] = set()  # what a decorator may copy under longer names
        self.exact = exact  # whether a name that is not listed is known not to be there
        self.unparsed: int | None = None  # the first line that does not parse
        self.templates: dict[Names, tuple[str, ...]] = {}  # for names that are computed, what each may become
        self.doctests = False
        self._endings: dict[Hashable, list[Names]] = {}

    def by_ending(self, spell: Callable[[Names], Hashable]) -> Mapping[Hashable, list[Names]]:
        """The tests and groups, by each ending of their names. `spell` must be the same on every call."""
        if not self._endings:
            for names in (*self.groups, *self.tests):
                for start in range(len(names)):
                    self._endings.setdefault(spell(names[start:]), []).append(names)
        return self._endings

    def located(self, presence: Presence, path: str, matches: list[Names]) -> Located:
        """The answer to a search that matched these tests or groups, with all the tests in them."""
        matched = {test.names: test for each in matches for test in self.under(each)}
        tests = sorted(matched.values(), key=lambda test: test.line)
        if not tests:
            return Located("unsure", path, None, self.open.get(matches[0], ()))
        marks = tuple(dict.fromkeys(mark for test in tests for mark in test.marks))
        return Located(presence, path, self.groups.get(matches[0], tests[0].line), marks, tuple(tests))

    def missing(self, path: str) -> Located:
        return Located("absent" if self.exact else "unsure", path)

    def under(self, names: Names) -> list[Declared]:
        """The test of this name with its subtests, or the tests inside the group of this name."""
        return list(self._tests_by_prefix.get(names, ()))

    @cached_property
    def _tests_by_prefix(self) -> dict[Names, list[Declared]]:
        found = defaultdict(list)
        for test in self.tests.values():
            for length in range(len(test.names) + 1):
                found[test.names[:length]].append(test)
        return found


class Difference(NamedTuple):
    """Where a guarded definition has changed, and why that counts if it is not plain to see."""

    line: int | None
    reason: str = ""


class Naming(Protocol):
    """The unusual names that a runner's settings give to tests, as pytest's `python_files = check_*.py` does."""

    def names_file(self, path: str) -> bool: ...

    def names_class(self, path: str, name: str) -> bool: ...

    def chosen(self, path: str, functions: Iterable[Declared]) -> list[Declared]:
        """The functions that are tests, though their names do not say so."""


class Inputs(NamedTuple):
    """What a definition reads, itself or through the constants of its own file."""

    words: frozenset[str]  # every name and attribute
    foreign: frozenset[str]  # those that another file may define
    modules: frozenset[str]  # the last part of each import that it uses: `rates` for `shop.rates`, or `.`
    loading: frozenset[int] = frozenset()  # the lines that compute those constants when the file is imported


class Module:
    """One version of a file, parsed so that a guard such as `fees.py::late_fee` can tell if its code changed."""

    unparsed: int | None  # the first line that does not parse
    NEVER_PARSED = "the file does not parse"

    def whole(self) -> Stream:
        raise NotImplementedError

    def reach(self, names: Names, other: Any) -> dict[str, Stream] | None:
        """The code of a definition under "", and that of each name it reads. None if the file does not define it.

        `other` is the version that this one is compared with.
        """
        raise NotImplementedError

    def constants(self) -> list[str]:
        """The values that the file and its classes define, named as in guards. Imports and types are none."""
        raise NotImplementedError

    def inputs(self, names: Names) -> Inputs:
        """What one definition reads. With no names, what the whole file does."""
        raise NotImplementedError

    def change_since(self, old: Any, name: str) -> Difference | None:
        """`old` is another version of the file, and `name` a dotted definition or `*`. In doubt, it has changed."""
        if self.unparsed:
            return Difference(self.unparsed, self.NEVER_PARSED if old.unparsed else "the file does not parse")
        if old.unparsed:
            return Difference(None, "the file did not parse before")
        whole = _differ(old.whole(), self.whole())
        if name == "*" or whole is None:
            return whole
        try:
            was, now = old.reach(names_in(name), self), self.reach(names_in(name), old)
        except RecursionError:
            return Difference(None, "the file is nested too deeply to compare")
        if was is None and now is None:
            return whole._replace(reason="the file has no such definition, so all of it is guarded")
        if was is None or now is None:
            return whole._replace(reason="it is removed" if now is None else "it is new")
        for label in {**now, **was}:
            if found := _differ(was.get(label, ()), now.get(label, ())):
                return Difference(found.line or whole.line, f"it reads {label}" if label else "")
        return None


def names_in(definition: str) -> Names:
    """`Cart.total` is `Cart` and `total`. Go may write `(*Cart).Total`, and Python `outer.<locals>.inner`."""
    return tuple(name for name in re.findall(r"[^.()*`]+", definition) if name != "<locals>")


def _differ(old: Stream, new: Stream) -> Difference | None:
    line = None
    for was, now in zip_longest(old, new):
        line = now[1] if now and now[1] else line
        if was is None or now is None or was[0] != now[0]:
            return Difference(line)
    return None

"""The checks in a test, and the tests in a file, as a language reports them."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from gate.languages.model import Mark, Names

SAME_SIDES = "compares a value with itself"
NOT_AWAITED = "is not awaited"


class Strictness(IntEnum):
    """How few values pass a check."""

    VAGUE = 1  # `is not None`, `toBeTruthy()`, `raises(Exception)`
    PARTIAL = 2  # `in`, `>`, `toContain()`, `raises(KeyError)`
    EXACT = 3  # `==`, `toBe()`, `raises(KeyError, match=...)`


class Claim(NamedTuple):
    """What a check says, apart from where it stands."""

    subjects: tuple[str, ...] = ()  # the expressions that it looks at
    strictness: Strictness | None = None  # None if that cannot be told, as for a project's own `assert_valid`
    tolerance: float = 0  # the error that it allows, or how many answers it takes beyond the first
    void: str = ""  # why it cannot fail
    variable: str = ""  # the name that holds its first subject
    is_flag: bool = False  # it says only that its subject is true, or false


class Check(NamedTuple):
    """An assertion, or anything else that is there to fail a test."""

    line: int
    text: str  # on one line, and the same however the source is laid out
    claim: Claim
    dead: str = ""  # why it cannot fail the test, worded to follow the check: "comes after `return`"
    conditional: bool = False


@dataclass
class Checks:
    """What one test does, with the functions of its own file that it calls."""

    live: list[Check] = field(default_factory=list)
    dead: list[Check] = field(default_factory=list)  # those that cannot fail it
    acts: bool = False  # whether it runs code that could raise an error and so fail it
    calls: list[tuple[str, str]] = field(default_factory=list)  # the name and text of each call to code elsewhere
    mocked: set[str] = field(default_factory=set)  # the names of what it replaces with a mock
    inputs: set[str] = field(default_factory=set)  # its fixtures and decorators, which may check on its behalf
    cases: int = 0  # the rows that show in its parameter lists and tables
    repeats: int = 0  # its loops and parameter lists
    unread: bool = False  # it nests too deeply to be read


class Idle(NamedTuple):
    """Why a runner does not run some code as a test."""

    why: str  # worded to follow "no longer runs:"
    certain: bool = True  # False if it depends on a platform, or on settings that we do not read
    unless_used: tuple[str, ...] = ()  # it does run if a test calls, inherits or imports one of these names
    unless_tagged: bool = False  # it does run under a build tag, which CI may set


@dataclass(frozen=True, eq=False)
class Body:
    """The code of a test, or code that may once have been one: another function, or a comment."""

    names: Names  # empty for a comment
    line: int
    text: str
    idle: Idle | None = None
    marks: tuple[Mark, ...] = ()
    read: Callable[[], Checks] = Checks

    @cached_property
    def checks(self) -> Checks:
        try:
            return self.read()
        except (RecursionError, OverflowError):
            return Checks(acts=True, unread=True)

    @cached_property
    def words(self) -> tuple[str, ...]:
        """Its names and numbers in order, without the first mention of its own name."""
        return tuple(words_in(self.text.replace(self.names[-1], "", 1) if self.names else self.text))

    @cached_property
    def pairs(self) -> Counter[tuple[str, str]]:
        return Counter(pairwise(self.words))

    def similarity(self, other: Body) -> float:
        """From 0 to 1: the share of neighbouring pairs of words that the two have in common."""
        return 2 * (self.pairs & other.pairs).total() / max(1, self.pairs.total() + other.pairs.total())


class Bodies(NamedTuple):
    """The code of the tests in one version of a file. `others` and `used` are read only when a test goes missing."""

    tests: Mapping[Names, Body] = {}
    others: Callable[[], Sequence[Body]] = tuple  # its other functions and its comments, each with its `idle`
    used: Callable[[], frozenset[str]] = frozenset  # the names that it reads, and `tax.*` if it takes in all of `tax`
    shared: Mapping[str, str] = {}  # the text of its other functions and variables by name; under "", file-wide mocks
    exact: bool = True  # whether all of it parses
    helpers: Callable[[], Sequence[Body]] = tuple  # the functions that other files may call, with their checks


def words_in(text: str) -> list[str]:
    return re.findall(r"\w+", text)

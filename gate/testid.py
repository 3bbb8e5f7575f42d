"""Test ids: pytest's `path::Class::name[params]`, and other runners' `classname::name` or `path::name`."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from gate.languages.catalog import GO, JAVASCRIPT, PYTHON
from gate.secrets import MARK, stands_for

_EXTENSIONS = frozenset(
    "py pyx rst txt md ipynb yml yaml feature robot js jsx mjs cjs ts tsx mts cts vue svelte java kt kts scala groovy "
    "go rs rb php cs fs swift dart ex exs c cc cpp cxx lua pl sh bats".split()
)
_TITLED = (*JAVASCRIPT.extensions, *GO.extensions)
"""Their tests' names are prose, in which brackets are no parameters."""


def is_source_path(text: str) -> bool:
    """Tell a file from a JUnit classname, which has dots and may have slashes, by its extension."""
    stem, _, extension = text.rpartition(".")
    return bool(stem) and extension in _EXTENSIONS


class TestId(NamedTuple):
    """The parts of an id, as `parse_id` finds them.

    `tests/test_a.py::TestB::test_c[1-2]` has the head `tests/test_a.py`, the names `TestB` and `test_c`, and the
    parameters `1-2`. An id may also stop at a function, a class or a file, and then covers every test inside it.
    """

    head: str
    """What comes before the first `::`: a file, or a JUnit classname such as `shop.OrdersTest`."""
    names: tuple[str, ...] = ()
    params: str | None = None

    def __str__(self) -> str:
        return self.function if self.params is None else f"{self.function}[{self.params}]"

    @property
    def file(self) -> str | None:
        """None for an id that starts with a classname."""
        return self.head if is_source_path(self.head) else None

    @property
    def function(self) -> str:
        """The id without its parameters."""
        return "::".join((self.head, *self.names))

    @property
    def tail(self) -> str:
        """The id without its head: `TestB::test_c[1-2]`."""
        return str(self)[len(self.head) + len("::") :]

    @property
    def name(self) -> str:
        """The innermost name, without parameters. For a whole file, its path."""
        return self.names[-1] if self.names else self.head


@lru_cache(maxsize=65_536)
def parse_id(test: str) -> TestId:
    """Any text is accepted. Parameters may hold anything, `::` and brackets too."""
    head, _, rest = test.partition("::")
    params = None
    if rest.endswith("]") and "[" in rest[1:] and not head.endswith(_TITLED):
        at = rest.index("[", 1)
        rest, params = rest[:at], rest[at + 1 : -1]
    return TestId(head, tuple(rest.split("::")) if rest else (), params)


def file_of(test: str) -> str:
    """What comes before the first `::`. That is the file, unless the id starts with a classname."""
    return parse_id(test).head


def function_of(test: str) -> str:
    """The id without its parameters."""
    return parse_id(test).function


def with_head(test: str, head: str) -> str:
    """The id with another file or classname. The rest is kept to the letter."""
    return head + test.removeprefix(file_of(test))


def without_group(name: str) -> str:
    """A pytest name or id without xdist's group: `test_a[x@y]@db` is `test_a[x@y]`."""
    return re.sub(r"@[^@\]:/]*$", "", name)


def escaped_id(test: str) -> str:
    r"""A pytest id with its parameters as pytest prints them: `test_city[Malmö]` is `test_city[Malm\xf6]`."""
    if test.isascii() and test.isprintable():
        return test
    file = file_of(test)
    # An xdist group may follow the closing bracket, so everything after the opening one is escaped.
    names, bracket, params = test.removeprefix(file).partition("[")
    params = re.sub(
        r"[^ -~]", lambda char: char[0].encode("unicode_escape").decode(), unicodedata.normalize("NFC", params)
    )
    return file + names + bracket + params


def split_id(test: str) -> tuple[str | None, tuple[str, ...], str | None]:
    """The file, the names and the parameters. With no file, the first name is the classname."""
    parts = parse_id(test)
    names = parts.names if parts.file else (parts.head, *parts.names)
    return parts.file, names, parts.params


def is_pytests(test: str) -> bool:
    return PYTHON.owns(parse_id(test).file or "")


def has_preset(test: str) -> bool:
    """Whether the lab knows a runner of the test's language. A script may still be Mocha's, or another's."""
    return is_pytests(test) or file_of(test).endswith(_TITLED)


def is_script(test: str) -> bool:
    return JAVASCRIPT.owns(file_of(test))


def enclosing(test: str) -> Iterator[str]:
    """The id, and then each wider id that covers it: its function, its classes, its file."""
    yield test
    head, names, params = parse_id(test)
    if params is not None:
        yield function_of(test)
    if names and head.endswith(_TITLED):  # Go's subtests, and describe blocks as Vitest spells them.
        joint, start = "/" if GO.owns(head) else " > ", len(test) - len(names[-1])
        while (at := test.rfind(joint, start)) > start:
            yield (test := test[:at])
    for length in reversed(range(len(names))):
        yield "::".join((head, *names[:length]))


def covers(wide: str, narrow: str) -> bool:
    if MARK in wide and any(stands_for(wide, each) for each in enclosing(narrow)):
        return True
    return narrow.startswith(wide) and wide in enclosing(narrow)


def is_covered(test: str, wider: Iterable[str]) -> bool:
    return any(covers(each, test) for each in wider)


def overlaps(one: str, other: str) -> bool:
    return covers(one, other) or covers(other, one)


def is_under(path: str, folder: str) -> bool:
    """Whether a path is this folder or file, or lies in it. Both start at one place, which is itself `.` or ""."""
    return folder in ("", ".") or f"{path}/".startswith(f"{folder.rstrip('/')}/")


def names_of(item: Any) -> str:
    """What follows the file in the id of a test that pytest has collected. pytest's own id changes with its rootdir."""
    names = []
    while item.parent is not None and item.parent.path == item.path:
        names.append(item.name)
        item = item.parent
    return "::".join(reversed(names or [item.name]))


def folders_of(path: str) -> list[str]:
    """Each folder that holds a path, nearest first: `a/b/`, `a/` and "" for `a/b/c.py`."""
    return [path[: at + 1] for at in reversed(range(len(path))) if path[at] == "/"] + [""]

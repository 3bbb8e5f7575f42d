"""Test ids: pytest's `path::Class::name[params]`, and other runners' `classname::name` or `path::name`."""

from __future__ import annotations

from collections.abc import Iterator

_EXTENSIONS = frozenset(
    "py pyx rst txt md ipynb yml yaml feature robot js jsx mjs cjs ts tsx mts cts vue svelte java kt kts scala groovy "
    "go rs rb php cs fs swift dart ex exs c cc cpp cxx lua pl sh bats".split()
)


def is_source_path(text: str) -> bool:
    """Tell a file from a JUnit classname, which has dots and may have slashes, by its extension."""
    stem, _, extension = text.rpartition(".")
    return bool(stem) and extension in _EXTENSIONS


def split_id(test: str) -> tuple[str | None, tuple[str, ...], str | None]:
    """The file, the names and the parameters. With no file, the first name is the classname."""
    first, _, rest = test.partition("::")
    params = None
    if rest.endswith("]") and "[" in rest[1:]:
        at = rest.index("[", 1)
        rest, params = rest[:at], rest[at + 1 : -1]
    names = tuple(rest.split("::")) if rest else ()
    return (first, names, params) if is_source_path(first) else (None, (first, *names), params)


def is_pytests(test: str) -> bool:
    return (split_id(test)[0] or "").endswith(".py")


def enclosing(test: str) -> Iterator[str]:
    """The id, and then each wider id that covers it: its function, its classes, its file."""
    yield test
    path, names, params = split_id(test)
    parts = (path, *names) if path else names
    for length in range(len(parts) - (params is None), 0, -1):
        yield "::".join(parts[:length])


def function_of(test: str) -> str:
    """The id without its parameters."""
    params = split_id(test)[2]
    return test if params is None else test.removesuffix(f"[{params}]")


def covers(wide: str, narrow: str) -> bool:
    return narrow.startswith(wide) and wide in enclosing(narrow)


def overlaps(one: str, other: str) -> bool:
    return covers(one, other) or covers(other, one)

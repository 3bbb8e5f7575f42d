"""Matches guards to paths without trying every guard on every path, and spells ids so that they compare."""

from __future__ import annotations

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from gate.ledger.guards import Guard
from gate.testid import file_of

_FEW = 16
_NOT_PLAIN = re.compile(r"[^ -~]")


def escaped_id(test: str) -> str:
    r"""A pytest id with its parameters as pytest prints them: `test_city[Malmö]` is `test_city[Malm\xf6]`."""
    if test.isascii() and test.isprintable():
        return test
    file = file_of(test)
    # An xdist group may follow the closing bracket, so everything after the opening one is escaped.
    names, bracket, params = test.removeprefix(file).partition("[")
    params = _NOT_PLAIN.sub(
        lambda char: char[0].encode("unicode_escape").decode(), unicodedata.normalize("NFC", params)
    )
    return file + names + bracket + params


class PathIndex:
    def __init__(self, paths: Iterable[str], submodules: Iterable[str] = ()) -> None:
        # Guards are held in NFC, and macOS hands git names in NFD.
        self._pairs = sorted((unicodedata.normalize("NFC", path), path) for path in paths)
        self._names = [name for name, _ in self._pairs]
        self._submodules = list(submodules)

    @cached_property
    def _joined(self) -> str:
        return "\0" + "\0".join(self._names) + "\0"

    def matching(self, guard: Guard) -> Iterator[str]:
        """The paths that one guard matches, whether or not it is negated. A path may come twice."""
        for at in self._candidates(guard):
            name, path = self._pairs[at]
            if guard.matches(name):
                yield path
        yield from (path for path in self._submodules if guard.matches_submodule(path))

    def _candidates(self, guard: Guard) -> Iterator[int]:
        start = bisect_left(self._names, guard.prefix)
        end = bisect_left(self._names, guard.prefix + "\U0010ffff", start)
        if end - start <= max(_FEW, len(self._names) // 50) or not guard.needle:
            yield from range(start, end)
            return
        joined = self._joined
        found = joined.find(guard.needle)
        while found >= 0:
            stop = joined.index("\0", found)
            name = joined[joined.rindex("\0", 0, found) + 1 : stop]
            at = bisect_left(self._names, name)
            while at < end and self._names[at] == name:
                yield at
                at += 1
            found = joined.find(guard.needle, stop)

    def guarded(self, guards: Sequence[Guard]) -> dict[str, list[Guard]]:
        """Each covered path, with the guards that match it after the last negation that does."""
        covered: dict[str, list[Guard]] = {}
        for guard in guards:
            for path in self.matching(guard):
                if guard.negated:
                    covered.pop(path, None)
                else:
                    covered.setdefault(path, []).append(guard)
        return covered

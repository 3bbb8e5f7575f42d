"""The order in which the file system lists a folder."""

from __future__ import annotations

import os
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gate.lab.conditions.condition import Condition, Hooks
from gate.lab.conditions.frames import ProjectFrames, replace

# Classes of the standard library that keep their own reference to these functions, in some versions of Python.
_KEEPERS = (("pathlib", "_NormalAccessor"), ("glob", "_StringGlobber"), ("glob", "_Globber"))


@dataclass(frozen=True)
class ListingOrder(Condition):
    """Lists folders sorted (0), reversed (1), each way by turns (2) or shuffled (any other number)."""

    listing_order: int

    def start(self, root: Path) -> Hooks:
        """It starts at once, since a module may list a folder as it is imported."""
        lister, stack = _Lister(self.listing_order, ProjectFrames(root)), ExitStack()
        for name, wrap in (("listdir", lister.listdir), ("scandir", lister.scandir)):
            original = getattr(os, name)
            replace(stack, os, name, wrap)
            for module, keeper in _KEEPERS:
                if getattr(owner := getattr(sys.modules.get(module), keeper, None), name, None) is original:
                    setattr(owner, name, staticmethod(getattr(os, name)))
        return Hooks()


class _Lister:
    """One folder always has one order, as on a real disk. pytest's own listings are left alone."""

    def __init__(self, order: int, frames: ProjectFrames) -> None:
        self._order, self._frames = order, frames
        self._folders: dict[int, int] = {}

    def listdir(self, listdir: Callable[[Any], list[Any]]) -> Callable[..., list[Any]]:
        return lambda path=None: self._ordered(listdir(path), path, os.fsencode)

    def scandir(self, scandir: Callable[[Any], Any]) -> Callable[..., _Entries]:
        def scan(path: Any = None) -> _Entries:
            with scandir(path) as found:
                return _Entries(self._ordered(list(found), path, lambda entry: os.fsencode(entry.name)))

        return scan

    def _ordered(self, found: list[Any], path: Any, name: Callable[[Any], bytes]) -> list[Any]:
        if len(found) < 2 or not self._frames.nearest():
            return found
        folder = self._folders.setdefault(os.stat("." if path is None else path).st_ino, len(self._folders))
        if self._order in (0, 1, 2):
            return sorted(found, key=name, reverse=bool(folder % 2 if self._order == 2 else self._order))
        return sorted(found, key=lambda each: zlib.crc32(b"%d %d " % (self._order, folder) + name(each)) ** 3 % 65521)


class _Entries(Iterator[Any], ExitStack):
    """Stands in for what `os.scandir` returns: an iterator that can be closed, and used in a `with`."""

    def __init__(self, entries: list[Any]) -> None:
        super().__init__()
        self._entries = iter(entries)

    def __next__(self) -> Any:
        return next(self._entries)

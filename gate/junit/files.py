"""Which file a report means by a path. The path starts from the runner's root, which the report does not name."""

from __future__ import annotations

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import takewhile
from pathlib import Path

from gate.ledger.disk import is_own_folder, relative


class Files:
    """Resolves reports' paths to `paths`. Those and `folder`, which is the ledger's, are relative to `root`."""

    def __init__(self, paths: Iterable[str], root: Path, folder: str) -> None:
        self.doubts: dict[str, list[str]] = {}
        """The paths that reports gave and that fit several files."""
        self._paths, self._root, self._folder = set(paths), root, folder

    @cached_property
    def _namesakes(self) -> dict[str, set[str]]:
        found = defaultdict(set)
        for path in self._paths:
            found[posixpath.basename(path)].add(path)
        for at, folders, names in os.walk(self._root):
            folders[:] = [name for name in folders if is_own_folder(at, name)]
            for name in found.keys() & names:
                found[name].add(relative(Path(at, name), self._root))
        return found

    def means(self, given: str, report: Path, path: str) -> bool:
        """Whether the report means `path`, and no other file, when it says `given`."""
        if re.match("/|.:|file:", given):
            return given.endswith(f"/{path}") and not any(
                len(other) > len(path) and given.endswith(f"/{other}") for other in self._others(path)
            )
        if not f"/{path}".endswith(f"/{given}"):
            return False
        beside = relative(report.resolve().parent, self._root.resolve()).split("/")

        def likelihood(file: str) -> tuple[int, bool, bool]:
            # A runner writes its report below its root, and is most often started by the ledger or at the top.
            base = file.removesuffix(given)
            shared = takewhile(bool, map(str.__eq__, base.split("/"), beside))
            return sum(shared), base.startswith(self._folder), base in ("", self._folder)

        fitting = {file: likelihood(file) for file in self._others(path) if f"/{file}".endswith(f"/{given}")}
        best = sorted(file for file in fitting if fitting[file] == max(fitting.values()))
        if path in best and len(best) > 1:
            self.doubts[given] = best
        return best == [path]

    def _others(self, path: str) -> set[str]:
        return self._namesakes[posixpath.basename(path)]

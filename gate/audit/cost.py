"""Which past commits touch an entry's guards."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from gate.ledger.guards import Guard
from gate.ledger.matching import PathIndex
from gate.ledger.model import Entry
from gate.rules.context.touched_guards import Touches
from gate.vcs.log import Commit
from gate.vcs.repo import Repo
from gate.vcs.tree import SUBMODULE

# Parsed files are large, and a version is seldom needed after the commit that replaces it.
_CACHED = 200


class Cost:
    """Each list of guards is matched once, against every path that any of the commits changed."""

    def __init__(self, repo: Repo, commits: Sequence[Commit], is_ledger: Callable[[str], bool]) -> None:
        self._repo = repo
        self._is_ledger = is_ledger
        self.cache: dict[Any, Any] = {}
        rows: dict[str, str] = {}
        for commit in commits:
            rows.update(commit.rows)
        self.paths = list(rows)
        submodules = [path for path, row in rows.items() if SUBMODULE in row[:16]]
        self._index = PathIndex((path for path in rows if not is_ledger(path)), submodules)
        self._covered: dict[tuple[Guard, ...], dict[str, list[Guard]]] = {}
        self.guarded: dict[str, list[tuple[Entry, bool]]] = {}

    def watch(self, entries: Iterable[Entry]) -> None:
        """`guarded` then gives a path's entries, and whether each guards the whole file."""
        self.guarded = defaultdict(list)
        for entry in entries:
            if entry.guards not in self._covered:
                self._covered[entry.guards] = self._index.guarded(entry.guards)
            for path, guards in self._covered[entry.guards].items():
                self.guarded[path].append((entry, any(not guard.definition for guard in guards)))

    def touched(self, commit: Commit) -> list[Entry]:
        if self.guarded.keys().isdisjoint(commit.rows):
            return []
        sure: dict[int, Entry] = {}
        doubtful: dict[int, Entry] = {}
        for path in commit.rows.keys() & self.guarded.keys() if commit.parent else ():
            row = commit.rows[path]
            may_move = row[-1] == "D" or (row[-1] == "A" and any(each[-1] == "D" for each in commit.rows.values()))
            for entry, whole in self.guarded[path]:
                (sure if whole and not may_move else doubtful)[id(entry)] = entry
        if unsettled := doubtful.keys() - sure.keys():
            self.trim()
            search = Touches(commit.bare_change(self._repo), self._is_ledger, self.cache)
            sure |= {key: doubtful[key] for key in unsettled if search.of(None, doubtful[key])}
        return list(sure.values())

    def trim(self) -> None:
        for key in list(self.cache)[:-_CACHED]:
            del self.cache[key]

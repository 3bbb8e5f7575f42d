"""The ledgers of a repository at the three sides of a change."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from gate.errors import GateError
from gate.ledger.model import MAX_BYTES, NAME, Ledger, Policy, folder_of
from gate.ledger.policy import stricter
from gate.ledger.reading import read_ledger
from gate.ledger.syntax import Unreadable, too_large
from gate.vcs.change import Change
from gate.vcs.tree import TooLarge, Tree


@dataclass(frozen=True)
class Sides:
    """Ledgers by path. One that the change left alone is the target's on all three sides."""

    base: Mapping[str, Ledger]
    target: Mapping[str, Ledger]
    head: Mapping[str, Ledger]
    passed_over: Mapping[str, Unreadable]


class Shelf:
    """Reads each version of a ledger once. `named` limits it to some ledgers, which may have any name."""

    def __init__(self, named: Sequence[str] = ()) -> None:
        self.named = tuple(named)
        self._read: dict[tuple[str, str], Ledger | Unreadable] = {}

    def is_ledger(self, path: str) -> bool:
        return path in self.named or path.rpartition("/")[2] == NAME

    def among(self, paths: Iterable[str]) -> list[str]:
        if self.named:
            return [path for path in paths if path in self.named]
        return [path for path in paths if path.endswith(NAME) and self.is_ledger(path)]

    def read(self, tree: Tree, path: str) -> Ledger | Unreadable | None:
        if path not in tree.files:
            return None
        key = path, tree.files[path]
        if key not in self._read:
            try:
                self._read[key] = _read(tree, path)
            except Unreadable as error:
                self._read[key] = error
        return self._read[key]

    def trunks(self, tree: Tree) -> list[str]:
        ledgers = (self.read(tree, path) for path in self.among(tree.files))
        return [pattern for ledger in ledgers if isinstance(ledger, Ledger) for pattern in ledger.policy.trunks]

    def paths(self, change: Change) -> list[str]:
        """Every ledger on either side."""
        paths = sorted({*self.among(change.target.files), *self.among(change.head.files), *self.among(change.paths)})
        for path in self.named:
            if path not in paths:
                raise GateError(f"there is no ledger {path} on either side of the change", "check --ledger")
        if not paths:
            raise GateError(f"there is no {NAME} on either side of the change", "run `gate init`, and commit the file")
        return paths

    def sides(self, change: Change, paths: Iterable[str]) -> Sides:
        edited = set(self.among(change.paths))
        found: tuple[dict[str, Ledger], ...] = ({}, {}, {})
        passed_over = {}
        for path in paths:
            base = target = head = self.read(change.target, path)
            if path in edited or isinstance(target, Unreadable):
                base, head = self.read(change.base, path), self.read(change.head, path)
            if isinstance(target, Unreadable):
                passed_over[path] = target
                if path not in edited and not isinstance(head, Ledger):
                    if self._may_concern(change, path):
                        raise target
                    continue
                target = base if isinstance(base, Ledger) else _stand_in(head)
            if isinstance(head, Unreadable):
                raise head
            for side, ledger in zip(
                found, (target if isinstance(base, Unreadable) else base, target, head), strict=True
            ):
                if ledger:
                    side[path] = ledger
        return Sides(found[0], found[1], found[2], passed_over)

    def _may_concern(self, change: Change, path: str) -> bool:
        """Whether a ledger that cannot be read might have had something to say about the change."""
        if not change.paths:
            return True
        others = [changed for changed in change.paths if not self.is_ledger(changed)]
        if any(changed.startswith(folder_of(path)) for changed in others):
            return True
        # Only `..` reaches outside the folder. NULs are dropped so that it is seen in UTF-16 too.
        return bool(others) and b".." in (change.target.read(path) or b"").replace(b"\0", b"")


def _read(tree: Tree, path: str) -> Ledger:
    if not tree.files[path].startswith("100"):
        raise Unreadable(path, None, "the ledger is a link, not a file", "put the ledger itself at that path")
    try:
        return read_ledger(tree.read(path, MAX_BYTES) or b"", path)
    except TooLarge:
        raise too_large(path) from None


def _stand_in(repair: Ledger | Unreadable | None) -> Ledger | None:
    """With no earlier version to compare, a repair's entries count as left alone, under no less than the defaults."""
    return replace(repair, policy=stricter(repair.policy, Policy())) if isinstance(repair, Ledger) else None

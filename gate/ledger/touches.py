"""The guarded code that a change edits: the paths under an entry's guards, and the definitions in them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from gate.errors import TooLarge, reading
from gate.languages.catalog import language_of
from gate.languages.model import MAX_SOURCE_BYTES, Module
from gate.ledger.guards import Guard, PathIndex, as_wide
from gate.ledger.model import Entry
from gate.vcs.change import SUBMODULE, Change, Tree, merged_text


class Touch(NamedTuple):
    """A change to guarded code: to a whole file, or to one definition in it."""

    path: str
    definition: str = ""
    line: int | None = None
    reason: str = ""


class Touches:
    """Finds the guarded code that one change edits. `cache` holds parsed files, and may be shared between changes."""

    def __init__(self, change: Change, is_ledger: Callable[[str], bool], cache: dict[Any, Any]) -> None:
        self._change = change
        self._cache = cache
        paths = [path for path in change.paths if not is_ledger(path)]
        sides = change.base.files, change.head.files
        submodules = {path for files in sides for path in paths if files.get(path, "").startswith(SUBMODULE)}
        # An edit to a file that the target has since moved will land under the new name.
        moved = {path: change.moved_to(path) for path in paths if path not in change.target.files}
        self._old_names = {new: old for old, new in moved.items() if new}
        self._index = PathIndex([*paths, *self._old_names], sorted(submodules))

    def of(self, before: Entry | None, after: Entry | None) -> list[Touch]:
        """What the change edits under one entry's guards. The old guards hold too, so that a new `!` lifts nothing."""
        latest = after or before
        assert latest is not None
        kept = self._index.guarded(latest.guards)
        covered = dict(kept)
        if before and before.guards != latest.guards:
            for path, guards in self._index.guarded(before.guards).items():
                covered[path] = [*guards, *covered.get(path, ())]
        if not covered:
            return []
        for path in self._moved(covered, kept):
            del covered[path]
        found = (self._touches(self._old_names.get(path, path), guards) for path, guards in covered.items())
        touches = {touch for each in found for touch in each}
        return sorted(touches, key=lambda touch: (touch.path, touch.line or 0, touch.definition))

    @cached_property
    def _arrivals(self) -> Mapping[str, list[str]]:
        """The new files, by their content."""
        base, head = self._change.base.files, self._change.head.files
        arrivals = defaultdict(list)
        for path in self._change.paths:
            if path not in base and path in head:
                arrivals[head[path]].append(path)
        return arrivals

    def _moved(self, covered: Mapping[str, list[Guard]], kept: Mapping[str, list[Guard]]) -> set[str]:
        """The old and new paths of the files that are only moved, and are guarded as much as before."""
        base, head = self._change.base.files, self._change.head.files
        ends: set[str] = set()
        for path, guards in covered.items():
            for new in self._arrivals.get(base[path], ()) if path in base and path not in head else ():
                if new not in ends and as_wide(kept.get(new, ()), guards):
                    ends |= {path, new}
                    break
        return ends

    def _touches(self, path: str, guards: Sequence[Guard]) -> list[Touch]:
        names = [guard.definition for guard in guards if guard.definition]
        if len(names) < len(guards):
            return [Touch(path)]
        change = self._change
        try:
            old, new = self._module(change.base, path), self._module(change.head, path)
        except TooLarge as error:
            return [Touch(path, reason=f"the file {error.why}, so all of it is guarded")]
        if old is None or new is None:
            return [Touch(path)]
        changes = {name: new.change_since(old, name) for name in dict.fromkeys(names)}
        if change.target.files.get(path) != change.base.files[path] and (pair := self._landing(path)):
            for name, own in changes.items():
                # The merge decides. Its lines are not those of the author's file.
                landed = pair[1].change_since(pair[0], name)
                if landed is None:
                    changes[name] = None
                elif not change.range.merging:
                    changes[name] = landed._replace(line=own.line if own else None)
        return [Touch(path, "" if name == "*" else name, *each) for name, each in changes.items() if each]

    def _landing(self, path: str) -> tuple[Module, Module] | None:
        """A file that both sides edited, as the target has it and as it would be merged. None if they conflict."""
        change, language = self._change, language_of(path)
        landed, head = self._module(change.target, path), self._module(change.head, path)
        if language is None or landed is None or head is None:
            return None
        if change.range.merging:
            return landed, head
        sides = change.base, change.target, change.head
        key = (path, *(tree.files[path] for tree in sides))
        if key not in self._cache:
            merged = merged_text(*(tree.read(path) or b"" for tree in sides))
            self._cache[key] = None if merged is None else (landed, language.parser.module(path, merged))
        return self._cache[key]  # type: ignore[no-any-return]

    def _module(self, tree: Tree, path: str) -> Module | None:
        """None for a file that is missing, a link, or in a language that we do not read."""
        version, language = tree.files.get(path, ""), language_of(path)
        if language is None or not version.startswith("100"):
            return None
        key = (version, path, Module)
        if key not in self._cache:
            with reading(path):
                self._cache[key] = language.parser.module(path, tree.read(path, MAX_SOURCE_BYTES) or b"")
        return self._cache[key]  # type: ignore[no-any-return]

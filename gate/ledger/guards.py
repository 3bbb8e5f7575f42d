"""Guards: the paths that they match, and the guarded code that a change touches.

A guard is a gitignore pattern, perhaps with a definition: `tax.py::rate`.
"""

from __future__ import annotations

import posixpath
import re
import unicodedata
import warnings
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from gate.errors import TooLarge, reading
from gate.languages.catalog import language_of
from gate.languages.model import MAX_SOURCE_BYTES, Module
from gate.visitor import our_own

if TYPE_CHECKING:  # The pytest plugin reads guards, and must not load what runs git.
    from gate.ledger.model import Entry
    from gate.vcs.change import Change, Tree

_FEW = 16  # So few paths are quicker to try than to search.
_WILD = re.compile(r"\[.*\]|[*?\[]")


@dataclass(frozen=True)
class Guard:
    """One pattern of an entry's `guards`.

    `!a.py` in `svc/quarantine.toml` is negated, and has the base `svc/` and the pattern `**/a.py`.
    """

    base: str = field(compare=False)
    pattern: str = field(compare=False)
    text: str = field(compare=False)
    """The guard as its ledger spells it."""
    whole: str
    """`base` and `pattern` together, which stays the same when an entry moves to another ledger."""
    negated: bool
    definition: str | None

    @cached_property
    def prefix(self) -> str:
        """What every matching path starts with."""
        return self.base + _WILD.split(self.pattern, maxsplit=1)[0]

    @cached_property
    def needle(self) -> str:
        """The longest text that every matching path contains after the prefix."""
        return max((piece.strip("/") for piece in _WILD.split(self.pattern)[1:]), key=len, default="")

    def matches(self, path: str) -> bool:
        if not path.startswith(self.prefix):
            return False
        # Most guards name a file or a folder, and compiling a thousand expressions would show.
        rest = self.whole[len(self.prefix) :]
        if self.prefix.endswith("/") and rest in ("", "**"):
            return True
        if not rest:
            return path == self.whole or path[len(self.whole)] == "/"
        # Without their leading folders, `a/**/*.py` and `b/**/*.py` share one expression.
        start = self.prefix.rfind("/") + 1
        return _glob(self.whole[start:], path[start:])

    def matches_submodule(self, path: str) -> bool:
        """Whether the guard reaches into a submodule. A negation has to take all of it out."""
        if self.matches(path) or self.matches(path + "/\x01"):
            return True
        if self.negated or not path.startswith(self.base) or self.pattern.startswith("**/"):
            return False
        below = path[len(self.base) :]
        return _glob("/".join(self.pattern.split("/")[: below.count("/") + 1]), below)


def make_guard(text: str, folder: str) -> Guard:
    """`text` has forward slashes, and `folder` is the ledger's."""
    negated = text.startswith("!")
    path, _, definition = text.removeprefix("!").strip().partition("::")
    steps = [step for step in path.strip().split("/") if step not in ("", ".")]
    anchored = path.startswith("/") or len(steps) > 1 or ".." in steps
    steps = posixpath.normpath("/".join(steps)).split("/")
    ups = steps.count("..")
    base = posixpath.normpath(folder + "../" * ups) + "/"
    base = base.removeprefix("./")
    pattern = "/".join(steps[ups:])
    if pattern in ("", "."):
        pattern = "**"
    else:
        pattern = ("" if anchored else "**/") + pattern + ("/" if path.endswith("/") else "")
    if f"/{pattern}".endswith("/**/"):  # To git this means the folders inside, and to pathspec the files too.
        pattern += "*/"
    definition = definition.strip().removesuffix("()").replace("::", ".")
    return Guard(base, pattern, text, base + pattern, negated, definition or None)


def _glob(pattern: str, path: str) -> bool:
    return any(expression.search(path) for expression in _expressions(pattern))


@lru_cache(maxsize=4096)
def _expressions(pattern: str) -> tuple[re.Pattern[str], ...]:
    """Brackets are read both ways, as a set of characters and as part of a name like `app/[id].tsx`."""
    with our_own("pathspec"):
        from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

    found = []
    for spelling in dict.fromkeys((pattern, pattern.replace("[", "\\["))):
        try:
            source, _ = GitIgnoreSpecPattern.pattern_to_regex("/" + spelling)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", FutureWarning)
                found += [re.compile(source, re.DOTALL)] if source else []
        except (re.error, ValueError):
            continue
    return tuple(found)


class PathIndex:
    """Some paths, sorted so that a guard is tried only on the few that could match it."""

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
        submodules = [path for path in paths if change.base.is_submodule(path) or change.head.is_submodule(path)]
        # An edit to a file that the target has since moved will land under the new name.
        moved = {path: change.moved_to(path) for path in paths if path not in change.target.files}
        self._old_names = {new: old for old, new in moved.items() if new}
        self._index = PathIndex([*paths, *self._old_names], submodules)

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
        key = (path, *(tree.files[path] for tree in (change.base, change.target, change.head)))
        if key not in self._cache:
            merged = change.merged_file(path)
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


def as_wide(guards: Iterable[Guard], others: Iterable[Guard]) -> bool:
    """Whether some guards on a file cover all that others do."""
    names = {guard.definition for guard in guards}
    return None in names or all(
        other.definition and ("*" in names or any(f"{other.definition}.".startswith(f"{name}.") for name in names))
        for other in others
    )

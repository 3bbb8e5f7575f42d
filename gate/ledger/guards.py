"""Guards, and the paths that they match. A guard is a gitignore pattern, perhaps with a definition: `tax.py::rate`."""

from __future__ import annotations

import posixpath
import re
import unicodedata
import warnings
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from gate.visitor import our_own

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


def as_wide(guards: Iterable[Guard], others: Iterable[Guard]) -> bool:
    """Whether some guards on a file cover all that others do."""
    names = {guard.definition for guard in guards}
    return None in names or all(
        other.definition and ("*" in names or any(f"{other.definition}.".startswith(f"{name}.") for name in names))
        for other in others
    )

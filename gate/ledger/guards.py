"""One guard: a gitignore pattern, and perhaps a definition in the files that it matches."""

from __future__ import annotations

import posixpath
import re
import warnings
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

_WILD = re.compile(r"\[.*\]|[*?\[]")


@dataclass(frozen=True)
class Guard:
    """`pattern` applies below the folder `base`, and is always anchored there: `a.py` is held as `**/a.py`."""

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
        return _glob(self.pattern, path[len(self.base) :])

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
    from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

    found = []
    for reading in dict.fromkeys((pattern, pattern.replace("[", "\\["))):
        try:
            source, _ = GitIgnoreSpecPattern.pattern_to_regex("/" + reading)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", FutureWarning)
                found += [re.compile(source, re.DOTALL)] if source else []
        except (re.error, ValueError):
            continue
    return tuple(found)

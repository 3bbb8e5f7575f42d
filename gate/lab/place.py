"""A line of the project: where a test was paused, or where it failed."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

_SPELLED = re.compile(r"(.+?):(\d{1,9})(?:: (.*))?", re.DOTALL)

# Gives the content of a file of the project, or nothing if there is none.
Source = Callable[[str], bytes]


class Place(NamedTuple):
    """`path` is relative to the root. With the line's `text`, it can be found again after the file is edited."""

    path: str
    line: int
    text: str = ""

    def __str__(self) -> str:
        return f"{self.path}:{self.line}" + f": {self.text}" * bool(self.text)

    @classmethod
    def parse(cls, spelled: str) -> Place:
        if not (found := _SPELLED.fullmatch(spelled)):
            raise ValueError(f"{spelled!r} is not a place, such as 'app/outbox.py:15: self.sent.append(text)'")
        return cls(found[1], int(found[2]), found[3] or "")

    def quoted(self, source: Source) -> Place:
        """With the text that the line has now."""
        return self._replace(text=_lines(source(self.path)).get(self.line, ""))

    def now(self, source: Source) -> Place | None:
        """The nearest line that has its text. None if no line has it any more."""
        if not self.text:
            return self
        alike = [number for number, text in _lines(source(self.path)).items() if text == self.text]
        return self._replace(line=min(alike, key=lambda number: abs(number - self.line))) if alike else None


def source_in(root: Path) -> Source:
    return lambda path: (root / path).read_bytes() if (root / path).is_file() else b""


def _lines(content: bytes) -> dict[int, str]:
    lines = (line.decode("utf-8-sig", "replace") for line in content.splitlines())
    return {number: " ".join(line.split()) for number, line in enumerate(lines, 1)}

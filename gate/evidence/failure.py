"""A failure's identity: its exception's type, and its place in the project.

Messages cannot tell one failure from another, since they hold ports, addresses and times.
"""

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
        return f"{self.path}:{self.line}: {self.text}" if self.text else f"{self.path}:{self.line}"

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


class Failure(NamedTuple):
    """`type` is the exception's name, and `place` the last line of the test's own file. Either may be unknown."""

    type: str = ""
    place: Place | None = None

    def __str__(self) -> str:
        return (self.type or "a failure") + (f" at {self.place.path}:{self.place.line}" if self.place else "")

    def quoted(self, source: Source) -> Failure:
        return self._replace(place=self.place.quoted(source)) if self.place else self

    def may_be(self, other: Failure, source: Source) -> bool:
        """False only if they are known to differ. A line that was rewritten since may be any line now."""
        if self.type and other.type and self.type != other.type:
            return False
        here = self.place.now(source) if self.place else None
        return not (here and other.place) or here[:2] == other.place[:2]


def failure_in(text: str, file: str, message: str = "") -> Failure:
    """From a traceback as pytest prints it, in any of its styles, and the `message` of a report.

    `file` is the test's own. The type of an exception group is left unknown: the lab goes by the group's members.
    """
    name = re.escape(file.rpartition("/")[2])
    frames = re.findall(rf'^(?:\S*[/\\])?{name}:(\d+):|File "(?:.*[/\\])?{name}", line (\d+)', text, re.MULTILINE)
    ends = re.findall(r"^\S+:\d+: (\w+)$", text, re.MULTILINE)
    stated = re.findall(r'^(?:failed on \w+ with ")?(?:\w+\.)*(assert(?= )|[A-Z]\w*(?=:|"|$))', message)
    last = (stated or ends or [""])[-1]
    place = Place(file, int("".join(frames[-1]))) if frames else None
    if last.endswith("ExceptionGroup"):
        return Failure()
    return Failure("AssertionError" if last == "assert" else last, place)

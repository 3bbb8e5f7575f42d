"""Tells one failure from another by its type and place. Messages will not do: they hold ports, addresses and times."""

from __future__ import annotations

import re
from typing import NamedTuple

from gate.lab.place import Place, Source


class Failure(NamedTuple):
    """`type` is the exception's name, and `place` the last line of the test's own file. Either may be unknown."""

    type: str = ""
    place: Place | None = None

    def __str__(self) -> str:
        return (self.type or "a failure") + (f" at {self.place.path}:{self.place.line}" if self.place else "")

    def quoted(self, source: Source) -> Failure:
        return self._replace(place=self.place and self.place.quoted(source))

    def may_be(self, other: Failure, source: Source) -> bool:
        """False only if they are known to differ. A line that was rewritten since may be any line now."""
        if self.type and other.type and self.type != other.type:
            return False
        here = self.place and self.place.now(source)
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

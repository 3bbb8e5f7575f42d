"""What a report says of a suite and of a test case."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Outcome = Literal["passed", "skipped", "failed"]


@dataclass(eq=False, slots=True)
class Suite:
    """`names` are those of the suites around it and then its own. The report itself is a suite with none."""

    report: Path
    names: tuple[str, ...] = ()
    file: str = ""
    timestamp: str = ""
    seconds: float | None = None
    parent: Suite | None = None

    @property
    def outermost(self) -> Suite:
        return self.parent.outermost if self.parent and self.parent.names else self


@dataclass(slots=True)
class Case:
    suite: Suite
    classname: str
    name: str
    file: str = ""
    seconds: float = 0
    outcome: Outcome = "passed"
    message: str = ""
    xfailed: bool = False
    retried: int = 0
    """Failed attempts that the runner recorded inside this case."""
    own: bool = True
    """False for a failure that may not be the test's: one of collection, of a teardown or of a whole worker."""

    @property
    def by_node(self) -> bool:
        """Node's runner gives every case this classname. pytest gives it to those of a test.py."""
        return self.classname == "test" and self.suite.names != ("pytest",)

    @property
    def title(self) -> str:
        """The name with its describe blocks, which node gives as suites and the other runners put in the name."""
        return " > ".join((*self.suite.names, self.name)) if self.by_node else self.name

    @property
    def id(self) -> str:
        return "::".join(filter(None, (self.classname, self.title)))

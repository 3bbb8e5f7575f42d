"""What a report says of a suite and of a test case."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from gate.languages.catalog import PYTHON
from gate.testid import is_script, is_source_path
from gate.text import MUTED

Outcome = Literal["passed", "skipped", "failed"]
JVM_CLASS = re.compile(r"([\w$]+\.)*[A-Z][\w$]*")
_METHOD = re.compile(r"[a-z_]\w*($|[({\[])")
_IN_GROUP = re.compile(r"(\w+(?:\[.*\])?)@[^\]]+", re.DOTALL)
_SUBTEST = re.compile(r"(\w+) [(\[]")

# The suite properties through which the pytest plugin says what pytest's own report leaves out.
UNFINISHED = "quarantine-gate.unfinished"
"""Its value says why the run is no success, whatever its cases show."""
RERUNS = "quarantine-gate.reruns"
"""Present if a plugin reran a failed test. pytest writes the failed attempt as a pass."""


@dataclass(eq=False, slots=True)
class JUnitSuite:
    """A `testsuite` element. `names` has the suites around it and then its own, and is empty for the report."""

    report: Path
    names: tuple[str, ...] = ()
    file: str = ""
    timestamp: str = ""
    seconds: float | None = None
    parent: JUnitSuite | None = None
    runner: str = ""
    """Such as `go`, `playwright` or `surefire`, where the report betrays it."""
    may_hide_reruns: bool = False
    """A repeated case may be a failed attempt that pytest wrote as a pass. Known once the suite has been read."""

    @property
    def by_pytest(self) -> bool:
        return self.runner == "pytest" or self.names == ("pytest",)

    @property
    def outermost(self) -> JUnitSuite:
        return self.parent.outermost if self.parent and self.parent.names else self


@dataclass(slots=True)
class JUnitCase:
    """A `testcase` element, or a failure that a report shows outside any."""

    suite: JUnitSuite
    classname: str
    name: str
    file: str = ""
    seconds: float = 0
    outcome: Outcome = "passed"
    message: str = ""
    text: str = ""
    """The failure's traceback, if the reader was asked to keep it."""
    xfailed: bool = False
    retried: int = 0
    """Failed attempts that the runner recorded inside this case."""
    passed_at_last: bool = False
    """Its last attempt passed. It has still failed if its runner was told to fail flaky tests."""
    variant: str = ""
    """What tells it from other cases with its id, which are not its reruns: Playwright's project, such as `webkit`."""
    method: str = ""
    """The JVM method behind a display name, once the failure's stack or the source has told it."""
    dropped: bool = False
    """It is written as skipped, but nobody skipped it: the run, or its group, stopped before it."""
    own: bool = True
    """False for a failure that may not be the test's: one of collection, of a teardown or of a whole worker."""
    inherited: bool = False
    """It failed only because one of its subtests did, and that subtest has a case too."""
    subtest_failed: bool = False
    by_go: bool = False
    logged: tuple[str, ...] = ()
    """The places, such as `till_test.go:12`, from which a failed Go test printed."""
    frames: tuple[str, ...] = ()
    """The files in a JavaScript failure's stack, where the case names none."""

    @property
    def ran(self) -> bool:
        """pytest writes an expected or muted failure as a kind of skip."""
        return self.outcome != "skipped" or (self.xfailed and not self.message.startswith("[NOTRUN]"))

    @property
    def failed(self) -> bool:
        """Whether the test failed, even if an xfail mark kept the run green."""
        return self.outcome == "failed" or (self.xfailed and self.ran)

    @property
    def muted(self) -> bool:
        return self.xfailed and self.message.startswith(MUTED)

    @property
    def by_node(self) -> bool:
        """Node's runner gives every case the classname `test` or, since 26, its describe blocks joined by dots."""
        if self.classname == "test":
            return not self.suite.by_pytest  # pytest gives it to the cases of a test.py.
        is_blocks = self.classname == ".".join(self.suite.names) and not self.file.endswith(self.classname)
        return is_blocks and not self.suite.runner and is_script(self.file)

    @property
    def owner(self) -> str:
        """The classname, as every version of the runner gives it."""
        return "test" if self.by_node else self.classname

    @property
    def has_no_class(self) -> bool:
        """Node has one classname for all cases, and Jest repeats the title. pytest's test_a.py may hold a test_a."""
        return self.by_node or (self.classname == self.name and not self.suite.by_pytest)

    @property
    def has_only_a_title(self) -> bool:
        """The report names no class and no file. Such runners write no reruns, so a title met again is another test."""
        return self.has_no_class and not self.file

    @property
    def is_prose(self) -> bool:
        """Its name is free text, as in JavaScript, and not a function's."""
        return self.has_no_class or is_source_path(self.classname)

    @property
    def may_be_displayed(self) -> bool:
        """It may have one of JUnit 5's display names, such as `Settles an order` or `[1] eur`."""
        return not (self.file or _METHOD.match(self.name)) and bool(JVM_CLASS.fullmatch(self.classname))

    @property
    def title(self) -> str:
        """The name with its describe blocks, and without what a run added: a project, an xdist group, a subtest."""
        if self.by_node:
            return " > ".join((*self.suite.names, self.name))
        if self.suite.by_pytest and (grouped := _IN_GROUP.fullmatch(self.name)):
            return grouped[1]
        if self.classname and PYTHON.owns(self.file) and (subtest := _SUBTEST.match(self.name)):
            return subtest[1]
        return self.name.removeprefix(f"[{self.variant}] ") if self.variant else self.name

    @property
    def id(self) -> str:
        return "::".join(filter(None, (self.owner, self.title)))

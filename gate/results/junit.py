"""The test cases of JUnit XML reports, as a stream: no tree is built, and the counters are never believed."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser, ParseError

from gate.errors import GateError

Outcome = Literal["passed", "skipped", "failed"]
_MAX_DEPTH = 200
_REMEDY = "check that the test run finished, and that this is the JUnit XML that it wrote"
_STATUS: Mapping[str, Outcome] = {
    **dict.fromkeys(("notrun", "disabled", "skipped", "suppressed", "ignored"), "skipped"),
    **dict.fromkeys(("fail", "failed", "error"), "failed"),
}


@dataclass(eq=False, slots=True)
class Suite:
    report: Path
    names: tuple[str, ...] = ()
    file: str = ""
    timestamp: str = ""
    seconds: float | None = None
    host: str = ""


@dataclass(slots=True)
class Case:
    suite: Suite
    classname: str
    name: str
    file: str = ""
    seconds: float = 0
    timestamp: str = ""
    outcome: Outcome = "passed"
    message: str = ""
    xfailed: bool = False
    retried: int = 0
    """Failed attempts that the runner recorded inside this case."""
    own: bool = True
    """False for a failure that may not be the test's: one of collection, of a teardown or of a whole worker."""

    @property
    def id(self) -> str:
        return "::".join(filter(None, (self.classname, self.name)))


def reports_in(paths: Iterable[Path]) -> list[Path]:
    """A folder stands for the reports in it."""
    found = []
    for path in paths:
        inside = sorted(path.glob("TEST-*.xml")) or sorted(path.glob("*.xml")) if path.is_dir() else [path]
        if not inside:
            raise GateError(f"there is no report in {path}", _REMEDY)
        found += inside
    return list({path.resolve(): path for path in found}.values())


def cases_of(report: Path) -> Iterator[Case]:
    reader = _Reader(report)
    parser = DefusedXMLParser(target=reader)
    try:
        with report.open("rb") as file:
            while chunk := file.read(1 << 20):
                parser.feed(chunk)
                yield from reader.taken()
        parser.close()
        yield from reader.taken()
    except OSError as error:
        raise GateError(f"cannot read the report {report}: {error.strerror}", _REMEDY) from None
    except DefusedXmlException:
        raise GateError(f"the report {report} declares XML entities, which are refused", _REMEDY) from None
    except (ParseError, LookupError, ValueError) as error:
        raise GateError(f"the report {report} is empty, cut off or not well-formed XML: {error}", _REMEDY) from None
    if not reader.complete:
        raise GateError(f"the report {report} has no test case", _REMEDY)


class _Reader:
    def __init__(self, report: Path) -> None:
        self.complete = False
        self._done: list[Case] = []
        self._suites = [Suite(report)]
        self._open: list[Case] = []
        self._depth = 0

    def taken(self) -> list[Case]:
        done, self._done = self._done, []
        return done

    def start(self, tag: str, given: Mapping[str, str]) -> None:
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            raise ValueError(f"elements are nested more than {_MAX_DEPTH} deep")
        tag, suite = tag.rpartition("}")[2], self._suites[-1]
        if tag == "testcase":
            case = Case(
                suite, given.get("classname", "").strip(), given.get("name", "").strip(), given.get("file", suite.file)
            )
            case.seconds, case.timestamp = _seconds(given) or 0, given.get("timestamp", "")
            case.outcome = _STATUS.get(given.get("result") or given.get("status", "").lower(), "passed")
            self._open.append(case)
            self.complete = True
        elif tag == "testsuite":
            names = (*suite.names, given.get("name", ""))
            file, stamp, host = given.get("file", suite.file), given.get("timestamp", ""), given.get("hostname", "")
            self._suites.append(Suite(suite.report, names, file, stamp, _seconds(given), host))
            # Surefire writes a report with no cases for a class whose tests are all in nested classes.
            self.complete |= any("surefire" in value for key, value in given.items() if "Location" in key)
        elif self._open:
            _note(self._open[-1], tag, given)
        elif tag in ("failure", "error"):
            name = " ".join(suite.names) or suite.report.name
            self._done.append(
                Case(suite, "", name, outcome="failed", message=given.get("message", "")[:200], own=False)
            )
            self.complete = True

    def end(self, tag: str) -> None:
        self._depth -= 1
        tag = tag.rpartition("}")[2]
        if tag == "testcase":
            self._done.append(self._open.pop())
        elif tag == "testsuite":
            self._suites.pop()

    def close(self) -> None:
        return None


def _note(case: Case, tag: str, given: Mapping[str, str]) -> None:
    if tag in ("failure", "error") and case.message != "todo":
        message = given.get("message", "")[:200]
        case.outcome, case.message = "failed", message
        crash = "worker '" in message and "' crashed" in message
        case.own &= not crash and not message.startswith(("collection failure", "failed on teardown", "internal error"))
    elif tag == "skipped" and (case.outcome != "failed" or given.get("type") == "todo"):
        case.outcome, case.xfailed = "skipped", given.get("type") == "pytest.xfail"
        case.message = "todo" if given.get("type") == "todo" else ""  # node lets such a test fail
    elif tag in ("flakyFailure", "flakyError", "rerunFailure", "rerunError"):
        case.retried += 1


def _seconds(given: Mapping[str, str]) -> float | None:
    with suppress(ValueError):
        seconds = float(given.get("time", "").replace(",", ""))  # Surefire writes 1,234.5
        return seconds if math.isfinite(seconds) and seconds >= 0 else None
    return None

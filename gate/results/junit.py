"""The test cases of JUnit XML reports, as a stream: no tree is built, and no counter makes a run pass."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser, ParseError

from gate.errors import GateError
from gate.results.cases import Case, Outcome, Suite
from gate.source.ids import is_source_path

__all__ = ["Case", "Outcome", "Suite", "cases_in", "cases_of", "reports_in"]

_MAX_DEPTH = 200
_MAX_MESSAGE = 200
_MAX_SECONDS = 1e9
_REMEDY = "check that the test run finished, and that this is the JUnit XML that it wrote"
_NOT_REPORTS = ("failsafe-summary*.xml", "testng-*.xml")
_STATUS: Mapping[str, Outcome] = {
    **dict.fromkeys(("notrun", "disabled", "skipped", "suppressed", "ignored"), "skipped"),
    **dict.fromkeys(("fail", "failed", "error"), "failed"),
}
# How pytest, and then the JVM's runners and Jest, report a failure of something larger than a test.
_WIDER_MESSAGE = re.compile(
    """collection failure|failed on teardown|internal error|(failed on setup with ")?worker '"""
)
_WIDER_NAME = re.compile("(initializationError|executionError|classMethod)$|Test execution failure: ")


def reports_in(paths: Iterable[Path]) -> list[Path]:
    """A folder stands for every XML file below it, since one that was passed over could hold a failure."""
    found = []
    for path in paths:
        inside = sorted(filter(_is_report, path.rglob("*.[xX][mM][lL]"))) if path.is_dir() else [path]
        if not inside:
            raise GateError(f"there is no report in {path}", _REMEDY)
        found += inside
    return list({path.resolve(): path for path in found}.values())


def _is_report(path: Path) -> bool:
    return not path.is_dir() and not any(fnmatchcase(path.name, other) for other in _NOT_REPORTS)


def cases_in(paths: Iterable[Path]) -> Iterator[Case]:
    case = None
    for report in reports_in(paths):
        for case in cases_of(report):
            yield case
    if case is None:
        raise GateError("the reports have no test case", _REMEDY)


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
        self._suite = Suite(report)
        self._open: list[Case] = []
        self._depth = 0
        self._vitest = self._todo = self._wants_text = False
        self._blocks: set[str] = set()
        self._explained = 0

    def taken(self) -> list[Case]:
        done, self._done = self._done, []
        return done

    def start(self, tag: str, given: Mapping[str, str]) -> None:
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            raise ValueError(f"elements are nested more than {_MAX_DEPTH} deep")
        tag = tag.rpartition("}")[2]
        if tag == "testcase":
            self._start_case(given)
        elif tag == "testsuite":
            self._start_suite(given)
        elif tag == "testsuites":
            self._vitest = given.get("name") == "vitest tests"
        elif self._open:
            self._note(self._open[-1], tag, given)
        elif tag in ("failure", "error"):
            self._fail_suite(given.get("message", "")[:_MAX_MESSAGE])

    def _start_suite(self, given: Mapping[str, str]) -> None:
        outer = self._suite
        # Vitest stamps each suite as it writes the report, which says nothing of when the suite ran.
        stamp = "" if self._vitest else given.get("timestamp", "")
        names = (*outer.names, _name(given))
        self._suite = Suite(outer.report, names, given.get("file", outer.file), stamp, _seconds(given), outer)
        self._blocks.clear()
        # Surefire writes a report with no cases for a class whose tests are all in nested classes.
        self.complete |= any("surefire" in value for key, value in given.items() if "Location" in key)

    def _start_case(self, given: Mapping[str, str]) -> None:
        case = Case(self._suite, given.get("classname", "").strip(), _name(given), given.get("file", self._suite.file))
        case.seconds = _seconds(given) or 0
        for key in ("result", "status"):
            if key in given:
                case.outcome = _STATUS.get(given[key].lower(), case.outcome)
        self._open.append(case)
        self._todo, self.complete = False, True

    def _note(self, case: Case, tag: str, given: Mapping[str, str]) -> None:
        message = given.get("message", "")[:_MAX_MESSAGE]
        if tag in ("failure", "error") and not self._todo:
            case.outcome, case.message, case.xfailed = "failed", message, False
            case.own &= not _WIDER_MESSAGE.match(message)
            self._wants_text = not message
        elif tag == "skipped" and (case.outcome != "failed" or given.get("type") == "todo"):
            case.outcome, case.message, case.xfailed = "skipped", message, given.get("type") == "pytest.xfail"
            self._todo = given.get("type") == "todo"  # node lets such a test fail
        elif tag in ("flakyFailure", "flakyError", "rerunFailure", "rerunError"):
            case.retried += 1

    def _fail_suite(self, message: str) -> None:
        name = " ".join(self._suite.names) or self._suite.report.name
        self._done.append(Case(self._suite, "", name, outcome="failed", message=message, own=False))
        self.complete = True

    def data(self, text: str) -> None:
        if self._wants_text and text.strip():
            self._open[-1].message, self._wants_text = text.strip()[:_MAX_MESSAGE], False

    def comment(self, text: str) -> None:
        """Node leaves out the failure of a test that has subtests, and only its closing count betrays that."""
        counted = re.fullmatch(r" fail (\d{1,9}) ", text)
        if counted and self._depth == 1 and int(counted[1]) > self._explained:
            self._fail_suite("node counted a failure that its report leaves out, such as that of a test with subtests")

    def end(self, tag: str) -> None:
        self._depth -= 1
        self._wants_text = False
        tag = tag.rpartition("}")[2]
        if tag == "testcase":
            self._end_case(self._open.pop())
        elif tag == "testsuite":
            self._suite = self._suite.parent or self._suite

    def _end_case(self, case: Case) -> None:
        if case.outcome == "failed":
            case.own &= not _is_a_container(case) and case.name not in self._blocks
            self._explained += 1 + len(case.suite.names)  # node counts the tests around it as failed too
        elif not case.name and not case.classname:  # what pytest writes for the test that Ctrl-C stopped
            raise GateError(f"the report {case.suite.report} is of a run that was interrupted", _REMEDY)
        if self._vitest:  # it reports a failed hook as a case named after the describe block
            self._blocks.update(case.name[: at.start()] for at in re.finditer(" > ", case.name))
        self._done.append(case)

    def close(self) -> None:
        return None


def _is_a_container(case: Case) -> bool:
    """A class or file that failed to load, or whose hook failed, is reported as a case named after it or not at all."""
    if not case.name or _WIDER_NAME.match(case.name) or case.classname == "Test suite failed to run":
        return True
    if case.by_node:
        return not case.suite.names and is_source_path(case.name) and case.message == "test failed"
    return case.name == case.classname and "." in case.name and (" " not in case.name or case.name in case.suite.names)


def _name(given: Mapping[str, str]) -> str:
    return given.get("name", "").strip().replace("&quot;", '"')  # node escapes a quotation mark twice


def _seconds(given: Mapping[str, str]) -> float | None:
    text = given.get("time", "")
    with suppress(ValueError):
        seconds = float(text.replace(",", "" if "." in text else "."))  # the JVM writes 1,234.5, and 0,5 in Germany
        return seconds if 0 <= seconds < _MAX_SECONDS else None
    return None

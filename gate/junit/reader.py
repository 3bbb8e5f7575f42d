"""The test cases of JUnit XML reports, as a stream: no tree is built, and no counter makes a run pass."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import BinaryIO, NamedTuple
from urllib.parse import unquote

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import DefusedXMLParser, ParseError

from gate.errors import GateError
from gate.junit import go, reruns
from gate.junit.cases import RERUNS, UNFINISHED, JUnitCase, JUnitSuite, Outcome
from gate.testid import is_script, is_source_path
from gate.text import count

_MAX_DEPTH = 200
_MAX_MESSAGE = 200
_MAX_TEXTS = 200
_MAX_SECONDS = 1e9
_MAX_PIECES = 128
"""Of a failure's text, which the parser hands over a few kilobytes at a time. The start and the end are kept."""
_RUNNERS = {
    "pytest tests": "pytest",
    "vitest tests": "vitest",
    "jest tests": "jest",
    "nextest-run": "nextest",
    "Mocha Tests": "mocha",
}
_MISCOUNTING = ("pytest", "surefire", "go", "catch")
"""Their count of tests takes in what has no case: subtests, nested classes, hidden skips or assertions."""
_FRAME = re.compile(r"^[ \t]*at (?:[^(\n]*\()?(.+\.[cm]?[jt]sx?):\d+:\d+", re.MULTILINE)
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
_WIDER_NAME = re.compile(
    r"(initializationError|executionError|classMethod)$|Test execution failure: |(setUp|tearDown)(Class|Module)\b"
)
_MOCHA_HOOK = re.compile(r'"(before|after) (each|all)" hook($|: | for "| in ")|Uncaught error outside test suite$')
CHUNK_BYTES = 1 << 20
_FORBIDDEN = bytes(byte for byte in range(32) if byte not in b"\t\n\r")
_MASK = bytes.maketrans(_FORBIDDEN, b"?" * len(_FORBIDDEN))
_COLOUR = re.compile(rb"\x1b\[[0-9;]*m")
_ESCAPE_REFERENCE = re.compile(rb"&#(?:x0*1[bB]|0*27);")
_FORBIDDEN_REFERENCE = re.compile(rb"&#(?:x0*(?:[0-8bcefBCEF]|1[0-9a-fA-F])|0*(?:[0-8]|1[124-9]|2[0-9]|3[01]));")
_OPEN_REFERENCE = re.compile(rb"&[#\w]*\Z")
_LONGEST_REFERENCE = 12


def reports_in(paths: Iterable[Path]) -> list[Path]:
    """The reports at some paths. A folder stands for every XML file below it, since any could hold a failure."""
    found: dict[Path, Path] = {}
    for path in paths:
        if not (inside := reports_below(path)):
            raise GateError(f"there is no report in {path}", _REMEDY)
        found |= {report.resolve(): report for report in inside}
    return list(found.values())


def reports_below(path: Path) -> list[Path]:
    return sorted(filter(_is_report, path.rglob("*.[xX][mM][lL]"))) if path.is_dir() else [path]


def _is_report(path: Path) -> bool:
    return not path.is_dir() and not any(fnmatchcase(path.name, other) for other in _NOT_REPORTS)


def cases_in(paths: Iterable[Path]) -> Iterator[JUnitCase]:
    case = None
    for report in reports_in(paths):
        for case in cases_of(report):
            yield case
    if case is None:
        raise GateError("the reports have no test case", _REMEDY)


class JUnitReport(NamedTuple):
    """One report, read whole. `cases` are those that ran, and `digest` is equal for copies of the report."""

    path: Path
    cases: list[JUnitCase]
    digest: str
    stamp: str
    """Its first timestamp, if it has any."""


def distinct_reports(paths: Iterable[Path], *, keep_undated: bool = False) -> Iterator[JUnitReport]:
    """The reports at some paths, less the copies: those that give the same cases, outcomes and times as an earlier one.

    Two runs can write the same report if it holds no timestamp. With `keep_undated`, no such report is called a copy.
    """
    seen = set()
    for report in map(_whole, reports_in(paths)):
        if report.digest not in seen or (keep_undated and not report.stamp):
            yield report
        seen.add(report.digest)


def _whole(report: Path) -> JUnitReport:
    cases, digest, stamp, texts = [], hashlib.sha256(), "", 0
    for case in cases_of(report, with_text=True):
        stamp = stamp or case.suite.timestamp
        said = (case.id, case.outcome, case.retried, case.message, case.seconds, case.suite.timestamp)
        digest.update(ascii((*said, case.suite.seconds)).encode())
        texts += bool(case.text)
        if texts > _MAX_TEXTS:  # An outage's tracebacks would fill the memory.
            case.text = ""
        if case.ran:
            cases.append(case)
    return JUnitReport(report, cases, digest.hexdigest(), stamp)


def cases_of(report: Path, *, with_text: bool = False) -> Iterator[JUnitCase]:
    reader = _ReportReader(report, with_text)
    parser = DefusedXMLParser(target=reader)
    try:
        with report.open("rb") as file:
            for chunk in _cleaned(file):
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


@dataclass(slots=True)
class _Counters:
    """What an open `testsuite` or `testsuites` element says that it holds, and what the reader had met before it."""

    tests: int | None
    failures: int
    cases_before: int
    failures_before: int
    errors: int
    """Those among `failures`."""
    skipped: int
    tests_inside: int = 0
    skipped_inside: int = 0


class _ReportReader:
    """The XML parser's target. The parser calls `start`, `data` and `end`, and `taken` gives the cases so far."""

    def __init__(self, report: Path, with_text: bool) -> None:
        self.complete, self._with_text = False, with_text
        self._done: list[JUnitCase] = []
        self._held: list[JUnitCase] = []  # Those whose meaning depends on later ones.
        self._suite = JUnitSuite(report)
        self._open: list[JUnitCase] = []
        self._counters: list[_Counters] = []
        self._cases = self._failures = self._skips = self._reruns = 0
        self._last_failure: JUnitCase | None = None
        self._ends_in_failure = self._is_playwrights = False
        self._depth = 0
        self._todo = self._wants_text = False
        self._text: list[str] | None = None
        self._blocks: set[str] = set()
        self._explained = 0
        self._is_unnamed = True
        self._project: str | None = None

    def taken(self) -> list[JUnitCase]:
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
            self._start_counting(given)
        elif tag == "testsuites":
            self._suite.runner = _RUNNERS.get(_name(given), "")
            self._is_unnamed, self._is_playwrights = "id" in given or not _name(given), "id" in given
            self._start_counting(given)
        elif self._open:
            self._note(self._open[-1], tag, given)
        elif tag in ("failure", "error"):
            self._fail_suite(given.get("message", "")[:_MAX_MESSAGE])
        elif tag == "property":
            self._note_property(_name(given), given.get("value", ""))

    def _start_suite(self, given: Mapping[str, str]) -> None:
        outer = self._suite
        names, stamp = (*outer.names, _name(given)), given.get("timestamp", "")
        self._suite = JUnitSuite(outer.report, names, given.get("file", outer.file), stamp, _seconds(given), outer)
        self._suite.runner = outer.runner or _RUNNERS.get(names[-1], "")
        self._blocks.clear()
        self._project = None
        if self._is_unnamed and "hostname" in given and is_script(names[-1]):  # Playwright's project is its "host".
            self._project = given["hostname"]
        if given.get("hostname") == "tbd" or "doctest_version" in given:  # Catch2, and doctest which follows it
            self._suite.runner = "catch"
        if any("surefire" in value for key, value in given.items() if "Location" in key):
            self._suite.runner = "surefire"
            self.complete = True  # It writes a report with no cases for a class whose tests are all in nested classes.

    def _start_counting(self, given: Mapping[str, str]) -> None:
        errors = _number(given, "errors") or 0
        failures = (_number(given, "failures") or 0) + errors
        skipped = sum(_number(given, key) or 0 for key in ("skipped", "skip", "skips", "disabled", "ignored"))
        self._counters.append(
            _Counters(_number(given, "tests"), failures, self._cases, self._failures, errors, skipped)
        )

    def _end_counting(self) -> None:
        """RSpec and gotestsum count an error outside the tests, and write it nowhere else."""
        counted = self._counters.pop()
        missing = counted.failures - (self._failures - counted.failures_before)
        if missing > 0:
            self._fail_suite(f"the report counts {count(missing, 'failure')} that no test case shows", missing)
        # pytest does not count the attempts that were rerun.
        self._suite.may_hide_reruns |= counted.tests not in (None, self._cases - counted.cases_before)
        tests, skipped = max(counted.tests or 0, counted.tests_inside), max(counted.skipped, counted.skipped_inside)
        if self._counters:
            self._counters[-1].tests_inside += tests
            self._counters[-1].skipped_inside += skipped
        else:  # Some runners count skipped tests and reruns, and write no case for them.
            self._fail_if_cut_short(tests - self._cases - self._reruns - max(skipped - self._skips, 0))

    def _fail_if_cut_short(self, missing: int) -> None:
        """A failure may have stopped the run, as under --bail. With no failure, the count is only wrong."""
        failure = self._last_failure
        if missing <= 0 or not failure or failure.suite.runner in _MISCOUNTING or failure.suite.by_pytest:
            return
        if failure.suite.runner != "mocha" or self._ends_in_failure:  # It also counts the tests that --grep left out.
            self._fail_suite(f"the report counts {count(missing, 'test')} with no case, so the run was cut short", 0)

    def _note_property(self, name: str, value: str) -> None:
        if name == UNFINISHED:
            self._fail_suite(value[:_MAX_MESSAGE], 0)
        elif name == RERUNS:
            self._suite.may_hide_reruns = True
        elif name == "go.version":
            self._suite.runner = "go"
            if self._counters and go.reports_builds(value):
                self._counters[0].failures -= self._counters[0].errors
                self._counters[0].errors = 0

    def _start_case(self, given: Mapping[str, str]) -> None:
        if "name" not in given and "classname" not in given:  # what pytest writes for the test that Ctrl-C stopped
            raise GateError(f"the report {self._suite.report} is of a run that was interrupted", _REMEDY)
        case = JUnitCase(
            self._suite, given.get("classname", "").strip(), _name(given), given.get("file", self._suite.file)
        )
        case.seconds, case.variant = _seconds(given) or 0, self._project or ""
        for key in ("result", "status"):
            if key in given:
                case.outcome = _STATUS.get(given[key].lower(), case.outcome)
        self._failures += case.outcome == "failed"
        in_package = self._suite.runner == "go" or ("/" in case.classname and not is_source_path(case.classname))
        case.by_go = in_package and bool(go.GO_TEST.fullmatch(case.name))
        # Playwright notes why a test is skipped, unless it never got to it.
        case.dropped = self._project is not None and (self._is_playwrights or "\u203a" in case.name)
        self._open.append(case)
        self._cases += 1
        self._todo, self._text, self.complete = False, None, True

    def _note(self, case: JUnitCase, tag: str, given: Mapping[str, str]) -> None:
        message = given.get("message", "")[:_MAX_MESSAGE]
        self._failures += tag in ("failure", "error")
        if tag in ("failure", "error") and not self._todo:
            if self._text is None and (self._with_text or case.by_go or case.has_only_a_title or case.may_be_displayed):
                self._text = []
            case.outcome, case.message, case.xfailed = "failed", message, False
            case.own &= not _WIDER_MESSAGE.match(message)
            self._wants_text = not message
        elif tag == "skipped" and (case.outcome != "failed" or given.get("type") == "todo"):
            case.outcome, case.message, case.xfailed = "skipped", message, given.get("type") == "pytest.xfail"
            self._todo = given.get("type") == "todo"  # node lets such a test fail
            if case.by_go and go.MUTED_NOTE in given.get("message", ""):
                case.message, case.xfailed = go.MUTED_NOTE, True
        elif tag in ("flakyFailure", "flakyError", "rerunFailure", "rerunError"):
            case.retried += 1
            self._reruns += 1
            case.passed_at_last = tag.startswith("flaky")
            self._failures += 1
        elif tag == "property" and _name(given) in ("skip", "fixme"):
            case.dropped = False

    def _fail_suite(self, message: str, failures: int = 1) -> None:
        self._failures += failures
        name = " ".join(self._suite.names) or self._suite.report.name
        self._done.append(JUnitCase(self._suite, "", name, outcome="failed", message=message, own=False))
        self.complete = True

    def data(self, text: str) -> None:
        if self._text is not None:
            self._text.append(text)
            if len(self._text) > _MAX_PIECES:
                del self._text[_MAX_PIECES // 2]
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
            self._end_counting()
            self._suite = self._suite.parent or self._suite
        elif tag == "testsuites":
            self._end_counting()

    def _end_case(self, case: JUnitCase) -> None:
        self._skips += case.outcome == "skipped"
        self._ends_in_failure = case.outcome == "failed"
        case.dropped &= case.outcome == "skipped"
        if case.dropped:
            case.message = "it never ran: the run, or its serial group, stopped before it"
        if case.outcome == "failed":
            self._last_failure = case
            case.own &= not _is_a_container(case) and case.name not in self._blocks
            self._explained += 1 + len(case.suite.names)  # node counts the tests around it as failed too
            self._read_output(case, "".join(self._text or ()))
        self._text = None
        if case.suite.runner == "vitest":  # it reports a failed hook as a case named after the describe block
            self._blocks.update(case.name[: at.start()] for at in re.finditer(" > ", case.name))
        (self._held if case.by_go or reruns.is_gradles(case) else self._done).append(case)

    def _read_output(self, case: JUnitCase, output: str) -> None:
        case.text = output if self._with_text else ""
        if case.by_go:
            go.explain(case, output)
            case.message = case.message[:_MAX_MESSAGE]
        elif output and case.has_only_a_title:
            case.frames = tuple({unquote(file).replace("\\", "/") for file in _FRAME.findall(output)})
        elif case.may_be_displayed:
            case.method = _method_in_stack(case, output)

    def close(self) -> None:
        go.mark_parents([case for case in self._held if case.by_go])
        self._done += reruns.joined(self._held)


def _is_a_container(case: JUnitCase) -> bool:
    """A class or file that failed to load, or whose hook failed, is reported as a case named after it or not at all."""
    if not case.name:  # JavaScript allows an empty title.
        return not (is_source_path(case.classname) or case.has_no_class)
    if _WIDER_NAME.match(case.name) or case.classname == "Test suite failed to run":
        return True
    if _MOCHA_HOOK.match(case.name) or _MOCHA_HOOK.match(case.classname):
        return True
    if case.by_node:
        return not case.suite.names and is_source_path(case.name) and case.message == "test failed"
    return case.name == case.classname and "." in case.name and (" " not in case.name or case.name in case.suite.names)


def _method_in_stack(case: JUnitCase, stack: str) -> str:
    """The outermost method of the case's class in its failure's stack, which is the one that JUnit called."""
    frame = rf"^\s*at (?:\S*/)?{re.escape(case.classname)}\.(?:lambda\$)?([^.($\n]+)"
    methods: list[str] = re.findall(frame, re.split(r"\n\s*(?:Caused by|Suppressed):", stack)[0], re.MULTILINE)
    return methods[-1] if methods else ""


def _name(given: Mapping[str, str]) -> str:
    return given.get("name", "").strip().replace("&quot;", '"')  # node escapes a quotation mark twice


def _number(given: Mapping[str, str], key: str) -> int | None:
    text = given.get(key, "").strip()
    return int(text) if text.isdecimal() else None


def _seconds(given: Mapping[str, str]) -> float | None:
    text = given.get("time", "")
    with suppress(ValueError):
        seconds = float(text.replace(",", "" if "." in text else "."))  # the JVM writes 1,234.5, and 0,5 in Germany
        return seconds if 0 <= seconds < _MAX_SECONDS else None
    return None


def _cleaned(file: BinaryIO) -> Iterator[bytes]:
    """The file in chunks, with no colour codes, and with `?` for any other control character.

    XML forbids those, and runners copy them from a test's message into their reports all the same.
    """
    chunk = file.read(CHUNK_BYTES)
    is_utf16 = b"\0" in chunk[:4]  # There, such bytes are halves of ordinary characters.
    while chunk:
        following = file.read(CHUNK_BYTES)
        if following and (cut := _OPEN_REFERENCE.search(chunk, len(chunk) - _LONGEST_REFERENCE)):
            chunk, following = chunk[: cut.start()], cut[0] + following
        if not is_utf16:
            chunk = _COLOUR.sub(b"", _ESCAPE_REFERENCE.sub(b"\x1b", chunk))
            chunk = _FORBIDDEN_REFERENCE.sub(b"?", chunk).translate(_MASK)
        yield chunk
        chunk = following

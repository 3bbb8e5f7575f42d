"""When a run's suites ran, and the time that belongs to no test.

A report gives a suite's start and length, but only a case's length. So the cases are taken to run in the report's
order and to end with their suite: what is left over is most often start-up.
"""

from __future__ import annotations

import datetime
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from gate.junit.cases import JUnitCase, JUnitSuite
from gate.text import count

_LISTED = 100
_SLACK = 0.01
"""Runners round each length, so that less than this is no gap and no overlap."""
_STAMP = re.compile(r"(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d:\d\d)(?:[.,](\d+))? ?(?:(Z|UTC)|([+-]\d\d):?(\d\d))?")


@dataclass(eq=False, slots=True)
class SuiteSpan:
    """A suite. Times are seconds from the start of the first."""

    name: str
    suite: JUnitSuite
    began: float  # in seconds since 1970
    is_whole: bool  # whether the runner cut that time to a whole second
    is_zoned: bool
    start: float = 0
    tests: int = 0
    failures: int = 0
    test_seconds: float = 0
    last: str = ""
    offsets: list[float] = field(default_factory=list)  # of its failures, from its first test

    @property
    def seconds(self) -> float:
        return self.suite.seconds or self.test_seconds

    @property
    def end(self) -> float:
        return self.start + self.seconds

    @property
    def tests_start(self) -> float:
        return max(self.start, self.end - self.test_seconds)

    @property
    def failed_at(self) -> list[float]:
        return [] if self.is_parallel else [self.tests_start + offset for offset in self.offsets]

    @property
    def is_parallel(self) -> bool:
        """Whether its cases add up to more than its length, beyond what rounding to milliseconds explains."""
        return self.test_seconds > self.seconds + _SLACK + self.tests / 2000


class Gap(NamedTuple):
    start: float
    seconds: float
    after: str
    before: str


class Incident(NamedTuple):
    """A failure, muted or not. `at` is when the test began, and is None inside a parallel suite."""

    test: str
    suite: str
    at: float | None
    previous: str | None
    alongside: list[str]


class Timeline:
    """A whole run. `idle` is the part of `seconds` with no test running, and `overlap` that with several suites."""

    def __init__(self, seen: TimelineBuilder) -> None:
        self.spans = spans = _laid_out(seen.spans.values())
        self.seconds = max(span.end for span in spans)
        testing = sum(length for length, depth in _depths((span.tests_start, span.end) for span in spans) if depth)
        self.idle = max(self.seconds - testing, 0)
        running = list(_depths((span.start, span.end) for span in spans))
        self.overlap = sum(length for length, depth in running if depth > 1)
        self.peak = max((depth for length, depth in running if length > 0), default=1)
        self.gaps = sorted(_gaps(spans), key=lambda gap: -gap.seconds)
        failed = sorted(seen.failed, key=lambda each: each[1].tests_start + each[2])
        self.incidents = [_incident(*each, spans) for each in failed]
        self.notes = list(_notes(spans, seen.undated))

    def share(self, seconds: float) -> float:
        return seconds / self.seconds if self.seconds else 0


class TimelineBuilder:
    """Watches the cases on their way to the verdict, since a report that comes down a pipe reads once."""

    def __init__(self) -> None:
        self.spans: dict[JUnitSuite, SuiteSpan] = {}
        self.failed: list[tuple[str, SuiteSpan, float, str]] = []
        self.undated = 0

    def watching(self, cases: Iterable[JUnitCase]) -> Iterator[JUnitCase]:
        suite = span = None
        for case in cases:
            if case.suite is not suite:
                suite, span = case.suite, self._span_of(case.suite)
            if span:
                self._add(case, span)
            else:
                self.undated += 1
            yield case

    def _span_of(self, suite: JUnitSuite) -> SuiteSpan | None:
        if suite not in self.spans:
            if not (span := _dated(suite)):
                return self._span_of(suite.parent) if suite.parent else None
            self.spans[suite] = span
        return self.spans[suite]

    def _add(self, case: JUnitCase, span: SuiteSpan) -> None:
        if case.outcome == "failed" or case.retried or case.muted:
            span.failures += 1
            if len(self.failed) < _LISTED:
                self.failed.append((case.id, span, span.test_seconds, span.last))
                span.offsets.append(span.test_seconds)
        span.tests += 1
        span.test_seconds += case.seconds
        if case.outcome != "skipped" or case.xfailed:
            span.last = case.id

    def timeline(self) -> Timeline | None:
        """The timeline of the cases seen so far. None if no suite has a timestamp."""
        return Timeline(self) if self.spans else None


def _notes(spans: list[SuiteSpan], undated: int) -> Iterator[str]:
    if undated:
        yield f"Left out for want of a timestamp: {count(undated, 'test')}, which may have run in the gaps."
    if len(spans) > 1 and any(span.is_whole for span in spans):
        yield "Timestamps are in whole seconds, so a gap, an overlap or an order within a second cannot be told."
    if len({span.is_zoned for span in spans}) > 1:
        yield "Some timestamps name no zone. They are read as UTC, and may be hours out."
    if parallel := sum(span.is_parallel for span in spans):
        yield f"Tests ran in parallel inside {count(parallel, 'suite')}, where idle time and order cannot be told."
    if (failures := sum(span.failures for span in spans)) > _LISTED:
        yield f"Of {count(failures, 'failure')}, the reports' first {_LISTED} are traced."


def _dated(suite: JUnitSuite) -> SuiteSpan | None:
    # Vitest stamps each suite as it writes the report, which says nothing of when the suite ran.
    if suite.runner == "vitest" or not (found := _STAMP.fullmatch(suite.timestamp.strip())):
        return None
    day, time, fraction, utc, hours, minutes = found.groups()
    try:
        moment = datetime.datetime.fromisoformat(f"{day}T{time}{hours or '+00'}:{minutes or '00'}")
    except ValueError:
        return None
    name = " > ".join(filter(None, suite.names)) or suite.report.name
    span = SuiteSpan(name, suite, moment.timestamp() + float(f"0.{fraction or 0}"), not fraction, bool(utc or hours))
    return span if moment.year > 1970 else None  # Jest dates a suite that never started from the epoch


def _laid_out(unsorted: Iterable[SuiteSpan]) -> list[SuiteSpan]:
    spans = sorted(unsorted, key=lambda span: span.began)
    shared = {name for name, times in Counter(span.name for span in spans).items() if times > 1}
    end = 0.0
    for span in spans:
        span.start = span.began - spans[0].began
        # An overlap that rounding explains is no evidence of a second worker.
        if 0 < end - span.start < (1 if span.is_whole else _SLACK):
            span.start = end
        end = max(end, span.end)
        if span.name in shared:
            span.name += f" ({span.suite.report})"
    return sorted(spans, key=lambda span: span.start)


def _depths(intervals: Iterable[tuple[float, float]]) -> Iterator[tuple[float, int]]:
    """The length of each stretch between two edges, and how many intervals cover it."""
    depth = 0
    edges = sorted(edge for start, end in intervals for edge in ((start, 1), (end, -1)))
    for (at, step), (until, _) in pairwise(edges):
        depth += step
        yield until - at, depth


def _gaps(spans: list[SuiteSpan]) -> Iterator[Gap]:
    latest = spans[0]
    for span in spans[1:]:
        if span.start - latest.end >= (1 if span.is_whole else _SLACK):
            yield Gap(latest.end, span.start - latest.end, latest.name, span.name)
        latest = max(latest, span, key=lambda each: each.end)


def _incident(test: str, span: SuiteSpan, offset: float, previous: str, spans: list[SuiteSpan]) -> Incident:
    others = [other for other in spans if other is not span]
    if span.is_parallel:
        alongside = [other.name for other in others if other.start < span.end and span.start < other.end]
        return Incident(test, span.name, None, None, alongside)
    at = span.tests_start + offset
    earlier = (other for other in reversed(others) if other.end <= span.start and other.last)
    if not previous and (latest := max(earlier, key=lambda other: other.end, default=None)):
        previous = latest.last
    alongside = [other.name for other in others if other.start <= at < other.end]
    return Incident(test, span.name, at, previous or None, alongside)

"""What `gate run` and `gate results` print: a test run's verdict, and its timeline."""

from __future__ import annotations

from collections.abc import Iterator

import click

from gate.muting.terms import headcount
from gate.muting.timeline import SuiteSpan, Timeline
from gate.muting.verdict import RunVerdict
from gate.output.document import Item, Section, bar, chart, in_html, page
from gate.output.terminal import columns, warning_lines
from gate.text import count, printable, some, time_left

_SHOWN = 50
_CANNOT_TELL = "Cannot tell the timeline: the reports have no timestamps that say when their suites started."
_WIDTH = 40
_TEXT_ROWS, _PAGE_ROWS = 30, 500
_CSS = """
.row svg { background: var(--panel); }
.key span { margin-right: 1rem; white-space: nowrap; }
.key svg { display: inline-block; width: .8rem; height: .8rem; margin-right: .3rem; }
.tests { fill: var(--accent); } .setup { fill: var(--warn); } .failure { fill: var(--bad); stroke: var(--page); }
.gap { fill: var(--muted); }
pre { margin: 0; padding: .75rem; background: var(--panel); white-space: pre-wrap; font-size: .85rem; }
"""


def as_data(run: RunVerdict) -> dict[str, object]:
    return {
        "ok": run.ok,
        "tests": run.counts.total(),
        "verifying": run.verifying,
        "skipped": run.counts["skipped"],
        "failed": run.counts["failed"],
        "failures": [
            {"test": each.test, "message": each.message} | ({"history": run.history[each.test]} if run.history else {})
            for each in run.failures
        ],
        "quarantined": [each._asdict() for each in run.quarantined],
        "rechecks": [each._asdict() for each in run.rechecks],
        "errors": run.errors,
        "warnings": run.warnings,
    }


def as_text(run: RunVerdict) -> str:
    error = click.style("error:", fg="red", bold=True)
    lines = [headcount(run.counts.total(), run.counts["quarantined"], run.counts["skipped"], "skipped")]
    lines += [printable(f"  {each.outcome}: {each.test} ({time_left(each.days_left)})") for each in run.quarantined]
    lines += [printable(line) for each in run.rechecks for line in each.lines]
    lines += warning_lines(run.warnings)
    for test, message, shown in run.failures[:_SHOWN]:
        first = message.strip().partition("\n")[0]
        lines.append(f"{error} {printable(shown)} failed" + (f": {printable(first)}" if first else ""))
        if run.history:
            lines.append(f" note: {printable(run.history[test])}")
    if (more := run.counts["failed"] - _SHOWN) > 0:
        lines.append(f"{error} and {count(more, 'more test')} failed")
    lines += [f"{error} {printable(text)}" for text in run.errors]
    return "\n".join([*lines, "Passed." if run.ok else "Failed."])


def timeline_data(timeline: Timeline | None) -> dict[str, object] | None:
    if timeline is None:
        return None
    return {
        "started": timeline.spans[0].suite.timestamp,
        "seconds": round(timeline.seconds, 3),
        "idle_seconds": round(timeline.idle, 3),
        "overlap_seconds": round(timeline.overlap, 3),
        "peak": timeline.peak,
        "suites": [
            _rounded(
                name=span.name,
                report=str(span.suite.report),
                start=span.start,
                seconds=span.seconds,
                test_seconds=span.test_seconds,
                tests=span.tests,
                failures=span.failures,
            )
            for span in timeline.spans
        ],
        "gaps": [_rounded(**gap._asdict()) for gap in timeline.gaps],
        "failures": [_rounded(**incident._asdict()) for incident in timeline.incidents],
        "notes": timeline.notes,
    }


def timeline_text(timeline: Timeline | None) -> str:
    if timeline is None:
        return _CANNOT_TELL
    spans, notes = _longest(timeline, _TEXT_ROWS)
    rows = [(f"|{_bar(timeline, s)}|", *map(_time, (s.start, s.seconds, s.test_seconds)), s.name) for s in spans]
    bars = columns((" # tests, - no test, X failure", "Start", "Length", "In tests", "Suite"), rows)
    lists = map(Section.as_text, _lists(timeline, _TEXT_ROWS))
    return "\n\n".join(["\n".join(_summary(timeline)), "\n".join([*bars, *notes]), *lists])


def as_html(run: RunVerdict, timeline: Timeline | None) -> str:
    drawing = "\n".join(_drawing(timeline)) if timeline else f"<p>{_CANNOT_TELL}</p>"
    verdict = "\n".join(map(in_html, click.unstyle(as_text(run)).splitlines()))
    return page("Test run timeline", f"{drawing}<h2>Verdict</h2><pre>{verdict}</pre>", _CSS)


def _drawing(timeline: Timeline) -> Iterator[str]:
    yield f"<p>{'<br>'.join(map(in_html, _summary(timeline)))}</p>"
    keys = {"tests": "tests", "setup": "in a suite, no test", "gap": "gap", "failure": "failure"}
    swatches = " ".join(f"<span><svg>{bar(kind, 0, 1)}</svg>{meaning}</span>" for kind, meaning in keys.items())
    yield f'<h2>Suites</h2><p class="key muted">{swatches}</p>'
    x, rows, (spans, notes) = timeline.share, [], _longest(timeline, _PAGE_ROWS)
    if gaps := "".join(bar("gap", x(gap.start), x(gap.start + gap.seconds)) for gap in timeline.gaps[:_PAGE_ROWS]):
        rows.append(("Gaps between suites", gaps, _time(sum(gap.seconds for gap in timeline.gaps))))
    for span in spans:
        shapes = bar("setup", x(span.start), x(span.end)) + bar("tests", x(span.tests_start), x(span.end))
        shapes += "".join(f'<circle class="failure" cx="{x(at):.2%}" cy="50%" r="5"/>' for at in span.failed_at)
        rows.append((span.name, shapes, f"{_time(span.test_seconds)} of {_time(span.seconds)}"))
    yield chart(rows, (_time(timeline.seconds * part) for part in (0, 0.5, 1)), "in tests, of length")
    yield from (f'<p class="muted">{in_html(note)}</p>' for note in notes)
    yield from map(Section.as_html, reversed(_lists(timeline, _PAGE_ROWS)))  # Hundreds of gaps would bury the failures.


def _summary(timeline: Timeline) -> list[str]:
    between = sum(gap.seconds for gap in timeline.gaps)
    suites, first = count(len(timeline.spans), "suite"), timeline.spans[0].suite.timestamp.strip()
    lines = [
        f"{suites} in {_time(timeline.seconds)}, from {first}.",
        f"{_time(timeline.idle)} ({timeline.share(timeline.idle):.0%}) belongs to no test"
        + (f", {_time(between)} of it in {count(len(timeline.gaps), 'gap')} between suites." if between else "."),
    ]
    if timeline.peak > 1:
        lines.append(f"Suites overlap for {_time(timeline.overlap)}, up to {timeline.peak} at once.")
    return lines


def _lists(timeline: Timeline, most: int) -> list[Section]:
    """The longest gaps, and what ran around each failure."""
    gaps = [
        Item(f"{_time(gap.seconds)} from {_time(gap.start)}", {"where": f"after {gap.after}, before {gap.before}"})
        for gap in timeline.gaps[:most]
    ]
    failures = []
    for test, _, at, previous, alongside in timeline.incidents:
        before = "cannot tell" if at is None else previous or "no test"
        facts = {"just before": before, "alongside": some(alongside) or "no other suite"}
        failures.append(Item(test, facts, "Failed" if at is None else f"Failed at about {_time(at)}"))
    lists = (Section("Longest gaps", "", gaps, "Gap"), Section("Failures", "", failures))
    return [each for each in lists if each.items]


def _longest(timeline: Timeline, most: int) -> tuple[list[SuiteSpan], list[str]]:
    """The suites to draw, and the notes to put under them."""
    kept = set(sorted(timeline.spans, key=lambda span: (not span.failures, -span.seconds))[:most])
    rest = len(timeline.spans) - len(kept)
    omitted = [f"Not drawn: {count(rest, 'more suite')}. JSON has them all."] if rest else []
    return [span for span in timeline.spans if span in kept], [*omitted, *timeline.notes]


def _bar(timeline: Timeline, span: SuiteSpan) -> str:
    def column(at: float) -> int:
        return min(int(timeline.share(at) * _WIDTH), _WIDTH - 1)

    cells = [" "] * _WIDTH
    for at in range(column(span.start), column(span.end) + 1):
        cells[at] = "#" if at >= column(span.tests_start) else "-"
    for moment in span.failed_at:
        cells[column(moment)] = "X"
    return "".join(cells)


def _time(seconds: float) -> str:
    return f"{seconds:,.{0 if seconds >= 100 or not seconds else 1 if seconds >= 1 else 3}f} s"


def _rounded(**fields: object) -> dict[str, object]:
    return {key: round(value, 3) if isinstance(value, float) else value for key, value in fields.items()}

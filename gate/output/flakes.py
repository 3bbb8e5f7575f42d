"""What `gate flakes` and `gate record` print: the ranking of flaky tests, and the run that was stored."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from gate.evidence import stats
from gate.flakes.record import Recording
from gate.output.document import Code, Item, Link, Section
from gate.output.terminal import warning_lines
from gate.report.flakes import STATUSES, Flake, FlakeRanking
from gate.text import count, printable, some

_COLOURS = {"flaky": "yellow", "broken": "red", "suspect": "cyan", "healed": "green"}
_LEGEND = "Recent runs are oldest first: . passed, F failed, R passed on a retry, M muted, X xfailed."


def as_data(ranking: FlakeRanking, top: int | None) -> dict[str, object]:
    return {
        "runs": ranking.runs,
        "outages": ranking.outages,
        "tests": [flake_as_data(flake) for flake in ranking.flakes[:top]],
        "warnings": ranking.warnings,
    }


def flake_as_data(flake: Flake) -> dict[str, object]:
    seen = flake.seen
    is_stored = any(seen.jobs)
    return {
        "test": flake.test,
        "status": seen.status,
        "runs": seen.runs,
        "failures": seen.failures,
        "spoiled": seen.spoiled,
        "rate": seen.failures / seen.runs,
        "interval": stats.interval(seen.failures, seen.runs),
        "evidence": seen.evidence,
        "since": seen.since,
        "recent": seen.recent,
        "last_failed": seen.last_failed.isoformat() if seen.last_failed and is_stored else None,
        "link": seen.link or None,
        "failure": str(seen.failure) if any(seen.failure) else None,
        "jobs": [{"job": job, "runs": own.runs, "failures": own.failures} for job, own in seen.jobs.items() if job],
        "owner": flake.owner or None,
        "quarantined": flake.entry is not None,
        "next": flake.next or None,
    }


def sections(ranking: FlakeRanking, top: int) -> Iterator[Section]:
    items = list(map(_item, ranking.flakes[:top]))
    yield Section("Flaky tests", _summary(ranking), items, minor=("jobs", "failure", "run", "loan"))
    yield from (Section("", f"warning: {each}") for each in ranking.warnings)
    if ranking.flakes:
        left = len(ranking.flakes) - top
        yield Section("", f"To see {count(left, 'more test')}, raise --top. {_LEGEND}" if left > 0 else _LEGEND)


def _item(flake: Flake) -> Item:
    seen = flake.seen
    failing = [f"{job} ({tally.failures:,} of {tally.runs:,})" for job, tally in seen.jobs.items() if tally.failures]
    facts = {
        "failed": f"{rate_of(flake)}; spoiled {count(seen.spoiled, 'run')}",
        "recent": Code(seen.recent),
        "evidence": Code(seen.evidence),
        "jobs": Code(some(failing) if len(seen.jobs) > 1 else ""),
        "failure": Code(seen.failure if any(seen.failure) else ""),
        "run": Link(seen.link),
        "owner": Code(flake.owner),
        "loan": f"through {flake.entry.expires}" if flake.entry else "",
        "next": Code(flake.next),
    }
    return Item(flake.test, facts, seen.status or "", _COLOURS[seen.status or ""])


def rate_of(flake: Flake) -> str:
    """Such as `9 of 120 runs, 7.5% (4% to 13.7%)`."""
    failures, runs = flake.seen.failures, flake.seen.runs
    low, high = stats.interval(failures, runs)
    return f"{failures:,} of {count(runs, 'run')}, {_percent(failures / runs)} ({_percent(low)} to {_percent(high)})"


def _percent(rate: float) -> str:
    return f"{round(rate * 100, 1 if rate >= 0.01 else 2):g}%"


def _summary(ranking: FlakeRanking) -> str:
    if not ranking.runs:
        return "No runs are recorded here. Add one with `gate record`, or get CI's with `gate flakes --fetch`."
    statuses = Counter[str | None](flake.seen.status for flake in ranking.flakes)
    found = ", ".join(f"{statuses[each]:,} {each}" for each in STATUSES if each in statuses)
    jobs = f" of {len(ranking.jobs):,} jobs" if len(ranking.jobs) > 1 else ""
    outages = f" Left out the outages in {count(ranking.outages, 'run')}." if ranking.outages else ""
    return f"{count(ranking.runs, 'run')}{jobs}: {found or 'no flaky or broken test'}.{outages}"


def recording_data(done: Recording) -> dict[str, object]:
    return {
        "recorded": done.new,
        "pushed": done.pushed,
        **{key: getattr(done.origin, key, None) for key in ("commit", "branch", "trunk", "job")},
        "tests": done.tests,
        "failures": done.failures,
        "dropped": done.dropped,
        "warnings": done.warnings,
    }


def recording_text(done: Recording) -> str:
    lines = []
    if origin := done.origin:
        branch = f" on {origin.branch}" if origin.branch else ""
        run = f"{count(done.tests, 'test')}, {done.failures:,} failing, at {origin.commit[:7]}{branch} in {origin.job}"
        lines.append(printable(f"Recorded {run}." if done.new else f"Nothing new to record: {run}."))
    if done.pushed:
        lines.append("Pushed the runs.")
    return "\n".join([*lines, *warning_lines(done.warnings)]) or "The runs are up to date."

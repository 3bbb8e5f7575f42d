"""The report's plots, in SVG. Places are in percent, so that a plot fits any width and its text keeps its size."""

from __future__ import annotations

import datetime
import math
from collections.abc import Sequence
from itertools import pairwise

from gate.ledger.model import Replay
from gate.output.page import escape
from gate.output.report import urgency
from gate.report.debt import Debt
from gate.testid import parse_id
from gate.text import time_left

TONES = ("good", "warn", "bad")
CSS = """
svg { width: 100%; overflow: visible; } svg text { fill: var(--muted); font-size: 12px; }
svg .grid { stroke: var(--line); } svg .now { stroke: var(--text); stroke-dasharray: 3 3; }
svg .spent { fill: var(--muted); opacity: .35; } svg rect.good, svg rect.warn, svg rect.bad { fill: currentColor; }
svg .trend { stroke: var(--accent); stroke-width: 2; } svg circle { fill: var(--accent); }
.loan { display: grid; grid-template-columns: minmax(0, 2fr) minmax(0, 3fr) 9rem; gap: 0 1rem; align-items: center; }
.loan > :last-child { text-align: right; }
.rate { padding: 0 .5rem 0 2.4rem; }
@media (max-width: 40rem) {
  .loan { grid-template-columns: minmax(0, 1fr) auto; } .loan svg { grid-column: 1 / 3; grid-row: 2; }
}
"""


def expiries(debts: Sequence[Debt], today: datetime.date) -> str:
    """A bar for each loan: grey for the time spent, and coloured for the time left or overdue."""
    dated = [
        (debt, min(debt.opened or today, debt.entry.expires, today), debt.entry.expires)
        for debt in debts
        if debt.entry.expires
    ]
    first = min((start for _, start, _ in dated), default=today)
    last = max((today, *(end for _, _, end in dated)))

    def x(day: datetime.date) -> float:
        return 100 * (day - first).days / max((last - first).days, 1)

    def bar(kind: str, start: datetime.date, end: datetime.date) -> str:
        return (
            f'<rect class="{kind}" x="{x(start):.2f}%" width="{max(x(end) - x(start), 0.4):.2f}%" y="8" height="12"/>'
        )

    now = f'<line class="now" x1="{x(today):.2f}%" x2="{x(today):.2f}%" y1="0" y2="28"/>'
    rows = []
    for debt, start, end in dated:
        tone, name = TONES[urgency(debt)], escape(_last_part(debt.entry.spelled))
        bars = bar("spent", start, min(today, end)) + bar(tone, min(today, end), max(today, end))
        plot = f'<svg height="28" role="img"><title>From {start} through {end}</title>{bars}{now}</svg>'
        rows.append(
            f'<div class="loan"><code>{name}</code>{plot}<span class="{tone}">{time_left(debt.days_left)}</span></div>'
        )
    axis = f'<svg height="18"><text y="14">{first}</text><text x="100%" y="14" text-anchor="end">{last}</text></svg>'
    return "\n".join([*rows, f'<div class="loan"><span></span>{axis}<span></span></div>'])


def failure_rate(rows: Sequence[Replay]) -> str:
    rows = sorted((row for row in rows if row.runs), key=lambda row: row.date)
    if not rows:
        return '<p class="muted">Not replayed yet.</p>'
    top = max(math.ceil(10 * max(row.failures / row.runs for row in rows)), 1) * 10
    first, last = rows[0].date, rows[-1].date
    points = [
        (
            100 * (row.date - first).days / (last - first).days if last > first else 50,
            78 - 7000 * row.failures / row.runs / top,
        )
        for row in rows
    ]
    parts = [
        f'<line class="grid" x2="100%" y1="{y}" y2="{y}"/><text x="-8" y="{y + 4}" text-anchor="end">{label}%</text>'
        for y, label in ((8, top), (78, 0))
    ]
    parts += [
        f'<line class="trend" x1="{a:.2f}%" y1="{b:.1f}" x2="{c:.2f}%" y2="{d:.1f}"/>'
        for (a, b), (c, d) in pairwise(points)
    ]
    parts += [
        f'<circle cx="{x:.2f}%" cy="{y:.1f}" r="3.5">'
        f"<title>{row.date}: {row.failures} of {row.runs} failed</title></circle>"
        for (x, y), row in zip(points, rows, strict=True)
    ]
    ends = [("0", "start", first), ("100%", "end", last)] if last > first else [("50%", "middle", first)]
    parts += [f'<text x="{x}" y="97" text-anchor="{anchor}">{day}</text>' for x, anchor, day in ends]
    plot = f'<svg height="102" role="img" aria-label="Failure rate by replay">{"".join(parts)}</svg>'
    return f'<div class="rate">{plot}</div>'


def _last_part(test: str) -> str:
    parsed = parse_id(test)
    return parsed.name if parsed.params is None else f"{parsed.name}[{parsed.params}]"

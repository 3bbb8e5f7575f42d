"""What `gate report` prints: the state of the ledgers as JSON, as text, as Markdown or as a page with plots."""

from __future__ import annotations

import datetime
import math
from collections.abc import Iterator, Sequence

from gate.flakes.run import REF
from gate.ledger.model import NOTICE_DAYS, PROVEN, UNPROVEN, Entry, Replay, relative_id
from gate.output.document import Code, Item, Section, bar, chart, in_html, page
from gate.output.flakes import flake_as_data, rate_of
from gate.report.debt import Debt, Report
from gate.report.flakes import FromHistory
from gate.report.old_marks import OldMark
from gate.testid import parse_id
from gate.text import count, some, time_left

_TITLE = "Quarantined tests"
_COMMITS_SHOWN = 5
_MARKS_SHOWN = 200
_FLAKES_SHOWN = 30
_ACTIONS = {"keep": "kept: its failure is not muted", "skip": "skipped: it does not run"}
_COLOURS = {"good": "green", "warn": "yellow", "bad": "red"}
_CSS = """
.tiles { display: grid; grid-template-columns: repeat(auto-fit, minmax(9rem, 1fr)); gap: .75rem; }
.tiles div, article { padding: .75rem 1rem; border-radius: 8px; background: var(--panel); }
.tiles b { display: block; font-size: 1.7rem; line-height: 1.2; }
article { display: grid; grid-template-columns: minmax(0, 1fr) 17rem; gap: .25rem 2rem; margin: .75rem 0; }
h3 { grid-column: 1 / -1; margin: 0; font-size: 1.05rem; }
h4 { margin: 0; color: var(--muted); font-size: inherit; font-weight: normal; }
dl { display: grid; grid-template-columns: 6rem minmax(0, 1fr); gap: .15rem .5rem; align-content: start; margin: 0; }
dt { color: var(--muted); } dd { margin: 0; }
@media (max-width: 50rem) { article { grid-template-columns: minmax(0, 1fr); } }
svg text { fill: var(--muted); font-size: 12px; }
svg .grid { stroke: var(--line); } svg .now { stroke: var(--text); stroke-dasharray: 3 3; }
svg .spent { fill: var(--muted); opacity: .35; } svg rect.good, svg rect.warn, svg rect.bad { fill: currentColor; }
svg .trend { stroke: var(--accent); stroke-width: 2; } svg circle { fill: var(--accent); }
.rate { padding: 0 .5rem 0 2.4rem; }
"""


def as_data(report: Report) -> dict[str, object]:
    data: dict[str, object] = {
        "today": report.today,
        "ledgers": report.ledgers,
        "entries": list(map(_entry_data, report.debts)),
        "exemptions": [
            {"test": each.spelled, "ledger": each.ledger, "reason": each.reason} for each in report.exemptions
        ],
        "unlisted_freezes": list(map(_mark_data, report.old_marks)),
        "faults": [{"ledger": path, "line": fault.line, "message": fault.message} for path, fault in report.faults],
    }
    if history := report.history:
        data["unlisted_flakes"] = list(map(flake_as_data, history.unlisted))
        data["healed"] = [{"test": e.spelled, "ledger": e.ledger, "clean_runs": runs} for e, runs in history.healed]
        data["warnings"] = history.warnings
    return data


def _mark_data(mark: OldMark) -> dict[str, object]:
    marked, is_known = mark.marked, not mark.written.or_earlier
    return {
        "test": marked.test,
        "path": marked.path,
        "line": marked.line,
        "mark": marked.mark,
        "kind": marked.kind,
        "reason": marked.reason or None,
        "since": mark.written.date if is_known else None,
        "age_days": mark.days if is_known else None,
        "age": _age(mark),
        "owner": mark.owner or None,
    }


def _entry_data(debt: Debt) -> dict[str, object]:
    entry = debt.entry
    return {
        "test": entry.spelled,
        "ledger": entry.ledger,
        "obligation": entry.obligation,
        "attribution": entry.attribution,
        "action": entry.action,
        "substitute": [relative_id(test, entry.folder) for test in entry.substitute],
        "proven": entry.proof_status == PROVEN,
        "proof": _proof(entry),
        "proof_share": _proof_share(entry),
        "guards": [guard.text for guard in entry.guards],
        "owner": debt.owner or None,
        "issue": entry.issue or None,
        "opened": debt.opened,
        "expires": entry.expires,
        "days_left": debt.days_left,
        "days_asleep": debt.days_quarantined,
        "extensions": debt.extensions,
        "unverified": [{"commit": each.id, "date": each.date, "subject": each.subject} for each in debt.unverified],
        "replays": [row._asdict() for row in entry.replay],
    }


def _proof_share(entry: Entry) -> dict[str, int] | None:
    """None for a proof that did not try its mutants on the quarantined test."""
    match entry.proof:
        case {"tried": int(tried), "mutants": int(mutants), "caught": int(caught)} if entry.has("proof") and mutants:
            return {"tried": tried, "mutants": mutants, "caught": caught, "percent": 100 * caught // mutants}
    return None


def _proof(entry: Entry) -> str:
    if entry.proof_status == UNPROVEN:
        return UNPROVEN
    label = "" if entry.proof_status == PROVEN else f"{entry.proof_status}: "
    if share := _proof_share(entry):
        whole = f"the {count(share['mutants'], 'mutant')} that the quarantined test catches"
        return f"{label}catches {share['caught']:,} of {whole} ({share['percent']}%)"
    match entry.proof:
        case {"caught": int(caught), "mutants": int(mutants)}:
            return f"{label}caught {caught} of {count(mutants, 'mutant')}"
    return f"{label}proof recorded"


def _age(mark: OldMark) -> str:
    if mark.days is None:
        return f"unknown ({mark.written.doubt})" if mark.written.doubt else "not committed yet"
    days = count(mark.days, "day")
    return f"at least {days} (this clone is too shallow to tell)" if mark.written.or_earlier else days


def _unverified(report: Report) -> int:
    return len({commit.id for debt in report.debts for commit in debt.unverified})


def _tone(debt: Debt) -> str:
    if debt.days_left is None or debt.days_left < 0:
        return "bad"
    return "warn" if debt.days_left <= NOTICE_DAYS else "good"


def sections(report: Report) -> list[Section]:
    expired = sum(debt.days_left is not None and debt.days_left < 0 for debt in report.debts)
    entries = f"{count(len(report.debts), 'entry', 'entries')} on {report.today}"
    overdue = f", {expired:,} expired" if expired else ""
    doubt = " This clone is shallow, so there may be more." if report.shallow else ""
    headline = f"{entries}{overdue}. {count(_unverified(report), 'commit')} touched guarded code meanwhile.{doubt}"
    minor = ("interest", "unverified", "replay", "action", "issue", "note", "entry")
    return [Section(_TITLE, headline, list(map(_loan, report.debts)), minor=minor), *_appendices(report)]


def _loan(debt: Debt) -> Item:
    entry, days = debt.entry, debt.days_quarantined
    spent = "not committed yet" if days is None else f"{count(days, 'day')} in quarantine"
    commits = [f"{each.id[:7]} ({each.subject})" for each in debt.unverified]
    replay = max(reversed(entry.replay), key=lambda row: row.date, default=None)
    facts = {
        "obligation": entry.obligation,
        "substitute": Code(", ".join(relative_id(test, entry.folder) for test in entry.substitute)),
        "proof": _proof(entry),
        "guards": Code(", ".join(guard.text for guard in entry.guards)),
        "owner": Code(debt.owner),
        "issue": entry.issue,
        "note": entry.note,
        "cause": entry.attribution if entry.has("matrix") else f"{entry.attribution} (not shown by the matrix)",
        "action": _ACTIONS.get(entry.action, ""),
        "interest": f"{spent}, {count(debt.extensions, 'extension')}, {count(len(commits), 'unverified commit')}",
        "unverified": some(commits, _COMMITS_SHOWN),
        "replay": f"{replay.failures:,} of {count(replay.runs, 'run')} failed on {replay.date}" if replay else "",
        "entry": Code(f"{entry.ledger}:{entry.line}"),
    }
    return Item(entry.spelled, facts, time_left(debt.days_left) or "no expiry", _COLOURS[_tone(debt)])


def _appendices(report: Report) -> Iterator[Section]:
    """The lists that follow the loans."""
    unlisted, healed, warnings = report.history or FromHistory()
    if flakes := unlisted[:_FLAKES_SHOWN]:
        items = [Item(each.test, {"why": f"it failed {rate_of(each)}", "owner": Code(each.owner)}) for each in flakes]
        worst = f", the worst {len(flakes)}" if len(flakes) < len(unlisted) else ""
        yield Section(f"Flakes with no loan ({len(unlisted):,}{worst})", "", items)
    if items := [Item(entry.spelled, {"why": f"it passed its last {runs:,} recorded runs"}) for entry, runs in healed]:
        yield Section(f"Loans that look healed ({len(items):,})", "Try `gate release`.", items)
    if items := [Item(REF, {"why": warning}) for warning in warnings]:
        yield Section("Faults in the recorded runs", "", items, "Where")
    if items := [Item(each.spelled, {"why": each.reason}) for each in report.exemptions]:
        yield Section(f"Exemptions ({len(items):,})", "", items)
    if items := [Item(f"{path}:{fault.line}", {"why": fault.message}) for path, fault in report.faults]:
        yield Section("Faults in the ledger", "", items, "Where")
    if items := list(map(_old_mark, report.old_marks[:_MARKS_SHOWN])):
        left = len(report.old_marks) - len(items)
        more = f" `--format json` lists the other {left:,}." if left else ""
        note = f"Oldest first.{more} `gate triage` runs them, and tells which still fail."
        yield Section(f"Marked tests with no entry ({len(report.old_marks):,})", note, items)


def _old_mark(mark: OldMark) -> Item:
    marked = mark.marked
    where = Code(f"{marked.mark} on line {marked.line}")
    facts = {"reason": marked.reason, "age": _age(mark), "owner": Code(mark.owner), "mark": where}
    return Item(marked.test, facts, marked.kind)


def as_html(report: Report) -> str:
    tiles = [
        count(len(report.debts), "open loan"),
        f"{sum(_tone(debt) != 'good' for debt in report.debts):,} expired or due this week",
        count(_unverified(report), "unverified commit"),
        count(len(report.old_marks), "marked test") + " with no entry",
    ]
    shallow = " This clone is shallow, so its history may be cut short." if report.shallow else ""
    parts = [
        f'<p class="muted">{in_html(Code(", ".join(report.ledgers)))} on {report.today}.{shallow}</p>',
        '<div class="tiles">' + "".join(f"<div><b>{tile.replace(' ', '</b>', 1)}</div>" for tile in tiles) + "</div>",
    ]
    if report.debts:
        parts += [Section("Expiries", "The dashed line is today.").as_html(), _expiries(report.debts, report.today)]
        parts += ["<h2>Obligations</h2>", *map(_card, report.debts)]
    return page(_TITLE, "\n".join([*parts, *map(Section.as_html, _appendices(report))]), _CSS)


def _card(debt: Debt) -> str:
    entry, loan = debt.entry, _loan(debt)
    facts = {"test": Code(loan.subject), **loan.facts, "expires": f"{entry.expires or 'never'} ({loan.status})"}
    title = in_html(facts.pop("obligation") or loan.subject)
    tones = {"proof": "good" if entry.proof_status == PROVEN else "warn", "expires": _tone(debt)}
    terms = "".join(
        f'<dt>{label.capitalize()}</dt><dd class="{tones.get(label, "")}">{in_html(text)}</dd>'
        for label, text in facts.items()
        if text
    )
    replays = f"<div><h4>Failure rate in replays</h4>{_failure_rate(entry.replay)}</div>"
    return f"<article><h3>{title}</h3><dl>{terms}</dl>{replays}</article>"


def _expiries(debts: Sequence[Debt], today: datetime.date) -> str:
    """A bar for each loan: grey for the time spent, and coloured for the time left or overdue."""
    dated = [(debt, min(debt.opened or today, end, today), end) for debt in debts if (end := debt.entry.expires)]
    first = min((start for _, start, _ in dated), default=today)
    last = max((today, *(end for _, _, end in dated)))

    def x(day: datetime.date) -> float:
        return (day - first).days / max((last - first).days, 1)

    rows = []
    for debt, start, end in dated:
        tone, test, (near, far) = _tone(debt), parse_id(debt.entry.spelled), sorted((x(today), x(end)))
        shapes = f"<title>From {start} through {end}</title>{bar('spent', x(start), near)}{bar(tone, near, far)}"
        shapes += f'<line class="now" x1="{x(today):.2%}" x2="{x(today):.2%}" y1="-5" y2="21"/>'
        name = test.name if test.params is None else f"{test.name}[{test.params}]"
        rows.append((Code(name), shapes, f'<span class="{tone}">{time_left(debt.days_left)}</span>'))
    return chart(rows, (first, last))


def _failure_rate(replays: Sequence[Replay]) -> str:
    """A line through the share of runs that failed in each replay. Its places are in percent, so it fits any width."""
    rows = sorted((row for row in replays if row.runs), key=lambda row: row.date)
    if not rows:
        return '<p class="muted">Not replayed yet.</p>'
    top = max(math.ceil(10 * max(row.failures / row.runs for row in rows)), 1) * 10
    first, last = rows[0].date, rows[-1].date
    parts = [
        f'<line class="grid" x2="100%" y1="{y}" y2="{y}"/><text x="-8" y="{y + 4}" text-anchor="end">{label}%</text>'
        for y, label in ((8, top), (78, 0))
    ]
    previous = ""
    for row in rows:
        x, y = f"{(row.date - first).days / max((last - first).days, 1):.2%}", 78 - 7000 * row.failures / row.runs / top
        if previous:
            parts.append(f'<line class="trend" {previous} x2="{x}" y2="{y:.1f}"/>')
        previous = f'x1="{x}" y1="{y:.1f}"'
        title = f"<title>{row.date}: {row.failures} of {row.runs} failed</title>"
        parts.append(f'<circle cx="{x}" cy="{y:.1f}" r="3.5">{title}</circle>')
    plot = f'<svg height="84" role="img" aria-label="Failure rate by replay">{"".join(parts)}</svg>'
    days = "".join(f"<span>{day}</span>" for day in sorted({first, last}))
    return f'<div class="rate">{plot}<div class="axis">{days}</div></div>'

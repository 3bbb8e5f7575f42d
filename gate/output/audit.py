"""What `gate audit` prints: how many past commits would have been stopped, by rule and by entry."""

from __future__ import annotations

from collections import Counter
from typing import Any

from gate.output.terminal import columns
from gate.report.audit import Audit
from gate.text import count, printable

_SHOWN = 10


def as_data(audit: Audit) -> dict[str, Any]:
    blocked: Counter[tuple[str, str]] = Counter(dict.fromkeys(audit.entries, 0))
    unverified: Counter[tuple[str, str | None]] = Counter()
    rules: Counter[str] = Counter()
    for _, reasons in audit.stops:
        blocked.update({(ledger, test) for _, ledger, test in reasons if test and (ledger, test) in blocked})
        unverified.update((ledger, test) for rule, ledger, test in reasons if rule == "guard-touched")
        rules.update({reason.rule for reason in reasons})
    return {
        "commits": len(audit.commits),
        "blocked": len(audit.stops),
        "unverified": rules["guard-touched"],
        "before_ledger": audit.unledgered,
        "rules": dict(rules.most_common()),
        "warnings": dict(Counter(audit.warnings).most_common()),
        "entries": [
            {"test": test, "ledger": ledger, "blocked": stopped, "unverified": unverified[ledger, test]}
            for (ledger, test), stopped in blocked.most_common()
        ],
        "stopped": [
            {
                "commit": commit.id,
                "date": commit.date,
                "subject": commit.subject,
                "rules": list(dict.fromkeys(reason.rule for reason in reasons)),
            }
            for commit, reasons in reversed(audit.stops)
        ],
    }


def share(part: int, whole: int) -> str:
    text = f"{part:,} of {count(whole, 'commit')}"
    decimals = 1 if 0 < part * 10 < whole else 0
    return f"{text} ({part / whole:.{decimals}%})" if whole else text


def as_text(audit: Audit, *, what_if: bool, shallow: bool) -> str:
    data = as_data(audit)
    span = f", from {audit.commits[0].date} to {audit.commits[-1].date}" if audit.commits else ""
    subject = "Today's guards" if what_if else "The gate"
    lines = [f"{subject} would have stopped {share(data['blocked'], data['commits'])}{span}."]
    if data["rules"] and not what_if:
        lines.append("By rule: " + ", ".join(f"{rule} {n:,}" for rule, n in data["rules"].items()) + ".")
        lines.append(f"{count(data['unverified'], 'patch', 'patches')} shipped unverified.")
    if data["warnings"]:
        lines.append("Warnings: " + ", ".join(f"{rule} {n:,}" for rule, n in data["warnings"].items()) + ".")
    if audit.unledgered:
        lines.append(f"{count(audit.unledgered, 'commit')} had no ledger. `gate audit --what-if` applies today's.")
    if shallow:
        lines.append("This clone is shallow. `git fetch --unshallow` brings the rest of its history.")
    if data["entries"]:
        rows = [(f"{each['blocked']:,}", each["test"], each["ledger"]) for each in data["entries"]]
        lines += ["", *columns(("Stopped", "Entry", "Ledger"), rows)]
    if data["stopped"]:
        lines += ["", "Latest:"]
        for stop in data["stopped"][:_SHOWN]:
            rules = ", ".join(stop["rules"])
            lines.append(printable(f"  {stop['commit'][:7]}  {stop['date']}  {stop['subject'][:72]}  ({rules})"))
    return "\n".join(lines)

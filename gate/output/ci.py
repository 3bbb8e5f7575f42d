"""A verdict for a CI service: as Markdown, as GitHub Actions' annotations, and as GitLab's Code Quality report."""

from __future__ import annotations

import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate

from gate.errors import GateError
from gate.findings import Verdict
from gate.ledger.model import NAME
from gate.output.markdown import code, prose, table
from gate.output.verdict import grouped, place, remarks, tally
from gate.secrets import mask
from gate.text import count, printable

# GitHub's own limits: it shows ten annotations a level, and drops a summary of over 1 MiB whole.
_SHOWN = 10
_MESSAGE = 4000
_SUMMARY = 900_000


def as_markdown(verdict: Verdict) -> str:
    rows = []
    for each in verdict.findings:
        about = [code(each.test or ""), *(prose(value) for label, value in each.context if label != "test")]
        rule, test = f"{each.severity} {code(each.rule)}", "<br>".join(filter(None, about))
        rows.append((rule, code(place(each)), prose(each.message), test, prose(each.help)))
    blocks = [f"### quarantine-gate: {tally(verdict.findings)}"]
    if rows:
        lines = table(("Rule", "Where", "Finding", "Test", "What to do"), rows)
        fitting = sum(size <= _SUMMARY for size in accumulate(len(line.encode()) + 1 for line in lines))
        blocks.append("\n".join(lines[:fitting]))
        if fitting < len(lines):
            blocks.append(f"The JSON report has {count(len(lines) - fitting, 'more finding')}.")
    return "\n\n".join([*blocks, *(prose(each.summary) for each in verdict.ranges), *remarks(verdict)])


def annotation(level: str, lines: list[str], **properties: object) -> str:
    message = "\n".join(map(printable, lines))[:_MESSAGE].replace("%", "%25").replace("\n", "%0A")
    values = {key: printable(str(value)) for key, value in properties.items() if value is not None}
    escapes = {ord("%"): "%25", ord(":"): "%3A", ord(","): "%2C"}
    return f"::{level} {','.join(f'{key}={value.translate(escapes)}' for key, value in values.items())}::{message}"


def annotate(verdict: Verdict) -> Iterator[str]:
    # Each entry gets one of the ten before any gets a second.
    turns = [(turn, finding) for group in grouped(verdict.findings) for turn, finding in enumerate(group)]
    shown = {"error": 0, "warning": 0, "notice": 0}
    for _, finding in sorted(turns, key=lambda pair: pair[0]):
        level = {"error": "error" if verdict.blocked else "warning", "note": "notice"}.get(finding.severity, "warning")
        shown[level] += 1
        if shown[level] <= _SHOWN:
            lines = [
                finding.message,
                *(f"{label}: {value}" for label, value in finding.context),
                f"help: {finding.help}",
            ]
            yield annotation(level, lines, file=finding.path, line=finding.line, title=finding.rule)


def write_summary(verdict: Verdict) -> None:
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        with open(path, "a", encoding="utf-8") as summary:
            summary.write(mask(as_markdown(verdict)) + "\n")


def as_code_quality(verdict: Verdict) -> str:
    severities = {"error": "blocker" if verdict.blocked else "major", "warning": "minor", "note": "info"}
    seen: Counter[tuple[str, ...]] = Counter()
    issues = []
    for finding in verdict.findings:
        # GitLab tells new from old by fingerprint, so it holds no line or day count. It shows equal ones only once.
        identity = (finding.rule, finding.ledger, finding.test or "", finding.path)
        seen[identity] += 1
        about = "".join(f"; {label}: {value}" for label, value in finding.context)
        text = f"{finding.message}{about}; help: {finding.help}"
        severity = severities[finding.severity]
        issues.append(_issue(finding.rule, severity, text, (*identity, seen[identity]), finding.path, finding.line))
    return json.dumps(issues, indent=2)


def could_not_tell(error: GateError) -> str:
    text = f"the gate could not tell: {error}; help: {error.help}"
    return json.dumps([_issue("could-not-tell", "blocker", text, text, NAME, None)], indent=2)


def _issue(rule: str, severity: str, text: str, identity: object, path: str, line: int | None) -> dict[str, object]:
    return {
        "description": printable(text),
        "check_name": rule,
        "fingerprint": hashlib.sha256(json.dumps(identity).encode()).hexdigest(),
        "severity": severity,
        "location": {"path": printable(path), "lines": {"begin": line or 1}},
    }

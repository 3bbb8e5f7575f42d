"""GitLab's Code Quality report, which a merge request shows beside its changes."""

from __future__ import annotations

import hashlib
import json
from collections import Counter

from gate.errors import GateError
from gate.findings import Verdict
from gate.ledger.model import NAME
from gate.text import printable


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
        place = (finding.path, finding.line or 1)
        issues.append(_issue(finding.rule, severities[finding.severity], text, place, (*identity, seen[identity])))
    return json.dumps(issues, indent=2)


def could_not_tell(error: GateError) -> str:
    text = f"the gate could not tell: {error}; help: {error.help}"
    return json.dumps([_issue("could-not-tell", "blocker", text, (NAME, 1), text)], indent=2)


def _issue(rule: str, severity: str, text: str, place: tuple[str, int], identity: object) -> dict[str, object]:
    path, line = place
    return {
        "description": printable(text),
        "check_name": rule,
        "fingerprint": hashlib.sha256(json.dumps(identity).encode()).hexdigest(),
        "severity": severity,
        "location": {"path": printable(path), "lines": {"begin": line}},
    }

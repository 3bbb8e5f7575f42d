"""What the gate concludes, as data."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

Severity = Literal["error", "warning", "note"]


@dataclass(frozen=True)
class Finding:
    """One fault. `path` and `ledger` are relative to the repository root, and `test` is as its ledger spells it."""

    rule: str
    severity: Severity
    test: str | None
    path: str
    line: int | None
    message: str
    help: str
    ledger: str
    context: tuple[tuple[str, str], ...] = ()
    """Labelled lines about the entry, for people to read."""
    owner: str = ""
    """The entry's `owner`."""
    key: str = ""
    """The field of the entry that it concerns, such as `expires`."""
    for_person: str = ""
    """The end of `help` that only a person may act on, such as an exemption or a change of policy."""

    @property
    def agent_help(self) -> str:
        """The ways on that a coding agent may take by itself."""
        return self.help.removesuffix(f"; {self.for_person}")

    def or_a_person_may(self, remedy: str) -> Finding:
        """The same finding with a last remedy, which is for a person only. An empty one adds nothing."""
        return replace(self, help=f"{self.help}; {remedy}", for_person=remedy) if remedy else self


@dataclass(frozen=True)
class Judgement:
    """The findings on one range.

    `base` is a commit id, or None when there was no range. `head` is a commit id, "worktree" or "index".
    """

    base: str | None
    head: str
    summary: str
    findings: tuple[Finding, ...]
    blocked: bool


@dataclass(frozen=True)
class Verdict:
    """The outcome of a check: one judgement for each range, of which a push can have several or none."""

    ranges: tuple[Judgement, ...]

    @property
    def findings(self) -> tuple[Finding, ...]:
        return tuple(dict.fromkeys(finding for judged in self.ranges for finding in judged.findings))

    @property
    def ok(self) -> bool:
        """No finding is an error."""
        return all(finding.severity != "error" for finding in self.findings)

    @property
    def blocked(self) -> bool:
        """There is an error, and warn mode does not let it through."""
        return any(judged.blocked for judged in self.ranges)

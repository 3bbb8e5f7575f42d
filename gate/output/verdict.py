"""A verdict as text for a terminal, and as JSON."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence

import click

from gate.findings import Finding, Verdict
from gate.ledger.model import RuleLevels
from gate.text import QUOTED, count, printable

_COLOURS = {"error": "red", "warning": "yellow", "note": "green"}
_PATHS_SHOWN = 20
_OTHERS_SHOWN = 4
# One edit to a file can draw dozens of findings from these.
_TOLD_BY_FILE = frozenset(RuleLevels().by_id())


def as_json(verdict: Verdict) -> str:
    keys = ("rule", "severity", "test", "path", "line", "message", "help", "ledger", "context", "owner")
    report = {
        "version": 1,
        "ok": verdict.ok,
        "blocked": verdict.blocked,
        "ranges": [{"base": each.base, "head": each.head, "summary": each.summary} for each in verdict.ranges],
        "findings": [{key: getattr(finding, key) for key in keys} for finding in verdict.findings],
    }
    return json.dumps(report, indent=2)


def as_text(verdict: Verdict) -> str:
    """With colour codes, which `click.echo` strips where they are not wanted."""
    blocks = []
    for judged in verdict.ranges:
        counted = tally([each for group in grouped(judged.findings) for each in _headed(group)])
        blocks += [*as_blocks(judged.findings), f"{click.style(counted, bold=True)} {printable(judged.summary)}"]
    return "\n\n".join([*blocks, *remarks(verdict)])


def as_blocks(findings: Sequence[Finding]) -> list[str]:
    return ["\n".join(_block(group)) for group in grouped(findings)]


def remarks(verdict: Verdict) -> list[str]:
    if not verdict.ranges:
        return ["Nothing to judge: no branch is being updated."]
    return [] if verdict.ok or verdict.blocked else ["Warn mode: these errors do not block."]


def tally(findings: Sequence[Finding]) -> str:
    levels = [finding.severity for finding in findings]
    parts = [count(levels.count(level), level) for level in ("error", "warning", "note") if level in levels]
    return ("" if "error" in levels else "Passed, with " if parts else "Passed") + ", ".join(parts) + "."


def grouped(findings: Sequence[Finding]) -> list[list[Finding]]:
    """The paths that one entry stops are told together, so that its terms are given once.

    So are the tests of one file that are silenced in the same way.
    """
    groups: dict[object, list[Finding]] = {}
    for finding in findings:
        key: object = finding
        if finding.rule == "guard-touched":
            key = (finding.severity, finding.context, finding.help)
        elif finding.rule in _TOLD_BY_FILE:
            key = (finding.rule, finding.severity, finding.path)
        groups.setdefault(key, []).append(finding)
    return list(groups.values())


def place(finding: Finding) -> str:
    return finding.path + (f":{finding.line}" if finding.line else "")


def _headed(group: Sequence[Finding]) -> Sequence[Finding]:
    """The findings of a group that get a heading of their own, and are counted."""
    return group[:1] if group[0].rule in _TOLD_BY_FILE else group


def _block(group: Sequence[Finding]) -> Iterator[str]:
    first = group[0]
    title = click.style(f"{first.severity}[{first.rule}]", fg=_COLOURS[first.severity], bold=True)
    headed = _headed(group)
    for finding in headed[:_PATHS_SHOWN]:
        yield f"{title}: {printable(finding.message)}"
        yield f"  {click.style('-->', fg='blue')} {printable(place(finding))}"
    if len(headed) > _PATHS_SHOWN:
        yield f"{title}: and {count(len(headed) - _PATHS_SHOWN, 'more file')}, which --format json lists"
    others = [each.message + (f" (line {each.line})" if each.line else "") for each in group[len(headed) :]]
    if len(others) > _OTHERS_SHOWN:
        others[_OTHERS_SHOWN:] = [f"{len(others) - _OTHERS_SHOWN:,} more in this file, which --format json lists"]
    for label, value in (*first.context, *(("also", other) for other in others)):
        yield f"   {click.style(f'{label:<10}', dim=True)}  {printable(value)}"
    yield f"   {click.style('help:', fg='cyan')} " + _one_way_a_line(printable(first.help))


def _one_way_a_line(help: str) -> str:
    """What is between backticks stays whole, so that it can be copied."""
    return re.sub(
        rf"({QUOTED.pattern})|(?<=`,) (?=or )|(?<=;) (?=to )|(?<=`,) (?=first )",
        lambda at: at[1] or "\n" + " " * 9,
        help,
    )

"""The result of `gate triage` as JSON and text, with the next step for each test."""

from __future__ import annotations

import math
import shlex
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import click

from gate.evidence import stats
from gate.ledger.disk import gate_words, relative
from gate.loans.triage import Triaged
from gate.output.terminal import labelled
from gate.text import count, printable, quoted

_COLOURS = {"passes": "green", "flaky": "yellow", "broken": "red", "untested": None}
# By what kept the test from being judged, or else by its outcome: the advice, and the command to run next.
_ADVICE = {
    "passes": ("Take its mark off. To search for a rarer flake first", "matrix"),
    "flaky": ("Take a loan on it", "add"),
    "broken": ("Mend it, or delete it if it is obsolete. To see it fail", "matrix"),
    "budget": ("Give it more runs", "triage"),
    "retry": ("Take its retry off by hand, and then see whether it flakes", "matrix"),
    "runner": ("Run it without its mark. If it flakes, take a loan on it", "add"),
    "deselected": ("If it is safe to run here, name it", "matrix"),
    "unnamed": ("If it is safe to run here, name it", "triage"),
    "confined": ("With that --share", "triage"),
    "collection": ("Mend that, and then", "triage"),
    "skipped": ("Where that does not apply", "triage"),
}


class Asked(NamedTuple):
    """Where the triage ran, and for how many seconds it could."""

    root: Path
    cwd: Path
    budget: float


def _next_step(found: Triaged, asked: Asked) -> tuple[str, str]:
    """Advice, and the command that it leads to."""
    advice, verb = _ADVICE.get(found.obstacle or found.outcome, ("Run this there", "triage"))
    flags = [f"--budget={max(math.ceil(2 * asked.budget), 300)}"] if found.obstacle == "budget" else []
    here = relative(asked.cwd, asked.root)
    return advice, shlex.join(gate_words(verb, found.test, *flags, root=asked.root, folder=here))


def _totals(results: Sequence[Triaged]) -> dict[str, int]:
    counted = Counter[str](each.outcome for each in results)
    return {outcome: counted[outcome] for outcome in _COLOURS}


def as_data(results: Sequence[Triaged], asked: Asked) -> dict[str, object]:
    return {"totals": _totals(results), "tests": [_test_data(each, asked) for each in results]}


def _test_data(found: Triaged, asked: Asked) -> dict[str, object]:
    advice, command = _next_step(found, asked)
    return {
        "test": found.test,
        "outcome": found.outcome,
        "runs": found.runs,
        "failures": found.failures,
        "bound": round(stats.upper_bound(found.runs), 4) if found.outcome == "passes" else None,
        "after_others": found.in_company,
        "reason": found.reason or None,
        "obstacle": found.obstacle,
        "kind": found.marked.kind,
        "path": found.marked.path,
        "line": found.marked.line,
        "advice": advice,
        "next": command,
    }


def as_text(results: Sequence[Triaged], asked: Asked) -> str:
    if not results:
        return "Found no marked test without an entry or an exemption."
    lines = []
    for found in sorted(results, key=lambda each: list(_COLOURS).index(each.outcome)):
        marked, (advice, step) = found.marked, _next_step(found, asked)
        facts = [
            (marked.kind, f"{marked.mark} on line {marked.line}" + (f": {marked.reason}" if marked.reason else "")),
            ("runs", _runs(found)),
            ("why" if found.outcome == "untested" else "failure", found.reason),
            ("next", f"{advice}: {quoted(step)}"),
        ]
        outcome = click.style(found.outcome, fg=_COLOURS[found.outcome])
        lines += [f"{outcome}: {printable(found.test)}", *labelled(facts), ""]
    totals = ", ".join(f"{number:,} {outcome}" for outcome, number in _totals(results).items() if number)
    return "\n".join([*lines, click.style(f"{count(len(results), 'marked test')}: {totals}.", bold=True)])


def _runs(found: Triaged) -> str:
    if found.outcome == "untested":
        return ""
    alone = f"{found.failures:,} of {count(found.runs, 'run')} alone failed"
    if found.outcome != "passes":
        return alone
    company = "It passed after the other tests too" if found.in_company else "It was not run after the other tests"
    condition = " Its mark has a condition, which may not hold here." if found.marked.conditions else ""
    return f"{alone}. {stats.doubt_left(found.runs)} {company}.{condition}"

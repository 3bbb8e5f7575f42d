"""Markdown in which a user's text stays text: no markup, no link and no mention comes out of it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from gate.findings import Verdict
from gate.output.verdict import place, remarks, tally
from gate.text import count, printable


def code(text: str) -> str:
    """A code span, which is the one place where GitHub links and mentions nothing."""
    text = printable(text).replace("|", "\\|")
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return text and (f"{fence} {text} {fence}" if "`" in text else f"`{text}`")


def prose(text: str) -> str:
    """Our own backquotes make code spans, and so does any word that could become a link or a mention."""
    pieces = re.split(r"`([^`]+)`|((?<![^\s(])[^\s`]*(?:@|://|www\.|#\d)[^\s`]*)", printable(text))
    plain = (re.sub(r"[\\`*_\[\]<>|&~$!@#]", r"\\\g<0>", piece) for piece in pieces[::3])
    spans = [
        code(quoted or word) + "<!---->" * (not after)
        for quoted, word, after in zip(pieces[1::3], pieces[2::3], pieces[3::3], strict=True)
    ]
    return "".join(before + span for before, span in zip(plain, [*spans, ""], strict=True)).removesuffix("<!---->")


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    return [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)]


def as_markdown(verdict: Verdict, limit: int | None = None) -> str:
    """`limit` is the most bytes that the findings may take."""
    lines = [f"### quarantine-gate: {tally(verdict.findings)}", ""]
    rows, size = [], 0
    for finding in verdict.findings:
        about = [code(finding.test or ""), *(prose(value) for label, value in finding.context if label != "test")]
        row = [
            f"{finding.severity} {code(finding.rule)}",
            code(place(finding)),
            prose(finding.message),
            "<br>".join(filter(None, about)),
            prose(finding.help),
        ]
        size += len(" | ".join(row).encode()) + 5
        if limit is not None and size > limit:
            break
        rows.append(row)
    if rows:
        lines += [*table(("Rule", "Where", "Finding", "Test", "What to do"), rows), ""]
    if left := len(verdict.findings) - len(rows):
        lines += [f"The JSON report has {count(left, 'more finding')}.", ""]
    return "\n".join(lines) + "\n" + "\n\n".join([*(prose(each.summary) for each in verdict.ranges), *remarks(verdict)])

"""The text of a comment or a tracking issue, from files that earlier steps wrote.

Those steps may have run a stranger's tests, so nothing in a file is trusted: a report is written out afresh, and
Markdown is defused. Only a report's owners become mentions.
"""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from gate.errors import GateError
from gate.findings import Finding, Judgement, Verdict
from gate.ledger.model import NOTICE_DAYS
from gate.output.ci import as_markdown
from gate.output.document import Code, Item, Section
from gate.output.markdown import defused, mentions
from gate.secrets import mask, mask_data
from gate.text import count, time_left

_MOST_BYTES = 64 * 2**20
_MOST_CHARACTERS = 1_000_000  # No service takes a longer post.
_LOANS_SHOWN = 50
_FLAKES_SHOWN = 10
_KINDS = "give the JSON of `gate check`, `gate report` or `gate flakes`, or Markdown"
_CUT = "\n\nThe rest did not fit. The job's log and reports have all of it."


class Part(NamedTuple):
    """The Markdown for one file. Only news starts a comment, or keeps an issue open."""

    text: str
    is_news: bool
    owners: Sequence[str] = ()


def read_part(file: Path) -> Part:
    with file.open("rb") as opened:
        content = opened.read(_MOST_BYTES + 1)
    if len(content) > _MOST_BYTES:
        raise GateError(f"{file} is over {_MOST_BYTES // 2**20} MiB", _KINDS)
    try:
        # PowerShell's `>` writes UTF-16.
        text = content.decode(json.detect_encoding(content)).strip()
    except UnicodeDecodeError:
        raise GateError(f"{file} is not UTF-8 text", _KINDS) from None
    if not text:
        raise GateError(f"{file} is empty", "see why the step that writes it failed")
    if file.suffix.lower() != ".json" and not text.startswith("{"):
        return Part(defused(mask(text)[:_MOST_CHARACTERS]), is_news=True)
    try:
        match report := mask_data(json.loads(text)):
            case {"version": 1, "findings": list(), "ranges": list()}:
                return _verdict(report)
            case {"version": 1, "entries": list(entries), "exemptions": list()}:
                return _loans(entries)
            case {"version": 1, "tests": list(tests)}:
                return _flakes(tests)
    except json.JSONDecodeError as error:
        raise GateError(f"{file} is not valid JSON: {error}", _KINDS) from None
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError, RecursionError):
        pass
    raise GateError(f"{file} is not a report that this version of the gate wrote", _KINDS)


def post_text(parts: Sequence[Part], limit: int) -> str:
    """At most `limit` bytes. It is cut between lines, since half a code span would be live text."""
    names = mentions(owner for part in parts for owner in part.owners)
    ending = f"\n\nOwners: {names}" if names else ""
    content = "\n\n".join(part.text for part in parts).encode()
    if len(content) + len(ending) > limit:
        content = content[: limit - len(ending) - len(_CUT)].rpartition(b"\n")[0] + _CUT.encode()
    return content.decode() + ending


def _verdict(report: Mapping[str, Any]) -> Part:
    findings = tuple(map(_finding, report["findings"]))
    judged = [Judgement(None, "", each["summary"], findings, bool(report["blocked"])) for each in report["ranges"]]
    owners = [str(each.get("owner") or "") for each in report["findings"] if each["severity"] == "error"]
    return Part(as_markdown(Verdict(tuple(judged))), bool(findings), owners)


def _finding(row: Mapping[str, Any]) -> Finding:
    if row["severity"] not in ("error", "warning", "note"):
        raise ValueError(row["severity"])
    fields = {key: row[key] for key in ("rule", "severity", "test", "path", "line", "message", "help", "ledger")}
    context = tuple((label, value) for label, value in row.get("context", ()))
    return Finding(**fields, context=context)


def _loans(entries: Sequence[Mapping[str, Any]]) -> Part:
    due = [each for each in entries if each["days_left"] is not None and each["days_left"] <= NOTICE_DAYS]
    items = []
    for each in sorted(due, key=lambda each: each["days_left"])[:_LOANS_SHOWN]:
        facts = {"obligation": each["obligation"], "owner": Code(each["owner"] or "")}
        items.append(Item(each["test"], facts, time_left(int(each["days_left"]))))
    note = "Fix a test and run `gate release`, or run `gate replay` and then `gate extend`."
    if left := len(due) - len(items):
        note += f" `gate report` lists {count(left, 'more loan')}."
    return _listing(Section("Loans due this week", note if due else f"None of {count(len(entries), 'loan')}.", items))


def _flakes(tests: Sequence[Mapping[str, Any]]) -> Part:
    """The report has the worst first."""
    flaky, items = [each for each in tests if each["status"] == "flaky"], []
    for each in flaky[:_FLAKES_SHOWN]:
        failed = f"{int(each['failures']):,} of {count(int(each['runs']), 'run')}"
        facts = {"failed": failed, "owner": Code(each.get("owner") or ""), "next": Code(each.get("next") or "")}
        items.append(Item(each["test"], facts))
    left = len(flaky) - len(items)
    note = f"`gate flakes --fetch` lists {count(left, 'more flake')}." if left else ""
    return _listing(Section("The worst flakes", note if flaky else "None in the recorded runs.", items))


def _listing(section: Section) -> Part:
    return Part(section.as_markdown(), bool(section.items), [item.facts["owner"] for item in section.items])

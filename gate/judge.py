"""The main job: from a range of history to a verdict."""

from __future__ import annotations

import datetime
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from gate.findings import Finding, Judgement, Verdict
from gate.ledger.model import NAME, Record, folder_of, utc_today
from gate.ledger.revisions import LedgerReader, MergedLedger, Sides
from gate.rules.catalog import RULES
from gate.rules.rule import RuleContext
from gate.testdiff.sources import Sources
from gate.testid import file_of, folders_of, overlaps
from gate.text import count
from gate.vcs.change import Change, Range, read_change
from gate.vcs.ranges import local_range
from gate.vcs.repo import Repo

# A second look at a change's findings, which `--wake` takes.
Review = Callable[[RuleContext, list[Finding]], list[Finding]]


def check(
    repo: str | os.PathLike[str] = ".",
    *,
    base: str | None = None,
    head: str | None = None,
    staged: bool = False,
    ledgers: Iterable[str | os.PathLike[str]] = (),
    today: datetime.date | None = None,
) -> Verdict:
    """Judge a change as `gate check` does. Raises `GateError` where that exits 2.

    `repo` is any folder in the repository, and `ledgers` are relative to it. The other arguments mean what the flags
    of the same names mean. No CI event is looked for.
    """
    if staged and head:
        raise ValueError("`staged` and `head` exclude each other")
    folder = Path(repo)
    opened = Repo(folder)
    reader = reader_of(opened, (folder / ledger for ledger in ledgers))
    return judge(opened, reader, [local_range(opened, reader, base=base, head=head, staged=staged)], today)


def reader_of(repo: Repo, ledgers: Iterable[Path]) -> LedgerReader:
    return LedgerReader([repo.relative(path / NAME if path.is_dir() else path) for path in ledgers])


def judge(
    repo: Repo, reader: LedgerReader, ranges: Sequence[Range], today: datetime.date | None, review: Review | None = None
) -> Verdict:
    """Runs the rules on each range."""
    cache: dict[Any, Any] = {}
    contexts = (context_of(read_change(repo, each, reader.all_in), reader, today, cache) for each in ranges)
    return Verdict(tuple(judgement_of(context, review) for context in contexts))


def judgement_of(context: RuleContext, review: Review | None = None) -> Judgement:
    findings = findings_of(context)
    if review:
        findings = review(context, findings)
    judged = context.change.range
    return Judgement(judged.base, judged.head, _summary(context), tuple(findings), blocks(context, findings))


def context_of(
    change: Change,
    reader: LedgerReader,
    today: datetime.date | None,
    cache: dict[Any, Any],
    *,
    needs_ledger: bool = True,
) -> RuleContext:
    ledger = merged_ledger(change, reader.sides(change, reader.paths(change, required=needs_ledger)), cache)
    named = {file_of(test) for entry in ledger.entries for test in (entry.test, *entry.substitute)}
    named |= {guard.whole for entry in ledger.entries for guard in entry.guards if guard.definition}
    change.merged.prefetch(named)  # The rules read each of these files.
    return RuleContext(change, ledger, today or utc_today(), reader.is_ledger, cache)


def merged_ledger(change: Change, sides: Sides, cache: dict[Any, Any]) -> MergedLedger:
    """An entry is not renamed if its old test is still there beside the new one: one loan ends, and another begins."""
    sources = Sources(change, cache)

    def apart(old: Record, new: Record) -> bool:
        one, other = (sources.after(record.test, record.folder) for record in (old, new))
        shared = one.path == other.path and {test.names for test in one.tests} & {test.names for test in other.tests}
        return one.presence == other.presence == "present" and not shared and not overlaps(old.test, new.test)

    return MergedLedger(sides, apart)


def _summary(context: RuleContext) -> str:
    judged, entries = context.change.range, count(len(context.ledger.entries), "entry", "entries")
    if not context.ranged:
        return f"Judged only the ledger's own rules, on {entries}: {judged.label}."
    files = count(len(context.change.paths), "changed file")
    return f"Judged {files}, {judged.label}, against {entries}. {judged.note}".rstrip()


def findings_of(context: RuleContext) -> list[Finding]:
    """What all the rules say about a change, errors first."""
    bystanders = _bystanders(context)
    found = [
        replace(finding, severity="warning") if finding.ledger in bystanders else finding
        for rule in RULES.values()
        for finding in rule.check(context)
    ]
    return sorted(dict.fromkeys(found), key=lambda finding: finding.severity != "error")


def blocks(context: RuleContext, findings: Iterable[Finding]) -> bool:
    lenient = {ledger for ledger, policy in context.ledger.policies.items() if policy.mode != "block"}
    return any(finding.severity == "error" and finding.ledger not in lenient for finding in findings)


def _bystanders(context: RuleContext) -> set[str]:
    """The ledgers in subfolders that the change keeps away from. Their faults only warn."""
    paths = context.change.paths
    below = [ledger for ledger in context.ledger.policies if folder_of(ledger)]
    if not paths or not below:
        return set()
    touched = {record.ledger for loan in context.touches for record in (loan.before, loan.after) if record}
    folders = {above for folder in set(map(folder_of, paths)) for above in folders_of(folder)}
    return {ledger for ledger in below if ledger not in touched and folder_of(ledger) not in folders}

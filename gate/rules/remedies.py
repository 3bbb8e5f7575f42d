"""The next steps that several findings share. Commands take a test id as it is spelled from the repository's root."""

import datetime

from gate.ledger.model import USUAL_DAYS, Entry, Policy, Record
from gate.testid import has_preset, is_script
from gate.text import command


def run_release(entry: Entry) -> str:
    return f"run {command('gate', 'release', entry.test)}{_reports(entry)}"


def release(entry: Entry) -> str:
    fix = "fix the test, remove its retry mark" if entry.action == "keep" else "fix the test"
    return f"{fix} and {run_release(entry)}"


def release_fixed(entry: Entry) -> str:
    return "remove its retry mark and " * (entry.action == "keep") + run_release(entry)


def extend(record: Record, days: int, *, replayed: bool = False) -> str:
    replay = "" if replayed else f"{command('gate', 'replay', record.test)}{_reports(record)} and then "
    return f"run {replay}{command('gate', 'extend', record.test, '--days', str(days))}"


def release_or_extend(entry: Entry, policy: Policy, today: datetime.date) -> str:
    """A recent replay tells which of the two will do, and saves running another."""
    row = entry.fresh_replay(policy, today)
    longer = extend(entry, min(policy.max_days, USUAL_DAYS), replayed=bool(row))
    if row and not row.failures:
        return f"its last replay had no failure, so {release_fixed(entry)}, or {longer}"
    return f"{release(entry)}, or {longer}"


def past_guard(entry: Entry, policy: Policy) -> str:
    """Waking takes seconds where it is allowed, so it comes first there."""
    others = f"{release(entry)}, or leave this file out of the change"
    if not _can_run(entry):
        return others
    if policy.wake:
        return f"have the sleeping test verify the change with `gate check --wake`, or {others}"
    allow = set_policy(entry, "wake = true")
    return f"{others}; to have the sleeping test verify it with `gate check --wake`, first {allow}"


def set_policy(record: Record, setting: str) -> str:
    return f"land `{setting}` under [policy] in {record.ledger}, in a change of its own"


def can_trace(entry: Entry) -> bool:
    """Whether `gate guards` and `gate suggest` are worth a try."""
    return has_preset(entry.test) and not entry.runner


def _has_table(record: Record) -> bool:
    return isinstance(record, Entry) and record.runner is not None


def _can_run(record: Record) -> bool:
    return has_preset(record.test) or _has_table(record)


def _reports(record: Record) -> str:
    if is_script(record.test) and not _has_table(record):
        return " (with --from and CI's reports, unless the test is Vitest's or Jest's)"
    return "" if _can_run(record) else " with --from and CI's reports"

"""The next steps that several findings share. Commands take a test id as it is spelled from the repository's root."""

from gate.ledger.model import USUAL_DAYS, Policy, Record
from gate.text import command


def release(record: Record) -> str:
    return f"fix the test and run {command('gate', 'release', record.test)}"


def extend(record: Record, days: int) -> str:
    replay = command("gate", "replay", record.test)
    return f"run {replay} and then {command('gate', 'extend', record.test, '--days', str(days))}"


def release_or_extend(record: Record, policy: Policy) -> str:
    return f"{release(record)}, or {extend(record, min(policy.max_days, USUAL_DAYS))}"

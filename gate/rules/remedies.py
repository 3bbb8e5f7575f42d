"""The next steps that several findings share. Commands take a test id as it is spelled from the repository's root."""

from gate.ledger.disk import gate_command
from gate.ledger.model import USUAL_DAYS, Entry, Policy
from gate.testid import has_preset, is_script


def take_loan(test: str) -> str:
    return f"if it is flaky, take a loan with {gate_command('add', test)} in a change of its own"


def run_release(entry: Entry) -> str:
    return f"run {gate_command('release', entry.test)}{_reports(entry)}"


def release(entry: Entry) -> str:
    fix = "fix the test, remove its retry mark" if entry.action == "keep" else "fix the test"
    return f"{fix} and {run_release(entry)}"


def extend(entry: Entry, days: int) -> str:
    replay, longer = gate_command("replay", entry.test), gate_command("extend", entry.test, "--days", str(days))
    return f"run {replay}{_reports(entry)} and then {longer}"


def release_or_extend(entry: Entry, policy: Policy) -> str:
    return f"{release(entry)}, or {extend(entry, min(policy.max_days, USUAL_DAYS))}"


def past_guard(entry: Entry, policy: Policy) -> tuple[str, str]:
    """The ways to land a change to guarded code: anyone's, and a person's. Waking is first where it is allowed."""
    others = f"{release(entry)}, or leave this file out of the change"
    if not (entry.runner or has_preset(entry.test)):
        return others, ""
    if policy.wake:
        return f"have the quarantined test verify the change with `gate check --wake`, or {others}", ""
    allow = set_policy(entry, "wake = true")
    return others, f"to have the quarantined test verify it with `gate check --wake`, first {allow}"


def set_policy(entry: Entry, setting: str) -> str:
    return f"land `{setting}` under [policy] in {entry.ledger}, in a change of its own"


def can_trace(entry: Entry) -> bool:
    """Whether `gate guards` and `gate suggest` are worth a try."""
    return has_preset(entry.test) and not entry.runner


def _reports(entry: Entry) -> str:
    """What a command needs if the gate may be unable to run the test itself."""
    if is_script(entry.test) and not entry.runner:
        return " (with --from and CI's reports, unless the test is Vitest's or Jest's)"
    return "" if entry.runner or has_preset(entry.test) else " with --from and CI's reports"

"""The rules on what the policy lends: for how long, how often, how many tests at once, and which tests never."""

import datetime
from collections import Counter
from collections.abc import Iterator

from gate.findings import Finding
from gate.ledger.disk import from_here
from gate.ledger.model import EVIDENCE_DAYS, NOTICE_DAYS, Entry, Exemption, Ledger
from gate.ledger.revisions import LedgerReader, pair
from gate.rules import remedies
from gate.rules.rule import RuleContext, rule
from gate.testid import TestId, overlaps
from gate.text import command, count, time_left
from gate.vcs.change import Tree
from gate.vcs.log import Commit, first_parents


@rule(
    "expired",
    "error",
    when="Today, in UTC, is past the entry's `expires`.",
    why="A quarantine with no end is a deleted test that still looks like coverage.",
    remedy="Fix the test and run `gate release TEST`. If you need longer, run `gate replay TEST` and then `gate extend"
    " TEST --days 14`.",
)
def expired(context: RuleContext) -> Iterator[Finding]:
    for loan in context.ledger.loans:
        entry = loan.after
        if entry and entry.expires and entry.expires < context.today:
            policy = context.policy(entry)
            is_unrelated = context.ranged and loan not in context.touches and not loan.edited
            level = "warning" if is_unrelated and policy.expired_blocks == "guards" else context.level(loan.edited)
            remedy = remedies.release_or_extend(entry, policy)
            message = f"the loan ended on {entry.expires}"
            found = context.finding(expired.id, level, entry, message, remedy, key="expires")
            if level == "error" and is_unrelated:
                setting = remedies.set_policy(entry, 'expired_blocks = "guards"')
                found = found.or_a_person_may(f"to block only the changes that touch its guards, {setting}")
            yield found


@rule(
    "expiring",
    "warning",
    when="An entry has seven days or fewer left.",
    why="An expired entry blocks everyone, so it should surprise nobody.",
    remedy="Release the test, or extend the loan before it ends.",
)
def expiring(context: RuleContext) -> Iterator[Finding]:
    for entry in context.ledger.entries:
        left = entry.days_left(context.today)
        if left is not None and 0 <= left <= NOTICE_DAYS:
            message = f"the loan holds through {entry.expires} ({time_left(left)})"
            remedy = remedies.release_or_extend(entry, context.policy(entry))
            yield context.finding(expiring.id, "warning", entry, message, remedy, key="expires")


@rule(
    "long-loan",
    "error",
    when="The change adds or extends an entry so that it ends more than `max_days` from today.",
    why="Nobody remembers a loan that ends next year.",
    remedy="Choose an earlier date. You can extend the loan later.",
)
def long_loan(context: RuleContext) -> Iterator[Finding]:
    for loan in context.ledger.loans:
        entry, was = loan.after, loan.before.expires if loan.before else None
        if entry and entry.expires and (was is None or entry.expires > was):
            days, limit = (entry.expires - context.today).days, context.policy(entry).max_days
            if days > limit:
                message = f"the loan would run for {count(days, 'day')}, and `max_days` is {limit}"
                remedy = f"set `expires` to {context.today + datetime.timedelta(days=limit)} or earlier"
                yield context.finding(long_loan.id, "error", entry, message, remedy, key="expires")


@rule(
    "unbacked-extension",
    "error",
    when="The change moves `expires` later without a recent replay. The replay must be at most fourteen days old, and"
    " have at least `min_replay_runs` runs, of which one or more passed.",
    why="If anyone could just move the date, no loan would ever end.",
    remedy="Run `gate replay TEST` and then `gate extend TEST --days 14`.",
)
def unbacked_extension(context: RuleContext) -> Iterator[Finding]:
    for loan in context.ledger.loans:
        entry, was = loan.after, loan.before.expires if loan.before else None
        if entry and entry.expires and was and entry.expires > was:
            policy = context.policy(entry)
            if entry.fresh_replay(policy, context.today):
                continue
            message = f"`expires` moves from {was} to {entry.expires}"
            if entry.looks_broken(context.today):
                message += ", but the test failed every run of its last replay: it is broken, not flaky"
                remedy = remedies.release(entry)
            else:
                runs = count(policy.min_replay_runs, "run")
                message += f" with no replay of {runs} or more in the last {EVIDENCE_DAYS} days"
                remedy = remedies.extend(entry, max(1, min(policy.max_days, (entry.expires - context.today).days)))
            yield context.finding(unbacked_extension.id, "error", entry, message, remedy, key="expires")


@rule(
    "repeat-loan",
    "warning",
    when="The change adds an entry for a test that was released in the last `max_days`.",
    why="Releasing a test and quarantining it again would extend its loan with no evidence.",
    remedy="Find out why the fix did not hold.",
)
def repeat_loan(context: RuleContext) -> Iterator[Finding]:
    if not (new := context.ledger.new_entries):
        return
    releases = _releases(context, max(context.policy(entry).max_days for entry in new))
    for entry in new:
        commit = next((commit for commit, old in releases if overlaps(old.test, entry.test)), None)
        if commit and (context.today - commit.date).days <= context.policy(entry).max_days:
            message = f"the test was released on {commit.date} ({commit.id[:7]}), and is quarantined again"
            remedy = f"the last fix did not hold; {remedies.release(entry)}"
            yield context.finding(repeat_loan.id, "warning", entry, message, remedy, key="test")


def _releases(context: RuleContext, days: int) -> list[tuple[Commit, Entry]]:
    """The entries that the target branch removed in the last days, latest first."""
    repo, target, reader = context.change.target.repo, context.change.range.target, LedgerReader()
    if target is None:
        return []
    since = datetime.date.fromordinal(max(context.today.toordinal() - days, 1))
    paths = [f":(literal){path}" for path in context.ledger.policies]
    found = []
    for commit in reversed(first_parents(repo, None, since, paths, tip=target)):
        change = commit.bare_change(repo)
        before, after = (_entries(reader, tree) for tree in (change.base, change.head))
        if before is not None and after is not None:
            kept = pair(before, after)
            found += [(commit, entry) for at, entry in enumerate(before) if at not in kept]
    return found


def _entries(reader: LedgerReader, ledgers: Tree) -> list[Entry] | None:
    """None if a ledger does not parse: that ends no loan."""
    read = [reader.read(ledgers, path) for path in ledgers.files]
    sound = [ledger for ledger in read if isinstance(ledger, Ledger)]
    return [entry for ledger in sound for entry in ledger.entries] if len(sound) == len(read) else None


@rule(
    "over-budget",
    "error",
    when="The change adds an entry to a ledger that already holds `max_entries`.",
    why="Many flakes often share one cause, and it is cheaper to fix that than to quarantine them all.",
    remedy="Release another test, or raise `max_entries` in a change of its own.",
)
def over_budget(context: RuleContext) -> Iterator[Finding]:
    held = Counter(loan.after.ledger for loan in context.ledger.loans if loan.after and loan.before)
    for entry in context.ledger.new_entries:
        # Writing it in another ledger is no way round the budget of the one that governs its test.
        ledgers = dict.fromkeys((entry.ledger, context.ledger.home(entry)))
        held.update(list(ledgers))
        limits = {path: context.ledger.policies[path].max_entries for path in ledgers}
        if full := next((path for path in ledgers if held[path] > limits[path]), None):
            message = f"this would be entry {held[full]} of {full}, and `max_entries` is {limits[full]}"
            replay = command("gate", "replay", "--ledger", from_here(full))
            remedy = f"release another entry first ({replay} shows which look fixed)"
            found = context.finding(over_budget.id, "error", entry, message, remedy)
            yield found.or_a_person_may("else raise `max_entries` in a change of its own")


@rule(
    "protected-test",
    "error",
    when="An entry, or a new exemption, covers a test that matches the policy's `never`.",
    why="Some behaviour must not go unchecked even for a day.",
    remedy="Fix the test. If it should not be protected, edit `never` in a change of its own.",
)
def protected_test(context: RuleContext) -> Iterator[Finding]:
    if not context.ledger.protective:
        return
    for change in context.ledger.changes:
        record = change.after
        # A new exemption would silence the test just as well as an entry.
        if record is None or not record.test or (isinstance(record, Exemption) and change.before):
            continue
        found = context.sources.after(record.test, record.folder)
        inner = (str(TestId(found.path or "", test.names)) for test in found.tests)
        for test in (record.test, *inner):
            if protection := context.ledger.protection(test):
                ledger, pattern = protection
                message = f"{test} may not be quarantined: it matches '{pattern}' under `never` in {ledger}"
                remedy = "fix the test and take it out of the ledger"
                level = context.level(change.edited)
                fault = context.finding(protected_test.id, level, record, message, remedy, key="test")
                yield fault.or_a_person_may("else change `never` in a change of its own")
                break

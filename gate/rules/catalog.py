"""What each rule is for. docs/rules.md says the same, and a test keeps the two together."""

from typing import NamedTuple


class Explanation(NamedTuple):
    level: str
    fires: str
    why: str
    remedy: str


CATALOG = {
    "invalid-entry": Explanation(
        "error",
        "A field is missing, empty or mistyped, a test is listed twice, or an exemption has no reason. An unknown key"
        " in an entry is a warning, and so is a target whose ledger cannot be read.",
        "Terms that cannot be read cannot be enforced. A misspelt `guards` would protect nothing.",
        "Mend the line that the finding names.",
    ),
    "expired": Explanation(
        "error",
        'Today, in UTC, is past `expires`. With `expired_blocks = "guards"` it is a warning for changes that keep'
        " away from the entry and its guards.",
        "A loan with no end is a deleted test that still looks like coverage.",
        "Fix the test and run `gate release TEST`. If it needs longer, run `gate replay TEST` and then"
        " `gate extend TEST --days 14`.",
    ),
    "expiring": Explanation(
        "warning",
        "Seven days or fewer are left.",
        "An expiry blocks everyone, so it should surprise nobody.",
        "Release the entry or extend it before it ends.",
    ),
    "guard-touched": Explanation(
        "error",
        "The change touches a guard in force. There is one finding for each entry and path.",
        "The test that would catch a mistake in this code is asleep, so a green suite says nothing about the change.",
        "Fix the test and run `gate release TEST` in the same change, or leave the file out. Where the policy allows"
        " it, `gate check --wake` has the sleeping test verify the change.",
    ),
    "weak-substitute": Explanation(
        "error",
        "A substitute is a link, a ticket, a promise, the quarantined test itself, or a test that is not awake.",
        "The substitute is all that checks the obligation during the loan, so it has to be a test that runs.",
        "Name a stable test of the same behaviour. `gate suggest TEST` lists candidates, and `gate prove TEST` shows"
        " that the substitute can fail.",
    ),
    "stale-entry": Explanation(
        "error",
        "The test of an entry or exemption is gone, a guard matches a file neither before nor after the change, or"
        " a guard names a definition that its file never mentions.",
        "A guard that matches nothing lets everything through.",
        "Correct the id or the guard in the change that renames its subject. Remove an entry whose test is gone.",
    ),
    "long-loan": Explanation(
        "error",
        "The change adds or extends an entry past `max_days` from today.",
        "Nobody remembers a loan that ends next year.",
        "Choose an earlier date, and extend it on evidence if you must.",
    ),
    "unbacked-extension": Explanation(
        "error",
        "`expires` moves later with no replay row of `min_replay_runs` runs dated within the last fourteen days.",
        "Moving the date is the cheapest way to silence the gate. A replay shows whether the test still flakes.",
        "Run `gate replay TEST` and then `gate extend TEST --days 14`.",
    ),
    "over-budget": Explanation(
        "error",
        "The change adds an entry beyond `max_entries`.",
        "Many sleeping tests usually have one cause, and it is cheaper to fix than to list.",
        "Release another entry, or raise `max_entries` in a change of its own.",
    ),
    "protected-test": Explanation(
        "error",
        "An entry, or a new exemption, covers a test that matches `never`.",
        "Some behaviour must not go unchecked for a day.",
        "Fix the test. If it should not be protected, edit `never` in a change of its own.",
    ),
    "unlisted-freeze": Explanation(
        "error",
        "The change adds a freeze to an existing test, renamed or moved too, with no entry or exemption. Another"
        " conditional skip on such a test is a warning, and so is a new test that is born flaky.",
        "A plain skip mark would be a loan with no terms.",
        "If the test is flaky, run `gate add TEST`. If the skip is deliberate, add an `[[exempt]]` with the reason.",
    ),
    "mixed-freeze": Explanation(
        "error",
        "The change adds an entry or exemption for an existing, awake test, and also edits more than the ledger, test"
        " files and prose. The change that first adds a ledger is spared.",
        "A patch that breaks a test can call it flaky and point the guards elsewhere. A freeze that lands alone shows"
        " that the test flaked before the patch.",
        "Split the change, and land the freeze first.",
    ),
    "ledger-relaxed": Explanation(
        "warning",
        "The change narrows guards, widens an id, loosens the policy, adds an exemption, releases an entry, edits a"
        " proven substitute, or mutes a test in more places.",
        "Each of these can be right, and each is what a patch would do to get past the gate.",
        "Have the ledger's owner review it. The stricter terms still judge the change that loosens them.",
    ),
}

"""The list of rules. Each id names a module of this package, which defines a `RULE`."""

from importlib import import_module

from gate.rules.rule import Rule

# Findings are printed in this order, errors first.
_IDS = (
    "invalid-entry",
    "guard-touched",
    "expired",
    "expiring",
    "weak-substitute",
    "stale-entry",
    "long-loan",
    "unbacked-extension",
    "repeat-loan",
    "over-budget",
    "protected-test",
    "unlisted-freeze",
    "hollowed-test",
    "hidden-test",
    "removed-test",
    "weakened-test",
    "mixed-freeze",
    "suite-relaxed",
    "ledger-relaxed",
)
RULES: dict[str, Rule] = {name: import_module(f"gate.rules.{name.replace('-', '_')}").RULE for name in _IDS}

"""The list of rules."""

from importlib import import_module

from gate.rules.rule import Rule

# Each id, and the file that has the function of that name. Findings are printed in this order, errors first.
_FILES = {
    "invalid-entry": "entries",
    "guard-touched": "entries",
    "expired": "terms",
    "expiring": "terms",
    "weak-substitute": "entries",
    "stale-entry": "entries",
    "long-loan": "terms",
    "unbacked-extension": "terms",
    "repeat-loan": "terms",
    "over-budget": "terms",
    "protected-test": "terms",
    "unlisted-freeze": "unlisted_freeze",
    "hollowed-test": "silencing",
    "hidden-test": "silencing",
    "removed-test": "silencing",
    "weakened-test": "silencing",
    "mixed-freeze": "mixed_freeze",
    "suite-relaxed": "silencing",
    "ledger-relaxed": "ledger_relaxed",
}
RULES: dict[str, Rule] = {
    name: getattr(import_module(f"gate.rules.{file}"), name.replace("-", "_")) for name, file in _FILES.items()
}

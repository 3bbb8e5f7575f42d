"""What the pytest plugin and `gate results` must agree on: which entries are in force, and how a run is summed up."""

from __future__ import annotations

import datetime
import math
from collections.abc import Mapping
from typing import NamedTuple

from gate.errors import GateError
from gate.ledger.disk import LedgerFile, why_shadowed
from gate.ledger.model import Entry, applies_on, why_void
from gate.text import count

RUN_VARIABLE = "GATE_RUN"
"""Names the folder through which `gate run` and the hooks inside the runners talk."""
LEDGER_VARIABLE = "GATE_RUN_LEDGER"
"""Tells the pytest plugin of `gate run --ledger`."""
SHARD_VARIABLE = "GATE_SHARD"
RECHECK_VARIABLE = "GATE_RECHECK_SECONDS"
_RECHECK_SECONDS = "600"


class Recheck(NamedTuple):
    """What a muted failure turned out to be. Only a regression has the last three fields, and fails the run."""

    test: str
    status: str
    """`flake`, `regression`, `broken` or `unchecked`."""
    why: str
    message: str = ""
    obligation: str = ""
    command: str = ""

    @property
    def lines(self) -> list[str]:
        if self.status == "flake":
            return [f"  still the flake: {self.test} ({self.why})"]
        if self.status != "regression":
            what = f"{self.test} is broken" if self.status == "broken" else f"the failure of {self.test} is unchecked"
            return [f"warning: {what}, and stays muted: {self.why}"]
        details = {"failure": self.message, "obligation": self.obligation, "to see it": self.command}
        head = f"error: this change broke {self.test}: {self.why}"
        return [head, *(f"  {name}: {text.strip().splitlines()[0]}" for name, text in details.items() if text.strip())]


def recheck_seconds(environ: Mapping[str, str]) -> float:
    """The time that the rechecks of one run may take. Raises GateError if the variable is no such number."""
    written = environ.get(RECHECK_VARIABLE, "").strip() or _RECHECK_SECONDS
    if not written.isdecimal() or math.isinf(float(written)):
        raise GateError(f"{RECHECK_VARIABLE} must be a whole number of seconds, such as {_RECHECK_SECONDS}")
    return float(written)


def is_shard(environ: Mapping[str, str]) -> bool:
    """Whether the user says that this job runs only a part of the suite, so that a substitute may run in another."""
    return environ.get(SHARD_VARIABLE, "") not in ("", "0")


def in_force(
    ledger_file: LedgerFile, today: datetime.date, platform: str, *, alone: bool = False
) -> tuple[list[Entry], list[str]]:
    """The entries that apply to a run, and a warning for each fault of the ledger and each entry that is void.

    An entry gives way to a ledger that is nearer to its test, unless this one is used `alone`.
    """
    ledger, entries = ledger_file.ledger, []
    warnings = [f"{ledger.path}:{fault.line}: {fault.message}; {fault.help}" for fault in ledger.faults]
    for entry in ledger.entries:
        if why := why_void(entry, ledger.policy, today) or (not alone and why_shadowed(ledger_file, entry)):
            warnings.append(mutes_nothing(entry, why))
        elif applies_on(entry, platform):
            entries.append(entry)
    return entries, warnings


def mutes_nothing(entry: Entry, why: str) -> str:
    return f"{entry.ledger}:{entry.line}: the entry for {entry.spelled} mutes nothing: {why}"


def no_stand_in(substitute: str, how: str, test: str) -> str:
    """`how` follows the substitute's id, as in "was skipped"."""
    return f"the substitute {substitute} {how}, so nothing stands in for {test}"


NEVER_RAN = "did not run"


def not_seen(substitute: str, test: str) -> str:
    return f"the substitute {substitute} is outside this run, so another must run it for {test}"


def headcount(tests: int, quarantined: int, idle: int, idle_as: str) -> str:
    """Such as `120 tests, 115 verifying, 2 quarantined, 3 skipped`."""
    line = f"{count(tests, 'test')}, {tests - quarantined - idle:,} verifying, {quarantined:,} quarantined"
    return f"{line}, {idle:,} {idle_as}" if idle else line

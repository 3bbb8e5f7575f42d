"""What a ledger says. Paths and test ids are normalised, and relative to the repository root."""

from __future__ import annotations

import datetime
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from gate.ledger.guards import Guard

NAME = "quarantine.toml"
VERSION = 1
MAX_BYTES = 5 * 1024 * 1024
MAX_ENTRIES = 10_000
MAX_RUNNERS = 50
EVIDENCE_DAYS = 14
USUAL_DAYS = 14
NOTICE_DAYS = 7
PROVEN, PARTIAL, UNPROVEN = "proven", "partial", "unproven"
LEVELS = ("error", "default", "warning", "off")  # strictest first; under "default" each finding has its own severity


class Fault(NamedTuple):
    """Something wrong with the way a ledger is written. `key` is the field that it concerns."""

    key: str
    line: int
    message: str
    help: str
    warning: bool = False


class Replay(NamedTuple):
    """The counts of one `gate replay`."""

    date: datetime.date
    commit: str
    runs: int
    failures: int

    @property
    def always_failed(self) -> bool:
        return 0 < self.runs == self.failures


class RuleLevels(NamedTuple):
    """The table `[policy.rules]`: one of `LEVELS` for each rule that can be set, named as its id is."""

    hollowed_test: str = "error"
    hidden_test: str = "error"
    removed_test: str = "default"
    weakened_test: str = "warning"
    suite_relaxed: str = "default"

    def by_id(self) -> dict[str, str]:
        return {name.replace("_", "-"): level for name, level in self._asdict().items()}


@dataclass(frozen=True)
class Policy:
    """The table `[policy]`: the terms on which loans are given."""

    mode: str = "block"
    max_days: int = 30
    max_entries: int = 10
    expired_blocks: str = "all"
    min_replay_runs: int = 20
    require: tuple[str, ...] = ()
    trunks: tuple[str, ...] = ()
    never: tuple[str, ...] = ()
    wake: bool = False
    rules: RuleLevels = field(default_factory=RuleLevels)


@dataclass(frozen=True)
class RunnerTable:
    """A `[[runner]]`. Its command starts in `folder`, the ledger's, and `junit` is relative to that."""

    paths: tuple[Guard, ...]
    command: tuple[str, ...]
    junit: str
    folder: str
    line: int = field(compare=False)
    variables: Mapping[str, str] = field(default_factory=dict, compare=False)


@dataclass(frozen=True)
class Record:
    """What entries and exemptions share. A field that could not be read is empty, and has a fault."""

    test: str
    ledger: str
    spelled: str = field(compare=False)
    """The test id relative to the ledger."""
    line: int = field(compare=False)
    lines: Mapping[str, int] = field(compare=False)
    faults: tuple[Fault, ...] = field(compare=False)

    @property
    def folder(self) -> str:
        return folder_of(self.ledger)

    @property
    def keeps_running(self) -> bool:
        """Whether it is an entry with `action = "keep"`, whose test can still fail the run."""
        return isinstance(self, Entry) and self.action == "keep"

    def line_of(self, key: str) -> int:
        return self.lines.get(key, self.line)


R = TypeVar("R", bound=Record)


@dataclass(frozen=True)
class Exemption(Record):
    """An `[[exempt]]`: a test that is skipped on purpose."""

    reason: str = ""


@dataclass(frozen=True)
class Entry(Record):
    """A `[[quarantine]]`: the terms of one loan."""

    obligation: str = ""
    attribution: str = ""
    substitute: tuple[str, ...] = ()
    guards: tuple[Guard, ...] = ()
    expires: datetime.date | None = None
    owner: str = ""
    issue: str = ""
    note: str = ""
    opened: datetime.date | None = None
    action: str = "mute"
    platforms: tuple[str, ...] = ()
    matrix: Mapping[str, object] = field(default_factory=dict)
    proof: Mapping[str, object] = field(default_factory=dict)
    replay: tuple[Replay, ...] = ()
    unknown: Mapping[str, object] = field(default_factory=dict)
    runner: RunnerTable | None = field(default=None, compare=False)
    """The table for its test, in the same version of the ledger."""

    def days_left(self, today: datetime.date) -> int | None:
        """Days until the entry expires. It is zero on the last day that the entry holds."""
        return None if self.expires is None else (self.expires - today).days

    def has(self, key: str) -> bool:
        """Whether the entry has a field. A table with `status = "unproven"` does not count."""
        value = vars(self).get(key, self.unknown.get(key))
        return bool(value) and not (isinstance(value, Mapping) and value.get("status") == UNPROVEN)

    @property
    def proof_status(self) -> str:
        """Proven, partial or unproven. The counts decide where there are any, whatever `status` says."""
        if not self.has("proof") or self.proof.get("reason"):  # A reason says why the quarantined test was not run.
            return UNPROVEN
        match self.proof:
            case {"caught": int(caught), "mutants": int(mutants)}:
                return proof_status(caught, mutants)
        return PARTIAL if self.proof.get("status") == PARTIAL else PROVEN

    def fresh_replay(self, policy: Policy, today: datetime.date) -> Replay | None:
        """The latest row that is recent enough, and has runs enough, to back an extension.

        A row in which every run failed shows a broken test, not a flaky one, and backs nothing.
        """
        rows = (row for row in self.replay if row.runs >= policy.min_replay_runs and not row.always_failed)
        return max((row for row in rows if 0 <= (today - row.date).days <= EVIDENCE_DAYS), default=None)

    def looks_broken(self, today: datetime.date) -> bool:
        """Whether every run failed in its latest replay, and that is recent."""
        rows = [row for row in self.replay if 0 <= (today - row.date).days <= EVIDENCE_DAYS]
        return bool(rows) and max(reversed(rows), key=lambda row: row.date).always_failed

    def faults_under(self, policy: Policy) -> tuple[Fault, ...]:
        """The entry's own faults, and the fields that the policy requires and it lacks."""
        own = tuple(fault for fault in self.faults if not (fault.warning and fault.key in policy.require))
        return own + tuple(
            Fault(key, self.line, f"`{key}` is missing, and the policy requires it", f"add `{key}` to the entry")
            for key in policy.require
            if not self.has(key) and all(fault.key != key for fault in own)
        )


@dataclass(frozen=True)
class Ledger:
    """One ledger file. `faults` are those outside any entry or exemption, and `lines` locate its policy's keys."""

    path: str
    policy: Policy = Policy()
    entries: tuple[Entry, ...] = ()
    exemptions: tuple[Exemption, ...] = ()
    faults: tuple[Fault, ...] = ()
    lines: Mapping[str, int] = field(default_factory=dict)
    runners: tuple[RunnerTable, ...] = ()


def folder_of(ledger: str) -> str:
    """A ledger's folder with its trailing slash, or "" at the root."""
    return ledger[: ledger.rfind("/") + 1]


def by_folder(ledgers: Iterable[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for ledger in ledgers:
        found.setdefault(folder_of(ledger), []).append(ledger)
    return found


def utc_today() -> datetime.date:
    return datetime.datetime.now(datetime.timezone.utc).date()


def proof_status(caught: int, mutants: int) -> str:
    """Of the mutants that the quarantined test catches, a proven substitute catches half or more."""
    return UNPROVEN if caught <= 0 else PROVEN if 2 * caught >= mutants else PARTIAL

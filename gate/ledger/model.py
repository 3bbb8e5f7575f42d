"""What a ledger says, and what that means for a test: whether it is listed, muted or protected.

Paths and test ids are normalised, and relative to the repository root.
"""

from __future__ import annotations

import datetime
import posixpath
import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

from gate.ledger.guards import Guard, make_guard
from gate.secrets import MARK, mask_id, stands_for
from gate.testid import covers, enclosing, file_of, is_source_path, overlaps, parse_id, split_id, with_head

if TYPE_CHECKING:
    from gate.languages.model import Located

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
_PROMISES = {"todo", "tbd", "fixme", "later", "soon", "none", "pending", "test"}


class Fault(NamedTuple):
    """Something wrong with the way a ledger is written. `key` is the field that it concerns.

    `identity` is equal for one fault in two versions of a ledger, wherever its line has moved to.
    """

    key: str
    line: int
    message: str
    help: str
    warning: bool = False
    identity: tuple[str, ...] = ()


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


@lru_cache(maxsize=1024)
def plain_path(written: str) -> str:
    return unicodedata.normalize("NFC", written.replace("\\", "/"))


def rooted_id(written: str, folder: str) -> str:
    """An id that a ledger in this folder spells, relative to the root. A backslash in its parameters stays."""
    parsed = parse_id(written)
    first = parsed.head.strip()
    if "://" in first or not is_source_path(first):
        return written
    path = posixpath.normpath(folder + plain_path(first).lstrip("/"))
    return f"{path}::{parsed.tail.strip()}" if parsed.names else with_head(written, path)


def relative_id(test: str, folder: str) -> str:
    """A root-relative id, as a ledger in that folder spells it."""
    file = parse_id(test).file
    return with_head(test, posixpath.relpath("/" + file, "/" + folder)) if folder and file else test


def unlike_a_test(written: str) -> str | None:
    """Why some text is no test id, worded to follow it: "is a link, not a test". None if it may be one."""
    first = file_of(written)
    if "://" in first or first.startswith("www."):
        return "is a link, not a test"
    if re.fullmatch(r"\w+::(#|[A-Z]+-)\d+", written):
        return "is a ticket, not a test"
    if is_source_path(first) or ("::" in written and not set(re.findall(r"\w+", written.lower())) <= _PROMISES):
        return None
    if re.search(r"#\d|\b[A-Za-z]+-\d+\b", written):
        return "is a ticket, not a test"
    return "is not a test id, such as path/to/test_file.py::test_name or classname::name"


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


class Listing(Generic[R]):
    """Records by the tests that they cover."""

    def __init__(self, records: Iterable[R]) -> None:
        self._exact = {record.test: record for record in records if record.test}
        self._has_masks = any(MARK in test for test in self._exact)
        self._inside = {wider: record for test, record in self._exact.items() for wider in enclosing(test)}

    def covering(self, test: str) -> R | None:
        spellings = (*enclosing(test), mask_id(test)) if self._has_masks else enclosing(test)
        return next((self._exact[wider] for wider in spellings if wider in self._exact), None)

    def overlapping(self, test: str) -> R | None:
        """A record that covers the test, or a part of it."""
        return self._inside.get(test) or self.covering(test)


def why_not_verifying(test: str, found: Located, entries: Listing[Entry]) -> str | None:
    """Why a test verifies nothing, worded to follow its id: "does not exist". None if it verifies."""
    if found.presence == "absent":
        return "does not exist"
    if found.silencing_marks:
        return f"is marked with {found.silencing_marks[0].text} ({found.path}:{found.silencing_marks[0].line})"
    if entry := entries.overlapping(test):
        return f"is quarantined ({entry.ledger}:{entry.line})"
    return None


def applies_on(entry: Entry, platform: str) -> bool:
    return not entry.platforms or platform.startswith(entry.platforms)


def why_void(entry: Entry, policy: Policy, today: datetime.date) -> str | None:
    """Why the entry mutes nothing on any platform."""
    for fault in entry.faults_under(policy):
        if not fault.warning:
            return fault.message
    if entry.expires and today > entry.expires:
        return f"it expired on {entry.expires}"
    if pattern := protecting(policy, entry.folder, entry.test):
        return f"its test matches '{pattern}' under `never`"
    for test in entry.substitute:
        if why := unlike_a_test(test):
            return f"its substitute {why}"
        if overlaps(test, entry.test):
            return "its substitute is the test itself"
    return None


def _wider(one: tuple[str, ...], other: tuple[str, ...]) -> tuple[str, ...]:
    """The list of patterns that covers more.

    Lists with negations cannot be joined. One is as wide as another if it only adds patterns or drops negations.
    """
    if all(item[0] == "!" for item in other) or not any(item[0] == "!" for item in one):
        return one + tuple(item for item in other if item not in one and item[0] != "!")
    kept = [item for item in one if item in other or item[0] == "!"]
    return one if kept == [item for item in other if item in one or item[0] != "!"] else other


def stricter(one: Policy, other: Policy) -> Policy:
    """The stricter of each setting. It is the first policy's wherever that is at least as strict."""
    return Policy(
        mode=one.mode if one.mode == "block" else other.mode,
        max_days=min(one.max_days, other.max_days),
        max_entries=min(one.max_entries, other.max_entries),
        expired_blocks=one.expired_blocks if one.expired_blocks == "all" else other.expired_blocks,
        min_replay_runs=max(one.min_replay_runs, other.min_replay_runs),
        require=one.require + tuple(key for key in other.require if key not in one.require),
        trunks=tuple(pattern for pattern in one.trunks if pattern in other.trunks),
        never=_wider(one.never, other.never),
        wake=one.wake and other.wake,
        rules=RuleLevels(*(min(pair, key=LEVELS.index) for pair in zip(one.rules, other.rules, strict=True))),
    )


def loosened(before: Policy, after: Policy) -> list[tuple[str, object, object]]:
    """Each setting that asks for less afterwards, with its old value and its new one."""
    was, now, kept = map(_settings, (before, after, stricter(after, before)))
    return [(key, was[key], now[key]) for key in now if kept[key] != now[key]]


def _settings(policy: Policy) -> dict[str, object]:
    plain = {key: value for key, value in vars(policy).items() if key != "rules"}
    return plain | {f"rules.{rule}": level for rule, level in policy.rules.by_id().items()}


def protecting(policy: Policy, folder: str, test: str) -> str | None:
    """The `never` pattern that a root-relative id falls under. As with guards, the last match wins."""
    found = None
    for pattern in policy.never:
        if _protects(pattern.removeprefix("!").removeprefix("./"), folder, test):
            found = None if pattern.startswith("!") else pattern
    return found


def _protects(pattern: str, folder: str, test: str) -> bool:
    path, names, _ = split_id(test)
    if covers(test, named := rooted_id(pattern, folder)) or stands_for(named, test):
        return True
    if path and "::" not in pattern and make_guard(pattern, folder).matches(path):
        return True
    if path and not path.startswith(folder) and not pattern.startswith("../"):
        return False
    # Brackets hold parameters here, and `**/` may stand for no folder at all.
    globs = {reading.replace("[", "[[]") for reading in (pattern, pattern.replace("**/", ""))}
    spellings = (*enclosing(relative_id(test, folder)), *names)
    return any(fnmatchcase(spelling, glob) for glob in globs for spelling in spellings)

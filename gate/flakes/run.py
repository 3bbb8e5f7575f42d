"""One recorded run of a suite: where and when it ran, a letter for each test's outcome, and its bytes in the store."""

from __future__ import annotations

import datetime
import json
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from gate.evidence.failure import Failure, Place
from gate.junit.keys import PARTS
from gate.testid import without_group

REF = "refs/quarantine/runs"
"""The git ref that holds the recorded runs."""

ABSENT = "-"
"""The test was skipped, or is not in the run."""
PASSED = "."
FAILED = "F"
RETRIED = "R"
"""It both failed and passed within the run."""
MUTED = "M"
"""It failed, and its ledger entry kept the run green."""
XFAILED = "X"
"""It failed under an xfail mark of its own."""

EDITED = " (edited)"
"""It ends the branch of a run with uncommitted edits. No real branch has a space in its name."""

FAILURES = FAILED + RETRIED + MUTED + XFAILED

MAX_TEXT = 500
COMMIT = re.compile(r"[0-9a-f]{4,64}")
_MAX_EXTRA = 100
_MAX_SHARDS = 32
_LETTERS = (ABSENT + PASSED + FAILURES).encode()


def ungrouped(key: str) -> str:
    """A key without the `@group` that xdist adds to a name. It says where the test ran, and is no part of its id."""
    if "@" not in key or not key.startswith("pytest"):
        return key
    start, _, title = key.rpartition("\t")
    return f"{start}\t{without_group(title)}"


def plain_link(text: str) -> str:
    """The text if it is a web address with no login, query or markup in it, and otherwise nothing."""
    return text if len(text) <= MAX_TEXT and re.fullmatch(r"https?://[\w.:/%~+-]+", text, re.ASCII) else ""


def failures_in(outcomes: str) -> list[int]:
    """The places of the failures. They are few, and `find` passes over the rest far faster than a pattern would."""
    places = []
    for letter in FAILURES:
        at = -1
        while (at := outcomes.find(letter, at + 1)) >= 0:
            places.append(at)
    return sorted(places)


@dataclass(frozen=True)
class Origin:
    """Where and when a run took place. `parent` and `committed` are known only if the clone had the commit."""

    at: datetime.datetime
    commit: str = ""
    branch: str = ""
    job: str = ""
    trunk: bool = False
    platform: str = ""
    tree: str = ""
    parent: str = ""
    committed: int = 0
    attempt: str = ""
    """Equal for the jobs that the CI started together."""
    leg: str = ""
    """Which of those it was, if the CI tells."""
    link: str = ""
    """The address of the run's page in the CI."""

    @property
    def is_edited(self) -> bool:
        """The checkout had uncommitted edits, so the run is not of its commit's code."""
        return self.branch.endswith(EDITED)


@dataclass(frozen=True, eq=False)
class Roster:
    """A list of tests' keys that many runs share, so that a run needs only one letter for each."""

    keys: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class SuiteRun:
    """`outcomes` has a letter for each key of the roster, and then for each of `extra`, the keys that it lacks."""

    origin: Origin
    roster: Roster
    extra: tuple[str, ...]
    outcomes: str
    failures: Mapping[str, Failure] = field(default_factory=dict)
    """By key: the type and place of the failures for which the report gave them."""
    lost: tuple[str, ...] = ()
    """The keys in those of its shards in which most tests failed."""

    def failed(self) -> Iterator[str]:
        shared = self.roster.keys
        return (shared[at] if at < len(shared) else self.extra[at - len(shared)] for at in failures_in(self.outcomes))

    def letters(self) -> dict[str, str]:
        return dict(zip((*self.roster.keys, *self.extra), self.outcomes, strict=True))

    def without(self, keys: Collection[str]) -> SuiteRun:
        """The run as if these tests had not been in it."""
        if not keys:
            return self
        pairs = zip((*self.roster.keys, *self.extra), self.outcomes, strict=True)
        return replace(self, outcomes="".join(ABSENT if key in keys else letter for key, letter in pairs))

    def ran(self) -> Iterator[str]:
        return (key for key, letter in self.letters().items() if letter != ABSENT)


class Damaged(Exception):
    """A file of the store is not as the gate writes it. Anyone who can push may have written it."""


def laid_out(
    origin: Origin,
    letters: Mapping[str, str],
    failures: Mapping[str, Failure],
    recent: Sequence[SuiteRun],
    lost: tuple[str, ...] = (),
) -> SuiteRun:
    """Make a run from its tests' letters, sharing the roster of a recent run if one fits.

    Tests that the roster lacks are listed in the run itself. A new roster is made only when many of them have run
    before, so ids that change on every run, such as those with a timestamp, never cause one.
    """
    rosters = dict.fromkeys(run.roster for run in recent) or [Roster(tuple(sorted(letters)))]
    roster = min(rosters, key=lambda each: (len(letters.keys() - each.keys), len(each.keys)))
    lacking, few = letters.keys() - roster.keys, min(_MAX_EXTRA, len(letters) // 2)
    if len(lacking) > few:
        # Shards may hold other tests each time. With those of the runs that overlap, the roster soon has them all.
        earlier = set[str]().union(*(run.ran() for run in recent if not lacking.isdisjoint(run.ran())))
        if len(lacking & earlier) > few and len(earlier) <= _MAX_SHARDS * len(letters):
            roster, lacking = Roster(tuple(sorted(earlier.union(letters)))), set()
    extra = sorted(lacking)
    outcomes = "".join(letters.get(key, ABSENT) for key in (*roster.keys, *extra))
    return SuiteRun(origin, roster, tuple(extra), outcomes, failures, lost)


def encode_roster(roster: Roster) -> bytes:
    return json.dumps(roster.keys, indent=0).encode() + b"\n"


def encode_run(run: SuiteRun, roster_file: str) -> bytes:
    failures = {key: [each.type, *(each.place or ("", 0))[:2]] for key, each in run.failures.items()}
    fields = asdict(run.origin) | {"at": run.origin.at.isoformat(), "roster": roster_file, "extra": run.extra}
    return json.dumps(fields | {"failures": failures, "lost": run.lost, "outcomes": run.outcomes}).encode() + b"\n"


def decode_roster(content: bytes) -> Roster:
    try:
        return Roster(_keys(json.loads(content)))
    except (ValueError, RecursionError) as error:
        raise Damaged from error


def decode_run(content: bytes, roster_in: Callable[[str], Roster]) -> SuiteRun:
    try:
        fields = json.loads(content)
        roster, extra, outcomes = roster_in(_text(fields["roster"])), _keys(fields["extra"]), fields["outcomes"]
        if outcomes.encode().translate(None, _LETTERS) or len(outcomes) != len(roster.keys) + len(extra):
            raise Damaged
        failures = {
            ungrouped(key): Failure(_text(kind), Place(_text(file), _number(line)) if file else None)
            for key, (kind, file, line) in fields["failures"].items()
        }
        return SuiteRun(_origin(fields), roster, extra, outcomes, failures, _keys(fields.get("lost", [])))
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise Damaged from error


def _origin(fields: Mapping[str, Any]) -> Origin:
    at = datetime.datetime.fromisoformat(fields["at"])
    if at.utcoffset() != datetime.timedelta(0) or not COMMIT.fullmatch(fields["commit"]):
        raise Damaged
    texts = {name: _text(fields[name]) for name in ("commit", "branch", "job", "platform", "tree", "parent")}
    texts |= {name: _text(fields.get(name, "")) for name in ("attempt", "leg")}
    texts["link"] = plain_link(_text(fields.get("link", "")))
    return Origin(at, trunk=fields["trunk"] is True, committed=_number(fields["committed"]), **texts)


def _keys(value: object) -> tuple[str, ...]:
    if not isinstance(value, list) or not all(isinstance(key, str) and key.count("\t") >= PARTS - 1 for key in value):
        raise Damaged
    return tuple(map(ungrouped, value))


def _text(value: object) -> str:
    if not isinstance(value, str) or len(value) > MAX_TEXT:
        raise Damaged
    return value


def _number(value: object) -> int:
    if not isinstance(value, int) or not 0 <= value < 2**63:
        raise Damaged
    return value

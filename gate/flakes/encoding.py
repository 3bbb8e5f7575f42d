"""Runs and rosters as the bytes of the store's files. What is read may come from anyone who can push."""

from __future__ import annotations

import datetime
import json
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from gate.flakes.keys import PARTS
from gate.flakes.run import ABSENT, FAILURES, PASSED, Origin, Roster, Run
from gate.lab.failure import Failure
from gate.lab.place import Place

MAX_TEXT = 500
COMMIT = re.compile(r"[0-9a-f]{4,64}")
_MAX_EXTRA = 100
_LETTERS = (ABSENT + PASSED + FAILURES).encode()


class Damaged(Exception):
    pass


def laid_out(origin: Origin, letters: Mapping[str, str], failures: Mapping[str, Failure], recent: Sequence[Run]) -> Run:
    """A run, on the roster of a recent one if that lacks few of its tests, and else on a new roster."""
    uses = Counter(run.roster for run in recent)
    roster = min(uses, key=lambda each: (len(letters.keys() - each.keys), len(each.keys)), default=Roster(()))
    extra = sorted(letters.keys() - roster.keys)
    if len(extra) > min(_MAX_EXTRA, len(letters) // 2):
        # A job's shards may hold other tests each time. With those of its recent runs, the roster soon has them all.
        fellows = [run for run in recent if run.origin.job == origin.job]
        keys = set(letters).union(*(run.ran() for run in fellows))
        roster, extra = Roster(tuple(sorted(keys))), []
    outcomes = "".join(letters.get(key, ABSENT) for key in (*roster.keys, *extra))
    return Run(origin, roster, tuple(extra), outcomes, failures)


def encode_roster(roster: Roster) -> bytes:
    return json.dumps(roster.keys, indent=0).encode() + b"\n"


def encode_run(run: Run, roster_file: str) -> bytes:
    failures = {key: [each.type, *(each.place or ("", 0))[:2]] for key, each in run.failures.items()}
    fields = asdict(run.origin) | {"at": run.origin.at.isoformat(), "roster": roster_file, "extra": run.extra}
    return json.dumps(fields | {"failures": failures, "outcomes": run.outcomes}).encode() + b"\n"


def decode_roster(content: bytes) -> Roster:
    try:
        return Roster(_keys(json.loads(content)))
    except (ValueError, RecursionError) as error:
        raise Damaged from error


def decode_run(content: bytes, roster_in: Callable[[str], Roster]) -> Run:
    try:
        fields = json.loads(content)
        roster, extra, outcomes = roster_in(_text(fields["roster"])), _keys(fields["extra"]), fields["outcomes"]
        if outcomes.encode().translate(None, _LETTERS) or len(outcomes) != len(roster.keys) + len(extra):
            raise Damaged
        failures = {
            key: Failure(_text(kind), Place(_text(file), _number(line)) if file else None)
            for key, (kind, file, line) in fields["failures"].items()
        }
        return Run(_origin(fields), roster, extra, outcomes, failures)
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise Damaged from error


def _origin(fields: Mapping[str, Any]) -> Origin:
    at = datetime.datetime.fromisoformat(fields["at"])
    if at.utcoffset() != datetime.timedelta(0) or not COMMIT.fullmatch(fields["commit"]):
        raise Damaged
    texts = {name: _text(fields[name]) for name in ("commit", "branch", "job", "platform", "tree", "parent")}
    return Origin(at, trunk=fields["trunk"] is True, committed=_number(fields["committed"]), **texts)


def _keys(value: object) -> tuple[str, ...]:
    if not isinstance(value, list) or not all(isinstance(key, str) and key.count("\t") >= PARTS - 1 for key in value):
        raise Damaged
    return tuple(value)


def _text(value: object) -> str:
    if not isinstance(value, str) or len(value) > MAX_TEXT:
        raise Damaged
    return value


def _number(value: object) -> int:
    if not isinstance(value, int) or not 0 <= value < 2**63:
        raise Damaged
    return value

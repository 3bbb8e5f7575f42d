"""Judges a ledger during an unfinished `git merge`.

The ledger in the index is then the merge already, so only what neither parent has counts as a change.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import TypeVar

from gate.ledger.model import Ledger, Policy, Record

R = TypeVar("R", bound=Record)
V = TypeVar("V", bound=Record | Policy)


def settled(ours: Ledger, theirs: Ledger, merged: Ledger) -> Ledger:
    """What the parents have agreed to: the ledger against which the merged one is judged."""
    return replace(
        ours,
        policy=_fields(ours.policy, theirs.policy, merged.policy),
        entries=_records(ours.entries, theirs.entries, merged.entries),
        exemptions=_records(ours.exemptions, theirs.exemptions, merged.exemptions),
    )


def _records(ours: Sequence[R], theirs: Sequence[R], merged: Sequence[R]) -> tuple[R, ...]:
    one, other, kept = ({record.test: record for record in side} for side in (ours, theirs, merged))
    return tuple(
        _fields(record, other.get(test, record), kept.get(test, record))
        for test, record in (other | one).items()
        if test in kept or (test in one and test in other)
    )


def _fields(ours: V, theirs: V, merged: V) -> V:
    taken = (field.name for field in fields(ours) if getattr(merged, field.name) == getattr(theirs, field.name))
    return replace(ours, **{name: getattr(theirs, name) for name in taken})

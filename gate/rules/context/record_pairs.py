"""Which record in one version of the ledgers is which in another."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Sequence

from gate.ledger.model import Entry, Record


def _obligation(record: Record) -> Iterable[Hashable]:
    words = record.obligation.casefold().rstrip(".").split() if isinstance(record, Entry) else ()
    return [tuple(words)] if words else []


def _substitutes(record: Record) -> Iterable[Hashable]:
    return record.substitute if isinstance(record, Entry) else ()


_BY_ID: Sequence[Callable[[Record], Iterable[Hashable]]] = (
    lambda record: [(record.ledger, record.test)],
    lambda record: [record.test] if record.test else [],
)
# The surest likeness first. A new id does not make a new entry, or renaming a test would restart its clock.
_BY_ANYTHING = (*_BY_ID, _obligation, _substitutes)


def pair(old: Sequence[Record], new: Sequence[Record], *, by_id_only: bool = False) -> dict[int, int]:
    """Positions in `old`, each with its position in `new`. No record is paired twice."""
    pairs: dict[int, int] = {}
    for keys in _BY_ID if by_id_only else _BY_ANYTHING:
        taken = set(pairs.values())
        waiting: dict[Hashable, deque[int]] = defaultdict(deque)
        for at, record in enumerate(new):
            for key in keys(record) if at not in taken else ():
                waiting[key].append(at)
        for at, record in enumerate(old):
            for key in keys(record) if at not in pairs else ():
                while waiting[key] and at not in pairs:
                    if (found := waiting[key].popleft()) not in taken:
                        pairs[at] = found
                        taken.add(found)
    return pairs

"""The ledgers that judge a change: those that its merge would produce, under policies that it cannot loosen.

There are three versions of each ledger: the base's, where the branch began, the target's, and the head's. They are
merged entry by entry and field by field. If the target extended a loan meanwhile, and the branch edited only that
entry's note, the merge has the new date and the new note.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any, Generic, NamedTuple, TypeVar

from gate.errors import GateError, TooLarge
from gate.ledger.disk import find
from gate.ledger.model import (
    MAX_BYTES,
    NAME,
    Entry,
    Fault,
    Ledger,
    Policy,
    R,
    Record,
    RuleLevels,
    by_folder,
    folder_of,
    protecting,
    stricter,
)
from gate.ledger.reading import TooNew, Unreadable, linked, read_ledger, too_large
from gate.testid import folders_of, overlaps, parse_id
from gate.vcs.change import Change, Tree
from gate.vcs.repo import Repo

_WORD = "[A-Za-z0-9_]+"
V = TypeVar("V", bound=Record | Policy)


class Sides(NamedTuple):
    """The ledgers on each side of a change, by path. One that the change left alone is the target's on all three.

    `passed_over` has the target's ledgers that could not be read.
    """

    base: Mapping[str, Ledger]
    target: Mapping[str, Ledger]
    head: Mapping[str, Ledger]
    passed_over: Mapping[str, Unreadable]

    def of(self, path: str) -> tuple[Ledger | None, Ledger | None, Ledger | None]:
        return self.base.get(path), self.target.get(path), self.head.get(path)


class LedgerReader:
    """Reads each version of a ledger once. `named` limits it to some ledgers, which may have any name."""

    def __init__(self, named: Sequence[str] = ()) -> None:
        self.named = tuple(named)
        self._read: dict[tuple[str, str], Ledger | Unreadable] = {}

    def is_ledger(self, path: str) -> bool:
        return path in self.named or path.rpartition("/")[2] == NAME

    def among(self, paths: Iterable[str]) -> list[str]:
        if self.named:
            return [path for path in paths if path in self.named]
        return [path for path in paths if path.endswith(NAME) and self.is_ledger(path)]

    def read(self, tree: Tree, path: str) -> Ledger | Unreadable | None:
        if path not in tree.files:
            return None
        key = path, tree.files[path]
        if key not in self._read:
            try:
                self._read[key] = _read(tree, path)
            except Unreadable as error:
                self._read[key] = error
        return self._read[key]

    def all_in(self, tree: Tree) -> list[Ledger]:
        """A tree's ledgers, without those that cannot be read."""
        return [ledger for path in self.among(tree.files) if isinstance(ledger := self.read(tree, path), Ledger)]

    def trunks(self, tree: Tree) -> list[str]:
        return [pattern for ledger in self.all_in(tree) for pattern in ledger.policy.trunks]

    def paths(self, change: Change, *, required: bool = True) -> list[str]:
        """Every ledger on either side."""
        paths = sorted({*self.among(change.target.files), *self.among(change.head.files), *self.among(change.paths)})
        for path in self.named:
            if path not in paths:
                raise GateError(f"there is no ledger {path} on either side of the change", "check --ledger")
        if required and not paths:
            raise GateError(f"there is no {NAME} on either side of the change", "run `gate init`, and commit the file")
        return paths

    def sides(self, change: Change, paths: Iterable[str]) -> Sides:
        edited = set(self.among(change.paths))
        found = dict[str, Ledger](), dict[str, Ledger](), dict[str, Ledger]()
        passed_over = {}
        for path in paths:
            base = target = head = self.read(change.target, path)
            if path in edited or isinstance(target, Unreadable):
                base, head = self.read(change.base, path), self.read(change.head, path)
            if isinstance(target, Unreadable):
                passed_over[path] = target
                # Its terms may be sound, so only a change of ledgers alone is a repair of it.
                is_repair = path in edited and all(map(self.is_ledger, change.paths))
                if isinstance(target, TooNew) and not is_repair and self._may_concern(change, path):
                    raise target
                if path not in edited and not isinstance(head, Ledger):
                    if self._may_concern(change, path):
                        raise target
                    continue
                target = base if isinstance(base, Ledger) else _before_repair(head, _text(change.target, path))
            if isinstance(head, Unreadable):
                raise head
            if change.range.merging and isinstance(base, Ledger) and target and head and base is not target:
                base = target = _settled(base, target, head)
            if isinstance(base, Unreadable):
                base = target
            for side, ledger in zip(found, (base, target, head), strict=True):
                if ledger:
                    side[path] = ledger
        return Sides(*found, passed_over)

    def _may_concern(self, change: Change, path: str) -> bool:
        """Whether a ledger that cannot be read might have had something to say about the change."""
        if not change.paths:
            return True
        others = [changed for changed in change.paths if not self.is_ledger(changed)]
        if any(changed.startswith(folder_of(path)) for changed in others):
            return True
        return bool(others and re.search(r"\.\.[/\\]", _text(change.target, path)))  # Only this reaches outside.


def _text(tree: Tree, path: str) -> str:
    """The raw text of a ledger that cannot be parsed. NULs are dropped so that words are seen in UTF-16 too."""
    return (tree.read(path) or b"").replace(b"\0", b"").decode(errors="replace")


def _read(tree: Tree, path: str) -> Ledger:
    if not tree.files[path].startswith("100"):
        raise linked(path)
    try:
        return read_ledger(tree.read(path, MAX_BYTES) or b"", path)
    except TooLarge:
        raise too_large(path) from None


def _before_repair(repair: Ledger | Unreadable | None, broken: str) -> Ledger | None:
    """A guess at what a broken ledger held, for judging the change that repairs it.

    It has those of the repaired ledger's records whose tests the broken text names.
    """
    if not isinstance(repair, Ledger):
        return None
    words = set(re.findall(_WORD, broken))

    def was_there(record: Record) -> bool:
        return words.issuperset(re.findall(_WORD, parse_id(record.spelled).name))

    return replace(
        repair,
        policy=stricter(repair.policy, Policy()),
        entries=tuple(filter(was_there, repair.entries)),
        exemptions=tuple(filter(was_there, repair.exemptions)),
    )


def _settled(ours: Ledger, theirs: Ledger, merged: Ledger) -> Ledger:
    """The ledger to judge against during an unfinished `git merge`: only what neither parent has is a change."""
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
    """Our version of a record or policy, but with their value of each field that is the same in `merged`."""
    taken = (field.name for field in fields(ours) if getattr(merged, field.name) == getattr(theirs, field.name))
    return replace(ours, **{name: getattr(theirs, name) for name in taken})


def ledgers_on_disk(repo: Repo, reader: LedgerReader | None = None, *, required: bool = True) -> list[Ledger]:
    """The working tree's ledgers, committed or not: all of them, or those that the reader names."""
    listed = repo.fields("ls-files", "-z", "--cached", "--others", "--exclude-standard", "--", f":(glob)**/{NAME}")
    present = [path for path in sorted(set(listed)) if (repo.root / path).is_file()]
    paths = reader.named if reader and reader.named else present
    if required and not paths:
        raise GateError(f"there is no {NAME} in the working tree", "run `gate init`")
    return [find(repo.root, repo.root / path).ledger for path in paths]


Apart = Callable[[Record, Record], bool]
"""Whether an old record and a new one with another id are two loans, however alike, and not one that was renamed."""


def _opened_apart(old: Record, new: Record) -> bool:
    """The best guess where only the ledgers are at hand."""
    days = {record.opened for record in (old, new) if isinstance(record, Entry) and record.opened}
    return len(days) > 1 and not overlaps(old.test, new.test)


class EntryChange(Generic[R]):
    """What a change does to one entry or exemption. `before` is the target's version, and `after` is the merge's.

    `before` is None if the change adds it, and `after` is None if the change removes it.
    """

    __slots__ = ("after", "before", "edited")

    def __init__(self, before: R | None, after: R | None, edited: bool) -> None:
        self.before = before
        self.after = after
        self.edited = edited

    @property
    def latest(self) -> R:
        record = self.after or self.before
        assert record is not None
        return record


class MergedLedger:
    """The entries, exemptions and policies of every ledger in the repository, after a change.

    `proposed` has each ledger's policy as the merge would hold it. `policies` has the one that judges the change:
    the stricter of that and the target's.
    """

    def __init__(self, sides: Sides, apart: Apart = _opened_apart) -> None:
        self.sides = sides
        ledgers = sides.base.values(), sides.target.values(), sides.head.values()
        entries = ([entry for ledger in side for entry in ledger.entries] for side in ledgers)
        exemptions = ([exemption for ledger in side for exemption in ledger.exemptions] for side in ledgers)
        self.loans = list(_merge(*entries, apart=apart))
        self.exemptions = list(_merge(*exemptions, apart=apart))
        self.changes: list[EntryChange[Any]] = [*self.loans, *self.exemptions]
        self.records: list[Record] = [each.after for each in self.changes if each.after]
        self.entries = [loan.after for loan in self.loans if loan.after]
        self.new_entries = [loan.after for loan in self.loans if loan.after and not loan.before]
        self._by_folder = by_folder(sides.target)
        self._added: dict[str, list[Record]] = defaultdict(list)
        self._moved_from: dict[str, list[str]] = defaultdict(list)
        for each in self.changes:
            if each.after and (not each.before or each.before.test != each.after.test):
                self._added[each.after.ledger].append(each.after)
        for loan in self.loans:
            if loan.edited and loan.before:
                self._moved_from[loan.latest.ledger].append(loan.before.ledger)
        self.proposed = {path: _merged_policy(*sides.of(path)) for path in sorted({*sides.target, *sides.head})}
        self.predecessors = {path: self._predecessors(path) for path in {**sides.base, **self.proposed}}
        self.policies = {path: self._in_force(path) for path in self.predecessors}
        # Each version of a `never` list is applied alone, so that a new `!` lifts nothing.
        versions = dict.fromkeys((*self.policies.items(), *self.proposed.items()))
        self.protective = [(path, policy) for path, policy in versions if policy.never]

    @property
    def faults(self) -> Iterator[tuple[str, Fault, bool]]:
        """Each fault outside any record that the merge has: its ledger, the fault, and whether it is new."""
        for path in self.proposed:
            base, target, head = self.sides.of(path)
            landed = {fault.identity for fault in target.faults} if target else set()
            yield from ((path, fault, fault.identity not in landed) for fault in _merged_faults(base, target, head))

    def protection(self, test: str) -> tuple[str, str] | None:
        """The ledger whose `never` has a test, and the pattern that it matches."""
        for path, policy in self.protective:
            if pattern := protecting(policy, folder_of(path), test):
                return path, pattern
        return None

    def _predecessors(self, path: str) -> list[Ledger]:
        """The target's ledgers whose policies also bind this one, so that a new ledger is no way round an old one.

        They are the ledger itself, those that its entries are moved from, and those above its new entries' tests.
        """
        target = self.sides.target
        moved, added = self._moved_from[path], self._added[path]
        if path in target:
            return [target[other] for other in dict.fromkeys((path, *map(self.home, added), *moved))]
        places = [path, *(record.test for record in added)]
        above = sorted({other for place in places for other in self._above(place)})
        return [target[other] for other in dict.fromkeys((*above, *moved))]

    def home(self, record: Record) -> str:
        """The target's ledger that is nearest above a record's test. Failing that, the record's own."""
        place = parse_id(record.test).file or record.ledger
        above = self._above(place)
        return max(above, key=lambda path: (len(folder_of(path)), path == record.ledger), default=record.ledger)

    def _above(self, place: str) -> list[str]:
        return [path for folder in folders_of(place) for path in self._by_folder.get(folder, ())]

    def _in_force(self, path: str) -> Policy:
        policy = self.proposed.get(path, Policy())
        for ledger in self.predecessors[path]:
            # Patterns are relative to their own ledger, which goes on applying them.
            policy = stricter(policy, ledger.policy if ledger.path == path else replace(ledger.policy, never=()))
        return policy


def _merge(base: Sequence[R], target: Sequence[R], head: Sequence[R], *, apart: Apart) -> Iterator[EntryChange[R]]:
    if len(base) == len(head) and all(old is new for old, new in zip(base, head, strict=True)):
        yield from (EntryChange(record, record, False) for record in target)
        return
    to_head, to_target = pair(base, head, apart), pair(base, target)
    for at, record in enumerate(base):
        theirs = target[to_target[at]] if at in to_target else None
        ours = head[to_head[at]] if at in to_head else None
        if theirs and ours:
            yield EntryChange(theirs, _merge_one(record, theirs, ours), _differs(record, ours))
        elif theirs or (ours and _differs(record, ours)):  # If the target released it, keeping it takes a new loan.
            yield EntryChange(theirs, ours, True)
    landed, added = _unpaired(target, to_target), _unpaired(head, to_head)
    twins = pair(added, landed, lambda old, new: True)
    yield from (EntryChange(record, record, False) for record in _unpaired(landed, twins))
    for at, record in enumerate(added):
        twin = landed[twins[at]] if at in twins else None
        yield EntryChange(twin, record, twin is None or _differs(twin, record))


def _unpaired(records: Sequence[R], pairs: Mapping[int, int]) -> list[R]:
    paired = set(pairs.values())
    return [record for at, record in enumerate(records) if at not in paired]


def _merge_one(base: R, target: R, head: R) -> R:
    """One record's three versions, merged. Each field that the head left alone comes from the target."""
    kept = _unedited(base, head)
    theirs = {key: getattr(target, key) for key in kept if getattr(target, key) != getattr(head, key)}
    if isinstance(head, Entry) and isinstance(target, Entry) and "replay" not in kept:
        theirs["replay"] = tuple(dict.fromkeys((*target.replay, *head.replay)))
    if "test" in theirs:
        theirs["spelled"] = target.spelled
    faults = [fault for fault in _merged_faults(base, target, head) if fault in head.faults or fault.key in kept]
    return replace(head, **theirs, faults=tuple(faults))


def _unedited(base: Record, head: Record) -> list[str]:
    """The fields with the same value on both sides, and the same faults: a field that cannot be read is empty."""
    was, now = ({(fault.key, fault.identity) for fault in side.faults} for side in (base, head))
    troubled = {key for key, _ in was ^ now}
    return [name for name in _alike(base, head) if name not in troubled]


def _alike(one: V, other: V) -> list[str]:
    """The fields with the same value in both."""
    return [each.name for each in fields(one) if each.compare and getattr(one, each.name) == getattr(other, each.name)]


def _differs(old: Record, new: Record) -> bool:
    """Whether a record was edited. New replay rows do not count, or an expired entry would block its own replay."""
    if isinstance(old, Entry) and isinstance(new, Entry) and set(old.replay) <= set(new.replay):
        new = replace(new, replay=old.replay)
    return old != new or [fault.key for fault in old.faults] != [fault.key for fault in new.faults]


def _merged_policy(base: Ledger | None, target: Ledger | None, head: Ledger | None) -> Policy:
    if base and target and head:
        theirs = {name: getattr(target.policy, name) for name in _alike(base.policy, head.policy)}
        levels = zip(base.policy.rules, target.policy.rules, head.policy.rules, strict=True)
        rules = RuleLevels(*(landed if ours == was else ours for was, landed, ours in levels))
        return replace(head.policy, **{**theirs, "rules": rules})
    latest = head if base else head or target  # If only the base has it, the change deletes the ledger.
    return latest.policy if latest else Policy()


def _merged_faults(*versions: Ledger | Record | None) -> list[Fault]:
    """The faults that neither the target nor the head has mended. The head's lines are those that its author sees."""
    base, target, head = ({fault.identity: fault for fault in each.faults} if each else {} for each in versions)
    return [fault for it, fault in (target | head).items() if it not in base or (it in head and it in target)]


def _obligation(record: Record) -> Iterable[Hashable]:
    words = record.obligation.casefold().rstrip(".").split() if isinstance(record, Entry) else ()
    return [tuple(words)] if words else []


# The surest likeness first. A new id does not make a new entry, or renaming a test would restart its clock.
_LIKENESSES: Sequence[Callable[[Record], Iterable[Hashable]]] = (
    lambda record: [(record.ledger, record.test)],
    lambda record: [record.test] if record.test else [],
    _obligation,
    lambda record: record.substitute if isinstance(record, Entry) else (),
)


def pair(old: Sequence[Record], new: Sequence[Record], apart: Apart = _opened_apart) -> dict[int, int]:
    """Which old record became which new one, as a map between their positions. No record is paired twice."""
    pairs: dict[int, int] = {}
    taken: set[int] = set()
    for keys in _LIKENESSES:
        alike: dict[Hashable, list[int]] = defaultdict(list)
        for at, record in enumerate(new):
            for key in keys(record) if at not in taken else ():
                alike[key].append(at)
        for at, record in enumerate(old):
            for found in (each for key in keys(record) for each in alike[key]) if at not in pairs else ():
                if found not in taken and (record.test == new[found].test or not apart(record, new[found])):
                    pairs[at] = found
                    taken.add(found)
                    break
    return pairs

"""Follows tests across a change that renames, moves, merges or hides them.

Say `test_tax` leaves one file and `test_vat`, with much the same code, appears in another. `Tracker.moves` says that
the first became the second, so that their checks can be compared. `Tracker.origin` says that the second was the first,
so that a skip on it counts as silencing an old test, and not as a mark on a new test.
"""

from __future__ import annotations

import posixpath
import re
from collections import Counter, deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import chain, product
from typing import NamedTuple

from gate.errors import reading
from gate.languages.catalog import language_of
from gate.languages.checks import Bodies, Body, Idle, words_in
from gate.languages.model import MAX_SOURCE_BYTES, Declared, Located, Names
from gate.selection.settings import grouped
from gate.selection.suite import Suite, Words
from gate.testdiff.compare import missing
from gate.vcs.change import Change, mentions, readable

_SAME = 0.7  # Two tests that share this much of their code are taken for one.
_RELATED = 0.5  # This much is enough if they also share a name or a file.
_MOST = 0.8  # The share of a test that must be found again, for it to have been merged, split or commented out.
_COMMON = 50  # A pair of words that more tests than this have tells nothing about where one went.
_PROSE = (".md", ".mdx", ".rst", ".adoc", ".snap")


class Placed(NamedTuple):
    """Some code, and the file that it is in."""

    path: str
    body: Body

    @property
    def place(self) -> tuple[str, Names]:
        return self.path, self.body.names


class Move(NamedTuple):
    """One test before the change, and what it is after. That may be code that does not run."""

    old: Placed
    new: Placed | None
    sure: bool = True  # False if the two have little more than a name in common


@dataclass(frozen=True, eq=False)
class _Unmarked(Body):
    """A test's code without its marks, since a long reason for a skip would make a short test look new."""

    tokens: Callable[[], tuple[str, ...]] = tuple

    @cached_property
    def words(self) -> tuple[str, ...]:
        return ("", *self.tokens(), "") if self.tokens() else ()


class Tracker:
    """Answers where a test went or came from. `paths` are the changed test files, which are parsed on demand."""

    def __init__(self, change: Change, base: Suite, merged: Suite, paths: Sequence[str]) -> None:
        self._change, self._base, self._merged, self._paths = change, base, merged, paths
        self._declared = cache(lambda path: {test.names: test for test in base.markable(path)})
        self._strays = cache(self._new_files)
        self._words = cache(self._changed_words)
        change.base.prefetch(paths)

    @cached_property
    def before(self) -> dict[str, Bodies]:
        return {path: self._base.bodies(path) for path in self._paths}

    @cached_property
    def after(self) -> dict[str, Bodies]:
        has_tests = any(bodies.tests for bodies in self.before.values())
        return {path: self._merged.bodies(path) for path in self._paths if has_tests}

    def origin(self, path: str, test: Declared) -> tuple[str, Declared] | None:
        """The file that a test was in before the change, and what it was like there. None for a new test."""
        if was := self._declared(path).get(test.names):
            return path, was
        new, index = _unmarked(path, test), self._departed
        namesakes = index.named(new.body)
        alike = (each for each in index.near(new.body) if each.body.similarity(new.body) >= _SAME)
        copies = index.copies(new)
        if len(namesakes) != 1 and len(copies) > 1:  # One skipped copy must not excuse a skip on each of the others.
            paired = self._predecessors.get(new.place)
            new = _unmarked(path, replace(test, marks=paired.body.marks if paired else ()))
        found = namesakes if len(namesakes) == 1 else copies or namesakes or alike
        old = max(found, key=lambda old: _likeness(old, new), default=None)
        if old is None and index.all:  # A test whose loss is excused by its successor's skip must not pass for new.
            old = self._predecessors.get((path, test.names))
        if old and (was := self._declared(old.path).get(old.body.names)):
            return old.path, was
        return None

    @cached_property
    def _predecessors(self) -> dict[tuple[str, Names], Placed]:
        return {move.new.place: move.old for move in self.moves if move.new and move.sure}

    @cached_property
    def _departed(self) -> _Index:
        """The tests that the change renames, moves or deletes."""
        found = []
        for path in filter(self._declared, self._paths):
            remaining = {test.names for test in self._merged.markable(path)}
            found += [_unmarked(path, test) for names, test in self._declared(path).items() if names not in remaining]
        return _Index(found)

    @cached_property
    def moves(self) -> list[Move]:
        """Each test that the change may have affected. One with no `new` may still have been merged or split."""
        found, departed = [], []
        for path, bodies in self.before.items():
            edited = _edited_names(bodies, self.after[path]) if bodies.tests else set()
            for names, body in bodies.tests.items():
                old, now = Placed(path, body), self.after[path].tests.get(names)
                if now is None:
                    departed.append(old)
                elif now.text != body.text:
                    found.append(Move(old, self._shadowed(old, now) or Placed(path, now)))
                elif now.idle != body.idle or (edited and not edited.isdisjoint(("", *body.words))):
                    found.append(Move(old, Placed(path, now)))
        return found + list(self._follow(departed))

    def _follow(self, departed: list[Placed]) -> Iterator[Move]:
        """Finds what became of each missing test. Exact copies are paired first, so that no neighbour takes one."""
        taken: set[Body] = set()
        for search in (self._copy, self._hidden_copy, self._namesake, self._lookalike, self._remains):
            left = []
            for old in departed:
                if new := search(old, taken):
                    is_sure = new.body not in taken and self._is_sure(old, new)
                    taken.add(new.body)
                    yield Move(old, new, is_sure or not new.body.names)
                else:
                    left.append(old)
            departed = left
        yield from (Move(old, None) for old in departed)

    def _is_sure(self, old: Placed, new: Placed) -> bool:
        if old.body.similarity(new.body) >= _RELATED:
            return True
        is_same_file = old.path == new.path or old.path not in self._change.merged.files
        return is_same_file and old.body.names == new.body.names

    @cached_property
    def _arrived(self) -> _Index:
        return _Index(
            Placed(path, body)
            for path, bodies in self.after.items()
            for names, body in bodies.tests.items()
            if names not in self.before[path].tests
        )

    @cached_property
    def _dormant(self) -> _Index:
        """The code that is new to the changed files and is no test. Only a test that went missing leads here."""
        found = []
        for path, bodies in self.after.items():
            known = {(body.names, body.words) for body in self.before[path].others()}
            found += [Placed(path, body) for body in bodies.others() if (body.names, body.words) not in known]
        return _Index(found)

    def _copy(self, old: Placed, taken: set[Body]) -> Placed | None:
        return _best(old, self._arrived.copies(old, taken), taken)

    def _hidden_copy(self, old: Placed, taken: set[Body]) -> Placed | None:
        """The same code where no runner looks, as when `test_tax` becomes `_test_tax`."""
        if self._namesake(old, taken):
            return None
        return _best(old, self._dormant.copies(old, taken), taken)

    def _namesake(self, old: Placed, taken: set[Body]) -> Placed | None:
        return _best(old, (each for each in self._arrived.named(old.body) if each.body not in taken), taken)

    def _lookalike(self, old: Placed, taken: set[Body]) -> Placed | None:
        """A test that was renamed and edited. It may also take the place of several, as a parametrized one does."""
        alike = (
            each
            for each in self._arrived.near(old.body)
            if old.body.similarity(each.body) >= (_RELATED if each.path == old.path else _SAME)
        )
        best = _best(old, (each for each in alike if each.body not in taken), taken)
        # A test that was commented out whole has not become its new neighbour.
        return None if best and old.body.similarity(best.body) < _SAME and self._remains(old, taken) else best

    def _remains(self, old: Placed, taken: set[Body]) -> Placed | None:
        """Most of the test's code, in a function that is no test, in a comment, or in a file that nothing runs."""
        functions = [each for each in self._dormant.near(old.body) if each.body.names and each.body not in taken]
        alike = [each for each in functions if old.body.similarity(each.body) >= _MOST]
        alike += [each for each in self._dormant.named(old.body) if old.body.similarity(each.body) >= _RELATED]
        comments = (each for each in self._dormant.comments if _is_quoted(old.body, each.body))
        return _best(old, alike, taken) or next(comments, None) or self._carried_off(old)

    def _shadowed(self, old: Placed, now: Body) -> Placed | None:
        """The test's own code, where a later definition has taken its name."""
        if now.names[-1] not in self.after[old.path].shared:
            return None
        for each in self._dormant.named(old.body):
            is_its_place = each.path == old.path and each.body.names == now.names
            if is_its_place and old.body.similarity(each.body) > old.body.similarity(now):
                return each
        return None

    def _carried_off(self, old: Placed) -> Placed | None:
        """The test in a new file that is not named as a test file, such as `test_tax.py.bak` or `attic/tax.py`."""
        for path, bodies in self._strays(posixpath.splitext(old.path)[1]):
            body = bodies.tests.get(old.body.names)
            if body and old.body.similarity(body) >= _SAME:
                idle = body.idle or Idle(f"no runner looks for tests in {path}", certain=False)
                return Placed(path, Body(body.names, body.line, body.text, idle, body.marks, body.read))
        return None

    def _new_files(self, extension: str) -> list[tuple[str, Bodies]]:
        change, language, found = self._change, language_of(extension), []
        gone = {_stem(path) for path in self.before if path not in change.merged.files}
        for path in change.paths:
            if path in change.base.files or path.endswith(_PROSE) or not language:
                continue
            if language_of(path) is language and path not in self.after:
                found.append((path, self._merged.bodies(path)))
            elif language_of(path) is None and _stem(path) in gone:
                content = readable(change.merged, path, MAX_SOURCE_BYTES)  # If unread, the tests count as removed.
                with reading(path):
                    bodies = language.parser.bodies(path + extension, content, self._merged.pytest)
                idle = Idle(f"no runner looks for tests in a file named {posixpath.basename(path)}")
                tests = {names: Body(names, each.line, each.text, idle) for names, each in bodies.tests.items()}
                found.append((path, Bodies(tests)))
        return found

    def vanished(self, before: Located, after: Located, param: str | None) -> bool:
        """Whether the change deletes a test that was plainly there, where the source alone cannot prove its absence.

        A test that is not in its file may be inherited or generated, so its name must be gone from every changed file.
        A parameter must be gone from a list in which every other can still be told.
        """
        if not after.tests:
            name, extension = before.tests[0].names[-1], posixpath.splitext(before.path or "")[1]
            return not any(mentions(self._change.merged, path, name) for path in self._words(extension).holding(name))
        if param is None:
            return False
        was, now = set(before.tests[0].params), set(after.tests[0].params)
        param = before.tests[0].unmasked(param) or param
        return param in was - now and bool(now) and not any(each.startswith("<") or param in each for each in now)

    def _changed_words(self, extension: str) -> Words:
        paths = (path for path in self._change.paths if path.endswith(extension))
        return Words((path, readable(self._change.merged, path)) for path in paths)

    def lies_hidden(self, path: str, name: str) -> bool:
        """Whether a test that no runner finds is still in the source: renamed, commented out, or in a renamed file."""
        tree = self._change.merged
        if path in tree.files:
            subject, quoted = _subject(name), rf"{re.escape(name)}['\"`]?\s*[(,]"
            return any(
                subject and _subject(body.names[-1]).endswith(subject) if body.names else re.search(quoted, body.text)
                for body in self._merged.bodies(path).others()
            )
        beside = (each for each in tree.files if posixpath.dirname(each) == posixpath.dirname(path))
        return any(
            name.encode() in readable(tree, each)
            for each in beside
            if _subject(_stem(path)) in _subject(posixpath.basename(each))
            and all(body.idle for body in self._merged.bodies(each).tests.values())
        )

    def is_used(self, idle: Idle) -> bool:
        """Whether code that is no test by itself is called, inherited or imported by a changed test file."""
        return any(not bodies.used().isdisjoint(idle.unless_used) for bodies in self.after.values() if idle.unless_used)

    @cached_property
    def gained(self) -> Counter[str]:
        """The text of each check that the change adds to some test, whether that is new or not."""
        return Counter(text for _, texts in self._heirs for text in texts)

    @cached_property
    def _heirs(self) -> list[tuple[Placed, list[str]]]:
        """The tests that run and do more than before, each with the checks that it gains."""
        pairs: dict[Placed, Body | None] = dict.fromkeys(self._arrived.all)
        pairs |= {move.new: move.old.body for move in self.moves if move.new}
        found = []
        for new, was in pairs.items():
            now = new.body.checks
            gained = missing(now.live, was.checks.live if was else ())
            # A loop's table may stand outside the test, and may have grown.
            if not new.body.idle and (gained or (now.live and now.repeats)):
                found.append((new, [check.text for check in gained]))
        return found

    def lives_on(self, old: Body) -> bool:
        """Whether a test with no successor of its own was merged into others, split, or made a table's row."""
        checks = old.checks.live
        if checks and sum(check.text in self.gained for check in checks) >= _MOST * len(checks):
            return True
        values = _values(old)
        called = set(re.findall(r"(\w+)!?\(", old.text)) - {*old.names, "parametrize", "each"}
        words = called or set(old.words)
        return any(
            _share(values, added) >= _MOST and _share(words, whole) >= _SAME for added, whole in self._vocabularies
        )

    @cached_property
    def _vocabularies(self) -> list[tuple[set[str], set[str]]]:
        """For each file in which a test gains checks: the words on its new lines, and those plus such tests' words."""
        found = []
        for path, heirs in grouped((heir.path, heir.body) for heir, _ in self._heirs).items():
            was, now = (Counter(readable(tree, path).splitlines()) for tree in (self._change.base, self._change.merged))
            added = set(words_in(b"\n".join(now - was).decode(errors="replace")))
            found.append((added, added.union(*(heir.words for heir in heirs))))
        return found


class _Index:
    """Some code by its name and its words, so that moving many tests does not compare each with every other."""

    def __init__(self, places: Iterable[Placed]) -> None:
        self.all = list(places)
        self.comments = [each for each in self.all if not each.body.names]
        named = [each for each in self.all if each.body.names]
        self._by_code: dict[object, dict[object, deque[Placed]]] = {}
        for each in named:
            kind = _mark_keys(each.body), bool(each.body.idle)
            for key in _copy_keys(each) if each.body.words else ():
                self._by_code.setdefault(key, {}).setdefault(kind, deque()).append(each)
        self._by_name = grouped((_gist(each.body.names[-1]), each) for each in named)
        self._by_pair = grouped((pair, each) for each in named for pair in each.body.pairs)

    def named(self, body: Body) -> list[Placed]:
        return self._by_name.get(_gist(body.names[-1]), [])

    def copies(self, of: Placed, taken: Collection[Body] = ()) -> list[Placed]:
        """Code with the very same words. There may be thousands, so one stands for all those that are equally close.

        Those that are `taken` are passed over for good, unless no other is left.
        """
        found = []
        for key in _copy_keys(of):
            for equals in self._by_code.get(key, {}).values():
                while len(equals) > 1 and equals[0].body in taken:
                    equals.popleft()
                found.append(equals[0])
        return list(dict.fromkeys(found))

    def near(self, body: Body) -> list[Placed]:
        """The few that share the most of a body's uncommon pairs of words."""
        lists = (self._by_pair.get(pair, ()) for pair in body.pairs)
        return [each for each, _ in Counter(chain(*(each for each in lists if len(each) <= _COMMON))).most_common(8)]


def _unmarked(path: str, test: Declared) -> Placed:
    return Placed(path, _Unmarked(test.names, test.line, "", marks=test.marks, tokens=test.tokens))


def _copy_keys(place: Placed) -> Iterable[object]:
    """Keys that copies of a test share: its code with its names and file name, then with less and less of those."""
    names = place.body.names
    return product([place.body.words], (names, names[-1], None), (posixpath.basename(place.path), None))


def _mark_keys(body: Body) -> frozenset[str]:
    return frozenset(mark.key for mark in body.marks)


def _likeness(old: Placed, new: Placed) -> tuple[float, bool, bool, tuple[int, int]]:
    was, now = old.body, new.body
    same_file = posixpath.basename(old.path) == posixpath.basename(new.path)
    marks = len(_mark_keys(was) & _mark_keys(now)), -len(was.marks)  # The most in common, and the fewest besides.
    return was.similarity(now) + (was.names == now.names), was.names[-1] == now.names[-1], same_file, marks


def _edited_names(old: Bodies, new: Bodies) -> set[str]:
    """The helpers and variables that a change edits, and those that use them. Other unedited tests need no reading."""
    edited = {name for name in (*old.shared, *new.shared) if old.shared.get(name) != new.shared.get(name)}
    uses = {name: set(words_in(text)) for name, text in new.shared.items() if edited}
    while more := {name for name, words in uses.items() if name not in edited and words & edited}:
        edited |= more
    return edited


def _best(old: Placed, candidates: Iterable[Placed], taken: set[Body]) -> Placed | None:
    def rank(new: Placed) -> tuple[float, ...]:
        was, now = old.body, new.body
        same_names = now.names[-1:] == was.names[-1:], now.names == was.names
        return now not in taken, not now.idle, *same_names, was.similarity(now), _mark_keys(was) == _mark_keys(now)

    return max(candidates, key=rank, default=None)


def _gist(name: str) -> str:
    """`test_add_tax`, `_test_add_tax` and `testAddTax` are one name."""
    return re.sub(r"[\W_]", "", name).lower() or name


def _subject(name: str) -> str:
    """`test_add_tax` and `add_tax` have one subject."""
    return _gist(name).replace("test", "")


def _stem(path: str) -> str:
    return _gist(posixpath.basename(path).lstrip(".").partition(".")[0])


def _is_quoted(test: Body, comment: Body) -> bool:
    """Whether a comment holds a test's name and most of its code."""
    return test.names[-1] in comment.text and (test.pairs & comment.pairs).total() >= _SAME * test.pairs.total()


def _values(test: Body) -> set[str]:
    """The numbers in a test's checks and the words in their strings: what a row of a table would have to hold."""
    code = test.text.replace(test.names[-1], "", 1)
    pieces = re.split(r"""("[^"\n]*"|'[^'\n]*'|\b\d+)""", re.sub(r'(?s)""".*?"""', "", code))
    values = set(words_in(" ".join(pieces[1::2]))) - set(words_in(" ".join(pieces[::2])))
    return values or {word for check in test.checks.live for word in words_in(check.text)}


def _share(words: set[str], among: set[str]) -> float:
    return len(words & among) / len(words) if words else 0

"""The code under a test, where a change edits it.

`test_tax` calls `tax(100)`, so its subject is `tax`. Subjects are found by name, and nothing is run. A name that may
mean several things therefore counts as tested wherever any test has it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache, cached_property
from typing import NamedTuple

from gate.errors import reading
from gate.languages.catalog import language_of
from gate.languages.checks import Body, words_in
from gate.languages.model import MAX_SOURCE_BYTES, Module, Names
from gate.selection.suite import is_test_file
from gate.testdiff.sources import Sources
from gate.vcs.change import Tree, readable


class Subject(NamedTuple):
    """A function, class or method, and its file."""

    path: str
    names: Names

    def __str__(self) -> str:
        return f"{self.path}::{'.'.join(self.names)}"


class Subjects:
    """Answers which edited code a test calls, and whether any other test does."""

    def __init__(self, sources: Sources) -> None:
        self._sources, self._change = sources, sources.change
        self._code = [path for path in self._change.paths if path in self._change.base.files and _is_code(path)]
        self._module, self._words, self._is_tested = cache(_module), cache(_words), cache(self._is_named_by_a_test)
        self._callers = cache(self._find_callers)

    def edited(self, path: str, test: Body) -> Iterator[Subject]:
        """The definitions that a test calls, which the change edits and keeps."""
        base, merged = self._change.base, self._change.merged
        called = sorted(_called(test))
        for code in self._code:
            known = self._words(base, code) if language_of(code) is language_of(path) else set()
            if known.isdisjoint(called):
                continue
            old, new = self._module(base, code), self._module(merged, code)
            if not (old and new):
                continue
            classes = sorted(word for word in known & self._words(base, path) if word[0].isupper())
            for name in filter(known.__contains__, called):
                for names in ((name,), *((owner, name) for owner in classes)):
                    if old.reach(names, new) and new.reach(names, old) and new.change_since(old, ".".join(names)):
                        yield Subject(code, names)

    def left_untested(self, path: str, test: Body) -> Subject | None:
        """Edited code that only this deleted test tested.

        None if the change also takes away something that the test uses, such as an option: that may be its feature.
        """
        used = _called(test) | set(re.findall(r"""([^\W\d]\w*)[=:"']""", test.text))
        if test.idle or not used.isdisjoint(self._dropped):
            return None
        for subject in self.edited(path, test):
            name = subject.names[-1]
            if not self._is_tested(name) and not any(map(self._is_tested, self._callers(name))):
                return subject
        return None

    @cached_property
    def _dropped(self) -> set[str]:
        """The words that the change takes out of some file of code altogether, and the functions that it does."""
        base, merged = self._change.base, self._change.merged
        readers = (self._words, _functions)
        return {word for path in self._code for read in readers for word in read(base, path) - read(merged, path)}

    def _is_named_by_a_test(self, name: str) -> bool:
        """Whether a test or a helper has the name after the change. An import that is left behind does not count."""
        suite = self._sources.merged
        for path in self._sources.mentioning(name, suite.may_hold_tests):
            bodies = suite.bodies(path)
            if not bodies.exact or any(name in (*each.words, *_called(each)) for each in bodies.tests.values()):
                return True
            # The helpers of a changed file may have served only the deleted test.
            has_helpers = is_test_file(path) and path not in self._change.paths
            if has_helpers and any(each.names and name in each.words for each in bodies.others()):
                return True
        return False

    def _find_callers(self, name: str) -> set[str]:
        """The definitions that use a name, through which another test may reach it."""
        tree = self._change.merged
        return {
            word
            for path in self._sources.mentioning(name, _is_code)
            if (module := self._module(tree, path))
            for word in self._words(tree, path)
            if module.reach((word,), module) and name in module.inputs((word,)).words
        }


def _is_code(path: str) -> bool:
    return language_of(path) is not None and not is_test_file(path)


def _called(test: Body) -> set[str]:
    """The names that a test calls, itself or through the helpers of its file."""
    texts = (test.text, *(text for _, text in test.checks.calls), *(check.text for check in test.checks.live))
    return set(re.findall(r"(\w+)\(", " ".join(texts))) - set(test.names)


def _words(tree: Tree, path: str) -> set[str]:
    return set(words_in(readable(tree, path, MAX_SOURCE_BYTES).decode(errors="replace")))


def _functions(tree: Tree, path: str) -> set[str]:
    """The names of a file's own functions. One may go while its word stays, as the name of a method."""
    text = readable(tree, path, MAX_SOURCE_BYTES).decode(errors="replace")
    return set(re.findall(r"(?m)^(?:\w+ )*(?:def|fn|func?|function) (\w+)", text))


def _module(tree: Tree, path: str) -> Module | None:
    """None for a file that is missing, too large or does not parse."""
    language, content = language_of(path), readable(tree, path, MAX_SOURCE_BYTES)
    with reading(path):
        module = language.parser.module(path, content) if language and content else None
    return None if module is None or module.unparsed else module

"""The marks that a change adds to tests."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from gate.languages.catalog import PYTHON
from gate.languages.marks import Machine, holds_on
from gate.languages.model import Declared, Mark
from gate.selection.suite import Suite
from gate.testdiff.sources import Sources
from gate.testid import TestId
from gate.vcs.tree import Tree, readable

_STRENGTH = {"sometimes": 0, "retry": 1, "always": 2}


class Marking(NamedTuple):
    """A mark that is new on one test, or on one of its parameters."""

    path: str
    declared: Declared
    mark: Mark
    new_test: bool
    replaces: bool = False
    """It takes the place of a mark with another condition. Reading cannot tell which holds more often."""

    @property
    def function(self) -> str:
        return str(TestId(self.path, self.declared.names))

    @property
    def test(self) -> str:
        param = self.mark.param
        return self.function + (f"[{param}]" if param is not None and not param.startswith("<") else "")


def new_marks(sources: Sources) -> Iterator[Marking]:
    """For each test and parameter, the gravest of its new marks."""
    paths = [path for path in sources.test_files if path in sources.change.head.files]
    sources.change.head.prefetch(paths)
    for path in paths:
        marked = [test for test in sources.merged.markable(path) if test.marks]
        landed = {test.names: test for test in sources.target.markable(path)} if marked else {}
        for test in marked:
            origin = sources.tracker.origin(path, test)
            earlier = [origin[1]] if origin else []
            earlier += [landed[test.names]] if test.names in landed else []
            earlier = earlier or _overridden(sources.base, path, test)
            for marking in _gravest(path, test, earlier):
                mark = marking.mark
                is_in_doubt = not marking.new_test and (marking.replaces or not mark.silences)
                if is_in_doubt and _stops_running(sources.machines, earlier, test, mark.param):
                    mark = mark._replace(silences=True, text=f"{mark.text}, with which it runs nowhere in CI,")
                    yield Marking(path, test, mark, new_test=False)
                else:
                    yield marking


def _stops_running(machines: list[Machine], earlier: list[Declared], test: Declared, param: str | None) -> bool:
    """Whether a test's conditions now hold on each of CI's machines, and on one of them did not."""
    now = {mark.when for mark in test.marks if mark.effect != "retry" and mark.param in (None, param)}
    before = {mark.when for was in earlier for mark in was.marks_of(param) if mark.effect != "retry"}

    def ran(machine: Machine) -> bool:
        # A condition that cannot be read, and is gone, may be the new one in other words.
        return all(holds_on(when, machine) in (False, None if when in now else False) for when in before)

    return all(any(holds_on(when, each) for when in now) for each in machines) and any(map(ran, machines))


def _gravest(path: str, test: Declared, earlier: list[Declared]) -> list[Marking]:
    """The new marks to report on one test. `earlier` has the test as it was, and is empty if the test is new."""
    gravest: dict[str | None, Marking] = {}
    known = {mark.key for was in earlier for mark in was.marks}
    fresh = [mark for mark in test.marks if mark.key not in known]
    for mark in sorted(fresh, key=lambda mark: (not mark.silences, mark.param is not None, mark.effect == "retry")):
        new_test = not earlier or _is_new_param(mark, test, earlier[0])
        # A new test may have any mark that does not say that it is flaky.
        reported = mark.flaky if new_test else not any(_had(was, test, mark) for was in earlier)
        if reported:
            gravest.setdefault(mark.param, Marking(path, test, mark, new_test))
    if earlier and not gravest:
        for mark in test.silencing_marks:
            if mark.effect == "sometimes" and not any(_same_condition(was, mark) for was in earlier):
                return [Marking(path, test, mark, new_test=False, replaces=True)]
    whole = gravest.get(None)
    return [whole] if whole and whole.mark.silences else list(gravest.values())


def _same_condition(was: Declared, mark: Mark) -> bool:
    """Whether the test was already skipped under this condition, or always. Marks on a parameter are let be."""
    same = (old.effect == "always" or (old.param is None and old.when == mark.when) for old in was.marks)
    return mark.param is not None or any(same)


def _overridden(base: Suite, path: str, test: Declared) -> list[Declared]:
    """The inherited test that a new method stands for, if it only overrides it so as to put a mark on it."""
    if not PYTHON.owns(path) or len(test.names) < 2:
        return []
    was = base.locate(str(TestId(path, test.names)))
    if was.presence == "unsure" and was.line and (not test.tokens() or {"super", test.names[-1]} <= set(test.tokens())):
        return [Declared(test.names, was.line, was.marks)]
    return []


def _is_new_param(mark: Mark, test: Declared, was: Declared) -> bool:
    """A row that is added already marked silences nothing, unless it takes the place of one that ran."""
    return (
        mark.param is not None
        and mark.param not in was.params
        and bool(was.params)
        and set(was.params) <= set(test.params)
    )


def _had(was: Declared, test: Declared, mark: Mark) -> bool:
    """Whether the test had a mark that took away as much as this new mark."""
    kept = {each.key for each in test.marks}
    for old in was.marks:
        relabelled = mark.param is not None and mark.param not in was.params and old.param not in test.params
        if old.silences and (old.param in (None, mark.param) or relabelled):
            # A partial mark excuses one that takes its place, but not a second one beside it.
            replaced = old.key not in kept and _STRENGTH[old.effect] >= _STRENGTH[mark.effect]
            if old.effect == "always" or replaced:
                return True
    return False


def only_marks_changed(sources: Sources, path: str) -> bool:
    """Whether a file is as it was, but for the marks on its tests."""

    def unmarked(tree: Tree, suite: Suite) -> list[bytes]:
        marked = {mark.line for test in suite.tests(path) for mark in test.marks}
        lines = enumerate(readable(tree, path).splitlines(), 1)
        return [line for number, line in lines if number not in marked and line not in (b"", b"import pytest")]

    has_marks = any(test.marks for test in sources.merged.tests(path))
    return has_marks and unmarked(sources.change.base, sources.base) == unmarked(sources.change.head, sources.merged)

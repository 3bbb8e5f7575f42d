"""The rule `unlisted-freeze`: a new mark on a test, such as a skip, takes an entry or an exemption."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from gate.findings import Finding, Severity
from gate.languages.catalog import PYTHON
from gate.languages.marks import Machine, holds_on
from gate.languages.model import Declared, Mark
from gate.ledger.model import Listing, Record, folder_of, relative_id
from gate.rules.remedies import take_loan
from gate.rules.rule import RuleContext, rule
from gate.selection.settings import grouped
from gate.selection.suite import Suite
from gate.testdiff.sources import Sources
from gate.testid import TestId, covers, is_pytests, parse_id
from gate.vcs.change import Change, readable

_STRENGTH = {"sometimes": 0, "retry": 1, "always": 2}
_PYTHON_MARK = rb"(?m)^[^#\n]*?(?:[.@](?:skip|xfail|flaky|skipTest|expectedFailure)|\bSkipTest)\b"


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
        return self.function if param is None or param.startswith("<") else f"{self.function}[{param}]"


def _new_marks(sources: Sources) -> Iterator[Marking]:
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
                    marking = Marking(path, test, mark, new_test=False)
                yield marking


def _stops_running(machines: list[Machine], earlier: list[Declared], test: Declared, param: str | None) -> bool:
    """Whether a test's conditions now hold on each of CI's machines, and on one of them did not."""
    now = {mark.when for mark in test.marks if mark.effect != "retry" and mark.param in (None, param)}
    before = {mark.when for was in earlier for mark in was.marks_of(param) if mark.effect != "retry"}

    def ran(machine: Machine) -> bool:
        # A condition that cannot be read, and is gone, may be the new one in other words.
        held = {when: holds_on(when, machine) for when in before}
        return all(holds is False or (holds is None and when in now) for when, holds in held.items())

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
    keeps_its_rows = bool(was.params) and set(was.params) <= set(test.params)
    return keeps_its_rows and mark.param is not None and mark.param not in was.params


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


@rule(
    "unlisted-freeze",
    "error",
    when="The change puts a mark on an existing test that has no entry or exemption. A mark is a skip, an expected"
    " failure or a retry in the source.",
    why="A bare mark is a quarantine with no end, no substitute and no guards.",
    remedy="If the test is flaky, run `gate add TEST`. If the skip is deliberate, add an `[[exempt]]` with the reason.",
)
def unlisted_freeze(context: RuleContext) -> Iterator[Finding]:
    markings = list(_new_marks(context.sources))
    yield from _unparsed(context)
    if not markings:
        return
    by_key = grouped((key, record) for record in context.ledger.records for key in _keys(context, record))
    listed = Listing(context.ledger.records)
    switched_off = Listing(each for each in context.ledger.records if not each.keeps_running)
    for marking in markings:
        ledger = context.ledger_above(marking.path)
        if not ledger or switched_off.covering(marking.test):
            continue
        keys = (marking.function, marking.path, marking.declared.names[-1])
        records = [each for key in keys for each in by_key.get(key, ()) if _stands_for(context, each, marking)]
        if not records and not listed.covering(marking.test):
            yield _unlisted(marking, ledger)
        elif marking.mark.silences and marking.mark.effect != "retry" and all(each.keeps_running for each in records):
            yield replace(
                _unlisted(marking, ledger),
                message=f'{marking.mark.text} silences {marking.test}, whose entry has `action = "keep"`',
                help="such an entry covers only a retry mark; remove this mark, and to mute the test remove `action`",
            )


def _unparsed(context: RuleContext) -> Iterator[Finding]:
    """A warning, as the file may be a broken sample or use newer syntax. An error if it seems to gain a mark."""
    for path in context.sources.test_files:
        ledger = context.ledger_above(path)
        if ledger and (line := context.sources.merged.unparsed(path)):
            message = f"{path} does not parse at line {line}, so the gate may have missed a mark in it"
            remedy = "correct the syntax; if it is valid, check by eye that this change switches no test off"
            found = Finding(unlisted_freeze.id, "warning", None, path, line, message, remedy, ledger)
            if PYTHON.owns(path) and _seems_to_gain_a_mark(context.change, path):
                message = f"{path} seems to gain a mark, and does not parse at line {line}, so the gate cannot judge it"
                remedy = "if it is valid, run the gate on a Python that is no older than the project's"
                found = replace(found, severity="error", message=message, help=f"correct the syntax; {remedy}")
            yield found


def _seems_to_gain_a_mark(change: Change, path: str) -> bool:
    if path not in change.base.files:
        return False
    old, new = (len(re.findall(_PYTHON_MARK, readable(tree, path))) for tree in (change.base, change.head))
    return new > old


def _keys(context: RuleContext, record: Record) -> set[str]:
    """What a record is filed under, so that each mark is tried against few: its tests, or else its names or file."""
    found = context.sources.after(record.test, record.folder)
    if found.tests:
        return {str(TestId(found.path or "", test.names)) for test in found.tests}
    return set(parse_id(record.test).names) if is_pytests(record.test) else {found.path or ""}


def _stands_for(context: RuleContext, record: Record, marking: Marking) -> bool:
    """Whether a record means the marked test under another id, as `shop.TaxTest::rounds` means a method in a file."""
    path, names, _ = parse_id(record.test)
    declared = marking.declared.names
    found = context.sources.after(record.test, record.folder)
    if not is_pytests(record.test):
        # Where the id leads to the file but to no test in it, the file has to do.
        tests = [test.names for test in found.tests]
        return found.path == marking.path and (not tests or declared in tests)
    if path != marking.path and names[-1:] != declared[-1:]:
        return False
    if covers(marking.function, record.test):  # A parameter whose id cannot be told.
        return marking.mark.param is not None and marking.mark in found.marks
    if found.tests:  # A name that a decorator generates, such as `test_sum_0` from `test_sum`.
        return path == marking.path and marking.declared in found.tests
    return found.presence == "unsure" and names[-1:] == declared[-1:] and len(declared) > 1  # An inherited test.


def _unlisted(marking: Marking, ledger: str) -> Finding:
    mark, test = marking.mark, relative_id(marking.test, folder_of(ledger))
    kept = ", which keeps the retry mark" if mark.effect == "retry" else ""
    remedy = f"take the mark off and fix what fails; {take_loan(marking.test)}{kept}"
    if marking.new_test:
        message = f"the new test {test} is born flaky ({mark.text})"
    elif marking.replaces:
        message = f"{test} is now marked under another condition ({mark.text}), with no entry or exemption"
    elif mark.silences:
        message = f"{mark.text} silences {test}, which has no entry or exemption"
    else:
        message = f"{mark.text} now skips {test} under some conditions"
    level: Severity = "error" if mark.silences and not (marking.new_test or marking.replaces) else "warning"
    exempt = "" if mark.flaky else f"if the skip is deliberate, add an [[exempt]] with a reason to {ledger}"
    found = Finding(unlisted_freeze.id, level, test, marking.path, mark.line, message, remedy, ledger)
    return found.or_a_person_may(exempt)

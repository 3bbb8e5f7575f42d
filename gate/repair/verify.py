"""Shows by experiment that a patch is a fix, or refuses it."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache, cached_property

from gate.errors import GateError, Refusal
from gate.evidence.observation import Tally
from gate.judge import findings_of
from gate.lab.budget import OutOfTime
from gate.lab.causes import LOAD, TIMING, cause_named
from gate.lab.session import Session
from gate.lab.substitutes.coverage import definitions_in
from gate.lab.substitutes.mutation import Checked, Fates, where_it_passes
from gate.lab.trial import Trial, with_own_file
from gate.lab.workspace.pool import Edits
from gate.languages.checks import Body
from gate.languages.mutants import Mutant, mutants_of
from gate.ledger.model import NAME, Ledger, utc_today
from gate.ledger.revisions import LedgerReader, MergedLedger, Sides
from gate.loans.observing import session_for
from gate.loans.release import Trials
from gate.loans.research import Research
from gate.loans.study import Study
from gate.rules.rule import RuleContext
from gate.testid import TestId, covers, function_of, overlaps, parse_id
from gate.text import count, some
from gate.vcs.change import Change

_SECOND_LOOKS = 3
_LOOPS_UNTIL = re.compile(r"\b(?:while|break)\b")
_LITERAL = re.compile(r"""'[^']*'|"[^"]*"|\b(?:\d[\w.]*|[Tt]rue|[Ff]alse|None|null|nil)\b""")
_TRICKS = {
    "asks whether a test is running, or which": (
        r"PYTEST_(?:CURRENT_TEST|VERSION)|JEST_WORKER_ID|env\.VITEST\w*|NODE_TEST_CONTEXT|testing\.Testing\(\)"
        r"""|["'](?:_?pytest|unittest|gate)[\w.]*["'] (?:not )?in sys\.modules"""
        r"|\b_getframe\(|inspect\.(?:stack|currentframe)\(|traceback\.\w+_stack\(|runtime\.Callers?\("
    ),
    "decides how tests are run, or in what order": (
        r"pytest_(?:collection_modifyitems|pyfunc_call|runtestloop|runtest_(?:protocol|call|makereport))\b"
        r"|mark\.(?:order|run|first|last|dependency|forked|xdist_group)\b|sortTestMethodsUsing|session\.items\b"
    ),
    "replaces the code of a function": r"\.__code__ *=[^=]",
}
"""Code that can make a test pass with its flake still there, in ways that no run of the test would show."""


class Verifier:
    """Compares patched copies with `before`, a session without the patch in which the entry's cause failed the test."""

    def __init__(self, before: Session, study: Study) -> None:
        self._before, self._entry = before, study.entry
        self._study = study.with_terms(guards=())  # All that the test executes is mutated.
        self._of = cache(self._verifier_of)  # So that another test's mutants serve for every patch.

    def verify(self, change: Change, edits: Edits) -> tuple[list[str], Sequence[str]]:
        """What was observed, and warnings. Raises Refusal if the patch is no fix. The cheapest checks come first."""
        edited = self._edited_by(change)
        _require_unrigged(change, self._entry.test)
        passed, checked = self._passed, self._checked  # An error in these is no fault of the patch.
        others = [self._of(test) for test in edited if any(covers(test, each) for each in passed)]
        patched = self._study._replace(edits=edits)
        trials = Trials(patched._replace(settings=patched.settings._replace(patience=math.inf)))
        try:
            release = trials.run()
            with session_for(patched) as after:
                said = [release.summary, self._others_pass(after, passed), self._still_catches(after, checked)]
                for other in others:  # A culprit also stops polluting if it stops testing.
                    catches = other._still_catches(after, other._checked)
                    said.append(f"The patch edits {other._entry.spelled}. {catches}")
        except OutOfTime:
            raise
        except GateError as error:
            raise Refusal(str(error), error.help) from None
        return [*said, "The gate's rules find no test weakened, skipped, removed or retried."], release.warnings

    def _verifier_of(self, test: str) -> Verifier:
        return Verifier(self._before, self._study._replace(entry=self._study.ledger.entry_or_blank(test)))

    def _edited_by(self, change: Change) -> list[str]:
        """The other tests that the patch edits. Raises Refusal if the rules have any finding.

        They are given an empty ledger, so that no entry, exemption or setting excuses anything.
        """
        empty = {NAME: Ledger(NAME)}
        ledger = MergedLedger(Sides(empty, empty, empty, {}))
        context = RuleContext(change, ledger, utc_today(), LedgerReader().is_ledger, {})
        if findings := findings_of(context):
            raise Refusal("\n".join(f"{each.path}: {each.message} [{each.rule}]" for each in findings))
        # The rules let a check go if a new call may have taken it over, and most fixes add a call.
        for move in context.sources.tracker.moves:
            test, old = str(TestId(move.old.path, move.old.body.names)), move.old.body
            new = (move.new or move.old).body
            if len(new.checks.live) < len(old.checks.live):
                raise Refusal(f"{test} has fewer checks than it had")
            may_wait = cause_named(self._entry.attribution) in (TIMING, LOAD)  # There, polling replaces a sleep.
            loops_more = len(_LOOPS_UNTIL.findall(new.text)) > len(_LOOPS_UNTIL.findall(old.text))
            if loops_more and not may_wait and overlaps(test, self._entry.test):
                raise Refusal(f"{test} now loops until it gets what it wants, which is a retry", "remove the cause")
            if not overlaps(test, self._entry.test) and (gone := _values(old) - _values(new)):
                why = f"{test} no longer checks with {some(sorted(gone))}, and is not the flaky test"
                raise Refusal(why, "keep what it checks, or commit that edit apart from the fix")
        return [test for test in context.sources.written() if not overlaps(test, self._entry.test)]

    @cached_property
    def _passed(self) -> set[str]:
        return {test for test, why in self._suite(self._before.renewed()).items() if not why}

    def _suite(self, session: Session) -> dict[str, str]:
        """Runs the tests in scope, in their own order. For each, why it did not pass, or "" if it did."""
        session.settings.progress("the other tests", 0, None)
        scope = with_own_file(self._study.scope, self._entry.test)
        left, outcomes = session.collection(scope).tests or (self._entry.test,), dict[str, str]()
        while left:  # A test that hangs or crashes ends its trial.
            for run in session.run(Trial(left, scope, conditions=session.usual)).runs:
                outcomes[run.test] = "" if run.outcome == "passed" else f"{run.outcome}: {run.message}"
            rest = tuple(test for test in left if test not in outcomes)
            left = rest if rest != left else ()
        return outcomes

    def _others_pass(self, after: Session, passed: set[str]) -> str:
        """Another test may be flaky too. It is excused if it also fails without the patch, or never again with it."""
        now = self._suite(after)
        lost, again = _lost(passed, now), set[str]()
        for _ in range(_SECOND_LOOKS):
            lost -= _lost(passed, self._suite(self._before.renewed())) if lost else set()
            again |= _lost(passed, self._suite(after)) if lost - again else set()
        if broken := sorted(lost & again):
            raise Refusal(f"{some(broken)} passed without the patch, and not with it\n{now.get(broken[0], 'not run')}")
        return f"The tests in scope that passed still pass: {len(passed):,} of them."

    @cached_property
    def _research(self) -> Research:
        return Research(self._before.renewed(), self._study)

    @cached_property
    def code(self) -> Mapping[str, list[str]]:
        """The definitions that the test executes, by file."""
        can_trace = self._before.runner.can.trace
        return definitions_in(self._before, self._research.own.lines) if can_trace else {}

    @cached_property
    def _checked(self) -> Checked:
        if not self.code:
            return Checked(obstacle="the gate saw it execute none of the project's code")
        self._research.session = self._before.renewed()
        self._research.propose_guards(everything=True)
        return self._research.checked

    def _still_catches(self, after: Session, checked: Checked) -> str:
        """Raises Refusal unless the patched test passes on the true code, and fails on each mutant that it caught."""
        if not checked.mutants or not (passing := self._research.passing):
            return f"No mutants were compared, since {checked.obstacle or 'it caught none before'}."
        after, fates, compared = after.renewed(), Fates(), 0
        if not (now := where_it_passes(after, [passing.trial], Tally())):
            raise Refusal(f"{self._entry.spelled} passed apart from the suite without the patch, and does not with it")

        def fails_on(twin: Mutant) -> bool:
            repeats = max(passing.repeats, now.repeats)
            return all(fates.of(after, passing.trial, twin, 1) != "survived" for _ in range(repeats))

        for done, mutant in enumerate(checked.mutants):
            after.settings.progress("mutants", done, len(checked.mutants))
            twins = _twins(mutant, after.source(mutant.path))
            compared += bool(twins)
            if twins and not any(map(fails_on, twins)):
                bug = "\n".join(mutant.diff)
                place = f"{mutant.path}:{mutant.line}"
                raise Refusal(f"{self._entry.spelled} no longer catches this bug at {place}\n{bug}")
        said = f"It still catches the {count(compared, 'mutant')} that it caught"
        if compared == len(checked.mutants):
            return f"{said}."
        research = Research(after, self._study)
        research.propose_guards(everything=True)
        rewritten = {each.path for each in checked.mutants if not _twins(each, after.source(each.path))}
        if rewritten.isdisjoint(each.path for each in research.checked.mutants):
            where = some(sorted(rewritten))
            raise Refusal(f"{self._entry.spelled} caught bugs in {where}, and catches none in the patched code")
        return f"{said} in lines that stay, and catches others in the patched code."


def _require_unrigged(change: Change, test: str) -> None:
    """Raises Refusal if a file has more of any of `_TRICKS` than it had."""
    tricks = dict(_TRICKS)
    if names := parse_id(test).names:
        quoted = rf"""["'](?:[^"'\s]*::)?{re.escape(names[-1])}["']"""
        tricks["singles out the test"] = rf"(?:[=!]=|[wW]ith\(|includes\() *{quoted}|{quoted} *(?:[=!]=|(?:not )?in\b)"
    for path in change.paths:
        old, new = ((tree.read(path) or b"").decode(errors="replace") for tree in (change.base, change.head))
        for what, pattern in tricks.items():
            if len(found := re.findall(pattern, new)) > len(re.findall(pattern, old)):
                raise Refusal(f"{path}: the patch adds `{found[-1].strip()}`, which {what}", "remove the cause instead")


def _values(test: Body) -> set[str]:
    """The literals in its checks. Paths are left out, since a fix may well move a file."""
    return {value for check in test.checks.live for value in _LITERAL.findall(check.text) if "/" not in value}


def _lost(passed: set[str], now: Mapping[str, str]) -> set[str]:
    """An id may be new in each process, so one that is gone counts only if its function passes less often."""
    fewer = Counter(map(function_of, passed)) - Counter(function_of(test) for test, why in now.items() if not why)
    return {test for test in passed if now.get(test, fewer[function_of(test)])}


def _twins(mutant: Mutant, patched: bytes) -> list[Mutant]:
    """The same bug in the patched file, where its line may have moved. There is none if that line was rewritten."""
    if patched == mutant.original:
        return [mutant]
    every = mutants_of(mutant.path, patched, ["*"], range(1, patched.count(b"\n") + 2))
    same = [each for each in every if each.kind == mutant.kind and each.diff == mutant.diff]
    return [each for each in same if each.definition == mutant.definition] or same

"""Takes a loan: the cause, the guards, the proof, and then the entry."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from gate.errors import GateError, Refusal
from gate.findings import Finding
from gate.judge import findings_of
from gate.lab.causes import BROKEN
from gate.lab.diagnose.record import read_record
from gate.lab.runners.runner import UnknownTest
from gate.lab.session import Session
from gate.lab.substitutes.coverage import Shared
from gate.lab.substitutes.prove import NothingToProve, Proof
from gate.lab.substitutes.ranking import Ranking
from gate.languages.model import Mark
from gate.ledger.disk import gate_command
from gate.ledger.editing import Edit, add_entry, edited, require_writable, save
from gate.ledger.model import UNPROVEN, Entry, Ledger, applies_on, relative_id
from gate.ledger.reading import read_ledger
from gate.ledger.revisions import LedgerReader, MergedLedger, Sides
from gate.loans.diagnoses import Answer, Inquiry
from gate.loans.research import Price, Research, headline, parse_guards, price_of, proof_table, why_unprovable
from gate.loans.study import OpenLedger, Study
from gate.rules.rule import RuleContext
from gate.testid import covers, is_pytests
from gate.text import sentence
from gate.vcs.change import WORKTREE, Range, read_change


class Request(NamedTuple):
    """The options of `gate add`, as typed. A step is left out where its answer is given."""

    obligation: str | None
    substitute: Sequence[str]
    days: int | None
    attribution: str | None
    guard: Sequence[str]
    whole_files: bool
    everything: bool
    no_prove: bool
    owner: str | None
    issue: str | None
    note: str | None
    action: str | None
    platform: tuple[str, ...]
    runs: int
    record: Path | None


@dataclass
class Loan:
    """The fields of the new entry, and what was found on the way to them."""

    fields: dict[str, Any]
    diagnosis: Answer | None = None
    price: Price | None = None
    proof: Proof | None = None
    shared: Sequence[Shared] = ()
    chosen: bool = False
    """Whether the gate picked the substitute."""
    notes: list[str] = field(default_factory=list)
    diff: Sequence[str] = ()


class NoSubstitute(Refusal):
    """No existing test can be proven. `loan` is as far as it got, and `ranking` says what a new test must catch."""

    def __init__(self, cause: str, remedy: str, loan: Loan, ranking: Ranking) -> None:
        super().__init__(cause, remedy)
        self.loan, self.ranking = loan, ranking


_FOR_THE_CAUSE = 0.4
"""The share of the time that the user is prepared to wait."""
_PROOFS = 3
_ONLY_ELSEWHERE = "If it can pass only elsewhere, give --attribution, --guard, --substitute and --no-prove."

# Shown the candidates, if any could be ranked, and why the last answer was refused, the user names the substitute.
Choose = Callable[[Ranking | None, str | None], str]


def take_loan(
    ledger: OpenLedger, test: str, request: Request, choose: Choose | None = None, unfit: Mapping[str, str] = {}
) -> Loan:
    """Writes an entry. With no substitute and nobody to `choose` one, it takes the best that it can prove.

    `unfit` has the tests that it must not take, each with a sentence that says why.
    """
    support = ledger.support_for(test)
    if support.obstacle and not (request.attribution and request.guard):
        cause = f"the gate cannot run {test}: {support.obstacle}"
        raise GateError(cause, f"{support.obstacle.help}, or give --attribution and --guard")
    if support.untraced and not request.guard:
        raise GateError(f"the gate cannot propose guards for {test}: {support.untraced}", "give --guard")
    if not ledger.dry_run:
        require_writable(ledger.file)
    with _Draft(ledger, test, request) as draft:
        draft.vet()  # What the rules would refuse is refused now, not after minutes of trials.
        draft.check_coverage()
        draft.check_names()
        draft.find_cause()
        draft.find_guards()
        if request.substitute:
            draft.prove()
        elif choose:
            draft.ask(choose)
        else:
            draft.pick(unfit)
    return draft.save()


class _Draft(ExitStack):
    """An entry that each step fills in further. A field that is None is still to come."""

    def __init__(self, ledger: OpenLedger, test: str, request: Request) -> None:
        super().__init__()
        self._ledger, self._test, self._request, self._support = ledger, test, request, ledger.support_for(test)
        action = request.action or action_for(ledger.suite.locate(test).marks)
        entry = replace(ledger.entry_or_blank(test), action=action or "mute", platforms=request.platform)
        self._study = Study(ledger, entry, ledger.scope, ledger.settings)
        self._recorded = read_record(request.record, test, self._study.project) if request.record else None
        # With the cause and the guards given, the entry is written even where its runner does not work.
        self._is_by_hand = bool(request.attribution and request.guard) and not is_pytests(test)
        self._fields: dict[str, Any] = {
            "test": entry.spelled,
            "obligation": request.obligation,
            "attribution": request.attribution or None,
            "substitute": None,
            "guards": list(request.guard) or None,
            "expires": ledger.expiry_after(request.days),
            "opened": ledger.today,
            "owner": request.owner,
            "issue": request.issue,
            "note": request.note,
            "action": action,
            "platforms": request.platform or None,
            "matrix": _unproven("the cause was given, not found") if request.attribution else None,
            "proof": _unproven("--no-prove was given") if request.no_prove else None,
        }
        self._loan = Loan(self._fields)
        self._name_substitute([ledger.id_of(each) for each in request.substitute])

    @property
    def _entry(self) -> Entry:
        return self._study.entry

    @cached_property
    def _session(self) -> Session:
        """The lab session. The first step that runs a test opens it, and there may be none."""
        return self.enter_context(self._study.session())

    @cached_property
    def _research(self) -> Research:
        """What the test executes and catches. This begins with runs of it, and refuses a test that fails them all."""
        research = Research(self._session.renewed(), self._study)
        always_fails = self._request.attribution and not research.obstacle and not research.passing
        if always_fails and applies_on(self._entry, sys.platform):
            # It is broken, unless it needs another test to run first, or another clock. The matrix tells which.
            found = self._diagnose()
            self._loan.notes.append(f"{found.summary} Leave out --attribution to record that.")
            return Research(self._session.renewed(), self._study)
        return research

    def _name_substitute(self, tests: Sequence[str]) -> None:
        self._study = self._study.with_terms(substitute=tuple(tests))
        spelled = [relative_id(each, self._entry.folder) for each in tests]
        self._fields["substitute"] = spelled[0] if len(spelled) == 1 else spelled or None

    def _edit(self, text: str, ledger: Ledger) -> str:
        for listed in ledger.entries:
            if listed.test and covers(listed.test, self._test):
                remedy = f"to give it longer, run {gate_command('replay', listed.test)} and then `gate extend`"
                raise Refusal(f"{listed.spelled} is already in {ledger.path}, on line {listed.line}", remedy)
        return add_entry(text or "version = 1\n", self._fields)

    def vet(self) -> None:
        steps = ("attribution", "substitute", "guards", "matrix", "proof")
        _vet(self._ledger, self._edit, pending=[key for key in steps if self._fields[key] is None])

    def check_coverage(self) -> None:
        """Raises GateError now if a later step needs coverage, and the runner cannot give it."""
        will_prove = not (self._request.no_prove or self._is_by_hand or why_unprovable(self._ledger, self._entry))
        if will_prove or not self._request.guard:
            self._study.require_coverage()

    def check_names(self) -> None:
        """Refuses a misspelt id. Only for pytest does the source show every test, so other runners are asked."""
        if self._support.obstacle or is_pytests(self._test):
            return
        for test in (self._test, *self._entry.substitute):
            try:
                if self._ledger.support_for(test).runner == self._support.runner:
                    self._session.require(test)
            except GateError as error:
                if isinstance(error, UnknownTest) or not self._is_by_hand:
                    raise

    def find_cause(self) -> None:
        if self._request.attribution:
            return
        found = self._loan.diagnosis = self._diagnose()
        self._fields |= {"attribution": found.attribution, "matrix": self._entry.matrix}
        if not (found.is_explained or found.note) and self._study.settings.patience < self._study.settings.budget:
            matrix = gate_command("matrix", self._test)
            self._loan.notes.append(f"The search for a cause was brief. {matrix} looks for longer.")

    def _diagnose(self) -> Answer:
        """Finds the cause, so that later steps keep clear of it. Refuses a test that passed in no run."""
        session, settings = self._session.renewed(), self._study.settings
        seconds = settings.patience * _FOR_THE_CAUSE if settings.patience < settings.budget else math.inf
        found = Inquiry(session, self._test, self._study.scope, self._request.runs, self._recorded, seconds).answer()
        if found.never_passed:
            verdict = "is broken" if found.attribution == BROKEN.name else "never passed"
            cause = f"{self._entry.spelled} {verdict}. {found.summary}\n{found.message}"
            raise Refusal(cause, f"{found.first_move} {_ONLY_ELSEWHERE}")
        if found.note:
            self._loan.notes.append(found.note)
        self._study = found.given_to(self._study)
        return found

    def find_guards(self) -> None:
        request, texts = self._request, list(self._request.guard)
        if not texts:
            texts, self._loan.shared = self._research.propose_guards(
                whole_files=request.whole_files, everything=request.everything
            )
            if failure := self._research.own.failure:
                self._loan.notes.append(f"The test failed, so its guards may be too few: {failure.message}")
        self._fields["guards"] = texts
        self._study = self._study.with_terms(guards=parse_guards(self._ledger, texts))
        self._loan.price = price_of(self._ledger, self._entry.guards)

    def ask(self, choose: Choose) -> None:
        """Has the user name the substitute. After a refusal it asks again, so that the work so far is not lost."""
        ranking, refusal = None, None
        if not self._support.untraced and not self._research.obstacle:
            ranking = self._research.ranking()
        while True:
            self._name_substitute([choose(ranking, refusal)])
            try:
                self.vet()
                return self.prove()
            except GateError as error:
                refusal = str(error)

    def pick(self, unfit: Mapping[str, str]) -> None:
        """Takes the best candidate. The ranking stops at that one, so after a refusal it is made again without it."""
        research, refused = self._research, dict(unfit)
        if research.checked.why_none:
            cause = f"{research.checked.why_none}, so no substitute can be proven"
            suggest = gate_command("suggest", self._test)
            remedy = f"name one with --substitute; {suggest} lists tests of the same code"
            raise NoSubstitute(cause, remedy, self._loan, Ranking([], 0, 0, []))
        for _ in range(_PROOFS):
            ranking = research.ranking(best_only=True, without=refused)
            if not (ranking.candidates and (best := ranking.candidates[0]).caught):
                break
            self._name_substitute([best.test])
            try:
                self.vet()
                self.prove()
            except Refusal as refusal:
                refused[best.test] = f"Not {best.test}: {refusal}"
            else:
                self._loan.chosen = True
                return
        self._name_substitute([])
        self._loan.proof = None
        ranking = ranking._replace(notes=[*ranking.notes, *refused.values()], uncaught=research.checked.mutants)
        cause = f"no existing test can be proven to stand in for {self._entry.spelled}"
        remedy = (
            "write a test whose assertions fail on the planted bugs above (a crash does not count), and run this again;"
            f" {gate_command('suggest', self._test)} lists tests of the same code to start from"
        )
        has_more = len(refused) == _PROOFS
        if how_far := ranking.cut_short or (f"it stopped after {_PROOFS} candidates were refused" if has_more else ""):
            cause = f"the search for a test to stand in for {self._entry.spelled} was cut short: {how_far}"
            suggest = gate_command("suggest", self._test, f"--budget={5 * self._study.settings.patience:.0f}")
            remedy = f"{suggest} looks further; name one of its candidates, or a new test, with --substitute"
        raise NoSubstitute(cause, remedy, self._loan, ranking)

    def prove(self) -> None:
        if self._request.no_prove:
            return
        if why := why_unprovable(self._ledger, self._entry):
            self._leave_unproven(why)
            return
        research = self._research
        research.session = self._session.renewed()
        try:
            proof = self._loan.proof = research.proof(self._entry.substitute)
        except NothingToProve as error:
            self._leave_unproven(str(error))
        except GateError as error:
            if isinstance(error, UnknownTest) or not self._is_by_hand:
                raise
            self._leave_unproven(headline(error), f"; {error.help}")
        else:
            if proof.refusal:
                raise Refusal(proof.refusal, f"{gate_command('suggest', self._test)} lists better candidates")
            self._fields["proof"] = proof_table(proof, self._ledger.today)

    def _leave_unproven(self, why: str, remedy: str = "") -> None:
        self._fields["proof"] = _unproven(why)
        self._loan.notes.append(sentence(f"The substitute is not proven: {why}{remedy}"))

    def save(self) -> Loan:
        def vetted(text: str, ledger: Ledger) -> str:
            self.vet()  # Under the lock, since another command may have used up the budget of entries.
            return self._edit(text, ledger)

        self._loan.diff = save(self._ledger.file, vetted, dry_run=self._ledger.dry_run)
        found = self._ledger.suite.locate(self._test, self._entry.folder)
        if found.marks and is_pytests(self._test) and self._fields["action"] != "keep":
            mark = found.marks[0]
            self._loan.notes.append(f"Remove {mark.text} ({found.path}:{mark.line}): the ledger mutes the test now.")
        return self._loan


def _unproven(reason: str) -> dict[str, object]:
    return {"status": UNPROVEN, "reason": reason}


def action_for(marks: Iterable[Mark]) -> str | None:
    """`keep` if the test's only marks are retries, which still fail on a real break. Otherwise None, the default."""
    return "keep" if {mark.effect for mark in marks if mark.silences} == {"retry"} else None


def _vet(ledger: OpenLedger, edit: Edit, pending: Collection[str]) -> None:
    """Refuses an edit in which `gate check` would find a new error, on any entry. `pending` fields may be missing."""
    if not ledger.repo:
        raise GateError(f"{ledger.root} is not in a git repository, where a ledger is judged", "run `git init` first")
    path, now = ledger.path, read_change(ledger.repo, Range(None, None, WORKTREE, ""))
    old, new = (read_ledger(content, path) for content in edited(ledger.file, edit))
    ledgers = {}
    for other in LedgerReader().among(now.head.files):  # Their rules and entries count too.
        with suppress(GateError):  # One that cannot be read is `gate check`'s to report.
            ledgers[other] = read_ledger((ledger.root / other).read_bytes(), other)
    ledgers[path] = old

    def errors(after: Ledger) -> dict[object, Finding]:
        terms = MergedLedger(Sides(ledgers, ledgers, {**ledgers, path: after}, {}))
        found = findings_of(RuleContext(now, terms, ledger.today, LedgerReader([path]).is_ledger, {}))
        return {(each.rule, each.ledger, each.test, each.message): each for each in found if each.severity == "error"}

    known = errors(old)
    brought = [each for key, each in errors(new).items() if key not in known]
    if added := [each for each in brought if not (each.rule == "invalid-entry" and each.key in pending)]:
        listed = {(path, entry.spelled) for entry in new.entries[len(old.entries) :]}
        lines = [
            f"{each.rule}: {each.message}" + ("" if (each.ledger, each.test) in listed else f" (for {each.test})")
            for each in added
        ]
        raise Refusal("\n".join(lines), added[0].help)

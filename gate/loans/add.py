"""Takes a loan: the cause, the guards, the proof, and then the entry."""

from __future__ import annotations

import datetime
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from gate.errors import GateError, Refusal
from gate.lab.causes.unexplained import Broken
from gate.lab.coverage.lines import Executed, executed_by
from gate.lab.diagnose.diagnosis import Diagnosis
from gate.lab.diagnose.record import Recorded
from gate.lab.diagnose.search import RUNS, diagnose
from gate.lab.session import Session, Settings
from gate.lab.substitutes.prove import Proof
from gate.lab.substitutes.suggest import Ranking, rank, survey
from gate.ledger.disk import LedgerFile
from gate.ledger.editing import add_entry
from gate.ledger.model import UNPROVEN, Ledger
from gate.ledger.saving import save
from gate.ledger.values import relative_id
from gate.loans import guards, prove, recorded
from gate.loans.lookup import entry_or_blank
from gate.loans.validation import Sleepers, vet
from gate.testid import covers, is_pytests
from gate.text import command


@dataclass
class Request:
    """What the user gave. A step is left out where its answer is given."""

    test: str
    obligation: str
    expires: datetime.date
    substitute: Sequence[str] = ()
    attribution: str | None = None
    guards: Sequence[str] = ()
    whole_files: bool = False
    prove: bool = True
    extras: Mapping[str, object] = field(default_factory=dict)
    scope: tuple[str, ...] = ()
    runs: int = RUNS
    recorded: Recorded | None = None


@dataclass
class Loan:
    fields: dict[str, object]
    diagnosis: Diagnosis | None = None
    price: guards.Price | None = None
    proof: Proof | None = None
    notes: list[str] = field(default_factory=list)
    diff: Sequence[str] = ()


# Shown the candidates, if any could be ranked, and why the last answer was refused, the user names the substitute.
Choose = Callable[[Ranking | None, str | None], str]


def take_loan(
    ledger_file: LedgerFile,
    request: Request,
    settings: Settings,
    cwd: Path,
    today: datetime.date,
    choose: Choose,
    *,
    dry_run: bool,
) -> Loan:
    if not is_pytests(request.test) and not (request.attribution and request.guards):
        cause = f"the gate cannot run {request.test}, which is not a pytest test"
        raise GateError(cause, "give --attribution and --guard")
    with ExitStack() as stack:
        draft = _Draft(ledger_file, request, settings, cwd, today, stack)
        draft.vet()  # What the rules would refuse is refused now, not after minutes of trials.
        draft.find_cause()
        draft.find_guards()
        if request.substitute:
            draft.prove()
        else:
            draft.ask(choose)
    return draft.save(dry_run=dry_run)


class _Draft:
    """An entry that each step fills in further. A field that is None is still to come."""

    def __init__(
        self,
        ledger_file: LedgerFile,
        request: Request,
        settings: Settings,
        cwd: Path,
        today: datetime.date,
        stack: ExitStack,
    ) -> None:
        self._ledger_file, self._request, self._settings, self._cwd, self._today = (
            ledger_file,
            request,
            settings,
            cwd,
            today,
        )
        self._stack = stack
        self._entry = entry_or_blank(ledger_file, request.test)
        self._sleepers = Sleepers(ledger_file, guards.files_of(ledger_file))
        self._own: Executed | None = None
        self._fields: dict[str, object] = {
            "test": self._entry.spelled,
            "obligation": request.obligation,
            "attribution": request.attribution or None,
            "substitute": None,
            "guards": list(request.guards) or None,
            "expires": request.expires,
            "opened": today,
            **request.extras,
            "matrix": _unproven("the cause was given, not found") if request.attribution else None,
            "proof": None if request.prove else _unproven("--no-prove was given"),
        }
        self._loan = Loan(self._fields)
        self._name_substitute(request.substitute)

    @cached_property
    def _session(self) -> Session:
        """Opened by the first step that runs a test. An entry for another runner may need none."""
        return self._stack.enter_context(prove.session_for(self._ledger_file, self._entry, self._settings, self._cwd))

    def _name_substitute(self, tests: Sequence[str]) -> None:
        self._entry = replace(self._entry, substitute=tuple(tests))
        spelled = [relative_id(each, self._entry.folder) for each in tests]
        self._fields["substitute"] = spelled[0] if len(spelled) == 1 else spelled or None

    def _edit(self, text: str, ledger: Ledger) -> str:
        for listed in ledger.entries:
            if listed.test and covers(listed.test, self._entry.test):
                remedy = f"to give it longer, run {command('gate', 'replay', listed.test)} and then `gate extend`"
                raise Refusal(f"{listed.spelled} is already in {ledger.path}, on line {listed.line}", remedy)
        return add_entry(text or "version = 1\n", self._fields)

    def vet(self) -> None:
        steps = ("attribution", "substitute", "guards", "matrix", "proof")
        vet(self._ledger_file, self._edit, self._today, pending=[key for key in steps if self._fields[key] is None])

    def find_cause(self) -> None:
        request = self._request
        if request.attribution:
            return
        found = self._loan.diagnosis = diagnose(
            self._session, request.test, scope=request.scope, runs=request.runs, recorded=request.recorded
        )
        if isinstance(found.explanation.cause, Broken):
            raise Refusal(
                f"{self._entry.spelled} is broken. {found.explanation.summary}\n{found.message}", found.first_move
            )
        table = recorded.matrix_table(found, self._entry.folder, self._today)
        self._fields |= {"attribution": found.attribution, "matrix": table}
        self._entry = replace(self._entry, attribution=found.attribution, matrix=table)
        self._session = self._session.renewed()

    def find_guards(self) -> None:
        texts = list(self._request.guards)
        if not texts:
            own = self._own = executed_by(self._session, recorded.reliable(self._session, self._entry))
            texts = guards.proposed(self._session, self._ledger_file, own, whole_files=self._request.whole_files)
            if own.failure:
                self._loan.notes.append(f"The test failed, so its guards may be too few: {own.failure.message}")
        self._fields["guards"] = texts
        self._entry = replace(self._entry, guards=guards.parse_guards(self._ledger_file, texts))
        self._loan.price = guards.price_of(self._ledger_file, self._entry.guards)

    def _traced(self) -> Executed | None:
        self._own = self._own or prove.traced(self._session, self._entry)
        return self._own

    def ask(self, choose: Choose) -> None:
        """A refused answer is asked again, so that the work so far is not lost."""
        ranking, refusal = None, None
        if is_pytests(self._entry.test) and (own := self._traced()):
            reach = survey(self._session, self._entry.test, self._request.scope)
            guarded = guards.guarded_code(self._ledger_file, self._entry.guards)
            ranking = rank(self._session, reach, own.lines, guarded, self._sleepers.is_awake)
        while True:
            self._name_substitute([choose(ranking, refusal)])
            try:
                self.vet()
                return self.prove()
            except GateError as error:
                refusal = str(error)

    def prove(self) -> None:
        if not self._request.prove:
            return
        if why := prove.why_unprovable(self._ledger_file, self._entry):
            self._fields["proof"] = _unproven(why)
            return
        self._session = self._session.renewed()
        proof = self._loan.proof = prove.proof_of(self._session, self._ledger_file, self._entry, self._traced())
        if proof.refusal:
            suggest = f"{command('gate', 'suggest', self._entry.test)} lists better candidates"
            raise Refusal(proof.refusal, suggest if is_pytests(self._entry.test) else "name another substitute")
        self._fields["proof"] = prove.proof_table(proof, self._today)

    def save(self, *, dry_run: bool) -> Loan:
        def vetted(text: str, ledger: Ledger) -> str:
            self.vet()  # Under the lock, since another command may have used up the budget of entries.
            return self._edit(text, ledger)

        self._loan.diff = save(self._ledger_file, vetted, dry_run=dry_run)
        found = self._sleepers.locate(self._entry.test, self._entry.folder)
        if found.freezes and is_pytests(self._entry.test):
            mark = found.freezes[0]
            self._loan.notes.append(f"Remove {mark.text} ({found.path}:{mark.line}): the ledger mutes the test now.")
        return self._loan


def _unproven(reason: str) -> dict[str, object]:
    return {"status": UNPROVEN, "reason": reason}

"""Takes a loan: the cause, the guards, the proof, and then the entry."""

from __future__ import annotations

import datetime
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from gate.errors import GateError, Refusal
from gate.lab.bench import Bench, Settings
from gate.lab.candidates import Ranking, rank, survey
from gate.lab.diagnosis import Diagnosis
from gate.lab.executed import definitions_in, executed_by, nothing_executed
from gate.lab.matrix import RUNS, diagnose
from gate.lab.proof import Proof
from gate.lab.record import Recorded
from gate.ledger.disk import Book
from gate.ledger.editing import add_entry
from gate.ledger.model import UNPROVEN, Ledger, folder_of
from gate.ledger.saving import Edit, save
from gate.ledger.values import relative_id
from gate.loans import conditions, guarding, proving
from gate.loans.finding import entry_or_blank, is_pytests, project_for
from gate.loans.vetting import Sleepers, vet
from gate.source.ids import covers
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
    price: guarding.Price | None = None
    proof: Proof | None = None
    notes: list[str] = field(default_factory=list)
    diff: Sequence[str] = ()


# Shown the candidates, if any could be ranked, the user names the substitute.
Choose = Callable[[Ranking | None], Sequence[str]]


def add(
    book: Book, request: Request, settings: Settings, cwd: Path, today: datetime.date, choose: Choose, *, dry_run: bool
) -> Loan:
    test, folder = request.test, folder_of(book.ledger.path)
    if not is_pytests(test) and not (request.attribution and request.guards):
        raise GateError(f"the gate cannot run {test}, which is not a pytest test", "give --attribution and --guard")
    loan = Loan(
        {
            "test": relative_id(test, folder),
            "obligation": request.obligation,
            "attribution": request.attribution,
            "substitute": _one_or_list([relative_id(each, folder) for each in request.substitute]),
            "guards": list(request.guards) or None,
            "expires": request.expires,
            "opened": today,
            **request.extras,
        }
    )
    # What the rules would refuse is refused now, not after minutes of trials.
    vet(book, _writing(test, loan), test, today, pending=("attribution", "substitute", "guards", "matrix", "proof"))
    steps = _Steps(book, request, loan, cwd, today)
    pytests = [each for each in (test, *request.substitute) if is_pytests(each)]
    if (
        pytests
        and (is_pytests(test) or request.prove)
        and (request.prove or not (request.attribution and request.guards))
    ):
        with Bench(project_for(book, pytests[0], cwd), settings, [test] * is_pytests(test)) as bench:
            steps.run(bench, choose)
    else:
        steps.run(None, choose)
    vet(book, _writing(test, loan), test, today)
    loan.diff = save(book, _writing(test, loan), dry_run=dry_run)
    return loan


def _writing(test: str, loan: Loan) -> Edit:
    def edit(text: str, ledger: Ledger) -> str:
        if listed := next((entry for entry in ledger.entries if entry.test and covers(entry.test, test)), None):
            remedy = f"to give it longer, run {command('gate', 'replay', listed.test)} and then `gate extend`"
            raise Refusal(f"{listed.spelled} is already in {ledger.path}, on line {listed.line}", remedy)
        return add_entry(text or "version = 1\n", loan.fields)

    return edit


def _one_or_list(items: list[str]) -> object:
    return items[0] if len(items) == 1 else items or None


class _Steps:
    def __init__(self, book: Book, request: Request, loan: Loan, cwd: Path, today: datetime.date) -> None:
        self._book, self._request, self._loan, self._cwd, self._today = book, request, loan, cwd, today
        self._entry = replace(entry_or_blank(book, request.test), substitute=tuple(request.substitute))
        self._sleepers = Sleepers(book, guarding.files_of(book))

    def run(self, bench: Bench | None, choose: Choose) -> None:
        self._cause(bench)
        self._guards(bench)
        if not self._entry.substitute:
            self._entry = replace(self._entry, substitute=tuple(choose(self._candidates(bench))))
            self._loan.fields["substitute"] = _one_or_list(
                [relative_id(each, self._entry.folder) for each in self._entry.substitute]
            )
        self._proof(bench)
        found = self._sleepers.locate(self._entry.test, self._entry.folder)
        if found.freezes and is_pytests(self._entry.test):
            mark = found.freezes[0]
            self._loan.notes.append(f"Remove {mark.text} ({found.path}:{mark.line}): the ledger mutes the test now.")

    def _cause(self, bench: Bench | None) -> None:
        request, loan = self._request, self._loan
        if request.attribution or bench is None:
            loan.fields["matrix"] = {"status": UNPROVEN, "reason": "the cause was given, not found"}
            return
        found = loan.diagnosis = diagnose(
            bench, request.test, self._cwd, scope=request.scope, runs=request.runs, recorded=request.recorded
        )
        if found.cause.attribution == "broken":
            raise Refusal(f"{loan.fields['test']} is broken. {found.cause.summary}\n{found.failure}", found.first_move)
        table = conditions.recorded(found, self._entry.folder, self._today)
        loan.fields |= {"attribution": found.cause.attribution, "matrix": table}
        self._entry = replace(self._entry, attribution=found.cause.attribution, matrix=table)
        bench.renew_budget()

    def _guards(self, bench: Bench | None) -> None:
        texts = list(self._request.guards)
        if not texts:
            assert bench is not None
            found = executed_by(bench, conditions.reliable(bench, self._entry))
            texts = guarding.patterns(
                self._book, definitions_in(bench, found.lines), whole_files=self._request.whole_files
            )
            if not texts:
                raise nothing_executed(str(self._loan.fields["test"]), found)
        self._loan.fields["guards"] = texts
        self._entry = replace(self._entry, guards=guarding.parsed(self._book, texts))
        self._loan.price = guarding.price(self._book, self._entry.guards)

    def _candidates(self, bench: Bench | None) -> Ranking | None:
        if bench is None or not is_pytests(self._entry.test):
            return None
        own = executed_by(bench, conditions.reliable(bench, self._entry)).lines
        reach = survey(bench, self._entry.test, self._request.scope)
        return rank(bench, reach, own, guarding.guarded_code(self._book, self._entry.guards), self._sleepers.is_awake)

    def _proof(self, bench: Bench | None) -> None:
        why = proving.why_unprovable(self._book, self._entry) if self._request.prove else "--no-prove was given"
        if why or bench is None:
            self._loan.fields["proof"] = {"status": UNPROVEN, "reason": why or "the substitute was not run"}
            return
        bench.renew_budget()
        proof = self._loan.proof = proving.proof_of(bench, self._book, self._entry)
        if proof.refusal:
            raise Refusal(proof.refusal, f"{command('gate', 'suggest', self._entry.test)} lists better candidates")
        self._loan.fields["proof"] = proving.recorded(proof, self._today)

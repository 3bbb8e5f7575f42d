"""What `gate guards`, `suggest`, `prove` and `add` find out about a test. Each fact is found once, when needed."""

from __future__ import annotations

import datetime
import itertools
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from gate.errors import GateError
from gate.lab import recorded
from gate.lab.budget import Budget, OutOfTime
from gate.lab.causes import BRITTLE, cause_named, reseeded
from gate.lab.runners.catalog import KNOWN
from gate.lab.runners.runner import CannotRun
from gate.lab.session import Session, Unsteady
from gate.lab.substitutes.coverage import (
    Executed,
    Shared,
    Subject,
    Survey,
    definitions_in,
    executed_by,
    nothing_executed,
    read_by,
    split,
    survey,
)
from gate.lab.substitutes.mutation import (
    MUTANTS,
    Checked,
    Fates,
    Guarded,
    Passing,
    caught_by,
    mutants_for,
    where_it_passes,
)
from gate.lab.substitutes.prove import Proof, passes_in_suite, prove
from gate.lab.substitutes.ranking import Ranking, rank
from gate.lab.trial import Trial, with_own_file
from gate.lab.workspace.confinement import NeedsToWrite
from gate.languages.mutants import can_mutate, can_trace
from gate.ledger import schema
from gate.ledger.editing import set_table
from gate.ledger.guards import Guard, PathIndex, make_guard
from gate.ledger.model import Entry, relative_id, unlike_a_test
from gate.ledger.revisions import LedgerReader
from gate.loans.diagnoses import with_kept_cause
from gate.loans.study import OpenLedger, Study
from gate.report.audit import what_if
from gate.testid import file_of, overlaps
from gate.text import some
from gate.vcs.log import RECENT, first_parents

# Shares of the time that the user is prepared to wait.
_FOR_THE_SURVEY = 0.1
_FOR_MUTANTS = 0.2
_FOR_CANDIDATES = 0.1
_FOR_THE_SUITE = 0.25
_OTHER_SEEDS = 3
_MOST_DATA_FILES = 15

Definitions = Mapping[str, Sequence[str]]
"""The names of some definitions, by their file."""


class Research:
    """What is known of one quarantined test: what it executes, which mutants it catches, and who could stand in."""

    def __init__(self, session: Session, study: Study, most_mutants: int = MUTANTS) -> None:
        self.session, self.entry, self._ledger = session, study.entry, study.ledger
        self._scope, self._most, self._fates = with_own_file(study.scope, study.entry.test), most_mutants, Fates()

    @cached_property
    def passing(self) -> Passing | None:
        """Where the test passes. None if it fails in every run. Raises GateError if it cannot be run."""
        self.session.require(self.entry.test)
        usual = recorded.reliable(self.session, self.entry)
        trials = itertools.chain(
            [usual],
            (each for each in cause_named(self.entry.attribution).passing(usual) if each != usual),
            (reseeded(usual, step, hashing=step == _OTHER_SEEDS) for step in range(1, _OTHER_SEEDS + 1)),
        )
        return where_it_passes(
            self.session, self.session.possible(dict.fromkeys(trials)), recorded.runs_alone(self.entry)
        )

    @cached_property
    def own(self) -> Executed:
        """What the test executes where it passes. Raises GateError if it cannot be run."""
        trial = self.passing.trial if self.passing else recorded.reliable(self.session, self.entry)
        return executed_by(self.session, trial._replace(fresh=True))  # A fork would miss what is read on import.

    @cached_property
    def obstacle(self) -> str:
        """Why the test cannot be run here, if it cannot."""
        try:
            self.passing  # noqa: B018
        except (OutOfTime, NeedsToWrite):
            raise
        except GateError as error:
            return headline(error)
        return ""

    @cached_property
    def _subject(self) -> Subject:
        declared = self._ledger.suite.locate(self.entry.test).tests
        return Subject(file_of(self.entry.test), {word for each in declared for word in each.tokens()})

    @cached_property
    def others(self) -> Survey:
        seconds, why_not = self.session.settings.patience * _FOR_THE_SURVEY, self._ledger.why_not_verifying
        return survey(self.session, self.entry.test, self._scope, lambda test: not why_not(test), seconds)

    def definitions(self, *, everything: bool) -> tuple[dict[str, list[str]], list[Shared]]:
        """What to guard, with the constants and data files that it reads; and what other tests verify."""
        particular, shared = self._split(everything=everything)
        found = _patchable(self._ledger, read_by(self.session, particular, self.own, self._ledger.files))
        if len(data := [path for path in found if not can_trace(path)]) > _MOST_DATA_FILES:
            self.session.settings.warn(
                f"The code reads {len(data)} data files, which is too many to guard one by one: {some(data)}."
                " Add a pattern for those that matter to the entry's guards."
            )
            found = {path: names for path, names in found.items() if path not in data}
        return found, shared

    def _split(self, *, everything: bool) -> tuple[dict[str, list[str]], list[Shared]]:
        code = _patchable(self._ledger, definitions_in(self.session, self.own.lines))
        read = {each.path: ["*"] for each in self.own.opened if each.test and not can_trace(each.path)}
        data = _patchable(self._ledger, read)
        known = code | data
        if everything or not code or sum(map(len, known.values())) < 2:
            return known, []
        try:
            others = self.others
        except GateError as error:
            why = headline(error)
            self.session.settings.warn(f"Nothing was left out of the guards, since the other tests did not run: {why}.")
            return known, []
        return split(self.session, self._subject, {path: self.own.lines[path] for path in code}, list(data), others)

    def propose_guards(self, *, whole_files: bool = False, everything: bool = False) -> tuple[list[str], list[Shared]]:
        """The guards, which the entry is given too, and the definitions that were left out of them."""
        definitions, shared = self.definitions(everything=everything)
        if not (patterns := guard_patterns(self._ledger, definitions, whole_files=whole_files)):
            raise nothing_executed(self.entry.spelled, self.own)
        self.entry = replace(self.entry, guards=parse_guards(self._ledger, patterns))
        return patterns, [each for each in shared if not (whole_files and each.path in definitions)]

    @cached_property
    def _guarded(self) -> Guarded:
        if not self.entry.guards:
            self.propose_guards()
        return _guarded_code(self._ledger, self.entry.guards)

    @cached_property
    def checked(self) -> Checked:
        """The mutants that the test catches. Only a test that passes on the true code can show any."""
        if self.obstacle or not self.passing:
            return Checked(obstacle=self.obstacle or "it fails in every run here")
        mutants = mutants_for(self.session, self._guarded, self.own, self._subject)
        hurry = Budget.of(self.session.settings.patience * _FOR_MUTANTS)
        return caught_by(self.session, self.passing, mutants, self._most, hurry)

    def ranking(self, *, best_only: bool = False, without: Collection[str] = ()) -> Ranking:
        """The other tests, by how well they could stand in. If the test cannot say which mutants matter, all do."""
        mutants = list(self.checked.mutants)
        if self.checked.obstacle:
            every = mutants_for(self.session, self._guarded, self.own, self._subject)
            mutants = [each for each in every if not each.at_import]

        def trial_of(test: str) -> Trial:
            self._require_other_cause(trial := self._trial_of([test]))
            return trial

        others = self.others
        reach = {test: lines for test, lines in others.reach.items() if test not in without}
        others = Survey(reach, others.total - len(without))
        hurry = Budget.of(self.session.settings.patience * _FOR_CANDIDATES) if best_only else None
        return rank(self.session, others, self.own.lines, mutants[: 2 * MUTANTS], trial_of, self._fates, hurry=hurry)

    def proof(self, substitute: Sequence[str]) -> Proof:
        """Raises NothingToProve if the quarantined test catches no mutant here."""
        standing = self._trial_of(substitute)
        proof = Proof(self.entry.test, standing.subjects)
        try:
            self._require_other_cause(standing)
            proof = prove(self.session, self.entry.test, standing, self._guarded, lambda: self.checked, self._fates)
            return proof if proof.refusal else proof._replace(note=self._try_in_suite(standing))
        except Unsteady as error:
            return proof._replace(refusal=f"the substitute {error}")

    def _try_in_suite(self, standing: Trial) -> str | None:
        """Raises Unsteady if a substitute fails after the other tests. Returns a note if they took too long."""
        session, seconds = self.session.renewed(), self.session.settings.patience * _FOR_THE_SUITE
        left_out = self.entry.test if self.entry.action == "skip" else ""
        if passes_in_suite(session, standing, self._scope, left_out, seconds):
            return None
        own_files = tuple(dict.fromkeys(map(file_of, standing.subjects)))
        which = "the tests of other files"
        if not passes_in_suite(session, standing, own_files, left_out, seconds):
            which = "the other tests"
        return f"It was not run after {which}, which took too long or did not run. Give a larger --budget, or --scope."

    def _trial_of(self, tests: Sequence[str]) -> Trial:
        """The trial of some tests alone. It saves collecting them anew where the survey has collected them."""
        alone = self.session.alone(*tests)
        is_near = alone.collect == (file_of(self.entry.test),)
        if not is_near and self.session.has_collected(self._scope, tests):
            return alone._replace(collect=self._scope)
        for test in tests:
            self.session.require(test)
        return alone

    def _require_other_cause(self, standing: Trial) -> None:
        """Raises Unsteady for a substitute that fails wherever the quarantined test does: it is the same flake."""
        session, entry = self.session, self.entry
        if cause_named(entry.attribution) is BRITTLE:
            return
        if (failing := recorded.failing(session, entry)) is None or session.runner.why_not(failing):
            return
        files = tuple(sorted({*failing.collect, *map(file_of, standing.subjects)}))
        trial = failing._replace(
            subjects=standing.subjects,
            collect=files if failing.before or failing.fresh or failing.collect[1:] else standing.collect,
            before=tuple(test for test in failing.before if not any(overlaps(test, it) for it in standing.subjects)),
            among=tuple(test for test in failing.among if not any(overlaps(test, it) for it in standing.subjects)),
        )
        try:
            if (failure := session.run(trial).failure) is None or session.run(standing).failed:
                return
        except CannotRun:  # It can never come after the culprit.
            return
        shown = session.project.shown(failure.test)
        raise Unsteady(f"{shown} shares the cause of the flake ({entry.attribution}): {failure.message}")


def headline(error: GateError) -> str:
    """An error's first line, without the output that it quotes."""
    return str(error).partition("\n")[0].rstrip(":")


def guard_patterns(ledger: OpenLedger, definitions: Definitions, *, whole_files: bool = False) -> list[str]:
    """Guards on these definitions, as the ledger spells them."""
    found, namesakes = [], Counter(path.rpartition("/")[2] for path in ledger.files)
    for path, names in _patchable(ledger, definitions).items():
        spelled = relative_id(path, ledger.folder)
        # A pattern with no slash matches in every folder.
        spelled = f"/{spelled}" if "/" not in spelled and (namesakes[spelled] > 1 or spelled[0] == "!") else spelled
        found += [spelled] if whole_files or not can_trace(path) else [f"{spelled}::{name}" for name in names]
    return found


def _patchable(ledger: OpenLedger, definitions: Definitions) -> dict[str, list[str]]:
    """The definitions in the repository's files or submodules. A file that git ignores can be in no patch."""
    files = set(ledger.files)
    submodules = tuple(f"{path}/" for path in files if not can_trace(path) and (ledger.root / path / ".git").exists())
    return {path: list(names) for path, names in definitions.items() if path in files or path.startswith(submodules)}


def parse_guards(ledger: OpenLedger, texts: Sequence[str]) -> tuple[Guard, ...]:
    try:
        return tuple(make_guard(schema.guard(text.strip()), ledger.folder) for text in texts)
    except schema.Mistyped as error:
        raise GateError(f"--guard {error.problem}", error.help) from None


def _guarded_code(ledger: OpenLedger, guards: Sequence[Guard]) -> dict[str, list[str]]:
    """By file, the guarded definitions that can be mutated."""
    covered = PathIndex(filter(can_mutate, ledger.files)).guarded(guards)
    return {path: [guard.definition or "*" for guard in found] for path, found in sorted(covered.items())}


class Price(NamedTuple):
    """How many of the latest commits some guards would have stopped."""

    blocked: int
    commits: int


def price_of(ledger: OpenLedger, guards: Sequence[Guard]) -> Price | None:
    """None where there is no history."""
    if not (ledger.repo and (commits := first_parents(ledger.repo, RECENT, None))):
        return None
    entry = Entry("", ledger.path, "", 0, {}, (), guards=tuple(guards))
    return Price(len(what_if(ledger.repo, commits, [entry], LedgerReader()).stops), len(commits))


def attempt_proof(ledger: OpenLedger, entry: Entry, most_mutants: int) -> Proof:
    """Proves or refuses a substitute. An entry with no guards yet is given those that `gate guards` proposes."""
    if why := _why_unacceptable(ledger, entry):
        return Proof(entry.test, entry.substitute, refusal=why)
    if why := why_unprovable(ledger, entry):
        raise GateError(why, f"a proof takes tests of {KNOWN}, and guards on their code")
    study = ledger.study(entry)
    study.require_coverage()
    with study.session() as session:
        session.prepare(session.alone(*entry.substitute).collect)
        study, reused = with_kept_cause(session, study)
        proof = Research(session, study, most_mutants).proof(entry.substitute)
    return proof._replace(note=" ".join(filter(None, (proof.note, reused))) or None)


def _why_unacceptable(ledger: OpenLedger, entry: Entry) -> str | None:
    """Why `gate check` would not accept the substitute, whatever it catches."""
    for test in entry.substitute:
        why = unlike_a_test(test) or ("is the quarantined test itself" if overlaps(test, entry.test) else None)
        if why := why or ledger.why_not_verifying(test):
            return f"the substitute {relative_id(test, entry.folder)} {why}"
    return None if entry.substitute else "the entry names no substitute"


def why_unprovable(ledger: OpenLedger, entry: Entry) -> str | None:
    """What rules out a proof, as far as that shows without running a test."""
    supports = {test: ledger.support_for(test) for test in (*entry.substitute, entry.test)}
    for test, support in supports.items():
        if support.untraced:
            remedy = f" ({support.obstacle.help})" if support.obstacle else ""
            if test == entry.test:
                return f"the quarantined test cannot show which bugs it would catch: {support.untraced}{remedy}"
            return f"the substitute {relative_id(test, entry.folder)} cannot be proven here: {support.untraced}{remedy}"
    if len({support.runner for support in supports.values()}) > 1:
        return "the quarantined test and its substitute belong to different runners or packages"
    if entry.guards and not _guarded_code(ledger, entry.guards):
        return "the guards cover no code that the gate can mutate"
    return None


def proof_table(proof: Proof, today: datetime.date) -> dict[str, object]:
    """`[quarantine.proof]`. A key that is None is taken out of the entry."""
    counts = {"tried": proof.tried, "mutants": len(proof.fates), "caught": proof.caught}
    return {"status": proof.status, "date": today, **counts, "reason": None}


def write_proof(ledger: OpenLedger, entry: Entry, proof: Proof) -> list[str]:
    return ledger.edit(entry, lambda text, index: set_table(text, index, "proof", proof_table(proof, ledger.today)))

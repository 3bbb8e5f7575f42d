"""What the commands around a loan found: guards, proofs, candidates, replays and changes to the ledger."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

import click

from gate.errors import GateError
from gate.evidence.observation import Tally
from gate.lab.substitutes.coverage import Shared
from gate.lab.substitutes.prove import Proof
from gate.lab.substitutes.ranking import Ranking
from gate.languages.mutants import Mutant
from gate.ledger.disk import as_typed, gate_command
from gate.ledger.model import PARTIAL, PROVEN, relative_id
from gate.loans.add import Loan
from gate.loans.release import Release
from gate.loans.replay import Replayed
from gate.loans.research import Price
from gate.loans.study import OpenLedger
from gate.loans.unattended import Attempt
from gate.output.audit import share
from gate.output.document import Item
from gate.output.flakes import rate_of
from gate.output.markdown import code, prose
from gate.output.terminal import columns
from gate.repair.patches import can_patch
from gate.text import count, printable, sentence

_SURVIVORS = 10
_SHARED = 5
_STATUS_COLOURS = {PROVEN: "green", PARTIAL: "yellow"}
_MISSED = {"survived": "survived", "crashed": "only crashed it", "hung": "only hung it"}


def diff_text(lines: Sequence[str]) -> list[str]:
    colours = {"+": "green", "-": "red"}
    return [click.style(printable(line.expandtabs(4)), fg=colours.get(line[:1])) for line in lines]


def written(ledger: str, lines: Sequence[str], dry_run: bool) -> list[str]:
    return ["", *diff_text(lines), "", f"Dry run: {printable(ledger)} is unchanged."] if dry_run else []


def price_text(price: Price | None) -> list[str]:
    return [f"These guards would have stopped {share(*price)}."] if price else []


def proof_data(proof: Proof, folder: str) -> dict[str, object]:
    return {
        "test": relative_id(proof.test, folder),
        "substitute": [relative_id(each, folder) for each in proof.substitute],
        "ok": not proof.refusal,
        "status": proof.status,
        "note": proof.note,
        "reason": proof.refusal,
        "runs": proof.runs,
        "caught": proof.caught,
        "tried": proof.tried,
        "share": round(proof.caught / len(proof.fates), 3) if proof.fates else None,
        "mutants": [
            {**mutant_data(fate.mutant), "substitute": fate.substitute, "quarantined_test": "caught"}
            for fate in proof.fates
        ],
    }


def mutant_data(mutant: Mutant) -> dict[str, object]:
    return {"path": mutant.path, "line": mutant.line, "kind": mutant.kind, "diff": mutant.diff}


def proof_summary(proof: Proof, diffs: int = _SURVIVORS) -> list[str]:
    """Its share, and the mutants that it misses: those bugs are what the loan really costs."""
    which = f"the {count(len(proof.fates), 'mutant')} that the quarantined test catches"
    line = f"The substitute passed {count(proof.runs, 'run')}, and caught {proof.caught} of {which}"
    line += f" ({proof.caught / len(proof.fates):.0%})"
    crashes = sum(fate.substitute in ("crashed", "hung") for fate in proof.fates)
    line += f"; {crashes} more only crashed or hung the code." if crashes else "."
    if proof.status == PARTIAL:
        line += " That is less than half, so the proof is partial: a test of the bugs below would complete it."
    lines = [line, printable(proof.note)] if proof.note else [line]
    for outcome, label in _MISSED.items():
        lines += mutants_text(label, [fate.mutant for fate in proof.fates if fate.substitute == outcome], diffs)
    return lines


def proof_text(proof: Proof, folder: str) -> list[str]:
    label = click.style(f"{proof.status}:", fg=_STATUS_COLOURS.get(proof.status, "red"), bold=True)
    lines = [f"{label} {printable(relative_id(proof.test, folder))}"]
    lines += [f"  {printable(proof.refusal[0].upper() + proof.refusal[1:])}."] if proof.refusal else []
    rest = proof_summary(proof) if proof.fates else [printable(proof.note)] if proof.note else []
    return lines + [f"  {line}" for line in rest]


def mutants_text(label: str, mutants: Sequence[Mutant], diffs: int = _SURVIVORS) -> list[str]:
    """Each as a diff. Past so many `diffs`, only their lines are given."""
    lines = []
    for mutant in mutants[:diffs]:
        lines += [f"{label}: {printable(mutant.path)}:{mutant.line}", *(f"  {line}" for line in diff_text(mutant.diff))]
    if rest := mutants[diffs:]:
        places = dict.fromkeys(f"{printable(each.path)}:{each.line}" for each in rest)
        lines.append(f"and {len(rest)} more, at {', '.join(places)}")
    return lines


def shared_data(shared: Sequence[Shared], folder: str) -> list[dict[str, object]]:
    return [
        {
            "guard": f"{relative_id(each.path, folder)}::{each.name}".removesuffix("::"),
            "tests": each.tests,
            "reason": each.reason,
        }
        for each in shared
    ]


def shared_text(shared: Sequence[Shared], folder: str, most: int = _SHARED) -> list[str]:
    """The least shared come first, since those are the ones that a reader may want back."""
    if not shared:
        return []
    rows = shared_data(sorted(shared, key=lambda each: each.tests)[:most], folder)
    more = [f"  and {len(shared) - most} more, which --format json lists"] if 0 < most < len(shared) else []
    title = f"Left out {count(len(shared), 'definition')} that other tests execute too. --all guards everything."
    return [title, *(printable(f"  {row['guard']}: {row['reason']}") for row in rows), *more]


def ranking_text(ranking: Ranking, root: Path, folder: str) -> list[str]:
    rows = [
        (
            f"{number}",
            f"{each.caught} of {ranking.mutants}",
            f"{each.shared} of {ranking.lines}",
            as_typed(each.test, root, folder),
        )
        for number, each in enumerate(ranking.candidates, 1)
    ]
    table = columns(("#", "Mutants caught", "Lines shared", "Test"), rows) if rows else []
    if not any(each.caught for each in ranking.candidates):
        which = "None of the tests that were tried" if ranking.cut_short else "No stable test"
        table.append(f"{which} catches a mutant of that code. Write one that checks the obligation.")
        table += mutants_text("it must catch", ranking.uncaught)
    if ranking.cut_short:
        table.append(f"The search was cut short: {ranking.cut_short}. A larger --budget gives it longer.")
    return [*table, *map(printable, ranking.notes)]


def loan_data(loan: Loan, ledger: OpenLedger, *, written: bool) -> dict[str, object]:
    entry = {key: value for key, value in loan.fields.items() if value is not None}
    if isinstance(proof := entry.get("proof"), dict):
        entry["proof"] = {key: value for key, value in proof.items() if value is not None}
    return {
        "ledger": ledger.path,
        "written": written,
        "entry": entry,
        "cost": loan.price._asdict() if loan.price else None,
        "shared": shared_data(loan.shared, ledger.folder),
        "proof": proof_data(loan.proof, ledger.folder) if loan.proof else None,
        "notes": loan.notes,
    }


def findings_text(loan: Loan, ledger: OpenLedger) -> list[str]:
    found = loan.diagnosis
    lines = [printable(f"{found.attribution}: {found.summary}")] if found else []
    lines += [*shared_text(loan.shared, ledger.folder, 0), *price_text(loan.price)]
    lines += [printable(f"Chose {loan.fields['substitute']} as the substitute.")] if loan.chosen else []
    return lines + (proof_summary(loan.proof, diffs=2) if loan.proof else [])


def loan_text(loan: Loan, test: str, ledger: OpenLedger) -> list[str]:
    found, lines = loan.diagnosis, findings_text(loan, ledger)
    added = f"Added it to {ledger.path}. Land this in a change of its own."
    done = f"Dry run: {ledger.path} is unchanged." if ledger.dry_run else added
    first_move = [f"First move: {found.first_move}"] if found else []
    if found and can_patch(test, found.attribution):
        first_move.append(f"{gate_command('fix', test)} may write that patch for you.")
    return [*lines, "", *diff_text(loan.diff[3:]), "", *map(printable, (done, *loan.notes, *first_move))]


def _verdict(seen: Tally) -> str:
    return "still flakes" if seen.is_flaky else "always fails" if seen.failures else "looks fixed"


def replay_data(done: Replayed) -> dict[str, object]:
    return {
        "test": done.entry.spelled,
        "runs": done.seen.runs,
        "failures": done.seen.failures,
        "verdict": "not replayed" if done.error else _verdict(done.seen),
        "reason": str(done.error) if done.error else None,
        **({"source": "history"} if done.from_history else {}),
    }


def replays_text(done: list[Replayed], ledger: OpenLedger) -> list[str]:
    least = ledger.policy.min_replay_runs
    if not done:
        return ["The ledger has no entries."]
    rows = [
        (_verdict(seen), f"{seen.failures:,} of {seen.runs:,}", entry.spelled) for entry, seen, *_ in done if seen.runs
    ]
    notes = []
    for entry, seen, _, error, from_history in done:
        if from_history:
            notes.append(f"The count of {entry.spelled} is from CI's recorded runs.")
        if error:
            notes.append(sentence(f"Not replayed: {' '.join(str(error).split())}; {error.help}"))
        elif not seen.failures:
            unmark = "remove its retry mark and " if entry.action == "keep" else ""
            reports = ", with --from and CI's reports" if ledger.why_not_here(entry) and not from_history else ""
            notes.append(f"To end its loan, {unmark}run {gate_command('release', entry.test)}{reports}.")
        elif seen.is_broken:
            hidden = "no retry will help" if entry.action == "keep" else "its entry hides that"
            notes.append(f"{entry.spelled} is broken, not flaky, and {hidden}. {seen.message}".rstrip())
        if 0 < seen.runs < least:
            notes.append(f"An extension of {entry.spelled} needs a replay of {least:,} runs.")
    return [*(columns(("Verdict", "Failed", "Test"), rows) if rows else ()), *map(printable, notes)]


def attempt_data(attempt: Attempt) -> dict[str, object]:
    done = not isinstance(attempt.outcome, GateError)
    return {"test": attempt.test, "ledger": attempt.ledger, "ok": done, **dict(_facts(attempt))}


def attempt_text(attempt: Attempt, form: str) -> str:
    """What `gate add --flakiest` or `gate release --healed` did for one test. As Markdown, it is for a pull request."""
    heading = "Loan" if attempt.flake else "Release"
    if isinstance(attempt.outcome, GateError):
        heading = f"No {heading.lower()}"
    if form != "markdown":
        return Item(attempt.test, dict(_facts(attempt)), heading).as_text() + "\n"
    # The store holds a link only if it is a plain address.
    facts = {label: f"<{text}>" if label == "run" else prose(text) for label, text in _facts(attempt) if text}
    rows = [f"- **{label.capitalize()}:** {text}" for label, text in facts.items()]
    return "\n".join([f"### {heading}: {code(attempt.test)}", "", *rows, ""])


def _facts(attempt: Attempt) -> Iterator[tuple[str, str]]:
    if flake := attempt.flake:
        yield "failed", rate_of(flake)
        yield "run", flake.seen.link
    match attempt.outcome:
        case Loan(fields=fields, diagnosis=found) as loan:
            refused = f"Through {fields['expires']}, edits to {', '.join(fields['guards'])} are refused."
            yield "obligation", str(fields["obligation"])
            yield "cause", f"{found.attribution}: {found.summary}" if found else str(fields["attribution"])
            yield "substitute", str(fields["substitute"])
            yield "proof", proof_summary(loan.proof)[0] if loan.proof else "None."
            yield "cost", " ".join([refused, *price_text(loan.price)])
            yield "notes", " ".join([*loan.notes, *([f"First move: {found.first_move}"] if found else [])])
        case Release() as release:
            yield "proof", release.summary
            yield "notes", " ".join(release.warnings)
        case GateError() as error:
            yield "why", " ".join(str(error).split())
            yield "help", error.help

"""What the commands around a loan found: guards, proofs, candidates and changes to the ledger."""

from __future__ import annotations

from collections.abc import Sequence

import click

from gate.lab.substitutes.prove import Fate, Proof
from gate.lab.substitutes.suggest import Ranking
from gate.ledger.values import relative_id
from gate.loans.guards import Price
from gate.output.audit import share
from gate.output.tables import columns
from gate.text import count, printable

_SURVIVORS = 10
_BY_THE_TEST = {
    "caught": "the quarantined test catches it",
    "survived": "the quarantined test misses it too",
    "crashed": "it only crashes the quarantined test",
    "hung": "it only hangs the quarantined test",
    None: "",
}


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
        "reason": proof.refusal,
        "runs": proof.runs,
        "caught": proof.caught,
        "mutants": [
            {
                "path": fate.mutant.path,
                "line": fate.mutant.line,
                "kind": fate.mutant.kind,
                "diff": fate.mutant.diff,
                "substitute": fate.substitute,
                "quarantined_test": fate.test,
            }
            for fate in proof.fates
        ],
    }


def proof_summary(proof: Proof) -> str:
    crashes = sum(fate.substitute in ("crashed", "hung") for fate in proof.fates)
    tried = count(len(proof.fates), "mutant")
    line = f"The substitute passed {count(proof.runs, 'run')}, and caught {proof.caught} of {tried}"
    line += f"; {crashes} more only crashed or hung the code." if crashes else "."
    if any(fate.test for fate in proof.fates):
        line += f" The quarantined test catches {sum(fate.test == 'caught' for fate in proof.fates)}."
    return line


def proof_text(proof: Proof, folder: str) -> list[str]:
    label, colour = ("refused", "red") if proof.refusal else ("proven", "green")
    lines = [f"{click.style(f'{label}:', fg=colour, bold=True)} {printable(relative_id(proof.test, folder))}"]
    lines += [f"  {printable(proof.refusal[0].upper() + proof.refusal[1:])}."] if proof.refusal else []
    lines += [f"  {proof_summary(proof)}"] if proof.fates else []
    # What the quarantined test would have caught is what the loan really costs.
    survivors = sorted(
        (fate for fate in proof.fates if fate.substitute == "survived"), key=lambda fate: fate.test != "caught"
    )
    for fate in survivors[:_SURVIVORS]:
        lines += _survivor(fate)
    if len(survivors) > _SURVIVORS:
        lines.append(f"  and {count(len(survivors) - _SURVIVORS, 'more survivor')}, which --format json lists")
    return lines


def _survivor(fate: Fate) -> list[str]:
    mutant, remark = fate.mutant, _BY_THE_TEST[fate.test]
    title = f"  survived: {printable(mutant.path)}:{mutant.line}" + (f" ({remark})" if remark else "")
    return [title, *(f"    {line}" for line in diff_text(mutant.diff))]


def ranking_text(ranking: Ranking, folder: str) -> list[str]:
    rows = [
        (
            f"{number}",
            f"{each.caught} of {ranking.mutants}",
            f"{each.shared} of {ranking.lines}",
            relative_id(each.test, folder),
        )
        for number, each in enumerate(ranking.candidates, 1)
    ]
    table = columns(("#", "Mutants caught", "Lines shared", "Test"), rows) if rows else []
    if not any(each.caught for each in ranking.candidates):
        table.append("No stable test catches a mutant of that code. Write one that checks the obligation.")
    return [*table, *map(printable, ranking.notes)]

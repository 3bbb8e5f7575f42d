"""`gate add`."""

from __future__ import annotations

import functools
import sys
from typing import Any

import click

from gate.cli.lab import A_MINUTE, all_option, loan_options, record_option, runs_option
from gate.cli.loans import refuse_beside, show_attempts
from gate.cli.options import format_option, show_as
from gate.defaults import RUNS
from gate.lab.substitutes.suggest import Ranking
from gate.ledger.model import USUAL_DAYS
from gate.ledger.typed import gate_command
from gate.loans.add import Loan, NoSubstitute, Request, take_loan
from gate.loans.study import OpenLedger, Options, Support, open_ledger
from gate.loans.unattended import take_flakiest
from gate.output.loans import (
    diff_text,
    mutant_data,
    mutants_text,
    price_text,
    proof_data,
    proof_summary,
    ranking_text,
    shared_data,
    shared_text,
)
from gate.repair.patches import can_patch
from gate.text import printable


@click.command()
@click.argument("test", required=False)
@click.option(
    "--flakiest",
    type=click.IntRange(1),
    metavar="N",
    help="In place of TEST, take up to N loans on the worst recorded flakes that have none. Each obligation is "
    'drafted from a docstring or title, and starts with "Draft:". Exits 0 unless every flake is refused.',
)
@click.option("--obligation", metavar="TEXT", help="What the test promises, as a sentence about behaviour.")
@click.option("--substitute", multiple=True, metavar="ID", help="The stable test that stands in. May be repeated.")
@click.option(
    "--days",
    type=click.IntRange(0),
    metavar="N",
    help=f"The length of the loan. By default {USUAL_DAYS}, or `max_days` if that is less.",
)
@click.option("--attribution", metavar="CAUSE", help="The cause, in place of a search for it.")
@click.option("--guard", multiple=True, metavar="PATTERN", help="A guard. Coverage is not run. May be repeated.")
@click.option("--files", "whole_files", is_flag=True, help="Guard whole files, not definitions.")
@all_option
@click.option("--no-prove", is_flag=True, help="Do not prove the substitute. The entry says so.")
@click.option("--owner", help="Who answers for the loan.")
@click.option("--issue", help="Where the fix is tracked.")
@click.option("--note", help="Anything else that a reader should know.")
@click.option(
    "--action",
    type=click.Choice(["mute", "skip", "keep"]),
    help="With skip, the test is not run at all. With keep, its retry mark stays and nothing is muted.",
)
@click.option("--platform", multiple=True, metavar="NAME", help="Mute it only there, such as win32. May be repeated.")
@runs_option(RUNS, "As for `gate matrix`.")
@record_option("As for `gate matrix`.")
@loan_options(writes=True, patience=A_MINUTE)
@format_option("markdown")
def add(test: str | None, flakiest: int | None, options: Options, form: str, **given: Any) -> None:
    """Take a loan on a flaky test.

    \b
    Example:
      gate add tests/test_fees.py::test_late_fee --obligation "A late book costs 25 cents a day."

    Finds the cause, proposes guards, proves the substitute and writes the entry. Exits 1, and writes nothing, for a
    broken test or a substitute that cannot fail. On a terminal it asks for what is missing. Elsewhere, with no
    --substitute, it takes the best that it can prove.
    """
    request = Request(**given)
    if flakiest:
        terms = {f"--{key}": given[key] for key in ("obligation", "substitute", "attribution", "guard")}
        others = {"--no-prove": request.no_prove, "--from": request.record, "--ledger": options.ledger}
        refuse_beside("--flakiest", {"TEST": test, **terms, **others})
        show_attempts(take_flakiest(flakiest, request, options), options, form, "No recorded flake lacks a loan.")
        return
    if test is None or form == "markdown":
        raise click.UsageError("--format markdown is for --flakiest." if test else "Name the test, or give --flakiest.")
    ledger = open_ledger(test, options, may_be_new=True)
    test, choose = ledger.id_of(test), None
    request.expiry(ledger)  # Too long a loan is refused before any question.
    support = ledger.support_for(test)
    if sys.stdin.isatty():
        request, choose = _answered(request, support, ledger.policy.require), functools.partial(_choose, ledger)
    elif not request.obligation:
        raise click.UsageError("Give --obligation: what the test promises, as a sentence about behaviour.")
    elif not request.substitute and (request.no_prove or support.untraced):
        why = f" Here it can prove none: {support.untraced}." if support.untraced else ""
        how = f" To mend that, {support.obstacle.help}." if support.obstacle else ""
        raise click.UsageError(printable(f"Give --substitute. The gate picks only one that it can prove.{why}{how}"))
    try:
        loan = take_loan(ledger, test, request, choose)
    except NoSubstitute as refusal:
        options.settings.progress("", 0, None)
        loan, uncaught, notes = refusal.loan, refusal.ranking.uncaught, refusal.loan.notes + refusal.ranking.notes
        data = _as_data(loan, ledger, written=False) | {"uncaught": list(map(mutant_data, uncaught)), "notes": notes}
        wanted = mutants_text("a new test must catch", uncaught)
        show_as(form, data, *_findings(loan, ledger), *wanted, *map(printable, notes))
        raise
    options.settings.progress("", 0, None)
    show_as(form, _as_data(loan, ledger, written=not ledger.dry_run), *_as_text(loan, test, ledger))


def _answered(request: Request, support: Support, required: tuple[str, ...]) -> Request:
    """Asks for what no step can find."""
    questions = {"obligation": "What does the test promise? One sentence about behaviour"}
    if support.obstacle:
        questions["attribution"] = "Why does it flake?"
    if support.untraced:
        questions["guard"] = "Which code does it protect? A path or a pattern"
    questions |= {key: f"The policy requires `{key}`" for key in ("owner", "issue", "note") if key in required}
    missing = {key: question for key, question in questions.items() if not getattr(request, key)}
    answers: dict[str, Any] = {key: click.prompt(question, err=True) for key, question in missing.items()}
    if "guard" in answers:
        answers["guard"] = [answers["guard"]]
    return request._replace(**answers)


def _choose(ledger: OpenLedger, ranking: Ranking | None, refusal: str | None) -> str:
    ledger.settings.progress("", 0, None)
    offered = ranking.candidates if ranking else []
    if refusal:
        click.echo(printable("refused: " + "; ".join(refusal.splitlines())), err=True)
    elif ranking:
        click.echo("\n".join(ranking_text(ranking, ledger.root, ledger.folder)), err=True)
    best = "1" if offered and offered[0].caught and not refusal else None
    question = "The substitute: a number or a test id" if offered else "The substitute"
    answer = click.prompt(question, best, err=True).strip()
    numbered = {str(number): each.test for number, each in enumerate(offered, 1)}
    return numbered.get(answer) or ledger.id_of(answer)


def _as_data(loan: Loan, ledger: OpenLedger, *, written: bool) -> dict[str, object]:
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


def _findings(loan: Loan, ledger: OpenLedger) -> list[str]:
    found = loan.diagnosis
    lines = [printable(f"{found.attribution}: {found.summary}")] if found else []
    lines += [*shared_text(loan.shared, ledger.folder, 0), *price_text(loan.price)]
    lines += [printable(f"Chose {loan.fields['substitute']} as the substitute.")] if loan.chosen else []
    return lines + (proof_summary(loan.proof, diffs=2) if loan.proof else [])


def _as_text(loan: Loan, test: str, ledger: OpenLedger) -> list[str]:
    found, lines = loan.diagnosis, _findings(loan, ledger)
    added = f"Added it to {ledger.path}. Land this in a change of its own."
    done = f"Dry run: {ledger.path} is unchanged." if ledger.dry_run else added
    first_move = [f"First move: {found.first_move}"] if found else []
    if found and can_patch(test, found.attribution):
        first_move.append(f"{gate_command('fix', test)} may write that patch for you.")
    return [*lines, "", *diff_text(loan.diff[3:]), "", *map(printable, (done, *loan.notes, *first_move))]

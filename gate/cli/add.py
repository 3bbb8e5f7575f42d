"""`gate add`."""

from __future__ import annotations

import datetime
import functools
import sys
from pathlib import Path
from typing import Any

import click

from gate.cli.lab import lab_options, scope_in, scope_option
from gate.cli.options import dry_run_option, format_option, ledger_option, show, show_json, today_option
from gate.lab.diagnose.record import read_record
from gate.lab.diagnose.search import RUNS
from gate.lab.project import Project
from gate.lab.session import Settings
from gate.lab.substitutes.suggest import Ranking
from gate.ledger.disk import LedgerFile
from gate.ledger.model import USUAL_DAYS, folder_of
from gate.loans.add import Loan, Request, take_loan
from gate.loans.extend import ending
from gate.loans.lookup import id_in, ledger_file_for, project_for
from gate.output.loans import diff_text, price_text, proof_summary, ranking_text
from gate.testid import is_pytests
from gate.text import command, printable

_REMARKS = ("owner", "issue", "note")


@click.command()
@click.argument("test")
@click.option("--obligation", metavar="TEXT", help="What the test promises, as a sentence about behaviour.")
@click.option("--substitute", multiple=True, metavar="ID", help="The stable test that stands in. May be repeated.")
@click.option(
    "--days",
    type=click.IntRange(0),
    metavar="N",
    help=f"The length of the loan. By default {USUAL_DAYS}, or `max_days` if that is less.",
)
@click.option("--attribution", metavar="CAUSE", help="The cause. The matrix is not run.")
@click.option("--guard", multiple=True, metavar="PATTERN", help="A guard. Coverage is not run. May be repeated.")
@click.option("--files", is_flag=True, help="Guard whole files, not definitions.")
@click.option("--no-prove", is_flag=True, help="Do not prove the substitute. The entry says so.")
@click.option("--owner", help="Who answers for the loan.")
@click.option("--issue", help="Where the fix is tracked.")
@click.option("--note", help="Anything else that a reader should know.")
@click.option("--action", type=click.Choice(["mute", "skip"]), help="With skip, the test is not run at all.")
@click.option("--platform", multiple=True, metavar="NAME", help="Mute it only there, such as win32. May be repeated.")
@scope_option
@click.option("--runs", type=click.IntRange(1, 1_000_000), default=RUNS, metavar="N", help="As for `gate matrix`.")
@click.option(
    "--from", "record", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="As for `gate matrix`."
)
@dry_run_option
@ledger_option
@today_option
@lab_options()
@format_option()
def add(
    test: str, dry_run: bool, ledger: Path | None, today: datetime.date, settings: Settings, form: str, **given: Any
) -> None:
    """Take a loan on a flaky test.

    Finds the cause, proposes guards, proves the substitute and writes the entry. Exits 1, and writes nothing, for a
    broken test or a substitute that cannot fail. On a terminal it asks for what is missing.
    """
    cwd = Path.cwd()
    ledger_file = ledger_file_for(test, cwd, ledger, may_be_new=True)
    test, policy = id_in(ledger_file, test, cwd), ledger_file.ledger.policy
    expires = ending(
        ledger_file.ledger, today, min(USUAL_DAYS, policy.max_days) if given["days"] is None else given["days"]
    )
    if sys.stdin.isatty():
        given |= _asked(given, test, policy.require)
    elif not (given["obligation"] and given["substitute"]):
        hint = f" {command('gate', 'suggest', test)} lists candidates." if is_pytests(test) else ""
        raise click.UsageError(f"Give --obligation and --substitute.{printable(hint)}")
    request = Request(
        test=test,
        obligation=given["obligation"],
        expires=expires,
        substitute=[id_in(ledger_file, each, cwd) for each in given["substitute"]],
        attribution=given["attribution"],
        guards=given["guard"],
        whole_files=given["files"],
        prove=not given["no_prove"],
        extras={**{key: given[key] for key in (*_REMARKS, "action")}, "platforms": given["platform"] or None},
        scope=scope_in(Project(ledger_file.root), given["scope"]),
        runs=given["runs"],
        recorded=given["record"] and read_record(given["record"], test, project_for(ledger_file, test, cwd)),
    )
    choose = functools.partial(_choose, ledger_file, cwd, settings)
    loan = take_loan(ledger_file, request, settings, cwd, today, choose, dry_run=dry_run)
    settings.progress("", 0, None)
    if form == "json":
        entry = {key: value for key, value in loan.fields.items() if value is not None}
        cost = loan.price and loan.price._asdict()
        show_json(
            {
                "ledger": ledger_file.ledger.path,
                "written": not dry_run,
                "entry": entry,
                "cost": cost,
                "notes": loan.notes,
            }
        )
    else:
        show("\n".join(_as_text(loan, ledger_file.ledger.path, dry_run)))


def _asked(given: dict[str, Any], test: str, required: tuple[str, ...]) -> dict[str, Any]:
    """The answers that no step can find."""
    questions = {"obligation": "What does the test promise? One sentence about behaviour"}
    if not is_pytests(test):
        questions |= {"attribution": "Why does it flake?", "guard": "Which code does it protect? A path or a pattern"}
    questions |= {key: f"The policy requires `{key}`" for key in _REMARKS if key in required}
    answers = {key: click.prompt(question, err=True) for key, question in questions.items() if not given[key]}
    return {key: (answer,) if key == "guard" else answer for key, answer in answers.items()}


def _choose(
    ledger_file: LedgerFile, cwd: Path, settings: Settings, ranking: Ranking | None, refusal: str | None
) -> str:
    settings.progress("", 0, None)
    offered = ranking.candidates if ranking else []
    if refusal:
        click.echo(printable("refused: " + "; ".join(refusal.splitlines())), err=True)
    elif ranking:
        click.echo("\n".join(ranking_text(ranking, folder_of(ledger_file.ledger.path))), err=True)
    best = "1" if offered and offered[0].caught and not refusal else None
    question = "The substitute: a number or a test id" if offered else "The substitute"
    answer = click.prompt(question, best, err=True).strip()
    numbered = {str(number): each.test for number, each in enumerate(offered, 1)}
    return numbered.get(answer) or id_in(ledger_file, answer, cwd)


def _as_text(loan: Loan, ledger: str, dry_run: bool) -> list[str]:
    found = loan.diagnosis
    lines = [printable(f"{found.attribution}: {found.explanation.summary}")] if found else []
    lines += [*price_text(loan.price), *([proof_summary(loan.proof)] if loan.proof else [])]
    done = f"Dry run: {ledger} is unchanged." if dry_run else f"Added it to {ledger}. Land this in a change of its own."
    first_move = [f"First move: {found.first_move}"] if found else []
    return [*lines, "", *diff_text(loan.diff[3:]), "", *map(printable, (done, *loan.notes, *first_move))]

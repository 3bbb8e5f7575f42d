"""`gate suggest`."""

from __future__ import annotations

from pathlib import Path

import click

from gate.cli.lab import lab_options, scope_in, scope_option
from gate.cli.options import format_option, ledger_option, show, show_json
from gate.lab import drafts
from gate.lab.bench import Bench, Settings
from gate.lab.candidates import rank, survey
from gate.lab.executed import definitions_in, executed_by, nothing_executed
from gate.lab.matrix import diagnose
from gate.lab.project import resolve
from gate.ledger.model import Entry
from gate.ledger.values import relative_id
from gate.loans import conditions
from gate.loans.finding import book_for, entry_or_blank, id_in, project_for
from gate.loans.guarding import files_of, guarded_code
from gate.loans.vetting import Sleepers
from gate.output.loans import ranking_text
from gate.text import printable


@click.command()
@click.argument("test")
@scope_option
@click.option(
    "--model-command",
    metavar="CMD",
    help="Also pipe the failure and the code to this shell command, and print the invariants that it drafts.",
)
@click.option("--print-prompt", is_flag=True, help="Print what the model command would be sent, and stop.")
@ledger_option
@lab_options()
@format_option()
def suggest(
    test: str,
    scope: tuple[str, ...],
    model_command: str | None,
    print_prompt: bool,
    ledger: Path | None,
    settings: Settings,
    form: str,
) -> None:
    """List candidates for a test's substitute.

    Ranks the stable tests that execute the same code by the mutants that they catch.
    """
    cwd = Path.cwd()
    resolve(test, cwd)
    book = book_for(test, cwd, ledger, may_be_new=True)
    entry = entry_or_blank(book, id_in(book, test, cwd))
    with Bench(project_for(book, entry.test, cwd), settings, [entry.test]) as bench:
        others = scope_in(bench.project, scope)
        own = executed_by(bench, conditions.reliable(bench, entry))
        if not (code := definitions_in(bench, own.lines)):
            raise nothing_executed(entry.spelled, own)
        question = ""
        if print_prompt or model_command:
            failure = own.failure.detail if own.failure else _a_failure(bench, entry, others)
            question = drafts.prompt(book.root, entry.test, entry.obligation, failure, code)
        if print_prompt:
            settings.progress("", 0, None)
            show_json({"prompt": question}) if form == "json" else show(_as_text(question, ""))
            return
        guarded = guarded_code(book, entry.guards) if entry.guards else code
        ranking = rank(
            bench, survey(bench, entry.test, others), own.lines, guarded, Sleepers(book, files_of(book)).is_awake
        )
    settings.progress("", 0, None)
    if form == "text":
        show("\n".join(ranking_text(ranking, entry.folder)))
    answer = None
    if model_command:
        settings.progress("asking the model", 0, None)
        answer = drafts.ask(model_command, question)
        settings.progress("", 0, None)
    if form == "json":
        candidates = [each._replace(test=relative_id(each.test, entry.folder))._asdict() for each in ranking.candidates]
        show_json(
            {
                "test": entry.spelled,
                "mutants": ranking.mutants,
                "candidates": candidates,
                "drafts": answer,
                "notes": ranking.notes,
            }
        )
    elif answer:
        show(
            f"\nDrafts from the model, for a person to accept. They were not run or written:\n{_as_text(answer, '| ')}"
        )


def _a_failure(bench: Bench, entry: Entry, scope: tuple[str, ...]) -> str:
    found = diagnose(bench, entry.test, scope=scope, runs=20)
    bench.renew_budget()
    return found.detail and f"{found.cause.summary}\n{found.detail}"


def _as_text(text: str, margin: str) -> str:
    lines = (printable(line.expandtabs(4)) for line in text.splitlines())
    return "\n".join((margin or "|" * line.lstrip().startswith("::")) + line for line in lines)

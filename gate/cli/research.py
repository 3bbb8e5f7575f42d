"""The commands that find the terms of a loan one at a time: `gate guards`, `gate suggest` and `gate prove`."""

from __future__ import annotations

import sys
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import click

from gate.cli.lab import A_MINUTE, all_option, loan_options
from gate.cli.options import Words, format_option, listed_tests, show, show_as, show_json
from gate.errors import GateError
from gate.lab.session import Session
from gate.lab.substitutes import services
from gate.lab.substitutes.coverage import definitions_in, nothing_executed
from gate.lab.substitutes.mutation import MUTANTS
from gate.ledger.editing import require_writable
from gate.ledger.model import relative_id
from gate.loans.diagnoses import Inquiry, with_kept_cause
from gate.loans.research import Research, attempt_proof, guard_patterns, parse_guards, price_of, write_proof
from gate.loans.study import Options, Study, open_ledger, study_of
from gate.otel import FOLDER_VARIABLE
from gate.output.loans import (
    mutant_data,
    price_text,
    proof_data,
    proof_text,
    ranking_text,
    shared_data,
    shared_text,
    written,
)
from gate.repair.model import ask_model, drafts_question
from gate.text import printable, some


@click.command()
@click.argument("test")
@click.option("--files", is_flag=True, help="Propose whole files, not definitions.")
@click.option(
    "--traces",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    envvar=FOLDER_VARIABLE,
    help=f"Also guard what running services execute. They report to this folder, ${FOLDER_VARIABLE} by default.",
)
@click.option("--service", multiple=True, metavar="NAME", help="A service that must report. May be repeated.")
@all_option
@loan_options(patience=A_MINUTE)
@format_option()
def guards(
    test: str, files: bool, traces: Path | None, service: Words, everything: bool, options: Options, form: str
) -> None:
    """Propose guards from what a test executes.

    \b
    Example:
      gate guards tests/test_fees.py::test_late_fee

    Follows threads, asyncio and Python subprocesses, and adds the constants and data files that the code reads. Leaves
    out tests, other people's code, code that is only imported, and code that many other tests execute too.
    """
    if service and not traces:
        raise click.UsageError("--service needs --traces.")
    study = study_of(test, options)
    ledger, entry, remote = study.ledger, study.entry, services.Reported({}, [], [], [])
    with services.tracing(traces) if traces else nullcontext() as inbox, study.session() as session:
        research = Research(session, study)
        found = research.own
        if inbox:
            remote = services.reported(inbox, service, ledger.root, set(ledger.files))
        definitions, shared = research.definitions(everything=everything)  # Other tests may call the services too.
    for path, names in remote.definitions.items():
        definitions[path] = list(dict.fromkeys((*definitions.get(path, ()), *names)))
    patterns = guard_patterns(ledger, definitions, whole_files=files)
    shared = [each for each in shared if each.name not in definitions.get(each.path, ())]
    shared = [each for each in shared if not (files and each.path in definitions)]
    notes = [f"The test failed, so it may have stopped early: {found.failure.message}"] if found.failure else []
    notes += [f"The service {name} reported nothing, so what it executes is unknown." for name in remote.silent]
    notes += remote.notes
    if patterns:
        price = price_of(ledger, parse_guards(ledger, patterns))
        data = {
            "test": entry.spelled,
            "guards": patterns,
            "shared": shared_data(shared, entry.folder),
            "cost": price._asdict() if price else None,
            "services": {"reported": remote.heard, "silent": remote.silent},
            "notes": notes,
        }
        listed = map(printable, [f"{entry.spelled} executes:", *(f"  {pattern}" for pattern in patterns)])
        show_as(form, data, *listed, *shared_text(shared, entry.folder), *price_text(price), *map(printable, notes))
    if missing := [name for name in remote.silent if name in service or not patterns]:
        raise GateError(
            f"no report came from {some(missing, 10)}, so the guards are incomplete",
            "it must call gate.record_traces, and OpenTelemetry must instrument it and the test's client",
        )
    if not patterns:
        raise nothing_executed(entry.spelled, found)


@click.command()
@click.argument("test")
@click.option(
    "--model-command",
    metavar="CMD",
    help="Also pipe the failure and the code to this shell command, and print the invariants that it drafts.",
)
@click.option("--print-prompt", is_flag=True, help="Print what the model command would be sent, and stop.")
@loan_options()
@format_option()
def suggest(test: str, model_command: str | None, print_prompt: bool, options: Options, form: str) -> None:
    """List candidates for a test's substitute.

    \b
    Example:
      gate suggest tests/test_fees.py::test_late_fee

    Ranks the stable tests that execute the same code by how many of its mutants they catch.
    """
    study = study_of(test, options)
    study.require_coverage()
    with study.session() as session:
        study, reused = with_kept_cause(session, study)
        entry, research = study.entry, Research(session, study)
        own, question = research.own, ""
        if not (code := definitions_in(session, own.lines)):
            raise nothing_executed(entry.spelled, own)
        if print_prompt or model_command:
            failure = own.failure.detail if own.failure else _a_failure(session, study)
            research.session = session.renewed()
            question = drafts_question(session.source, entry.test, entry.obligation, failure, code)
        if print_prompt:
            show_as(form, {"prompt": question}, _as_text(question, ""))
            return
        ranking = research.ranking()
        if reused:
            ranking.notes.append(reused)
        if why := research.checked.why_none:
            ranking.notes.insert(0, f"No substitute can be proven: {why}.")
    if form == "text":
        show("\n".join(ranking_text(ranking, study.ledger.root, entry.folder)))
    answer = None
    if model_command:
        options.settings.progress("asking the model", 0, None)
        answer = ask_model(model_command, question)
    if form == "json":
        candidates = [each._replace(test=relative_id(each.test, entry.folder))._asdict() for each in ranking.candidates]
        data = {
            "test": entry.spelled,
            "mutants": ranking.mutants,
            "candidates": candidates,
            "uncaught": [mutant_data(each) for each in ranking.uncaught],
            "drafts": answer,
            "notes": ranking.notes,
            "cut_short": ranking.cut_short or None,
        }
        show_json(data)
    elif answer:
        drafts = _as_text(answer, "| ")
        show(f"\nDrafts from the model, for a person to accept. They were not run or written:\n{drafts}")


def _a_failure(session: Session, study: Study) -> str:
    found = Inquiry(session, study.entry.test, study.scope, runs=20).answer()
    if found.note:
        session.settings.warn(found.note)
    return f"{found.summary}\n{found.detail}" if found.message else ""


def _as_text(text: str, margin: str) -> str:
    """A line that starts with `::`, which a CI runner would obey, gets a bar even where there is no margin."""
    lines = (printable(line.expandtabs(4)) for line in text.splitlines())
    return "\n".join((margin or ("|" if line.lstrip().startswith("::") else "")) + line for line in lines)


@click.command()
@click.argument("test", required=False, shell_complete=listed_tests)
@click.option("--substitute", multiple=True, metavar="ID", help="Try this test, not the entry's. May be repeated.")
@click.option("--guard", multiple=True, metavar="PATTERN", help="Mutate this, not the entry's guards. May be repeated.")
@click.option(
    "--mutants", type=click.IntRange(1), default=MUTANTS, show_default=True, metavar="N", help="How many to try."
)
@click.option("--write", is_flag=True, help="Record each proof in its entry.")
@loan_options(writes=True)
@format_option()
def prove(
    test: str | None, substitute: Words, guard: Words, mutants: int, write: bool, options: Options, form: str
) -> None:
    """Show that a substitute can fail.

    \b
    Example:
      gate prove tests/test_fees.py::test_late_fee

    It must pass repeatedly, and after the other tests. It is proven if it catches half of the mutants that the
    quarantined test catches, and partial if it catches fewer. Exits 1 if it catches none, or is not stable. With no
    TEST, tries every entry. With --substitute, TEST needs no entry.
    """
    if (substitute or guard) and (test is None or write):
        raise click.UsageError("--substitute and --guard need a TEST, and exclude --write.")
    ledger = open_ledger(test, options, may_be_new=bool(substitute))
    entries = [ledger.entry_or_blank(ledger.id_of(test))] if test and substitute else ledger.entries_for(test)
    tests, guarded = tuple(map(ledger.id_of, substitute)), parse_guards(ledger, guard)
    if write and not ledger.dry_run:
        require_writable(ledger.file)
    lines, data, unproven = [], [], []
    for entry in entries:
        entry = replace(entry, substitute=tests or entry.substitute, guards=guarded or entry.guards)
        try:
            proof = attempt_proof(ledger, entry, mutants)
        except GateError as error:
            if test:
                raise
            unproven.append({"test": entry.spelled, "reason": str(error)})
            lines.append(printable(f"unproven: {entry.spelled}: {error}"))
            continue
        lines += proof_text(proof, entry.folder)
        data.append(proof_data(proof, entry.folder))
        if write and not proof.refusal:
            lines += written(ledger.path, write_proof(ledger, entry, proof), ledger.dry_run)
    refused = any(not each["ok"] for each in data)
    report = {"ok": not refused and not unproven, "proofs": data, "unproven": unproven}
    show_as(form, report, *(lines or ["The ledger has no entries."]))
    sys.exit(1 if refused else 2 if unproven else 0)

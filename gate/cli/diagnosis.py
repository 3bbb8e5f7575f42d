"""`gate matrix TEST`. It is apart from the command's options because it imports the lab."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import click

from gate.cli.options import show, show_json
from gate.errors import GateError
from gate.evidence.failure import Failure
from gate.flakes.history import history_in
from gate.lab.diagnose.record import read_record
from gate.lab.diagnose.search import diagnose, with_command
from gate.lab.runners.catalog import locate
from gate.lab.session import Session, Settings
from gate.lab.workspace.pool import Project
from gate.loans.diagnoses import Inquiry
from gate.loans.study import scope_in
from gate.output.matrix import as_data, as_text


def show_diagnosis(
    test: str | None, scope: tuple[str, ...], runs: int, record: Path | None, settings: Settings, form: str
) -> None:
    cwd = Path.cwd()
    if test is None:
        if record is None:
            raise click.UsageError("Name the test.")
        test = read_record(record, None).test
    project, test = locate(test, cwd)
    recorded = read_record(record, test, project) if record else None
    wanted, notes = (None, ()) if record else _failure_in_ci(project, test)
    others = scope_in(project.root, scope)
    with Session(project, settings, [test]) as session:
        found = diagnose(session, test, scope=others, runs=runs, recorded=recorded, wanted=wanted)
        found = with_command(session, replace(found, notes=(*found.notes, *notes)), cwd)
        Inquiry(session, found.test, others, runs, recorded).keep(found)
    settings.progress("", 0, None)
    if form == "json":
        show_json(as_data(found, project))
    else:
        show(as_text(found, project))


def _failure_in_ci(project: Project, test: str) -> tuple[Failure | None, tuple[str, ...]]:
    """The failure to look for, and notes. A store that cannot be read does not hold the search up."""
    try:
        history = history_in(project.root)
        failure, note = history.usual_failure(test, project.folder) if history else (None, "")
    except GateError as error:
        return None, (f"The recorded runs were not used: {error}.",)
    return failure, (note,) if note else ()
